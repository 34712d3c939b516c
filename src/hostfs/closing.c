#include "hostfs/closing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/lock.h"

/* Parking allocates nothing, so it cannot fail. Free files make way once there are this many. */
enum { MOST_PARKED = 1024, CROWDED = 32 };

typedef struct parked {
    int fd, access;
    dev_t disk;
    ino_t number;
    unsigned generation; /* a forked child shares its parent's open files, and so their locks */
} parked;

static struct {
    lock guard;
    atomic_size_t count;
    parked each[MOST_PARKED];
} lot;
static pthread_once_t lot_once = PTHREAD_ONCE_INIT;

static void start_lot(void) {
    ortet__lock_init(&lot.guard);
}

static void enter_lot(void) {
    (void)pthread_once(&lot_once, start_lot);
    lock_take(&lot.guard);
}

/* Only the first lock in the way is reported, so any may hide one of this process's. */
static bool is_locked(int fd) {
    struct flock any = {.l_type = F_WRLCK};
    return !fcntl(fd, F_OFD_GETLK, &any) && any.l_type != F_UNLCK;
}

static bool is_of(const parked *entry, const struct stat *file) {
    return entry->disk == file->st_dev && entry->number == file->st_ino;
}

static void close_free_files(void) {
    for (size_t i = lot.count; i-- > 0;) {
        if (is_locked(lot.each[i].fd))
            continue;
        (void)close(lot.each[i].fd);
        lot.each[i] = lot.each[--lot.count];
    }
}

/* Unless it `must` be parked, it is only beside another descriptor of its file. */
static int put_away(int fd, bool must) {
    struct stat info;
    bool is_parked = false;
    if ((must || lot.count) && !fstat(fd, &info) && info.st_nlink) {
        enter_lot();
        for (size_t i = 0; i < lot.count && !must; i++)
            must = is_of(&lot.each[i], &info);
        if (must && lot.count >= CROWDED)
            close_free_files();
        is_parked = must && lot.count < MOST_PARKED;
        if (is_parked)
            lot.each[lot.count++] = (parked){fd, fcntl(fd, F_GETFL) & O_ACCMODE, info.st_dev,
                                             info.st_ino, ortet__generation()};
        lock_release(&lot.guard);
    }
    return is_parked || !close(fd) ? 0 : errno;
}

int ortet__close_file(int fd) {
    return put_away(fd, is_locked(fd));
}

void ortet__park_file(int fd) {
    (void)put_away(fd, true);
}

int ortet__take_parked(const struct stat *file, int flags) {
    if (!lot.count)
        return -1;
    int fd = -1;
    unsigned generation = ortet__generation();
    enter_lot();
    for (size_t i = 0; i < lot.count && fd < 0; i++) {
        parked *entry = &lot.each[i];
        if (is_of(entry, file) && entry->access == (flags & O_ACCMODE) &&
            entry->generation == generation) {
            fd = entry->fd;
            *entry = lot.each[--lot.count];
        }
    }
    lock_release(&lot.guard);
    return fd;
}

void ortet__close_parked(void) {
    if (!lot.count)
        return;
    enter_lot();
    close_free_files();
    lock_release(&lot.guard);
}
