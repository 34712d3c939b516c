/* Reading, writing and opening pipes and FIFOs. world.c keeps their counts. */
#include <stdlib.h>

#include "base/clock.h"
#include "kernel/processes.h"
#include "world/sockets.h"

static pipe_state *pipe_of(const struct kernel *self, const open_file *file) {
    return &self->state.pipes[file->offset];
}

static int wait_or_fail(struct kernel *self, const open_file *file, wait_kind kind) {
    return ortet__await_or_fail(self, !file->nonblocking, kind, (uint32_t)file->offset);
}

int ortet__pipe_read(uint64_t *done, struct kernel *self, const open_file *file,
                     const ortet_span *parts, size_t count) {
    pipe_state *from = pipe_of(self, file);
    uint64_t total = total_length(parts, count);
    if (!pipe_is_readable(from) && total)
        return wait_or_fail(self, file, WAIT_DATA);
    *done = min_u64(total, from->length);
    if (*done)
        ortet__copy_parts(parts, 0, from->data + from->start, *done, true);
    from->start += (uint32_t)*done;
    from->length -= (uint32_t)*done;
    self->state.pipe_changes++;
    return 0;
}

/* Adds as much as fits of `left` bytes of the parts, from `skipped` on. */
static size_t fill(pipe_state *to, const ortet_span *parts, size_t skipped, size_t left) {
    if (!to->length || to->start + to->length + left > PIPE_CAPACITY) {
        memmove(to->data, to->data + to->start, to->length);
        to->start = 0;
    }
    size_t length = min_u64(left, PIPE_CAPACITY - to->length);
    ortet__copy_parts(parts, skipped, to->data + to->start + to->length, length, false);
    to->length += (uint32_t)length;
    return length;
}

int ortet__pipe_write(uint64_t *done, struct kernel *self, const open_file *file,
                      const ortet_span *parts, size_t count) {
    runner *me = self->job.caller;
    pipe_state *to = pipe_of(self, file);
    uint64_t total = total_length(parts, count);
    /* A stored process may claim any progress. */
    *done = min_u64(me->waits.progress, total);
    if (!total)
        return 0;
    if (ortet__crowd_form(self))
        return BLOCKED;
    if (!to->readers) {
        if (heeds_signals(self, me))
            ortet__signal_post(me, SIGNAL_PIPE);
        return *done ? 0 : EPIPE;
    }
    if (!to->data && !(to->data = malloc(PIPE_CAPACITY)))
        return ENOMEM;
    /* A small write is never split. */
    if (PIPE_CAPACITY - to->length >= (total <= PIPE_ATOM ? total : 1)) {
        me->waits.progress = *done += fill(to, parts, *done, total - *done);
        self->state.pipe_changes++;
    }
    if (*done == total || (*done && (file->nonblocking || is_interrupted(self, me))))
        return 0;
    return wait_or_fail(self, file, WAIT_ROOM);
}

static int finish_opening(struct kernel *self, uint32_t fd, int failure) {
    runner *me = self->job.caller;
    uint32_t entry = me->waits.held;
    me->waits.held = 0;
    /* Another process may have lowered its limit while it waited. */
    if (!failure && fd == MAX_DESCRIPTORS)
        failure = EMFILE;
    if (!failure)
        failure = ortet__descriptor_set(&self->state, me->owner, fd, entry);
    int dropped = ortet__file_drop(&self->state, entry);
    return failure ? failure : dropped;
}

/* The end counts as open while it waits for the other, as on Linux. */
int ortet__fifo_open(struct kernel *self, uint32_t fd, open_file *file) {
    wait_state *waits = &self->job.caller->waits;
    if (waits->held) {
        if (self->state.pipes[waits->subject].openings != waits->seen)
            return finish_opening(self, fd, 0);
        return is_interrupted(self, self->job.caller)
                   ? finish_opening(self, fd, EINTR)
                   : ortet__block(self, WAIT_PEER, waits->subject);
    }
    if (ortet__crowd_form(self))
        return BLOCKED;
    int failure = ortet__pipe_find(&file->offset, &self->state, file->node.number);
    if (!failure && file->nonblocking && !file->readable && !pipe_of(self, file)->readers)
        failure = ENXIO;
    if (!failure)
        failure = ortet__file_add(&waits->held, &self->state, file);
    if (failure)
        return failure;
    pipe_state *shared = pipe_of(self, file);
    if (shared->readers && shared->writers)
        shared->openings++;
    if (file->nonblocking || (shared->readers && shared->writers))
        return finish_opening(self, fd, 0);
    waits->seen = shared->openings;
    return ortet__block(self, WAIT_PEER, (uint32_t)file->offset);
}

int ortet__pipe_import(struct kernel *self, const uint64_t *args) {
    process *me = caller_process(self);
    uint32_t ends[2] = {ortet__descriptor_vacant(me, 0)};
    ends[1] = ortet__descriptor_vacant(me, ends[0] + 1);
    if (!guest_range(caller_memory(self), args[0], sizeof ends))
        return EFAULT;
    open_file file = {.device = DEVICE_PIPE, .nonblocking = args[1] & ORTET_OPEN_NONBLOCK};
    int failure =
        ends[1] == MAX_DESCRIPTORS ? EMFILE : ortet__pipe_find(&file.offset, &self->state, 0);
    for (size_t i = 0; i < COUNT_OF(ends) && !failure; i++) {
        file.readable = i == 0;
        file.writable = i == 1;
        failure =
            ortet__descriptor_open(&self->state, me, ends[i], &file, args[1] & ORTET_OPEN_CLOEXEC);
    }
    return failure ? failure : copy_out(self, args[0], ends, sizeof ends);
}
