#include "gate/gate.h"

#include "base/clock.h"
#include "base/hostfile.h"

/* 2026-01-01 */
#define FROZEN_DATE UINT64_C(1767225600000000000)

void ortet__gate_start_clock(gate *self, uint64_t now) {
    if (!self->monotonic_offset || now + self->monotonic_offset < self->state->monotonic)
        self->monotonic_offset = self->state->monotonic - now;
}

void ortet__gate_reset(gate *self) {
    ortet__buffer_free(&self->log.events);
    ortet__buffer_free(&self->input);
    self->log = (journal){0};
    self->wake_at = 0;
    self->has_input = false;
}

static gate_outcome play(gate *self, event_kind kind, void *to, size_t length) {
    return ortet__journal_play_into(&self->log, kind, to, length) ? GATE_DONE : GATE_FAILED;
}

gate_outcome ortet__gate_clock(uint64_t *out, gate *self, bool realtime) {
    gate_state *state = self->state;
    if (self->frozen) {
        state->monotonic += MICROSECOND;
        *out = state->monotonic + (realtime ? FROZEN_DATE : 0);
        return GATE_DONE;
    }
    if (!journal_is_playing(&self->log)) {
        *out = realtime ? clock_read(CLOCK_REALTIME)
                        : max_u64(state->monotonic, clock_now() + self->monotonic_offset);
        ortet__journal_record(&self->log, EVENT_CLOCK, out, sizeof *out);
    } else if (play(self, EVENT_CLOCK, out, sizeof *out)) {
        return GATE_FAILED;
    }
    if (!realtime)
        state->monotonic = *out;
    return GATE_DONE;
}

/* SplitMix64. A seed is for repeating runs, not for keeping secrets. */
static uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static void draw_seeded(gate *self, char *to, size_t length) {
    gate_state *state = self->state;
    if (state->seed_epoch != self->random.epoch) {
        state->seed_epoch = self->random.epoch;
        state->draws = 0;
    }
    uint64_t origin = scramble(self->random.seed);
    for (size_t done = 0; done < length; done += sizeof origin) {
        uint64_t word = scramble(origin + ++state->draws * UINT64_C(0x9e3779b97f4a7c15));
        memcpy(to + done, &word, min_u64(sizeof word, length - done));
    }
}

gate_outcome ortet__gate_random(gate *self, char *to, size_t length) {
    /* Drawn even in playback, which must leave the generator where the run left it. */
    if (self->random.seeded)
        draw_seeded(self, to, length);
    if (journal_is_playing(&self->log))
        return play(self, EVENT_RANDOM, to, length);
    if (!self->random.seeded && ortet__entropy(to, length))
        return GATE_FAILED;
    ortet__journal_record(&self->log, EVENT_RANDOM, to, length);
    return GATE_DONE;
}

gate_outcome ortet__gate_sleep(gate *self, uint64_t duration) {
    if (self->frozen) {
        self->state->monotonic = time_add(self->state->monotonic, duration);
        return GATE_DONE;
    }
    if (journal_is_playing(&self->log))
        return play(self, EVENT_SLEEP, NULL, 0);
    uint64_t now = clock_now();
    if (!self->wake_at)
        self->wake_at = time_add(now, duration);
    if (now < self->wake_at)
        return GATE_BLOCKED;
    self->wake_at = 0;
    ortet__journal_record(&self->log, EVENT_SLEEP, NULL, 0);
    return GATE_DONE;
}

gate_outcome ortet__gate_input(buffer *out, gate *self) {
    ortet_span piece = buffer_span(&self->input);
    if (journal_is_playing(&self->log)) {
        if (!ortet__journal_play(&self->log, EVENT_INPUT, &piece))
            return GATE_FAILED;
    } else if (self->has_input) {
        ortet__journal_record(&self->log, EVENT_INPUT, piece.data, piece.length);
    } else {
        return GATE_BLOCKED;
    }
    ortet__buffer_cut(out, 0);
    ortet__buffer_add(out, piece.data, piece.length);
    ortet__buffer_cut(&self->input, 0);
    self->has_input = false;
    return GATE_DONE;
}
