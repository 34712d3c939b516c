/* One run, joined to the program's own streams. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Seconds that the guest may run or wait before we look for Ctrl-C. */
static const double slice = 0.1;

static volatile sig_atomic_t ctrl_c;

static void note_ctrl_c(int number) {
    (void)number;
    ctrl_c = 1;
}

void outlive_ctrl_c(void) {
    catch_signal(SIGINT, note_ctrl_c, 0);
}

bool has_ctrl_c(void) {
    return ctrl_c;
}

bool take_ctrl_c(void) {
    bool came = ctrl_c;
    if (came)
        ctrl_c = 0;
    return came;
}

/* Ctrl-C empties a terminal's input, maybe after poll has seen some. Other programs share the
 * terminal's flags, so they are put back at once. */
static ssize_t read_at_once(char *to, size_t length) {
    int flags = isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_GETFL) : -1;
    if (flags >= 0)
        fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
    ssize_t got = read(STDIN_FILENO, to, length);
    int cause = errno;
    if (flags >= 0)
        fcntl(STDIN_FILENO, F_SETFL, flags);
    errno = cause;
    return got;
}

ortet_status read_input(bool *came, char *to, size_t *length, double wait) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    *came = false;
    if (poll(&input, 1, (int)(wait * 1000) + 1) <= 0)
        return ORTET_OK;
    ssize_t got = read_at_once(to, *length);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return ORTET_OK;
    if (got < 0 && errno != EBADF) {
        last_error = (ortet_error){.status = ORTET_SYSTEM, .os_error = errno};
        snprintf(last_error.message, sizeof last_error.message, "cannot read standard input: %s",
                 strerror(last_error.os_error));
        return last_error.status;
    }
    if (got > 0 && to[got - 1] == '\n' && isatty(STDIN_FILENO))
        output_note_echo();
    *length = got < 0 ? 0 : (size_t)got;
    *came = true;
    return ORTET_OK;
}

/* Standard input is read only when the guest asks, so a program that reads none leaves it alone. */
static ortet_status feed_input(ortet_sandbox *box, double wait) {
    static char chunk[1 << 16];
    size_t length = sizeof chunk;
    bool came;
    ortet_status status = read_input(&came, chunk, &length, wait);
    return came ? ortet_give_input(box, (ortet_span){chunk, length}, &last_error) : status;
}

ortet_status drive(ortet_result **out, ortet_sandbox *box, const ortet_request *request) {
    /* Starting may compile a guest, during which Ctrl-C just ends the program. */
    ortet_status status = ortet_start(box, request, &last_error);
    catch_signal(SIGINT, note_ctrl_c, (int)SA_RESETHAND); /* so a second one ends it too */
    for (bool was_over = false; status == ORTET_OK;) {
        bool is_over = output_is_over();
        if (take_ctrl_c() || is_over != was_over)
            ortet_interrupt(box);
        was_over = is_over;
        ortet_event event;
        if ((status = ortet_step(&event, box, slice, &last_error)) != ORTET_OK)
            break;
        switch (event.kind) {
        case ORTET_EVENT_DONE:
            *out = event.result;
            return ORTET_OK;
        case ORTET_EVENT_OUTPUT:
            output_write(event.stream, event.data);
            break;
        case ORTET_EVENT_INPUT:
            status = feed_input(box, event.wait < slice ? event.wait : slice);
            break;
        case ORTET_EVENT_SLEEP:
            ortet_sleep(box, event.wait < slice ? event.wait : slice);
            break;
        default: /* the slice is over; this sandbox has no tools that could be called */
            break;
        }
    }
    return status;
}

void report_failure(const ortet_result *result) {
    const ortet_failure *error = result->error;
    if (error && error->kind != ORTET_FAILED_EXIT &&
        !(error->kind == ORTET_FAILED_INTERRUPTED && output_is_over()))
        output_line(ORTET_STDERR, error->report);
}

bool report_dropped(const ortet_result *result, bool is_shown_whole) {
    if (result->displays_truncated)
        notice("a display past the limit on output was dropped; --output raises the limit");
    else if (result->truncated && !is_shown_whole)
        notice("output past %zu bytes was dropped; --output raises the limit",
               result->out.length + result->err.length);
    return result->displays_truncated || (result->truncated && !is_shown_whole);
}

int status_of_run(const ortet_result *result, bool is_json) {
    bool is_default = streams_all();
    /* The object says that it was cut, which is enough for whoever asked for that. */
    bool was_cut = (is_default || !is_json) && report_dropped(result, is_default && !is_json);
    if (!is_json)
        report_failure(result);
    return was_cut && is_default && !result->exit_code ? EXIT_FAULT : result->exit_code;
}
