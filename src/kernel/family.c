/* The births and deaths of processes, and waiting for them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/value.h"
#include "kernel/background/background.h"
#include "kernel/machine/machine.h"
#include "kernel/processes.h"

enum {
    /* A loop that starts jobs lets them run once this many are ready, which keeps slots warm. */
    MOST_READY = 4,
    /* At the limit, others get this many turns to end before a fork fails. */
    MOST_YIELDS = 64,
    MOST_NAMED = 3,
    MOST_NAME_BYTES = 80,
    WAIT_ONLY_LOOKS = 1 << 24 /* Linux's WNOWAIT */
};

/* Every runner but the first. */
typedef struct transient {
    runner head;
    process own;
    body own_body;
} transient;

command_line *ortet__command_line_new(ortet_span args, ortet_span env) {
    command_line *self = malloc(sizeof *self + args.length + env.length);
    if (!self)
        return NULL;
    *self = (command_line){1, {self->bytes, args.length}, {self->bytes + args.length, env.length}};
    memcpy(self->bytes, args.data, args.length);
    memcpy(self->bytes + args.length, env.data, env.length);
    return self;
}

void ortet__command_line_release(command_line *self) {
    if (self && !--self->users)
        free(self);
}

runner *ortet__runner_find(const struct kernel *self, uint32_t pid) {
    runner *each = self->job.others.first;
    while (each && each->pid != pid)
        each = each->next;
    return each;
}

runner *ortet__runner_new(void) {
    transient *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->head.owner = &self->own;
    self->head.live = &self->own_body;
    return &self->head;
}

static runner **link_to(struct kernel *self, const runner *who) {
    runner **link = &self->job.others.first;
    while (*link && *link != who)
        link = &(*link)->next;
    return link;
}

void ortet__runner_enlist(struct kernel *self, runner *who) {
    *link_to(self, NULL) = who;
    self->job.others.count++;
}

/* ---- Births. */

static bool is_at_limit(const struct kernel *self) {
    const crowd *all = &self->job.others;
    uint32_t residents = (all->first == &self->job.root) + all->lingering;
    return self->state.process_count + all->count - residents >= self->limits->processes ||
           ITEM_COUNT(exit_record, &caller_process(self)->ended) >= MAX_ENDED;
}

/* The caller's group is the bomb if another of its members has been refused too. */
static void kill_bomb(struct kernel *self) {
    crowd *all = &self->job.others;
    runner *me = self->job.caller;
    uint32_t refused = 0;
    for (const runner *each = all->first; each; each = each->next)
        refused += each->group == me->group && each->was_refused;
    if (refused < 2 || !is_supervised(self, me))
        return;
    ortet__kill_for(self, me, "was part of a fork bomb, with the rest of its group");
    for (runner *each = all->first; each; each = each->next)
        if (each->group == me->group && is_supervised(self, each))
            ortet__doom(each, SIGNAL_KILL);
    all->refused = 0;
}

int ortet__defer_birth(struct kernel *self, const uint64_t *args, import_handler *handler) {
    struct job *job = &self->job;
    runner *me = job->caller;
    if (me->waits.has_outcome)
        return ortet__defer(self, args, handler);
    if (ortet__crowd_form(self))
        return BLOCKED;
    if (is_stopping(self, me))
        return EINTR;
    if (job->others.count >= soft_limit(&me->owner->limits, ORTET_RLIMIT_NPROC))
        return EAGAIN;
    bool is_full = is_at_limit(self);
    uint32_t ready = job->others.count > MOST_READY || is_full ? ortet__others_ready(self) : 0;
    if (is_full ? ready && me->waits.yields < MOST_YIELDS
                : ready >= MOST_READY && !me->waits.yields) {
        me->waits.yields++;
        return ortet__block(self, WAIT_NOTHING, 0);
    }
    /* A supervisor's run is long, and refusals that lie far apart make no bomb. */
    if (job->spec.supervises && job->others.count < self->limits->processes / 2)
        job->others.refused = 0;
    if (!is_full)
        return ortet__defer(self, args, handler);
    job->report.hit_processes = true;
    job->others.refused += !me->was_refused;
    me->was_refused = true;
    /* One process that starts too many can wait and try again. When most do, it is a fork bomb. */
    bool is_bomb = job->others.refused >= max_u64(2, self->limits->processes / 2);
    if (is_bomb && job->spec.supervises) {
        kill_bomb(self);
    } else if (is_bomb) {
        job->report.is_overrun = true;
        return ortet__trap(self, "it started too many processes");
    }
    return EAGAIN;
}

int ortet__child_new(runner **out, struct kernel *self, struct executable *executable) {
    runner *me = self->job.caller, *child = ortet__runner_new();
    if (!child)
        return ENOMEM;
    uint32_t *last = &self->state.last_pid;
    do
        *last = *last > RESIDENT_PID && *last < LAST_PID ? *last + 1 : RESIDENT_PID + 1;
    while (ortet__runner_find(self, *last));
    child->pid = *last;
    child->group = me->group;
    child->parent = me;
    child->stay.is_background = me->stay.is_background;
    child->stay.counts_ticks = me->stay.counts_ticks;
    ortet__runner_enlist(self, child);
    *out = child;
    return ortet__process_inherit(child->owner, &self->state, me->owner, executable);
}

int ortet__runner_begin(struct kernel *self, runner *who, const char *export,
                        const uint32_t *argument) {
    struct job *job = &self->job;
    body *live = who->live;
    struct executable *executable = who->owner->executable;
    /* Stocks are of slots made ready for a small run, which only a language has. */
    stock *supply = executable->supply.written.length ? &executable->supply : NULL;
    ortet_status status =
        live->memory ? ORTET_OK
                     : ortet__pool_take(&live->memory, self->setup.slots, supply,
                                        who->owner->memory, self->setup.tenant, &self->fault);
    if (!status && !live->executor)
        status = ortet__choose_variant(self, who);
    if (!status && !live->executor)
        status = ortet__body_wake(self, who->owner, live, &self->fault);
    if (status)
        return end_with_fault(self);
    who->in_import = who->stay.has_run = false;
    live->changed = true;
    who->fuel_mark = time_until(job->spec.fuel, job->others.fuel_used);
    ortet__call_begin(live->executor, export, argument, argument != NULL, false, who->fuel_mark);
    job->peak_memory = max_u64(job->peak_memory, ortet__kernel_memory_size(self, false));
    return 0;
}

static int fork_now(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller, *child = NULL;
    struct executable *executable = me->owner->executable;
    uint64_t growth = caller_memory(self)->size - executable->supply.golden->size;
    /* A shell forks for each pipeline, and its journals hold the refusals of the plainer rule. */
    uint64_t inherited = executable->can_turn ? growth : 0;
    if (ortet__kernel_memory_size(self, true) + growth - inherited > self->limits->memory)
        return PAST_MEMORY_LIMIT;
    int failure = ortet__child_new(&child, self, executable);
    if (failure)
        return failure;
    child->words = me->words;
    if (child->words)
        child->words->users++;
    child->stay.entry = ENTRY_FORKED;
    child->stay.argument = (uint32_t)args[0];
    /* What is not copied depends on the parent's backing, and must not become part of a state. */
    bool may_last = me->stay.is_background || executable->can_turn || self->job.spec.unwound.length;
    child->stay.has_stray_bytes = !may_last && (args[1] || me->stay.has_stray_bytes);
    failure = ortet__memory_fork(child, self, may_last ? 0 : args[1]);
    if (failure)
        return failure;
    child->owner->inherited = inherited;
    self->job.others.must_weigh = true;
    failure = ortet__runner_begin(self, child, "ortet_forked", &child->stay.argument);
    return failure ? failure : give(self, child->pid);
}

static int fork_process(struct kernel *self, const uint64_t *args) {
    bool can_fork = caller_process(self)->executable->can_fork;
    return can_fork ? ortet__defer_birth(self, args, fork_now) : ENOSYS;
}

/* ---- Deaths. */

static void free_body(struct kernel *self, body *live, bool keep_warm) {
    if (live->executor)
        ortet__executor_trim(live->executor);
    if (live->is_unwindable) /* it has globals that the next user would not set */
        ortet__executor_free(live->executor);
    else
        ortet__executor_park(live->executor);
    if (live->memory)
        ortet__pool_give(self->setup.slots, live->memory, keep_warm);
    *live = (body){0};
}

void ortet__runner_free(struct kernel *self, runner *who, bool keep_warm) {
    ortet__frames_free(&who->stay.frames);
    free_body(self, who->live, keep_warm);
    ortet__process_release(who->owner);
    ortet__command_line_release(who->words);
    ortet__buffer_free(&who->answer);
    free(who);
}

runner *ortet__runner_strip(struct kernel *self, runner *who) {
    struct job *job = &self->job;
    free_body(self, who->live, true);
    job->report.left_slots = true;
    who->message = (ortet_span){0};
    ortet__frames_free(&who->stay.frames);
    if (who != &job->root)
        return who;
    runner *heir = ortet__runner_new();
    if (!heir)
        return NULL;
    process *own = heir->owner;
    body *live = heir->live;
    *heir = *who;
    heir->owner = own;
    heir->live = live;
    heir->answer = (buffer){0};
    *own = *who->owner;
    ortet__process_init(who->owner, own->executable);
    for (runner *each = who->next; each; each = each->next)
        each->parent = each->parent == who ? heir : each->parent;
    crowd *all = &job->others;
    all->first = heir;
    all->running = all->running == who ? heir : all->running;
    all->last = all->last == who ? heir : all->last;
    all->last_behind = all->last_behind == who ? heir : all->last_behind;
    job->caller = heir;
    return heir;
}

void ortet__tell_parent(const runner *child) {
    runner *parent = child->parent;
    if (!parent)
        return;
    parent->has_news = true;
    ortet__signal_post(parent, SIGNAL_CHILD);
}

static int leave_record(const runner *who, int status) {
    process *parent = who->parent ? who->parent->owner : NULL;
    if (!parent || (parent->signals.ignored & signal_bit(SIGNAL_CHILD)))
        return 0;
    exit_record record = {who->pid, who->group, (uint32_t)status};
    ortet__buffer_add(&parent->ended, &record, sizeof record);
    return parent->ended.failed ? ENOMEM : 0;
}

static void unlink_runner(struct kernel *self, runner *who) {
    crowd *all = &self->job.others;
    runner *before = NULL;
    for (runner *each = all->first; each; each = each->next) {
        before = each->next == who ? each : before;
        each->parent = each->parent == who && !is_resident(self, who) ? NULL : each->parent;
    }
    *link_to(self, who) = who->next;
    all->count--;
    all->running = all->running == who ? NULL : all->running;
    all->last = all->last == who ? before : all->last;
    all->last_behind = all->last_behind == who ? before : all->last_behind;
    self->job.caller = &self->job.root;
}

void ortet__runner_retire(struct kernel *self, runner *who) {
    unlink_runner(self, who);
    self->job.others.lingering -= who->stay.is_other_resident;
}

void ortet__runner_end(struct kernel *self, runner *who, int status) {
    struct job *job = &self->job;
    int code = exit_code_of_status(status);
    if (who->stay.is_other_resident) {
        (void)ortet__trap(self,
                          "a thread that the %s guest keeps between runs ended it, with status %d",
                          who->owner->executable->name, code);
        return;
    }
    /* A shell may end, and the next run has a new one. For an interpreter it is a crash. */
    if (who == &job->root &&
        (!who->owner->executable->is_unix || (code && job->report.hit_memory))) {
        job->report.exit_code = (uint32_t)code;
        job->state = JOB_EXITED;
        return;
    }
    runner *ended = ortet__runner_strip(self, who);
    if (!ended) {
        (void)ortet__note_failure(self, ENOMEM);
        return;
    }
    if (code && (ended->was_starved || ended->was_full || ended->was_refused)) {
        job->others.blamed = code;
        job->others.blames_memory = ended->was_starved;
    }
    if (ended->pid == RESIDENT_PID)
        ortet__reply_exit(self, code, "exit");
    int failure = ortet__process_close_all(&self->state, ended->owner) |
                  ortet__file_drop(&self->state, ended->waits.held) | leave_record(ended, status);
    ortet__usage_bequeath(ended);
    ortet__tell_parent(ended);
    unlink_runner(self, ended);
    ortet__runner_free(self, ended, true);
    (void)ortet__note_failure(self, failure ? ENOMEM : 0);
}

static void add_name(buffer *out, const runner *who) {
    ortet_span args = who->words ? who->words->args : ortet_text("");
    if (!args.length)
        ortet__buffer_format(out, "a fork of %s", who->owner->executable->name);
    for (size_t i = 0; i + 1 < args.length && i < MOST_NAME_BYTES; i++)
        buffer_add_u8(out, args.data[i] < ' ' || args.data[i] > '~' ? ' ' : (uint8_t)args.data[i]);
}

void ortet__kill_for(struct kernel *self, runner *who, const char *reason) {
    buffer name = {0};
    add_name(&name, who);
    ortet__job_note(self, "killed a process that %s: %s", reason, buffer_span(&name).data);
    ortet__doom(who, SIGNAL_KILL);
    if (name.failed)
        (void)ortet__note_failure(self, ENOMEM);
    ortet__buffer_free(&name);
}

void ortet__crowd_kill(struct kernel *self, runner_test *is_victim, const char *reason) {
    buffer names = {0};
    uint32_t count = 0;
    for (runner *each = self->job.others.first, *next; each; each = next) {
        next = each->next;
        if (!is_victim(self, each))
            continue;
        if (count++ < MOST_NAMED) {
            buffer_add_text(&names, count > 1 ? ", " : "");
            add_name(&names, each);
        }
        ortet__runner_end(self, each, SIGNAL_KILL);
    }
    if (reason && count)
        ortet__job_note(self, "killed %" PRIu32 " process%s that %s: %s%s", count,
                        count > 1 ? "es" : "", reason, buffer_span(&names).data,
                        count > MOST_NAMED ? ", ..." : "");
    if (names.failed)
        (void)ortet__note_failure(self, ENOMEM);
    ortet__buffer_free(&names);
}

void ortet__crowd_free(struct kernel *self, bool keep_slots_warm) {
    struct job *job = &self->job;
    for (runner *each = job->others.first, *next; each; each = next) {
        next = each->next;
        if (!is_resident(self, each))
            ortet__runner_free(self, each, keep_slots_warm);
    }
    ortet__gathered_free(self);
    ortet__buffer_free(&job->others.callers);
    job->others = (crowd){0};
    job->caller = &job->root;
}

/* ---- Imports. */

static bool matches(const runner *me, int32_t wanted, uint32_t pid, uint32_t group) {
    if (wanted > 0)
        return pid == (uint32_t)wanted;
    return wanted == -1 || group == (wanted ? -(uint32_t)wanted : me->group);
}

static int give_status(struct kernel *self, uint64_t address, uint32_t pid, uint32_t status) {
    if (address)
        (void)guest_write_u32(caller_memory(self), address, status);
    return give(self, pid);
}

static int wait_for_child(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller;
    buffer *ended = &me->owner->ended;
    int32_t wanted = (int32_t)args[0];
    if (!guest_range(caller_memory(self), args[1], 4))
        return EFAULT;
    me->has_news = false;
    EACH_ITEM (exit_record, each, ended) {
        exit_record found = *each;
        if (!matches(me, wanted, found.pid, found.group))
            continue;
        if (!(args[2] & WAIT_ONLY_LOOKS)) {
            memmove(each, each + 1, (size_t)(ended->data + ended->length - (char *)(each + 1)));
            ortet__buffer_cut(ended, ended->length - sizeof found);
        }
        return give_status(self, args[1], found.pid, found.status);
    }
    bool has_child = false;
    for (runner *each = self->job.others.first; each; each = each->next) {
        if (each->parent != me || !matches(me, wanted, each->pid, each->group))
            continue;
        has_child = true;
        int status = each->unreported;
        if (status && (args[2] & (each->is_stopped ? ORTET_WAIT_UNTRACED : ORTET_WAIT_CONTINUED))) {
            each->unreported = args[2] & WAIT_ONLY_LOOKS ? status : 0;
            return give_status(self, args[1], each->pid, (uint32_t)status);
        }
    }
    if (!has_child || (args[2] & ORTET_WAIT_NOHANG))
        return has_child ? 0 : ECHILD;
    return ortet__await(self, WAIT_CHILD, 0);
}

runner *ortet__runner_named(const struct kernel *self, uint64_t pid) {
    runner *me = self->job.caller;
    return !pid || pid == shown_pid(me) ? me : ortet__runner_find(self, (uint32_t)pid);
}

static int process_id(struct kernel *self, const uint64_t *args) {
    const runner *who = ortet__runner_named(self, args[0]);
    if (!who || args[1] > ORTET_ID_GROUP)
        return who ? EINVAL : ESRCH;
    uint32_t ids[] = {shown_pid(who), shown_parent(who), who->group};
    return give(self, ids[args[1]]);
}

static int set_group(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller, *who = ortet__runner_named(self, args[0]);
    if (!who || (who != me && who->parent != me) || args[1] > LAST_PID)
        return args[1] > LAST_PID ? EINVAL : ESRCH;
    who->group = args[1] ? (uint32_t)args[1] : shown_pid(who);
    return 0;
}

const import ortet__family_imports[] = {
    {"ortet", "fork", "ii", true, true, SIGNED, fork_process},
    {"ortet", "waitpid", "iii", true, true, SIGNED, wait_for_child},
    {"ortet", "process_id", "ii", true, true, SIGNED, process_id},
    {"ortet", "setpgid", "ii", true, true, SIGNED, set_group},
    {0}};
