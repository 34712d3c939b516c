#include "packages/packages.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "archive/transfer.h"
#include "archive/zip.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "packages/built_in.h"
#include "packages/native.h"
#include "packages/requires.h"
#include "packages/stamp.h"
#include "runtime/catalogue.h"
#include "vfs/contents.h"
#include "vfs/mounts.h"
#include "vfs/resolve.h"
#include "vfs/tar.h"
#include "vfs/walk.h"

enum { MOST_PACKAGE_BYTES = 512 << 20 };

#define METADATA_FILE ".dist-info/METADATA"

typedef struct loader {
    transfer job;
    vfs merged; /* a bare tree */
    archive_member member;
    buffer contents;
    const char *prefix;   /* of the paths of the folder that is being read */
    uint64_t checksum;    /* of all that was added */
    map_node *recorded;   /* the paths that the folder's metadata says were installed */
    buffer package;       /* the path of the last folder that is taken whole */
    bool is_for_pip;      /* which has judged the metadata itself */
    native_files natives; /* which join the tree last, once it is known that they can work */
} loader;

static int set_path(loader *self, ortet_span path) {
    if (path.length + strlen(self->prefix) + strlen(LEFT_OUT_SUFFIX) + 1 >= MAX_PATH)
        return ENAMETOOLONG;
    (void)snprintf(self->member.path, sizeof self->member.path, "%s%s%.*s", self->prefix,
                   *self->prefix ? "/" : "", (int)path.length, path.data);
    return 0;
}

/* A folder may hold a whole environment, where one cautious upper bound must not spoil the rest. */
static int check_python(loader *self, ortet_span path, ortet_span metadata) {
    const guest *python = self->natives.python;
    const char *version = python ? strrchr(python->info.description, ' ') : NULL;
    ortet_span project = {path.data, path.length - strlen(METADATA_FILE)};
    if (!version || self->is_for_pip || *self->prefix || memchr(project.data, '/', project.length))
        return 0;
    ortet_span wanted = ortet__required_python(metadata), shown = ortet__utf8_cut(wanted, 80);
    python_fit fit = ortet__python_fit(ortet_text(++version), wanted);
    if (!fit || (fit == PYTHON_TOO_NEW && !span_ends_with(ortet_text(self->job.host_path), ".whl")))
        return 0;
    return ortet__transfer_refuse(&self->job, ORTET_INVALID,
                                  "%.*s requires Python %.*s, and the sandbox has %s; give a "
                                  "release that supports it",
                                  (int)project.length, project.data, (int)shown.length, shown.data,
                                  version);
}

static int add(loader *self, ortet_span path, inode_type type, ortet_span data) {
    archive_member *member = &self->member;
    int failure = set_path(self, path);
    if (!failure && span_ends_with(path, METADATA_FILE))
        failure = check_python(self, path, data);
    if (failure)
        return failure;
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

/* `wheel` may be NULL. */
static int add_native(loader *self, ortet_span path, const char *wheel, ortet_span contents) {
    if (set_path(self, path))
        return ENAMETOOLONG;
    if (!tree_has_room(&self->merged.own, contents.length))
        return ENOSPC;
    self->merged.own.elsewhere += contents.length;
    self->job.status =
        ortet__native_add(&self->natives, self->member.path, wheel, contents, self->job.err);
    return self->job.status ? EINVAL : 0;
}

/* ---- Wheels. */

/* Before any of it is unpacked. */
static int check_wheel(loader *self, zip_reader zip, ortet_span file_name) {
    buffer reason = {0};
    ortet__check_wheel_name(&reason, &self->natives, file_name);
    int failure = reason.failed ? ENOMEM : 0;
    if (!failure && reason.length)
        failure = ortet__transfer_refuse(&self->job, ORTET_INVALID, "%s", reason.data);
    ortet__buffer_free(&reason);
    if (failure)
        return failure;
    uint64_t total = 0;
    while (zip.directory.left) {
        zip_entry entry;
        const char *problem = ortet__zip_next(&entry, &zip);
        if (problem)
            return ortet__transfer_refuse(&self->job, ORTET_INVALID, "%s", problem);
        total += entry.size + entry.stored.length / 2;
    }
    return tree_has_room(&self->merged.own, total) ? 0 : ENOSPC;
}

/* Of a wheel's NAME.data folder only the libraries are installed, at the top. Empty for the rest.
 */
static ortet_span installed_path(ortet_span path) {
    ortet_span rest = path, top = span_take_until(&rest, "/");
    if (!rest.length || !span_ends_with(top, ".data") || !span_holds(top, "-"))
        return path;
    return span_skip(&rest, "/purelib/") || span_skip(&rest, "/platlib/") ? rest : ortet_text("");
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
        else if (!problem && ortet__is_native(path))
            failure = add_native(self, path, self->job.host_path, buffer_span(&self->contents));
        else if (!problem && path.length)
            failure = add(self, path, span_ends_with(path, "/") ? INODE_FOLDER : INODE_FILE,
                          buffer_span(&self->contents));
    }
    return problem ? ortet__transfer_refuse(&self->job, ORTET_INVALID, "%s", problem) : failure;
}

static int add_file(loader *self, const char *path) {
    ortet_span bytes = {0}, name = base_name(ortet_text(path));
    int failure = ortet__transfer_fail(&self->job, ortet__map_file(&bytes, path));
    if (!failure)
        failure = span_ends_with(name, ".py") ? add(self, name, INODE_FILE, bytes)
                                              : add_wheel(self, bytes, name);
    ortet__unmap_file(&bytes);
    return failure;
}

/* ---- Folders. One is read as a mount would be, so that its links cannot lead out. */

/* Replaces `out` with what a file or a link holds, if the packages have room for that. */
static int read_found(buffer *out, const loader *self, vfs *host, vnode node) {
    ortet__buffer_cut(out, 0);
    if (!tree_has_room(&self->merged.own, vfs_inode(host, node)->size))
        return ENOSPC;
    return vfs_inode(host, node)->type == INODE_FOLDER ? 0 : ortet__vfs_read_all(out, host, node);
}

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
    if (!span_ends_with(place_name(&each->at), ".dist-info"))
        return 0;
    int failure = ortet__vfs_find(&record, host, each->at.node, ortet_text("RECORD"), true);
    if (failure || vfs_inode(host, record)->type != INODE_FILE)
        return ortet__is_host_trouble(failure) ? failure : 0;
    failure = read_found(&self->contents, self, host, record);
    for (ortet_span rest = buffer_span(&self->contents); rest.length && !failure;)
        failure = note_recorded(self, span_take_line(&rest));
    return failure;
}

/* Whether `import` could reach it. It cannot through a folder with a dot, but for the NAME.libs in
 * which wheels keep the libraries that their extensions need. */
static bool is_module(const char *path) {
    const char *dot = strchr(path, '.');
    if (dot && ortet__is_native(ortet_text(path)))
        return !strchr(dot, '/') || !strncmp(dot, ".libs/", strlen(".libs/"));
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
    bool is_metadata = !strchr(path, '/') &&
                       (span_ends_with(name, ".dist-info") || span_ends_with(name, ".egg-info"));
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

/* One for another machine may be large, and only its name is kept. */
static int add_found_library(loader *self, vfs *host, const visit *each) {
    char magic[4];
    ortet_span start = {magic, sizeof magic};
    int failure = ortet__vfs_read(host, each->at.node, 0, magic, &start.length);
    if (!failure && ortet__is_wasm(start)) {
        failure = read_found(&self->contents, self, host, each->at.node);
        start = buffer_span(&self->contents);
    }
    return failure ? failure : add_native(self, ortet_text(each->path), NULL, start);
}

static int add_visited(vfs *host, visit *each, void *user) {
    loader *self = user;
    ortet_span name = place_name(&each->at), path = ortet_text(each->path);
    inode_type type = vfs_inode(host, each->at.node)->type;
    each->descends = name.data[0] != '.' && !span_equals(name, "__pycache__");
    if (!each->descends)
        return 0;
    (void)snprintf(self->job.culprit, sizeof self->job.culprit, "%s", each->path);
    bool is_wheel = type == INODE_FILE && !*self->prefix && name.length == path.length &&
                    span_ends_with(name, ".whl");
    bool is_taken = is_wheel;
    int failure = is_wheel ? 0 : is_wanted(&is_taken, self, host, each);
    if (failure || !is_taken)
        return failure;
    if (type == INODE_FILE && ortet__is_native(name))
        return add_found_library(self, host, each);
    buffer bytes = {0};
    failure = read_found(&bytes, self, host, each->at.node);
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
        if (!dash || !span_ends_with(name, ".dist-info"))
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

/* `failure` is how the reading of the job's package went. */
static ortet_status conclude(loader *self, int failure) {
    transfer *job = &self->job;
    const char *path = job->host_path;
    failure = ortet__extract_end(job, failure);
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

static ortet_status end_package(loader *self, int failure) {
    failure = ortet__extract_end(&self->job, failure);
    if (!failure)
        failure = ortet__settle_built_in(&self->job, &self->natives);
    return conclude(self, failure ? failure : check_versions(self));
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
    return end_package(self, failure);
}

/* A wheel stands or falls whole. From a folder, a library that cannot work is only left out: its
 * package may do without it, as PyYAML does, and the others do. */
static int place_native(loader *self, map_node **libraries, const native_file *each) {
    ortet_span path = ortet_text(each->path), shown = ortet__utf8_cut(path, 120);
    if (*each->reason && *each->wheel)
        return ortet__transfer_refuse(&self->job, ORTET_INVALID,
                                      "its native code (%.*s) cannot be loaded: %s",
                                      (int)shown.length, shown.data, each->reason);
    if (*each->reason) {
        char marked[MAX_PATH];
        (void)snprintf(marked, sizeof marked, "%s" LEFT_OUT_SUFFIX, each->path);
        return add(self, ortet_text(marked), INODE_FILE, ortet_text(each->reason));
    }
    uint64_t before = self->merged.own.next_number;
    int failure = add(self, path, INODE_FILE, each->found->module);
    return failure || self->merged.own.next_number == before
               ? failure
               : ortet__map_put(libraries, path, &each->found->id, sizeof(digest));
}

static ortet_status place_natives(loader *self, map_node **libraries) {
    ortet_status status = ortet__native_check(&self->natives, self->job.err);
    self->merged.own.elsewhere = 0;
    self->prefix = "";
    EACH_ITEM (const native_file, each, &self->natives.all) {
        if (status)
            break;
        self->job.host_path = *each->wheel ? each->wheel : "the packages";
        status = conclude(self, place_native(self, libraries, each));
    }
    return status;
}

static void free_loader(loader *self) {
    ortet__vfs_release(&self->merged);
    FREE_BUFFERS(&self->contents, &self->package);
    ortet__native_free(&self->natives);
    free(self);
}

/* NULL for lack of memory. */
static loader *new_loader(ortet_runtime *runtime, ortet_error *err) {
    loader *self = calloc(1, sizeof *self);
    if (!self || ortet__tree_init(&self->merged.own)) {
        if (self)
            free_loader(self);
        return NULL;
    }
    self->job =
        (transfer){.files = &self->merged, .top = ROOT_VNODE, .keeps_existing = true, .err = err};
    self->merged.own.limit = MOST_PACKAGE_BYTES;
    self->prefix = "";
    self->natives.runtime = runtime;
    (void)ortet__guest_find(&self->natives.python, runtime, "python", NULL);
    return self;
}

/* Python caches what a folder holds by its time, so other packages must have another. They all get
 * one second of the years from 2001 to 2009. */
static uint64_t date_of(uint64_t checksum) {
    return (1000000000 + checksum % 250000000) * SECOND;
}

static ortet_status read_all(host_mounts **out, map_node **libraries, ortet_runtime *runtime,
                             const char *const *paths, size_t count, ortet_error *err) {
    loader *self = new_loader(runtime, err);
    if (!self)
        return FAIL_NOMEM(err);
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = add_package(self, paths[i]);
    if (!status)
        status = place_natives(self, libraries);
    self->merged.own.now = date_of(self->checksum);
    if (!status && !count)
        status = ortet__host_mounts_new(out, NULL, 0, err);
    else if (!status && !(*out = ortet__host_mounts_of_tree(&self->merged.own, PACKAGES_FOLDER)))
        status = FAIL_NOMEM(err);
    free_loader(self);
    return status;
}

ortet_status ortet__packages_load(host_mounts **out, map_node **libraries, ortet_runtime *runtime,
                                  const char *const *paths, size_t count, ortet_error *err) {
    *out = NULL;
    *libraries = NULL;
    for (size_t i = 0; i < count; i++)
        if (!paths || !paths[i])
            return FAIL(err, ORTET_INVALID, "the path of a package is NULL");
    package_set set = {0};
    ortet_status status = ORTET_OK;
    bool is_stamped = count && ortet__packages_stamp(&set.stamp, paths, count);
    if (!is_stamped || !ortet__package_set_find(&set, runtime)) {
        status = read_all(&set.files, &set.libraries, runtime, paths, count, err);
        if (!status && is_stamped)
            ortet__package_set_keep(runtime, &set);
    }
    *out = set.files;
    *libraries = set.libraries;
    return status;
}

/* Two wheels may have one path, so these are kept by their ids. */
ortet_status ortet__wheel_libraries(map_node **libraries, ortet_runtime *runtime,
                                    const char *file_name, ortet_span wheel, ortet_error *err) {
    loader *self = new_loader(runtime, err);
    if (!self)
        return FAIL_NOMEM(err);
    map_node *by_path = NULL;
    self->job.host_path = file_name;
    self->is_for_pip = true;
    ortet_status status = end_package(self, add_wheel(self, wheel, ortet_text(file_name)));
    if (!status)
        status = place_natives(self, &by_path);
    EACH_ITEM (const native_file, each, &self->natives.all) {
        if (status)
            break;
        const digest *id = &each->found->id;
        if (ortet__map_put(libraries, (ortet_span){(const char *)id, sizeof *id}, id, sizeof *id))
            status = FAIL_NOMEM(err);
    }
    ortet__map_release(by_path);
    free_loader(self);
    return status;
}

const digest *ortet__library_set_find(const map_node *set, digest id) {
    EACH_LEAF (each, set)
        if (!memcmp(leaf_value(each), &id, sizeof id))
            return leaf_value(each);
    return NULL;
}
