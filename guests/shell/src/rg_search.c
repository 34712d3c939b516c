/* Finds the lines of one file that match, and those around them. */
#include <err.h>
#include <errno.h>
#include <iconv.h>
#include <strings.h>

#include "rg.h"

counts totals;

static const span_list no_matches;

typedef struct scan {
    search file;
    bool prints, needs_all_matches;
    const char *done;    /* the lines before this have been dealt with */
    long long following; /* lines of context that are still due */
    span subject;
    span_list matches, all; /* of the latest lines; of a multiline search's whole text */
    size_t next;            /* in `all` */
} scan;

static const char *line_start(const char *at, const char *start) {
    const char *newline = memrchr(start, '\n', at - start);
    return newline ? newline + 1 : start;
}

static span without_newline(span line) {
    line.end -= line.end > line.start && line.end[-1] == '\n';
    line.end -= with.has_crlf && line.end > line.start && line.end[-1] == '\r';
    return line;
}

/* Matches that share or touch lines are taken together. */
static span next_block(scan *self) {
    span text = self->file.text, lines = {text.end, text.end};
    for (; self->next < self->all.count; self->next++) {
        span match = self->all.items[self->next];
        if (match.start == text.end && (text.start == text.end || text.end[-1] == '\n'))
            break;
        if (!self->matches.count)
            lines.start = line_start(match.start, text.start);
        else if (match.start >= lines.end && lines.end < text.end)
            break;
        lines.end = line_end(match.end - (match.end > match.start), text.end);
        APPEND(self->matches, match);
    }
    return lines;
}

/* The next lines from `at` that match, or none at the end of the text. */
static span next_match(scan *self, const char *at) {
    const char *end = self->file.text.end;
    self->matches.count = 0;
    if (with.is_multiline)
        return next_block(self);
    for (const char *found = NULL; at < end && (found = next_candidate((span){at, end})) < end;) {
        span line = {line_start(found, at), line_end(found, end)};
        self->subject = without_newline(line);
        find_matches(&self->matches, self->subject, !self->needs_all_matches);
        if (self->matches.count)
            return line;
        at = line.end;
    }
    return (span){end, end};
}

static void print_context(scan *self, const char *until, long long before) {
    const char *start = with.passes_all ? self->done : until;
    for (; before > 0 && start > self->done; before--)
        start = line_start(start - 1, self->done);
    while (self->done < until) {
        if (self->following-- <= 0 && self->done < start)
            self->done = start;
        span line = {self->done, line_end(self->done, until)};
        if (line.start < until)
            print_lines(&self->file, line, true, line, &no_matches);
        self->done = line.end;
    }
}

/* False once no more are wanted. */
static bool take(scan *self, span lines, const span_list *matches) {
    counts *found = &self->file.found;
    if (self->prints) {
        print_context(self, lines.start, with.before);
        print_lines(&self->file, lines, false, self->subject, matches);
    }
    self->done = lines.end;
    self->following = with.after;
    found->lines++;
    found->matches += matches->count;
    bool one_is_enough = with.is_quiet || with.mode == FILES_WITH || with.mode == FILES_WITHOUT;
    return found->lines < (unsigned long long)with.most_lines && (with.has_stats || !one_is_enough);
}

static void take_all(scan *self) {
    span text = self->file.text;
    start_scan();
    if (with.is_multiline && next_candidate(text) < text.end)
        find_matches(&self->all, self->subject = text, false);
    for (const char *at = text.start; at < text.end && with.most_lines;) {
        span lines = next_match(self, at);
        for (; with.inverts && at < lines.start; at = line_end(at, text.end))
            if (!take(self, (span){at, line_end(at, text.end)}, &no_matches))
                return;
        if (!with.inverts && lines.start < lines.end && !take(self, lines, &self->matches))
            return;
        at = lines.end;
    }
}

/* By --encoding or a byte order mark. The result lasts to the next call. */
static span as_utf8(span text) {
    static char *converted;
    size_t left = text.end - text.start, room = 3 * left;
    const char *encoding =
        with.encoding && strcmp(with.encoding, "auto") != 0 ? with.encoding : NULL;
    if (encoding && strcmp(encoding, "none") == 0)
        return text;
    if (left >= 3 && memcmp(text.start, "\xef\xbb\xbf", 3) == 0)
        return (span){text.start + 3, text.end};
    if (left >= 2 && (!memcmp(text.start, "\xff\xfe", 2) || !memcmp(text.start, "\xfe\xff", 2)))
        encoding = "UTF-16"; /* which reads the mark */
    else if (encoding && strcasecmp(encoding, "utf-16") == 0)
        encoding = "UTF-16LE";
    if (!encoding)
        return text;
    iconv_t codec = iconv_open("UTF-8", encoding);
    if (codec == (iconv_t)-1)
        errx(TROUBLE, "unknown encoding: %s", encoding);
    free(converted);
    char *from = (char *)text.start, *to = converted = malloc(room + 1) ?: (abort(), NULL);
    for (; iconv(codec, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG && room >= 3;
         from++, left--, room -= 3)
        to = mempcpy(to, "\xef\xbf\xbd", 3);
    iconv_close(codec);
    return (span){converted, to};
}

static void summarize(const search *file, const char *nul) {
    unsigned long long count = with.mode == COUNT_MATCHES ? file->found.matches : file->found.lines;
    if (with.mode == FILES_WITH || with.mode == FILES_WITHOUT) {
        if ((count > 0) == (with.mode == FILES_WITH))
            print_name(file->name, "\n");
    } else if (with.mode == COUNT_LINES || with.mode == COUNT_MATCHES) {
        if (with.names && (count || with.includes_zero))
            print_name(file->name, ":");
        if (count || with.includes_zero)
            printf("%llu\n", count);
    } else if (nul && count && with.mode == SHOW_LINES) {
        printf("%s%sbinary file matches (found \"\\0\" byte around offset %td)\n",
               with.names ? file->name : "", with.names ? ": " : "", nul - file->text.start);
    }
}

void search_text(const char *name, span text, bool was_named) {
    static scan self;
    text = as_utf8(text);
    self = (scan){.file = {name, text, .counted = text.start, .number = 1},
                  .done = text.start,
                  .matches = {self.matches.items, 0},
                  .all = {self.all.items, 0}};
    totals.files++;
    /* Most files have no match, and need no second pass for NULs. */
    start_scan();
    bool is_silent = !with.inverts && !with.passes_all && !with.includes_zero && !with.has_stats &&
                     with.mode != FILES_WITHOUT && with.mode != SHOW_JSON;
    if (is_silent && next_candidate(text) == text.end)
        return;
    const char *nul = with.is_text ? NULL : memchr(text.start, 0, text.end - text.start);
    if (nul && !was_named && !with.reads_binary)
        return;
    self.prints = !with.is_quiet && (with.mode == SHOW_JSON || (with.mode == SHOW_LINES && !nul));
    self.needs_all_matches = with.mode == COUNT_MATCHES || with.mode == SHOW_JSON ||
                             with.has_stats || with.only_matches || with.replacement ||
                             with.has_color || with.line_per_match || with.most_columns;
    take_all(&self);
    if (self.prints)
        print_context(&self, text.end, 0);
    counts *found = &self.file.found;
    found->files = 1;
    found->files_with_matches = (found->lines > 0) != (with.mode == FILES_WITHOUT);
    found->bytes = text.end - text.start;
    print_end(&self.file);
    if (!with.is_quiet)
        summarize(&self.file, nul);
    totals.matches += found->matches;
    totals.lines += found->lines;
    totals.files_with_matches += found->files_with_matches;
    totals.bytes += found->bytes;
    totals.printed += found->printed;
}
