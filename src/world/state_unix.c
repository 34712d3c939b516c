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
    return !each->folder && each->umask == FIRST_UMASK && !each->ended_count &&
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
        uint32_t numbers[] = {each->folder, each->umask, each->ended_count};
        ortet__buffer_add(fields, numbers, sizeof numbers);
        ortet__buffer_add(fields, &each->signals, sizeof each->signals);
        ortet__buffer_add(fields, each->closes_on_exec, sizeof each->closes_on_exec);
        ortet__buffer_add(fields, each->ended, each->ended_count * sizeof *each->ended);
    }
    ortet__pack(out, "UNIX");
}

/* These two return false for lack of memory. */
static bool read_pipes(world *state, reader *fields) {
    uint32_t count = reader_u32(fields);
    fields->failed |= count > MAX_PIPES;
    if (fields->failed || !count)
        return true;
    state->pipes = calloc(count, sizeof *state->pipes);
    state->pipe_count = state->pipes ? count : 0;
    for (uint32_t i = 0; i < state->pipe_count; i++) {
        ortet_span data = reader_sized(fields);
        fields->failed |= data.length > PIPE_CAPACITY;
        if (fields->failed || !data.length)
            continue;
        state->pipes[i].data = malloc(PIPE_CAPACITY);
        if (!state->pipes[i].data)
            return false;
        memcpy(state->pipes[i].data, data.data, data.length);
        state->pipes[i].length = (uint32_t)data.length;
    }
    return state->pipes != NULL;
}

static bool read_process(process *out, world *state, reader *fields) {
    uint32_t folder = reader_u32(fields);
    out->umask = reader_u32(fields);
    uint32_t ended = reader_u32(fields);
    reader_copy(fields, &out->signals, sizeof out->signals);
    reader_copy(fields, out->closes_on_exec, sizeof out->closes_on_exec);
    open_file *held = folder && folder <= state->open_count ? &state->open[folder - 1] : NULL;
    fields->failed |= out->umask > 0777 || ended > 2 * MAX_ENDED ||
                      (folder && (!held || !held->users || held->device ||
                                  vfs_inode(&state->files, held->node)->type != INODE_FOLDER));
    for (uint32_t fd = 0; fd < MAX_DESCRIPTORS; fd++)
        fields->failed |= closes_on_exec(out, fd) && !ortet__descriptor(state, out, fd);
    if (fields->failed)
        return true;
    out->folder = folder;
    if (held)
        held->users++;
    out->ended = ended ? malloc(ended * sizeof *out->ended) : NULL;
    out->ended_count = out->ended ? ended : 0;
    if (out->ended)
        reader_copy(fields, out->ended, ended * sizeof *out->ended);
    return out->ended_count == ended;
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
        bool whole = read_pipes(state, &in->body);
        for (uint32_t i = 0; i < state->process_count && whole; i++)
            whole = read_process(&state->processes[i], state, &in->body);
        if (!whole)
            unpack_out_of_memory(in);
        (void)ortet__unpack_done(in);
    }
    if (!in->status && !count_ends(state))
        ortet__refuse(in, "its pipes and their open ends do not match");
}
