/* Handing the GIL between threads that make short calls of the library.
 *
 * A thread that finds the GIL taken sleeps, and waking it takes longer than a small run. So it
 * first waits awake for a moment, in case the holder is about to call the library again. Two
 * threads that fork and run JavaScript gain about a tenth. */
#include "binding.h"

#include <stdatomic.h>
#include <time.h>

#define MOST_WAIT 50e-6

/* Only hints. The first is set while the last thread to come back has not left again. */
static atomic_bool is_taken, has_waiter;

double monotonic_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

PyThreadState *gil_release(void) {
    PyThreadState *thread = PyEval_SaveThread();
    atomic_store_explicit(&is_taken, false, memory_order_release);
    return thread;
}

void gil_take(PyThreadState *thread) {
    /* One waiter at most, or they would take the cores from the holder. */
    if (atomic_exchange(&is_taken, true) && !atomic_exchange(&has_waiter, true)) {
        for (double end = monotonic_seconds() + MOST_WAIT; is_taken && monotonic_seconds() < end;) {
#ifdef __x86_64__
            __builtin_ia32_pause();
#endif
        }
        is_taken = true;
        has_waiter = false;
    }
    PyEval_RestoreThread(thread);
}
