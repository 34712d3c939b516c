/* Thread-local pointers. Python's threads take turns on one thread of WebAssembly, so they share
 * what C declares as _Thread_local. */
#ifndef ORTET_PER_THREAD_H
#define ORTET_PER_THREAD_H

#include <Python.h>

typedef struct per_thread {
    PyThreadState *thread;
    void *value;
    struct per_thread *next;
} per_thread;

/* The address is good until another thread runs: an entry that holds NULL is anyone's. */
static inline void **per_thread_value(per_thread **list) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    per_thread *unused = NULL;
    for (per_thread *each = *list; each; each = each->next) {
        if (each->thread == thread)
            return &each->value;
        unused = each->value ? unused : each;
    }
    if (!unused) {
        unused = (per_thread *)calloc(1, sizeof *unused);
        if (!unused)
            abort();
        unused->next = *list;
        *list = unused;
    }
    unused->thread = thread;
    return &unused->value;
}

#endif
