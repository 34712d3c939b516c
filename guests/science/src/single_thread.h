/* The thread types that our C++ modules name, for a libc++ that has none. contourpy starts
 * no more threads than there are cores, counting its own, so with one core nothing ever waits. */
#ifndef ORTET_SINGLE_THREAD_H
#define ORTET_SINGLE_THREAD_H

#include <cstdlib>
#include <mutex>

namespace std {

struct mutex {
    void lock() {}
    void unlock() {}
};

struct recursive_mutex : mutex {};

struct condition_variable {
    void notify_all() {}
    template <class Lock> void wait(Lock &) {
        abort();
    }
};

struct thread {
    template <class... Arguments> explicit thread(Arguments &&...) {
        abort();
    }
    static unsigned hardware_concurrency() {
        return 1;
    }
    void join() {}
};

} // namespace std

#endif
