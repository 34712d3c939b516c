/* The host's access to the files of a sandbox or snapshot. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "base/word_list.h"
#include "sandbox/files.h"
#include "sandbox/private.h"
#include "vfs/contents.h"
#include "vfs/glob.h"
#include "vfs/mirror.h"
#include "vfs/resolve.h"
#include "vfs/walk.h"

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
    failure = failure == EDQUOT ? ENOSPC : failure;
    const host_access *hosts = (const host_access *)files->line;
    buffer cause = {0};
    if (failure == ENODEV)
        ortet__explain_missing(&cause, hosts);
    else if (failure == EROFS && hosts->only_reads)
        buffer_add_text(&cause, "an import goes to the sandbox's own files or an overlay, where a "
                                "failure can be undone");
    else if (failure == E2BIG)
        ortet__buffer_format(&cause, "it takes more than %s of paths and links",
                             ortet__size_text(MOST_PATH_BYTES).text);
    ortet__set_error(err, ORTET_FILE_ERROR, cause.length ? 0 : failure, "%.*s%s%s",
                     (int)name.length, name.data, cause.length ? ": " : "",
                     buffer_span(&cause).data);
    if (err)
        err->os_error = failure;
    ortet__buffer_free(&cause);
    return ORTET_FILE_ERROR;
}

int ortet__blame(file_call *call, int failure, const char *folder, const char *name) {
    char path[MAX_PATH];
    if (!failure || call->status)
        return failure;
    (void)snprintf(path, sizeof path, "%s%s%s", folder, name && *name ? "/" : "", name ? name : "");
    call->status = explain(failure, path, call->files, call->err);
    return failure;
}

/* A guest may have removed the home folder. A change makes it again. */
static int find_start(file_call *call, file_use use) {
    ortet_span home = ortet_text(HOME_FOLDER);
    call->start = ROOT_VNODE;
    if (call->path.data[0] == '/')
        return 0;
    return use == FILES_READ ? ortet__vfs_find(&call->start, call->files, ROOT_VNODE, home, true)
                             : ortet__vfs_make_folders(&call->start, call->files, ROOT_VNODE, home);
}

/* The host's own calls are no part of a run, so they pass no event log. */
static ortet_status perform(vfs *draft, const struct settings *settings, file_action *act,
                            file_call *call, file_use use) {
    host_access hosts =
        ortet__host_access(settings->mounts, settings->packages, settings->limits.disk, NULL);
    hosts.only_reads = use == FILES_IMPORT;
    draft->line = &hosts.line;
    call->files = draft;
    int failure = act ? find_start(call, use) : EROFS;
    if (!failure)
        failure = act(call);
    if (!failure && use != FILES_READ)
        failure = ortet__vfs_sweep(draft, true);
    (void)ortet__blame(call, failure, call->path.data, NULL);
    if (call->status)
        ortet__buffer_free(&call->found);
    ortet__host_access_reset(&hosts);
    call->files = NULL;
    draft->line = NULL;
    return call->status;
}

/* `act` is NULL for a change, which is refused. */
static ortet_status look(const vfs *files, const struct settings *settings, file_action *act,
                         file_call *call) {
    vfs draft = ortet__vfs_share(files);
    ortet_status status = perform(&draft, settings, act, call, FILES_READ);
    ortet__vfs_release(&draft);
    return status;
}

static ortet_status look_and_note(ortet_sandbox *box, file_action *act, file_call *call) {
    vfs *files = &ortet__kernel_world(box->kernel)->files, draft = ortet__vfs_share(files);
    ortet_status status = perform(&draft, &box->settings, act, call, FILES_READ);
    baseline_map noted = draft.baselines;
    if (!status && !box->run.spec && noted.entries != files->baselines.entries) {
        recorder_of(box)->file_change(box);
        draft.baselines = files->baselines;
        files->baselines = noted;
        ortet__history_leave_gap(box);
    }
    ortet__vfs_release(&draft);
    return status;
}

/* A replay finds outdated versions by comparing the files before a record and after it, so a change
 * that leaves any is a record of its own. */
static void keep(ortet_sandbox *box, vfs draft) {
    world *state = ortet__kernel_world(box->kernel);
    bool outdates = ortet__world_has_outdated(state, &draft);
    if (outdates) {
        recorder_of(box)->flush(box);
        recorder_of(box)->file_change(box);
    }
    vfs before = state->files;
    state->files = draft;
    if (outdates) {
        /* The draft's files have no version left, so this allocates nothing. */
        (void)ortet__world_drop_outdated(state, &before);
        recorder_of(box)->flush(box);
    }
    ortet__vfs_release(&before);
    ortet__history_leave_gap(box);
}

/* Works on a copy, so that a failure changes nothing. */
static ortet_status change(ortet_sandbox *box, file_action *act, file_call *call, file_use use) {
    if (box->run.spec)
        return FAIL(call->err, ORTET_BUSY, "files cannot be changed in the middle of a run");
    recorder_of(box)->file_change(box);
    vfs *files = &ortet__kernel_world(box->kernel)->files, draft = ortet__vfs_share(files);
    draft.own.now = max_u64(draft.own.now, clock_read(CLOCK_REALTIME));
    ortet_status status = perform(&draft, &box->settings, act, call, use);
    draft.line = files->line;
    if (status)
        ortet__vfs_release(&draft);
    else
        keep(box, draft);
    return status;
}

ortet_status ortet__files_call(ortet_files *files, const char *path, file_action *act,
                               file_call *call, file_use use, ortet_error *err) {
    if (!files || !path)
        return FAIL(err, ORTET_INVALID, "the files or the path are NULL");
    call->path = ortet_text(path);
    call->err = err;
    const ortet_snapshot *snapshot = files->snapshot;
    if (snapshot)
        return look(&snapshot->saved->state.files, &snapshot->settings,
                    use < FILES_CHANGE ? act : NULL, call);
    ortet_sandbox *box = files->box;
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = ortet__settle(box, err);
    if (!status && use == FILES_FETCH)
        status = look_and_note(box, act, call);
    else if (!status)
        status = use == FILES_READ
                     ? look(&ortet__kernel_world(box->kernel)->files, &box->settings, act, call)
                     : change(box, act, call, use);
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
    ortet_status status = ortet__files_call(files, path, stat_file, &call, FILES_READ, &cause);
    *out = call.info;
    if (!status ||
        (status == ORTET_FILE_ERROR &&
         (cause.os_error == ENOENT || cause.os_error == ENOTDIR || cause.os_error == ELOOP)))
        return ORTET_OK;
    if (err)
        *err = cause;
    return status;
}

static int read_file(file_call *call) {
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, true);
    if (failure)
        return failure;
    inode_type type = vfs_inode(call->files, node)->type;
    if (type != INODE_FILE)
        return type == INODE_FOLDER ? EISDIR : EINVAL;
    return ortet__vfs_read_all(&call->found, call->files, node);
}

static int read_link(file_call *call) {
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, false);
    if (failure || vfs_inode(call->files, node)->type != INODE_LINK)
        return failure ? failure : EINVAL;
    return ortet__vfs_read_all(&call->found, call->files, node);
}

static ortet_status fetch(ortet_buffer *out, ortet_files *files, const char *path, file_action *act,
                          ortet_error *err) {
    *out = (ortet_buffer){0};
    file_call call = {0};
    ortet_status status = ortet__files_call(files, path, act, &call, FILES_FETCH, err);
    return status ? status : ortet__buffer_give(out, &call.found, err);
}

ortet_status ortet_files_read(ortet_buffer *out, ortet_files *files, const char *path,
                              ortet_error *err) {
    return fetch(out, files, path, read_file, err);
}

ortet_status ortet_files_read_link(ortet_buffer *out, ortet_files *files, const char *path,
                                   ortet_error *err) {
    return fetch(out, files, path, read_link, err);
}

static int write_file(file_call *call) {
    const char *slash = strrchr(call->path.data, '/');
    ortet_span parent = {call->path.data, slash ? (size_t)(slash - call->path.data) + 1 : 0};
    vnode folder;
    place at;
    int failure = ortet__vfs_make_folders(&folder, call->files, call->start, parent);
    if (!failure)
        failure = ortet__vfs_resolve(&at, call->files, call->start, call->path, true);
    return failure ? failure : ortet__vfs_put(call->files, &at, call->data);
}

ortet_status ortet_files_write(ortet_files *files, const char *path, ortet_span data,
                               ortet_error *err) {
    if (data.length && !data.data)
        return FAIL(err, ORTET_INVALID, "the data has a length but is NULL");
    return ortet__files_call(files, path, write_file, &(file_call){.data = data}, FILES_CHANGE,
                             err);
}

static int make_folder(file_call *call) {
    vnode made;
    return ortet__vfs_make_folders(&made, call->files, call->start, call->path);
}

ortet_status ortet_files_mkdir(ortet_files *files, const char *path, ortet_error *err) {
    return ortet__files_call(files, path, make_folder, &(file_call){0}, FILES_CHANGE, err);
}

static int remove_file(file_call *call) {
    place at;
    int failure = ortet__vfs_resolve(&at, call->files, call->start, call->path, false);
    if (failure || !at.node.number)
        return failure ? failure : ENOENT;
    bool is_folder = vfs_inode(call->files, at.node)->type == INODE_FOLDER;
    /* A mount cannot be removed, which must be known before the host's files are. */
    if (is_folder && call->recursive)
        failure = ortet__vfs_check_movable(call->files, &at);
    if (is_folder && call->recursive && !failure)
        failure = ortet__vfs_empty_folder(call->files, at.node);
    return failure ? failure : ortet__vfs_remove(call->files, &at, is_folder);
}

ortet_status ortet_files_remove(ortet_files *files, const char *path, bool recursive,
                                ortet_error *err) {
    return ortet__files_call(files, path, remove_file, &(file_call){.recursive = recursive},
                             FILES_CHANGE, err);
}

static int list_folder(file_call *call) {
    vnode node;
    int failure = ortet__vfs_find(&node, call->files, call->start, call->path, true);
    if (failure || vfs_inode(call->files, node)->type != INODE_FOLDER)
        return failure ? failure : ENOTDIR;
    folder_entry entry;
    ortet_span name;
    for (const ortet_span *after = NULL;; after = &name) {
        failure = ortet__vfs_next(&entry, call->files, node, after);
        if (failure || !entry.identity)
            return failure;
        name = entry_name(&entry);
        ortet__buffer_add(&call->found, entry.name, entry.name_length + 1);
    }
}

static int glob_files(file_call *call) {
    return ortet__vfs_glob(&call->found, call->files, call->start, call->path);
}

/* A name need not be UTF-8: its stray bytes become lone surrogates, as they do in Python. */
static void wire_name(buffer *out, ortet_span name) {
    buffer text = {0};
    for (ortet_span rest = name; rest.length;) {
        size_t good = ortet__utf8_prefix(rest, false);
        ortet__buffer_add(&text, rest.data, good);
        if (good < rest.length) {
            uint8_t byte = (uint8_t)rest.data[good++];
            ortet__buffer_add(&text, (uint8_t[]){0xed, 0xb0 | byte >> 6, 0x80 | (byte & 0x3f)}, 3);
        }
        rest = (ortet_span){rest.data + good, rest.length - good};
    }
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&text));
    out->failed |= FREE_BUFFERS(&text);
}

void ortet__wire_changes(buffer *out, const map_node *fates) {
    buffer items = {0};
    size_t count = 0;
    ortet_span path;
    for (const map_leaf *leaf = ortet__map_next(fates, NULL); leaf;
         leaf = ortet__map_next(fates, &path), count++) {
        const file_fate *fate = (const file_fate *)(const void *)leaf->bytes;
        const char *kind = fate->existed ? "modified" : "added";
        path = leaf_key(leaf);
        ortet__wire_head(&items, ORTET_WIRE_MAP, 2);
        ortet__wire_string(&items, "path");
        wire_name(&items, path);
        ortet__wire_string(&items, "kind");
        ortet__wire_string(&items, fate->exists ? kind : "removed");
    }
    ortet__wire_head(out, ORTET_WIRE_LIST, count);
    ortet__buffer_absorb(out, &items);
}

/* `act` leaves names that each end with NUL. They come back sorted, each once. */
static ortet_status collect(ortet_value **out, ortet_files *files, const char *path,
                            file_action *act, ortet_error *err) {
    *out = NULL;
    file_call call = {0};
    buffer list = {0};
    ortet_status status = ortet__files_call(files, path, act, &call, FILES_READ, err);
    if (status)
        return status;
    ortet__sort_words(&call.found, false);
    ortet__wire_head(&list, ORTET_WIRE_LIST, ortet__word_count(&call.found));
    EACH_WORD (name, &call.found)
        wire_name(&list, ortet_text(name));
    list.failed |= FREE_BUFFERS(&call.found);
    return ortet__wire_finish(out, &list, err);
}

ortet_status ortet_files_list(ortet_value **out, ortet_files *files, const char *path,
                              ortet_error *err) {
    return collect(out, files, path, list_folder, err);
}

ortet_status ortet_files_glob(ortet_value **out, ortet_files *files, const char *pattern,
                              ortet_error *err) {
    return collect(out, files, pattern, glob_files, err);
}
