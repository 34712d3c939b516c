/* Starting programs: from an executable file to a process that runs it. */
#include "base/clock.h"
#include "base/text.h"
#include "kernel/background/background.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"

#define BLANKS " \t\r"

enum { MOST_LINE_BYTES = 256, MOST_INTERPRETERS = 4, MOST_ARGUMENT_BYTES = 2 << 20 };

/* What is to run, once `#!` lines have been followed. */
typedef struct launch {
    struct executable *program;
    bool is_plain;
    buffer args;
    command_line *words;
} launch;

/* Takes `start`, if `text` has just those bytes there. */
static bool take_start(ortet_span *text, const char *start) {
    size_t length = strlen(start);
    bool has_it = text->length >= length && !memcmp(text->data, start, length);
    (void)span_take(text, has_it ? length : 0);
    return has_it;
}

static ortet_span first_line(ortet_span text) {
    text.length = strnlen(text.data, text.length);
    return span_trim(span_take_line(&text), BLANKS);
}

/* The interpreter, its one argument and the script take the place of argv[0]. Returns the first. */
static ortet_span put_interpreter(buffer *args, ortet_span line, ortet_span script) {
    ortet_span name = span_take_until(&line, BLANKS), option = span_trim(line, BLANKS);
    ortet_span rest = buffer_span(args);
    (void)span_take(&rest, min_u64(strlen(rest.data) + 1, rest.length));
    buffer fresh = {.failed = args->failed};
    buffer_add_terminated(&fresh, name);
    if (option.length)
        buffer_add_terminated(&fresh, option);
    buffer_add_terminated(&fresh, script);
    ortet__buffer_add(&fresh, rest.data, rest.length);
    ortet__buffer_free(args);
    *args = fresh;
    return (ortet_span){buffer_span(args).data, fresh.failed ? 0 : name.length};
}

static int ask_for(struct executable **out, struct kernel *self, program_kind kind,
                   ortet_span key) {
    *out = NULL;
    program_query query = {.kind = kind, .key = key, .counts_fuel = self->job.spec.fuel != 0};
    ortet_status status =
        self->setup.find_program
            ? self->setup.find_program(out, self->setup.owner, &query, &self->fault)
            : ORTET_OK;
    ortet__note_loading(self, query.loading);
    if (status)
        return end_with_fault(self);
    return *out ? ortet__executable_mount(&self->state, *out) : 0;
}

static int find_named(launch *out, struct kernel *self, ortet_span name) {
    int failure = ask_for(&out->program, self, PROGRAM_NAMED, name);
    if (!failure && !out->program)
        ortet__job_note(self, "no guest is installed for \"%.*s\"", (int)min_u64(name.length, 64),
                        name.data);
    if (failure || !out->program)
        return failure ? failure : ENOENT;
    return out->program->can_start ? 0 : ENOEXEC;
}

static int find_module(launch *out, struct kernel *self, vnode file, ortet_span path) {
    buffer bytes = {0};
    int failure = vfs_inode(&self->state.files, file)->size > MAX_COMMAND_BYTES
                      ? 0
                      : ortet__vfs_read_all(&bytes, &self->state.files, file);
    if (!failure && bytes.length)
        failure = ask_for(&out->program, self, PROGRAM_MODULE, buffer_span(&bytes));
    ortet__buffer_free(&bytes);
    if (!failure && !out->program)
        ortet__job_note(self, "%.*s is a module that the host has not installed as a command",
                        (int)min_u64(path.length, 200), path.data);
    out->is_plain = true;
    return failure || out->program ? failure : EPERM;
}

static int find_file(vnode *out, struct kernel *self, ortet_span path) {
    location found;
    int failure = ortet__resolve(&found, self, (uint32_t)ORTET_CWD, path, true);
    if (failure)
        return failure;
    *out = node_at(self, &found);
    if (!out->number)
        return found.fd < 0 ? ENOENT : EACCES;
    const inode *file = vfs_inode(&self->state.files, *out);
    return file->type == INODE_FILE && (file->mode & 0111) ? 0 : EACCES;
}

static int find_program(launch *out, struct kernel *self, ortet_span path) {
    if (take_start(&path, ORTET_COMMAND_MAGIC))
        return find_named(out, self, path);
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        char bytes[MOST_LINE_BYTES];
        ortet_span head = {bytes, sizeof bytes};
        vnode file;
        int failure = find_file(&file, self, path);
        if (!failure)
            failure = ortet__vfs_read(&self->state.files, file, 0, bytes, &head.length);
        if (failure)
            return failure;
        if (take_start(&head, ORTET_COMMAND_MAGIC))
            return find_named(out, self, first_line(head));
        if (head.length >= 4 && !memcmp(head.data, "\0asm", 4))
            return find_module(out, self, file, path);
        head = ortet__without_bom(head);
        if (!take_start(&head, "#!") || !first_line(head).length)
            return ENOEXEC;
        path = put_interpreter(&out->args, first_line(head), path);
        if (out->args.failed)
            return ENOMEM;
    }
    return ELOOP;
}

static int read_list(ortet_span *out, const slot *memory, uint32_t address, uint32_t size) {
    *out = (ortet_span){guest_range(memory, address, size), size};
    if (!out->data || size > MOST_ARGUMENT_BYTES)
        return out->data ? E2BIG : EFAULT;
    return size && out->data[size - 1] ? EINVAL : 0;
}

/* `out->words` is set unless it fails. */
static int prepare(launch *out, struct kernel *self, uint64_t address) {
    const slot *memory = caller_memory(self);
    ortet_command command;
    ortet_span path, args, env;
    *out = (launch){0};
    if (!guest_read(memory, address, &command, sizeof command) ||
        !(path.data = guest_range(memory, command.path, command.path_size)))
        return EFAULT;
    path.length = command.path_size;
    int failure = read_list(&args, memory, command.args, command.args_size);
    if (!failure)
        failure = read_list(&env, memory, command.env, command.env_size);
    if (failure || args.length + env.length > MOST_ARGUMENT_BYTES)
        return failure ? failure : E2BIG;
    /* An interpreter may be the first to run a command, before the shell has brought /bin. */
    struct executable *system = NULL;
    if (!caller_process(self)->executable->is_unix &&
        !(path.length && path.data[0] == ORTET_COMMAND_MAGIC[0]))
        failure = ask_for(&system, self, PROGRAM_SYSTEM, ortet_text(""));
    ortet__buffer_add(&out->args, args.data, args.length);
    if (!failure)
        failure = out->args.failed ? ENOMEM : find_program(out, self, path);
    if (!failure && !(out->words = ortet__command_line_new(buffer_span(&out->args), env)))
        failure = ENOMEM;
    ortet__buffer_free(&out->args);
    return failure;
}

/* Takes the launch's words. */
static int start(struct kernel *self, runner *who, const launch *plan) {
    ortet__command_line_release(who->words);
    who->words = plan->words;
    who->was_starved = who->was_full = who->stay.has_stray_bytes = false;
    who->stay.counts_ticks &= !plan->program->can_turn;
    who->stay.entry = ENTRY_START;
    who->stay.argument = 0;
    who->stay.programs++;
    if (ortet__read_clock(&(uint64_t){0}, self, true))
        return EIO;
    int failure = ortet__process_exec(&self->state, who->owner, plan->program);
    who->owner->guesses_paths = plan->is_plain;
    who->owner->is_stock = plan->is_plain && is_revised(self);
    who->owner->is_in_preamble = plan->program->has_preamble;
    const char *first = plan->program->has_preamble ? PREAMBLE_EXPORT : "_start";
    return failure ? ENOMEM : ortet__runner_begin(self, who, first, NULL);
}

static int exec_now(struct kernel *self, const uint64_t *args) {
    launch plan;
    int failure = prepare(&plan, self, args[0]);
    if (failure)
        return failure;
    runner *me = ortet__runner_strip(self, self->job.caller);
    if (!me) {
        ortet__command_line_release(plan.words);
        return ENOMEM;
    }
    me->waits = (wait_state){0};
    self->job.others.steps++;
    failure = start(self, me, &plan);
    return failure ? failure : BLOCKED;
}

static int exec_import(struct kernel *self, const uint64_t *args) {
    if (is_resident(self, self->job.caller) && !caller_process(self)->executable->is_unix)
        return ENOSYS;
    if (is_stopping(self, self->job.caller))
        return EINTR;
    return ortet__crowd_form(self) ? BLOCKED : ortet__defer(self, args, exec_now);
}

/* Gives the child only these of its parent's descriptors, and of its signals' state only
 * what is ignored on purpose. */
static int arrange(struct kernel *self, process *child, const int32_t *wanted, uint32_t count) {
    const process *parent = caller_process(self);
    int failure = 0;
    for (uint32_t fd = 0; fd < child->descriptor_count && !failure; fd++)
        failure = child->descriptors[fd] ? ortet__descriptor_close(&self->state, child, fd) : 0;
    for (uint32_t fd = 0; fd < count && !failure; fd++)
        if (wanted[fd] >= 0)
            failure =
                ortet__descriptor_set(&self->state, child, fd, parent->descriptors[wanted[fd]]);
    uint64_t restored = signal_bit(SIGNAL_PIPE) | signal_bit(SIGNAL_FILE_SIZE);
    child->signals = (signal_sets){.ignored = child->signals.ignored & ~restored};
    return failure;
}

/* `wanted` is NULL for the caller's own descriptors. */
static int spawn_with(struct kernel *self, const uint64_t *args, const int32_t *wanted,
                      uint32_t count) {
    launch plan;
    runner *child = NULL;
    int32_t group = (int32_t)args[1];
    int failure = prepare(&plan, self, args[0]);
    if (failure)
        return failure;
    failure = ortet__child_new(&child, self, plan.program);
    if (!failure && wanted)
        failure = arrange(self, child->owner, wanted, count);
    if (failure) {
        ortet__command_line_release(plan.words);
        return failure;
    }
    if (group >= 0)
        child->group = group ? (uint32_t)group : child->pid;
    failure = start(self, child, &plan);
    return failure ? failure : give(self, child->pid);
}

static int spawn_now(struct kernel *self, const uint64_t *args) {
    return spawn_with(self, args, NULL, 0);
}

static int launch_now(struct kernel *self, const uint64_t *args) {
    int32_t wanted[MAX_DESCRIPTORS] = {0};
    if (args[3] > MAX_DESCRIPTORS)
        return EINVAL;
    if (!guest_read(caller_memory(self), args[2], wanted, args[3] * sizeof *wanted))
        return EFAULT;
    for (size_t i = 0; i < args[3]; i++)
        if (wanted[i] >= 0 && !caller_file(self, (uint64_t)wanted[i]))
            return EBADF;
    return spawn_with(self, args, wanted, (uint32_t)args[3]);
}

static int spawn_import(struct kernel *self, const uint64_t *args) {
    return ortet__defer_birth(self, args, spawn_now);
}

static int launch_import(struct kernel *self, const uint64_t *args) {
    return ortet__defer_birth(self, args, launch_now);
}

const import ortet__exec_imports[] = {
    {"ortet", "exec", "i", true, true, SIGNED, exec_import},
    {"ortet", "spawn", "ii", true, true, SIGNED, spawn_import},
    {"ortet", "launch", "iiii", true, true, SIGNED, launch_import},
    {0}};
