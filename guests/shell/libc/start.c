/* The start and the end of a program, and its one thread. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libc.h"
#include "pthread_impl.h"
#include "system.h"

void __wasm_call_ctors(void);
int __main_argc_argv(int argc, char **argv);
void __stdio_exit(void);

struct pthread __main_thread = {.self = &__main_thread, .tid = 1, .locale = &libc.global_locale};

static char **read_list(int *count, int (*measure)(size_t *, size_t *),
                        int (*get)(char **, char *)) {
    size_t items = 0, bytes = 0;
    char **list = measure(&items, &bytes) ? NULL : malloc((items + 1) * sizeof *list + bytes);
    if (!list || get(list, (char *)(list + items + 1)))
        wasi_proc_exit(126);
    list[items] = NULL;
    *count = (int)items;
    return list;
}

void __start_libc(char *name, char **environment) {
    static size_t no_auxiliary_values[2];
    int count = 0;
    libc.auxv = no_auxiliary_values;
    libc.page_size = 4096;
    __environ = environment ?: read_list(&count, wasi_environ_sizes_get, wasi_environ_get);
    char *slash = strrchr(name, '/');
    __progname_full = name;
    __progname = slash ? slash + 1 : name;
    __wasm_call_ctors();
}

ORTET_EXPORT(_start) void _start(void) {
    int count = 0;
    char **args = read_list(&count, wasi_args_sizes_get, wasi_args_get);
    __start_libc(count ? args[0] : "", NULL);
    exit(__main_argc_argv(count, args));
}

_Noreturn void exit(int status) {
    /* A borrowed child's streams and exit handlers are still the parent's. */
    if (!__borrowed.intercept) {
        __funcs_on_exit();
        __stdio_exit();
    }
    _Exit(status);
}

int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                   void *(*run)(void *), void *restrict argument) {
    (void)thread, (void)attributes, (void)run, (void)argument;
    return EAGAIN;
}

int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...) {
    (void)run, (void)stack, (void)flags, (void)argument;
    return -ENOSYS;
}

void __synccall(void (*run)(void *), void *argument) {
    run(argument);
}

/* With one thread, no lock is ever contended. */
#define ALWAYS_SUCCEEDS(name, ...) \
    int name(__VA_ARGS__) {        \
        return 0;                  \
    }
#pragma clang diagnostic ignored "-Wc23-extensions"
ALWAYS_SUCCEEDS(pthread_mutex_init, pthread_mutex_t *, const pthread_mutexattr_t *)
ALWAYS_SUCCEEDS(pthread_mutex_lock, pthread_mutex_t *)
ALWAYS_SUCCEEDS(pthread_mutex_unlock, pthread_mutex_t *)
ALWAYS_SUCCEEDS(pthread_mutex_destroy, pthread_mutex_t *)
ALWAYS_SUCCEEDS(pthread_cond_init, pthread_cond_t *, const pthread_condattr_t *)
ALWAYS_SUCCEEDS(pthread_cond_signal, pthread_cond_t *)
ALWAYS_SUCCEEDS(pthread_cond_destroy, pthread_cond_t *)

/* Nothing could ever wake the caller. */
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *) {
    abort();
}

int pthread_join(pthread_t, void **) {
    return ESRCH;
}

enum { MOST_KEYS = 16 };
static const void *thread_values[MOST_KEYS];

int pthread_key_create(pthread_key_t *key, void (*)(void *)) {
    static pthread_key_t used;
    if (used == MOST_KEYS)
        return EAGAIN;
    *key = used++;
    return 0;
}

void *pthread_getspecific(pthread_key_t key) {
    return (void *)thread_values[key];
}

int pthread_setspecific(pthread_key_t key, const void *value) {
    thread_values[key] = value;
    return 0;
}
