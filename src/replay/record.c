#include "replay/record.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "format/snapshot_libraries.h"
#include "format/snapshot_save.h"
#include "kernel/report_state.h"
#include "replay/journal_file.h"

/* Hashing a state costs more than a fork and a small run. So once it has taken HASH_BURST in a
 * row, it gets one part in HASH_SHARE of the time, and the other forks end without a hash. */
#define HASH_BURST (1 * MILLISECOND)
enum { HASH_SHARE = 100, MOST_IDLE_DRAFT = 64 << 10, MOST_CALLS_REPEATED = 1 << 10 };

/* An earlier state may keep one part in this many of the limit on memory alive. */
enum { ANCHOR_SHARE = 8 };

/* One journal, shared by a sandbox and all that comes from it. */
typedef struct recorder {
    refcount refs;
    unsigned generation;
    bool is_portable;
    atomic_int failure; /* an errno value; nothing is written after one */
    atomic_uint_least64_t hashing_paid_until;
    lock guard; /* for the rest */
    journal_writer file;
    uint64_t sandboxes, snapshots;
    uint32_t guest_count;
    map_node *named; /* the guests and libraries that have a record, by id; a guest has its index */
} recorder;

/* The part that a sandbox or a snapshot has in it. */
struct trace {
    recorder *journal;
    uint64_t number;
    bool is_snapshot;
    /* What a state is stored against: the first, or the last that was stored. */
    checkpoint *anchor;
    uint64_t weighed; /* the number of the checkpoint beside which it was last found light enough */
    vfs files_before; /* the host's changes that are not yet written */
    bool files_changed;
    bool is_paused;     /* as far as the journal knows */
    size_t events_done; /* bytes of the paused run's events that it has */
    buffer calls;       /* its table of calls, as the record of its last pause has it */
    uint8_t run_flags;  /* of the record in `draft` */
    uint64_t budgets;   /* a checksum of the last record of them; 0 before the first */
    buffer draft;
};

/* ---- The shared journal. */

/* The child of a host's fork shares the file, and must leave it to its parent. */
static bool is_ours(const recorder *self) {
    return self->generation == ortet__generation();
}

static void note_failure(recorder *self, int failure) {
    int none = 0;
    if (failure)
        (void)atomic_compare_exchange_strong(&self->failure, &none, failure);
}

static ortet_status report(const recorder *self, ortet_error *err) {
    if (!is_ours(self))
        return FAIL(err, ORTET_INVALID,
                    "the sandbox's journal belongs to the process that this one was forked from");
    if (self->failure == ENOMEM)
        return FAIL_NOMEM(err);
    if (self->failure == ESTALE)
        return FAIL_OS(err, ESTALE, "cannot write the journal, which another program has changed");
    return self->failure ? FAIL_OS(err, self->failure, "cannot write the journal") : ORTET_OK;
}

/* With the lock held. */
static void append_sealed(recorder *self, record_kind kind, buffer *draft) {
    if (!self->failure && is_ours(self))
        note_failure(self, ortet__journal_append(&self->file, kind, draft));
}

/* Returns the number that the record gives to a new sandbox or snapshot. */
static uint64_t append(recorder *self, record_kind kind, buffer *draft) {
    uint64_t number = 0;
    ortet__draft_seal(draft);
    lock_take(&self->guard);
    append_sealed(self, kind, draft);
    if (kind == RECORD_ROOT || kind == RECORD_FORK)
        number = ++self->sandboxes;
    else if (kind == RECORD_SNAPSHOT)
        number = ++self->snapshots;
    lock_release(&self->guard);
    if (draft->capacity > MOST_IDLE_DRAFT)
        ortet__buffer_free(draft);
    return number;
}

static void unlock(recorder *self) {
    if (is_ours(self) && self->file.fd >= 0)
        ortet__journal_unlock(&self->file);
}

static void release_recorder(recorder *self) {
    if (!self || !ref_drop(&self->refs))
        return;
    unlock(self);
    ortet__journal_close(&self->file);
    ortet__lock_destroy(&self->guard);
    ortet__map_release(self->named);
    free(self);
}

/* Whether the guest or library has a record. */
static bool is_named(uint32_t *index, recorder *self, const digest *id) {
    lock_take(&self->guard);
    const map_leaf *found = ortet__map_find(self->named, digest_span(id));
    if (found && index)
        memcpy(index, found->bytes, sizeof *index);
    lock_release(&self->guard);
    return found;
}

/* Appends its record, unless another thread has meanwhile. */
static void append_name(recorder *self, record_kind kind, const digest *id, buffer *draft) {
    ortet_span key = digest_span(id);
    ortet__draft_seal(draft);
    lock_take(&self->guard);
    if (!ortet__map_find(self->named, key)) {
        append_sealed(self, kind, draft);
        note_failure(self, ortet__map_put(&self->named, key, &self->guest_count, sizeof(uint32_t)));
        self->guest_count += kind == RECORD_GUEST;
    }
    lock_release(&self->guard);
    ortet__buffer_free(draft);
}

/* A guest that cannot be pinned is embedded, so that the journal outlasts an upgrade anyway. */
static ortet_status name_guest(trace *self, const guest *wanted, ortet_error *err) {
    recorder *shared = self->journal;
    if (is_named(NULL, shared, &wanted->loaded.id))
        return ORTET_OK;
    bool embed = shared->is_portable || wanted->origin == FROM_SNAPSHOT ||
                 ortet__pin(wanted->runtime, wanted, NULL);
    packer sections = {.out = &self->draft};
    ortet__draft_begin(&self->draft);
    ortet_status status = ortet__guest_pack(&sections, wanted, embed, err);
    ortet__packer_free(&sections);
    if (!status)
        append_name(shared, RECORD_GUEST, &wanted->loaded.id, &self->draft);
    return status;
}

/* Like a guest, a library that cannot be pinned is embedded. */
static ortet_status name_library(trace *self, ortet_runtime *runtime, digest id, ortet_error *err) {
    recorder *shared = self->journal;
    if (is_named(NULL, shared, &id))
        return ORTET_OK;
    packer sections = {.out = &self->draft};
    ortet__draft_begin(&self->draft);
    ortet__buffer_add(&self->draft, &id, sizeof id);
    ortet_status status =
        ortet__library_keep(&sections, runtime, id, shared->is_portable, NULL, err);
    if (status == ORTET_SYSTEM)
        status = ortet__library_keep(&sections, runtime, id, true, NULL, err);
    ortet__packer_free(&sections);
    if (!status)
        append_name(shared, RECORD_LIBRARY, &id, &self->draft);
    return status;
}

static ortet_status name_all(trace *self, const ortet_snapshot *whole, ortet_error *err) {
    buffer guests = {0}, ids = {0};
    ortet__snapshot_guests(&guests, whole);
    ortet__snapshot_libraries(&ids, whole);
    ortet_status status = guests.failed || ids.failed ? FAIL_NOMEM(err) : ORTET_OK;
    EACH_ITEM (const guest *, each, &guests)
        status = status ? status : name_guest(self, *each, err);
    EACH_ITEM (digest, id, &ids)
        status = status ? status : name_library(self, whole->settings.runtime, *id, err);
    FREE_BUFFERS(&guests, &ids);
    return status;
}

/* ---- Beginnings. */

static trace *new_trace(recorder *shared) {
    trace *self = calloc(1, sizeof *self);
    if (self) {
        ref_take(&shared->refs);
        self->journal = shared;
    }
    return self;
}

static void free_trace(trace **link) {
    trace *self = *link;
    *link = NULL;
    if (!self)
        return;
    ortet__checkpoint_release(self->anchor);
    ortet__vfs_release(&self->files_before);
    FREE_BUFFERS(&self->calls, &self->draft);
    release_recorder(self->journal);
    free(self);
}

/* Starts a record about the sandbox or snapshot. */
static buffer *begin_record(trace *self) {
    ortet__draft_begin(&self->draft);
    buffer_add_u64(&self->draft, self->number);
    return &self->draft;
}

/* A fork from a replay goes on with what had been spent at that point, and owes the same guards. */
static void note_budgets(trace *self, const ortet_sandbox *box) {
    if (!ortet__settings_of(box)->granted)
        return;
    ortet_value *spent = NULL;
    buffer *out = begin_record(self);
    size_t start = out->length;
    if (ortet__authority_spent(&spent, ortet__settings_of(box)->granted, NULL) ||
        ortet__wire_value(out, spent, "the budgets", NULL)) {
        note_failure(self->journal, ENOMEM);
    } else {
        uint64_t sum =
            spent->length ? ortet__checksum(out->data + start, out->length - start, 0) : 0;
        if (sum != self->budgets)
            (void)append(self->journal, RECORD_BUDGETS, out);
        self->budgets = sum;
    }
    ortet_value_free(spent);
}

static ortet_status write_root(trace *self, const ortet_sandbox *box, ortet_error *err) {
    const ortet_snapshot whole = ortet__borrow_state(box);
    ortet_status status = name_all(self, &whole, err);
    packer sections = {.out = &self->draft};
    ortet__draft_begin(&self->draft);
    if (!status)
        status = ortet__snapshot_pack(&sections, &whole, NULL, err);
    ortet__packer_free(&sections);
    if (!status)
        self->number = append(self->journal, RECORD_ROOT, &self->draft);
    return status;
}

static ortet_status start_journal(ortet_sandbox *box, const ortet_options *given,
                                  ortet_error *err) {
    recorder *shared = calloc(1, sizeof *shared);
    if (!shared)
        return FAIL_NOMEM(err);
    atomic_init(&shared->refs, 1);
    shared->generation = ortet__generation();
    shared->is_portable = given->portable_record;
    ortet__lock_init(&shared->guard);
    ortet_status status = ortet__journal_create(&shared->file, given->record, err);
    trace *self = *ortet__trace_of(box) = status ? NULL : new_trace(shared);
    release_recorder(shared);
    if (!self)
        return status ? status : FAIL_NOMEM(err);
    return write_root(self, box, err);
}

/* True if a fork with no options would have the same settings, as far as a replay cares. */
static bool is_plain_fork(const struct settings *child, const struct settings *parent) {
    return child->env_epoch == parent->env_epoch && child->random.seeded == parent->random.seeded &&
           (!child->random.seeded || child->random.epoch == parent->random.epoch) &&
           // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): they have no padding or NaN
           !memcmp(&child->limits, &parent->limits, sizeof child->limits);
}

static ortet_status join_journal(ortet_sandbox *box, const ortet_snapshot *from, ortet_error *err) {
    trace *self = *ortet__trace_of(box) = new_trace(from->recording->journal);
    if (!self)
        return FAIL_NOMEM(err);
    bool keeps_limits =
        from->paused && !spec_began_under(from->paused->spec, ortet_sandbox_limits(box));
    uint8_t flags =
        (keeps_limits ? FORK_KEEPS_LIMITS : 0) |
        (from->recording->is_snapshot ? FORK_OF_SNAPSHOT : 0) |
        (is_plain_fork(ortet__settings_of(box), &from->settings) ? 0 : FORK_HAS_SETTINGS) |
        (ortet__history_start(box) == from->saved ? 0 : FORK_HAS_FILES);
    self->number = from->recording->number;
    packer sections = {.out = begin_record(self)};
    buffer_add_u8(&self->draft, flags);
    if (flags & FORK_HAS_SETTINGS)
        ortet__settings_write(&self->draft, ortet__settings_of(box));
    if (flags & FORK_HAS_FILES)
        ortet__files_pack(&sections, &ortet__history_start(box)->state.files,
                          &from->saved->state.files);
    ortet__packer_free(&sections);
    self->number = append(self->journal, RECORD_FORK, &self->draft);
    return ORTET_OK;
}

static ortet_status record_begin(ortet_sandbox *box, const ortet_snapshot *from,
                                 const ortet_options *given, ortet_error *err) {
    const char *path = given->record;
    if (!path && !from->recording)
        return ORTET_OK;
    bool joins =
        from->recording && (!path || ortet__journal_is_at(&from->recording->journal->file, path));
    ortet_status status = joins ? join_journal(box, from, err) : start_journal(box, given, err);
    trace *self = *ortet__trace_of(box);
    if (!status) {
        note_budgets(self, box);
        status = report(self->journal, err);
    }
    if (status) {
        free_trace(ortet__trace_of(box));
        return status;
    }
    self->anchor = checkpoint_share(ortet__history_start(box));
    self->is_paused = from->paused != NULL;
    self->events_done = from->paused ? from->paused->spec->events.length : 0;
    return ORTET_OK;
}

static ortet_status record_snapshot(ortet_snapshot *snapshot, ortet_sandbox *box,
                                    ortet_error *err) {
    trace *parent = *ortet__trace_of(box);
    if (!parent)
        return ORTET_OK;
    trace *self = snapshot->recording = new_trace(parent->journal);
    if (!self)
        return FAIL_NOMEM(err);
    self->is_snapshot = true;
    self->number = append(self->journal, RECORD_SNAPSHOT, begin_record(parent));
    return ORTET_OK;
}

/* ---- The host's changes to files. Many in a row make one record. */

static void record_file_change(ortet_sandbox *box) {
    trace *self = *ortet__trace_of(box);
    if (self && !self->files_changed) {
        self->files_before = ortet__vfs_share(&ortet__kernel_world(ortet__kernel_of(box))->files);
        self->files_changed = true;
    }
}

static void record_flush(ortet_sandbox *box) {
    trace *self = *ortet__trace_of(box);
    if (!self || !self->files_changed)
        return;
    packer sections = {.out = begin_record(self)};
    ortet__files_pack(&sections, &ortet__kernel_world(ortet__kernel_of(box))->files,
                      &self->files_before);
    ortet__packer_free(&sections);
    (void)append(self->journal, RECORD_FILES, &self->draft);
    ortet__vfs_release(&self->files_before);
    self->files_changed = false;
}

/* ---- Runs. */

static ortet_status record_prepare(ortet_sandbox *box, const guest *target, ortet_error *err) {
    trace *self = *ortet__trace_of(box);
    if (!self)
        return ORTET_OK;
    record_flush(box);
    ortet_status status = name_guest(self, target, err);
    return status ? status : report(self->journal, err);
}

static ortet_status record_library(ortet_sandbox *box, digest id, ortet_error *err) {
    trace *self = *ortet__trace_of(box);
    return self ? name_library(self, ortet__settings_of(box)->runtime, id, err) : ORTET_OK;
}

static void record_lighten(ortet_sandbox *box) {
    trace *self = *ortet__trace_of(box);
    if (!self || self->weighed == ortet__history_start(box)->number ||
        !ref_is_sole(&self->anchor->refs))
        return;
    self->weighed = ortet__history_start(box)->number;
    uint64_t held =
        ortet__world_bytes_beyond(&self->anchor->state, &ortet__history_start(box)->state);
    if (held > ortet__settings_of(box)->limits.memory / ANCHOR_SHARE &&
        anchor_forget_memory(&self->anchor))
        (void)append(self->journal, RECORD_FORGET, begin_record(self));
}

/* Each pause lists all the calls so far, so a long list is stored against the last one. */
static void write_calls(trace *self, const call_table *table) {
    buffer *out = &self->draft;
    bool pauses = self->run_flags & RUN_PAUSED;
    buffer stored = {0};
    ortet__table_write(&stored, table, pauses);
    out->failed |= stored.failed;
    if (self->run_flags & RUN_CALLS_DIFFER)
        ortet__add_difference(out, buffer_span(&stored), buffer_span(&self->calls));
    else
        buffer_add_span(out, buffer_span(&stored));
    ortet__buffer_free(&self->calls);
    self->calls = stored;
    if (!pauses)
        ortet__buffer_free(&self->calls);
}

static void record_result(ortet_sandbox *box, job_state state, const ortet_result *result) {
    trace *self = *ortet__trace_of(box);
    if (!self)
        return;
    note_budgets(self, box);
    const struct run *run = ortet__run_of(box);
    const event_log *log = ortet__gate_log(ortet__gate_of(box));
    /* A run that was rolled back left nothing to repeat it for, and where its stack or its fuel ran
     * out may depend on the machine. */
    bool applied = log_has_gap(log) || run_stop(run) || result->rolled_back;
    bool has_state = applied && !run_is_paused(run) && !result->rolled_back;
    self->run_flags = (self->is_paused ? RUN_RESUMED : 0) | (run_is_paused(run) ? RUN_PAUSED : 0) |
                      (applied ? RUN_APPLIED : 0) | (has_state ? RUN_HAS_STATE : 0) | RUN_HAS_CPU;
    if (self->is_paused && self->calls.length > MOST_CALLS_REPEATED)
        self->run_flags |= RUN_CALLS_DIFFER;
    buffer *out = begin_record(self);
    buffer_add_u8(out, self->run_flags);
    uint32_t guest_index = 0;
    (void)is_named(&guest_index, self->journal, &run_spec_of(run)->target->loaded.id);
    buffer_add_u32(out, guest_index);
    uint64_t stats[] = {time_from_seconds(result->stats.duration), result->stats.peak_memory,
                        result->stats.fuel};
    ortet__buffer_add(out, stats, sizeof stats);
    ortet__allowance_write(out, run_left(run));
    buffer_add_u64(out, run_left(run)->cpu_used);
    if (applied || !self->is_paused)
        ortet__spec_write(out, run_spec_of(run));
    write_calls(self, ortet__gate_table(ortet__gate_of(box)));
    if (applied) {
        ortet__report_write(out, ortet__kernel_of(box), state, run_stop(run), result,
                            ortet__result_reply(result));
    } else {
        run_checksums sums = checksums_of(result, ortet__job_report(ortet__kernel_of(box)));
        ortet__buffer_add(out, &sums, sizeof sums);
        ortet_span events = buffer_span(log_events(log));
        ortet__buffer_add(out, events.data + self->events_done, events.length - self->events_done);
    }
    self->is_paused = run_is_paused(run);
    self->events_done = run_is_paused(run) ? log_events(log)->length : 0;
}

static void record_commit(ortet_sandbox *box) {
    trace *self = *ortet__trace_of(box);
    if (!self)
        return;
    if (self->run_flags & RUN_HAS_STATE) {
        packer sections = {.out = &self->draft};
        if (ortet__take_checkpoint(box, true, NULL))
            self->draft.failed = true;
        else
            ortet__world_pack(&sections, &ortet__history_start(box)->state, &self->anchor->state);
        ortet__packer_free(&sections);
        ortet__checkpoint_release(self->anchor);
        self->anchor = checkpoint_share(ortet__history_start(box));
    }
    (void)append(self->journal, RECORD_RUN, &self->draft);
}

static void record_abandon(ortet_sandbox *box) {
    trace *self = *ortet__trace_of(box);
    if (!self || !self->is_paused)
        return;
    (void)append(self->journal, RECORD_ABANDON, begin_record(self));
    self->is_paused = false;
    self->events_done = 0;
}

/* ---- Ends. */

static void record_snapshot_end(ortet_snapshot *snapshot) {
    trace *self = snapshot->recording;
    (void)append(self->journal, RECORD_SNAPSHOT_END, begin_record(self));
    free_trace(&snapshot->recording);
}

static void add_state_hash(trace *self, ortet_sandbox *box) {
    recorder *shared = self->journal;
    uint64_t began = clock_now(), paid_until = shared->hashing_paid_until;
    if (run_spec_of(ortet__run_of(box)) || shared->failure || !is_ours(shared) ||
        (self->number > 1 && paid_until > began + HASH_BURST * HASH_SHARE))
        return;
    fingerprint hash;
    if (ortet__take_checkpoint(box, true, NULL) ||
        !ortet__state_hash(&hash, &ortet__history_start(box)->state, NULL))
        self->draft.failed = true;
    else
        ortet__buffer_add(&self->draft, &hash, sizeof hash);
    shared->hashing_paid_until =
        max_u64(shared->hashing_paid_until, began) + (clock_now() - began) * HASH_SHARE;
}

static ortet_status record_end(ortet_sandbox *box, ortet_error *err) {
    trace *self = *ortet__trace_of(box);
    if (!self)
        return ORTET_OK;
    record_flush(box);
    note_budgets(self, box);
    (void)begin_record(self);
    add_state_hash(self, box);
    (void)append(self->journal, RECORD_END, &self->draft);
    if (self->number == 1)
        unlock(self->journal);
    ortet_status status = report(self->journal, err);
    free_trace(ortet__trace_of(box));
    return status;
}

const recorder_methods ortet__recorder = {
    .begin = record_begin,
    .prepare = record_prepare,
    .library = record_library,
    .lighten = record_lighten,
    .result = record_result,
    .commit = record_commit,
    .abandon = record_abandon,
    .file_change = record_file_change,
    .flush = record_flush,
    .snapshot = record_snapshot,
    .snapshot_end = record_snapshot_end,
    .end = record_end,
};
