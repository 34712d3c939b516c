#include "kernel/kernel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi.h"
#include "base/clock.h"
#include "base/value.h"
#include "kernel/background/background.h"
#include "kernel/linking/calls.h"
#include "kernel/machine/machine.h"
#include "kernel/net/net.h"
#include "vfs/mirror.h"

/* An idle executor pins a stack, and making one anew costs only microseconds. So with this many
 * about, a process gives its executor up after each job: sooner if it has run only once. */
enum { MOST_EXECUTORS_RUN_ONCE = 128, MOST_EXECUTORS = 2048 };

const import *const ortet__imports[] = {ortet__process_imports,
                                        ortet__file_imports,
                                        ortet__path_imports,
                                        ortet__guest_imports,
                                        ortet__family_imports,
                                        ortet__exec_imports,
                                        ortet__library_imports,
                                        ortet__signal_imports,
                                        ortet__unix_imports,
                                        ortet__lock_imports,
                                        ortet__socket_imports,
                                        ortet__transfer_imports,
                                        ortet__exchange_imports,
                                        ortet__usage_imports,
                                        ortet__rlimit_imports,
                                        ortet__background_imports,
                                        ortet__unwind_imports,
                                        ortet__mapping_imports,
                                        NULL};

_Static_assert(_Alignof(struct kernel) == _Alignof(void *), "its owner aligns it as a pointer");
const size_t ortet__kernel_size = sizeof(struct kernel);

struct kernel *ortet__kernel_init(void *room, const kernel_setup *setup) {
    struct kernel *self = room;
    self->gate = setup->gate;
    self->log = ortet__gate_log(setup->gate);
    self->limits = setup->limits;
    self->setup = *setup;
    return self;
}

world *ortet__kernel_world(struct kernel *self) {
    return &self->state;
}

static void free_job(struct kernel *self, bool keep_slots_warm) {
    struct job *job = &self->job;
    if (job->others.has_formed)
        ortet__crowd_free(self, keep_slots_warm);
    FREE_BUFFERS(&job->root.answer, &job->streamed, &job->report.streams[0],
                 &job->report.streams[1], &job->fresh_copy, &job->unshown, &job->report.unwound,
                 &job->report.displays, &job->report.reply);
    ortet__map_release(job->made);
    job->made = NULL;
}

void ortet__kernel_unload(struct kernel *self, bool keep_slots_warm) {
    for (uint32_t i = 0; self->bodies && i < self->state.process_count; i++) {
        ortet__executor_park(self->bodies[i].executor);
        if (self->bodies[i].memory)
            ortet__pool_give(self->setup.slots, self->bodies[i].memory, keep_slots_warm);
    }
    free(self->bodies);
    self->bodies = NULL;
    free_job(self, keep_slots_warm);
    ortet__gate_detach(self->gate);
    ortet__world_release(&self->state);
}

bool ortet__kernel_load(struct kernel *self, const world *from) {
    ortet__kernel_unload(self, true);
    if (!ortet__world_copy(&self->state, from))
        return false;
    self->state.files.own.limit = self->limits->disk;
    self->state.files.line = ortet__gate_attach(self->gate, &self->state.outside);
    return true;
}

void ortet__drop_executor(process *owner, body *live) {
    ortet__executor_globals(&owner->registers, live->executor);
    ortet__executor_free(live->executor);
    live->executor = NULL;
}

/* What image/layer.h allows one of its memories, of `size` bytes. */
static size_t spare_of(const struct kernel *self, size_t size) {
    /* Children keep a parent's old files alive, so merging those would only add a copy. */
    if (ortet__inherited_size(self))
        return (size_t)min_u64(self->limits->memory / 2, SLOT_CAPACITY);
    return spare_for(self->limits->memory, size, ortet__kernel_memory_size(self, false));
}

void ortet__use_cheapest_image(const struct kernel *self, process *owner) {
    image *cheapest = ortet__image_cheapest(owner->memory, spare_of(self, owner->memory->size));
    process_set_image(owner, image_share(cheapest));
}

ortet_status ortet__capture_image(struct kernel *self, process *owner, slot *memory,
                                  capture_use use, ortet_error *err) {
    image *fresh = NULL;
    tracker *pages = &self->setup.slots->pages;
    if (ortet__inherited_size(self))
        ortet__slot_shed(memory, pages);
    ortet_status status = ortet__slot_capture(&fresh, memory, owner->memory, pages, use,
                                              spare_of(self, memory->size), err);
    if (!status)
        process_set_image(owner, fresh);
    return status;
}

static ortet_status capture(struct kernel *self, process *owner, body *live, capture_use use,
                            ortet_error *err) {
    if (is_mostly_inherited(owner, live->memory->size))
        use = CAPTURE_AS_ENTRIES;
    ortet_status status = ortet__capture_image(self, owner, live->memory, use, err);
    if (status)
        return status;
    if (live->executor)
        ortet__executor_globals(&owner->registers, live->executor);
    live->changed = false;
    live->is_dear_to_share = use == CAPTURE_TO_KEEP && owner->memory->count >= LARGE_CHANGE;
    return ORTET_OK;
}

bool ortet__kernel_is_dear_to_share(const struct kernel *self) {
    for (uint32_t i = 0; self->bodies && i < self->state.process_count; i++)
        if (self->bodies[i].is_dear_to_share)
            return true;
    return false;
}

ortet_status ortet__kernel_save(world *out, struct kernel *self, capture_use use,
                                ortet_error *err) {
    for (uint32_t i = 0; self->bodies && i < self->state.process_count; i++) {
        body *live = &self->bodies[i];
        bool is_due = live->changed || (live->is_dear_to_share && use == CAPTURE_TO_SHARE);
        ortet_status status =
            is_due ? capture(self, &self->state.processes[i], live, use, err) : ORTET_OK;
        if (status)
            return status;
    }
    return ortet__world_copy(out, &self->state) ? ORTET_OK : FAIL_NOMEM(err);
}

ortet_status ortet__kernel_process(uint32_t *out, struct kernel *self,
                                   struct executable *executable, ortet_error *err) {
    uint32_t count = self->state.process_count, residents = world_resident_count(&self->state);
    uint32_t index = 0;
    while (index < residents && self->state.processes[index].executable != executable)
        index++;
    *out = index;
    if (index < residents && self->bodies)
        return ORTET_OK;
    if (index == residents && count >= self->limits->processes)
        return FAIL(err, ORTET_LIMIT, "starting %s would pass the sandbox's limit of %u processes",
                    executable->name, self->limits->processes);
    uint32_t known = self->bodies ? count : 0;
    body *grown = realloc(self->bodies, (count + 1) * sizeof *grown);
    if (!grown)
        return FAIL_NOMEM(err);
    memset(grown + known, 0, (count + 1 - known) * sizeof *grown);
    self->bodies = grown;
    int failure = index == residents ? ortet__process_start(&self->state, executable) : 0;
    if (self->state.process_count > count) {
        memmove(grown + index + 1, grown + index, (count - index) * sizeof *grown);
        grown[index] = (body){0};
    }
    if (failure && failure != ENOMEM)
        return FAIL(err, ORTET_LIMIT, "cannot mount the files of %s: %s", executable->name,
                    strerror(failure));
    return failure ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__kernel_memory(slot **out, struct kernel *self, uint32_t index,
                                  ortet_error *err) {
    process *owner = &self->state.processes[index];
    body *live = &self->bodies[index];
    ortet_status status = ORTET_OK;
    if (!live->memory) {
        ortet__use_cheapest_image(self, owner);
        status = ortet__pool_take(&live->memory, self->setup.slots, &owner->executable->supply,
                                  owner->memory, self->setup.tenant, err);
    }
    *out = live->memory;
    return status;
}

ortet_status ortet__kernel_globals(globals *out, struct kernel *self, ortet_error *err) {
    body *live = &self->bodies[0];
    ortet_status status = ORTET_OK;
    if (!live->executor)
        status = ortet__executor_new(
            &live->executor, self->state.processes[0].executable->programs[0], live->memory, NULL,
            (executor_owner){.attention = self->setup.attention}, err);
    if (!status)
        ortet__executor_globals(out, live->executor);
    return status;
}

static uint64_t own_size(const process *owner, const slot *live, bool growth_only) {
    uint64_t size = (live ? live->size : owner->memory->size) - owner->inherited;
    return growth_only ? size - owner->executable->supply.golden->size : size;
}

uint64_t ortet__kernel_memory_size(const struct kernel *self, bool growth_only) {
    uint64_t total = network_cost(&self->state);
    for (uint32_t i = 0; i < self->state.process_count; i++) {
        const process *each = &self->state.processes[i];
        const slot *live = self->bodies ? self->bodies[i].memory : NULL;
        total += own_size(each, live, growth_only) + parked_cost(each->parked);
    }
    for (const runner *each = self->job.others.first; each; each = each->next)
        if (!is_resident(self, each) && (each->live->memory || each->stay.is_background))
            total +=
                own_size(each->owner, each->live->memory, growth_only) + each->stay.frames.bytes;
    return total;
}

void ortet__refuse_memory(struct kernel *self) {
    struct job *job = &self->job;
    job->was_short_of_memory = job->caller->was_starved = true;
    job->short_at = job->was_preempted ? UINT64_MAX : job->others.steps;
    job->report.hit_memory |= job->caller == &job->root;
}

static bool grow(void *owner, size_t size) {
    struct kernel *self = owner;
    struct job *job = &self->job;
    slot *memory = job->caller->live->memory;
    const process *asker = job->caller->owner;
    uint64_t growth = time_until(size, asker->executable->supply.golden->size);
    if (growth > min_u64(soft_limit(&asker->limits, ORTET_RLIMIT_AS),
                         soft_limit(&asker->limits, ORTET_RLIMIT_DATA)))
        return false;
    if (max_u64(growth, ortet__kernel_memory_size(self, true) + size - memory->size) >
        self->limits->memory) {
        ortet__refuse_memory(self);
        return false;
    }
    int failure = ortet__slot_grow(memory, size);
    if (failure) {
        /* The guest must not go on: a repeat of this run, or the run that this one repeats, would
         * not be refused at the same point. */
        ortet__call_refuse(job->caller->live->executor, failure);
        return false;
    }
    job->others.must_weigh = true;
    if (job->others.has_formed)
        job->peak_memory = max_u64(job->peak_memory, ortet__kernel_memory_size(self, false));
    return true;
}

ortet_status ortet__body_wake(struct kernel *self, process *owner, body *live, ortet_error *err) {
    size_t variant = program_index(self->job.spec.fuel != 0, live->is_unwindable);
    executor_owner hooks = {self, grow, ortet__serve, self->setup.attention};
    ortet_status status = ORTET_OK;
    for (bool is_stale = true; is_stale && !status;) {
        status = ortet__executor_new(&live->executor, owner->executable->programs[variant],
                                     live->memory, &owner->registers, hooks, err);
        if (!status)
            status = ortet__relink(&is_stale, self, owner, live->executor, err);
        if (status || is_stale) {
            ortet__executor_free(live->executor);
            live->executor = NULL;
        }
    }
    return status;
}

static bool has_background(const world *state) {
    bool found = state->parked_count;
    for (uint32_t i = 0; i < state->process_count; i++)
        found |= state->processes[i].lingers;
    return found;
}

ortet_status ortet__job_begin(struct kernel *self, uint32_t index, const job_spec *spec,
                              ortet_error *err) {
    process *owner = &self->state.processes[index];
    body *live = &self->bodies[index];
    self->job = (struct job){.spec = *spec,
                             .process = index,
                             .unread = spec->input,
                             .root = {.owner = owner,
                                      .live = live,
                                      .message = spec->message,
                                      .pid = RESIDENT_PID,
                                      .group = RESIDENT_PID},
                             .caller = &self->job.root,
                             .output_left = self->limits->output};
    if (spec->errand)
        return ortet__crowd_gather(self) ? ORTET_OK : FAIL_NOMEM(err);
    slot *memory = NULL;
    ortet_status status = ortet__process_open_streams(&self->state, owner)
                              ? FAIL_NOMEM(err)
                              : ortet__kernel_memory(&memory, self, index, err);
    if (!status && !live->executor && spec->export)
        status = ortet__body_wake(self, owner, live, err);
    if (status)
        return status;
    if (ortet__read_clock(&(uint64_t){0}, self, true))
        return FAIL(err, ORTET_DIVERGED, "a run did not repeat as its journal says");
    if (!spec->export)
        return ORTET_OK;
    live->changed = true;
    live->jobs++;
    ortet__call_begin(live->executor, spec->export, spec->args, spec->arg_count, spec->has_result,
                      spec->fuel);
    owner->lingers = false;
    owner->usage.earlier_cpu = owner->usage.cpu;
    bool needs_turns = has_background(&self->state) ||
                       soft_limit(&owner->limits, ORTET_RLIMIT_CPU) != ORTET_RLIMIT_NONE;
    return !needs_turns || ortet__crowd_gather(self) ? ORTET_OK : FAIL_NOMEM(err);
}

void ortet__note_trap(struct kernel *self) {
    struct job *job = &self->job;
    if (job_is_over(job->state))
        return;
    (void)snprintf(job->report.trap, sizeof job->report.trap, "%s",
                   ortet__call_trap_text(job->root.live->executor));
    job->state = JOB_TRAPPED;
}

void ortet__note_refusal(struct kernel *self, const struct executor *executor) {
    (void)ortet__call_refusal(executor, &self->fault);
    self->job.state = JOB_FAULTED;
}

void ortet__reply_exit(struct kernel *self, int code, const char *kind) {
    buffer *reply = &self->job.report.reply;
    char message[32];
    (void)snprintf(message, sizeof message, "exited with status %d", code);
    ortet__buffer_cut(reply, 0);
    ortet__wire_head(reply, ORTET_WIRE_MAP, code ? 2 : 1);
    ortet__wire_string(reply, "exit");
    ortet__wire_int(reply, code);
    if (code) {
        ortet__wire_string(reply, "error");
        ortet__wire_head(reply, ORTET_WIRE_MAP, 2);
        ortet__wire_string(reply, "kind");
        ortet__wire_string(reply, kind);
        ortet__wire_string(reply, "message");
        ortet__wire_string(reply, message);
    }
    (void)ortet__note_failure(self, reply->failed ? ENOMEM : 0);
}

/* A shell only knows a status. If it is that of a process that a limit ended, the limit is named.
 */
static void blame_limits(struct kernel *self) {
    struct job *job = &self->job;
    ortet_value *reply = NULL;
    ortet_status status = ortet__wire_read(&reply, buffer_span(&job->report.reply), NULL);
    const ortet_value *exit = value_field(reply, "exit", ORTET_INT);
    int code = exit ? (int)(exit->as.integer & 255) : 0;
    bool is_blamed = code == job->others.blamed;
    if (code && (job->report.hit_memory || (is_blamed && job->others.blames_memory)))
        ortet__reply_exit(self, code, "memory");
    else if (code && (is_blamed || job->root.was_full || job->root.was_refused))
        ortet__reply_exit(self, code, "limit");
    ortet_value_free(reply);
    (void)ortet__note_failure(self, status == ORTET_NOMEM ? ENOMEM : 0);
}

static void resume_alone(struct kernel *self) {
    struct job *job = &self->job;
    struct executor *executor = job->root.live->executor;
    /* An import that suspends or ends the call says why, by changing this. */
    job->state = JOB_PREEMPTED;
    call_state reached = ortet__runner_resume(self, &job->root);
    while (job->root.waits.deferred) {
        ortet__serve_deferred(self);
        reached = job->others.has_formed ? CALL_SUSPENDED : ortet__runner_resume(self, &job->root);
    }
    if (reached == CALL_REFUSED)
        ortet__note_refusal(self, executor);
    else if (reached == CALL_TRAPPED)
        ortet__note_trap(self);
    else if (reached != CALL_SUSPENDED && !job_is_over(job->state))
        job->state = reached == CALL_RETURNED ? JOB_RETURNED : JOB_OUT_OF_FUEL;
}

job_state ortet__job_resume(struct kernel *self) {
    struct job *job = &self->job;
    job->report.loading = 0;
    ortet__gate_set_busy(self->gate, true);
    if (job->others.has_formed)
        (void)ortet__crowd_resume(self);
    else
        resume_alone(self);
    ortet__gate_set_busy(self->gate, false);
    if (job->state != JOB_RETURNED)
        return job->state;
    if ((job->report.hit_memory || job->report.hit_disk || job->report.hit_processes ||
         job->others.blamed) &&
        kernel_process(self)->executable->is_unix)
        blame_limits(self);
    if (job->proc_view.viewer)
        (void)ortet__note_failure(self, ortet__proc_clear(self));
    /* The next run must see the host's files as they are then. */
    (void)ortet__note_failure(self, ortet__vfs_sweep(&self->state.files, true));
    return job->state;
}

uint64_t ortet__job_fuel_used(struct kernel *self) {
    const struct job *job = &self->job;
    if (!job->spec.fuel)
        return 0;
    if (job->others.has_formed)
        return min_u64(job->others.fuel_used, job->spec.fuel);
    return job->spec.fuel - ortet__call_fuel_left(kernel_body(self)->executor);
}

bool ortet__raise_flags(const slot *memory, const struct executable *executable, flag_kind kind) {
    enum { MOST_FLAGS = 8 };
    uint64_t table = executable->stop_table;
    uint16_t counts[2]; /* of each kind */
    if (!table || !guest_read(memory, table, counts, sizeof counts) ||
        counts[STOP_FLAGS] + counts[RESEED_FLAGS] > MOST_FLAGS)
        return false;
    uint64_t first = kind == STOP_FLAGS ? 0 : counts[STOP_FLAGS];
    for (uint64_t i = first; i < first + counts[kind]; i++) {
        uint32_t flag[2], word = 0;
        if (guest_read(memory, table + sizeof counts + i * sizeof flag, flag, sizeof flag) &&
            guest_read(memory, flag[0], &word, sizeof word))
            (void)guest_write_u32(memory, flag[0], word | flag[1]);
    }
    return counts[kind] > 0;
}

bool ortet__job_stop(struct kernel *self) {
    struct job *job = &self->job;
    job->stopping = true;
    ortet__log_abandon(self->log);
    /* Until it has taken its request, a guest may yet clear the flags and never see them. */
    if (!job->errand && job->root.message.data && job->root.message.data == job->spec.message.data)
        return false;
    if (job->others.has_formed) {
        bool has_replied = !ortet__runner_find(self, RESIDENT_PID);
        job->root.is_stopped = false;
        ortet__crowd_kill(self, is_new, has_replied ? "had not ended by the end of the run" : NULL);
        const runner *running = job->others.running;
        if (running && running->stay.is_background && !running->in_import)
            job->others.running = NULL;
        if (job->others.first != &job->root || job->errand)
            return true;
    }
    return ortet__raise_flags(kernel_body(self)->memory, kernel_process(self)->executable,
                              STOP_FLAGS);
}

void ortet__job_end(struct kernel *self, bool was_long) {
    body *live = kernel_body(self);
    if (live->executor && was_long)
        ortet__executor_trim(live->executor);
    size_t most = live->jobs > 1 ? MOST_EXECUTORS : MOST_EXECUTORS_RUN_ONCE;
    if (live->executor && self->job.state == JOB_RETURNED &&
        ortet__engine_executors(ortet__job_engine(self)) > most)
        ortet__drop_executor(kernel_process(self), live);
    free_job(self, true);
    ortet__gate_reset(self->gate);
}
