#include "base/value.h"
#include "format/state.h"
#include "vfs/baselines.h"
#include "vfs/mount_state.h"
#include "vfs/tree_state.h"

static void add_double(buffer *out, double value) {
    ortet__buffer_add(out, &value, sizeof value);
}

void ortet__settings_write(buffer *out, const struct settings *settings) {
    const ortet_limits *limits = &settings->limits;
    add_double(out, limits->timeout);
    add_double(out, limits->tool_wait);
    uint64_t numbers[] = {limits->fuel,          limits->output,         limits->memory,
                          limits->disk,          limits->tool_calls,     limits->processes,
                          settings->random.seed, settings->random.epoch, settings->env_epoch};
    ortet__buffer_add(out, numbers, sizeof numbers);
    buffer_add_u8(out, settings->random.seeded);
    buffer env = {0};
    if (settings->env)
        out->failed |= ortet__wire_value(&env, settings->env->value, "env", NULL) != ORTET_OK;
    buffer_add_sized(out, buffer_span(&env));
    ortet__buffer_free(&env);
}

static void pack_gate(packer *out, const gate_state *outside) {
    uint64_t numbers[] = {outside->monotonic, outside->draws, outside->seed_epoch,
                          outside->last_call};
    ortet__buffer_add(&out->body, numbers, sizeof numbers);
    ortet__pack(out, "GATE");
}

static void write_open_file(buffer *out, const open_file *file) {
    if (!file->users) {
        buffer_add_u8(out, 0);
        return;
    }
    buffer_add_u8(out, (uint8_t)(STORED_IN_USE | (file->readable ? STORED_READABLE : 0) |
                                 (file->writable ? STORED_WRITABLE : 0) |
                                 (file->appends ? STORED_APPENDS : 0) |
                                 (file->nonblocking ? STORED_NONBLOCKING : 0) |
                                 (file->preopened ? STORED_PREOPENED : 0)));
    buffer_add_u8(out, file->device);
    buffer_add_u32(out, file->node.mount);
    buffer_add_u64(out, file->node.number);
    buffer_add_u64(out, file->offset);
    buffer_add_u8(out, file->cursor_length);
    ortet__buffer_add(out, file->cursor, file->cursor_length);
}

static void pack_open_files(packer *out, const world *state) {
    uint32_t count = state->open_count;
    while (count && !state->open[count - 1].users)
        count--;
    buffer_add_u32(&out->body, count);
    for (uint32_t i = 0; i < count; i++)
        write_open_file(&out->body, &state->open[i]);
    ortet__pack(out, "OPEN");
}

/* Contents are differences in themselves. The rest is stored against the earlier table's bytes, or
 * not at all if it is the very same table. */
static void pack_mounts(packer *out, const vfs *now, const vfs *before) {
    if (!before || !ortet__mounts_hold_changes(before)) {
        ortet__mounts_write(&out->body, now, NULL);
        ortet__pack(out, "MNTS");
        return;
    }
    buffer table = {0}, earlier = {0};
    if (now->mounts != before->mounts) {
        ortet__mounts_write(&table, now, before);
        ortet__mounts_write(&earlier, before, before);
        out->body.failed |= table.failed || earlier.failed;
        ortet__add_difference(&out->body, buffer_span(&table), buffer_span(&earlier));
    }
    ortet__buffer_free(&table);
    ortet__buffer_free(&earlier);
    ortet__pack(out, "MDIF");
}

void ortet__files_pack(packer *out, const vfs *now, const vfs *before) {
    ortet__tree_save(&out->body, &now->own, before ? &before->own : NULL);
    ortet__pack(out, "TREE");
    pack_mounts(out, now, before);
    if (now->baselines.entries && !out->only_hashes) {
        ortet__baselines_write(&out->body, &now->baselines, before ? &before->baselines : NULL);
        ortet__pack(out, "SEEN");
    }
}

static void pack_pages(packer *out, const uint32_t *numbers, size_t count) {
    ortet__buffer_add(&out->body, numbers, count * sizeof *numbers);
    if (count)
        ortet__pack(out, "PAGE");
}

/* A page that neither image has touched is the very same page, and is not read. */
static void pack_memory(packer *out, const image *now, const image *reference) {
    page_cursor ours = {now, 0}, theirs = {reference, 0};
    uint32_t numbers[PAGES_IN_SECTION];
    size_t count = 0;
    for (size_t number = 0; number < now->size / PAGE; number++) {
        const uint8_t *page = cursor_page(&ours, number), *old = cursor_page(&theirs, number);
        if (page == old || !memcmp(page, old, PAGE))
            continue;
        char *to = ortet__buffer_extend(&out->body, PAGE);
        if (to)
            xor_page((uint8_t *)to, page, old);
        numbers[count++] = (uint32_t)number;
        if (count == PAGES_IN_SECTION) {
            pack_pages(out, numbers, count);
            count = 0;
        }
    }
    pack_pages(out, numbers, count);
}

static void pack_process(packer *out, const process *each, const world *before) {
    buffer *fields = &out->body;
    uint32_t descriptors = each->descriptor_count;
    while (descriptors && !each->descriptors[descriptors - 1])
        descriptors--;
    ortet__buffer_add(fields, &guest_of(each->executable)->id, sizeof(digest));
    buffer_add_u64(fields, each->memory->size);
    buffer_add_u64(fields, each->seed_epoch);
    buffer_add_u64(fields, each->env_epoch);
    buffer_add_u32(fields, each->registers.count);
    ortet__buffer_add(fields, each->registers.bits, each->registers.count * sizeof(uint64_t));
    buffer_add_u32(fields, descriptors);
    ortet__buffer_add(fields, each->descriptors, descriptors * sizeof(uint32_t));
    ortet__pack(out, "PROC");
    pack_memory(out, each->memory, reference_for(before, each->executable, each->memory->size));
}

void ortet__world_pack(packer *out, const world *now, const world *before) {
    pack_gate(out, &now->outside);
    pack_open_files(out, now);
    ortet__files_pack(out, &now->files, before ? &before->files : NULL);
    for (uint32_t i = 0; i < now->process_count; i++)
        pack_process(out, &now->processes[i], before);
    ortet__unix_pack(out, now);
    ortet__held_pack(out, now);
}

bool ortet__state_hash(fingerprint *out, const world *state, const paused_run *paused) {
    buffer hashes = {0};
    packer sections = {.out = &hashes, .only_hashes = true};
    ortet__world_pack(&sections, state, NULL);
    if (paused)
        ortet__pause_pack(&sections, paused);
    *out = ortet__fingerprint(buffer_span(&hashes));
    bool whole = !hashes.failed;
    ortet__packer_free(&sections);
    ortet__buffer_free(&hashes);
    return whole;
}
