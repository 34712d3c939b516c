#include "engine/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hostfile.h"

enum { MOST_PARTS = 4 };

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
    (void)snprintf(name.text, sizeof name.text, "%.32s.%s%s", ortet__digest_text(key.hash).text,
                   key.suffix, more);
    return name;
}

static bool is_private(int fd) {
    struct stat info;
    return !fstat(fd, &info) && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH));
}

int ortet__cache_open(const char *path) {
    if (!path)
        return -1;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && !ortet__make_folders(path, 0700))
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && !is_private(folder)) {
        (void)close(folder);
        folder = -1;
    }
    return folder;
}

static bool is_whole(cache_entry *entry, cache_key key) {
    trailer last;
    if (entry->mapping.length < sizeof last)
        return false;
    entry->contents = (ortet_span){entry->mapping.data, entry->mapping.length - sizeof last};
    memcpy(&last, entry->contents.data + entry->contents.length, sizeof last);
    if (memcmp(&last.key, &key.hash, sizeof last.key) != 0)
        return false;
    reader in = reader_of(entry->contents);
    uint64_t checksum = 0;
    for (size_t i = 0; i < MOST_PARTS; i++) {
        ortet_span part = reader_take(&in, last.lengths[i]);
        checksum = ortet__checksum(part.data, part.length, checksum);
    }
    return !in.failed && !in.left && checksum == last.checksum;
}

bool ortet__cache_get(cache_entry *out, int folder, cache_key key, bool installed) {
    *out = (cache_entry){.fd = -1};
    if (folder >= 0)
        out->fd = openat(folder, name_of(key, "").text,
                         O_RDONLY | O_CLOEXEC | O_NONBLOCK | (installed ? 0 : O_NOFOLLOW));
    if (out->fd >= 0 && (installed || is_private(out->fd)) &&
        !ortet__map_descriptor(&out->mapping, out->fd) && is_whole(out, key))
        return true;
    ortet__cache_close(out);
    return false;
}

void ortet__cache_close(cache_entry *entry) {
    ortet__unmap_file(&entry->mapping);
    if (entry->fd >= 0)
        (void)close(entry->fd);
    *entry = (cache_entry){.fd = -1};
}

int ortet__cache_put(int folder, cache_key key, const ortet_span *parts, size_t count) {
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
