/* ripgrep's forms of output. */
#include "rg.h"

static const char *const NAME = "\33[0m\33[35m", *const NUMBER = "\33[0m\33[32m",
                         *const PLAIN = "\33[0m", *const MATCH = "\33[0m\33[1m\33[31m";

static wire_writer out;

static void add_span(span text) {
    wire_append(&out, text.start, text.end - text.start);
}

static void add_colored(const char *color, span text) {
    text_add(&out, with.has_color ? color : "");
    add_span(text);
    text_add(&out, with.has_color ? PLAIN : "");
}

static span span_of(const char *text) {
    return (span){text, strchr(text, '\0')};
}

static void add_number(const char *before, unsigned long long value) {
    char digits[24], *at = digits + sizeof digits;
    do
        *--at = (char)('0' + value % 10);
    while (value /= 10);
    text_add(&out, before);
    add_span((span){at, digits + sizeof digits});
}

static size_t send(void) {
    size_t length = out.length;
    (void)fwrite(text_end(&out), 1, length, stdout);
    if (with.flushes)
        (void)fflush(stdout);
    out.length = 0;
    return length;
}

static void add_name(const char *name, const char *after) {
    add_colored(NAME, span_of(name));
    wire_append(&out, with.ends_names_with_nul ? "" : after, 1);
}

void print_name(const char *name, const char *after) {
    add_name(name, after);
    send();
}

static unsigned long long number_at(search *self, const char *at) {
    for (; self->counted < at; self->counted++)
        self->number += *self->counted == '\n';
    return self->number;
}

/* ---- JSON. */

static void add_json_text(const char *before, span text) {
    const char *at = text.start;
    for (int length = 0; at < text.end && (length = mblen(at, text.end - at)) >= 0;)
        at += length ?: 1;
    wire_writer value = {0};
    wire_put_span(&value, at == text.end ? ORTET_WIRE_STRING : ORTET_WIRE_BYTES, text.start,
                  text.end - text.start);
    const uint8_t *item = (const uint8_t *)text_end(&value);
    text_add(&out, before);
    text_add(&out, at == text.end ? "{\"text\":" : "{\"bytes\":");
    json_write(&out, &item);
    text_add(&out, "}");
    free(value.data);
}

static void begin_message(const search *self, const char *type) {
    text_add(&out, "{\"type\":\"");
    text_add(&out, type);
    add_json_text("\",\"data\":{\"path\":", span_of(self->name));
}

static void add_duration(const char *before, double seconds) {
    char text[96];
    (void)snprintf(text, sizeof text, "%s{\"secs\":%d,\"nanos\":%d,\"human\":\"%.6fs\"}", before,
                   (int)seconds, (int)((seconds - (int)seconds) * 1e9), seconds);
    text_add(&out, text);
}

static void add_json_counts(const counts *found, double seconds) {
    add_duration(",\"stats\":{\"elapsed\":", seconds);
    add_number(",\"searches\":", found->files);
    add_number(",\"searches_with_match\":", found->files_with_matches);
    add_number(",\"bytes_searched\":", found->bytes);
    add_number(",\"bytes_printed\":", found->printed);
    add_number(",\"matched_lines\":", found->lines);
    add_number(",\"matches\":", found->matches);
    text_add(&out, "}}}\n");
}

static void add_json_lines(search *self, span lines, bool is_context, const span_list *matches) {
    if (!self->shown) {
        begin_message(self, "begin");
        text_add(&out, "}}\n");
    }
    begin_message(self, is_context ? "context" : "match");
    add_json_text(",\"lines\":", lines);
    add_number(",\"line_number\":", number_at(self, lines.start));
    add_number(",\"absolute_offset\":", lines.start - self->text.start);
    text_add(&out, ",\"submatches\":[");
    for (size_t i = 0; i < matches->count; i++) {
        add_json_text(i ? ",{\"match\":" : "{\"match\":", matches->items[i]);
        add_number(",\"start\":", matches->items[i].start - lines.start);
        add_number(",\"end\":", matches->items[i].end - lines.start);
        text_add(&out, "}");
    }
    text_add(&out, "]}}\n");
}

/* ---- Text. */

/* Lines as they are shown, which is after any replacement. */
typedef struct block {
    span text;
    const span_list *matches;
    const char *mark;
    unsigned long long number, offset; /* of its start */
} block;

static void add_field(const char *color, unsigned long long value, const char *mark) {
    add_number(with.has_color ? color : "", value);
    text_add(&out, with.has_color ? PLAIN : "");
    text_add(&out, mark);
}

static void add_highlighted(span text, const span_list *matches) {
    for (size_t i = 0; i < matches->count && with.has_color; i++) {
        span match = matches->items[i];
        match.start = match.start < text.start ? text.start : match.start;
        match.end = match.end > text.end ? text.end : match.end;
        if (match.start < match.end) {
            add_span((span){text.start, match.start});
            add_colored(MATCH, match);
            text.start = match.end;
        }
    }
    add_span(text);
}

static void add_line(const block *self, span line) {
    while (with.trims && line.start < line.end && strchr(" \t\v\f\r", *line.start))
        line.start++;
    bool is_long = with.most_columns && line.end - line.start > with.most_columns;
    line.end -= line.end > line.start && line.end[-1] == '\n';
    if (is_long && with.previews) {
        const char *end = line.start;
        for (long long left = with.most_columns; left > 0 && end < line.end; left--)
            for (end++; end < line.end && (*end & 0xc0) == 0x80;)
                end++;
        add_highlighted((span){line.start, end}, self->matches);
        text_add(&out, " [... omitted end of long line]");
    } else if (is_long) {
        text_add(&out, *self->mark == ':' ? "[Omitted long matching line]"
                                          : "[Omitted long context line]");
    } else {
        add_highlighted(line, self->matches);
    }
    text_add(&out, "\n");
}

/* Each line of `part`, after its fields. `match` is the one that they describe, or NULL. */
static void add_part(const search *file, const block *self, span part, const span *match) {
    unsigned long long number = self->number;
    const char *start = self->text.start;
    for (const char *end = NULL; (end = memchr(start, '\n', part.start - start)); start = end + 1)
        number++;
    const char *at = part.start;
    do {
        if (with.names && !with.has_headings)
            add_name(file->name, self->mark);
        if (with.numbers)
            add_field(NUMBER, number++, self->mark);
        if (with.columns && match)
            add_field(PLAIN, match->start - start + 1, self->mark);
        if (with.offsets)
            add_field(PLAIN, self->offset + (at - self->text.start), self->mark);
        add_line(self, (span){at, line_end(at, part.end)});
    } while ((at = line_end(at, part.end)) < part.end);
}

static void replace_matches(block *self, span subject) {
    static wire_writer text;
    static span_list moved;
    LIST(size_t) places = {0};
    const char *at = self->text.start;
    text.length = moved.count = 0;
    for (size_t i = 0; i < self->matches->count; i++) {
        span match = self->matches->items[i];
        wire_append(&text, at, match.start - at);
        APPEND(places, text.length);
        add_replacement(&text, subject, match);
        APPEND(places, text.length);
        at = match.end;
    }
    wire_append(&text, at, self->text.end - at);
    at = text_end(&text);
    for (size_t i = 0; i + 1 < places.count; i += 2)
        APPEND(moved, (span){at + places.items[i], at + places.items[i + 1]});
    free(places.items);
    self->text = (span){at, at + text.length};
    self->matches = &moved;
}

static void add_separator(const search *self, span lines) {
    static bool has_printed;
    bool starts_file = !self->shown, has_heading = starts_file && with.has_headings;
    if (has_heading && has_printed) {
        text_add(&out, "\n");
    } else if (has_printed && (with.before || with.after) && !with.no_separator &&
               self->shown != lines.start) {
        text_add(&out, with.separator);
        text_add(&out, "\n");
    }
    if (has_heading && with.names)
        add_name(self->name, "\n");
    has_printed = true;
}

static void add_text_lines(search *self, span lines, bool is_context, span subject,
                           const span_list *matches) {
    block shown = {lines, matches, is_context ? "-" : ":",
                   with.numbers ? number_at(self, lines.start) : 0, lines.start - self->text.start};
    add_separator(self, lines);
    if (with.replacement && matches->count)
        replace_matches(&shown, subject);
    const span *each = shown.matches->items, *end = each + shown.matches->count;
    if (each == end || !(with.only_matches || with.line_per_match))
        add_part(self, &shown, shown.text, each == end ? NULL : each);
    else
        for (; each < end; each++)
            add_part(self, &shown, with.only_matches ? *each : shown.text, each);
}

void print_lines(search *self, span lines, bool is_context, span subject,
                 const span_list *matches) {
    if (with.mode == SHOW_JSON)
        add_json_lines(self, lines, is_context, matches);
    else
        add_text_lines(self, lines, is_context, subject, matches);
    self->shown = lines.end;
    self->found.printed += send();
}

void print_end(search *self) {
    if (with.mode != SHOW_JSON || !self->shown)
        return;
    begin_message(self, "end");
    text_add(&out, ",\"binary_offset\":null");
    add_json_counts(&self->found, 0);
    send();
}

void print_totals(double seconds) {
    if (with.mode == SHOW_JSON) {
        add_duration("{\"type\":\"summary\",\"data\":{\"elapsed_total\":", seconds);
        add_json_counts(&totals, seconds);
        send();
    } else if (with.has_stats) {
        printf("\n%llu matches\n%llu matched lines\n%llu files contained matches\n"
               "%llu files searched\n%llu bytes printed\n%llu bytes searched\n"
               "%.6f seconds spent searching\n%.6f seconds\n",
               totals.matches, totals.lines, totals.files_with_matches, totals.files,
               totals.printed, totals.bytes, seconds, seconds);
    }
}
