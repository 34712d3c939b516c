#include "base/diff.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/hash.h"

/* A search looks this many edits ahead and then settles for the best start, which keeps the cost in
 * step with the length. A diff with more edits is still right, but may not be the shortest. */
enum { HORIZON = 512, CONTEXT = 3, LINK_MODE = 0120000 };

typedef struct line {
    ortet_span text; /* with its newline, if it has one */
    uint32_t hash;
    bool is_changed;
} line;

typedef struct lines {
    line *each;
    size_t count;
} lines;

/* False for lack of memory. */
static bool split(lines *out, ortet_span text) {
    buffer list = {0};
    while (text.length && !list.failed) {
        const char *end = memchr(text.data, '\n', text.length);
        size_t length = end ? (size_t)(end - text.data) + 1 : text.length;
        line found = {{text.data, length}, (uint32_t)ortet__checksum(text.data, length, 0), false};
        ortet__buffer_add(&list, &found, sizeof found);
        text = (ortet_span){text.data + length, text.length - length};
    }
    *out = (lines){(void *)list.data, ITEM_COUNT(line, &list)};
    return !list.failed;
}

static bool is_same(const line *a, const line *b) {
    return a->hash == b->hash && !ortet__span_compare(a->text, b->text);
}

/* ---- Myers' greedy search. Cell (edits, added) holds how many old lines the best path has passed
 * that takes that many edits, of which that many add a line. */

typedef struct search {
    lines old, new; /* what is left of each */
    uint32_t *table;
} search;

#define UNREACHED UINT32_MAX

static uint32_t *cell(const search *self, size_t edits, size_t added) {
    return &self->table[edits * (edits + 1) / 2 + added];
}

/* Where the best path to a cell stands right after its last edit. */
static uint32_t after_edit(bool *adds, const search *self, size_t edits, size_t added) {
    uint32_t by_adding = added ? *cell(self, edits - 1, added - 1) : UNREACHED;
    uint32_t by_removing = added < edits ? *cell(self, edits - 1, added) : UNREACHED;
    if (by_adding != UNREACHED && by_adding + 2 * added - edits > self->new.count)
        by_adding = UNREACHED;
    by_removing = by_removing < self->old.count ? by_removing + 1 : UNREACHED;
    *adds = by_removing == UNREACHED || (by_adding != UNREACHED && by_adding >= by_removing);
    return *adds ? by_adding : by_removing;
}

static void mark_and_pass(search *self, size_t edits, size_t added) {
    size_t old_passed = *cell(self, edits, added), new_passed = old_passed + 2 * added - edits;
    for (; edits; edits--) {
        bool adds = false;
        size_t at = after_edit(&adds, self, edits, added);
        if (adds)
            self->new.each[at + 2 * added-- - edits - 1].is_changed = true;
        else
            self->old.each[at - 1].is_changed = true;
    }
    self->old = (lines){self->old.each + old_passed, self->old.count - old_passed};
    self->new = (lines){self->new.each + new_passed, self->new.count - new_passed};
}

static void advance(search *self) {
    size_t best_edits = 0, best_added = 0, best = 0, all = self->old.count + self->new.count;
    for (size_t edits = 0; edits <= HORIZON && best < all; edits++) {
        for (size_t added = 0; added <= edits; added++) {
            bool adds = false;
            uint32_t x = edits ? after_edit(&adds, self, edits, added) : 0;
            size_t y = x + 2 * added - edits;
            for (; x < self->old.count && y < self->new.count &&
                   is_same(&self->old.each[x], &self->new.each[y]);
                 x++)
                y++;
            *cell(self, edits, added) = x;
            if (x != UNREACHED && x + y > best) {
                best = x + y;
                best_edits = edits;
                best_added = added;
            }
        }
    }
    mark_and_pass(self, best_edits, best_added);
}

/* False for lack of memory. */
static bool mark_changes(lines old, lines new) {
    search self = {old, new, calloc((HORIZON + 1) * (HORIZON + 2) / 2, sizeof(uint32_t))};
    if (!self.table)
        return false;
    while (self.old.count && self.new.count)
        advance(&self);
    for (size_t i = 0; i < self.old.count; i++)
        self.old.each[i].is_changed = true;
    for (size_t i = 0; i < self.new.count; i++)
        self.new.each[i].is_changed = true;
    free(self.table);
    return true;
}

/* ---- Writing. */

static bool is_changed(lines all, size_t at) {
    return at < all.count && all.each[at].is_changed;
}

static void write_line(buffer *out, char sign, ortet_span text) {
    buffer_add_u8(out, (uint8_t)sign);
    ortet__buffer_add(out, text.data, text.length);
    if (text.data[text.length - 1] != '\n')
        buffer_add_text(out, "\n\\ No newline at end of file\n");
}

static void write_range(buffer *out, char sign, size_t from, size_t to) {
    if (to - from == 1)
        ortet__buffer_format(out, " %c%zu", sign, to);
    else
        ortet__buffer_format(out, " %c%zu,%zu", sign, to > from ? from + 1 : from, to - from);
}

typedef struct position {
    size_t old, new;
} position;

static void write_hunk(buffer *out, lines old, lines new, position at, position end) {
    buffer_add_text(out, "@@");
    write_range(out, '-', at.old, end.old);
    write_range(out, '+', at.new, end.new);
    buffer_add_text(out, " @@\n");
    while (at.old < end.old || at.new < end.new) {
        if (is_changed(old, at.old)) {
            write_line(out, '-', old.each[at.old++].text);
        } else if (is_changed(new, at.new)) {
            write_line(out, '+', new.each[at.new++].text);
        } else if (at.old < old.count) {
            write_line(out, ' ', old.each[at.old++].text);
            at.new++;
        }
    }
}

/* Moves past the lines that both have, and returns how many there were. */
static size_t pass_common(position *at, lines old, lines new) {
    size_t count = 0;
    for (; at->old < old.count && !is_changed(old, at->old) && !is_changed(new, at->new); count++)
        *at = (position){at->old + 1, at->new + 1};
    return count;
}

static void write_hunks(buffer *out, lines old, lines new) {
    position at = {0, 0};
    size_t common = pass_common(&at, old, new);
    while (at.old < old.count || at.new < new.count) {
        size_t lead = min_u64(common, CONTEXT);
        position start = {at.old - lead, at.new - lead};
        do {
            while (is_changed(old, at.old))
                at.old++;
            while (is_changed(new, at.new))
                at.new++;
            common = pass_common(&at, old, new);
        } while (common <= 2 * CONTEXT && (at.old < old.count || at.new < new.count));
        size_t unused = common - min_u64(common, CONTEXT);
        write_hunk(out, old, new, start, (position){at.old - unused, at.new - unused});
    }
}

static bool is_plain(char byte) {
    return byte > ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* A guest chooses the name, so whatever could pass for more than a name is quoted. */
static void write_name(buffer *out, const char *side, const char *name) {
    bool needs_quotes = false;
    for (const char *each = name; *each; each++)
        needs_quotes |= !is_plain(*each);
    ortet__buffer_format(out, "%s%s/", needs_quotes ? "\"" : "", side);
    for (; *name; name++) {
        if (is_plain(*name) || *name == ' ')
            buffer_add_u8(out, (uint8_t)*name);
        else
            ortet__buffer_format(out, "\\%03o", (uint8_t)*name);
    }
    buffer_add_text(out, needs_quotes ? "\"" : "");
}

static void write_side(buffer *out, const char *lead, const char *side, const char *name,
                       diff_side file) {
    buffer_add_text(out, lead);
    if (file.mode)
        write_name(out, side, name);
    else
        buffer_add_text(out, "/dev/null");
}

void ortet__blob_begin(SHA1_CTX *state, uint64_t size) {
    char head[32];
    int length = snprintf(head, sizeof head, "blob %" PRIu64, size);
    SHA1Init(state);
    SHA1Update(state, (const uint8_t *)head, (size_t)length + 1);
}

blob_id ortet__blob_end(SHA1_CTX *state) {
    digest sum = {{0}};
    blob_id id = {{0}};
    SHA1Final(sum.bytes, state);
    memcpy(id.text, ortet__digest_text(sum).text, sizeof id.text - 1);
    return id;
}

static blob_id id_of(diff_side file) {
    blob_id id = file.withheld;
    SHA1_CTX state;
    if (!file.mode) {
        memset(id.text, '0', sizeof id.text - 1);
    } else if (!*id.text) {
        ortet__blob_begin(&state, file.text.length);
        SHA1Update(&state, (const uint8_t *)file.text.data, file.text.length);
        id = ortet__blob_end(&state);
    }
    return id;
}

/* A line is a letter for its length, and up to 52 bytes in git's base 85. */
static void write_base85(buffer *out, const uint8_t *bytes, size_t count) {
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    enum { LINE = 52, FIRST_LETTER = 10 };
    for (size_t start = 0; start < count; start += LINE) {
        size_t length = min_u64(count - start, LINE);
        char *to = ortet__buffer_extend(out, 2 + (length + 3) / 4 * 5);
        if (!to)
            return;
        *to++ = digits[FIRST_LETTER + length - 1];
        for (size_t at = 0; at < length; at += 4, to += 5) {
            uint32_t group = 0;
            for (size_t i = at; i < at + 4; i++)
                group = group << 8 | (i < length ? bytes[start + i] : 0);
            for (size_t i = 5; i--; group /= 85)
                to[i] = digits[group % 85];
        }
        *to = '\n';
    }
}

static void write_binary(buffer *out, ortet_span contents) {
    uLongf length = compressBound(contents.length);
    Bytef *packed = malloc(length);
    ortet__buffer_format(out, "GIT binary patch\nliteral %zu\n", contents.length);
    if (packed && compress2(packed, &length, (const Bytef *)contents.data, contents.length,
                            Z_BEST_SPEED) == Z_OK)
        write_base85(out, packed, length);
    else
        out->failed = true;
    buffer_add_u8(out, '\n');
    free(packed);
}

static bool is_binary(diff_side file) {
    return *file.withheld.text || file.text.length > MOST_DIFF_TEXT ||
           memchr(file.text.data, 0, file.text.length);
}

static void write_file(buffer *out, const char *name, diff_side before, diff_side after) {
    bool is_same_text = *before.withheld.text ? !strcmp(before.withheld.text, id_of(after).text)
                                              : !ortet__span_compare(before.text, after.text);
    if (is_same_text && before.mode == after.mode)
        return;
    buffer_add_text(out, "diff --git ");
    write_name(out, "a", name);
    buffer_add_u8(out, ' ');
    write_name(out, "b", name);
    if (!before.mode || !after.mode)
        ortet__buffer_format(out, "\n%s file mode %o", after.mode ? "new" : "deleted",
                             before.mode | after.mode);
    else if (before.mode != after.mode)
        ortet__buffer_format(out, "\nold mode %o\nnew mode %o", before.mode, after.mode);
    buffer_add_u8(out, '\n');
    bool binary = !is_same_text && (is_binary(before) || is_binary(after));
    /* Without this line, patch takes the removal of an empty file for a reversed addition. */
    if (binary || (is_same_text && !after.mode))
        ortet__buffer_format(out, "index %s..%s\n", id_of(before).text, id_of(after).text);
    if (binary)
        write_binary(out, after.text);
    if (binary || is_same_text)
        return;
    write_side(out, "--- ", "a", name, before);
    write_side(out, "\n+++ ", "b", name, after);
    buffer_add_u8(out, '\n');
    lines old = {0}, new = {0};
    if (split(&old, before.text) && split(&new, after.text) && mark_changes(old, new))
        write_hunks(out, old, new);
    else
        out->failed = true;
    free(old.each);
    free(new.each);
}

void ortet__diff(buffer *out, const char *name, diff_side before, diff_side after) {
    diff_side nothing = {.text = {"", 0}};
    /* Only the header of a removal or an addition tells patch that a file is a link. */
    if (before.mode && after.mode && (before.mode == LINK_MODE || after.mode == LINK_MODE)) {
        write_file(out, name, before, nothing);
        before = nothing;
    }
    write_file(out, name, before, after);
}
