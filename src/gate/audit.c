/* The audit log: one line of JSON for each thing that befalls a call. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "gate/private.h"

enum { MOST_LOGGED_BYTES = 64 << 10 };

/* A call that is not made costs a guest nothing, so the lines about those have bounds for each run:
 * on their number, beyond that of its tool calls, and on the bytes of those that are not short. */
enum { SPARE_LINES = 1000, MOST_UNMADE_BYTES = 1 << 20, SHORT_LINE = 1024, SHORT_ERROR = 120 };

static void begin_line(buffer *line, const struct calls *self) {
    uint64_t now = clock_read(CLOCK_REALTIME);
    time_t seconds = (time_t)(now / SECOND);
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&seconds, &parts))
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    ortet__buffer_format(line, "{\"time\":\"%s.%06" PRIu64 "Z\"", text, now % SECOND / MICROSECOND);
    ortet__buffer_format(line, ",\"sandbox\":\"%ld-%" PRIu64 "\"", (long)getpid(),
                         self->sandbox_number);
}

static int end_line(buffer *line, const struct calls *self) {
    buffer_add_text(line, "}\n");
    int failure = line->failed ? ENOMEM : ortet__authority_audit(self->granted, buffer_span(line));
    ortet__buffer_free(line);
    return failure;
}

static void add_text(buffer *line, const char *key, ortet_span text) {
    if (!text.length)
        return;
    ortet__buffer_format(line, ",\"%s\":", key);
    ortet__json_string(line, text);
}

static void add_arguments(buffer *line, const call_record *record, bool is_brief) {
    size_t before = line->length;
    buffer_add_text(line, ",\"args\":");
    if (!is_brief && record->weight <= MOST_LOGGED_BYTES &&
        !ortet__json_write(line, record->shown.args, NULL))
        return;
    ortet__buffer_cut(line, before);
    ortet__buffer_format(line, ",\"args_bytes\":%zu", record->weight);
}

static void add_details(buffer *line, const call_record *record, bool is_brief) {
    ortet_span error = buffer_span(&record->error_message);
    /* The line that allowed the call has them already. */
    if (!record->was_made)
        add_arguments(line, record, is_brief);
    add_text(line, "step", buffer_span(&record->step));
    add_text(line, "error_type", buffer_span(&record->error_type));
    add_text(line, "error", is_brief ? ortet__utf8_cut(error, SHORT_ERROR) : error);
}

static size_t most_unmade_lines(const struct calls *self) {
    return (size_t)self->limits->tool_calls + SPARE_LINES;
}

int ortet__audit(struct calls *self, const call_record *record, const char *event) {
    if (!ortet__authority_is_audited(self->granted))
        return 0;
    call_table *table = &self->table;
    bool is_bounded = !record->was_made && strcmp(event, "allowed") != 0 &&
                      strcmp(event, "approved") != 0 && strcmp(event, "answered") != 0;
    if (is_bounded && table->unmade_lines++ >= most_unmade_lines(self))
        return 0;
    buffer line = {0};
    begin_line(&line, self);
    ortet__buffer_format(&line, ",\"call\":%" PRIu32 ",\"event\":\"%s\"", record->shown.id, event);
    add_text(&line, "tool", buffer_span(&record->name));
    size_t head = line.length;
    bool is_full = is_bounded && table->unmade_bytes > MOST_UNMADE_BYTES;
    add_details(&line, record, is_full && record->weight > SHORT_LINE);
    if (is_full && line.length > SHORT_LINE) {
        ortet__buffer_cut(&line, head);
        add_details(&line, record, true);
    } else if (is_bounded && line.length > SHORT_LINE) {
        table->unmade_bytes += line.length;
    }
    return end_line(&line, self);
}

void ortet__audit_omissions(const struct calls *self) {
    size_t lines = self->table.unmade_lines;
    if (!lines || lines <= most_unmade_lines(self))
        return;
    buffer line = {0};
    begin_line(&line, self);
    ortet__buffer_format(&line, ",\"event\":\"omitted\",\"lines\":%zu",
                         lines - most_unmade_lines(self));
    (void)end_line(&line, self);
}
