/* Random system calls from several processes, against a model of what each returns and of the order
 * in which they run. The model makes up each call as its process comes to it, so it knows the whole
 * output beforehand. Between runs the sandbox is forked, or saved and loaded. */
#include "base/clock.h"
#include "process_support.h"

enum { SEEDS = 60, RUNS = 4, CALLS_IN_RUN = 250 };
enum { FIRST_FD = 3, FDS = 10, MOST_LIVE = 4, MOST_OBJECTS = 2048, NAMES = 4 };
enum { CAPACITY = 65536, ATOM = 4096, RESIDENT = 2 };
enum { E_AGAIN = 6, E_BADF = 8, E_CHILD = 12, E_EXIST = 20, E_INTR = 27, E_NOENT = 44 };
enum { E_PIPE = 64, E_SPIPE = 70, E_SRCH = 71 };
enum { KILL = 9, USR1 = 10, PIPE = 13, TERM = 15, CHLD = 17 };

static const char *const folders[] = {"/home/user", "/tmp"};

typedef struct channel {
    buffer data;
    int readers, writers;
} channel;

typedef struct opening {
    int users;
    bool reads, writes, appends, nonblocking;
    channel *pipe;
    buffer *file;
    size_t offset;
} opening;

typedef struct child_status {
    int pid, status;
} child_status;

typedef struct task {
    int pid;
    struct task *parent;
    opening *fds[FDS];
    int folder;
    ortet_signal_state signals;
    uint64_t pending;
    child_status ended[MOST_RECORDS];
    int ended_count;
    size_t at;       /* its record, which is made up when it gets there */
    bool in_call;    /* and blocked there */
    bool must_print; /* the call is over, but it gave up its turn before it could say so */
    bool has_news, is_doomed;
    int status;
    size_t written;
} task;

typedef struct model {
    uint64_t seed;
    task *live[MOST_LIVE]; /* in order of birth */
    int live_count, last_pid;
    task resident;
    buffer files[COUNT_OF(folders)][NAMES];
    bool exists[COUNT_OF(folders)][NAMES];
    opening openings[MOST_OBJECTS];
    channel channels[MOST_OBJECTS];
    size_t opening_count, channel_count;
    scripted_call given[MOST_RECORDS], done[MOST_RECORDS];
    size_t record_count, made;
    buffer expected, received;
} model;

typedef enum progress { FINISHED, BLOCKED, YIELDED } progress;

static size_t seen[OP_COUNT][2], blocks, deadlocks;

static int pick(model *self, uint64_t bound) {
    return (int)next_random(&self->seed, bound);
}

static uint64_t bit(int signal) {
    return (uint64_t)1 << (signal - 1);
}

/* ---- Signals and ends. */

static void doom(task *who, int status) {
    who->status = who->is_doomed ? who->status : status;
    who->is_doomed = true;
}

static void post(task *who, int signal) {
    if (signal != KILL && (bit(signal) & (who->signals.caught | who->signals.blocked)))
        who->pending |= bit(signal);
    else if (signal != CHLD && !(bit(signal) & who->signals.ignored))
        doom(who, signal);
}

static uint64_t deliverable(const task *who) {
    return who->pending & who->signals.caught & ~who->signals.blocked;
}

static void close_fd(task *who, int fd) {
    opening *file = who->fds[fd];
    who->fds[fd] = NULL;
    if (file && !--file->users && file->pipe) {
        file->pipe->readers -= file->reads;
        file->pipe->writers -= file->writes;
    }
}

static void leave_list(model *self, int index) {
    for (self->live_count--; index < self->live_count; index++)
        self->live[index] = self->live[index + 1];
}

static void end_task(model *self, int index, int status) {
    task *who = self->live[index];
    for (int fd = 0; fd < FDS; fd++)
        close_fd(who, fd);
    leave_list(self, index);
    for (int i = 0; i < self->live_count; i++)
        self->live[i]->parent = self->live[i]->parent == who ? NULL : self->live[i]->parent;
    if (who->parent) {
        who->parent->ended[who->parent->ended_count++] = (child_status){who->pid, status};
        who->parent->has_news = true;
        post(who->parent, CHLD);
    }
    free(who);
}

/* ---- Making up calls. */

static int vacant(const task *who, int from) {
    while (from < FDS && who->fds[from])
        from++;
    return from;
}

/* The resident must outlive the run, and nothing would end a wait of its own on a pipe. */
static bool is_allowed(const model *self, const task *who, const scripted_call *call) {
    const opening *file =
        call->op == OP_READ || call->op == OP_WRITE ? who->fds[call->args[0]] : NULL;
    if (call->op == OP_PIPE || call->op == OP_OPEN)
        return vacant(who, vacant(who, FIRST_FD) + 1) < FDS;
    if (call->op == OP_FORK)
        return self->live_count < MOST_LIVE;
    if (call->op == OP_KILL)
        return call->args[0] != RESIDENT || call->args[1] == USR1;
    if (who != &self->resident)
        return true;
    return call->op != OP_EXIT && call->op != OP_PAUSE && call->op != OP_SIGNALS &&
           !(file && file->pipe && !file->nonblocking);
}

static void set_arguments(scripted_call *call, int a, int b, int c, int d) {
    memcpy(call->args, (int32_t[]){a, b, c, d, 0644}, sizeof call->args);
}

static scripted_call random_call(model *self, size_t at) {
    static const operation weighted[] = {
        OP_PIPE,  OP_PIPE, OP_CLOSE, OP_CLOSE, OP_CLOSE,   OP_DUP2,  OP_WRITE,  OP_WRITE, OP_WRITE,
        OP_WRITE, OP_READ, OP_READ,  OP_READ,  OP_OPEN,    OP_SEEK,  OP_FORK,   OP_FORK,  OP_EXIT,
        OP_WAIT,  OP_WAIT, OP_KILL,  OP_TAKE,  OP_SIGNALS, OP_CHDIR, OP_GETCWD, OP_PAUSE};
    static const int sizes[] = {1, 10, 300, ATOM, ATOM + 1, 40000, CAPACITY, 70000};
    static const int signals[] = {0, KILL, USR1, USR1, TERM};
    static const uint32_t flags[] = {ORTET_OPEN_CREATE, ORTET_OPEN_CREATE, ORTET_OPEN_EXCLUSIVE,
                                     ORTET_OPEN_TRUNCATE, ORTET_OPEN_APPEND};
    scripted_call call = {.op = weighted[pick(self, COUNT_OF(weighted))]};
    int fd = FIRST_FD + pick(self, FDS - FIRST_FD), pid = self->last_pid + 1 - pick(self, 5);
    int out = FIELD(at, out), in = FIELD(at, in);
    pid = pid > RESIDENT ? pid : RESIDENT;
    if (call.op == OP_PIPE) {
        set_arguments(&call, out, pick(self, 2) ? ORTET_OPEN_NONBLOCK : 0, 0, 0);
    } else if (call.op == OP_READ || call.op == OP_WRITE) {
        call.vector[0] = call.op == OP_READ ? RECEIVED : PATTERN + (uint32_t)pick(self, 1000);
        call.vector[1] = (uint32_t)sizes[pick(self, COUNT_OF(sizes))];
        set_arguments(&call, fd, FIELD(at, vector), 1, out);
    } else if (call.op == OP_OPEN) {
        uint32_t how = (uint32_t)pick(self, 3);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            how |= pick(self, 3) ? 0 : flags[i];
        call.in.text[0] = (char)('a' + pick(self, NAMES));
        set_arguments(&call, ORTET_CWD, in, 1, (int)how);
    } else if (call.op == OP_WAIT) {
        set_arguments(&call, pick(self, 2) ? -1 : pid, out, pick(self, 3) == 0, 0);
    } else if (call.op == OP_KILL) {
        set_arguments(&call, pid, signals[pick(self, COUNT_OF(signals))], 0, 0);
    } else if (call.op == OP_SIGNALS) {
        uint64_t *sets[] = {&call.in.signals.ignored, &call.in.signals.caught};
        for (size_t i = 0; i < 3; i++) {
            uint64_t one = bit((int[]){USR1, PIPE, TERM}[i]);
            *sets[pick(self, 2)] |= pick(self, 2) ? one : 0;
            call.in.signals.blocked |= pick(self, 3) ? 0 : one;
        }
        call.in.signals.caught |= pick(self, 4) ? 0 : bit(CHLD);
        set_arguments(&call, in, 0, 0, 0);
    } else if (call.op == OP_CHDIR) {
        const char *path = folders[pick(self, COUNT_OF(folders))];
        memcpy(call.in.text, path, strlen(path) + 1);
        set_arguments(&call, ORTET_CWD, in, (int)strlen(path), 0);
    } else if (call.op == OP_GETCWD) {
        set_arguments(&call, in, sizeof call.in.text, 0, 0);
    } else {
        set_arguments(&call, fd, call.op == OP_SEEK ? pick(self, 5000) : FIRST_FD + pick(self, 7),
                      0, out);
    }
    return call;
}

static void make_up_call(model *self, task *who) {
    scripted_call call = {.op = OP_RETURN};
    if (who == &self->resident && !who->signals.caught) {
        call = (scripted_call){.op = OP_SIGNALS, .args = {FIELD(who->at, in)}};
        call.in.signals = (ortet_signal_state){.ignored = bit(PIPE), .caught = bit(USR1)};
    } else if (self->made++ < CALLS_IN_RUN) {
        do
            call = random_call(self, who->at);
        while (!is_allowed(self, who, &call));
    }
    if (call.op == OP_FORK)
        set_arguments(&call, address_of(self->record_count++, 0), 0, 0, 0);
    call.next = (uint32_t)address_of(self->record_count++, 0);
    assert_true(self->record_count < MOST_RECORDS);
    self->given[who->at] = self->done[who->at] = call;
    who->written = 0;
}

/* ---- What they do. */

static opening *add_opening(model *self, task *who, opening file) {
    assert_true(self->opening_count < MOST_OBJECTS);
    file.users = 1;
    self->openings[self->opening_count] = file;
    return who->fds[vacant(who, FIRST_FD)] = &self->openings[self->opening_count++];
}

static progress fail_with(scripted_call *call, int result) {
    call->result = result;
    return FINISHED;
}

static progress wait_on(const task *who, scripted_call *call, const opening *file) {
    if (file->nonblocking) {
        call->result = E_AGAIN;
        return YIELDED;
    }
    return deliverable(who) ? fail_with(call, E_INTR) : BLOCKED;
}

static progress do_read(model *self, task *who, scripted_call *call, opening *file) {
    buffer *from = file->pipe ? &file->pipe->data : file->file;
    if (file->pipe && !from->length && file->pipe->writers)
        return wait_on(who, call, file);
    size_t length = min_u64(call->vector[1], time_until(from->length, file->offset));
    call->out[0] = (uint32_t)length;
    if (!length)
        return FINISHED;
    ortet__buffer_add(&self->received, from->data + file->offset, length);
    if (file->pipe) {
        memmove(from->data, from->data + length, from->length - length);
        ortet__buffer_cut(from, from->length - length);
    } else {
        file->offset += length;
    }
    return FINISHED;
}

static void put_pattern(buffer *to, size_t offset, size_t from, size_t length) {
    size_t missing = time_until(offset + length, to->length);
    if (missing)
        memset(ortet__buffer_extend(to, missing), 0, missing);
    for (size_t i = 0; i < length; i++)
        to->data[offset + i] = pattern_byte(from - PATTERN + i);
}

static progress do_write(task *who, scripted_call *call, opening *file) {
    size_t total = call->vector[1];
    if (!file->pipe) {
        file->offset = file->appends ? file->file->length : file->offset;
        put_pattern(file->file, file->offset, call->vector[0], total);
        file->offset += call->out[0] = (uint32_t)total;
        return FINISHED;
    }
    buffer *data = &file->pipe->data;
    size_t room = CAPACITY - data->length;
    if (!file->pipe->readers) {
        post(who, PIPE);
    } else if (room >= (total <= ATOM ? total : 1)) {
        size_t length = min_u64(room, total - who->written);
        put_pattern(data, data->length, call->vector[0] + who->written, length);
        who->written += length;
    }
    bool is_over = !file->pipe->readers || file->nonblocking || deliverable(who);
    if (who->written == total || (who->written && is_over)) {
        call->out[0] = (uint32_t)who->written;
        return FINISHED;
    }
    return file->pipe->readers ? wait_on(who, call, file) : fail_with(call, E_PIPE);
}

static progress do_open(model *self, task *who, scripted_call *call) {
    uint32_t how = (uint32_t)call->args[3], access = how & ORTET_OPEN_ACCESS;
    bool *exists = &self->exists[who->folder][call->in.text[0] - 'a'];
    buffer *file = &self->files[who->folder][call->in.text[0] - 'a'];
    bool creates = how & ORTET_OPEN_CREATE;
    if (*exists ? creates && (how & ORTET_OPEN_EXCLUSIVE) : !creates)
        return fail_with(call, *exists ? -E_EXIST : -E_NOENT);
    *exists = true;
    if (how & ORTET_OPEN_TRUNCATE)
        ortet__buffer_free(file);
    call->result = vacant(who, FIRST_FD);
    (void)add_opening(self, who,
                      (opening){.reads = access != 1,
                                .writes = access != 0,
                                .appends = how & ORTET_OPEN_APPEND,
                                .file = file});
    return FINISHED;
}

static progress do_pipe(model *self, task *who, scripted_call *call) {
    channel *pipe = &self->channels[self->channel_count++];
    pipe->readers = pipe->writers = 1;
    for (int end = 0; end < 2; end++) {
        call->out[end] = (uint32_t)vacant(who, FIRST_FD);
        (void)add_opening(
            self, who,
            (opening){.reads = !end, .writes = end, .nonblocking = call->args[1], .pipe = pipe});
    }
    return FINISHED;
}

static progress do_fork(model *self, task *who, scripted_call *call) {
    task *child = calloc(1, sizeof *child);
    REQUIRE(child, "no memory");
    call->result = child->pid = ++self->last_pid;
    child->parent = who;
    child->folder = who->folder;
    child->signals = who->signals;
    child->at = (size_t)(call->args[0] - RECORDS) / sizeof *call;
    for (int fd = 0; fd < FDS; fd++)
        if ((child->fds[fd] = who->fds[fd]))
            child->fds[fd]->users++;
    self->live[self->live_count++] = child;
    return FINISHED;
}

static progress do_wait(model *self, task *who, scripted_call *call) {
    int wanted = call->args[0];
    who->has_news = false;
    for (int i = 0; i < who->ended_count; i++) {
        if (wanted != -1 && wanted != who->ended[i].pid)
            continue;
        call->result = who->ended[i].pid;
        call->out[0] = (uint32_t)who->ended[i].status;
        memmove(who->ended + i, who->ended + i + 1,
                (size_t)(--who->ended_count - i) * sizeof *who->ended);
        return FINISHED;
    }
    bool has_child = false;
    for (int i = 0; i < self->live_count; i++)
        has_child |= self->live[i]->parent == who && (wanted == -1 || wanted == self->live[i]->pid);
    if (!has_child || call->args[2])
        return fail_with(call, has_child ? 0 : -E_CHILD);
    return deliverable(who) ? fail_with(call, -E_INTR) : BLOCKED;
}

static progress do_kill(model *self, const task *who, scripted_call *call) {
    call->result = -E_SRCH;
    for (int i = 0; i < who->ended_count; i++)
        call->result = who->ended[i].pid == call->args[0] ? 0 : call->result;
    for (int i = 0; i < self->live_count; i++) {
        if (self->live[i]->pid != call->args[0])
            continue;
        call->result = 0;
        if (call->args[1])
            post(self->live[i], call->args[1]);
    }
    return call->args[1] ? FINISHED : YIELDED;
}

static progress do_signals(task *who, const scripted_call *call) {
    who->signals = call->in.signals;
    who->pending &= ~who->signals.ignored;
    uint64_t released = who->pending & ~who->signals.caught & ~who->signals.blocked;
    who->pending &= ~released;
    for (int signal = 1; signal < CHLD; signal++)
        if (released & bit(signal))
            doom(who, signal);
    return FINISHED;
}

static progress on_descriptor(model *self, task *who, scripted_call *call) {
    opening *file = who->fds[call->args[0]];
    if (!file || (call->op == OP_READ && !file->reads) || (call->op == OP_WRITE && !file->writes))
        return fail_with(call, E_BADF);
    if (call->op == OP_READ || call->op == OP_WRITE)
        return call->op == OP_READ ? do_read(self, who, call, file) : do_write(who, call, file);
    if (call->op == OP_CLOSE) {
        close_fd(who, call->args[0]);
    } else if (call->op == OP_DUP2) {
        file->users++;
        close_fd(who, call->args[1]);
        who->fds[call->args[1]] = file;
    } else if (file->pipe) {
        call->result = E_SPIPE;
    } else {
        file->offset = call->out[0] = (uint32_t)call->args[1];
    }
    return FINISHED;
}

static progress perform(model *self, task *who, scripted_call *call) {
    switch (call->op) {
    case OP_PIPE:
        return do_pipe(self, who, call);
    case OP_OPEN:
        return do_open(self, who, call);
    case OP_FORK:
        return do_fork(self, who, call);
    case OP_WAIT:
        return do_wait(self, who, call);
    case OP_KILL:
        return do_kill(self, who, call);
    case OP_SIGNALS:
        return do_signals(who, call);
    case OP_PAUSE:
        return deliverable(who) ? fail_with(call, -E_INTR) : BLOCKED;
    case OP_EXIT:
        doom(who, call->args[0] << 8);
        return FINISHED;
    case OP_TAKE:
        call->result = __builtin_ffsll((long long)deliverable(who));
        who->pending &= call->result ? ~bit(call->result) : UINT64_MAX;
        return FINISHED;
    case OP_CHDIR:
        who->folder = strcmp(call->in.text, folders[0]) != 0;
        return FINISHED;
    case OP_GETCWD:
        call->result = (int32_t)strlen(folders[who->folder]);
        memcpy(call->in.text, folders[who->folder], (size_t)call->result);
        return FINISHED;
    default:
        return on_descriptor(self, who, call);
    }
}

/* ---- Turns. */

static bool can_go_on(const model *self, const task *who) {
    const scripted_call *call = &self->done[who->at];
    if (!who->in_call || who->is_doomed || deliverable(who))
        return true;
    if (call->op == OP_WAIT || call->op == OP_PAUSE)
        return call->op == OP_WAIT && who->has_news;
    const channel *pipe = who->fds[call->args[0]]->pipe;
    return call->op == OP_READ ? pipe->data.length || !pipe->writers
                               : CAPACITY - pipe->data.length >= ATOM || !pipe->readers;
}

static void print_call(model *self, task *who) {
    const scripted_call *call = &self->done[who->at];
    seen[call->op][call->result != 0]++;
    ortet__buffer_add(&self->expected, call, sizeof *call);
    ortet__buffer_add(&self->expected, self->received.data, self->received.length);
    ortet__buffer_free(&self->received);
    who->at = (call->next - RECORDS) / sizeof *call;
    who->must_print = false;
}

/* Returns where the search for the next one begins. */
static int take_turn(model *self, int index) {
    task *who = self->live[index];
    while (!who->is_doomed) {
        if (who->must_print)
            print_call(self, who);
        if (!who->in_call)
            make_up_call(self, who);
        if (self->done[who->at].op == OP_RETURN)
            break;
        progress reached = perform(self, who, &self->done[who->at]);
        who->in_call = reached == BLOCKED;
        who->must_print = !who->in_call;
        blocks += who->in_call;
        if (!who->is_doomed && (who->in_call || (reached == YIELDED && self->live_count > 1)))
            return index + 1;
    }
    if (who == &self->resident)
        leave_list(self, index);
    else
        end_task(self, index, who->is_doomed ? who->status : 0);
    return index;
}

/* True if the kernel will have to kill processes that wait for ever. */
static bool make_up_run(model *self) {
    bool has_deadlock = false;
    self->live[0] = &self->resident;
    self->live_count = 1;
    self->resident.at = self->made = 0;
    self->record_count = 1;
    memset(self->given, 0, sizeof self->given);
    ortet__buffer_free(&self->expected);
    for (int start = 0; self->live_count;) {
        int tried = 0;
        while (tried < self->live_count &&
               !can_go_on(self, self->live[(start + tried) % self->live_count]))
            tried++;
        if (tried < self->live_count) {
            start = take_turn(self, (start + tried) % self->live_count);
            continue;
        }
        has_deadlock = true;
        for (int first = self->live[0] == &self->resident; self->live_count > first;)
            end_task(self, first, KILL);
    }
    deadlocks += has_deadlock;
    return has_deadlock;
}

static void compare(const model *self, ortet_span got, uint64_t seed) {
    ortet_span wanted = buffer_span(&self->expected);
    for (size_t at = 0; at < wanted.length;) {
        scripted_call ours, theirs = {0};
        memcpy(&ours, wanted.data + at, sizeof ours);
        memcpy(&theirs, got.data + at, min_u64(sizeof theirs, got.length - at));
        size_t length = sizeof ours + (ours.op == OP_READ ? ours.out[0] : 0);
        REQUIRE(at + length <= got.length && !memcmp(wanted.data + at, got.data + at, length),
                "seed %d: expected call %u before %#x to give %d (%u), got call %u before %#x "
                "giving %d (%u)",
                (int)seed, ours.op, ours.next, ours.result, ours.out[0], theirs.op, theirs.next,
                theirs.result, theirs.out[0]);
        at += length;
    }
    assert_int_equal(got.length, wanted.length);
}

static ortet_sandbox *replace(ortet_sandbox *box, ortet_runtime *runtime, bool through_bytes) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_sandbox_snapshot(&snapshot, box, ERR));
    ortet_sandbox_free(box);
    if (through_bytes) {
        ortet_buffer bytes;
        ortet_save_options portable = {.size = sizeof portable, .portable = true};
        OK(ortet_snapshot_to_bytes(&bytes, snapshot, &portable, ERR));
        ortet_snapshot_free(snapshot);
        OK(ortet_snapshot_from_bytes(&snapshot, runtime, (ortet_span){bytes.data, bytes.length},
                                     NULL, ERR));
        ortet_buffer_free(&bytes);
    }
    OK(ortet_snapshot_fork(&box, snapshot, NULL, ERR));
    ortet_snapshot_free(snapshot);
    return box;
}

static void check_seed(ortet_runtime *runtime, uint64_t seed) {
    model *self = calloc(1, sizeof *self);
    REQUIRE(self, "no memory");
    self->seed = seed;
    self->last_pid = self->resident.pid = RESIDENT;
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    for (int i = 0; i < RUNS; i++) {
        bool has_deadlock = make_up_run(self);
        ortet_result *result = NULL;
        OK(follow_calls(&result, box, self->given, self->record_count));
        compare(self, result->out, seed);
        assert_true(result->ok);
        assert_int_equal(strstr(result->err.data, "would have waited for ever") != NULL,
                         has_deadlock);
        ortet_result_free(result);
        if (pick(self, 3))
            box = replace(box, runtime, pick(self, 2));
    }
    ortet_sandbox_free(box);
    for (size_t i = 0; i < self->channel_count; i++)
        ortet__buffer_free(&self->channels[i].data);
    for (size_t i = 0; i < COUNT_OF(folders) * NAMES; i++)
        ortet__buffer_free(&self->files[i / NAMES][i % NAMES]);
    ortet__buffer_free(&self->expected);
    free(self);
}

static void random_calls_do_what_the_model_says(void **state) {
    (void)state;
    const char *more = getenv("ORTET_FUZZ_SEEDS");
    ortet_runtime *runtime = new_runtime(scripted_guest());
    for (uint64_t seed = 1; seed <= (more ? strtoull(more, NULL, 10) : SEEDS); seed++)
        check_seed(runtime, seed);
    ortet_runtime_free(runtime);
    /* The calls must have reached what they are there for. */
    assert_true(blocks > 100 && deadlocks > 10);
    operation both_ways[] = {OP_READ, OP_WRITE, OP_KILL, OP_WAIT, OP_TAKE, OP_SEEK};
    for (size_t i = 0; i < COUNT_OF(both_ways); i++)
        assert_true(seen[both_ways[i]][0] > 10 && seen[both_ways[i]][1] > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_calls_do_what_the_model_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
