/* Handing the GIL between threads that make short calls of the library.
 *
 * A thread that finds the GIL taken sleeps, and waking it takes longer than a small run. So it
 * first waits awake for a moment, in case the holder is about to call the library again. */
#include "binding.h"

#include <stdatomic.h>
#include <time.h>

enum { MOST_WAIT_NS = 50000 };

/* Only hints. The first is set while the last thread to come back has not left again. */
static atomic_bool is_taken, has_waiter;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

PyThreadState *gil_release(void) {
    PyThreadState *thread = PyEval_SaveThread();
    atomic_store_explicit(&is_taken, false, memory_order_release);
    return thread;
}

void gil_take(PyThreadState *thread) {
    /* One waiter at most, or they would take the cores from the holder. */
    if (atomic_exchange(&is_taken, true) && !atomic_exchange(&has_waiter, true)) {
        for (int64_t end = now() + MOST_WAIT_NS; is_taken && now() < end;) {
#ifdef __x86_64__
            __builtin_ia32_pause();
#endif
        }
        is_taken = true;
        has_waiter = false;
    }
    PyEval_RestoreThread(thread);
}
