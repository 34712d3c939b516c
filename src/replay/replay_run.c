/* Replaying one run: repeating it from its events, or applying what it was recorded to do. */
#include <inttypes.h>

#include "base/clock.h"
#include "replay/replay.h"
#include "runtime/dialect.h"
#include "runtime/load.h"
#include "sandbox/background.h"

/* A run's record, up to where the two kinds part. Whoever uses `spec` or `table` takes it. */
typedef struct recorded_run {
    uint8_t flags;
    ortet_stats stats;
    allowance left;
    run_spec *spec;
    call_table table;
} recorded_run;

static void read_calls(recorded_run *out, unpacker *in, actor *who) {
    bool pauses = out->flags & RUN_PAUSED;
    buffer stored = {0};
    if (out->flags & RUN_CALLS_DIFFER) {
        ortet__read_difference(&stored, in, &in->in, buffer_span(&who->calls),
                               most_run_bytes(&in->most));
        reader whole = reader_of(buffer_span(&stored));
        ortet__table_read(&out->table, in, &whole, pauses);
    } else {
        reader start = in->in;
        ortet__table_read(&out->table, in, &in->in, pauses);
        if (pauses && !in->status)
            ortet__buffer_add(&stored, start.at, start.left - in->in.left);
    }
    if (stored.failed)
        unpack_out_of_memory(in);
    ortet__buffer_free(&who->calls);
    who->calls = stored;
}

static void read_run(recorded_run *out, ortet_replay *self, actor *who) {
    const ortet_sandbox *box = who->box;
    unpacker *in = &self->in;
    reader *from = &in->in;
    *out = (recorded_run){.flags = reader_u8(from), .table = table_empty()};
    struct executable *target = ortet__executable_at(&self->guests, reader_u32(from));
    out->stats.duration = time_to_seconds(reader_u64(from));
    out->stats.peak_memory = reader_u64(from);
    out->stats.fuel = reader_u64(from);
    out->left = ortet__allowance_read(from, &in->most);
    out->left.cpu_used = out->flags & RUN_HAS_CPU ? reader_u64(from) : 0;
    bool has_state = out->flags & RUN_HAS_STATE;
    if (!target || out->flags >= 2 * RUN_HAS_CPU ||
        (has_state && (out->flags & (RUN_APPLIED | RUN_PAUSED)) != RUN_APPLIED)) {
        ortet__refuse(in, "a run's record is malformed");
        return;
    }
    bool is_applied = out->flags & RUN_APPLIED, resumes = out->flags & RUN_RESUMED;
    if (!is_applied && resumes != run_is_paused(ortet__run_of(box)))
        ortet__refuse(in, "its pauses and resumes do not match");
    else if (is_applied || !resumes)
        out->spec = ortet__spec_read(in, from, guest_of(target));
    if (out->spec)
        spec_begin_under(out->spec, ortet_sandbox_limits(box));
    read_calls(out, in, who);
    out->stats.tool_calls = table_made(&out->table);
}

static void describe_run(ortet_replay *self, const recorded_run *recorded, const run_spec *spec) {
    ortet_value_free(self->request);
    self->request = NULL;
    ortet_span message = {spec->request.data, spec->message_length};
    (void)ortet__unpack_check(&self->in,
                              ortet__wire_read(&self->request, message, &self->in.cause));
    self->shown.language =
        ortet_value_get(self->request, "translated") ? DIALECT : spec->target->info.name;
    self->shown.code = value_text(self->request, "code");
    self->shown.resumed = recorded->flags & RUN_RESUMED;
    self->shown.applied = recorded->flags & RUN_APPLIED;
}

/* ---- Applying. */

static void apply(ortet_replay *self, actor *who, recorded_run *recorded) {
    ortet_sandbox *box = who->box;
    ortet__result_read(&self->shown.result, &self->in, ortet_sandbox_limits(box), recorded->left,
                       recorded->flags & RUN_PAUSED, &recorded->table);
    if (run_spec_of(ortet__run_of(box)))
        ortet__abandon(box);
    if (self->in.status || !(recorded->flags & RUN_HAS_STATE) ||
        !ortet__unpack_check(&self->in, ortet__settle(box, &self->in.cause)))
        return;
    checkpoint *after = ortet__checkpoint_new();
    if (after)
        ortet__world_unpack(&after->state, &self->in, &who->anchor->state, &self->guests);
    else
        unpack_out_of_memory(&self->in);
    file_watch watch = {.before = ortet__kernel_world(ortet__kernel_of(box))->files};
    if (!self->in.status &&
        !ortet__result_list_changes(self->shown.result, &watch, &after->state.files))
        unpack_out_of_memory(&self->in);
    if (self->in.status) {
        ortet__checkpoint_release(after);
        return;
    }
    ortet__history_restart(box, after);
    ortet__checkpoint_release(who->anchor);
    who->anchor = checkpoint_share(after);
}

/* ---- Repeating. */

static const char *event_text(unsigned kind) {
    static const char *const texts[] = {[EVENT_CLOCK] = "a reading of the clock",
                                        [EVENT_RANDOM] = "random bytes",
                                        [EVENT_SLEEP] = "a sleep",
                                        [EVENT_INPUT] = "input",
                                        [EVENT_CALL] = "a call to the host",
                                        [EVENT_WAIT] = "a wait for an answer",
                                        [EVENT_FILE] = "an access to a mounted file",
                                        [EVENT_REVISION] = "a mark of revised rules",
                                        [EVENT_OBSERVATION] = "a measurement",
                                        [EVENT_LIBRARY] = "the opening of a native library",
                                        [EVENT_TURN] = "a turn of another process",
                                        [EVENT_GUEST] = "the start of a command",
                                        [EVENT_LIMITS] = "a change of limits"};
    return kind < COUNT_OF(texts) && texts[kind] ? texts[kind] : "an unknown event";
}

/* Of the nth event, from 1; or 0 if there are fewer. */
static unsigned kind_of_event(ortet_span events, uint64_t nth) {
    reader in = reader_of(events);
    for (; nth > 1 && in.left; nth--) {
        (void)reader_u8(&in);
        (void)reader_take(&in, reader_u32(&in));
    }
    return reader_u8(&in);
}

typedef struct where_text {
    char text[128];
} where_text;

static where_text place_of(const ortet_replay *self, uint64_t event) {
    where_text where;
    int length = snprintf(where.text, sizeof where.text, "in run %" PRIu64 " (sandbox %" PRIu64 ")",
                          self->shown.number, self->shown.sandbox);
    if (event)
        (void)snprintf(where.text + length, sizeof where.text - (size_t)length,
                       " at event %" PRIu64, event);
    return where;
}

/* Fails the replay unless the guest used up its events and then stopped as it was recorded to.
 * `whole` is the length of the run's event log with those events, and no others. */
static void check_events(ortet_replay *self, struct gate *gate, ortet_span events, size_t whole,
                         job_state state, bool pauses) {
    const event_log *log = ortet__gate_log(gate);
    bool went_live = log_has_gap(log) || log_events(log)->length != whole;
    uint64_t event = log_position(log);
    unsigned expected = kind_of_event(events, event);
    const char *recorded = expected ? event_text(expected) : "no more events";
    if (log_has_diverged(log) && expected == log_last_wanted(log))
        ortet__diverge(self, place_of(self, event).text, "it is %s, but not the recorded one",
                       recorded);
    else if (log_has_diverged(log))
        ortet__diverge(self, place_of(self, event).text,
                       "the guest asked for %s, where the journal has %s",
                       event_text(log_last_wanted(log)), recorded);
    else if (log_unplayed(log).length || state != (pauses ? JOB_WAITING : JOB_RETURNED) ||
             (pauses && (!ortet__gate_awaits_answer(gate) || went_live)))
        ortet__diverge(self, place_of(self, event).text, "the guest %s, where the journal has %s",
                       state == JOB_RETURNED ? "ended"
                                             : (job_is_over(state) ? "crashed" : "went on"),
                       expected ? recorded : (pauses ? "a pause" : "the run's end"));
}

static void check_output(ortet_replay *self, const job_report *report,
                         const run_checksums *recorded) {
    run_checksums found = checksums_of(self->shown.result, report);
    const char *what = found.out != recorded->out ? "standard output" : "standard error";
    if (found.out == recorded->out && found.err == recorded->err)
        what = found.reply != recorded->reply ? "value, error or display" : NULL;
    if (what || self->shown.result->rolled_back)
        ortet__diverge(self, place_of(self, 0).text, "its %s is not what was recorded",
                       what ? what : "ending");
}

/* Brings the sandbox to where the record's events begin, with a run in progress. */
static ortet_status take_up(ortet_sandbox *box, recorded_run *recorded, ortet_error *err) {
    bool resumes = recorded->flags & RUN_RESUMED;
    ortet_status status = ortet__settle(box, err);
    if (!status && recorded->spec)
        status = ortet__guest_load(ortet__settings_of(box)->runtime, recorded->spec->target,
                                   ortet__settings_of(box)->limits.fuel != 0, err);
    if (!status && !resumes)
        status = ortet__take_checkpoint(box, recorded->flags & RUN_PAUSED, err);
    if (status)
        return status;
    ortet__run_take_up(box, recorded->spec, recorded->left);
    recorded->spec = NULL;
    ortet__gate_take_table(ortet__gate_of(box), &recorded->table);
    return ORTET_OK;
}

/* What the result will keep is whole by the first overflow, and goes before it. Returns the time
 * that the host took. */
static uint64_t show_overflow(const ortet_replay *self, struct kernel *kernel, bool is_first) {
    const job_report *report = ortet__job_report(kernel);
    uint64_t began = clock_now();
    for (size_t i = 0; is_first && i < COUNT_OF(report->streams); i++)
        if (report->streams[i].length)
            self->on_overflow(i ? ORTET_STDERR : ORTET_STDOUT, buffer_span(&report->streams[i]),
                              self->user);
    self->on_overflow(report->fresh_stream, report->fresh, self->user);
    return clock_now() - began;
}

static ortet_status play(job_state *out, ortet_replay *self, ortet_sandbox *box, ortet_span events,
                         uint8_t flags) {
    struct kernel *kernel = ortet__kernel_of(box);
    event_log *log = ortet__gate_log(ortet__gate_of(box));
    ortet_error *err = &self->in.cause;
    /* The run's own event log stays whole, for its history and for forks of its pause. */
    ortet_status status =
        ortet__log_continue(log, events, !(flags & RUN_PAUSED)) ? ORTET_OK : FAIL_NOMEM(err);
    ortet__gate_set_wait(ortet__gate_of(box), 0, false);
    if (!status && !(flags & RUN_RESUMED))
        status = ortet__spec_begin(box, run_spec_of(ortet__run_of(box)), false, err);
    uint64_t deadline = time_add(clock_now(), time_from_seconds(self->in.most.timeout));
    ortet__job_set_shows_overflow(kernel,
                                  self->on_overflow && !(flags & (RUN_PAUSED | RUN_RESUMED)));
    for (bool is_first = true; !status; is_first = false) {
        status = ortet__repeat_until(out, box, &deadline, err);
        if (*out != JOB_OUTPUT)
            break;
        deadline = time_add(deadline, show_overflow(self, kernel, is_first));
    }
    if (!status && *out == JOB_MUST_REPEAT && !log_unplayed(log).length) {
        status = ortet__repeat_to_park(box, err);
        *out = JOB_RETURNED;
    }
    if (status || log_has_diverged(log))
        return log_has_diverged(log) ? ORTET_OK : status;
    if (*out == JOB_PREEMPTED)
        return FAIL(err, ORTET_LIMIT,
                    "run %" PRIu64 " passed the replay's time limit of %g s; give a higher limit",
                    self->shown.number, self->in.most.timeout);
    return ORTET_OK;
}

static void repeat(ortet_replay *self, ortet_sandbox *box, recorded_run *recorded) {
    unpacker *in = &self->in;
    bool pauses = recorded->flags & RUN_PAUSED;
    run_checksums sums;
    reader_copy(&in->in, &sums, sizeof sums);
    if (in->in.failed) {
        ortet__refuse(in, "a run's record is malformed");
        return;
    }
    ortet_span events = reader_take(&in->in, in->in.left);
    job_state state = JOB_PREEMPTED;
    in->status = take_up(box, recorded, &in->cause);
    uint64_t began = clock_now();
    size_t whole = log_events(ortet__gate_log(ortet__gate_of(box)))->length + events.length;
    if (!in->status)
        in->status = play(&state, self, box, events, recorded->flags);
    if (!in->status)
        check_events(self, ortet__gate_of(box), events, whole, state, pauses);
    ortet__run_rest(box, pauses, clock_now() - began);
    if (!in->status)
        in->status = ortet__result_new(&self->shown.result, box, state, &in->cause);
    if (!in->status)
        check_output(self, ortet__job_report(ortet__kernel_of(box)), &sums);
    if (!in->status && !pauses)
        ortet__conclude(box);
}

void ortet__replay_run(ortet_replay *self, actor *who) {
    recorded_run recorded;
    read_run(&recorded, self, who);
    if (!self->in.status)
        describe_run(self, &recorded,
                     recorded.spec ? recorded.spec : run_spec_of(ortet__run_of(who->box)));
    if (!self->in.status && (recorded.flags & RUN_APPLIED))
        apply(self, who, &recorded);
    else if (!self->in.status)
        repeat(self, who->box, &recorded);
    if (self->shown.result)
        self->shown.result->stats = recorded.stats;
    ortet__spec_free(recorded.spec);
    ortet__table_clear(&recorded.table);
}
