/* All that the program prints on a guest's behalf, and its own messages. */
#include "cli.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct sink {
    int fd;
    enum { UNKNOWN, PLAIN, TERMINAL } kind;
    int error;
    bool mid_line;
    unsigned char partial[4]; /* the start of a UTF-8 sequence, which the next chunk may complete */
    size_t partial_length;
    char pending[4096]; /* escaped text that is not written yet */
    size_t pending_length;
} sink;

static sink out = {.fd = STDOUT_FILENO}, errors = {.fd = STDERR_FILENO};

static void write_all(sink *to, const char *data, size_t length) {
    while (length > 0 && !to->error) {
        ssize_t written = write(to->fd, data, length);
        if (written >= 0) {
            data += written;
            length -= (size_t)written;
            continue;
        }
        if (errno == EAGAIN && poll(&(struct pollfd){.fd = to->fd, .events = POLLOUT}, 1, -1) >= 0)
            continue;
        /* A reader that takes nothing must not keep the program from ending. */
        if (errno != EINTR || has_ending())
            to->error = errno;
    }
}

static void flush(sink *to) {
    write_all(to, to->pending, to->pending_length);
    to->pending_length = 0;
}

static void put(sink *to, const void *data, size_t length) {
    if (length > sizeof to->pending - to->pending_length)
        flush(to);
    memcpy(to->pending + to->pending_length, data, length);
    to->pending_length += length;
}

/* JSON leaves DEL and the C1 controls as they are. Written as \u escapes they keep it valid. */
static void put_escape(sink *to, unsigned char code, bool as_character) {
    char escape[8];
    int length = snprintf(escape, sizeof escape, as_character ? "\\u%04x" : "\\x%02x", code);
    put(to, escape, (size_t)length);
}

static void escape_partial(sink *to) {
    for (size_t i = 0; i < to->partial_length; i++)
        put_escape(to, to->partial[i], false);
    to->partial_length = 0;
}

static bool continues_partial(const sink *to, unsigned char byte) {
    unsigned char lead = to->partial_length == 1 ? to->partial[0] : 0;
    unsigned lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80; /* not overlong */
    unsigned highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return to->partial_length > 0 && byte >= lowest && byte <= highest;
}

static void put_for_terminal(sink *to, unsigned char byte) {
    if (continues_partial(to, byte)) {
        unsigned char lead = to->partial[0];
        to->partial[to->partial_length++] = byte;
        if (to->partial_length < (lead >= 0xf0 ? 4u : lead >= 0xe0 ? 3u : 2u))
            return;
        if (lead == 0xc2 && byte < 0xa0)
            put_escape(to, byte, true);
        else
            put(to, to->partial, to->partial_length);
        to->partial_length = 0;
        return;
    }
    escape_partial(to);
    if (byte >= 0xc2 && byte <= 0xf4)
        to->partial[to->partial_length++] = byte;
    else if ((byte >= ' ' && byte < 0x7f) || byte == '\n' || byte == '\r' || byte == '\t')
        put(to, &byte, 1);
    else
        put_escape(to, byte, byte == 0x7f);
}

void output_write(ortet_stream stream, ortet_span data) {
    sink *to = stream == ORTET_STDERR ? &errors : &out;
    if (data.length == 0)
        return;
    if (to->kind == UNKNOWN)
        to->kind = isatty(to->fd) ? TERMINAL : PLAIN;
    to->mid_line = data.data[data.length - 1] != '\n';
    if (to->kind == PLAIN) {
        write_all(to, data.data, data.length);
        return;
    }
    for (size_t i = 0; i < data.length; i++)
        put_for_terminal(to, (unsigned char)data.data[i]);
    flush(to);
}

void output_line(ortet_stream stream, ortet_span text) {
    output_write(stream, text);
    if (text.length > 0 && text.data[text.length - 1] != '\n')
        output_write(stream, ortet_text("\n"));
}

void output_end_line(void) {
    if (out.mid_line)
        output_write(ORTET_STDOUT, ortet_text("\n"));
    if (errors.mid_line)
        output_write(ORTET_STDERR, ortet_text("\n"));
}

void output_note_echo(void) {
    out.mid_line &= out.kind != TERMINAL;
    errors.mid_line &= errors.kind != TERMINAL;
}

/* Whoever starts the program with a stream closed wants none of it. */
static bool has_failed(const sink *stream) {
    return stream->error && stream->error != EBADF;
}

bool output_is_over(void) {
    return has_ending() || has_failed(&out) || has_failed(&errors);
}

int output_finish(int status) {
    escape_partial(&out);
    flush(&out);
    escape_partial(&errors);
    flush(&errors);
    if (fflush(stdout) != 0)
        out.error = errno;
    take_ending();
    if (out.error)
        return fail(EXIT_FAULT, "cannot write the output: %s", strerror(out.error));
    return has_failed(&errors) ? EXIT_FAULT : status;
}

_Noreturn void out_of_memory(void) {
    fputs("ortet: out of memory\n", stderr);
    exit(EXIT_FAULT);
}

void *resize(void *block, size_t size) {
    void *resized = realloc(block, size ? size : 1);
    if (!resized)
        out_of_memory();
    return resized;
}

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format,
                                                               va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    return text;
}

char *format_new(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void output_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    output_write(ORTET_STDOUT, ortet_text(text));
    free(text);
}

/* Takes `message`. It may quote a guest or a file's name, so it is escaped like their output. */
static void print_message(char *message) {
    output_write(ORTET_STDERR, ortet_text(errors.mid_line ? "\nortet: " : "ortet: "));
    output_write(ORTET_STDERR, ortet_text(message));
    output_write(ORTET_STDERR, ortet_text("\n"));
    free(message);
}

void notice(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format_list(format, arguments));
    va_end(arguments);
}

int fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format_list(format, arguments));
    va_end(arguments);
    return status;
}

_Noreturn void quit(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format_list(format, arguments));
    va_end(arguments);
    end_program(status);
}

ortet_error last_error;

int told(ortet_status status) {
    int cause = last_error.os_error;
    bool wrong_path = cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == EACCES;
    bool wrong_call = wrong_path || status == ORTET_INVALID || status == ORTET_NO_GUEST ||
                      status == ORTET_LIMIT || status == ORTET_BAD_POLICY;
    return status ? fail(wrong_call ? EXIT_USAGE : EXIT_FAULT, "%s", last_error.message) : 0;
}

void must(ortet_status status) {
    if (status)
        end_program(told(status));
}
