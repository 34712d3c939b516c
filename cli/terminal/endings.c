/* Signals that would end the program before it has saved its work or said what went wrong. */
#include "cli.h"

#include <signal.h>

static volatile sig_atomic_t ending;

static void note_ending(int number) {
    if (!ending)
        ending = number;
}

static void do_nothing(int number) {
    (void)number;
}

void catch_signal(int number, void (*handler)(int), int flags) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_handler = handler, .sa_flags = flags};
        sigaction(number, &action, NULL);
    }
}

/* Caught and not ignored, which the programs that this one starts would inherit. */
void outlive_file_size_limit(void) {
    catch_signal(SIGXFSZ, do_nothing, SA_RESTART);
}

void put_off_endings(void) {
    catch_signal(SIGPIPE, note_ending, 0);
    catch_signal(SIGHUP, note_ending, 0);
    catch_signal(SIGTERM, note_ending, (int)SA_RESETHAND);
}

bool has_ending(void) {
    return ending;
}

void take_ending(void) {
    if (ending) {
        signal(ending, SIG_DFL);
        raise(ending);
    }
}
