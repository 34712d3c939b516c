/* A store in a host's folder, where a key is a file's path.
 *
 * Not every key can be one: "../x" and "a//b" are keys, and so are both "a" and "a/b". Such a key
 * is kept aside, in a file named by its hash that holds the key, a NUL and the value.
 *
 * Writers take turns by flock, on a file that is also kept aside. The system lets go of the lock
 * of a process that dies, and NFS passes it to the server. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "hostfs/folder.h"
#include "store/store.h"

#define ASIDE ".ortet-keys"

/* How snapshots and journals start (docs/formats.md), by whichever call they are put. */
static const char *const private_starts[] = {"ORTETSNP", "ORTETJNL"};

typedef struct folder_store {
    store_backend backend;
    char *root;
} folder_store;

static bool is_plain_name(ortet_span name) {
    const char *suffix = name.length > DRAFT_SUFFIX ? name.data + name.length - DRAFT_SUFFIX : "";
    bool is_draft =
        suffix[0] == '.' && strspn(suffix + 1, HEX_DIGITS) == 16 && !memcmp(suffix + 17, ".tmp", 4);
    return name.length && name.length <= NAME_MAX && !is_draft && !span_equals(name, ".") &&
           !span_equals(name, "..") && !span_equals(name, ASIDE);
}

static bool is_plain_path(const char *path) {
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (!is_plain_name((ortet_span){path, length}))
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

typedef struct aside_path {
    char text[sizeof ASIDE + sizeof(digest_text)];
} aside_path;

static aside_path aside_path_of(const char *key) {
    aside_path path;
    ortet_span text = ortet_text(key);
    (void)snprintf(path.text, sizeof path.text, ASIDE "/%s",
                   ortet__digest_text(ortet__sha256(&text, 1)).text);
    return path;
}

/* A folder that has gone is a failure, not an empty store. */
static int unless_merely_absent(const folder_store *self, int failure) {
    if (failure != ENOENT)
        return failure;
    return access(self->root, F_OK) ? errno : 0;
}

/* Functions below return an errno value. ENOENT is anything that is not of the `type` asked for. */
static int open_entry(int *fd, const folder_store *self, const char *path, mode_t type) {
    host_place place;
    struct stat info;
    int failure = ortet__open_beneath(&place, self->root, path);
    if (failure)
        return failure;
    /* Merely opening a device can have effects. */
    if (fstatat(place.folder, place.name, &info, AT_SYMLINK_NOFOLLOW))
        failure = errno;
    else if ((info.st_mode & S_IFMT) != type)
        failure = ENOENT;
    else if ((*fd = openat(place.folder, place.name,
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0)
        failure = errno == ELOOP ? ENOENT : errno;
    (void)close(place.folder);
    return failure;
}

static int read_value(const folder_store *self, store_request *request, const char *path,
                      size_t offset) {
    int fd = -1, failure = open_entry(&fd, self, path, S_IFREG);
    if (failure)
        return failure;
    char piece[16 << 10];
    for (ssize_t got; (got = pread(fd, piece, sizeof piece, (off_t)offset));) {
        if (got < 0 && errno == EINTR)
            continue;
        failure = got < 0 ? errno : 0;
        if (failure || !ortet__store_answer(request, (ortet_span){piece, (size_t)got}))
            break;
        offset += (size_t)got;
    }
    (void)close(fd);
    request->found = true;
    return failure;
}

static int get(const folder_store *self, store_request *request) {
    const char *key = request->key;
    int failure = is_plain_path(key) ? read_value(self, request, key, 0) : ENOENT;
    if (failure == ENOENT)
        failure = read_value(self, request, aside_path_of(key).text, strlen(key) + 1);
    return unless_merely_absent(self, failure);
}

static int make_parents(const folder_store *self, const char *path) {
    char parent[MAX_KEY + 1];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        host_place place;
        (void)snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        int failure = ortet__open_beneath(&place, self->root, parent);
        if (failure)
            return failure;
        failure = mkdirat(place.folder, place.name, 0777) ? errno : 0;
        (void)close(place.folder);
        if (failure && failure != EEXIST)
            return failure;
    }
    return 0;
}

static file_privacy privacy_of(ortet_span value) {
    for (size_t i = 0; i < COUNT_OF(private_starts); i++)
        if (span_equals((ortet_span){value.data, min_u64(value.length, strlen(private_starts[i]))},
                        private_starts[i]))
            return NEVER_PUBLIC;
    return USUAL_MODE;
}

static int open_place_to_write(host_place *out, const folder_store *self, const char *path) {
    int failure = ortet__open_beneath(out, self->root, path);
    if (failure == ENOENT && !(failure = make_parents(self, path)))
        failure = ortet__open_beneath(out, self->root, path);
    return failure;
}

/* The last of `parts` is the value. */
static int write_file(const folder_store *self, const char *path, const ortet_span *parts,
                      size_t count) {
    host_place place;
    int failure = open_place_to_write(&place, self, path);
    if (failure)
        return failure;
    failure =
        ortet__rewrite_file(place.folder, place.name, privacy_of(parts[count - 1]), parts, count);
    (void)close(place.folder);
    return failure;
}

static int put(const folder_store *self, const store_request *request) {
    const char *key = request->key;
    ortet_span parts[] = {{key, strlen(key) + 1}, request->value};
    int failure = is_plain_path(key) ? write_file(self, key, &parts[1], 1) : ENOENT;
    if (failure == ENOENT || failure == EISDIR)
        failure = write_file(self, aside_path_of(key).text, parts, COUNT_OF(parts));
    return failure;
}

static int remove_file(const folder_store *self, const char *path) {
    host_place place;
    struct stat info;
    int failure = ortet__open_beneath(&place, self->root, path);
    if (failure)
        return unless_merely_absent(self, failure);
    if (fstatat(place.folder, place.name, &info, AT_SYMLINK_NOFOLLOW) ||
        (S_ISREG(info.st_mode) && unlinkat(place.folder, place.name, 0)))
        failure = errno;
    (void)close(place.folder);
    return unless_merely_absent(self, failure);
}

/* The file aside goes first, or a reader could find an older value there. */
static int remove_key(const folder_store *self, const char *key) {
    int failure = remove_file(self, aside_path_of(key).text);
    return failure || !is_plain_path(key) ? failure : remove_file(self, key);
}

static int put_if(const folder_store *self, store_request *request) {
    int failure = get(self, request);
    ortet_span held = buffer_span(&request->data);
    if (failure || request->failure.status ||
        !ortet__store_expects(request, request->found ? &held : NULL))
        return failure;
    return put(self, request);
}

/* Keys share 256 locks. Only a conditional put makes one, and other writers wait for those that
 * exist, so a folder that has no conditional puts holds nothing but its values. */
static int take_lock(int *fd, const folder_store *self, const store_request *request) {
    char path[sizeof ASIDE + 16];
    (void)snprintf(path, sizeof path, ASIDE "/%.2s.lock",
                   aside_path_of(request->key).text + sizeof ASIDE);
    bool is_alone = request->change == CHANGE_IF_EXPECTED;
    host_place place;
    int failure =
        is_alone ? open_place_to_write(&place, self, path) : open_entry(fd, self, path, S_IFREG);
    if (failure)
        return is_alone ? failure : unless_merely_absent(self, failure);
    if (is_alone) {
        *fd = openat(place.folder, place.name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        failure = *fd < 0 ? errno : 0;
        (void)close(place.folder);
    }
    while (!failure && flock(*fd, is_alone ? LOCK_EX : LOCK_SH))
        failure = errno == EINTR ? 0 : errno;
    return failure;
}

static int change(const folder_store *self, store_request *request) {
    int held = -1, failure = take_lock(&held, self, request);
    if (!failure)
        failure = request->change == CHANGE_ALWAYS   ? put(self, request)
                  : request->change == CHANGE_DELETE ? remove_key(self, request->key)
                                                     : put_if(self, request);
    if (held >= 0) {
        /* Closing is not enough if another thread has forked meanwhile. */
        (void)flock(held, LOCK_UN);
        (void)close(held);
    }
    return failure;
}

static int list_aside(store_request *request, int folder, const char *name) {
    char key[MAX_KEY + 2] = "";
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, key, sizeof key - 1);
    int failure = got < 0 && ortet__is_host_trouble(errno) ? errno : 0;
    if (got > 0 && !strcmp(aside_path_of(key).text + sizeof ASIDE, name))
        (void)ortet__store_answer_key(request, ortet_text(key));
    if (fd >= 0)
        (void)close(fd);
    return failure;
}

static unsigned type_of(int folder, const struct dirent *entry) {
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    return fstatat(folder, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) ? DT_UNKNOWN
                                                                      : IFTODT(info.st_mode);
}

/* Answers the matching files of one folder, and adds its matching folders to `waiting`. */
static int list_folder(const folder_store *self, store_request *request, const char *path,
                       buffer *waiting) {
    int fd = -1, failure = open_entry(&fd, self, path, S_IFDIR);
    DIR *folder = failure ? NULL : fdopendir(fd);
    if (!folder) {
        failure = failure ? failure : errno;
        if (fd >= 0)
            (void)close(fd);
        return unless_merely_absent(self, failure);
    }
    for (const struct dirent *entry;
         !failure && !request->failure.status && (errno = 0, entry = readdir(folder));) {
        char key[MAX_KEY + 1];
        int length = snprintf(key, sizeof key, "%s%s%s", path, *path ? "/" : "", entry->d_name);
        unsigned type = type_of(fd, entry);
        if (type == DT_REG && !strcmp(path, ASIDE))
            failure = list_aside(request, fd, entry->d_name);
        else if (length > MAX_KEY || !is_plain_path(key) ||
                 strncmp(key, request->key, strlen(request->key)) != 0)
            continue;
        else if (type == DT_DIR)
            ortet__buffer_add(waiting, key, (size_t)length + 1);
        else if (type == DT_REG)
            (void)ortet__store_answer_key(request, ortet_text(key));
    }
    if (!failure && !request->failure.status)
        failure = errno;
    (void)closedir(folder);
    return failure;
}

static int list(const folder_store *self, store_request *request) {
    char path[MAX_KEY + 1];
    const char *slash = strrchr(request->key, '/');
    (void)snprintf(path, sizeof path, "%.*s", slash ? (int)(slash - request->key) : 0,
                   request->key);
    buffer waiting = {0};
    ortet__buffer_add(&waiting, ASIDE, sizeof ASIDE);
    if (!slash || is_plain_path(path))
        ortet__buffer_add(&waiting, path, strlen(path) + 1);
    int failure = 0;
    for (size_t at = 0; at < waiting.length && !failure; at += strlen(path) + 1) {
        (void)snprintf(path, sizeof path, "%s", waiting.data + at);
        failure = list_folder(self, request, path, &waiting);
    }
    request->data.failed |= FREE_BUFFERS(&waiting);
    return failure;
}

static bool ask_folder(store_backend *backend, store_request *request) {
    const folder_store *self = (folder_store *)backend;
    int failure = request->verb == STORE_GET   ? get(self, request)
                  : request->verb == STORE_PUT ? change(self, request)
                                               : list(self, request);
    if (failure == ENOMEM)
        (void)FAIL_NOMEM(&request->failure);
    else if (failure)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "cannot %s the store's folder: %s",
                   request->verb == STORE_PUT ? "write to" : "read", strerror(failure));
    return true;
}

static void destroy_folder(store_backend *backend) {
    free(((folder_store *)backend)->root);
    free(backend);
}

ortet_status ortet_store_new_folder(ortet_store **out, const char *path, ortet_error *err) {
    *out = NULL;
    if (!path || !*path)
        return FAIL(err, ORTET_INVALID, "the store's folder is NULL or empty");
    char root[PATH_MAX];
    struct stat info;
    int failure = access(path, F_OK) ? ortet__make_folders(path, 0777) : 0;
    if (!failure && (!realpath(path, root) || stat(root, &info)))
        failure = errno;
    else if (!failure && !S_ISDIR(info.st_mode))
        failure = ENOTDIR;
    if (failure)
        return FAIL(err, ORTET_STORE_ERROR, "cannot keep a store in %.300s: %s", path,
                    strerror(failure));
    folder_store *self = malloc(sizeof *self);
    char *copy = self ? strdup(root) : NULL;
    if (!copy) {
        free(self);
        return FAIL_NOMEM(err);
    }
    *self = (folder_store){{.advance = ask_folder, .destroy = destroy_folder}, copy};
    return ortet__store_wrap(out, &self->backend, err);
}
