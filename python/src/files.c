/* The methods on files that sandboxes, snapshots and instances share. The GIL is held throughout,
 * so these calls overlap with each other, a step or a close only inside a file source, where the
 * library refuses them. */
#include "binding.h"

ortet_files *enter_files(PyObject *owner, arena *memory) {
    if (PyErr_Occurred())
        return NULL;
    sandbox_object *sandbox = object_as(owner, &sandbox_class);
    if (sandbox)
        return sandbox_enter(sandbox, false) ? ortet_sandbox_files(sandbox->box) : NULL;
    ortet_snapshot *snapshot = snapshot_of(owner);
    return snapshot ? ortet_snapshot_files(snapshot) : instance_lend_files(owner, memory);
}

static METHOD(files_read) {
    const char *path = read_path(in, "path");
    ortet_files *files = enter_files(object, in->memory);
    ortet_buffer data;
    return files ? bytes_take(ortet_files_read(&data, files, path, err), &data, err) : NULL;
}

static METHOD(files_read_link) {
    const char *path = read_path(in, "path");
    ortet_files *files = enter_files(object, in->memory);
    ortet_buffer data;
    return files ? bytes_take(ortet_files_read_link(&data, files, path, err), &data, err) : NULL;
}

static METHOD(files_write) {
    const char *path = read_path(in, "path");
    ortet_span data = read_span(in, "a file's contents");
    ortet_files *files = enter_files(object, in->memory);
    return files ? none_or_raise(ortet_files_write(files, path, data, err), err) : NULL;
}

static METHOD(files_mkdir) {
    const char *path = read_path(in, "path");
    ortet_files *files = enter_files(object, in->memory);
    return files ? none_or_raise(ortet_files_mkdir(files, path, err), err) : NULL;
}

static METHOD(files_remove) {
    const char *path = read_path(in, "path");
    bool recursive = read_flag(in);
    ortet_files *files = enter_files(object, in->memory);
    return files ? none_or_raise(ortet_files_remove(files, path, recursive, err), err) : NULL;
}

/* None if there is nothing at the path. */
static METHOD(files_stat) {
    static const char *const kinds[] = {
        [ORTET_REGULAR] = "file", [ORTET_FOLDER] = "folder", [ORTET_DEVICE] = "device"};
    const char *path = read_path(in, "path");
    ortet_files *files = enter_files(object, in->memory);
    if (!files)
        return NULL;
    ortet_file_info info;
    ortet_status status = ortet_files_stat(&info, files, path, err);
    if (status != ORTET_OK || info.type == ORTET_ABSENT)
        return none_or_raise(status, err);
    return Py_BuildValue("sKId", kinds[info.type], (unsigned long long)info.length, info.mode,
                         (double)info.modified / 1e9);
}

/* The names in a folder, or if the flag is set those that match a pattern. */
static METHOD(files_list) {
    const char *path = read_path(in, "path");
    bool is_pattern = read_flag(in);
    ortet_files *files = enter_files(object, in->memory);
    if (!files)
        return NULL;
    ortet_value *names;
    ortet_status status =
        (is_pattern ? ortet_files_glob : ortet_files_list)(&names, files, path, err);
    return value_take(status, &names, err);
}

/* For these three, None means all the overlays. */

static METHOD(files_changes) {
    const char *path = read_optional_path(in, "path");
    bool only_ignored = read_flag(in);
    ortet_files *files = enter_files(object, in->memory);
    if (!files)
        return NULL;
    ortet_value *changes;
    ortet_status status =
        (only_ignored ? ortet_files_ignored : ortet_files_changes)(&changes, files, path, err);
    return value_take(status, &changes, err);
}

static METHOD(files_diff) {
    const char *path = read_optional_path(in, "path");
    unsigned flags = read_flag(in) ? ORTET_WITH_IGNORED : 0;
    ortet_files *files = enter_files(object, in->memory);
    ortet_buffer diff;
    return files ? bytes_take(ortet_files_diff_with(&diff, files, path, flags, err), &diff, err)
                 : NULL;
}

static METHOD(files_apply) {
    const char *path = read_optional_path(in, "path");
    unsigned flags = read_flag(in) ? ORTET_WITH_IGNORED : 0;
    flags |= read_flag(in) ? ORTET_WITH_GIT_CONFIG : 0;
    ortet_files *files = enter_files(object, in->memory);
    return files ? none_or_raise(ortet_files_apply_with(files, path, flags, err), err) : NULL;
}

/* Writes an archive, or adds one to the tree. */
static METHOD(files_archive) {
    const char *host_path = read_path(in, "host_path");
    const char *path = read_path(in, "path");
    ortet_archive_format format = read_flag(in) ? ORTET_AGENTFS : ORTET_TAR;
    bool is_import = read_flag(in);
    ortet_files *files = enter_files(object, in->memory);
    if (!files)
        return NULL;
    ortet_status status =
        (is_import ? ortet_files_import : ortet_files_export)(files, path, host_path, format, err);
    return none_or_raise(status, err);
}

static PyMethodDef files_methods[] = {
    {"read", files_read, METH_VARARGS, NULL},
    {"read_link", files_read_link, METH_VARARGS, NULL},
    {"write", files_write, METH_VARARGS, NULL},
    {"mkdir", files_mkdir, METH_VARARGS, NULL},
    {"remove", files_remove, METH_VARARGS, NULL},
    {"stat", files_stat, METH_VARARGS, NULL},
    {"list", files_list, METH_VARARGS, NULL},
    {"changes", files_changes, METH_VARARGS, NULL},
    {"diff", files_diff, METH_VARARGS, NULL},
    {"apply", files_apply, METH_VARARGS, NULL},
    {"archive", files_archive, METH_VARARGS, NULL},
    {0},
};

object_class files_class = {"ortet._core.FileOwner", sizeof(PyObject), .methods = files_methods};
