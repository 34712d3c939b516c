#include "gate/gate.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "gate/private.h"

/* 2026-01-01 */
#define FROZEN_DATE UINT64_C(1767225600000000000)

_Static_assert(_Alignof(struct gate) == _Alignof(void *), "its owner aligns it as a pointer");
const size_t ortet__gate_size = sizeof(struct gate);

struct gate *ortet__gate_init(void *room, const gate_setup *setup) {
    struct gate *self = room;
    self->random = setup->random;
    self->frozen = setup->frozen;
    self->calls.granted = setup->granted;
    self->calls.limits = setup->limits;
    self->calls.sandbox_number = setup->sandbox_number;
    self->calls.take_wheel = setup->take_wheel;
    self->calls.owner = setup->owner;
    self->calls.store = setup->store;
    self->calls.table = table_empty();
    if (!setup->frozen)
        self->hosts =
            ortet__host_access(setup->mounts, setup->packages, setup->limits->disk, &self->log);
    return self;
}

event_log *ortet__gate_log(struct gate *self) {
    return &self->log;
}

struct calls *ortet__gate_calls(struct gate *self) {
    return &self->calls;
}

call_table *ortet__gate_table(struct gate *self) {
    return &self->calls.table;
}

void ortet__gate_take_table(struct gate *self, call_table *table) {
    ortet__table_clear(&self->calls.table);
    self->calls.table = *table;
    *table = (call_table){0};
}

bool ortet__gate_has_failed(const struct gate *self) {
    return self->calls.failed;
}

uint32_t ortet__gate_next_call(const struct gate *self) {
    return self->state->last_call + 1;
}

bool ortet__gate_calls_back(const struct gate *self) {
    return self->hosts.mounts && self->hosts.mounts->calls_back;
}

void ortet__gate_set_busy(struct gate *self, bool is_busy) {
    self->hosts.recent.is_wanted = is_busy && !ortet__gate_calls_back(self);
    ortet__forget_folder(&self->hosts.recent);
}

bool ortet__gate_explain_missing(buffer *out, const struct gate *self) {
    ortet__explain_missing(out, &self->hosts);
    return self->hosts.missing.length;
}

host_line *ortet__gate_attach(struct gate *self, gate_state *state) {
    self->state = state;
    return self->hosts.line.ask ? &self->hosts.line : NULL;
}

void ortet__gate_start_clock(struct gate *self, uint64_t now) {
    if (!self->monotonic_offset || now + self->monotonic_offset < self->state->monotonic)
        self->monotonic_offset = self->state->monotonic - now;
}

void ortet__gate_reset(struct gate *self) {
    ortet__host_access_rest(&self->hosts);
    /* Between runs, so that the ids of one run never wrap. */
    if (self->state && self->state->last_call > INT32_MAX / 2)
        self->state->last_call = 0;
    FREE_BUFFERS(&self->log.events, &self->input);
    self->log = (event_log){0};
    self->wake_at = 0;
    self->has_input = self->awaits_answer = false;
    ortet__calls_reset(&self->calls);
}

void ortet__gate_detach(struct gate *self) {
    ortet__host_access_reset(&self->hosts);
    ortet__gate_reset(self);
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

bool ortet__gate_observe(struct gate *self, void *figures, size_t size) {
    ortet_span ahead = log_unplayed(&self->log);
    if (self->frozen)
        memset(figures, 0, size);
    else if (!log_is_playing(&self->log))
        ortet__log_record(&self->log, EVENT_OBSERVATION, figures, size);
    else
        return ahead.length && ahead.data[0] == EVENT_OBSERVATION &&
               !play(self, EVENT_OBSERVATION, figures, size);
    return true;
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

bool ortet__gate_give_input(struct gate *self, ortet_span data) {
    ortet__buffer_add(&self->input, data.data, data.length);
    self->has_input = !self->input.failed;
    if (!self->has_input)
        ortet__buffer_free(&self->input);
    return self->has_input;
}

bool ortet__gate_has_input(const struct gate *self) {
    return self->has_input;
}

char *ortet__gate_input_room(struct gate *self, size_t length) {
    return ortet__buffer_extend(&self->input, length);
}

void ortet__gate_input_filled(struct gate *self, bool has_input, size_t length) {
    self->has_input = has_input;
    ortet__buffer_cut(&self->input, has_input ? length : 0);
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

bool ortet__gate_nears_flood(struct gate *self) {
    uint64_t floods = ortet__calls_are_flooded(&self->calls, true);
    return ortet__gate_observe(self, &floods, sizeof floods) && floods;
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

uint64_t ortet__gate_wake_at(const struct gate *self) {
    return self->wake_at;
}

bool ortet__gate_awaits_answer(const struct gate *self) {
    return self->awaits_answer;
}

void ortet__gate_set_wait(struct gate *self, uint64_t wake_at, bool awaits_answer) {
    self->wake_at = wake_at;
    self->awaits_answer = awaits_answer;
}

bool ortet__gate_must_pause(const struct gate *self, uint64_t now) {
    const uint32_t *count = self->calls.table.in_stage;
    return count[STAGE_PENDING] && self->awaits_answer && self->wake_at > now &&
           !count[STAGE_QUEUED] && !count[STAGE_APPROVING] && !table_under_way(&self->calls.table);
}

void ortet__gate_begin_pause(struct gate *self) {
    ortet__open_files_rest(&self->hosts.held);
}

void ortet__gate_end_pause(struct gate *self) {
    self->wake_at = self->monotonic_offset = 0;
}
