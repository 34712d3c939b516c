#include "sandbox/packages.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "archive/transfer.h"
#include "archive/zip.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "vfs/walk.h"

enum { MOST_PACKAGE_BYTES = 512 << 20 };

typedef struct loader {
    transfer job;
    vfs merged; /* a bare tree */
    archive_member member;
    buffer contents;
    const char *prefix; /* of the paths of the folder that is being read */
    uint64_t checksum;  /* of all that was added */
    map_node *recorded; /* the paths that the folder's metadata says were installed */
    buffer package;     /* the path of the last folder that is taken whole */
} loader;

static bool ends_with(ortet_span text, const char *end) {
    size_t length = strlen(end);
    return text.length >= length && !strncasecmp(text.data + text.length - length, end, length);
}

static ortet_span base_name(ortet_span path) {
    const char *slash = memrchr(path.data, '/', path.length);
    return slash ? (ortet_span){slash + 1, (size_t)(path.data + path.length - slash) - 1} : path;
}

static bool is_native(ortet_span path) {
    ortet_span name = base_name(path);
    const char *versioned = memmem(name.data, name.length, ".so.", 4);
    return ends_with(name, ".so") || ends_with(name, ".pyd") || ends_with(name, ".dylib") ||
           ends_with(name, ".dll") ||
           (versioned && versioned + 4 < name.data + name.length && versioned[4] >= '0' &&
            versioned[4] <= '9');
}

static int add(loader *self, ortet_span path, inode_type type, ortet_span data) {
    archive_member *member = &self->member;
    if (path.length + strlen(self->prefix) + 1 >= MAX_PATH)
        return ENAMETOOLONG;
    (void)snprintf(member->path, sizeof member->path, "%s%s%.*s", self->prefix,
                   *self->prefix ? "/" : "", (int)path.length, path.data);
    (void)snprintf(member->target, sizeof member->target, "%.*s",
                   type == INODE_LINK ? (int)data.length : 0, data.data);
    member->type = type;
    member->mode = type == INODE_FOLDER ? 0755 : 0644;
    member->data = data;
    self->checksum = ortet__checksum(member->path, strlen(member->path), self->checksum);
    self->checksum = ortet__checksum(data.data, data.length, self->checksum);
    vnode added;
    return ortet__extract(&added, &self->job, member);
}

/* ---- Wheels. */

#define NATIVE_ADVICE "; a sandbox runs only pure-Python wheels, whose names end in -none-any.whl"

/* Before any of it is unpacked. */
static int check_wheel(loader *self, zip_reader zip, ortet_span file_name) {
    uint64_t total = 0;
    while (zip.directory.left) {
        zip_entry entry;
        const char *problem = ortet__zip_next(&entry, &zip);
        if (problem)
            return ortet__transfer_refuse(&self->job, ORTET_INVALID, "%s", problem);
        ortet_span name = ortet__utf8_cut(entry.name, 120);
        if (is_native(entry.name))
            return ortet__transfer_refuse(&self->job, ORTET_INVALID,
                                          "it holds native code (%.*s)" NATIVE_ADVICE,
                                          (int)name.length, name.data);
        total += entry.size + entry.stored.length / 2;
    }
    /* name-version-python-abi-platform.whl */
    size_t dashes = 0;
    for (size_t i = 0; i < file_name.length; i++)
        dashes += file_name.data[i] == '-';
    if (dashes >= 4 && ends_with(file_name, ".whl") && !ends_with(file_name, "-any.whl"))
        return ortet__transfer_refuse(&self->job, ORTET_INVALID,
                                      "it is built for a platform's native code" NATIVE_ADVICE);
    return tree_has_room(&self->merged.own, total) ? 0 : ENOSPC;
}

/* Of a wheel's NAME.data folder only the libraries are installed, at the top. Empty for the rest.
 */
static ortet_span installed_path(ortet_span path) {
    const char *slash = memchr(path.data, '/', path.length);
    ortet_span top = {path.data, slash ? (size_t)(slash - path.data) : 0};
    if (!ends_with(top, ".data") || !memchr(top.data, '-', top.length))
        return path;
    reader in = reader_of(path);
    (void)reader_take(&in, top.length);
    ortet_span scheme = reader_take(&in, strlen("/purelib/"));
    bool is_library = span_equals(scheme, "/purelib/") || span_equals(scheme, "/platlib/");
    return is_library ? (ortet_span){in.at, in.left} : ortet_text("");
}

static int add_wheel(loader *self, ortet_span bytes, ortet_span file_name) {
    zip_reader zip;
    const char *problem = ortet__zip_open(&zip, bytes);
    int failure = problem ? 0 : check_wheel(self, zip, file_name);
    while (!problem && !failure && zip.directory.left) {
        zip_entry entry;
        (void)ortet__zip_next(&entry, &zip);
        ortet_span path = installed_path(entry.name);
        problem = path.length ? ortet__zip_read(&self->contents, &entry) : NULL;
        if (self->contents.failed)
            failure = ENOMEM;
        else if (!problem && path.length)
            failure = add(self, path, ends_with(path, "/") ? INODE_FOLDER : INODE_FILE,
                          buffer_span(&self->contents));
    }
    return problem ? ortet__transfer_refuse(&self->job, ORTET_INVALID, "%s", problem) : failure;
}

static int add_file(loader *self, const char *path) {
    ortet_span bytes = {0}, name = base_name(ortet_text(path));
    int failure = ortet__transfer_fail(&self->job, ortet__map_file(&bytes, path));
    if (!failure)
        failure = ends_with(name, ".py") ? add(self, name, INODE_FILE, bytes)
                                         : add_wheel(self, bytes, name);
    ortet__unmap_file(&bytes);
    return failure;
}

/* ---- Folders. One is read as a mount would be, so that its links cannot lead out. */

/* A wheel at the top of a folder stands for what it holds. */
static int add_found_wheel(loader *self, ortet_span name, ortet_span bytes) {
    char path[MAX_PATH];
    const char *folder = self->job.host_path;
    (void)snprintf(path, sizeof path, "%s/%.*s", folder, (int)name.length, name.data);
    self->job.host_path = path;
    int failure = add_wheel(self, bytes, name);
    self->job.host_path = folder;
    return failure;
}

/* A row of a RECORD is a path, which may be quoted, a hash and a size. */
static int note_recorded(loader *self, ortet_span row) {
    char path[MAX_PATH];
    size_t length = 0;
    bool is_quoted = false;
    for (size_t at = 0; at < row.length && length < sizeof path; at++) {
        char byte = row.data[at];
        if (!byte || (byte == ',' && !is_quoted))
            break;
        is_quoted ^= byte == '"';
        if (byte != '"' || (is_quoted && at && row.data[at - 1] == '"'))
            path[length++] = byte;
    }
    return ortet__map_edit(&self->recorded, (ortet_span){path, length}, 0) ? 0 : ENOMEM;
}

static int read_record(vfs *host, visit *each, void *user) {
    loader *self = user;
    vnode record;
    each->descends = false;
    if (!ends_with(place_name(&each->at), ".dist-info"))
        return 0;
    int failure = ortet__vfs_find(&record, host, each->at.node, ortet_text("RECORD"), true);
    if (failure || vfs_inode(host, record)->type != INODE_FILE)
        return ortet__is_host_trouble(failure) ? failure : 0;
    if (!tree_has_room(&self->merged.own, vfs_inode(host, record)->size))
        return ENOSPC;
    ortet__buffer_cut(&self->contents, 0);
    failure = ortet__vfs_read_all(&self->contents, host, record);
    for (reader in = reader_of(buffer_span(&self->contents)); in.left && !failure;) {
        const char *end = memchr(in.at, '\n', in.left);
        failure = note_recorded(self, reader_take(&in, end ? (size_t)(end - in.at) + 1 : in.left));
    }
    return failure;
}

/* Whether `import` could reach it, which it cannot through a name with a dot. */
static bool is_module(const char *path) {
    const char *dot = strchr(path, '.');
    return dot && (!strcmp(dot, ".py") || !strcmp(dot, ".pyi") || !strcmp(dot, ".pyc"));
}

/* A folder that holds packages may hold the user's other files too. So outside packages and
 * metadata, only modules are taken, and what an installer has put there. */
static int is_wanted(bool *out, loader *self, vfs *host, const visit *each) {
    const char *path = each->path;
    ortet_span name = place_name(&each->at);
    inode_type type = vfs_inode(host, each->at.node)->type;
    *out = *self->prefix || (self->package.length && ortet__path_below(path, self->package.data));
    if (*out)
        return 0;
    bool is_metadata =
        !strchr(path, '/') && (ends_with(name, ".dist-info") || ends_with(name, ".egg-info"));
    *out = is_metadata || (type != INODE_FOLDER && is_module(path)) ||
           ortet__map_find(self->recorded, ortet_text(path));
    if (type == INODE_FILE || (!is_metadata && strchr(path, '.')))
        return 0;
    /* A link to a folder shows only what is taken from there. */
    vnode found;
    int failure = type == INODE_LINK ? ortet__vfs_find(&found, host, each->at.folder, name, true)
                                     : ortet__vfs_find(&found, host, each->at.node,
                                                       ortet_text("__init__.py"), false);
    *out |= !failure && (type == INODE_FOLDER || vfs_inode(host, found)->type == INODE_FOLDER);
    if (*out && type == INODE_FOLDER) {
        ortet__buffer_cut(&self->package, 0);
        buffer_add_text(&self->package, path);
    }
    if (self->package.failed)
        return ENOMEM;
    return ortet__is_host_trouble(failure) ? failure : 0;
}

static int add_visited(vfs *host, visit *each, void *user) {
    loader *self = user;
    ortet_span name = place_name(&each->at), path = ortet_text(each->path);
    inode_type type = vfs_inode(host, each->at.node)->type;
    /* Optional extensions, such as PyYAML's, fail to import, and their packages then do without. */
    each->descends = name.data[0] != '.' && !span_equals(name, "__pycache__") &&
                     (type == INODE_FOLDER || !is_native(name));
    if (!each->descends)
        return 0;
    (void)snprintf(self->job.culprit, sizeof self->job.culprit, "%s", each->path);
    bool is_wheel = type == INODE_FILE && !*self->prefix && name.length == path.length &&
                    ends_with(name, ".whl");
    bool is_taken = is_wheel;
    int failure = is_wheel ? 0 : is_wanted(&is_taken, self, host, each);
    if (failure || !is_taken)
        return failure;
    if (!tree_has_room(&self->merged.own, vfs_inode(host, each->at.node)->size))
        return ENOSPC;
    buffer bytes = {0};
    failure = type == INODE_FOLDER ? 0 : ortet__vfs_read_all(&bytes, host, each->at.node);
    if (!failure)
        failure = is_wheel ? add_found_wheel(self, name, buffer_span(&bytes))
                           : add(self, path, type, buffer_span(&bytes));
    ortet__buffer_free(&bytes);
    return failure;
}

static int add_mounted(loader *self, host_mounts *folder) {
    const host_mount *granted = &folder->entries[0];
    host_access hosts = ortet__host_access(folder, NULL, 0, NULL);
    vfs host = {.line = &hosts.line};
    vnode top, marker;
    int failure = ortet__tree_init(&host.own);
    if (!failure)
        failure = ortet__vfs_attach(&host, granted->guest_path, MOUNT_READ_ONLY);
    if (!failure)
        failure = ortet__vfs_find(&top, &host, ROOT_VNODE, ortet_text(granted->guest_path), true);
    if (!failure) {
        /* Either it is a package, or it holds some. */
        failure = ortet__vfs_find(&marker, &host, top, ortet_text("__init__.py"), false);
        self->prefix = failure ? "" : base_name(ortet_text(granted->root)).data;
        failure = failure == ENOENT ? 0 : failure;
    }
    if (!failure && !*self->prefix)
        failure = ortet__vfs_walk(&host, top, read_record, self);
    if (!failure)
        failure = ortet__vfs_walk(&host, top, add_visited, self);
    ortet__map_release(self->recorded);
    self->recorded = NULL;
    ortet__buffer_cut(&self->package, 0);
    ortet__vfs_release(&host);
    ortet__host_access_reset(&hosts);
    return failure;
}

static int add_folder(loader *self, const char *path) {
    const ortet_mount wanted = {.size = sizeof wanted, .host_path = path, .guest_path = "/folder"};
    host_mounts *folder = NULL;
    self->job.status =
        ortet__host_mounts_new(&folder, &(const ortet_mount *){&wanted}, 1, self->job.err);
    int failure = self->job.status ? EINVAL : add_mounted(self, folder);
    ortet__host_mounts_release(folder);
    return failure;
}

/* ---- All of them. */

/* Files of two versions would mix. Their NAME-VERSION.dist-info folders sort side by side. */
static int check_versions(loader *self) {
    const tree *all = &self->merged.own;
    ortet_span name, previous = ortet_text("");
    for (uint64_t each = ortet__tree_next(all, ROOT_INODE, NULL, &name); each;
         each = ortet__tree_next(all, ROOT_INODE, &name, &name)) {
        const char *dash = memchr(name.data, '-', name.length);
        if (!dash || !ends_with(name, ".dist-info"))
            continue;
        size_t length = (size_t)(dash - name.data) + 1;
        if (previous.length >= length && !memcmp(previous.data, name.data, length))
            return ortet__transfer_refuse(
                &self->job, ORTET_INVALID, "the packages hold two versions of one: %.*s and %.*s",
                (int)previous.length, previous.data, (int)name.length, name.data);
        previous = name;
    }
    return 0;
}

static ortet_status add_package(loader *self, const char *path) {
    transfer *job = &self->job;
    struct stat info;
    job->host_path = path;
    job->culprit[0] = 0;
    self->prefix = "";
    int failure = ortet__transfer_fail(job, stat(path, &info) ? errno : 0);
    if (!failure)
        failure = S_ISDIR(info.st_mode) ? add_folder(self, path) : add_file(self, path);
    failure = ortet__extract_end(job, failure ? failure : check_versions(self));
    if (!failure || job->status)
        return job->status;
    if (failure == ENOMEM)
        return FAIL_NOMEM(job->err);
    if (failure == ENOSPC)
        return FAIL(job->err, ORTET_LIMIT, "%.200s: unpacked, the packages would pass %s", path,
                    ortet__size_text(MOST_PACKAGE_BYTES).text);
    ortet__set_error(job->err, ORTET_FILE_ERROR, failure, "%.200s: %.200s", path, job->culprit);
    return ORTET_FILE_ERROR;
}

/* Python caches what a folder holds by its time, so other packages must have another. They all get
 * one second of the years from 2001 to 2009. */
static uint64_t date_of(uint64_t checksum) {
    return (1000000000 + checksum % 250000000) * SECOND;
}

ortet_status ortet__packages_load(host_mounts **out, const char *const *paths, size_t count,
                                  ortet_error *err) {
    *out = NULL;
    for (size_t i = 0; i < count; i++)
        if (!paths || !paths[i])
            return FAIL(err, ORTET_INVALID, "the path of a package is NULL");
    loader *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->job =
        (transfer){.files = &self->merged, .top = ROOT_VNODE, .keeps_existing = true, .err = err};
    ortet_status status = ortet__tree_init(&self->merged.own) ? FAIL_NOMEM(err) : ORTET_OK;
    self->merged.own.limit = MOST_PACKAGE_BYTES;
    for (size_t i = 0; i < count && !status; i++)
        status = add_package(self, paths[i]);
    self->merged.own.now = date_of(self->checksum);
    if (!status && !count)
        status = ortet__host_mounts_new(out, NULL, 0, err);
    else if (!status && !(*out = ortet__host_mounts_of_tree(&self->merged.own, PACKAGES_FOLDER)))
        status = FAIL_NOMEM(err);
    ortet__vfs_release(&self->merged);
    ortet__buffer_free(&self->contents);
    ortet__buffer_free(&self->package);
    free(self);
    return status;
}
