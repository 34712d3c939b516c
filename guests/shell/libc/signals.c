/* Signals. The host knows only which are ignored, caught and blocked; handlers run from here. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "ksigaction.h"
#include "system.h"

enum { SIGNALS = 64 };

static struct {
    bool known; /* what was inherited has been asked for */
    ortet_signal_state state;
    struct k_sigaction actions[SIGNALS]; /* of those that are caught */
} now, saved;

static ortet_signal_state published;
bool __signals_changed;

/* musl passes these to Linux as the way back from a handler. Here a handler just returns. */
void __restore(void) {}
weak_alias(__restore, __restore_rt);

static uint64_t bit(int signal) {
    return (uint64_t)1 << (signal - 1);
}

static uint64_t read_set(const void *set) {
    uint64_t bits = 0;
    memcpy(&bits, set, sizeof bits);
    return bits & ~(bit(SIGKILL) | bit(SIGSTOP));
}

static void learn_state(void) {
    if (!now.known) {
        ortet_signal_swap(NULL, &now.state);
        published = now.state;
        now.known = true;
    }
}

void __signals_publish(void) {
    __signals_changed = false;
    if (memcmp(&published, &now.state, sizeof published) != 0) {
        published = now.state;
        ortet_signal_swap(&published, NULL);
    }
}

bool __signals_expected(void) {
    return (now.state.caught & ~now.state.blocked & ~bit(SIGCHLD)) != 0;
}

static void run_handler(int signal, struct k_sigaction action) {
    uint64_t blocked = now.state.blocked;
    now.state.blocked |= read_set(action.mask) | (action.flags & SA_NODEFER ? 0 : bit(signal));
    if (action.flags & SA_RESETHAND)
        now.state.caught &= ~bit(signal);
    __signals_changed = true;
    if (action.flags & SA_SIGINFO) {
        siginfo_t details = {.si_signo = signal};
        ((void (*)(int, siginfo_t *, void *))(void *)action.handler)(signal, &details, NULL);
    } else {
        action.handler(signal);
    }
    now.state.blocked = blocked;
    __signals_changed = true;
}

bool __signals_deliver(void) {
    bool handled = false, restarts = true;
    int error = errno;
    /* What is pending is the parent's, and waits for it. */
    while (!__borrowed.intercept) {
        __signals_publish();
        int signal = ortet_signal_take();
        if (signal <= 0)
            break;
        handled = true;
        restarts &= (now.actions[signal - 1].flags & SA_RESTART) != 0;
        run_handler(signal, now.actions[signal - 1]);
    }
    errno = error;
    return handled && restarts;
}

void __poll_signals(void) {
    (void)__signals_deliver();
}

void __signals_save(void) {
    learn_state();
    saved = now;
}

void __signals_restore(void) {
    now = saved;
    __signals_changed = true;
}

static long set_action(int signal, const struct k_sigaction *to, struct k_sigaction *old) {
    if (signal < 1 || signal > SIGNALS || (to && (signal == SIGKILL || signal == SIGSTOP)))
        return -EINVAL;
    learn_state();
    if (old && (now.state.caught & bit(signal)))
        *old = now.actions[signal - 1];
    else if (old)
        *old = (struct k_sigaction){.handler = now.state.ignored & bit(signal) ? SIG_IGN : SIG_DFL};
    if (!to)
        return 0;
    now.state.ignored &= ~bit(signal);
    now.state.caught &= ~bit(signal);
    if (to->handler == SIG_IGN) {
        now.state.ignored |= bit(signal);
    } else if (to->handler != SIG_DFL) {
        now.state.caught |= bit(signal);
        now.actions[signal - 1] = *to;
    }
    __signals_changed = true;
    return 0;
}

static long set_mask(int how, const void *set, void *old) {
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return -EINVAL;
    learn_state();
    uint64_t before = now.state.blocked, given = set ? read_set(set) : 0;
    if (old)
        memcpy(old, &before, sizeof before);
    if (!set)
        return 0;
    now.state.blocked = how == SIG_BLOCK     ? before | given
                        : how == SIG_UNBLOCK ? before & ~given
                                             : given;
    __signals_changed = true;
    if (before & ~now.state.blocked)
        (void)__signals_deliver();
    return 0;
}

static long suspend(const void *set) {
    learn_state();
    uint64_t before = now.state.blocked;
    now.state.blocked = read_set(set);
    __signals_publish();
    ortet_pause();
    (void)__signals_deliver();
    now.state.blocked = before;
    __signals_changed = true;
    return -EINTR;
}

long __signal_call(long number, const long *args) {
    switch (number) {
    case SYS_rt_sigaction:
        return set_action(args[0], (void *)args[1], (void *)args[2]);
    case SYS_rt_sigprocmask:
        return set_mask(args[0], (void *)args[1], (void *)args[2]);
    case SYS_rt_sigsuspend:
        return suspend((void *)args[0]);
    default:
        return NOT_MINE;
    }
}
