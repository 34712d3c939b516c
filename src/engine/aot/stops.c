/* The two signals that take a thread out of precompiled code: a fault, and the watchdog's SIGURG.
 *
 * A handler acts only if the instruction is the guest's. It then changes where the thread goes on,
 * and returns, so the work is done outside it. That lets a fiber resume on another thread. */
#include "engine/aot/stops.h"

#include <unistd.h>

#include "engine/aot/fiber.h"

/* This model never allocates, which a signal handler must not. */
static _Thread_local struct {
    guest_thread shared;
    fiber *volatile running;
    volatile bool is_forwarding;
} here __attribute__((tls_model("initial-exec")));

/* Handlers belong to the process. The address of the second marks a signal as ours. */
static struct sigaction before_fault, before_urgent;

static fiber *interrupted_guest(const void *context) {
    fiber *self = here.running;
    if (!self)
        return NULL;
    const ortet_aot_module *module = self->user->code->aot;
    uintptr_t at = ortet__machine_instruction(context);
    return at >= (uintptr_t)module->code && at < (uintptr_t)module->code_end ? self : NULL;
}

static void end_out_of_bounds(void) {
    ortet__aot_host.trap(ORTET_AOT_OOB);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    const fiber *self = interrupted_guest(context);
    /* A guest's fault anywhere else means that it has escaped, and the process must not go on. */
    if (self && info->si_code > 0 &&
        (uintptr_t)info->si_addr - (uintptr_t)self->user->memory->memory <
            SLOT_CAPACITY + SLOT_GUARD)
        ortet__machine_divert(context, end_out_of_bounds);
    else
        ortet__signal_forward(&before_fault, number, info, context);
}

void ortet__aot_catch_faults(void) {
    struct sigaction ours = {.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    ours.sa_sigaction = on_fault;
    (void)sigemptyset(&ours.sa_mask);
    (void)sigaction(SIGSEGV, NULL, &before_fault);
    (void)sigaction(SIGSEGV, &ours, NULL);
}

uintptr_t ortet__on_preemption(void) {
    fiber *self = this_fiber();
    ortet__fiber_suspend(self);
    enter_guest(self);
    return self->stopped_at;
}

static void on_urgent(int number, siginfo_t *info, void *context) {
    if (info->si_code == SI_QUEUE && info->si_value.sival_ptr == &before_urgent) {
        fiber *self = interrupted_guest(context);
        if (self && *self->user->owner.attention) {
            self->stopped_at = ortet__machine_instruction(context);
            ortet__machine_preempt(context);
        }
    } else if (before_urgent.sa_handler != SIG_DFL && before_urgent.sa_handler != SIG_IGN &&
               !here.is_forwarding) {
        here.is_forwarding = true; /* that handler may have found this one, and chain to it */
        ortet__signal_forward(&before_urgent, number, info, context);
        here.is_forwarding = false;
    }
}

/* The host may have set its own handler at any time, so each signal is preceded by a look. */
static void catch_urgent(void) {
    struct sigaction current;
    if (!sigaction(SIGURG, NULL, &current) && current.sa_sigaction != on_urgent) {
        before_urgent = current;
        current.sa_sigaction = on_urgent;
        current.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
        (void)sigaction(SIGURG, &current, NULL);
    }
}

guest_thread *ortet__guest_thread(void) {
    here.shared.id = pthread_self();
    return &here.shared;
}

void ortet__thread_signal(guest_thread *self) {
    if (!self->is_in_guest)
        return;
    catch_urgent();
    self->was_signalled = true;
#ifdef __linux__
    (void)pthread_sigqueue(self->id, SIGURG, (union sigval){.sival_ptr = &before_urgent});
#endif
}

/* A signal that is still on its way arrives as any system call returns. */
void ortet__thread_settle(guest_thread *self) {
    if (self->was_signalled)
        (void)getppid();
    self->was_signalled = false;
}

/* Returns whether it was blocked. */
static bool mask_urgent(int how) {
    sigset_t urgent, before;
    (void)sigemptyset(&urgent);
    (void)sigaddset(&urgent, SIGURG);
    return !pthread_sigmask(how, &urgent, &before) && sigismember(&before, SIGURG);
}

/* Many hosts block every signal on their workers, where a guest must be stopped all the same. */
aot_turn ortet__thread_enter(fiber *self) {
    aot_turn began = {here.running, ortet__machine_segment((uintptr_t)self->user->memory->memory),
                      mask_urgent(SIG_UNBLOCK)};
    self->is_in_guest = &here.shared.is_in_guest;
    here.running = self;
    return began;
}

void ortet__thread_leave(aot_turn began) {
    atomic_store_explicit(&here.shared.is_in_guest, false, memory_order_relaxed);
    here.running = began.outer;
    if (began.was_blocked)
        (void)mask_urgent(SIG_BLOCK);
    (void)ortet__machine_segment(began.segment);
}
