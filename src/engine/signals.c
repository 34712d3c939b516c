/* Keeping wasmtime's signal handlers reachable.
 *
 * A guest's trap is a signal. If the host has replaced wasmtime's handler since, as Python's
 * faulthandler does when enabled or disabled, the next trap would kill the process. So each entry
 * into a guest looks, and covers a stranger with a dispatcher that sends the signal to wasmtime
 * inside a guest and to the stranger outside.
 *
 * A stranger may chain to the handler that it found, which may be a dispatcher. Each stranger
 * therefore gets a dispatcher of its own, and no chain can loop. */
#include <pthread.h>
#include <signal.h>

#include "engine/aot/aot.h"

#ifdef __linux__
static const int trap_signals[] = {SIGSEGV, SIGILL, SIGFPE};
#else
static const int trap_signals[] = {SIGSEGV, SIGILL, SIGFPE, SIGBUS};
#endif
enum { SIGNALS = COUNT_OF(trap_signals), LAYERS = 8 };

typedef void handler(int, siginfo_t *, void *);

/* Handlers belong to the process, so this state cannot belong to a runtime. */
static pthread_once_t remembered = PTHREAD_ONCE_INIT;
static lock guard;
static struct {
    struct sigaction wasmtime, strangers[LAYERS];
    size_t count;
} known[SIGNALS];

/* This model never allocates, which a signal handler must not. */
static _Thread_local volatile bool in_guest __attribute__((tls_model("initial-exec")));

void ortet__signal_forward(const struct sigaction *target, int number, siginfo_t *info,
                           void *context) {
    if (target->sa_handler == SIG_DFL || target->sa_handler == SIG_IGN) {
        (void)sigaction(number, target, NULL);
        (void)raise(number);
    } else if (target->sa_flags & SA_SIGINFO) {
        target->sa_sigaction(number, info, context);
    } else {
        target->sa_handler(number);
    }
}

static void dispatch(size_t layer, int number, siginfo_t *info, void *context) {
    size_t which = 0;
    while (which + 1 < SIGNALS && trap_signals[which] != number)
        which++;
    /* If the fault is not a trap after all, wasmtime passes it down its own chain. */
    ortet__signal_forward(in_guest ? &known[which].wasmtime : &known[which].strangers[layer],
                          number, info, context);
}

#define DISPATCHER(layer)                                                      \
    static void dispatch_##layer(int number, siginfo_t *info, void *context) { \
        dispatch(layer, number, info, context);                                \
    }
DISPATCHER(0)
DISPATCHER(1)
DISPATCHER(2)
DISPATCHER(3)
DISPATCHER(4)
DISPATCHER(5)
DISPATCHER(6)
DISPATCHER(7)
static handler *const dispatchers[LAYERS] = {dispatch_0, dispatch_1, dispatch_2, dispatch_3,
                                             dispatch_4, dispatch_5, dispatch_6, dispatch_7};

static void remember(void) {
    ortet__lock_init(&guard);
    ortet__aot_catch_faults(); /* which from here on counts as part of wasmtime's handler */
    for (size_t i = 0; i < SIGNALS; i++)
        (void)sigaction(trap_signals[i], NULL, &known[i].wasmtime);
}

void ortet__signals_remember(void) {
    (void)pthread_once(&remembered, remember);
}

static bool is_displaced(size_t which, struct sigaction *current) {
    if (sigaction(trap_signals[which], NULL, current) ||
        current->sa_sigaction == known[which].wasmtime.sa_sigaction)
        return false;
    for (size_t layer = 0; layer < LAYERS; layer++)
        if (current->sa_sigaction == dispatchers[layer])
            return false;
    return true;
}

static void cover(size_t which, const struct sigaction *stranger) {
    size_t layer = 0;
    while (layer < known[which].count &&
           known[which].strangers[layer].sa_sigaction != stranger->sa_sigaction)
        layer++;
    if (layer == known[which].count) {
        if (layer == LAYERS)
            layer--; /* past eight strangers, the newest takes the last one's place */
        known[which].strangers[layer] = *stranger;
        known[which].count = layer + 1;
    }
    struct sigaction ours = {.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    ours.sa_sigaction = dispatchers[layer];
    (void)sigemptyset(&ours.sa_mask);
    (void)sigaction(trap_signals[which], &ours, NULL);
}

void ortet__signals_enter(void) {
    for (size_t which = 0; which < SIGNALS; which++) {
        struct sigaction current;
        if (!is_displaced(which, &current))
            continue;
        lock_take(&guard);
        if (is_displaced(which, &current))
            cover(which, &current);
        lock_release(&guard);
    }
    in_guest = true;
}

void ortet__signals_assume(void) {
    in_guest = true;
}

void ortet__signals_leave(void) {
    in_guest = false;
}
