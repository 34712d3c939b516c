/* All that the kernel takes for granted of a world is checked here, or worked out anew. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "image/image_state.h"
#include "vfs/baselines.h"
#include "vfs/mount_state.h"
#include "vfs/resolve.h"
#include "vfs/tree_state.h"
#include "world/parked.h"
#include "world/private.h"

enum {
    MOST_OPEN_FILE_BYTES = 24 + MAX_NAME,
    MOST_PROCESS_BYTES = 256 + 4 * MAX_DESCRIPTORS,
    /* The system's own folders are made whatever the disk limit says. */
    DISK_SLACK = 64 << 10,
    /* A forked child is stored against a sibling, so it repeats what both have written, and the
     * first repeats what its parent has. They may take this many times the limit on memory. */
    MOST_REPEATS = 3
};

/* ---- Files. */

struct executable *ortet__executable_at(const buffer *guests, size_t index) {
    struct executable *const *all = (struct executable *const *)(const void *)guests->data;
    return index < guests->length / sizeof(struct executable *) ? all[index] : NULL;
}

struct executable *ortet__executable_by_id(const buffer *guests, digest id) {
    struct executable *each;
    for (size_t i = 0; (each = ortet__executable_at(guests, i)); i++)
        if (!memcmp(&each->id, &id, sizeof id))
            return each;
    return NULL;
}

/* `users` is 1 for now if the entry is in use. */
static void read_open_file(open_file *out, reader *in) {
    uint8_t flags = reader_u8(in);
    if (!flags)
        return;
    in->failed |= !(flags & STORED_IN_USE) || flags >= 2 * STORED_PREOPENED;
    out->users = 1;
    out->readable = flags & STORED_READABLE;
    out->writable = flags & STORED_WRITABLE;
    out->appends = flags & STORED_APPENDS;
    out->nonblocking = flags & STORED_NONBLOCKING;
    out->preopened = flags & STORED_PREOPENED;
    out->device = reader_u8(in);
    out->node.mount = reader_u32(in);
    out->node.number = reader_u64(in);
    out->offset = reader_u64(in);
    out->cursor_length = reader_u8(in);
    reader_copy(in, out->cursor, out->cursor_length);
}

static void unpack_open_files(world *out, unpacker *in) {
    uint64_t most = (uint64_t)min_u64(in->most.processes, MAX_MOUNTS * 16) * MAX_DESCRIPTORS;
    ortet__unpack_need(in, "OPEN", sizeof(uint32_t) + most * MOST_OPEN_FILE_BYTES);
    uint32_t count = reader_u32(&in->body);
    in->body.failed |= count > most || count > in->body.left;
    if (count && !in->body.failed) {
        out->open = calloc(count, sizeof *out->open);
        if (!out->open) {
            unpack_out_of_memory(in);
            return;
        }
        out->open_count = count;
    }
    for (uint32_t i = 0; i < out->open_count; i++)
        read_open_file(&out->open[i], &in->body);
    (void)ortet__unpack_done(in);
}

static uint64_t guests_folder(const tree *own) {
    uint64_t number = ortet__tree_lookup(own, ROOT_INODE, ortet_text("opt"));
    const inode *folder = ortet__tree_inode(own, number);
    return folder && folder->type == INODE_FOLDER && folder->fixed ? number : 0;
}

static void unpack_tree(world *state, unpacker *in) {
    buffer opened = {0};
    for (uint32_t i = 0; i < state->open_count; i++) {
        const open_file *file = &state->open[i];
        if (file->users && !file->node.mount && file->node.number > ROOT_INODE)
            buffer_add_u64(&opened, file->node.number);
    }
    if (opened.failed)
        unpack_out_of_memory(in);
    tree *own = &state->files.own;
    uint64_t room = time_add(in->most.disk, DISK_SLACK);
    ortet__unpack_need(in, "TREE", time_add(room, room));
    if (!in->status)
        (void)ortet__unpack_check(in, ortet__tree_restore(own, &in->body, (const void *)opened.data,
                                                          opened.length / sizeof(uint64_t), room,
                                                          &in->cause));
    ortet__buffer_free(&opened);
    if (ortet__unpack_done(in) && !guests_folder(own))
        ortet__refuse(in, "its file tree is malformed: it has no /opt");
}

static archive *find_archive(const char *name, void *user) {
    struct executable *each;
    for (size_t i = 0; (each = ortet__executable_at(user, i)); i++)
        if (!strcmp(name, each->name))
            return &each->files;
    return NULL;
}

/* Makes `table`, and the unpacker's body, what the body is a difference for. `clock` is the new
 * tree's. */
static void expand_mounts(buffer *table, unpacker *in, const vfs *before, uint64_t clock,
                          uint64_t most) {
    buffer earlier = {0};
    vfs unchanged = *before;
    unchanged.own.now = clock;
    if (in->body.left) {
        ortet__mounts_write(&earlier, before, before);
        if (earlier.failed)
            unpack_out_of_memory(in);
        ortet__read_difference(table, in, &in->body, buffer_span(&earlier), most);
    } else {
        ortet__mounts_write(table, &unchanged, before);
    }
    if (table->failed)
        unpack_out_of_memory(in);
    ortet__buffer_free(&earlier);
    if (ortet__unpack_done(in))
        in->body = reader_of(buffer_span(table));
}

/* With no `guests`, their own mounts are left out. `before` may be NULL. */
static void unpack_mounts(vfs *files, unpacker *in, const vfs *before, const buffer *guests) {
    uint64_t room = time_add(in->most.disk, DISK_SLACK), limit = files->own.limit;
    uint64_t most = time_add(room, MOST_MIRROR_BYTES), most_difference = time_add(most, room);
    buffer table = {0};
    bool differs = before && ortet__unpack_if(in, "MDIF", most_difference);
    if (differs)
        expand_mounts(&table, in, before, files->own.now, most_difference);
    else
        ortet__unpack_need(in, "MNTS", most);
    vfs old = {.mounts = files->mounts};
    ortet__vfs_release(&old);
    files->mounts = NULL;
    files->own.limit = room;
    int failure = in->status ? 0
                             : ortet__mounts_read(files, &in->body, differs ? before : NULL,
                                                  guests ? find_archive : NULL, (void *)guests);
    ortet__buffer_free(&table);
    files->own.limit = limit;
    if (failure == ENOSPC)
        ortet__refuse(in, "its overlays pass the disk limit of %s; load it with a higher limit",
                      ortet__size_text(in->most.disk).text);
    end_section(in, failure);
}

static void unpack_baselines(baseline_map *baselines, unpacker *in) {
    if (ortet__unpack_if(in, "SEEN", 2 * MOST_BASELINE_BYTES))
        end_section(in, ortet__baselines_read(baselines, &in->body));
    else
        ortet__baselines_clear(baselines);
}

/* Returns EINVAL if it could not have been opened. */
static int reopen(vfs *files, const open_file *file) {
    if (!file->node.number)
        return is_stream(file) && !file->node.mount ? 0 : EINVAL;
    int failure = file->node.mount ? ortet__mounts_reopen(files, file->node) : 0;
    const inode *node = failure ? NULL : vfs_inode(files, file->node);
    if (!node || node->type == INODE_LINK || node->device != file->device)
        return failure ? failure : EINVAL;
    /* A host's mount may have become read-only since, and is asked again at each write. */
    bool may_write = node->type == INODE_FILE && (vfs_is_hosted(files, file->node) ||
                                                  !ortet__vfs_check_writable(files, file->node));
    return !file->writable || node->device || may_write ? ortet__restore_version(files, file)
                                                        : EINVAL;
}

void ortet__files_unpack(world *state, unpacker *in, const buffer *guests) {
    vfs before = ortet__vfs_share(&state->files);
    unpack_tree(state, in);
    unpack_mounts(&state->files, in, &before, guests);
    ortet__vfs_release(&before);
    unpack_baselines(&state->files.baselines, in);
    for (uint32_t i = 0; i < state->open_count && !in->status; i++) {
        int failure = state->open[i].users ? reopen(&state->files, &state->open[i]) : 0;
        if (failure == ENOMEM)
            unpack_out_of_memory(in);
        else if (failure)
            ortet__refuse(in, "it has an open file that could not have been opened");
    }
}

/* ---- Processes. */

static void read_descriptors(process *out, unpacker *in, world *state) {
    uint32_t count = reader_u32(&in->body);
    in->body.failed |= count > MAX_DESCRIPTORS;
    if (!count || in->body.failed)
        return;
    out->descriptors = calloc(count, sizeof *out->descriptors);
    if (!out->descriptors) {
        unpack_out_of_memory(in);
        return;
    }
    out->descriptor_count = count;
    for (uint32_t fd = 0; fd < count; fd++) {
        uint32_t entry = out->descriptors[fd] = reader_u32(&in->body);
        if (entry && !entry_of(state, entry))
            ortet__refuse(in, "it has a descriptor that leads to no open file");
        else if (entry)
            state->open[entry - 1].users++;
    }
}

static void check_process(unpacker *in, const world *state, const process *fresh, uint64_t size,
                          uint64_t copied) {
    const struct executable *loaded = fresh->executable;
    uint64_t alone = size - loaded->supply.golden->size;
    uint64_t growth = alone - fresh->inherited + parked_cost(fresh->parked);
    for (uint32_t i = 0; i < state->process_count; i++) {
        const process *other = &state->processes[i];
        growth += other->memory->size - other->executable->supply.golden->size - other->inherited;
        growth += parked_cost(other->parked);
        if (!fresh->parked && !strcasecmp(other->executable->name, loaded->name))
            ortet__refuse(in, "it has two %s processes", loaded->name);
    }
    if (state->process_count >= in->most.processes)
        ortet__refuse(in, "it passes the limit of %u processes; load it with a higher limit",
                      in->most.processes);
    growth = max_u64(max_u64(growth, alone), (growth + copied) / MOST_REPEATS);
    if (growth > in->most.memory)
        ortet__refuse(in, "its %s of memory pass the limit of %s; load it with a higher limit",
                      ortet__size_text(growth).text, ortet__size_text(in->most.memory).text);
}

/* Whether a child is stored against its parent. What the parent has changed since the fork is then
 * in the child's entries, and its siblings would each copy that. */
static bool is_eldest(const world *state, const process *child, const image *reference) {
    for (uint32_t i = 0; i < state->process_count; i++) {
        const process *each = &state->processes[i];
        if (each->memory == reference)
            return !each->parked || each->parked->head.pid == child->parked->head.parent;
    }
    return false;
}

/* Takes `parked`, which is NULL for a resident. Otherwise `owner` is the program that it names.
 * `copied` counts the inherited bytes that have been read again. */
static void unpack_process(world *state, unpacker *in, const world *before, const buffer *guests,
                           parked_record *parked, struct executable *owner, uint64_t *copied) {
    reader *fields = &in->body;
    digest id;
    reader_copy(fields, &id, sizeof id);
    owner = parked ? owner : ortet__executable_by_id(guests, id);
    if (!owner || memcmp(&owner->id, &id, sizeof id) != 0) {
        ortet__refuse(in, "it has a process whose guest it does not name");
        ortet__parked_release(parked);
        return;
    }
    uint64_t size = reader_u64(fields);
    process fresh = {.executable = owner, .umask = FIRST_UMASK, .seed_epoch = reader_u64(fields)};
    fresh.parked = parked;
    fresh.inherited = parked ? parked->head.inherited : 0;
    const image *reference = reference_for(before, state, state->process_count, &fresh, size);
    fresh.env_epoch = reader_u64(fields);
    fresh.registers.count = owner->start.count;
    fields->failed |= reader_u32(fields) != fresh.registers.count || size % WASM_PAGE ||
                      size > SLOT_CAPACITY || fresh.inherited % WASM_PAGE ||
                      size < time_add(owner->supply.golden->size, fresh.inherited);
    reader_copy(fields, fresh.registers.bits, fresh.registers.count * sizeof(uint64_t));
    read_descriptors(&fresh, in, state);
    if (ortet__unpack_done(in))
        check_process(in, state, &fresh, size, *copied);
    if (!in->status)
        fresh.memory = ortet__image_unpack(in, reference, size);
    if (!in->status && (!is_mostly_inherited(&fresh, size) || is_eldest(state, &fresh, reference)))
        fresh.memory = ortet__image_for_sharing(fresh.memory, SIZE_MAX);
    if (!in->status && fresh.inherited)
        *copied += min_u64(fresh.inherited, ortet__image_bytes_beyond(fresh.memory, reference));
    ortet__links_unpack(&fresh, in, state);
    process *grown =
        in->status ? NULL : realloc(state->processes, (state->process_count + 1) * sizeof *grown);
    if (grown) {
        state->processes = grown;
        grown[state->process_count++] = fresh;
        state->parked_count += parked != NULL;
        return;
    }
    unpack_out_of_memory(in);
    ortet__process_release(&fresh);
}

void ortet__world_unpack(world *out, unpacker *in, const world *before, const buffer *guests) {
    *out = (world){0};
    if (before)
        out->files = ortet__vfs_share(&before->files);
    ortet__gate_state_unpack(&out->outside, in);
    unpack_open_files(out, in);
    ortet__files_unpack(out, in, guests);
    ortet__libraries_unpack(out, in);
    uint64_t copied = 0;
    while (ortet__unpack_if(in, "PROC", MOST_PROCESS_BYTES))
        unpack_process(out, in, before, guests, NULL, NULL, &copied);
    struct executable *own = NULL;
    for (parked_record *parked; (parked = ortet__parked_unpack(&own, out, in, guests));) {
        ortet__unpack_need(in, "PROC", MOST_PROCESS_BYTES);
        unpack_process(out, in, before, guests, parked, own, &copied);
    }
    ortet__lingering_unpack(out, in);
    ortet__unix_unpack(out, in);
    ortet__held_unpack(out, in);
    ortet__sockets_unpack(out, in);
    ortet__rlimits_unpack(out, in);
    for (uint32_t i = 0; i < out->open_count; i++) {
        if (out->open[i].users == 1)
            ortet__refuse(in, "it has an open file that no descriptor leads to");
        if (out->open[i].users)
            out->open[i].users--;
    }
}

uint64_t ortet__world_unpack_files(world *out, unpacker *in) {
    *out = (world){0};
    section skipped;
    uint64_t memory = 0;
    ortet__gate_state_unpack(&out->outside, in);
    (void)ortet__unpack_skip(&skipped, in, "OPEN");
    unpack_tree(out, in);
    unpack_mounts(&out->files, in, NULL, NULL);
    unpack_baselines(&out->files.baselines, in);
    (void)ortet__unpack_skip(&skipped, in, "LIBS");
    while (ortet__unpack_if(in, "PROC", MOST_PROCESS_BYTES)) {
        (void)reader_take(&in->body, sizeof(digest));
        memory = time_add(memory, reader_u64(&in->body));
        while (ortet__unpack_skip(&skipped, in, "PAGE")) {
        }
        (void)ortet__unpack_skip(&skipped, in, "LINK");
        (void)ortet__unpack_skip(&skipped, in, "PARK");
    }
    (void)ortet__unpack_skip(&skipped, in, "LING");
    (void)ortet__unpack_skip(&skipped, in, "UNIX");
    (void)ortet__unpack_skip(&skipped, in, "HELD");
    (void)ortet__unpack_skip(&skipped, in, "SOCK");
    (void)ortet__unpack_skip(&skipped, in, "RLIM");
    return memory;
}
