/* The section UNIX: pipes, and each resident's working directory, umask, signals and children.
 * A world that has none of these has no such section. See docs/formats.md. */
#include <stdlib.h>

#include "vfs/resolve.h"
#include "world/private.h"

enum {
    MOST_PROCESS_BYTES = 64 + MAX_DESCRIPTORS / 8 + MAX_ENDED * sizeof(exit_record),
    MOST_PIPE_BYTES = 8 + PIPE_CAPACITY
};

static bool is_as_at_first(const process *each) {
    static const process fresh = {0};
    return !each->folder && each->umask == FIRST_UMASK && !each->ended.length &&
           !memcmp(&each->signals, &fresh.signals, sizeof fresh.signals) &&
           !memcmp(each->closes_on_exec, fresh.closes_on_exec, sizeof fresh.closes_on_exec);
}

void ortet__unix_pack(packer *out, const world *state) {
    uint32_t pipes = state->pipe_count;
    while (pipes && !state->pipes[pipes - 1].readers && !state->pipes[pipes - 1].writers)
        pipes--;
    bool is_needed = pipes || state->last_pid;
    for (uint32_t i = 0; i < state->process_count; i++)
        is_needed |= !is_as_at_first(&state->processes[i]);
    if (!is_needed)
        return;
    buffer *fields = &out->body;
    buffer_add_u32(fields, state->last_pid);
    buffer_add_u32(fields, pipes);
    for (uint32_t i = 0; i < pipes; i++) {
        const pipe_state *each = &state->pipes[i];
        buffer_add_sized(fields,
                         (ortet_span){each->length ? each->data + each->start : "", each->length});
    }
    for (uint32_t i = 0; i < state->process_count; i++) {
        const process *each = &state->processes[i];
        uint32_t numbers[] = {each->folder, each->umask,
                              (uint32_t)ITEM_COUNT(exit_record, &each->ended)};
        ortet__buffer_add(fields, numbers, sizeof numbers);
        ortet__buffer_add(fields, &each->signals, sizeof each->signals);
        ortet__buffer_add(fields, each->closes_on_exec, sizeof each->closes_on_exec);
        buffer_add_span(fields, buffer_span(&each->ended));
    }
    ortet__pack(out, "UNIX");
}

/* These two return an errno value. */
static int read_pipes(world *state, reader *fields) {
    uint32_t count = reader_u32(fields);
    if (!count || count > MAX_PIPES)
        return count ? EINVAL : 0;
    if (!(state->pipes = calloc(count, sizeof *state->pipes)))
        return ENOMEM;
    state->pipe_count = count;
    for (pipe_state *each = state->pipes; each < state->pipes + count; each++) {
        uint64_t length = reader_u64(fields);
        if (length > PIPE_CAPACITY)
            return EINVAL;
        if (length && !(each->data = malloc(PIPE_CAPACITY)))
            return ENOMEM;
        each->length = (uint32_t)length;
        if (length)
            reader_copy(fields, each->data, length);
    }
    return 0;
}

static int read_process(process *out, world *state, reader *fields) {
    out->folder = reader_u32(fields);
    out->umask = reader_u32(fields);
    uint32_t ended = reader_u32(fields);
    reader_copy(fields, &out->signals, sizeof out->signals);
    reader_copy(fields, out->closes_on_exec, sizeof out->closes_on_exec);
    open_file *held = entry_of(state, out->folder);
    bool is_folder =
        held && !held->device && vfs_inode(&state->files, held->node)->type == INODE_FOLDER;
    if (out->umask > 0777 || ended > 2 * MAX_ENDED || (out->folder && !is_folder))
        return EINVAL;
    for (uint32_t fd = 0; fd < MAX_DESCRIPTORS; fd++)
        fields->failed |= closes_on_exec(out, fd) && !descriptor_file(state, out, fd);
    if (held)
        held->users++;
    buffer_add_span(&out->ended, reader_take(fields, ended * sizeof(exit_record)));
    return out->ended.failed ? ENOMEM : 0;
}

/* The counts of ends, and which pipe is which FIFO's, follow from the open files. */
static bool count_ends(world *state) {
    for (uint32_t i = 0; i < state->open_count; i++) {
        const open_file *file = &state->open[i];
        if (!file->users || file->device != DEVICE_PIPE)
            continue;
        if (file->offset >= state->pipe_count || (!file->readable && !file->writable))
            return false;
        pipe_state *shared = &state->pipes[file->offset];
        shared->readers += file->readable;
        shared->writers += file->writable;
        shared->fifo = file->node.number;
    }
    for (uint32_t i = 0; i < state->pipe_count; i++)
        if (state->pipes[i].length && !state->pipes[i].readers && !state->pipes[i].writers)
            return false;
    return true;
}

void ortet__unix_unpack(world *state, unpacker *in) {
    uint64_t most = (uint64_t)MAX_PIPES * MOST_PIPE_BYTES +
                    (uint64_t)(state->process_count + 1) * 2 * MOST_PROCESS_BYTES;
    if (ortet__unpack_if(in, "UNIX", most)) {
        state->last_pid = reader_u32(&in->body);
        int failure = read_pipes(state, &in->body);
        for (uint32_t i = 0; i < state->process_count && !failure; i++)
            failure = read_process(&state->processes[i], state, &in->body);
        end_section(in, failure);
    }
    if (!in->status && !count_ends(state))
        ortet__refuse(in, "its pipes and their open ends do not match");
}
