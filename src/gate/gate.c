#include "gate/gate.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"

/* 2026-01-01 */
#define FROZEN_DATE UINT64_C(1767225600000000000)

void ortet__gate_start_clock(struct gate *self, uint64_t now) {
    if (!self->monotonic_offset || now + self->monotonic_offset < self->state->monotonic)
        self->monotonic_offset = self->state->monotonic - now;
}

void ortet__gate_reset(struct gate *self) {
    /* Between runs, so that the ids of one run never wrap. */
    if (self->state && self->state->last_call > INT32_MAX / 2)
        self->state->last_call = 0;
    ortet__buffer_free(&self->log.events);
    ortet__buffer_free(&self->input);
    self->log = (event_log){0};
    self->wake_at = 0;
    self->has_input = self->awaits_answer = false;
    ortet__calls_reset(&self->calls);
}

static gate_outcome play(struct gate *self, event_kind kind, void *to, size_t length) {
    return ortet__log_play_into(&self->log, kind, to, length) ? GATE_DONE : GATE_FAILED;
}

gate_outcome ortet__gate_clock(uint64_t *out, struct gate *self, bool realtime) {
    gate_state *state = self->state;
    if (self->frozen) {
        state->monotonic += MICROSECOND;
        *out = state->monotonic + (realtime ? FROZEN_DATE : 0);
        return GATE_DONE;
    }
    if (!log_is_playing(&self->log)) {
        *out = realtime ? clock_read(CLOCK_REALTIME)
                        : max_u64(state->monotonic, clock_now() + self->monotonic_offset);
        ortet__log_record(&self->log, EVENT_CLOCK, out, sizeof *out);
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

static void draw_seeded(struct gate *self, char *to, size_t length) {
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

gate_outcome ortet__gate_random(struct gate *self, char *to, size_t length) {
    /* Drawn even in playback, which must leave the generator where the run left it. */
    if (self->random.seeded)
        draw_seeded(self, to, length);
    if (log_is_playing(&self->log))
        return play(self, EVENT_RANDOM, to, length);
    if (!self->random.seeded && ortet__entropy(to, length))
        return GATE_FAILED;
    ortet__log_record(&self->log, EVENT_RANDOM, to, length);
    return GATE_DONE;
}

gate_outcome ortet__gate_sleep(struct gate *self, uint64_t duration) {
    if (self->frozen) {
        self->state->monotonic = time_add(self->state->monotonic, duration);
        return GATE_DONE;
    }
    if (log_is_playing(&self->log))
        return play(self, EVENT_SLEEP, NULL, 0);
    uint64_t now = clock_now();
    if (!self->wake_at)
        self->wake_at = time_add(now, duration);
    if (now < self->wake_at)
        return GATE_BLOCKED;
    self->wake_at = 0;
    ortet__log_record(&self->log, EVENT_SLEEP, NULL, 0);
    return GATE_DONE;
}

gate_outcome ortet__gate_input(buffer *out, struct gate *self) {
    ortet_span piece = buffer_span(&self->input);
    if (log_is_playing(&self->log)) {
        if (!ortet__log_play(&self->log, EVENT_INPUT, &piece))
            return GATE_FAILED;
    } else if (self->has_input) {
        ortet__log_record(&self->log, EVENT_INPUT, piece.data, piece.length);
    } else {
        return GATE_BLOCKED;
    }
    ortet__buffer_cut(out, 0);
    ortet__buffer_add(out, piece.data, piece.length);
    ortet__buffer_cut(&self->input, 0);
    self->has_input = false;
    return GATE_DONE;
}

/* In playback a call goes nowhere. Its checksum shows that the guest asked the same. */
gate_outcome ortet__gate_call(uint32_t *id, struct gate *self, ortet_span message) {
    uint64_t checksum = ortet__checksum(message.data, message.length, 0), recorded = 0;
    *id = ++self->state->last_call;
    if (log_is_playing(&self->log)) {
        self->log.diverged |=
            play(self, EVENT_CALL, &recorded, sizeof recorded) || recorded != checksum;
        return self->log.diverged ? GATE_FAILED : GATE_DONE;
    }
    ortet__log_record(&self->log, EVENT_CALL, &checksum, sizeof checksum);
    if (!ortet__calls_open(&self->calls, *id, message))
        *id = 0;
    return GATE_DONE;
}

/* A wait's event is its answer, or nothing for a timeout, or one byte if no call was open. */
static gate_outcome end_wait(int32_t *length, ortet_span *answer, ortet_span event) {
    *length = event.length == 1 ? ORTET_WAIT_IDLE : (int32_t)event.length;
    *answer = event.length > 1 ? event : (ortet_span){0};
    return GATE_DONE;
}

static ortet_span deliver(struct calls *calls, call_record *record) {
    ortet__buffer_free(&calls->delivered);
    calls->delivered = record->answer;
    record->answer = (buffer){0};
    calls->table.open_bytes -= calls->delivered.length;
    ortet__table_close(&calls->table, record);
    return buffer_span(&calls->delivered);
}

gate_outcome ortet__gate_wait(int32_t *length, ortet_span *answer, struct gate *self, uint32_t id,
                              int64_t timeout) {
    ortet_span event = ortet_text("");
    if (log_is_playing(&self->log)) {
        self->log.diverged |=
            !ortet__log_play(&self->log, EVENT_WAIT, &event) || event.length > ORTET_WIRE_MAX_BYTES;
        return self->log.diverged ? GATE_FAILED : end_wait(length, answer, event);
    }
    call_table *table = &self->calls.table;
    call_record *record = id ? table_record(table, id - table->first_guest_id)
                             : ortet__table_next(table, STAGE_ANSWERED);
    bool is_open = id ? record && record->stage != STAGE_CLOSED
                      : table->in_stage[STAGE_CLOSED] < table_count(table);
    if (record && record->stage == STAGE_ANSWERED && !self->calls.failed) {
        event = deliver(&self->calls, record);
    } else if (!is_open && timeout < 0) {
        event = ortet_text("-");
    } else if (self->frozen) {
        self->state->monotonic = time_add(self->state->monotonic, (uint64_t)timeout);
    } else {
        /* Even a wait of no length gives the host one turn at the open calls. */
        bool is_first = !self->wake_at;
        uint64_t now = timeout < 0 ? 0 : clock_now();
        if (is_first)
            self->wake_at = timeout < 0 ? NEVER : time_add(now, (uint64_t)timeout);
        self->awaits_answer = now < self->wake_at || (is_first && is_open);
        if (self->awaits_answer)
            return GATE_BLOCKED;
    }
    self->wake_at = 0;
    self->awaits_answer = false;
    ortet__log_record(&self->log, EVENT_WAIT, event.data, event.length);
    return end_wait(length, answer, event);
}

bool ortet__gate_must_pause(const struct gate *self, uint64_t now) {
    const uint32_t *count = self->calls.table.in_stage;
    return count[STAGE_PENDING] && self->awaits_answer && self->wake_at > now &&
           !count[STAGE_QUEUED] && !count[STAGE_APPROVING] && !calls_under_way(&self->calls);
}
