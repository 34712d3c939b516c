/* The host's access to the files of a sandbox or snapshot. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "sandbox/sandbox.h"
#include "vfs/glob.h"

/* One call's arguments. Each action returns an errno value. */
typedef struct file_call {
    vfs *files;
    vnode start;
    ortet_span path, data;
    bool recursive;
    ortet_file_info info;
    buffer found;
} file_call;

typedef int action(file_call *call);

ortet_files *ortet_sandbox_files(ortet_sandbox *box) {
    return box ? &box->files : NULL;
}

ortet_files *ortet_snapshot_files(ortet_snapshot *snapshot) {
    return snapshot ? &snapshot->files : NULL;
}

static ortet_status explain(int failure, const char *path, const vfs *files, ortet_error *err) {
    if (!failure || failure == ENOMEM)
        return failure ? FAIL_NOMEM(err) : ORTET_OK;
    ortet_span name = ortet__utf8_cut(ortet_text(path), 300);
    if (failure == ENOSPC)
        return FAIL(err, ORTET_LIMIT, "%.*s does not fit: the sandbox's disk limit is %s",
                    (int)name.length, name.data, ortet__size_text(files->own.limit).text);
    ortet__set_error(err, ORTET_FILE_ERROR, failure, "%.*s", (int)name.length, name.data);
    return ORTET_FILE_ERROR;
}

/* A guest may have removed the home folder. A change makes it again. */
static int perform(action *act, file_call *call, bool changes) {
    ortet_span home = ortet_text(HOME_FOLDER);
    int failure = 0;
    call->start = ROOT_VNODE;
    if (call->path.data[0] != '/')
        failure = changes ? ortet__vfs_make_folders(&call->start, call->files, ROOT_VNODE, home)
                          : ortet__vfs_find(&call->start, call->files, ROOT_VNODE, home, true);
    return failure ? failure : act(call);
}

/* Works on a copy, so that a failure changes nothing. */
static ortet_status change(ortet_sandbox *box, action *act, file_call *call, ortet_error *err) {
    if (box->current.asked)
        return FAIL(err, ORTET_BUSY, "files cannot be changed in the middle of a run");
    vfs *files = &box->machine.state.files, draft = ortet__vfs_share(files);
    draft.own.now = max_u64(draft.own.now, clock_read(CLOCK_REALTIME));
    call->files = &draft;
    int failure = perform(act, call, true);
    call->files = files;
    ortet__vfs_release(failure ? &draft : files);
    if (!failure) {
        *files = draft;
        ortet__history_clear(&box->past);
        box->past.has_gap = true;
    }
    return explain(failure, call->path.data, files, err);
}

static ortet_status apply(ortet_files *files, const char *path, action *act, file_call *call,
                          bool changes, ortet_error *err) {
    if (!files || !path)
        return FAIL(err, ORTET_INVALID, "the files or the path are NULL");
    call->path = ortet_text(path);
    if (files->snapshot) {
        call->files = &files->snapshot->saved->state.files;
        return explain(changes ? EROFS : perform(act, call, false), path, call->files, err);
    }
    ortet_sandbox *box = files->box;
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    call->files = &box->machine.state.files;
    status = ortet__settle(box, err);
    if (!status)
        status = changes ? change(box, act, call, err)
                         : explain(perform(act, call, false), path, call->files, err);
    ortet__leave(box);
    return status;
}

static int stat_file(file_call *call) {
    static const ortet_file_type types[] = {
        [INODE_FILE] = ORTET_REGULAR, [INODE_FOLDER] = ORTET_FOLDER, [INODE_DEVICE] = ORTET_DEVICE};
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, true);
    if (failure)
        return failure;
    const inode *file = vfs_inode(call->files, node);
    call->info = (ortet_file_info){types[file->type], file->mode, file->size, file->modified};
    return 0;
}

ortet_status ortet_files_stat(ortet_file_info *out, ortet_files *files, const char *path,
                              ortet_error *err) {
    file_call call = {0};
    ortet_error cause;
    ortet_status status = apply(files, path, stat_file, &call, false, &cause);
    *out = call.info;
    if (!status ||
        (status == ORTET_FILE_ERROR &&
         (cause.os_error == ENOENT || cause.os_error == ENOTDIR || cause.os_error == ELOOP)))
        return ORTET_OK;
    if (err)
        *err = cause;
    return status;
}

static int check_regular(const vfs *files, vnode node) {
    inode_type type = vfs_inode(files, node)->type;
    if (type == INODE_FILE)
        return 0;
    return type == INODE_FOLDER ? EISDIR : EINVAL;
}

static int read_file(file_call *call) {
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, true);
    if (!failure)
        failure = check_regular(call->files, node);
    if (failure)
        return failure;
    size_t size = vfs_inode(call->files, node)->size;
    char *to = ortet__buffer_extend(&call->found, size);
    if (!to)
        return ENOMEM;
    (void)ortet__tree_read(ortet__vfs_tree(call->files, node), node.number, 0, to, size);
    return 0;
}

ortet_status ortet_files_read(ortet_buffer *out, ortet_files *files, const char *path,
                              ortet_error *err) {
    *out = (ortet_buffer){0};
    file_call call = {0};
    ortet_status status = apply(files, path, read_file, &call, false, err);
    return status ? status : ortet__buffer_give(out, &call.found, err);
}

static int write_file(file_call *call) {
    const char *slash = strrchr(call->path.data, '/');
    ortet_span parent = {call->path.data, slash ? (size_t)(slash - call->path.data) + 1 : 0};
    vnode folder;
    place at;
    int failure = ortet__vfs_make_folders(&folder, call->files, call->start, parent);
    if (!failure)
        failure = ortet__vfs_resolve(&at, call->files, call->start, call->path, true);
    if (!failure && !at.node.number)
        failure = ortet__vfs_create(call->files, &at, INODE_FILE, 0644);
    if (!failure)
        failure = check_regular(call->files, at.node);
    if (!failure)
        failure = ortet__vfs_check_writable(call->files, at.node);
    if (!failure)
        failure = ortet__tree_resize(&call->files->own, at.node.number, 0);
    return failure ? failure : ortet__tree_write(&call->files->own, at.node.number, 0, call->data);
}

ortet_status ortet_files_write(ortet_files *files, const char *path, ortet_span data,
                               ortet_error *err) {
    if (data.length && !data.data)
        return FAIL(err, ORTET_INVALID, "the data has a length but is NULL");
    return apply(files, path, write_file, &(file_call){.data = data}, true, err);
}

static int make_folder(file_call *call) {
    vnode made;
    return ortet__vfs_make_folders(&made, call->files, call->start, call->path);
}

ortet_status ortet_files_mkdir(ortet_files *files, const char *path, ortet_error *err) {
    return apply(files, path, make_folder, &(file_call){0}, true, err);
}

static int remove_file(file_call *call) {
    place at;
    int failure = ortet__vfs_resolve(&at, call->files, call->start, call->path, false);
    if (failure || !at.node.number)
        return failure ? failure : ENOENT;
    bool is_folder = vfs_inode(call->files, at.node)->type == INODE_FOLDER;
    if (is_folder && call->recursive)
        failure = ortet__vfs_empty_folder(call->files, at.node);
    return failure ? failure : ortet__vfs_remove(call->files, &at, is_folder);
}

ortet_status ortet_files_remove(ortet_files *files, const char *path, bool recursive,
                                ortet_error *err) {
    return apply(files, path, remove_file, &(file_call){.recursive = recursive}, true, err);
}

static int list_folder(file_call *call) {
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, true);
    if (failure || vfs_inode(call->files, node)->type != INODE_FOLDER)
        return failure ? failure : ENOTDIR;
    const tree *holder = ortet__vfs_tree(call->files, node);
    ortet_span name;
    for (bool more = ortet__tree_next(holder, node.number, NULL, &name); more;
         more = ortet__tree_next(holder, node.number, &name, &name)) {
        ortet__buffer_add(&call->found, name.data, name.length);
        buffer_add_u8(&call->found, 0);
    }
    return 0;
}

static int glob_files(file_call *call) {
    return ortet__vfs_glob(&call->found, call->files, call->start, call->path);
}

/* A name need not be UTF-8. Its stray bytes become lone surrogates, as they do in Python. */
static void write_name(buffer *out, buffer *scratch, const char *name) {
    ortet__buffer_cut(scratch, 0);
    for (ortet_span rest = ortet_text(name); rest.length;) {
        size_t good = ortet__utf8_prefix(rest, false);
        ortet__buffer_add(scratch, rest.data, good);
        if (good < rest.length) {
            uint8_t byte = (uint8_t)rest.data[good++];
            ortet__buffer_add(scratch, (uint8_t[]){0xed, 0xb0 | byte >> 6, 0x80 | (byte & 0x3f)},
                              3);
        }
        rest = (ortet_span){rest.data + good, rest.length - good};
    }
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(scratch));
    out->failed |= scratch->failed;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* `act` leaves names that each end with NUL. They come back sorted, each once. */
static ortet_status collect(ortet_value **out, ortet_files *files, const char *path, action *act,
                            ortet_error *err) {
    *out = NULL;
    file_call call = {0};
    buffer index = {0}, list = {0}, scratch = {0};
    ortet_status status = apply(files, path, act, &call, false, err);
    for (size_t at = 0; !status && !call.found.failed && at < call.found.length;
         at += strlen(call.found.data + at) + 1)
        ortet__buffer_add(&index, (const void *)&(const char *){call.found.data + at},
                          sizeof(char *));
    const char **names = (const char **)(void *)index.data;
    size_t count = index.length / sizeof *names, distinct = 0;
    if (count)
        qsort((void *)names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        if (!distinct || strcmp(names[distinct - 1], names[i]) != 0)
            names[distinct++] = names[i];
    ortet__wire_head(&list, ORTET_WIRE_LIST, distinct);
    for (size_t i = 0; i < distinct; i++)
        write_name(&list, &scratch, names[i]);
    list.failed |= call.found.failed || index.failed;
    if (!status)
        status = ortet__wire_finish(out, &list, err);
    buffer *owned[] = {&call.found, &index, &list, &scratch};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        ortet__buffer_free(owned[i]);
    return status;
}

ortet_status ortet_files_list(ortet_value **out, ortet_files *files, const char *path,
                              ortet_error *err) {
    return collect(out, files, path, list_folder, err);
}

ortet_status ortet_files_glob(ortet_value **out, ortet_files *files, const char *pattern,
                              ortet_error *err) {
    return collect(out, files, pattern, glob_files, err);
}
