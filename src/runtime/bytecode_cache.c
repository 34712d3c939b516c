#include "runtime/bytecode_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "base/text.h"
#include "engine/cache.h"

enum { PART_BYTES = 2 << 20, MOST_ENTRY_BYTES = 8 << 20, BLOCK = 4096, AN_HOUR = 3600 };

/* Ends the file. With it, one that was renamed or is half written is no entry, so an entry needs
 * neither a draft nor a sync. */
typedef struct trailer {
    digest key;
    uint64_t checksum;
} trailer;

static trailer trailer_of(digest key, ortet_span code) {
    return (trailer){key, ortet__checksum(code.data, code.length, 0)};
}

/* The path of the key's part, followed by `end`. */
static bool find_path(char *out, const char *cache_path, const digest_text *name, const char *end) {
    return cache_path &&
           snprintf(out, PATH_MAX, "%s/bytecode/%.2s/%s", cache_path, name->text, end) < PATH_MAX;
}

static bool read_entry(buffer *out, int fd, digest key) {
    struct stat info;
    if (!ortet__is_private_file(fd) || ortet__read_whole(out, fd, MOST_ENTRY_BYTES) ||
        out->length < sizeof(trailer))
        return false;
    trailer found;
    ortet__buffer_pop(out, &found, sizeof found);
    trailer wanted = trailer_of(key, buffer_span(out));
    if (memcmp(&found, &wanted, sizeof wanted) != 0)
        return false;
    /* The time of modification stands for that of the last use. */
    if (!fstat(fd, &info) && info.st_mtime < time(NULL) - AN_HOUR)
        (void)futimens(fd, NULL);
    return true;
}

bool ortet__bytecode_get(buffer *out, const char *cache_path, digest key) {
    char path[PATH_MAX];
    digest_text name = ortet__digest_text(key);
    int fd = find_path(path, cache_path, &name, name.text)
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
                 : -1;
    bool is_found = fd >= 0 && read_entry(out, fd, key);
    close_if_open(fd);
    if (!is_found)
        ortet__buffer_free(out);
    return is_found;
}

typedef struct listed {
    digest_text name;
    time_t used;
    uint64_t bytes;
} listed;

static int newest_first(const void *left, const void *right) {
    time_t a = ((const listed *)left)->used, b = ((const listed *)right)->used;
    return (a < b) - (a > b);
}

/* Removes entries until `wanted` more bytes fit. False if it cannot tell what there is. */
static bool make_room(DIR *part, int folder, uint64_t wanted) {
    buffer all = {0};
    for (const struct dirent *each; (each = readdir(part));) {
        digest key;
        struct stat info;
        if (!ortet__digest_parse(&key, ortet_text(each->d_name)) ||
            fstatat(folder, each->d_name, &info, AT_SYMLINK_NOFOLLOW))
            continue;
        listed entry = {ortet__digest_text(key), info.st_mtime, (uint64_t)info.st_size + BLOCK};
        ortet__buffer_add(&all, &entry, sizeof entry);
    }
    ortet__buffer_sort(&all, sizeof(listed), newest_first);
    EACH_ITEM (listed, each, &all)
        if ((wanted += each->bytes) > PART_BYTES)
            (void)unlinkat(folder, each->name.text, 0);
    return !FREE_BUFFERS(&all);
}

static void write_entry(int folder, const char *name, digest key, ortet_span code) {
    (void)unlinkat(folder, name, 0);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    trailer last = trailer_of(key, code);
    if (ortet__write_at(fd, code.data, code.length, 0) ||
        ortet__write_at(fd, &last, sizeof last, code.length))
        (void)unlinkat(folder, name, 0);
    (void)close(fd);
}

void ortet__bytecode_put(const char *cache_path, digest key, ortet_span code) {
    char path[PATH_MAX];
    digest_text name = ortet__digest_text(key);
    if (code.length + sizeof(trailer) > MOST_ENTRY_BYTES || !find_path(path, cache_path, &name, ""))
        return;
    int cache = ortet__cache_open(cache_path);
    if (cache < 0)
        return;
    (void)close(cache);
    int folder = ortet__cache_open(path);
    DIR *part = folder < 0 ? NULL : fdopendir(folder);
    if (part && make_room(part, folder, code.length))
        write_entry(folder, name.text, key, code);
    if (part)
        (void)closedir(part);
    else
        close_if_open(folder);
}
