/* From the records of background processes to runners, and from there to running code. */
#include <stdlib.h>

#include "base/clock.h"
#include "kernel/background/background.h"

/* A record may be hostile. A wait that ends too soon does no harm, as its import is called anew. */
static void restore_wait(struct kernel *self, runner *who, const parked_head *head) {
    wait_state *waits = &who->waits;
    bool names_pipe = head->wait == WAIT_DATA || head->wait == WAIT_ROOM || head->wait == WAIT_PEER;
    *waits = (wait_state){.subject = head->subject,
                          .seen = self->state.pipe_changes,
                          .timed_out = head->flags & PARKED_TIMED_OUT,
                          .held = head->held,
                          .progress = head->progress,
                          .began = {head->began[0], head->began[1]}};
    if (head->wait <= WAIT_ANSWER && head->wait != WAIT_INPUT &&
        (!names_pipe || head->subject < self->state.pipe_count))
        waits->kind = (wait_kind)head->wait;
    if (head->held) {
        waits->subject = (uint32_t)self->state.open[head->held - 1].offset;
        waits->seen =
            self->state.pipes[waits->subject].openings - !!(head->flags & PARKED_HAS_PEER);
    }
    for (size_t i = 0; i < PARKED_TIMERS; i++)
        if (head->timers[i])
            ortet__timer_set(self, timer_at(who, i), head->timers[i] - 1);
}

static runner *parent_named(struct kernel *self, uint32_t parent) {
    struct job *job = &self->job;
    if (parent <= LAST_PID)
        return parent ? ortet__runner_find(self, parent) : NULL;
    uint32_t index = parent - LAST_PID - 1;
    return index == job->process && !job->errand ? &job->root : &job->residents[index];
}

static bool restore(struct kernel *self, runner *who, const parked_record *record) {
    const parked_head *head = &record->head;
    who->parent = parent_named(self, head->parent);
    who->pid = head->pid;
    who->group = head->group;
    who->in_import = true;
    who->is_stopped = head->flags & PARKED_STOPPED;
    who->has_news = head->flags & PARKED_HAS_NEWS;
    who->unreported = (int)(head->unreported & 0xffff);
    who->alarm_at = head->alarm_at;
    who->stay = (stay_state){.is_background = true,
                             .counts_ticks = head->flags & PARKED_UNWINDS,
                             .entry = (uint8_t)head->entry,
                             .argument = head->argument};
    who->owner->guesses_paths = head->flags & PARKED_GUESSES_PATHS;
    who->owner->is_stock = head->flags & PARKED_STOCK;
    restore_wait(self, who, head);
    if (head->flags & PARKED_HAS_MESSAGE) {
        ortet_span message = record->parts[PARKED_MESSAGE];
        ortet__buffer_add(&who->answer, message.data, message.length);
        who->message = buffer_span(&who->answer);
    }
    if ((head->flags & PARKED_HAS_WORDS) &&
        !(who->words =
              ortet__command_line_new(record->parts[PARKED_ARGS], record->parts[PARKED_ENV])))
        return false;
    return !who->answer.failed && ortet__frames_read(&who->stay.frames, record);
}

/* Each leaves the world for a runner, which owns it from then on. */
static bool gather_parked(struct kernel *self) {
    world *state = &self->state;
    for (uint32_t i = world_resident_count(state); i < state->process_count; i++) {
        runner *who = ortet__runner_new();
        if (!who)
            return false;
        *who->owner = state->processes[i];
        *who->live = self->bodies[i];
        state->processes[i] = (process){0};
        self->bodies[i] = (body){0};
        ortet__runner_enlist(self, who);
        if (!restore(self, who, who->owner->parked))
            return false;
        ortet__parked_release(who->owner->parked);
        who->owner->parked = NULL;
    }
    state->process_count -= state->parked_count;
    state->parked_count = 0;
    return true;
}

/* One that does not linger takes no turns, and only stands as its children's parent. Events name a
 * runner by its id, so each has one that no process can have. */
static void gather_residents(struct kernel *self) {
    struct job *job = &self->job;
    for (uint32_t i = 0; i < world_resident_count(&self->state); i++) {
        runner *each = &job->residents[i];
        *each = (runner){
            .owner = &self->state.processes[i],
            .live = &self->bodies[i],
            .pid = LAST_PID + 1 + i,
            .group = RESIDENT_PID,
            .in_import = true,
            .stay = {.is_background = true, .is_other_resident = true, .entry = ENTRY_TURN}};
        if (each->owner->lingers) {
            ortet__runner_enlist(self, each);
            job->others.lingering++;
        }
    }
}

bool ortet__crowd_gather(struct kernel *self) {
    struct job *job = &self->job;
    runner *root = &job->root;
    /* The request stays where it is, which tells whether the guest has taken it. */
    root->message = (ortet_span){0};
    (void)ortet__crowd_form(self);
    root->message = job->spec.message;
    root->in_import = job->spec.errand != NULL;
    job->others.has_background = job->others.must_look = true;
    job->residents = calloc(world_resident_count(&self->state), sizeof *job->residents);
    if (!job->residents || (job->spec.errand && !(job->errand = ortet__runner_new())))
        return false;
    if (job->errand) {
        ortet__process_init(job->errand->owner, root->owner->executable);
        root->owner = job->errand->owner;
        root->live = job->errand->live;
    }
    gather_residents(self);
    return gather_parked(self);
}

void ortet__gathered_free(struct kernel *self) {
    struct job *job = &self->job;
    for (uint32_t i = 0; job->residents && i < world_resident_count(&self->state); i++)
        ortet__buffer_free(&job->residents[i].answer);
    if (job->errand)
        ortet__runner_free(self, job->errand, false);
    free(job->residents);
    job->residents = job->errand = NULL;
}

static bool is_named_to_unwind(const struct kernel *self, const runner *who) {
    for (reader in = reader_of(self->job.spec.unwound); in.left;) {
        uint32_t pid = reader_u32(&in);
        if (reader_u32(&in) == who->stay.programs && pid == who->pid)
            return true;
    }
    return false;
}

static ortet_status load_code(struct kernel *self, struct executable *own, bool unwinds) {
    bool counts_fuel = self->job.spec.fuel != 0;
    if (own->programs[program_index(counts_fuel, unwinds)] || (unwinds && own->cannot_unwind))
        return ORTET_OK;
    uint64_t began = clock_now();
    ortet_status status = own->loader->load(own, counts_fuel, unwinds, &self->fault);
    ortet__note_loading(self, clock_now() - began);
    return status;
}

ortet_status ortet__choose_variant(struct kernel *self, runner *who) {
    struct executable *own = who->owner->executable;
    bool is_wanted = who->stay.counts_ticks || is_named_to_unwind(self, who);
    ortet_status status = load_code(self, own, false);
    if (!status && is_wanted)
        status = load_code(self, own, true);
    who->live->is_unwindable = is_wanted && !own->cannot_unwind;
    if (!status && who->stay.frames.count && !who->live->is_unwindable)
        return FAIL(&self->fault, ORTET_BAD_SNAPSHOT,
                    "a background process has frames, but its module can have none");
    return status;
}

int ortet__runner_wake(struct kernel *self, runner *who) {
    stay_state *stay = &who->stay;
    process *owner = who->owner;
    body *live = who->live;
    if (!live->memory && !is_mostly_inherited(owner, owner->memory->size))
        ortet__use_cheapest_image(self, owner);
    if (!stay->frames.count) {
        if (ortet__file_drop(&self->state, who->waits.held))
            return ENOMEM;
        who->waits = (wait_state){0};
    }
    static const char *const exports[] = {"_start", "ortet_forked", "ortet_turn"};
    if (ortet__runner_begin(self, who, exports[stay->entry],
                            stay->entry == ENTRY_FORKED ? &stay->argument : NULL))
        return ABORTED;
    if (owner->seed_epoch != self->job.spec.seed_epoch)
        (void)ortet__raise_flags(live->memory, owner->executable, RESEED_FLAGS);
    if (!stay->frames.count)
        return 0;
    bool has_stacks = ortet__call_spread(live->executor, stay->frames.count, stay->frames.active);
    return has_stacks ? ortet__frames_rewind(who) : ENOMEM;
}
