#include "packages/native.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"
#include "base/value.h"
#include "engine/scan.h"
#include "engine/side/module.h"
#include "runtime/load.h"
#include "vfs/resolve.h"

enum { MOST_NAMED = 3, MOST_SHOWN_BYTES = 80 };

bool ortet__is_native(ortet_span path) {
    ortet_span name = base_name(path);
    const char *versioned = memmem(name.data, name.length, ".so.", 4);
    return span_ends_with(name, ".so") || span_ends_with(name, ".pyd") ||
           span_ends_with(name, ".dylib") || span_ends_with(name, ".dll") ||
           (versioned && versioned + 4 < name.data + name.length && versioned[4] >= '0' &&
            versioned[4] <= '9');
}

bool ortet__is_wasm(ortet_span start) {
    return start.length >= 4 && !memcmp(start.data, WASM_HEADER, 4);
}

ortet_status ortet__guest_file(ortet_span *out, ortet_runtime *runtime, guest *python,
                               const char *path, ortet_error *err) {
    *out = ortet_text("");
    ortet_status status = ortet__guest_load(runtime, python, false, err);
    if (status || !python->loaded.files.bytes.length ||
        (status = ortet__archive_index(&python->loaded.files, err)))
        return status;
    vfs inside = {.own = *python->loaded.files.index};
    vnode found;
    if (!ortet__vfs_find(&found, &inside, ROOT_VNODE, ortet_text(path), true) &&
        vfs_inode(&inside, found)->borrowed)
        *out = (ortet_span){vfs_inode(&inside, found)->borrowed, vfs_inode(&inside, found)->size};
    return ORTET_OK;
}

/* ---- Names. */

static const ortet_value *listed(const native_files *self, const char *key) {
    const ortet_value *list = self->python ? ortet_value_get(self->python->manifest, key) : NULL;
    return list && value_is_list_of_strings(list) && list->length ? list : NULL;
}

/* Whether it ends with one of the patterns, which `before` and `after` surround. */
static bool matches(const ortet_value *patterns, const char *before, const char *after,
                    ortet_span name) {
    char text[MAX_NAME + 1], pattern[MAX_NAME];
    (void)snprintf(text, sizeof text, "%.*s", (int)min_u64(name.length, MAX_NAME), name.data);
    for (size_t i = 0; patterns && i < patterns->length; i++) {
        (void)snprintf(pattern, sizeof pattern, "*%s%s%s", before,
                       value_span(&patterns->as.items[i]).data, after);
        if (!fnmatch(pattern, text, FNM_CASEFOLD))
            return true;
    }
    return false;
}

static void add_advice(buffer *out, const native_files *self) {
    const ortet_value *tags = listed(self, "wheel_tags");
    buffer_add_text(out, "; a sandbox takes pure-Python wheels, whose names end in -none-any.whl");
    if (tags)
        ortet__buffer_format(out, ", and those built for %s", value_span(&tags->as.items[0]).data);
}

/* name-version-python-abi-platform.whl */
void ortet__check_wheel_name(buffer *out, const native_files *self, ortet_span file_name) {
    size_t dashes = 0;
    for (size_t i = 0; i < file_name.length; i++)
        dashes += file_name.data[i] == '-';
    if (dashes < 4 || !span_ends_with(file_name, ".whl") || span_ends_with(file_name, "-any.whl") ||
        matches(listed(self, "wheel_tags"), "-", ".whl", file_name))
        return;
    buffer_add_text(out, "it has native code for another platform or version of Python");
    add_advice(out, self);
}

/* ---- Each library by itself. */

static ortet_status examine(library **out, buffer *reason, native_files *self, const char *path,
                            ortet_span contents, ortet_error *err) {
    ortet_span name = base_name(ortet_text(path));
    const ortet_value *suffixes = listed(self, "extension_suffixes");
    ortet_error cause = {0};
    ortet_status status = ORTET_BAD_GUEST;
    if (!ortet__is_wasm(contents)) {
        buffer_add_text(reason, "it is built for another machine");
        add_advice(reason, self);
    } else if (!suffixes) {
        buffer_add_text(reason, "this runtime has no Python guest that loads native code");
    } else if (strstr(name.data, ".cpython-") && !matches(suffixes, "", "", name)) {
        buffer_add_text(reason, "it is built for another version of Python");
        add_advice(reason, self);
    } else if (++self->converted > ORTET_MAX_LIBRARIES) {
        ortet__buffer_format(reason, "the packages have more than %u native libraries",
                             ORTET_MAX_LIBRARIES);
    } else if ((status = ortet__library_add(out, self->runtime, contents, &cause))) {
        buffer_add_text(reason, cause.message);
    }
    return status && status != ORTET_BAD_GUEST ? FAIL(err, status, "%s", cause.message) : ORTET_OK;
}

ortet_status ortet__native_add(native_files *self, const char *path, const char *wheel,
                               ortet_span contents, ortet_error *err) {
    buffer reason = {0};
    native_file fresh = {.path = ortet__arena_copy(&self->texts, ortet_text(path)),
                         .wheel = ortet__arena_copy(&self->texts, ortet_text(wheel))};
    ortet_status status = examine(&fresh.found, &reason, self, path, contents, err);
    fresh.reason = ortet__arena_take(&self->texts, &reason);
    ortet__buffer_add(&self->all, &fresh, sizeof fresh);
    return !fresh.path || !fresh.wheel || !fresh.reason || self->all.failed ? FAIL_NOMEM(err)
                                                                            : status;
}

void ortet__native_drop(native_files *self, const char *top) {
    size_t kept = 0, length = strlen(top);
    EACH_ITEM (native_file, each, &self->all) {
        const char *rest = strncasecmp(each->path, top, length) ? "" : each->path + length;
        if (*rest != '/' && !starts_with(rest, ".libs/"))
            *ITEM_AT(native_file, &self->all, kept++) = *each;
    }
    ortet__buffer_cut(&self->all, kept * sizeof(native_file));
}

void ortet__native_free(native_files *self) {
    ortet__arena_free(&self->texts);
    ortet__buffer_free(&self->all);
}

/* ---- What they need of the guest, and of each other. */

/* Names are of any length, and keys are not. Files and symbols are told apart by the seed. */
enum { A_SYMBOL, A_FILE };

static bool offer(map_node **offered, ortet_span name, uint64_t kind) {
    return ortet__map_edit(offered, NUMBER_KEY(ortet__checksum(name.data, name.length, kind)), 0);
}

static bool is_offered(const map_node *offered, const char *name, uint64_t kind) {
    return ortet__map_find(offered, NUMBER_KEY(ortet__checksum(name, strlen(name), kind)));
}

static bool offer_all(map_node **offered, const native_files *self, ortet_span symbols) {
    bool has_room = true;
    while (symbols.length && has_room)
        has_room = offer(offered, span_take_line(&symbols), A_SYMBOL);
    EACH_ITEM (const native_file, each, &self->all) {
        if (!has_room || !each->found)
            continue;
        library_view view = library_view_of(buffer_span(&each->found->description));
        has_room = offer(offered, base_name(ortet_text(each->path)), A_FILE);
        for (uint32_t at = 0; at < view.is->exports && has_room; at++)
            has_room = offer(offered, ortet_text(view.names + view.exports[at].name), A_SYMBOL);
    }
    return has_room;
}

static bool is_extension(library_view view) {
    for (uint32_t i = 0; i < view.is->exports; i++)
        if (starts_with(view.names + view.exports[i].name, "PyInit"))
            return true;
    return false;
}

/* Most libraries name some function of libc that they never call, so one that is absent traps when
 * it is called. But Python's own are all in use, and so is what stands for JavaScript. */
static bool is_vital(const ortet_symbol *wanted, const char *name) {
    static const char *const starts[] = {"Py",      "_Py",      "invoke_", "emscripten_asm_const",
                                         "hiwire_", "pyproxy_", "Jsv",     "JsProxy"};
    if (wanted->is_weak || wanted->kind > ORTET_SYMBOL_DATA)
        return false;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(name, starts[i]))
            return true;
    return wanted->kind == ORTET_SYMBOL_DATA;
}

static void name_need(buffer *reason, size_t *count, const char *name) {
    if (++*count > MOST_NAMED)
        return;
    buffer_add_text(reason, *count > 1 ? ", " : "it needs ");
    ortet__add_repaired(reason, ortet__utf8_cut(ortet_text(name), MOST_SHOWN_BYTES));
}

static void check_needs(buffer *reason, library_view view, const map_node *offered) {
    size_t count = 0;
    for (uint32_t i = 0; i < view.is->needed; i++) {
        const char *name = base_name(ortet_text(view.names + view.needed[i].name)).data;
        if (!is_offered(offered, name, A_FILE) && !is_offered(offered, name, A_SYMBOL))
            name_need(reason, &count, name);
    }
    for (uint32_t i = 0; i < view.is->imports; i++) {
        const char *name = view.names + view.imports[i].name;
        if (is_vital(&view.imports[i], name) && !is_offered(offered, name, A_SYMBOL))
            name_need(reason, &count, name);
    }
    if (count > MOST_NAMED)
        ortet__buffer_format(reason, " and %zu more", count - MOST_NAMED);
    if (count)
        buffer_add_text(reason, ", which neither the sandbox's Python nor the packages have");
}

ortet_status ortet__native_check(native_files *self, ortet_error *err) {
    if (!self->converted)
        return ORTET_OK;
    ortet_span symbols;
    ortet_status status =
        ortet__guest_file(&symbols, self->runtime, self->python, SYMBOLS_FILE, err);
    if (status)
        return status;
    map_node *offered = NULL;
    bool has_room = offer_all(&offered, self, symbols);
    EACH_ITEM (native_file, each, &self->all) {
        if (!has_room || !each->found)
            continue;
        library_view view = library_view_of(buffer_span(&each->found->description));
        buffer reason = {0};
        if (is_extension(view))
            check_needs(&reason, view, offered);
        has_room = (each->reason = ortet__arena_take(&self->texts, &reason));
    }
    ortet__map_release(offered);
    return has_room ? ORTET_OK : FAIL_NOMEM(err);
}
