#include "base/lock.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"

/* fork() acts on the whole process, so this state cannot belong to a runtime. */
static pthread_once_t hooked = PTHREAD_ONCE_INIT;
static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static lock *all_locks;
static atomic_uint generation = 1;

void ortet__condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    (void)pthread_condattr_init(&attributes);
#ifndef __APPLE__
    (void)pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    (void)pthread_cond_init(condition, &attributes);
    (void)pthread_condattr_destroy(&attributes);
}

static void before_fork(void) {
    (void)pthread_mutex_lock(&registry);
    for (lock *each = all_locks; each; each = each->next)
        lock_take(each);
}

static void after_fork(void) {
    for (lock *each = all_locks; each; each = each->next)
        lock_release(each);
    (void)pthread_mutex_unlock(&registry);
}

static void after_fork_in_child(void) {
    generation++;
    /* A condition still counts the parent's waiters, and would wait for them. */
    for (lock *each = all_locks; each; each = each->next)
        ortet__condition_init(&each->changed);
    after_fork();
}

static void hook_fork(void) {
    (void)pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void ortet__lock_init(lock *self) {
    (void)pthread_once(&hooked, hook_fork);
    (void)pthread_mutex_init(&self->mutex, NULL);
    ortet__condition_init(&self->changed);
    (void)pthread_mutex_lock(&registry);
    self->previous = NULL;
    self->next = all_locks;
    if (all_locks)
        all_locks->previous = self;
    all_locks = self;
    (void)pthread_mutex_unlock(&registry);
}

void ortet__lock_destroy(lock *self) {
    (void)pthread_mutex_lock(&registry);
    *(self->previous ? &self->previous->next : &all_locks) = self->next;
    if (self->next)
        self->next->previous = self->previous;
    (void)pthread_mutex_unlock(&registry);
    (void)pthread_cond_destroy(&self->changed);
    (void)pthread_mutex_destroy(&self->mutex);
}

void ortet__lock_wait(lock *self, uint64_t deadline) {
    ortet__condition_wait(&self->changed, self, deadline);
}

void ortet__condition_wait(pthread_cond_t *condition, lock *held, uint64_t deadline) {
    if (deadline == NEVER) {
        (void)pthread_cond_wait(condition, &held->mutex);
        return;
    }
#ifdef __APPLE__
    deadline = time_add(clock_read(CLOCK_REALTIME), time_until(deadline, clock_now()));
#endif
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    (void)pthread_cond_timedwait(condition, &held->mutex, &until);
}

unsigned ortet__generation(void) {
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

int ortet__thread_start(pthread_t *thread, void *(*body)(void *), void *argument) {
    sigset_t blocked, before;
    (void)sigfillset(&blocked);
    /* A guest's trap arrives as one of these, and the kernel kills a thread that blocks it. */
    (void)sigdelset(&blocked, SIGSEGV);
    (void)sigdelset(&blocked, SIGBUS);
    (void)sigdelset(&blocked, SIGILL);
    (void)sigdelset(&blocked, SIGFPE);
    (void)pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, body, argument);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}
