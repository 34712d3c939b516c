/* The text of the files in /proc, in the forms that Linux's proc(5) gives. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "kernel/machine/machine.h"

#define RELEASE "6.0.0-ortet"
#define TICK (10 * MILLISECOND)

enum { KIB = 1024, MOST_NAME_BYTES = 15 };

/* ---- The machine. */

static bool write_memory(buffer *out, struct kernel *self, const runner *who) {
    (void)who;
    ortet_capacity all;
    if (!ortet__capacity_of(&all, self))
        return false;
    uint64_t spare = time_until(all.memory, all.memory_used);
    const struct {
        const char *label;
        uint64_t bytes;
    } rows[] = {{"MemTotal:", all.memory},
                {"MemFree:", spare},
                {"MemAvailable:", spare},
                {"Buffers:", 0},
                {"Cached:", 0},
                {"SwapCached:", 0},
                {"Active:", all.memory_used},
                {"Inactive:", 0},
                {"SwapTotal:", 0},
                {"SwapFree:", 0},
                {"Shmem:", 0},
                {"Slab:", 0},
                {"SReclaimable:", 0}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        ortet__buffer_format(out, "%-15s %8" PRIu64 " kB\n", rows[i].label, rows[i].bytes / KIB);
    return true;
}

/* The machine came up when the guests' monotonic clock began. */
static bool write_uptime(buffer *out, struct kernel *self, const runner *who) {
    (void)who;
    uint64_t now = 0;
    if (ortet__read_clock(&now, self, false))
        return false;
    ortet__buffer_format(out, "%" PRIu64 ".%02" PRIu64 " 0.00\n", now / SECOND, now / TICK % 100);
    return true;
}

static uint32_t last_pid(const struct kernel *self) {
    return (uint32_t)max_u64(self->state.last_pid, RESIDENT_PID);
}

static bool write_load(buffer *out, struct kernel *self, const runner *who) {
    (void)who;
    ortet__buffer_format(out, "0.00 0.00 0.00 1/%" PRIu64 " %" PRIu32 "\n",
                         max_u64(1, self->job.others.count), last_pid(self));
    return true;
}

static bool write_totals(buffer *out, struct kernel *self, const runner *who) {
    uint64_t busy = 0, up = 0, now = 0;
    for (who = first_runner(self); who; who = who->next) {
        ortet_usage usage;
        if (!ortet__usage_of(&usage, self, who))
            return false;
        busy += usage.cpu + usage.children_cpu;
    }
    if (ortet__read_clock(&up, self, false) || ortet__read_clock(&now, self, true))
        return false;
    for (int i = 0; i < 2; i++)
        ortet__buffer_format(out, "cpu%c %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", i ? '0' : ' ',
                             busy / TICK, time_until(up, busy) / TICK);
    ortet__buffer_format(out,
                         "intr 0\nctxt 0\nbtime %" PRIu64 "\nprocesses %" PRIu32
                         "\nprocs_running 1\nprocs_blocked 0\n",
                         time_until(now, up) / SECOND, last_pid(self));
    return true;
}

static bool write_mounts(buffer *out, struct kernel *self, const runner *who) {
    (void)who;
    const vfs *files = &self->state.files;
    buffer_add_text(out, "ortet / ortet rw 0 0\nproc /proc proc ro 0 0\n");
    for (uint32_t i = 1; i <= vfs_mount_count(files); i++) {
        const mount *each = vfs_mount(files, i);
        if (!each->covers)
            continue;
        buffer_add_text(out, "ortet ");
        for (const char *at = each->path; *at; at++)
            if (strchr(" \t\n\\", *at))
                ortet__buffer_format(out, "\\%03o", (unsigned)*at);
            else
                buffer_add_u8(out, (uint8_t)*at);
        bool is_writable = each->kind == MOUNT_WRITABLE || each->kind == MOUNT_OVERLAY;
        ortet__buffer_format(out, " ortet %s 0 0\n", is_writable ? "rw" : "ro");
    }
    return true;
}

static bool write_uuid(buffer *out, struct kernel *self, const runner *who) {
    (void)who;
    uint8_t bytes[16];
    if (ortet__gate_random(self->gate, (char *)bytes, sizeof bytes))
        return false;
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < sizeof bytes; i++)
        ortet__buffer_format(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    buffer_add_u8(out, '\n');
    return true;
}

const proc_file ortet__machine_files[] = {
    {"", "cpuinfo",
     "processor\t: 0\nvendor_id\t: Ortet\nmodel name\t: WebAssembly\nphysical id\t: 0\n"
     "siblings\t: 1\ncore id\t\t: 0\ncpu cores\t: 1\nflags\t\t:\n\n",
     NULL},
    {"", "filesystems", "nodev\tproc\n\tortet\n", NULL},
    {"", "loadavg", NULL, write_load},
    {"", "meminfo", NULL, write_memory},
    {"", "mounts", NULL, write_mounts},
    {"", "stat", NULL, write_totals},
    {"", "uptime", NULL, write_uptime},
    {"", "version", "Linux version " RELEASE " (user@sandbox) (Ortet) #1\n", NULL},
    {"sys/kernel", "hostname", "sandbox\n", NULL},
    {"sys/kernel", "osrelease", RELEASE "\n", NULL},
    {"sys/kernel", "ostype", "Linux\n", NULL},
    {"sys/kernel", "pid_max", "4194304\n", NULL},
    {"sys/kernel/random", "uuid", NULL, write_uuid},
    {0}};

/* ---- A process. */

/* A resident has no arguments, and goes by the command of its language. */
static ortet_span arguments_of(const runner *who) {
    static const char *const commands[][2] = {
        {"python", "python3"}, {"js", "node"}, {"shell", "bash"}};
    if (who->words && who->words->args.length)
        return who->words->args;
    const char *name = who->owner->executable->name;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        name = strcmp(name, commands[i][0]) ? name : commands[i][1];
    return (ortet_span){name, strlen(name) + 1};
}

void ortet__add_process_name(buffer *out, const runner *who) {
    ortet_span name = base_name(ortet_text(arguments_of(who).data));
    for (size_t at = 0; at < name.length && at < MOST_NAME_BYTES; at++)
        buffer_add_u8(out, name.data[at] == '\n' ? '?' : (uint8_t)name.data[at]);
}

static bool write_name(buffer *out, struct kernel *self, const runner *who) {
    (void)self;
    ortet__add_process_name(out, who);
    buffer_add_u8(out, '\n');
    return true;
}

static bool write_arguments(buffer *out, struct kernel *self, const runner *who) {
    (void)self;
    buffer_add_span(out, arguments_of(who));
    return true;
}

static bool write_environment(buffer *out, struct kernel *self, const runner *who) {
    ortet__add_environment(out, self, who);
    return true;
}

static const char *state_of(const struct kernel *self, const runner *who) {
    if (who->is_stopped)
        return "T (stopped)";
    return who == self->job.caller || who->waits.kind == WAIT_NOTHING ? "R (running)"
                                                                      : "S (sleeping)";
}

static bool write_pages(buffer *out, struct kernel *self, const runner *who) {
    ortet_usage usage;
    if (!ortet__usage_of(&usage, self, who))
        return false;
    uint64_t pages = usage.memory / PAGE;
    ortet__buffer_format(out, "%" PRIu64 " %" PRIu64 " 0 0 0 %" PRIu64 " 0\n", pages, pages, pages);
    return true;
}

static bool write_figures(buffer *out, struct kernel *self, const runner *who) {
    ortet_usage usage;
    uint64_t born = who->owner->usage.born, age = born ? clock_now() - born : 0, now = 0;
    if (!ortet__usage_of(&usage, self, who) || !ortet__gate_observe(self->gate, &age, sizeof age) ||
        ortet__read_clock(&now, self, false))
        return false;
    ortet__buffer_format(out, "%" PRIu32 " (", shown_pid(who));
    ortet__add_process_name(out, who);
    ortet__buffer_format(out, ") %c %" PRIu32 " %" PRIu32 " %d 0 -1 0 0 0 0 0",
                         *state_of(self, who), shown_parent(who), who->group, RESIDENT_PID);
    ortet__buffer_format(out,
                         " %" PRIu64 " 0 %" PRIu64 " 0 20 0 1 0 %" PRIu64 " %" PRIu64 " %" PRIu64
                         " %" PRIu64 " 0 0 0 0 0",
                         usage.cpu / TICK, usage.children_cpu / TICK, time_until(now, age) / TICK,
                         usage.memory, usage.memory / PAGE, UINT64_MAX);
    const signal_sets *signals = &who->owner->signals;
    const uint64_t sets[] = {signals->pending, signals->blocked, signals->ignored, signals->caught};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        ortet__buffer_format(out, " %" PRIu64, sets[i] & INT32_MAX);
    buffer_add_text(out, " 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n");
    return true;
}

static bool write_status(buffer *out, struct kernel *self, const runner *who) {
    static const char *const sizes[] = {"Peak", "Size", "HWM", "RSS", "Data"};
    ortet_usage usage;
    if (!ortet__usage_of(&usage, self, who))
        return false;
    buffer_add_text(out, "Name:\t");
    ortet__add_process_name(out, who);
    ortet__buffer_format(out,
                         "\nUmask:\t%04" PRIo32 "\nState:\t%s\nTgid:\t%" PRIu32 "\nPid:\t%" PRIu32
                         "\nPPid:\t%" PRIu32 "\nTracerPid:\t0\nUid:\t1000\t1000\t1000\t1000\n"
                         "Gid:\t1000\t1000\t1000\t1000\nGroups:\t1000 \n",
                         who->owner->umask, state_of(self, who), shown_pid(who), shown_pid(who),
                         shown_parent(who));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ortet__buffer_format(out, "Vm%s:\t%8" PRIu64 " kB\n", sizes[i], usage.memory / KIB);
    const signal_sets *signals = &who->owner->signals;
    ortet__buffer_format(out,
                         "VmSwap:\t       0 kB\nThreads:\t1\nSigPnd:\t%016" PRIx64
                         "\nSigBlk:\t%016" PRIx64 "\nSigIgn:\t%016" PRIx64 "\nSigCgt:\t%016" PRIx64
                         "\nCpus_allowed:\t1\nCpus_allowed_list:\t0\n",
                         signals->pending, signals->blocked, signals->ignored, signals->caught);
    return true;
}

const proc_file ortet__process_files[] = {
    {"", "cmdline", NULL, write_arguments},   {"", "comm", NULL, write_name},
    {"", "environ", NULL, write_environment}, {"", "mounts", NULL, write_mounts},
    {"", "stat", NULL, write_figures},        {"", "statm", NULL, write_pages},
    {"", "status", NULL, write_status},       {0}};
