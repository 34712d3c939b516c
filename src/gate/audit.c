/* The audit log: one line of JSON for each thing that befalls a call. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "gate/calls.h"

enum { MOST_LOGGED_BYTES = 64 << 10 };

static void add_time(buffer *line) {
    uint64_t now = clock_read(CLOCK_REALTIME);
    time_t seconds = (time_t)(now / SECOND);
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&seconds, &parts))
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    ortet__buffer_format(line, "{\"time\":\"%s.%06" PRIu64 "Z\"", text, now % SECOND / MICROSECOND);
}

static void add_text(buffer *line, const char *key, const buffer *text) {
    if (!text->length)
        return;
    ortet__buffer_format(line, ",\"%s\":", key);
    ortet__json_string(line, buffer_span(text));
}

static void add_arguments(buffer *line, const call_record *record) {
    size_t before = line->length;
    buffer_add_text(line, ",\"args\":");
    if (record->weight <= MOST_LOGGED_BYTES && !ortet__json_write(line, record->shown.args, NULL))
        return;
    ortet__buffer_cut(line, before);
    ortet__buffer_format(line, ",\"args_bytes\":%zu", record->weight);
}

int ortet__audit(const calls *self, const call_record *record, const char *event) {
    if (!ortet__authority_is_audited(self->granted))
        return 0;
    buffer line = {0};
    add_time(&line);
    ortet__buffer_format(&line,
                         ",\"sandbox\":\"%ld-%" PRIu64 "\",\"call\":%" PRIu32 ",\"event\":\"%s\"",
                         (long)getpid(), self->sandbox_number, record->shown.id, event);
    add_text(&line, "tool", &record->name);
    /* The line that allowed the call has them already. */
    if (!record->was_made)
        add_arguments(&line, record);
    add_text(&line, "step", &record->step);
    add_text(&line, "error_type", &record->error_type);
    add_text(&line, "error", &record->error_message);
    buffer_add_text(&line, "}\n");
    int failure = line.failed ? ENOMEM : ortet__authority_audit(self->granted, buffer_span(&line));
    ortet__buffer_free(&line);
    return failure;
}
