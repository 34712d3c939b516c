/* A result as JSON: whole, or cut down to what a model should read. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"

/* What a summary holds at most. Texts are counted in characters. */
enum {
    MOST_LISTED = 50,
    MOST_FORMS = 10,
    MOST_DEPTH = 50,
    MOST_HEX_DIGITS = 250,
    MOST_NAME = 300,
    MOST_MIME_TYPE = 100,
    LEAST_SHARE = 100, /* for each item of a list, beside its share of the list's room */
    MOST_PICTURE_BYTES = 3 << 20,
};

/* ---- Texts. */

/* Passes up to `*count` characters, and sets it to how many there were. A byte that is no UTF-8
 * counts as one. */
static ortet_span skip_characters(ortet_span text, size_t *count) {
    size_t passed = 0;
    for (; passed < *count && text.length; passed++) {
        size_t step = (uint8_t)*text.data < 0x80 ? 1 : ortet__utf8_step(text, true);
        step += !step;
        text = (ortet_span){text.data + step, text.length - step};
    }
    *count = passed;
    return text;
}

static size_t count_characters(ortet_span text, size_t most) {
    (void)skip_characters(text, &most);
    return most;
}

/* Returns how many characters it left out. */
static size_t add_shortened(buffer *out, ortet_span text, size_t most) {
    size_t length = text.length <= most ? 0 : count_characters(text, SIZE_MAX);
    if (length <= most) {
        ortet__buffer_add(out, text.data, text.length);
        return 0;
    }
    size_t half = most / 2, cut = length - 2 * half;
    ortet_span middle = skip_characters(text, &half), end = skip_characters(middle, &cut);
    ortet__buffer_add(out, text.data, text.length - middle.length);
    ortet__buffer_format(out, "\n[... %zu characters cut ...]\n", cut);
    ortet__buffer_add(out, end.data, end.length);
    return cut;
}

ortet_status ortet_shorten(ortet_buffer *out, size_t *cut, ortet_span text, size_t most,
                           ortet_error *err) {
    buffer shown = {0};
    size_t left_out = add_shortened(&shown, text, most);
    if (cut)
        *cut = left_out;
    return ortet__buffer_give(out, &shown, err);
}

/* ---- Parts of the object. Each `opening` is the JSON that goes before the part. */

typedef struct writer {
    buffer json;
    ortet_summary *summary; /* NULL for the whole result */
    size_t most;
    buffer notices; /* JSON strings, each after a comma */
    ortet_status status;
    ortet_error *err;
} writer;

/* A notice holds only our own words, so it needs no escapes. */
#define NOTICE(self, format, ...) \
    ortet__buffer_format(&(self)->notices, ",\"" format "\"", __VA_ARGS__)

static void add_plain(writer *self, const char *opening, const ortet_value *value) {
    buffer_add_text(&self->json, opening);
    if (!self->status)
        self->status = ortet__json_write(&self->json, value ? value : &(ortet_value){0}, self->err);
}

static void add_bool(writer *self, const char *opening, bool value) {
    add_plain(self, opening, &(ortet_value){ORTET_BOOL, .as.boolean = value});
}

/* It is null if it has no data. Returns whether it was cut. */
static bool add_text(writer *self, const char *opening, ortet_span text, const char *what,
                     size_t most) {
    buffer shown = {0};
    size_t cut = self->summary && text.data ? add_shortened(&shown, text, most) : 0;
    if (cut)
        NOTICE(self, "%s was cut: %zu of its %zu characters are left out", what, cut,
               cut + most / 2 * 2);
    buffer_add_text(&self->json, opening);
    if (text.data)
        ortet__json_string(&self->json, cut ? buffer_span(&shown) : text);
    else
        buffer_add_text(&self->json, "null");
    self->json.failed |= FREE_BUFFERS(&shown);
    return cut;
}

static ortet_span or_empty(ortet_span text) {
    return text.data ? text : ortet_text("");
}

static ortet_span or_null(const char *text) {
    return text ? ortet_text(text) : (ortet_span){0};
}

/* The cost follows `room` alone. */
static bool fits(const ortet_value *value, size_t room) {
    value_walk walk;
    for (ortet__walk_start(&walk, value); ortet__walk_next(&walk);) {
        const ortet_value *each = walk.value;
        size_t cost = walk.leaving ? 0 : 2;
        if (each->type == ORTET_STRING)
            cost += count_characters(value_span(each), room);
        else if (each->type == ORTET_BYTES)
            cost += each->length;
        bool is_long = each->type == ORTET_BIGINT && each->length > MOST_HEX_DIGITS;
        if (cost > room || is_long || walk.depth > MOST_DEPTH + 1)
            return false;
        room -= cost;
    }
    return true;
}

static void add_value(writer *self, const char *opening, const ortet_value *value, const char *what,
                      size_t most) {
    bool is_left_out = self->summary && value && !fits(value, most);
    if (is_left_out)
        NOTICE(self, "%s is too large or deep to send, and is null here", what);
    add_plain(self, opening, is_left_out ? NULL : value);
}

static size_t count_listed(writer *self, size_t count, const char *what, size_t most) {
    if (!self->summary || count <= most)
        return count;
    NOTICE(self, "only the first %zu of %zu %s are listed", most, count, what);
    return most;
}

const char *ortet_call_status_name(ortet_call_status status) {
    static const char *const names[] = {
        [ORTET_CALL_OPEN] = "open",     [ORTET_CALL_PENDING] = "pending", [ORTET_CALL_OK] = "ok",
        [ORTET_CALL_FAILED] = "failed", [ORTET_CALL_DENIED] = "denied",
    };
    return (size_t)status < COUNT_OF(names) && names[status] ? names[status] : "unknown";
}

static void add_calls(writer *self, const char *opening, ortet_calls calls, const char *what) {
    size_t count = count_listed(self, calls.count, what, MOST_LISTED);
    ortet__buffer_format(&self->json, "%s[", opening);
    for (size_t i = 0; i < count; i++) {
        const ortet_call *call = calls.items[i];
        size_t share = self->most / count + LEAST_SHARE;
        char args[48];
        (void)snprintf(args, sizeof args, "the arguments of call %" PRIu32, call->id);
        ortet__buffer_format(&self->json, "%s{\"id\":%" PRIu32, i ? "," : "", call->id);
        add_text(self, ",\"tool\":", ortet_text(call->tool), "a tool's name", MOST_NAME);
        add_value(self, ",\"args\":", call->args, args, share);
        ortet__buffer_format(&self->json, ",\"status\":\"%s\"",
                             ortet_call_status_name(call->status));
        if (!self->summary)
            add_text(self, ",\"error_type\":", or_null(call->error_type), NULL, 0);
        add_text(self, self->summary ? ",\"error\":" : ",\"error_message\":",
                 or_null(call->error_message), "a call's error", share);
        buffer_add_u8(&self->json, '}');
    }
    buffer_add_u8(&self->json, ']');
}

static void add_failure(writer *self, const ortet_failure *failure) {
    if (!failure) {
        add_plain(self, ",\"error\":", NULL);
        return;
    }
    ortet__buffer_format(&self->json, ",\"error\":{\"kind\":\"%s\"",
                         ortet_failure_name(failure->kind));
    add_text(self, ",\"type\":", or_empty(failure->type), "the error's type", MOST_NAME);
    add_text(self, ",\"message\":", or_empty(failure->message), "the error's message", self->most);
    add_text(self, ",\"traceback\":", or_empty(failure->traceback), "the traceback", self->most);
    ortet_value line = {ORTET_INT, .as.integer = failure->line};
    add_plain(self, ",\"line\":", failure->line ? &line : NULL);
    buffer_add_u8(&self->json, '}');
}

static void add_seconds(writer *self, const char *before, double seconds) {
    double shown = self->summary ? round(seconds * 1e6) / 1e6 : seconds;
    add_plain(self, before, &(ortet_value){ORTET_FLOAT, .as.real = shown});
}

static void add_stats(writer *self, const ortet_result *result) {
    const ortet_stats *stats = &result->stats;
    add_seconds(self, ",\"stats\":{\"duration\":", stats->duration);
    add_seconds(self, ",\"cpu\":", result->cpu);
    ortet__buffer_format(&self->json,
                         ",\"peak_memory\":%" PRIu64 ",\"tool_calls\":%" PRIu64 ",\"fuel\":%" PRIu64
                         "}",
                         stats->peak_memory, stats->tool_calls, stats->fuel);
}

/* ---- A summary's displays. */

const char *ortet_picture_type(ortet_span data) {
    static const char *const types[][2] = {
        {"image/png", "\x89PNG"}, {"image/jpeg", "\xff\xd8\xff"}, {"image/gif", "GIF8"}};
    for (size_t i = 0; i < COUNT_OF(types) && data.length <= MOST_PICTURE_BYTES; i++) {
        size_t length = strlen(types[i][1]);
        if (data.length >= length && !memcmp(data.data, types[i][1], length))
            return types[i][0];
    }
    return NULL;
}

static void add_form(writer *self, ortet_span type, const ortet_value *form, bool has_plain_text,
                     size_t share) {
    ortet_summary *summary = self->summary;
    ortet_span data = value_span(form);
    const char *picture = form->type == ORTET_BYTES ? ortet_picture_type(data) : NULL;
    ortet__json_string(&self->json, ortet__utf8_cut(type, MOST_MIME_TYPE));
    if (picture && span_equals(type, picture) &&
        summary->picture_count < COUNT_OF(summary->pictures)) {
        summary->pictures[summary->picture_count++] = data;
        ortet__buffer_format(&self->json, ":\"<image %zu of this result>\"",
                             summary->picture_count);
    } else if (form->type == ORTET_STRING && (!has_plain_text || span_equals(type, "text/plain"))) {
        add_text(self, ":", data, "a display", share);
    } else {
        ortet__buffer_format(&self->json, ":\"<%zu bytes, not sent>\"", data.length);
    }
}

static void add_displays(writer *self, const ortet_value *displays) {
    size_t count = count_listed(self, displays ? displays->length : 0, "displays", MOST_LISTED);
    buffer_add_text(&self->json, ",\"displays\":[");
    for (size_t i = 0; i < count; i++) {
        const ortet_value *display = &displays->as.items[i];
        if (!self->summary) {
            add_plain(self, i ? "," : "", display);
            continue;
        }
        bool has_plain_text = ortet_value_get(display, "text/plain");
        size_t forms = count_listed(self, display->length, "forms of a display", MOST_FORMS);
        buffer_add_text(&self->json, i ? ",{" : "{");
        for (size_t k = 0; k < forms; k++) {
            const ortet_value *pair = &display->as.items[2 * k];
            buffer_add_text(&self->json, k ? "," : "");
            add_form(self, value_span(pair), pair + 1, has_plain_text,
                     self->most / count + LEAST_SHARE);
        }
        buffer_add_u8(&self->json, '}');
    }
    buffer_add_u8(&self->json, ']');
}

static void add_changes(writer *self, const ortet_value *changes) {
    size_t count = count_listed(self, changes ? changes->length : 0, "changed files", MOST_LISTED);
    buffer_add_text(&self->json, ",\"changes\":[");
    for (size_t i = 0; i < count; i++) {
        const ortet_value *each = &changes->as.items[i];
        add_text(self, i ? ",{\"path\":" : "{\"path\":", value_text(each, "path"), "a path",
                 self->most / count + LEAST_SHARE);
        ortet__buffer_format(&self->json, ",\"kind\":\"%s\"}", value_text(each, "kind").data);
    }
    buffer_add_u8(&self->json, ']');
}

/* ---- The object. */

static void add_fields(writer *self, const ortet_result *result) {
    add_bool(self, "{\"ok\":", result->ok);
    add_value(self, ",\"value\":", result->value, "value", self->most);
    add_text(self, ",\"text\":", result->text, "text", self->most);
    bool is_cut = add_text(self, ",\"stdout\":", or_empty(result->out), "stdout", self->most);
    is_cut |= add_text(self, ",\"stderr\":", or_empty(result->err), "stderr", self->most);
    add_bool(self, ",\"truncated\":", result->truncated || is_cut);
    ortet__buffer_format(&self->json, ",\"exit_code\":%d", result->exit_code);
    add_failure(self, result->error);
    add_bool(self, ",\"rolled_back\":", result->rolled_back);
    add_displays(self, result->displays);
    add_changes(self, result->changes);
    add_calls(self, ",\"calls\":", result->calls, "calls");
    add_calls(self, ",\"denied\":", result->denied, "denied calls");
    add_calls(self, ",\"pending\":", result->pending, "pending calls");
    add_stats(self, result);
}

static ortet_status finish(ortet_buffer *out, writer *self) {
    buffer_add_u8(&self->json, '}');
    self->json.failed |= self->notices.failed;
    ortet_status status =
        self->status ? self->status : ortet__buffer_give(out, &self->json, self->err);
    FREE_BUFFERS(&self->json, &self->notices);
    return status;
}

ortet_status ortet_result_to_json(ortet_buffer *out, const ortet_result *result, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!result)
        return FAIL(err, ORTET_INVALID, "the result is NULL");
    writer self = {.err = err};
    add_fields(&self, result);
    return finish(out, &self);
}

ortet_status ortet_result_summarize(ortet_summary *out, const ortet_result *result, size_t most,
                                    ortet_error *err) {
    *out = (ortet_summary){0};
    if (!result)
        return FAIL(err, ORTET_INVALID, "the result is NULL");
    writer self = {.summary = out, .most = min_u64(most, SIZE_MAX / 2), .err = err};
    if (result->truncated)
        NOTICE(&self, "%s", "output past the sandbox's limit was dropped");
    if (result->rolled_back)
        NOTICE(&self, "%s", "the sandbox is back in its state before this run");
    add_fields(&self, result);
    ortet__buffer_format(&self.json, ",\"notices\":[%s]",
                         self.notices.length ? self.notices.data + 1 : "");
    return finish(&out->json, &self);
}
