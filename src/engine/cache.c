#include "engine/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "image/system.h"

enum { MOST_PARTS = 4, PIECE = 120 << 10, BLOCK = 4096, NAME_DIGITS = 32 };

/* The rule of pruning, in seconds since an entry's last use. */
enum { AN_HOUR = 3600, KEPT_IF_FULL = 24 * AN_HOUR, KEPT = 30 * KEPT_IF_FULL };
#define FULL_BYTES (UINT64_C(2) << 30)

/* Ends the file, since code and images are mapped from its start. It names its key, so a file that
 * was renamed is no entry. */
typedef struct trailer {
    digest key;
    uint64_t lengths[MOST_PARTS];
    uint64_t checksum;
} trailer;

typedef struct entry_name {
    char text[96];
} entry_name;

static entry_name name_of(cache_key key, const char *more) {
    entry_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s.%s%s", NAME_DIGITS,
                   ortet__digest_text(key.hash).text, key.suffix, more);
    return name;
}

int ortet__cache_open(const char *path) {
    if (!path)
        return -1;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && !ortet__make_folders(path, 0700))
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && !ortet__is_private_file(folder)) {
        (void)close(folder);
        folder = -1;
    }
    return folder;
}

/* One pass over a range of a file, a piece at a time, so that each is still in the CPU's cache when
 * it is hashed and copied. */
typedef struct pass {
    int from, to; /* `to` is -1 if there is to be no copy, or no room for one */
    uint64_t offset, end;
    int failure;
    char *piece;
    const char *view; /* of a file that is read where it is mapped */
} pass;

static bool is_zeros(const char *data, size_t length) {
    return !data[0] && !memcmp(data, data + 1, length - 1);
}

/* Half of a golden image is zeros, and those stay holes. */
static int write_piece(const pass *self, size_t length) {
    int failure = 0;
    for (size_t start = 0, end = 0; start < length && !failure; start = end += BLOCK) {
        while (end < length && !is_zeros(self->piece + end, min_u64(BLOCK, length - end)))
            end += BLOCK;
        if (end > start)
            failure = ortet__write_at(self->to, self->piece + start, min_u64(end, length) - start,
                                      self->offset + start);
    }
    return failure;
}

static ortet_span next_piece(void *user) {
    pass *self = user;
    if (self->view) {
        ortet_span rest = {self->view + self->offset, self->end - self->offset};
        self->offset = self->end;
        return rest;
    }
    size_t length = self->failure ? 0 : min_u64(PIECE, self->end - self->offset);
    if (length)
        self->failure = ortet__read_at(self->from, self->piece, length, self->offset);
    if (!self->failure && self->to >= 0 && write_piece(self, length)) {
        (void)close(self->to);
        self->to = -1;
    }
    self->offset += length;
    return (ortet_span){self->piece, self->failure ? 0 : length};
}

static pass begin_pass(int fd, bool copies) {
    pass self = {.from = fd, .to = -1, .piece = malloc(PIECE)};
    struct stat info;
    self.failure = !self.piece ? ENOMEM : (fstat(fd, &info) ? errno : 0);
    if (self.failure)
        return self;
    self.end = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    if (copies && self.end)
        (void)ortet__memory_file(&self.to, self.end);
    return self;
}

/* Leaves in `*fd` the copy, if there is one and all went well. */
static int end_pass(int *fd, pass *self) {
    free(self->piece);
    if (self->to >= 0 && !self->failure) {
        ortet__memory_file_seal(self->to);
        *fd = self->to;
    }
    if (self->to >= 0)
        (void)close(self->failure ? self->to : self->from);
    return self->failure;
}

int ortet__own_copy(int *fd) {
    pass whole = begin_pass(*fd, true);
    while (whole.to >= 0 && next_piece(&whole).length) {
    }
    return end_pass(fd, &whole);
}

/* Returns an errno value, and EINVAL for damage. */
static int check_parts(pass *each, cache_key key) {
    trailer last;
    if (each->end < sizeof last)
        return EINVAL;
    uint64_t length = each->end - sizeof last, checksum = 0;
    int failure = ortet__read_at(each->from, &last, sizeof last, length);
    if (failure || !digest_equals(last.key, key.hash))
        return failure ? failure : EINVAL;
    for (size_t i = 0; i < MOST_PARTS && !each->failure; i++) {
        if (last.lengths[i] > length - each->offset)
            return EINVAL;
        each->end = each->offset + last.lengths[i];
        checksum = ortet__checksum_pieces(next_piece, each, checksum);
    }
    if (each->failure)
        return each->failure;
    return each->offset == length && checksum == last.checksum ? 0 : EINVAL;
}

static bool read_entry(cache_entry *entry, cache_key key, bool in_place) {
    pass each = begin_pass(entry->fd, !in_place);
    if (!each.failure && in_place) {
        each.failure = ortet__map_descriptor(&entry->mapping, entry->fd);
        each.view = entry->mapping.data;
        each.end = entry->mapping.length;
    }
    if (!each.failure)
        each.failure = check_parts(&each, key);
    if (end_pass(&entry->fd, &each) ||
        (!in_place && ortet__map_descriptor(&entry->mapping, entry->fd)))
        return false;
    entry->contents = (ortet_span){entry->mapping.data, each.offset};
    return each.offset <= entry->mapping.length;
}

/* Its time of modification is that of its last use, to the hour. Times of access are often off. */
static void note_use(int fd) {
    struct stat info;
    if (!fstat(fd, &info) && info.st_mtime < time(NULL) - AN_HOUR)
        (void)futimens(fd, NULL);
}

/* Makes whoever would write to the file wait until it is closed. Nobody is to be told of that, and
 * until that is arranged the signal is one that ends no process. */
static bool take_lease(int fd) {
#ifdef __linux__
    if (fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_RDLCK))
        return false;
    (void)fcntl(fd, F_SETOWN, 0);
    return true;
#else
    (void)fd;
    return false;
#endif
}

static bool get_entry(cache_entry *out, int folder, cache_key key, bool installed, bool is_brief) {
    *out = (cache_entry){.fd = -1};
    if (folder >= 0)
        out->fd = openat(folder, name_of(key, "").text,
                         O_RDONLY | O_CLOEXEC | O_NONBLOCK | (installed ? 0 : O_NOFOLLOW));
    if (out->fd >= 0 && !installed)
        note_use(out->fd);
    bool is_trusted = out->fd >= 0 && (installed || ortet__is_private_file(out->fd));
    out->is_leased = is_trusted && is_brief && take_lease(out->fd);
    if (is_trusted && read_entry(out, key, installed || out->is_leased))
        return true;
    ortet__cache_close(out);
    return false;
}

bool ortet__cache_get(cache_entry *out, int folder, cache_key key, bool installed) {
    return get_entry(out, folder, key, installed, false);
}

program *ortet__cache_program(engine *home, int folder, cache_key key, bool installed) {
    cache_entry entry;
    program *code = NULL;
    if (get_entry(&entry, folder, key, installed, !installed))
        (void)ortet__program_load(&code, home, entry.is_leased ? -1 : entry.fd, entry.contents,
                                  NULL);
    ortet__cache_close(&entry);
    return code;
}

void ortet__cache_close(cache_entry *entry) {
    ortet__unmap_file(&entry->mapping);
#ifdef __linux__
    if (entry->is_leased) /* A forked child may share the descriptor. */
        (void)fcntl(entry->fd, F_SETLEASE, F_UNLCK);
#endif
    close_if_open(entry->fd);
    *entry = (cache_entry){.fd = -1};
}

int ortet__cache_install(int folder, cache_key key, const ortet_span *parts, size_t count) {
    trailer last = {.key = key.hash};
    ortet_span all[MOST_PARTS + 1];
    for (size_t i = 0; i < MOST_PARTS; i++) {
        all[i] = i < count ? parts[i] : ortet_text("");
        last.lengths[i] = all[i].length;
        last.checksum = ortet__checksum(all[i].data, all[i].length, last.checksum);
    }
    all[MOST_PARTS] = (ortet_span){(const char *)&last, sizeof last};
    return ortet__replace_file(folder, name_of(key, "").text, 0644, all, COUNT_OF(all));
}

/* What follows the hash in the name of an entry, or of a draft that a crash left. NULL for any
 * other file, since the folder may be one that the user has other things in. */
static const char *suffix_of(const char *name) {
    if (strspn(name, HEX_DIGITS) != NAME_DIGITS)
        return NULL;
    const char *suffix = name + NAME_DIGITS;
    size_t length = strlen(suffix);
    if (length > DRAFT_SUFFIX && !strcmp(suffix + length - strlen(".tmp"), ".tmp"))
        length -= DRAFT_SUFFIX;
    ortet_span kind = {suffix, length};
    return span_equals(kind, ".code") || span_equals(kind, ".image") ? suffix : NULL;
}

/* A reader keeps a removed file for as long as it has it open, and a lock only saves work. So at
 * worst another process compiles once more. */
static void remove_entry(int folder, const char *name, const char *suffix) {
    entry_name held, mark;
    (void)snprintf(held.text, sizeof held.text, "%.80s.lock", name);
    (void)snprintf(mark.text, sizeof mark.text, "%.80s.pruned", name);
    if (strcmp(suffix, ".code") != 0)
        (void)unlinkat(folder, held.text, 0);
    else if (renameat(folder, held.text, folder, mark.text) && errno != ENOENT)
        return;
    (void)unlinkat(folder, name, 0);
}

/* Returns how many bytes the remaining entries take. */
static uint64_t remove_unused(DIR *listing, time_t since) {
    uint64_t bytes = 0;
    rewinddir(listing);
    for (const struct dirent *each; (each = readdir(listing));) {
        const char *suffix = suffix_of(each->d_name);
        struct stat info;
        if (!suffix || fstatat(dirfd(listing), each->d_name, &info, AT_SYMLINK_NOFOLLOW))
            continue;
        if (info.st_mtime < since)
            remove_entry(dirfd(listing), each->d_name, suffix);
        else
            bytes += (uint64_t)info.st_size;
    }
    return bytes;
}

static void prune(int folder) {
    /* Or a process that compiles many small modules would list the folder for each. */
    static _Atomic(time_t) pruned_at;
    time_t now = time(NULL), last = pruned_at;
    if (now - last < AN_HOUR || !atomic_compare_exchange_strong(&pruned_at, &last, now))
        return;
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        close_if_open(fd);
        return;
    }
    if (remove_unused(listing, now - KEPT) > FULL_BYTES)
        (void)remove_unused(listing, now - KEPT_IF_FULL);
    (void)closedir(listing);
}

int ortet__cache_put(int folder, cache_key key, const ortet_span *parts, size_t count) {
    prune(folder);
    return ortet__cache_install(folder, key, parts, count);
}

ortet_status ortet__cache_compile(program **out, engine *home, int folder, cache_key key,
                                  ortet_span wasm, ortet_error *err) {
    buffer native = {0};
    ortet_status status = ortet__compile(&native, home, wasm, err);
    ortet_span code = buffer_span(&native);
    if (!status && folder >= 0)
        (void)ortet__cache_put(folder, key, &code, 1);
    if (!status)
        status = ortet__program_load(out, home, -1, code, err);
    ortet__buffer_free(&native);
    return status;
}

static bool is_own(int folder, entry_name name, mode_t forbidden) {
    struct stat info;
    return !fstatat(folder, name.text, &info, AT_SYMLINK_NOFOLLOW) && info.st_uid == geteuid() &&
           !(info.st_mode & forbidden);
}

bool ortet__cache_has_had(int folder, cache_key key) {
    return folder >= 0 && (is_own(folder, name_of(key, ""), S_IWGRP | S_IWOTH) ||
                           is_own(folder, name_of(key, ".pruned"), 0));
}

int ortet__cache_lock(int folder, cache_key key) {
    if (folder < 0)
        return -1;
    int held =
        openat(folder, name_of(key, ".lock").text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    while (held >= 0 && flock(held, LOCK_EX) && errno == EINTR) {
    }
    return held;
}

void ortet__cache_unlock(int held) {
    if (held < 0)
        return;
    /* Closing alone would not do while a forked child shares the descriptor. */
    (void)flock(held, LOCK_UN);
    (void)close(held);
}
