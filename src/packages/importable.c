#include "packages/importable.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "packages/native.h"
#include "runtime/catalogue.h"

typedef enum module_kind { ABSENT, LEFT_OUT, OPAQUE, SOURCE, PACKAGE, NAMESPACE } module_kind;

typedef struct module {
    module_kind kind;
    uint64_t folder; /* of a package, its own; else the one that it lies in */
    uint64_t source;
} module;

typedef struct survey {
    const tree *files;
    ortet_span guest_modules;
    map_node *seen; /* sources, by inode, that are known to import or are in `pending` */
    buffer pending; /* of module */
    buffer text;
    /* Of the import that is being tried. */
    bool needs_left_out, needs_absent, changes_paths;
    bool lacks_memory;
} survey;

static bool is_name_letter(char letter) {
    return isalnum((uint8_t)letter) || letter == '_' || (uint8_t)letter > 127;
}

/* ---- Finding modules, as Python's FileFinder does. */

static inode_type type_of(const survey *self, uint64_t number) {
    return number ? ortet__tree_inode(self->files, number)->type : 0;
}

/* By the files whose names are `name`, a dot and more. */
static module find_file(const survey *self, uint64_t folder, ortet_span name) {
    char text[MAX_NAME + 2];
    int length =
        snprintf(text, sizeof text, "%.*s.", (int)min_u64(name.length, MAX_NAME), name.data);
    ortet_span start = {text, (size_t)length}, found = start;
    module best = {ABSENT, folder, 0};
    for (uint64_t each; (each = ortet__tree_next(self->files, folder, &found, &found)) &&
                        found.length > start.length && !memcmp(found.data, text, start.length);) {
        ortet_span suffix = {found.data + start.length, found.length - start.length};
        if (span_equals(suffix, "py") && type_of(self, each) == INODE_FILE)
            return (module){SOURCE, folder, each};
        if (span_equals(suffix, "py") || span_equals(suffix, "pyc") || span_ends_with(found, ".so"))
            best.kind = OPAQUE;
        else if (best.kind == ABSENT && span_ends_with(found, LEFT_OUT_SUFFIX))
            best.kind = LEFT_OUT;
    }
    return best;
}

static module find(const survey *self, uint64_t folder, ortet_span name) {
    uint64_t inner = name.length <= MAX_NAME ? ortet__tree_lookup(self->files, folder, name) : 0;
    if (type_of(self, inner) == INODE_LINK)
        return (module){OPAQUE, folder, 0};
    bool is_folder = type_of(self, inner) == INODE_FOLDER;
    module found = is_folder ? find_file(self, inner, ortet_text("__init__")) : (module){0};
    if (found.kind != ABSENT)
        return (module){found.kind == LEFT_OUT ? LEFT_OUT : PACKAGE, inner, found.source};
    found = find_file(self, folder, name);
    return found.kind == ABSENT && is_folder ? (module){NAMESPACE, inner, 0} : found;
}

static bool guest_has(const survey *self, ortet_span name) {
    for (ortet_span in = self->guest_modules; in.length;)
        if (!ortet__span_compare(span_take_line(&in), name))
            return true;
    return !self->guest_modules.length;
}

/* ---- Following imports. */

static void reach(survey *self, module found) {
    self->needs_left_out |= found.kind == LEFT_OUT;
    if (!found.source || ortet__map_find(self->seen, NUMBER_KEY(found.source)))
        return;
    self->lacks_memory |= !ortet__map_edit(&self->seen, NUMBER_KEY(found.source), 0);
    ortet__buffer_add(&self->pending, &found, sizeof found);
}

static ortet_span take_name(ortet_span *in) {
    size_t length = 0;
    span_skip_any(in, " \t");
    while (length < in->length && is_name_letter(in->data[length]))
        length++;
    return span_take(in, length);
}

/* Reaches each module along a dotted name. Returns the last one's folder if it is a package of
 * these; else 0. A name that is absent further down may be made as the package runs. */
static uint64_t follow(survey *self, ortet_span *in, uint64_t folder) {
    do {
        ortet_span name = take_name(in);
        module found = folder ? find(self, folder, name) : (module){0};
        self->needs_absent |=
            folder == ROOT_INODE && found.kind == ABSENT && !guest_has(self, name);
        reach(self, found);
        folder = found.kind == PACKAGE || found.kind == NAMESPACE ? found.folder : 0;
    } while (span_skip(in, "."));
    return folder;
}

static void follow_import(survey *self, ortet_span *in) {
    do {
        (void)follow(self, in, ROOT_INODE);
        if (span_equals(take_name(in), "as"))
            (void)take_name(in);
    } while (span_skip(in, ","));
}

/* `in` holds the rest of the file, since names in brackets go on over lines. */
static void follow_from(survey *self, ortet_span *in, uint64_t home) {
    span_skip_any(in, " \t");
    uint64_t folder = span_skip(in, ".") ? home : ROOT_INODE;
    while (span_skip(in, "."))
        folder = folder == ROOT_INODE ? folder : ortet__tree_inode(self->files, folder)->parent;
    ortet_span ahead = *in;
    if (!span_equals(take_name(&ahead), "import"))
        folder = follow(self, in, folder);
    if (!folder || !span_equals(take_name(in), "import"))
        return;
    span_skip_any(in, " \t");
    bool has_brackets = span_skip(in, "(");
    while (in->length && *in->data != (has_brackets ? ')' : '\n') &&
           (has_brackets || *in->data != '#')) {
        ortet_span name = take_name(in);
        if (span_equals(name, "as"))
            (void)take_name(in);
        else if (name.length)
            reach(self, find(self, folder, name));
        else if (has_brackets && span_skip(in, "#"))
            (void)span_take_line(in);
        else if (!span_skip(in, ",") &&
                 !(has_brackets && (span_skip(in, "\n") || span_skip(in, "\r"))))
            return;
    }
}

/* Takes the rest of a line. Returns the quote of a long string that is open after it, or 0. */
static char finish_line(ortet_span *in, char quote) {
    ortet_span line = span_take_line(in);
    for (size_t at = 0; at + 2 < line.length && (quote || line.data[at] != '#'); at++) {
        char letter = line.data[at];
        if ((quote ? letter == quote : letter == '"' || letter == '\'') &&
            line.data[at + 1] == letter && line.data[at + 2] == letter) {
            quote = quote ? 0 : letter;
            at += 2;
        }
    }
    return quote;
}

static void read_source(survey *self, module each) {
    ortet__buffer_cut(&self->text, 0);
    size_t size = ortet__tree_inode(self->files, each.source)->size;
    char *to = ortet__buffer_extend(&self->text, size);
    ortet_span text = {to ? to : "",
                       to ? ortet__tree_read(self->files, each.source, 0, to, size) : 0};
    char quote = 0;
    for (ortet_span in = text; in.length; quote = finish_line(&in, quote)) {
        ortet_span word = quote || !is_name_letter(*in.data) ? ortet_text("") : take_name(&in);
        if (span_equals(word, "import"))
            follow_import(self, &in);
        else if (span_equals(word, "from"))
            follow_from(self, &in, each.folder);
    }
    self->changes_paths |= span_holds(text, "sys.path.insert") ||
                           span_holds(text, "sys.path.extend") ||
                           span_holds(text, "sys.path.append") || span_holds(text, "sys.meta_path");
}

static bool imports(survey *self, module found) {
    map_node *before = map_share(self->seen);
    self->needs_left_out = self->needs_absent = self->changes_paths = false;
    reach(self, found);
    while (self->pending.length && !self->needs_left_out) {
        module next;
        ortet__buffer_pop(&self->pending, &next, sizeof next);
        read_source(self, next);
    }
    ortet__buffer_cut(&self->pending, 0);
    bool fails = self->needs_left_out || (self->needs_absent && !self->changes_paths);
    ortet__map_release(fails ? self->seen : before);
    self->seen = fails ? before : self->seen;
    return found.kind != ABSENT && !fails;
}

/* ---- The names at the top. */

/* Empty if no module could have it. */
static ortet_span stem_of(ortet_span file_name) {
    ortet_span in = file_name;
    ortet_span stem = take_name(&in);
    bool is_whole = stem.data == file_name.data && (!in.length || *in.data == '.');
    return is_whole && stem.length && !isdigit((uint8_t)*stem.data) ? stem : ortet_text("");
}

/* Any folder imports, but it is of use only if some module in it does. */
static bool holds_code(survey *self, uint64_t top) {
    buffer folders = {0};
    bool is_found = false;
    buffer_add_u64(&folders, top);
    for (size_t at = 0; at < folders.length && !is_found; at += sizeof top) {
        ortet_span name;
        memcpy(&top, folders.data + at, sizeof top);
        for (uint64_t each = ortet__tree_next(self->files, top, NULL, &name); each && !is_found;
             each = ortet__tree_next(self->files, top, &name, &name)) {
            module found = stem_of(name).length ? find(self, top, stem_of(name)) : (module){0};
            if (found.kind != NAMESPACE)
                is_found = imports(self, found);
            else if (found.folder == each)
                buffer_add_u64(&folders, each);
        }
    }
    self->lacks_memory |= FREE_BUFFERS(&folders);
    return is_found;
}

ortet_status ortet__importable(buffer *out, ortet_runtime *runtime, const tree *packages,
                               ortet_error *err) {
    survey self = {.files = packages};
    guest *python = NULL;
    if (ortet__guest_find(&python, runtime, "python", NULL))
        return ORTET_OK;
    ortet_status status =
        ortet__guest_file(&self.guest_modules, runtime, python, MODULES_FILE, err);
    ortet_span name, previous = ortet_text("");
    for (uint64_t each = ortet__tree_next(packages, ROOT_INODE, NULL, &name); each && !status;
         each = ortet__tree_next(packages, ROOT_INODE, &name, &name)) {
        ortet_span stem = stem_of(name);
        if (!stem.length || *stem.data == '_' || !ortet__span_compare(stem, previous))
            continue;
        previous = stem;
        module found = find(&self, ROOT_INODE, stem);
        if (found.kind == NAMESPACE ? holds_code(&self, found.folder) : imports(&self, found))
            buffer_add_terminated(out, stem);
    }
    if (!status && (self.lacks_memory || self.pending.failed || self.text.failed || out->failed))
        status = FAIL_NOMEM(err);
    ortet__map_release(self.seen);
    FREE_BUFFERS(&self.pending, &self.text);
    return status;
}
