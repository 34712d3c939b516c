/* Taking the frames of an unwindable module (engine/unwind/unwind.h), and giving them back. They
 * pass through the start of its memory, whose own bytes are kept aside meanwhile. Frames may be
 * hostile: they can only lead the module to one of its own sites, with locals of the right types.
 */
#include <stdlib.h>

#include "base/sections.h"
#include "engine/unwind/unwind.h"
#include "kernel/background/background.h"
#include "kernel/machine/machine.h"

void ortet__frames_free(frame_store *self) {
    for (uint32_t i = 0; i < self->count; i++)
        ortet__buffer_free(&self->stacks[i]);
    free(self->stacks);
    ortet__buffer_free(&self->aside);
    *self = (frame_store){0};
}

static bool make_room(frame_store *self, uint32_t count) {
    if (count <= self->count)
        return true;
    buffer *grown = realloc(self->stacks, count * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + self->count, 0, (count - self->count) * sizeof *grown);
    self->stacks = grown;
    self->count = count;
    return true;
}

void ortet__frames_write(buffer *out, const frame_store *from) {
    for (uint32_t i = 0; i < from->count; i++)
        buffer_add_sized(out, buffer_span(&from->stacks[i]));
}

bool ortet__frames_read(frame_store *out, const parked_record *from) {
    reader in = reader_of(from->parts[PARKED_STACKS]);
    bool is_whole = make_room(out, from->head.stack_count);
    out->active = from->head.active_stack;
    for (uint32_t i = 0; i < out->count; i++) {
        ortet_span frames = reader_sized(&in);
        ortet__buffer_add(&out->stacks[i], frames.data, frames.length);
        out->bytes += frames.length;
        is_whole &= !out->stacks[i].failed;
    }
    return is_whole;
}

static int begin_moving(runner *who, frame_motion motion) {
    frame_store *frames = &who->stay.frames;
    const slot *memory = who->live->memory;
    size_t length = min_u64(memory->size, MOST_FRAME_BYTES);
    ortet__buffer_add(&frames->aside, guest_range(memory, 0, length), length);
    frames->motion = motion;
    frames->used = 0;
    ortet__executor_set_parking(who->live->executor);
    return frames->aside.failed ? ENOMEM : 0;
}

static void end_moving(runner *who) {
    frame_store *frames = &who->stay.frames;
    (void)guest_write(who->live->memory, 0, frames->aside.data, frames->used);
    ortet__buffer_free(&frames->aside);
    frames->motion = FRAMES_AT_REST;
}

int ortet__frames_rewind(runner *who) {
    frame_store *frames = &who->stay.frames;
    frames->moving = ortet__call_next_stack(who->live->executor);
    bool has_frames = frames->moving < frames->count && frames->stacks[frames->moving].length;
    return has_frames ? begin_moving(who, FRAMES_REWINDING) : 0;
}

static int tick(struct kernel *self, const uint64_t *args) {
    (void)args;
    return give(self, TICK_COUNT);
}

static int pass_frame(struct kernel *self, const uint64_t *args) {
    frame_store *frames = &self->job.caller->stay.frames;
    size_t size = args[0];
    if (frames->motion == FRAMES_AT_REST || size > frames->aside.length)
        return ABORTED;
    buffer *stack = &frames->stacks[frames->moving];
    char *passage = guest_range(caller_memory(self), 0, size);
    frames->used = max_u64(frames->used, size);
    if (frames->motion == FRAMES_UNWINDING) {
        frames->bytes += size;
        if (frames->bytes > self->limits->memory)
            return ABORTED;
        ortet__buffer_add(stack, passage, size);
        return stack->failed ? ENOMEM : 0;
    }
    if (size > stack->length)
        return ABORTED;
    memcpy(passage, stack->data + stack->length - size, size);
    frames->bytes -= size;
    ortet__buffer_cut(stack, stack->length - size);
    return give(self, stack->length > 0);
}

bool ortet__frames_intercept(int64_t *outcome, struct kernel *self, const import *called) {
    runner *me = self->job.caller;
    frame_store *frames = &me->stay.frames;
    struct executor *executor = me->live->executor;
    *outcome = 0;
    if (frames->motion == FRAMES_UNWINDING ||
        (frames->motion == FRAMES_REWINDING && frames->stacks[frames->moving].length)) {
        *outcome = IMPORT_TRAP;
        return true;
    }
    if (frames->motion == FRAMES_REWINDING) {
        end_moving(me);
        ortet__buffer_free(&frames->stacks[frames->moving]);
        /* Any stack but the one that ran last is back in the import that left it. */
        if (frames->has_begun)
            return true;
    }
    frames->has_begun = true;
    if (self->job.others.stage == PARKING) {
        frames->active = frames->moving = ortet__call_next_stack(executor);
        bool has_room = make_room(frames, ortet__call_keep_stacks(executor));
        if (ortet__note_failure(self, has_room ? begin_moving(me, FRAMES_UNWINDING) : ENOMEM))
            *outcome = IMPORT_TRAP;
        return true;
    }
    /* A job that is repeated to unwind a process must take the steps that it took without ticks. */
    *outcome = TICK_COUNT;
    return called->handler == tick && !me->stay.counts_ticks;
}

/* A stack that still has its frames was never entered again. */
static bool take_up_next_stack(runner *who) {
    frame_store *frames = &who->stay.frames;
    for (uint32_t i = 0; i < frames->count; i++)
        if (!frames->stacks[i].length) {
            frames->moving = i;
            ortet__call_take_up(who->live->executor, i);
            return true;
        }
    return false;
}

call_state ortet__frames_unwind(struct kernel *self, runner *who) {
    frame_store *frames = &who->stay.frames;
    call_state reached;
    do {
        reached = ortet__runner_resume(self, who);
        if (reached != CALL_RETURNED || frames->motion != FRAMES_UNWINDING)
            return reached;
        if (!frames->stacks[frames->moving].length)
            return CALL_TRAPPED;
    } while (take_up_next_stack(who));
    end_moving(who);
    frames->is_whole = true;
    return CALL_RETURNED;
}

const import ortet__unwind_imports[] = {
    {UNWIND_MODULE, TICK_IMPORT, "", true, true, 0, tick},
    {UNWIND_MODULE, FRAME_IMPORT, "i", true, false, 0, pass_frame},
    {0}};
