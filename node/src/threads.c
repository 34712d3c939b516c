#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

/* More than the cores of a small machine, since compiling a guest holds a thread for long. */
enum { LEAST_THREADS = 4 };

/* For so many seconds, one thread that has nothing to do looks out for more. */
#define LINGERING 50e-6

/* It changes its core at most once in so many. */
#define BETWEEN_MOVES 500e-6

/* A thread that has lost its core for so long has given it to other work. On such a machine it is
 * quicker to sleep, so for a while no thread spins. */
#define CROWDED 0.001
#define CROWDED_FOR 0.05

static struct {
    pthread_mutex_t guard;
    pthread_cond_t roused;
    work *first, *last;
    atomic_bool has_work;
    long count, most, asleep;
    bool is_lingering;
    int watchers_core; /* of the last work that was watched; -1 if that took too long */
    double moved_at;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .watchers_core = -1};

double monotonic_seconds(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool spin_until(const atomic_bool *flag, double seconds) {
    static _Atomic double crowded_until;
    double began = monotonic_seconds(), now = began;
    while (now > crowded_until && !*flag && now < began + seconds) {
        (void)sched_yield(); /* The other thread may be on this very core. */
        now = monotonic_seconds();
    }
    if (now > began + CROWDED)
        crowded_until = now + CROWDED_FOR;
    return *flag;
}

/* The lock is held for moments, and a thread that slept on it would have to be woken. */
static void enter(void) {
    for (int tries = 0; tries < 100; tries++)
        if (!pthread_mutex_trylock(&pool.guard))
            return;
    (void)pthread_mutex_lock(&pool.guard);
}

static void leave(void) {
    (void)pthread_mutex_unlock(&pool.guard);
}

static void *serve(void *unused);

static void add_thread(void) {
    pthread_t thread;
    if (pool.count < pool.most && !pthread_create(&thread, NULL, serve, NULL)) {
        (void)pthread_detach(thread);
        pool.count++;
    }
}

/* Finds a thread for the first work. That one does the same for the next. */
static void rouse(void) {
    if (!pool.first || pool.is_lingering || (pool.first->is_watched && pool.asleep < pool.count))
        return;
    if (pool.asleep)
        (void)pthread_cond_signal(&pool.roused);
    else
        add_thread();
}

/* A watcher and its work take turns, so on one core neither spins and both find warm caches. The
 * thread is not left bound to it, since the library's own threads would inherit that. */
static void join_core(int core) {
    cpu_set_t allowed, one;
    if (core < 0 || core == sched_getcpu() || monotonic_seconds() < pool.moved_at + BETWEEN_MOVES ||
        sched_getaffinity(0, sizeof allowed, &allowed))
        return;
    CPU_ZERO(&one);
    CPU_SET((size_t)core, &one);
    if (!sched_setaffinity(0, sizeof one, &one))
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
    pool.moved_at = monotonic_seconds();
}

static work *next_work(void) {
    enter();
    if (!pool.first && !pool.is_lingering) {
        pool.is_lingering = true;
        int core = pool.watchers_core;
        leave();
        join_core(core);
        (void)spin_until(&pool.has_work, LINGERING);
        enter();
        pool.is_lingering = false;
    }
    while (!pool.first) {
        pool.asleep++;
        (void)pthread_cond_wait(&pool.roused, &pool.guard);
        pool.asleep--;
    }
    work *taken = pool.first;
    pool.first = taken->next;
    pool.has_work = pool.first != NULL;
    rouse();
    leave();
    return taken;
}

static void *serve(void *unused) {
    for (;;) {
        work *each = next_work();
        each->run(each);
    }
    return unused;
}

bool threads_start(void) {
    enter();
    if (!pool.count) {
        long cores = sysconf(_SC_NPROCESSORS_ONLN);
        pool.most = cores > LEAST_THREADS ? cores : LEAST_THREADS;
        add_thread();
    }
    bool has_one = pool.count > 0;
    leave();
    return has_one;
}

void threads_post(work *each) {
    each->next = NULL;
    enter();
    *(pool.first ? &pool.last->next : &pool.first) = each;
    pool.last = each;
    pool.has_work = true;
    if (each->is_watched)
        pool.watchers_core = sched_getcpu();
    rouse();
    leave();
}

void threads_insist(work *each) {
    enter();
    each->is_watched = false;
    pool.watchers_core = -1;
    rouse();
    leave();
}
