#include "sandbox/sandbox.h"

#include <stdlib.h>

#include "sandbox/attach.h"
#include "sandbox/libraries.h"
#include "sandbox/pause.h"
#include "sandbox/private.h"

enum { IN_USE = 1, DOOMED = 2 };

static void destroy(ortet_sandbox *box) {
    (void)recorder_of(box)->end(box, NULL);
    tenant *owner = box->settings.owner;
    bool tenant_goes_on = !ref_is_sole(&owner->refs);
    if (tenant_goes_on && !owner->left_slots)
        owner->left_slots = true;
    ortet__watch_end(&box->watch);
    ortet__kernel_unload(box->kernel, tenant_goes_on);
    ortet__run_clear(&box->run);
    ortet__history_clear(&box->history);
    ortet__checkpoint_release(box->history.start);
    ortet__images_trim();
    box->settings.runtime->live--;
    ortet__settings_release(&box->settings);
    ortet__map_release(box->offered);
    ortet__wakeup_destroy(&box->wakeup);
    free(box);
}

ortet_status ortet__enter(ortet_sandbox *box, ortet_error *err) {
    if (!box)
        return FAIL(err, ORTET_INVALID, "the sandbox is NULL");
    unsigned idle = 0;
    if (!atomic_compare_exchange_strong(&box->use, &idle, IN_USE))
        return FAIL(err, ORTET_BUSY, "the sandbox is in use by another call; fork it to run twice");
    return ORTET_OK;
}

ortet_status ortet__enter_run(ortet_sandbox *box, ortet_error *err) {
    ortet_status status = ortet__enter(box, err);
    if (status || (box->run.spec && !box->run.is_paused))
        return status;
    ortet__leave(box);
    return FAIL(err, ORTET_INVALID, "no run is in progress");
}

void ortet__leave(ortet_sandbox *box) {
    if (atomic_fetch_and(&box->use, ~(unsigned)IN_USE) & DOOMED)
        destroy(box);
}

bool ortet__is_doomed(const ortet_sandbox *box) {
    return box->use & DOOMED;
}

void ortet_sandbox_free(ortet_sandbox *box) {
    if (box && !(atomic_fetch_or(&box->use, DOOMED) & IN_USE))
        destroy(box);
}

ortet_status ortet_record_finish(ortet_sandbox *box, ortet_error *err) {
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = recorder_of(box)->end(box, err);
    ortet__leave(box);
    return status;
}

static ortet_sandbox *allocate(void) {
    return calloc(1, sizeof(ortet_sandbox) + ortet__gate_size + ortet__kernel_size);
}

static void assemble(ortet_sandbox *box, const gate_setup *gate, kernel_setup *kernel) {
    char *room = (char *)(box + 1);
    box->gate = kernel->gate = ortet__gate_init(room, gate);
    box->kernel = ortet__kernel_init(room + ortet__gate_size, kernel);
}

ortet_sandbox *ortet__stage_new(const ortet_limits *limits) {
    ortet_sandbox *stage = allocate();
    if (stage) {
        stage->settings.limits = *limits;
        limits = &stage->settings.limits;
        assemble(stage, &(gate_setup){.limits = limits}, &(kernel_setup){.limits = limits});
    }
    return stage;
}

void ortet__stage_free(ortet_sandbox *stage) {
    ortet__kernel_unload(stage->kernel, false);
    free(stage);
}

static void connect_parts(ortet_sandbox *box) {
    ortet_runtime *runtime = box->settings.runtime;
    const struct settings *settings = &box->settings;
    const gate_setup gate = {.limits = &settings->limits,
                             .random = settings->random,
                             .granted = settings->granted,
                             .store = settings->store,
                             .mounts = settings->mounts,
                             .packages = settings->packages,
                             .sandbox_number = ++runtime->last_tenant,
                             .take_wheel = ortet__offer_wheel,
                             .owner = box};
    kernel_setup kernel = {.limits = &settings->limits,
                           .env = settings->env ? settings->env->value : NULL,
                           .slots = &runtime->slots,
                           .tenant = settings->owner->id,
                           .attention = &box->alarm.ringing,
                           .find_program = ortet__find_program,
                           .find_library = ortet__find_library,
                           .find_bytecode = ortet__find_bytecode,
                           .owner = box};
    assemble(box, &gate, &kernel);
}

/* Nothing is loaded yet: a sandbox that is never used costs one allocation. For a new one, `from`
 * has only a runtime and its empty state. */
static ortet_status create(ortet_sandbox **out, const ortet_snapshot *from, guest *compiler,
                           const ortet_options *options, ortet_error *err) {
    ortet_runtime *runtime = from->settings.runtime;
    ortet_options given;
    ortet_status status = ortet__read_options(&given, sizeof given, options, "ortet_options", err);
    if (status)
        return status;
    ortet_sandbox *box = NULL;
    if (runtime->live++ >= runtime->max_live && !compiler)
        status = FAIL(err, ORTET_LIMIT,
                      "the runtime is at its cap of %u live sandboxes; close some, keep snapshots "
                      "instead, or raise max_live",
                      runtime->max_live);
    else if (!(box = allocate()))
        status = FAIL_NOMEM(err);
    else
        status = ortet__settings_derive(&box->settings, &from->settings, given, err);
    if (status) {
        runtime->live--;
        free(box);
        return status;
    }
    box->history = (struct history){.start = checkpoint_share(from->saved), .stale = true};
    box->files.box = box;
    box->compiler = compiler;
    connect_parts(box);
    status = ortet__attach_mounts(box, from, err);
    if (!status && from->paused)
        status = ortet__pause_adopt(box, from, err);
    if (!status)
        status = recorder_of(box)->begin(box, from, &given, err);
    if (status)
        destroy(box);
    else
        *out = box;
    return status;
}

ortet_status ortet__sandbox_for(ortet_sandbox **out, ortet_runtime *runtime, guest *compiler,
                                const ortet_options *options, ortet_error *err) {
    *out = NULL;
    if (!runtime)
        return FAIL(err, ORTET_INVALID, "the runtime is NULL");
    const ortet_snapshot blank = {.settings.runtime = runtime, .saved = runtime->empty};
    return create(out, &blank, compiler, options, err);
}

ortet_status ortet_sandbox_new(ortet_sandbox **out, ortet_runtime *runtime,
                               const ortet_options *options, ortet_error *err) {
    return ortet__sandbox_for(out, runtime, NULL, options, err);
}

const ortet_limits *ortet_sandbox_limits(const ortet_sandbox *box) {
    return box ? &box->settings.limits : NULL;
}

const struct settings *ortet__settings_of(const ortet_sandbox *box) {
    return &box->settings;
}

const struct run *ortet__run_of(const ortet_sandbox *box) {
    return &box->run;
}

struct kernel *ortet__kernel_of(const ortet_sandbox *box) {
    return box->kernel;
}

struct gate *ortet__gate_of(const ortet_sandbox *box) {
    return box->gate;
}

alarm_clock *ortet__alarm_of(ortet_sandbox *box) {
    return &box->alarm;
}

atomic_bool *ortet__interrupt_of(ortet_sandbox *box) {
    return &box->interrupted;
}

trace **ortet__trace_of(ortet_sandbox *box) {
    return &box->recording;
}

void ortet__regrant(ortet_sandbox *box, authority *granted) {
    ortet__authority_release(box->settings.granted);
    box->settings.granted = granted;
    ortet__calls_grant(ortet__gate_calls(box->gate), granted);
}

void ortet__consent_to_commands(ortet_sandbox *box) {
    box->compiles_commands = true;
}

ortet_snapshot ortet__borrow_state(const ortet_sandbox *box) {
    return (ortet_snapshot){box->settings, box->history.start, box->run.frozen,
                            .recording = box->recording};
}

/* Makes `history.start` and `run.frozen` the sandbox's whole state. */
static ortet_status freeze(ortet_sandbox *box, ortet_error *err) {
    recorder_of(box)->flush(box);
    if (box->run.is_paused)
        return ortet__pause_freeze(box, err);
    if (box->run.spec)
        return FAIL(err, ORTET_BUSY, "the sandbox is in the middle of a run");
    return ortet__checkpoint_to_share(box, err);
}

ortet_status ortet_sandbox_fork(ortet_sandbox **out, ortet_sandbox *box,
                                const ortet_options *options, ortet_error *err) {
    *out = NULL;
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = freeze(box, err);
    const ortet_snapshot from = ortet__borrow_state(box);
    if (!status)
        status = create(out, &from, NULL, options, err);
    ortet__leave(box);
    return status;
}

ortet_snapshot *ortet__snapshot_of(const struct settings *settings, checkpoint *saved,
                                   paused_run *paused) {
    ortet_snapshot *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    if (paused)
        ref_take(&paused->refs);
    *self = (ortet_snapshot){.settings = ortet__settings_share(settings),
                             .saved = checkpoint_share(saved),
                             .paused = paused,
                             .files.snapshot = self};
    return self;
}

ortet_status ortet_sandbox_snapshot(ortet_snapshot **out, ortet_sandbox *box, ortet_error *err) {
    *out = NULL;
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = freeze(box, err);
    if (!status) {
        *out = ortet__snapshot_of(&box->settings, box->history.start, box->run.frozen);
        status = *out ? recorder_of(box)->snapshot(*out, box, err) : FAIL_NOMEM(err);
    }
    if (status) {
        ortet_snapshot_free(*out);
        *out = NULL;
    }
    ortet__leave(box);
    return status;
}

ortet_status ortet_snapshot_fork(ortet_sandbox **out, ortet_snapshot *snapshot,
                                 const ortet_options *options, ortet_error *err) {
    *out = NULL;
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    return create(out, snapshot, NULL, options, err);
}

void ortet_snapshot_free(ortet_snapshot *snapshot) {
    if (!snapshot)
        return;
    if (snapshot->recording)
        snapshot->settings.runtime->recorder->snapshot_end(snapshot);
    ortet__checkpoint_release(snapshot->saved);
    ortet__pause_release(snapshot->paused);
    ortet__settings_release(&snapshot->settings);
    free(snapshot);
}
