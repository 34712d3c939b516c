/* Names in a project, and the map that is a project by itself. */
#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "base/value.h"
#include "check/project.h"

enum { MOST_SHOWN = 200 };

/* False if `path` climbs above where `out` starts. */
static bool add_steps(buffer *out, ortet_span path) {
    for (; path.length; (void)span_skip(&path, "/")) {
        ortet_span step = span_take_until(&path, "/");
        if (span_equals(step, "..")) {
            if (!out->length)
                return false;
            ortet__buffer_cut(out, folder_name(buffer_span(out)).length);
        } else if (step.length && !span_equals(step, ".")) {
            buffer_add_text(out, out->length ? "/" : "");
            ortet__buffer_add(out, step.data, step.length);
        }
    }
    return true;
}

static bool cut_folder(ortet_span *name, ortet_span folder) {
    while (span_drop_end(&folder, "/")) {
    }
    if (name->length < folder.length || memcmp(name->data, folder.data, folder.length) != 0 ||
        (name->length > folder.length && name->data[folder.length] != '/'))
        return false;
    (void)span_take(name, folder.length);
    return true;
}

bool ortet__project_clean(buffer *out, const project *self, ortet_span folder, ortet_span name) {
    ortet__buffer_cut(out, 0);
    if (!name.length || name.data[0] != '/')
        return add_steps(out, folder) && add_steps(out, name);
    /* A host's folder has two names: the real one, and the one that it was given by. */
    return self->has_root &&
           (cut_folder(&name, buffer_span(&self->root)) ||
            (self->given.root && cut_folder(&name, ortet_text(self->given.root)))) &&
           add_steps(out, name);
}

ortet_status ortet__project_name(buffer *out, const project *self, ortet_span name,
                                 const char *what, ortet_error *err) {
    ortet_span shown = ortet__utf8_cut(name, MOST_SHOWN);
    if (!name.length || memchr(name.data, 0, name.length) ||
        ortet__utf8_prefix(name, false) != name.length)
        return FAIL(err, ORTET_INVALID, "%s \"%.*s\" is empty, holds a NUL or is not UTF-8", what,
                    (int)shown.length, shown.data);
    buffer slashed = {0};
    for (size_t i = 0; i < name.length; i++)
        buffer_add_u8(&slashed, name.data[i] == '\\' ? '/' : (uint8_t)name.data[i]);
    bool has_drive = slashed.length > 2 && isalpha((uint8_t)name.data[0]) && name.data[1] == ':' &&
                     slashed.data[2] == '/';
    bool stays =
        !has_drive && ortet__project_clean(out, self, ortet_text(""), buffer_span(&slashed));
    if (FREE_BUFFERS(&slashed) || out->failed)
        return FAIL_NOMEM(err);
    return stays ? ORTET_OK
                 : FAIL(err, ORTET_INVALID,
                        "%s \"%.*s\" leaves the project's root; give a path relative to it", what,
                        (int)shown.length, shown.data);
}

static ortet_status write_file(ortet_files *to, const char *name, const ortet_value *contents,
                               ortet_error *err) {
    if ((contents->type != ORTET_STRING && contents->type != ORTET_BYTES) ||
        (contents->length && !contents->as.data))
        return FAIL(err, ORTET_INVALID, "the file \"%.200s\" must be a string or bytes", name);
    buffer path = {0};
    ortet__buffer_format(&path, PROJECT_ROOT "/%s", name);
    ortet_file_info found = {0};
    ortet_error cause = {0};
    ortet_status status =
        path.failed ? FAIL_NOMEM(&cause) : ortet_files_stat(&found, to, path.data, &cause);
    if (!status && !found.type)
        status = ortet_files_write(to, path.data, value_span(contents), &cause);
    ortet__buffer_free(&path);
    if (found.type || cause.os_error == ENOTDIR || cause.os_error == EEXIST)
        return FAIL(err, ORTET_INVALID,
                    "the file \"%.200s\" is given twice, or a name is both a file and a folder",
                    name);
    if (status == ORTET_FILE_ERROR)
        return FAIL(err, ORTET_INVALID, "the file \"%.200s\": %s", name, strerror(cause.os_error));
    return status ? FAIL(err, status, "%s", cause.message) : ORTET_OK;
}

ortet_status ortet__project_write(const project *self, ortet_files *to, ortet_error *err) {
    const ortet_value *map = self->given.map;
    if (map->type != ORTET_MAP || (map->length && !map->as.items))
        return FAIL(err, ORTET_INVALID, "a project's map must be a map from names to contents");
    buffer name = {0};
    ortet_status status = ortet_files_mkdir(to, PROJECT_ROOT, err);
    for (size_t i = 0; i < map->length && !status; i++) {
        const ortet_value *key = &map->as.items[2 * i];
        status = key->type == ORTET_STRING && key->as.data
                     ? ortet__project_name(&name, self, value_span(key), "the file", err)
                     : FAIL(err, ORTET_INVALID, "the name of a project's file must be a string");
        if (!status)
            status = write_file(to, buffer_span(&name).data, key + 1, err);
    }
    ortet__buffer_free(&name);
    return status;
}
