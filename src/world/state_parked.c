/* The section PARK, which comes before the PROC of each background process, and LING, which names
 * the residents that linger. See docs/formats.md. */
#include "base/clock.h"
#include "world/parked.h"
#include "world/private.h"

_Static_assert(sizeof(parked_head) == 112, "the stored form has no padding");

typedef enum program_origin { OF_GUEST, OF_PACK, OF_HOST } program_origin;

enum { MOST_WORD_BYTES = 4 << 20 };

image *ortet__nearest_kin(const world *state, uint32_t count, const process *child) {
    uint32_t parent = child->parked->head.parent;
    while (count--) {
        const process *each = &state->processes[count];
        const parked_head *head = each->parked ? &each->parked->head : NULL;
        if (each->executable == child->executable &&
            (!head || head->pid == parent || (each->inherited && head->parent == parent)))
            return each->memory;
    }
    return child->executable->supply.golden;
}

/* A module is named by the id in PROC too, so a hash can do without its bytes. */
void ortet__parked_pack(packer *out, const world *state, uint32_t index) {
    const process *each = &state->processes[index];
    const struct executable *own = each->executable;
    buffer *fields = &out->body;
    digest host = ortet__parked_guest(state, index - world_resident_count(state))->id;
    ortet_span key = own->pack ? ortet_text(own->name) : own->command;
    ortet__buffer_add(fields, &host, sizeof host);
    buffer_add_u8(fields, own->pack ? OF_PACK : key.length ? OF_HOST : OF_GUEST);
    buffer_add_sized(fields, key.length && !out->only_hashes ? key : ortet_text(""));
    ortet__buffer_add(fields, &each->parked->head, sizeof(parked_head));
    for (size_t i = 0; i < PARKED_PARTS; i++)
        buffer_add_sized(fields, each->parked->parts[i]);
    ortet__pack(out, "PARK");
}

static bool is_word_list(ortet_span list) {
    return list.length <= MOST_WORD_BYTES && (!list.length || !list.data[list.length - 1]);
}

static bool has_its_stacks(const parked_head *head, ortet_span stacks) {
    reader in = reader_of(stacks);
    for (uint32_t i = 0; i < head->stack_count && !in.failed; i++)
        in.failed |= !reader_sized(&in).length;
    return !in.failed && !in.left && head->stack_count <= MOST_PARKED_STACKS &&
           head->active_stack < max_u64(head->stack_count, 1) &&
           (!head->stack_count || (head->flags & PARKED_UNWINDS));
}

static bool has_entry(const struct executable *own, uint32_t entry) {
    if (own->has_preamble)
        return false;
    if (entry == ENTRY_TURN)
        return own->can_turn;
    return entry == ENTRY_FORKED ? own->can_fork : entry == ENTRY_START && own->can_start;
}

static const parked_record *with_pid(const world *state, uint32_t pid) {
    for (uint32_t i = world_resident_count(state); i < state->process_count; i++)
        if (state->processes[i].parked->head.pid == pid)
            return state->processes[i].parked;
    return NULL;
}

/* They are in order of birth, so a parent has been read before its child. */
static bool fits_in(const world *state, const parked_head *head) {
    uint32_t residents = world_resident_count(state);
    bool has_parent = head->parent > LAST_PID ? head->parent - LAST_PID <= residents
                                              : !head->parent || with_pid(state, head->parent);
    const open_file *held = entry_of(state, head->held);
    return residents && has_parent && head->pid > RESIDENT_PID && head->pid <= LAST_PID &&
           !with_pid(state, head->pid) && head->group <= LAST_PID && head->flags <= PARKED_FLAGS &&
           head->progress <= UINT32_MAX && (!head->held || (held && held->device == DEVICE_PIPE));
}

static struct executable *find_program(unpacker *in, struct executable *host, unsigned origin,
                                       ortet_span key) {
    struct executable *found = origin == OF_GUEST ? host : NULL;
    if (!host || origin > OF_HOST)
        ortet__refuse(in, "it has a process whose guest it does not name");
    else if (!found)
        (void)ortet__unpack_check(
            in, host->loader->find(&found, host, origin == OF_HOST, key, &in->cause));
    if (!found && origin == OF_HOST)
        ortet__refuse(in, "a background process runs a module that was installed as a command: "
                          "install it in this runtime first");
    else if (!found)
        ortet__refuse(in, "a background process runs a program that its guest does not have");
    return in->status ? NULL : found;
}

parked_record *ortet__parked_unpack(struct executable **own, world *state, unpacker *in,
                                    const buffer *guests) {
    uint64_t most = time_add(in->most.memory, MAX_COMMAND_BYTES + 3 * (uint64_t)MOST_WORD_BYTES);
    if (!ortet__unpack_if(in, "PARK", most))
        return NULL;
    reader *fields = &in->body;
    digest host;
    parked_head head;
    ortet_span parts[PARKED_PARTS];
    reader_copy(fields, &host, sizeof host);
    uint8_t origin = reader_u8(fields);
    ortet_span key = reader_sized(fields);
    reader_copy(fields, &head, sizeof head);
    for (size_t i = 0; i < PARKED_PARTS; i++)
        parts[i] = reader_sized(fields);
    fields->failed |= !fits_in(state, &head) || !is_word_list(parts[PARKED_ARGS]) ||
                      !is_word_list(parts[PARKED_ENV]) ||
                      !has_its_stacks(&head, parts[PARKED_STACKS]);
    if (!ortet__unpack_done(in) ||
        !(*own = find_program(in, ortet__executable_by_id(guests, host), origin, key)))
        return NULL;
    if (!has_entry(*own, head.entry)) {
        ortet__refuse(in, "a background process began at a function that its program lacks");
        return NULL;
    }
    parked_record *record = ortet__parked_new(&head, parts);
    if (!record)
        unpack_out_of_memory(in);
    else if (head.held)
        state->open[head.held - 1].users++;
    return record;
}

void ortet__lingering_pack(packer *out, const world *state) {
    for (uint32_t i = 0; i < world_resident_count(state); i++)
        if (state->processes[i].lingers)
            buffer_add_u32(&out->body, i);
    if (out->body.length || out->body.failed)
        ortet__pack(out, "LING");
}

void ortet__lingering_unpack(world *state, unpacker *in) {
    uint32_t residents = world_resident_count(state);
    if (!ortet__unpack_if(in, "LING", residents * sizeof(uint32_t)))
        return;
    while (in->body.left && !in->body.failed) {
        uint32_t index = reader_u32(&in->body);
        in->body.failed |= index >= residents || !state->processes[index].executable->can_turn;
        if (!in->body.failed)
            state->processes[index].lingers = true;
    }
    (void)ortet__unpack_done(in);
}
