/* A store in a host's folder, where a key is a file's path.
 *
 * Not every key can be one: "../x" and "a//b" are keys, and so are both "a" and "a/b". Such a key
 * is kept aside, in a file named by its hash that holds the key, a NUL and the value.
 *
 * Writers take turns by flock, on a file that is also kept aside. The system lets go of the lock
 * of a process that dies, and NFS passes it to the server. */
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
#include "hostfs/closing.h"
#include "hostfs/folder.h"
#include "store/store.h"

#define ASIDE ".ortet-keys"

/* How snapshots and journals start (docs/formats.md), by whichever call they are put. */
static const char *const private_starts[] = {"ORTETSNP", "ORTETJNL"};

typedef struct folder_store {
    store_backend backend;
    char root[];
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

/* Functions below return an errno value. ENOENT is anything that is no regular file. */
static int read_value(const folder_store *self, store_request *request, const char *path,
                      size_t offset) {
    const served_folder home = {self->root, .recent = &(recent_folder){0}};
    struct stat info = {.st_mode = S_IFREG};
    int fd = -1, failure = ortet__folder_open(&fd, &info, &home, path, O_RDONLY);
    if (failure)
        return failure == ELOOP || !S_ISREG(info.st_mode) ? ENOENT : failure;
    uint64_t length = time_until((uint64_t)info.st_size, offset);
    if (ortet__store_has_room(request, length))
        failure = ortet__read_into(&request->data, fd, offset, length);
    (void)ortet__close_file(fd);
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
        if (!failure)
            failure = close_after(place, mkdirat(place.folder, place.name, 0777));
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
    if (!failure) {
        int result = fstatat(place.folder, place.name, &info, AT_SYMLINK_NOFOLLOW);
        if (!result && S_ISREG(info.st_mode))
            result = unlinkat(place.folder, place.name, 0);
        failure = close_after(place, result);
    }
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
    int failure = is_alone ? open_place_to_write(&place, self, path)
                           : ortet__open_beneath(&place, self->root, path);
    if (!failure) {
        *fd = openat(place.folder, place.name,
                     (is_alone ? O_RDWR | O_CREAT : O_RDONLY) | CAUTIOUSLY, 0666);
        failure = close_after(place, *fd);
    }
    while (!failure && flock(*fd, is_alone ? LOCK_EX : LOCK_SH))
        failure = errno == EINTR ? 0 : errno;
    return is_alone ? failure : unless_merely_absent(self, failure);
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

static int list_aside(store_request *request, host_place at) {
    char key[MAX_KEY + 2] = "";
    int fd = openat(at.folder, at.name, O_RDONLY | CAUTIOUSLY);
    ssize_t got = fd < 0 ? -1 : read(fd, key, sizeof key - 1);
    int failure = got < 0 && ortet__is_host_trouble(errno) ? errno : 0;
    if (got > 0 && !strcmp(aside_path_of(key).text + sizeof ASIDE, at.name))
        (void)ortet__store_answer_key(request, ortet_text(key));
    close_if_open(fd);
    return failure;
}

typedef struct listing {
    store_request *request;
    buffer folders;         /* a word list, of those that are to be read */
    char path[MAX_KEY + 1]; /* of the one that is being read */
} listing;

static int list_entry(host_place at, host_entry entry, void *user) {
    listing *self = user;
    if (self->request->failure.status)
        return ECANCELED;
    if (entry.type == INODE_FILE && !strcmp(self->path, ASIDE))
        return list_aside(self->request, at);
    char key[MAX_KEY + 1];
    int length = snprintf(key, sizeof key, "%s%s%s", self->path, *self->path ? "/" : "", at.name);
    if (length > MAX_KEY || !is_plain_path(key) || !starts_with(key, self->request->key))
        return 0;
    if (entry.type == INODE_FOLDER)
        buffer_add_word(&self->folders, key);
    else if (entry.type == INODE_FILE)
        (void)ortet__store_answer_key(self->request, ortet_text(key));
    return 0;
}

static int list(const folder_store *self, store_request *request) {
    listing state = {.request = request};
    ortet_span top = folder_name(ortet_text(request->key));
    (void)snprintf(state.path, sizeof state.path, "%.*s", (int)top.length, top.data);
    buffer_add_word(&state.folders, ASIDE);
    if (!top.length || is_plain_path(state.path))
        buffer_add_word(&state.folders, state.path);
    int failure = 0;
    for (size_t at = 0; at < state.folders.length && !failure; at += strlen(state.path) + 1) {
        host_place place;
        (void)snprintf(state.path, sizeof state.path, "%s", state.folders.data + at);
        if (!(failure = ortet__open_beneath(&place, self->root, state.path))) {
            failure = ortet__take_entries(place, list_entry, &state);
            (void)close(place.folder);
        }
        failure = unless_merely_absent(self, failure);
    }
    request->data.failed |= FREE_BUFFERS(&state.folders);
    return failure;
}

static bool ask_folder(store_backend *backend, store_request *request) {
    const folder_store *self = (folder_store *)backend;
    int failure = request->verb == STORE_GET   ? get(self, request)
                  : request->verb == STORE_PUT ? change(self, request)
                                               : list(self, request);
    if (failure == ENOMEM)
        (void)FAIL_NOMEM(&request->failure);
    else if (failure && !request->failure.status)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "cannot %s the store's folder: %s",
                   request->verb == STORE_PUT ? "write to" : "read", strerror(failure));
    return true;
}

static void destroy_folder(store_backend *backend) {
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
    folder_store *self = malloc(sizeof *self + strlen(root) + 1);
    if (!self)
        return FAIL_NOMEM(err);
    self->backend = (store_backend){.advance = ask_folder, .destroy = destroy_folder};
    memcpy(self->root, root, strlen(root) + 1);
    return ortet__store_wrap(out, &self->backend, err);
}
