/* Serving a sandbox's tree, a host's folder or the host's callbacks as a read-only mount.
 *
 * The compiler's kernel resolves every path itself, and asks only for clean names. Each link, and
 * each real path that differs from its name, is shown to it as a link that starts at the mount, or
 * as one that leads nowhere. So nothing is ever asked through a link. */
#include "check/project.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "hostfs/folder.h"

#define NOWHERE "/outside-the-project"
enum { MOST_FILE_BYTES = 256 << 20 };

static int note(project *self, const char *path, int failure) {
    if (failure == ENOTDIR || failure == ENAMETOOLONG)
        return ENOENT;
    if (failure == ENOMEM && !self->failure.status)
        (void)FAIL_NOMEM(&self->failure);
    else if (failure && failure != ENOENT && !self->failure.status)
        ortet__set_error(&self->failure, ORTET_FILE_ERROR, failure,
                         "cannot read \"%.300s\" in the project", *path ? path : ".");
    return failure;
}

/* ---- The three kinds. Each function returns an errno value. */

static const char *in_tree(project *self, const char *path) {
    ortet__buffer_cut(&self->path, 0);
    ortet__buffer_format(&self->path, "%s/%s", buffer_span(&self->root).data, path);
    return self->path.failed ? NULL : self->path.data;
}

static int from_tree(project *self, ortet_status status, const ortet_error *cause) {
    if (!status || status == ORTET_FILE_ERROR)
        return status ? cause->os_error : 0;
    if (self->path.failed)
        return ENOMEM;
    if (!self->failure.status)
        self->failure = *cause;
    return EIO;
}

/* A file is read whole, or up to a byte past the limit. */
static int ask_folder(buffer *answer, const project *self, host_operation operation,
                      const char *path) {
    const served_folder home = {self->root.length ? self->root.data : "/",
                                .recent = &(recent_folder){0}};
    const host_query query = {operation, .path = path, .length = MOST_FILE_BYTES + 1};
    int failure = ortet__folder_serve(answer, &home, &query);
    return answer->failed ? ENOMEM : failure;
}

static void collect_data(ortet_span data, void *sink) {
    buffer *out = sink;
    ortet__buffer_add(out, data.data, min_u64(data.length, MOST_FILE_BYTES + 1 - out->length));
}

static void collect_name(const char *name, void *sink) {
    ortet__buffer_cut(sink, 0);
    collect_data(ortet_text(name), sink);
}

static int describe(ortet_file_info *out, project *self, const char *path) {
    ortet_error cause;
    if (self->given.files)
        return from_tree(
            self, ortet_files_stat(out, self->given.files, in_tree(self, path), &cause), &cause);
    if (self->given.source) {
        /* The length stays 0, since finding it would take a read of each file that is listed. */
        bool is_file = false, is_folder = !*path;
        int failure = is_folder ? 0 : self->host.file_exists(&is_file, path, self->host.user);
        if (!failure && !is_file && !is_folder)
            failure = self->host.folder_exists(&is_folder, path, self->host.user);
        out->type = is_file ? ORTET_REGULAR : (is_folder ? ORTET_FOLDER : ORTET_ABSENT);
        return failure;
    }
    buffer answer = {0};
    host_stat found = {0};
    int failure = ask_folder(&answer, self, HOST_STAT, path);
    if (!failure && answer.length == sizeof found)
        memcpy(&found, answer.data, sizeof found);
    ortet__buffer_free(&answer);
    out->length = found.size;
    if (found.type == INODE_FILE || found.type == INODE_FOLDER)
        out->type = found.type == INODE_FILE ? ORTET_REGULAR : ORTET_FOLDER;
    return failure == EACCES ? ENOENT : failure; /* such as a socket */
}

/* Leaves `out` empty for what is no link. */
static int find_target(buffer *out, project *self, const char *path) {
    int failure = 0;
    if (self->given.source) {
        ortet_file_info found = {0};
        failure = describe(&found, self, path);
        if (failure || !found.type)
            return failure;
        collect_name(path, out);
        failure = self->host.real_path(path, collect_name, out, self->host.user);
        buffer_add_text(out, out->length ? "" : ".");
        return failure;
    }
    if (self->given.files) {
        ortet_buffer target = {0};
        ortet_error cause;
        ortet_status status =
            ortet_files_read_link(&target, self->given.files, in_tree(self, path), &cause);
        failure = from_tree(self, status, &cause);
        ortet__buffer_add(out, target.data, target.length);
        ortet_buffer_free(&target);
    } else {
        failure = ask_folder(out, self, HOST_READ_LINK, path);
    }
    if (failure)
        ortet__buffer_cut(out, 0);
    return failure == EINVAL || failure == EACCES ? 0 : failure;
}

static int read_whole(buffer *out, project *self, const char *path) {
    if (self->given.source)
        return self->host.read(path, collect_data, out, self->host.user);
    if (!self->given.files)
        return ask_folder(out, self, HOST_READ, path);
    ortet_buffer data = {0};
    ortet_error cause;
    ortet_status status = ortet_files_read(&data, self->given.files, in_tree(self, path), &cause);
    collect_data((ortet_span){data.data, data.length}, out);
    ortet_buffer_free(&data);
    return from_tree(self, status, &cause);
}

static int list_tree(project *self, const char *path, ortet_name_fn *each, void *sink) {
    ortet_value *names = NULL;
    ortet_error cause;
    ortet_status status = ortet_files_list(&names, self->given.files, in_tree(self, path), &cause);
    for (size_t i = 0; names && i < names->length; i++)
        each(value_span(&names->as.items[i]).data, sink);
    ortet_value_free(names);
    return from_tree(self, status, &cause);
}

static int list_folder(project *self, const char *path, ortet_name_fn *each, void *sink) {
    buffer answer = {0};
    int failure = ask_folder(&answer, self, HOST_LIST, path);
    for (reader in = reader_of(buffer_span(&answer)); !failure && in.left;) {
        host_entry entry;
        ortet_span name = read_host_entry(&entry, &in);
        char text[MAX_NAME + 1];
        (void)snprintf(text, sizeof text, "%.*s", (int)name.length, name.data);
        each(text, sink);
    }
    ortet__buffer_free(&answer);
    return failure == EACCES && *path ? 0 : failure; /* tsc passes over such a folder too */
}

/* ---- The mount's callbacks. After a failure they ask nothing more. */

static int serve_stat(ortet_file_info *out, const char *path, void *user) {
    project *self = user;
    return self->failure.status ? EIO : note(self, path, describe(out, self, path));
}

static int serve_link(const char *path, ortet_name_fn *give, void *sink, void *user) {
    project *self = user;
    if (self->failure.status)
        return EIO;
    buffer target = {0}, clean = {0}, shown = {0};
    int failure = find_target(&target, self, path);
    /* A link starts at its own folder, and a real path at the root. */
    ortet_span folder = folder_name(ortet_text(self->given.source ? "" : path));
    if (!failure && target.length) {
        if (!ortet__project_clean(&clean, self, folder, buffer_span(&target)))
            buffer_add_text(&shown, NOWHERE);
        else if (!self->given.source || !span_equals(buffer_span(&clean), path))
            ortet__buffer_format(&shown, PROJECT_ROOT "%s%s", clean.length ? "/" : "",
                                 buffer_span(&clean).data);
    }
    if (target.failed || clean.failed || shown.failed)
        failure = ENOMEM;
    else if (shown.length)
        give(shown.data, sink);
    FREE_BUFFERS(&target, &clean, &shown);
    return note(self, path, failure);
}

typedef struct listing {
    ortet_name_fn *each;
    void *sink;
    bool has_path;
} listing;

static void pass_name(const char *name, void *sink) {
    listing *to = sink;
    if (name && *name && !strchr(name, '/'))
        to->each(name, to->sink);
    else
        to->has_path = true;
}

static int serve_list(const char *path, ortet_name_fn *each, void *sink, void *user) {
    project *self = user;
    if (self->failure.status)
        return EIO;
    if (!self->given.source)
        return note(self, path,
                    (self->given.files ? list_tree : list_folder)(self, path, each, sink));
    listing to = {each, sink, false};
    int failure = self->host.entries(path, pass_name, &to, self->host.user);
    if (failure || !to.has_path)
        return note(self, path, failure);
    (void)FAIL(&self->failure, ORTET_INVALID,
               "the entries of \"%.300s\" must be plain names, with no slash", *path ? path : ".");
    return EIO;
}

static int serve_read(const char *path, uint64_t offset, char *to, size_t *length, void *user) {
    project *self = user;
    int failure = self->failure.status ? EIO : 0;
    if (!failure && !span_equals(buffer_span(&self->held_name), path)) {
        ortet__buffer_cut(&self->held, 0);
        failure = read_whole(&self->held, self, path);
        collect_name(failure ? "" : path, &self->held_name);
    }
    if (self->held.failed || self->held.length > MOST_FILE_BYTES)
        failure = self->held.failed ? ENOMEM : EFBIG;
    size_t left = failure || offset > self->held.length ? 0 : self->held.length - offset;
    *length = min_u64(*length, left);
    if (*length)
        memcpy(to, self->held.data + offset, *length);
    return note(self, path, failure);
}

/* ---- Opening. */

static ortet_status open_source(project *self, ortet_error *err) {
    const ortet_project_source *host = &self->host;
    ortet_status status = ortet__read_options(&self->host, sizeof self->host, self->given.source,
                                              "ortet_project_source", err);
    if (!status && !(host->read && host->file_exists && host->folder_exists && host->entries))
        return FAIL(err, ORTET_INVALID,
                    "a project's source needs read, file_exists, folder_exists and entries");
    if (!host->real_path)
        self->source.read_link = NULL;
    buffer_add_text(&self->root, self->has_root ? self->given.root : "");
    return status;
}

static ortet_status open_tree(project *self, ortet_error *err) {
    const char *root = self->has_root ? self->given.root : "";
    ortet__buffer_format(&self->root, "%s%s", *root == '/' ? "" : "/home/user/", root);
    self->has_root = true;
    ortet_file_info found = {0};
    ortet_status status = self->root.failed
                              ? FAIL_NOMEM(err)
                              : ortet_files_stat(&found, self->given.files, self->root.data, err);
    if (status || found.type == ORTET_FOLDER)
        return status;
    ortet__set_error(err, ORTET_FILE_ERROR, found.type ? ENOTDIR : ENOENT,
                     "the project's root %.300s", self->root.data);
    return ORTET_FILE_ERROR;
}

static ortet_status open_folder(project *self, ortet_error *err) {
    if (!self->has_root)
        return FAIL(err, ORTET_INVALID, "a project needs a map, files, a source or a root");
    struct stat info;
    char *real = realpath(self->given.root, NULL);
    int failure = !real || stat(real, &info) ? errno : (S_ISDIR(info.st_mode) ? 0 : ENOTDIR);
    buffer_add_text(&self->root, real ? real : "");
    free(real);
    if (!failure || failure == ENOMEM)
        return failure ? FAIL_NOMEM(err) : ORTET_OK;
    ortet__set_error(err, ORTET_FILE_ERROR, failure, "the project's root %.300s", self->given.root);
    return ORTET_FILE_ERROR;
}

ortet_status ortet__project_open(project *out, const ortet_project *given, ortet_error *err) {
    *out = (project){.source = {.size = sizeof out->source,
                                .stat = serve_stat,
                                .list = serve_list,
                                .read = serve_read,
                                .read_link = serve_link,
                                .user = out}};
    const ortet_project *kind = &out->given;
    ortet_status status =
        ortet__read_options(&out->given, sizeof out->given, given, "ortet_project", err);
    if (status)
        return status;
    if (!!kind->map + !!kind->files + !!kind->source > 1 || (kind->map && kind->root))
        return FAIL(err, ORTET_INVALID,
                    "a project is one of a map, files and a source; and a map has no root");
    if (kind->root && !*kind->root)
        out->given.root = NULL;
    out->has_root = kind->root != NULL;
    if (kind->source)
        status = open_source(out, err);
    else if (!kind->map)
        status = kind->files ? open_tree(out, err) : open_folder(out, err);
    while (out->root.length && out->root.data[out->root.length - 1] == '/')
        ortet__buffer_cut(&out->root, out->root.length - 1);
    return !status && out->root.failed ? FAIL_NOMEM(err) : status;
}

void ortet__project_close(project *self) {
    FREE_BUFFERS(&self->root, &self->path, &self->held_name, &self->held);
}
