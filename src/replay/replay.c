/* Following a journal's tree of sandboxes. Its runs are in replay_run.c. */
#include "replay/replay.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "format/snapshot_envelope.h"
#include "format/snapshot_load.h"
#include "runtime/libraries.h"
#include "sandbox/pause.h"

/* A snapshot of the journal. */
typedef struct still {
    ortet_snapshot *snapshot; /* NULL once it has ended */
    uint64_t of;
} still;

void ortet__diverge(ortet_replay *self, const char *where, const char *format, ...) {
    char detail[300];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    self->in.status = FAIL(
        &self->in.cause, ORTET_DIVERGED, "the replay differs %s: %s%s", where, detail,
        self->limits_were_lowered ? " (it was recorded under higher limits than this replay allows)"
                                  : "");
}

static actor *actor_at(const ortet_replay *self, uint64_t number) {
    return ITEM_AT(actor, &self->actors, number - 1);
}

static actor *find_actor(ortet_replay *self, uint64_t number) {
    actor *found = actor_at(self, number);
    if (found && found->box)
        return found;
    ortet__refuse(&self->in, "a record is about a sandbox that does not exist");
    return NULL;
}

static still *find_still(ortet_replay *self, uint64_t number) {
    still *found = ITEM_AT(still, &self->stills, number - 1);
    if (found && found->snapshot)
        return found;
    ortet__refuse(&self->in, "a record is about a snapshot that does not exist");
    return NULL;
}

static void dismiss(actor *who) {
    ortet__checkpoint_release(who->anchor);
    ortet_sandbox_free(who->box);
    ortet__buffer_free(&who->calls);
    who->anchor = NULL;
    who->box = NULL;
}

/* ---- Beginnings. */

static void note_limits(ortet_replay *self, reader stored) {
    ortet_limits recorded = ortet__stored_limits(stored);
    const ortet_limits *most = &self->in.most;
    self->limits_were_lowered |= recorded.memory > most->memory || recorded.disk > most->disk ||
                                 recorded.output > most->output;
}

/* With `is_exact`, the fork has the snapshot's very settings, which were stored as its own. */
static void add_actor(ortet_replay *self, ortet_snapshot *from, uint64_t parent, bool is_exact) {
    unpacker *in = &self->in;
    actor fresh = {.parent = parent};
    ortet__unpack_end(in);
    if (in->status)
        return;
    if (is_exact && !from->settings.random.seeded)
        from->settings.random.epoch--;
    in->status = ortet_snapshot_fork(&fresh.box, from, NULL, &in->cause);
    if (in->status)
        return;
    if (self->consent)
        ortet__consent_to_commands(fresh.box);
    fresh.anchor = checkpoint_share(ortet__history_start(fresh.box));
    ortet__buffer_add(&self->actors, &fresh, sizeof fresh);
    if (self->actors.failed) {
        dismiss(&fresh);
        unpack_out_of_memory(in);
    }
}

static void replay_root(ortet_replay *self) {
    unpacker *in = &self->in;
    ortet_snapshot *whole = ortet__snapshot_blank();
    if (!whole) {
        unpack_out_of_memory(in);
        return;
    }
    if (self->actors.length)
        ortet__refuse(in, "it starts twice");
    reader start = in->in;
    if (ortet__unpack_if(in, "SETS", MOST_SETTINGS_BYTES))
        note_limits(self, in->body);
    in->in = start;
    ortet__snapshot_unpack(whole, in, self->runtime, NULL, &self->guests);
    add_actor(self, whole, 0, true);
    ortet_snapshot_free(whole);
}

static void replace_files(ortet_replay *self, checkpoint **saved) {
    checkpoint *changed = ortet__checkpoint_new();
    if (changed && ortet__world_copy(&changed->state, &(*saved)->state))
        ortet__files_unpack(&changed->state, &self->in, &self->guests);
    else
        unpack_out_of_memory(&self->in);
    ortet__checkpoint_release(*saved);
    *saved = changed;
}

static void fork_altered(ortet_replay *self, const ortet_snapshot *from, uint64_t parent,
                         uint8_t flags) {
    unpacker *in = &self->in;
    ortet_snapshot altered = {.saved = checkpoint_share(from->saved), .paused = from->paused};
    if (flags & FORK_HAS_SETTINGS) {
        note_limits(self, in->in);
        ortet__settings_read(&altered.settings, in, &in->in, self->runtime);
    } else {
        altered.settings = ortet__settings_share(&from->settings);
    }
    if (flags & FORK_HAS_FILES)
        replace_files(self, &altered.saved);
    add_actor(self, &altered, parent, flags & FORK_HAS_SETTINGS);
    if (!in->status && from->paused && !(flags & FORK_KEEPS_LIMITS))
        ortet__pause_rebound(actor_at(self, ITEM_COUNT(actor, &self->actors))->box);
    ortet__checkpoint_release(altered.saved);
    ortet__settings_release(&altered.settings);
}

static ortet_snapshot *snapshot_of(ortet_replay *self, uint64_t number) {
    ortet_snapshot *snapshot = NULL;
    const actor *who = find_actor(self, number);
    if (who)
        self->in.status = ortet_sandbox_snapshot(&snapshot, who->box, &self->in.cause);
    return snapshot;
}

static void replay_fork(ortet_replay *self, uint64_t number) {
    uint8_t flags = reader_u8(&self->in.in);
    if (self->in.in.failed || flags >= 2 * FORK_KEEPS_LIMITS) {
        ortet__refuse(&self->in, "a fork's record is malformed");
    } else if (flags & FORK_OF_SNAPSHOT) {
        const still *from = find_still(self, number);
        if (from)
            fork_altered(self, from->snapshot, from->of, flags);
    } else {
        ortet_snapshot *from = snapshot_of(self, number);
        if (from)
            fork_altered(self, from, number, flags);
        ortet_snapshot_free(from);
    }
}

static void replay_snapshot(ortet_replay *self, uint64_t number) {
    still fresh = {snapshot_of(self, number), number};
    ortet__buffer_add(&self->stills, &fresh, sizeof fresh);
    if (self->stills.failed) {
        ortet_snapshot_free(fresh.snapshot);
        unpack_out_of_memory(&self->in);
    }
}

/* ---- Changes and ends. */

static void replay_files(ortet_replay *self, ortet_sandbox *box) {
    unpacker *in = &self->in;
    if (run_spec_of(ortet__run_of(box))) {
        ortet__refuse(in, "it changes files in the middle of a run");
        return;
    }
    in->status = ortet__settle(box, &in->cause);
    if (in->status)
        return;
    world *state = ortet__kernel_world(ortet__kernel_of(box));
    vfs before = ortet__vfs_share(&state->files);
    ortet__files_unpack(state, in, &self->guests);
    if (!in->status && ortet__world_drop_outdated(state, &before))
        unpack_out_of_memory(in);
    ortet__vfs_release(&before);
    state->files.own.limit = ortet__settings_of(box)->limits.disk;
    ortet__history_leave_gap(box);
}

static void replay_budgets(ortet_replay *self, ortet_sandbox *box) {
    unpacker *in = &self->in;
    ortet_value *spent = NULL;
    authority *loaded = NULL;
    ortet_span message = reader_take(&in->in, in->in.left);
    if (message.length > MOST_SETTINGS_BYTES) {
        ortet__refuse(in, "its record of budgets is too large");
    } else if (ortet__unpack_check(in, ortet__wire_read(&spent, message, &in->cause)) &&
               ortet__unpack_check(in, ortet__authority_load(&loaded, spent, &in->cause))) {
        ortet__regrant(box, loaded);
    }
    ortet_value_free(spent);
}

static void check_state(ortet_replay *self, uint64_t number, const ortet_snapshot *last) {
    fingerprint recorded, found;
    char where[64];
    reader_copy(&self->in.in, &recorded, sizeof recorded);
    (void)snprintf(where, sizeof where, "at the end of sandbox %" PRIu64, number);
    if (!ortet__state_hash(&found, &last->saved->state, last->paused))
        unpack_out_of_memory(&self->in);
    else if (memcmp(&recorded, &found, sizeof found) != 0)
        ortet__diverge(self, where, "its state hash is not the one that was recorded");
}

static void replay_end(ortet_replay *self, actor *who, uint64_t number) {
    bool has_hash = self->in.in.left > 0;
    ortet_snapshot *last = has_hash || number == 1 ? snapshot_of(self, number) : NULL;
    if (last && has_hash)
        check_state(self, number, last);
    if (number == 1)
        self->first_at_end = last;
    else
        ortet_snapshot_free(last);
    dismiss(who);
}

static void replay_change(ortet_replay *self, record_kind kind, uint64_t number) {
    actor *who = find_actor(self, number);
    if (!who)
        return;
    if (kind == RECORD_FILES) {
        replay_files(self, who->box);
    } else if (kind == RECORD_BUDGETS) {
        replay_budgets(self, who->box);
    } else if (kind == RECORD_ABANDON) {
        if (run_spec_of(ortet__run_of(who->box)))
            ortet__abandon(who->box);
    } else if (kind == RECORD_FORGET) {
        if (!anchor_forget_memory(&who->anchor))
            unpack_out_of_memory(&self->in);
    } else if (kind == RECORD_END) {
        replay_end(self, who, number);
    } else {
        self->shown = (ortet_replayed){
            .number = self->shown.number + 1, .sandbox = number, .parent = who->parent};
        self->is_at_run = true;
        ortet__replay_run(self, who);
    }
}

static void replay_record(ortet_replay *self, record_kind kind) {
    unpacker *in = &self->in;
    if (kind > RECORD_BUDGETS)
        return;
    if (kind > RECORD_LIBRARY && kind < FIRST_OPTIONAL_RECORD) {
        ortet__refuse(in, "it has a record of kind %d, which needs a newer Ortet than %s", kind,
                      ORTET_VERSION);
    } else if (kind == RECORD_GUEST) {
        ortet__guests_unpack(&self->guests, in, self->runtime, self->consent);
    } else if (kind == RECORD_LIBRARY) {
        (void)reader_take(&in->in, sizeof(digest));
        ortet__embedded_libraries_unpack(in, self->runtime, self->consent);
    } else if (kind == RECORD_ROOT) {
        replay_root(self);
    } else if (kind == RECORD_FORK) {
        replay_fork(self, reader_u64(&in->in));
    } else if (kind == RECORD_SNAPSHOT) {
        replay_snapshot(self, reader_u64(&in->in));
    } else if (kind == RECORD_SNAPSHOT_END) {
        still *ended = find_still(self, reader_u64(&in->in));
        if (ended) {
            ortet_snapshot_free(ended->snapshot);
            ended->snapshot = NULL;
        }
    } else {
        replay_change(self, kind, reader_u64(&in->in));
    }
    ortet__unpack_end(in);
}

/* ---- The public face. */

void ortet_replay_free(ortet_replay *replay) {
    if (!replay)
        return;
    EACH_ITEM (actor, each, &replay->actors)
        dismiss(each);
    EACH_ITEM (still, each, &replay->stills)
        ortet_snapshot_free(each->snapshot);
    ortet_snapshot_free(replay->first_at_end);
    ortet_value_free(replay->request);
    FREE_BUFFERS(&replay->guests, &replay->actors, &replay->stills);
    ortet__journal_reader_close(&replay->file);
    (void)ortet__unpacker_finish(&replay->in, replay->name, NULL);
    ortet_runtime_free(replay->runtime);
    free(replay);
}

static ortet_status report(ortet_replay *self, ortet_error *err) {
    return self->in.status ? ortet__unpacker_finish(&self->in, self->name, err) : ORTET_OK;
}

ortet_status ortet_replay_open(ortet_replay **out, ortet_runtime *runtime, const char *path,
                               const ortet_load_options *options, ortet_error *err) {
    *out = NULL;
    if (!runtime || !path)
        return FAIL(err, ORTET_INVALID, "the runtime or the path is NULL");
    ortet_replay *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->runtime = runtime_share(runtime);
    (void)snprintf(self->name, sizeof self->name, "%s", path);
    ortet_load_options given;
    ortet_status status = ortet__load_options(&given, &self->in, options, err);
    if (!status && (given.key.length || given.files_only))
        status = FAIL(err, ORTET_INVALID, "a journal has no key, and cannot be read as files only");
    if (!status) {
        self->consent = given.embedded_guests;
        ortet__journal_open(&self->file, &self->in, path);
        for (record_kind kind;
             !self->actors.length && (kind = ortet__journal_next(&self->file, &self->in));)
            replay_record(self, kind);
        status = report(self, err);
    }
    if (status)
        ortet_replay_free(self);
    else
        *out = self;
    return status;
}

ortet_status ortet_replay_next(const ortet_replayed **out, ortet_replay *replay, ortet_error *err) {
    *out = NULL;
    if (!replay)
        return FAIL(err, ORTET_INVALID, "the replay is NULL");
    replay->is_at_run = false;
    for (record_kind kind;
         !replay->is_at_run && (kind = ortet__journal_next(&replay->file, &replay->in));)
        replay_record(replay, kind);
    if (replay->is_at_run && replay->in.status)
        ortet_result_free(replay->shown.result);
    else if (replay->is_at_run)
        *out = &replay->shown;
    return report(replay, err);
}

ortet_status ortet_replay_snapshot(ortet_snapshot **out, ortet_replay *replay, ortet_error *err) {
    *out = NULL;
    if (!replay || replay->in.status)
        return replay ? report(replay, err) : FAIL(err, ORTET_INVALID, "the replay is NULL");
    const actor *who = actor_at(replay, replay->is_at_run ? replay->shown.sandbox : 1);
    if (!who)
        return FAIL(err, ORTET_BAD_SNAPSHOT, "%s is cut short before its first sandbox",
                    replay->name);
    if (who->box)
        return ortet_sandbox_snapshot(out, who->box, err);
    const ortet_snapshot *last = replay->first_at_end;
    *out = ortet__snapshot_of(&last->settings, last->saved, last->paused);
    return *out ? ORTET_OK : FAIL_NOMEM(err);
}

void ortet_replay_on_overflow(ortet_replay *replay, ortet_output_fn *on_overflow, void *user) {
    if (replay) {
        replay->on_overflow = on_overflow;
        replay->user = user;
    }
}

bool ortet_replay_is_complete(const ortet_replay *replay) {
    return replay && replay->file.is_complete;
}
