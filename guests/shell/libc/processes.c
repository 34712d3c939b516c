/* System calls on processes, and what a process may ask about its user and machine. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <time.h>

#include "../../machine_abi.h"
#include "syscall.h"
#include "system.h"

enum { KERNEL_USAGE_SIZE = 18 * sizeof(long) };

static size_t list_size(char *const *list) {
    size_t size = 0;
    for (; list && *list; list++)
        size += strlen(*list) + 1;
    return size;
}

static char *append_list(char *to, char *const *list) {
    for (; list && *list; list++)
        to = stpcpy(to, *list) + 1;
    return to;
}

long __run_program(const char *path, char *const *args, char *const *env, bool spawn, pid_t group) {
    size_t args_size = list_size(args), env_size = list_size(env);
    char *lists = malloc(args_size + env_size + 1);
    if (!lists)
        return -ENOMEM;
    append_list(append_list(lists, args), env);
    ortet_command command = {.path = (uintptr_t)path,
                             .path_size = strlen(path),
                             .args = (uintptr_t)lists,
                             .args_size = args_size,
                             .env = (uintptr_t)lists + args_size,
                             .env_size = env_size};
    __signals_publish();
    long result = from_ortet(spawn ? ortet_spawn(&command, group) : ortet_exec(&command));
    free(lists);
    return result;
}

/* musl has no wait4 on this architecture, and calls this. */
long __emulate_wait4(int pid, int *status, int options, void *usage, int cancellable) {
    (void)cancellable;
    if (usage)
        memset(usage, 0, KERNEL_USAGE_SIZE);
    return __syscall(SYS_waitid, pid, status, options);
}

static long wait_for_child(int pid, int *status, int options) {
    int32_t found = 0;
    long result = from_ortet(ortet_waitpid(pid, &found, options));
    if (result > 0 && status)
        *status = found;
    return result;
}

_Static_assert(sizeof(struct rlimit) == sizeof(ortet_rlimit), "the host takes it as it is");

/* Linux's 32-bit form: user and system time in seconds and microseconds, and then the counts. */
static long report_usage(int who, long *out) {
    if (who != RUSAGE_SELF && who != RUSAGE_CHILDREN && who != RUSAGE_THREAD)
        return -EINVAL;
    ortet_usage used = {0};
    (void)ortet_get_usage(&used);
    uint64_t cpu = who == RUSAGE_CHILDREN ? used.children_cpu : used.cpu;
    memset(out, 0, KERNEL_USAGE_SIZE);
    out[0] = (long)(cpu / NANOSECONDS);
    out[1] = (long)(cpu % NANOSECONDS / 1000);
    out[4] = (long)((who == RUSAGE_CHILDREN ? used.children_memory : used.memory) >> 10);
    return 0;
}

static long report_times(struct tms *out) {
    enum { TICK = NANOSECONDS / 100 };
    ortet_usage used = {0};
    uint64_t now = 0;
    (void)ortet_get_usage(&used);
    wasi_clock_time_get(CLOCK_MONOTONIC, 1, &now);
    if (out)
        *out = (struct tms){.tms_utime = (clock_t)(used.cpu / TICK),
                            .tms_cutime = (clock_t)(used.children_cpu / TICK)};
    return (long)(now / TICK & INT32_MAX);
}

static long only_user(const long *ids, int count) {
    for (int i = 0; i < count; i++)
        if (ids[i] != -1 && ids[i] != USER_ID)
            return -EPERM;
    return 0;
}

static long machine_call(long number, const long *a) {
    switch (number) {
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
        return USER_ID;
    case SYS_getgroups:
        if (a[0] > 0)
            *(gid_t *)a[1] = USER_ID;
        return 1;
    case SYS_setuid:
    case SYS_setgid:
        return only_user(a, 1);
    case SYS_setresuid:
    case SYS_setresgid:
        return only_user(a, 3);
    case SYS_sethostname:
    case SYS_setgroups:
        return -EPERM;
    case SYS_uname: {
        struct utsname *out = memset((void *)a[0], 0, sizeof *out);
        strcpy(out->sysname, "Linux");
        strcpy(out->nodename, "sandbox");
        strcpy(out->release, "6.0.0-ortet");
        strcpy(out->version, "#1");
        strcpy(out->machine, "wasm32");
        return 0;
    }
    case SYS_sysinfo: /* sort sizes its buffer by this, and puts the rest into files */
        *(struct sysinfo *)a[0] =
            (struct sysinfo){.totalram = 256, .freeram = 32, .mem_unit = 1 << 20};
        return 0;
    case SYS_sched_getaffinity:
        *(char *)memset((void *)a[2], 0, a[1]) = 1;
        return a[1];
    case SYS_getrandom:
        return __from_wasi(wasi_random_get((void *)a[0], a[1])) ?: a[1];
    default:
        return NOT_MINE;
    }
}

/* There is no terminal, so a session is no more than a process group. */
static long leave_group(void) {
    long pid = ortet_process_id(0, ORTET_ID_PROCESS);
    return ortet_process_id(0, ORTET_ID_GROUP) == pid ? -EPERM : from_ortet(ortet_setpgid(0, 0)) ?: pid;
}

long __process_call(long number, const long *a) {
    switch (number) {
    case SYS_exit:
    case SYS_exit_group:
        wasi_proc_exit(a[0] & 255);
    case SYS_execve:
        return __run_program((char *)a[0], (char **)a[1], (char **)a[2], false, -1);
    case SYS_waitid: /* with the arguments of __emulate_wait4 */
        return wait_for_child(a[0], (int *)a[1], a[2]);
    case SYS_getpid:
        return ortet_process_id(0, ORTET_ID_PROCESS);
    case SYS_getppid:
        return ortet_process_id(0, ORTET_ID_PARENT);
    case SYS_getpgid:
        return from_ortet(ortet_process_id(a[0], ORTET_ID_GROUP));
    case SYS_setpgid:
        return from_ortet(ortet_setpgid(a[0], a[1]));
    case SYS_setsid:
        return leave_group();
    case SYS_kill:
        return from_ortet(ortet_kill(a[0], a[1]));
    case SYS_tkill:
        return from_ortet(ortet_kill(ortet_process_id(0, ORTET_ID_PROCESS), a[1]));
    case SYS_sched_yield:
        return __from_wasi(wasi_sched_yield());
    case SYS_getpriority: /* Linux's form of niceness 0 */
        return 20;
    case SYS_setpriority: /* processes take turns all the same */
        return 0;
    case SYS_prlimit64:
        return from_ortet(ortet_rlimit_swap(a[0], a[1], (void *)a[2], (void *)a[3]));
    case SYS_getrusage:
        return report_usage(a[0], (long *)a[1]);
    case SYS_times:
        return report_times((struct tms *)a[0]);
    default:
        return machine_call(number, a);
    }
}
