/* mmap(). WebAssembly has one private memory, so a mapping is a copy.
 *
 * A shared one is merged with its file around each call by which a change could be seen or be told
 * of, and now and then in between. Processes take turns, so they see what they might on Linux.
 * Within a process, mappings of the same bytes share one copy. */
#define _WASI_EMULATED_MMAN /* NOLINT(bugprone-reserved-identifier): shows the declarations */
#include "mappings.h"

#include "../runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>

#include "machine_abi.h"
#include "process_abi.h"
#include "wasi_import.h"

enum {
    PAGE_BYTES = 4096,
    WHOLE_FILE_BYTES = 4 << 20, /* up to here all of a file is copied, so that its views overlap */
    CHEAP_BYTES = 64 << 10      /* to merge around any call at all */
};

typedef struct region {
    struct region *next;
    char *data, *twin;
    ortet_mapping shown; /* the same, for the host */
    dev_t device;
    int fd; /* -1 for one that has no file to follow */
    unsigned users;
    bool is_shared;
} region;

static region *regions;
static bool has_company;

static int fail(int number) {
    errno = number;
    return -1;
}

static int merge(region *each) {
    each->shown.data = (uintptr_t)each->data;
    each->shown.twin = (uintptr_t)each->twin;
    int32_t result = each->fd < 0 ? 0 : ortet_fd_merge(each->fd, &each->shown);
    return result < 0 ? fail(-result) : 0;
}

int mappings_sync(void) {
    int status = 0;
    for (region *each = regions; each; each = each->next)
        if (merge(each) < 0 && errno != EBADF) /* the program may close all descriptors */
            status = -1;
    return status;
}

void mappings_refresh(void) {
    int saved = errno;
    __wasi_filestat_t file;
    for (region *each = regions; each; each = each->next)
        if (each->fd >= 0 && __wasi_fd_filestat_get((__wasi_fd_t)each->fd, &file) == 0 &&
            file.ctim != each->shown.stamp)
            (void)merge(each);
    errno = saved;
}

int mappings_publish(void) {
    has_company = true;
    return mappings_sync();
}

void mappings_tick(void) {
    static size_t credit;
    if (!regions || !(has_company || guest.is_command))
        return;
    size_t total = 0;
    for (region *each = regions; each; each = each->next)
        total += each->fd < 0 ? 0 : each->shown.size;
    if ((credit += PAGE_BYTES) < total)
        return;
    int saved = errno;
    credit = 0;
    (void)mappings_sync();
    errno = saved;
}

/* Has the region follow the file behind `fd`, with a descriptor of its own. */
static int follow(region *each, int fd, const struct stat *file, bool writes) {
    char *twin = writes ? malloc(each->shown.size) : NULL;
    int own = writes && !twin ? fail(ENOMEM) : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0) {
        free(twin);
        return -1;
    }
    if (each->fd >= 0)
        close(each->fd);
    if (twin)
        memcpy(twin, each->data, each->shown.size);
    each->twin = twin;
    each->fd = own;
    each->device = file->st_dev;
    each->shown.file = file->st_ino;
    return 0;
}

static int give_file(region *each) {
    char path[32];
    (void)snprintf(path, sizeof path, "/dev/shm/.map-%d", ortet_process_id(0, ORTET_ID_PROCESS));
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return -1;
    struct stat file;
    bool failed = unlink(path) < 0 || ftruncate(fd, each->shown.size) < 0 || fstat(fd, &file) < 0 ||
                  follow(each, fd, &file, true) < 0;
    close(fd);
    if (!failed)
        memset(each->twin, 0, each->shown.size); /* as the file is */
    return failed ? -1 : 0;
}

int mappings_share(void) {
    for (region *each = regions; each; each = each->next)
        if (each->is_shared && each->fd < 0 && give_file(each) < 0)
            return -1;
    return mappings_publish();
}

/* ---- The C library's functions. */

static region *region_new(uint64_t offset, size_t size, bool is_shared) {
    region *fresh = malloc(sizeof *fresh);
    char *data = fresh ? calloc(1, size) : NULL;
    if (!data) {
        free(fresh);
        (void)fail(ENOMEM);
        return NULL;
    }
    *fresh = (region){.next = regions,
                      .data = data,
                      .shown = {.offset = offset, .size = size},
                      .fd = -1,
                      .is_shared = is_shared};
    return regions = fresh;
}

static void drop_if_unused(region *old) {
    if (old->users)
        return;
    region **link = &regions;
    while (*link != old)
        link = &(*link)->next;
    *link = old->next;
    if (old->fd >= 0)
        close(old->fd);
    free(old->data);
    free(old->twin);
    free(old);
}

static region *region_at(const void *address) {
    region *each = regions;
    while (each && (uintptr_t)address - (uintptr_t)each->data >= each->shown.size)
        each = each->next;
    return each;
}

static region *region_for(const struct stat *file, uint64_t offset, size_t size) {
    for (region *each = regions; each; each = each->next)
        if (each->fd >= 0 && each->device == file->st_dev && each->shown.file == file->st_ino &&
            each->shown.offset <= offset && offset + size <= each->shown.offset + each->shown.size)
            return each;
    if (file->st_size <= WHOLE_FILE_BYTES && offset + size <= (uint64_t)file->st_size)
        return region_new(0, (size_t)file->st_size, true);
    return region_new(offset, size, true);
}

static int check_file(struct stat *file, int fd, bool writes) {
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, file) < 0)
        return -1;
    if (!(flags & O_RDONLY) || (writes && !(flags & O_WRONLY)))
        return fail(EACCES);
    return S_ISREG(file->st_mode) ? 0 : fail(ENODEV);
}

static region *map_file(int fd, uint64_t offset, size_t size, bool is_shared, bool writes) {
    struct stat file;
    if (check_file(&file, fd, writes) < 0 || mappings_sync() < 0)
        return NULL;
    region *found = is_shared ? region_for(&file, offset, size) : region_new(offset, size, false);
    if (!found)
        return NULL;
    bool is_ready = found->fd >= 0 && (found->twin || !writes);
    if (!is_ready && (follow(found, fd, &file, writes) < 0 || merge(found) < 0)) {
        drop_if_unused(found);
        return NULL;
    }
    if (!is_shared) {
        close(found->fd);
        found->fd = -1;
    }
    return found;
}

void *mmap(void *Py_UNUSED(hint), size_t size, int protection, int flags, int fd, off_t offset) {
    int type = flags & MAP_TYPE;
    bool is_shared = type != MAP_PRIVATE;
    region *found = NULL;
    if (!size || offset < 0 || offset % PAGE_BYTES || !type || type > MAP_SHARED_VALIDATE ||
        (flags & MAP_FIXED))
        (void)fail(EINVAL);
    else if (flags & MAP_ANONYMOUS)
        found = region_new((uint64_t)(offset = 0), size, is_shared);
    else
        found =
            map_file(fd, (uint64_t)offset, size, is_shared, is_shared && (protection & PROT_WRITE));
    if (!found)
        return MAP_FAILED; /* NOLINT(performance-no-int-to-ptr) */
    found->users++;
    return found->data + ((uint64_t)offset - found->shown.offset);
}

int munmap(void *address, size_t Py_UNUSED(size)) {
    region *found = region_at(address);
    if (!found)
        return fail(EINVAL);
    int status = merge(found);
    found->users--;
    drop_if_unused(found);
    return status;
}

int msync(void *address, size_t size, int Py_UNUSED(flags)) {
    region *found = region_at(address);
    if (!found)
        return size ? fail(ENOMEM) : 0;
    if (((char *)address - found->data) % PAGE_BYTES)
        return fail(EINVAL);
    return merge(found) < 0 || (found->fd >= 0 && found->twin && fsync(found->fd) < 0) ? -1 : 0;
}

int madvise(void *address, size_t size, int advice) {
    region *found = region_at(address);
    if (!found || ((char *)address - found->data) % PAGE_BYTES)
        return fail(EINVAL);
    if (advice == MADV_DONTNEED && !found->is_shared && !found->shown.file)
        memset(address, 0, size);
    /* The others would change what is read, or what a fork gets. */
    bool is_hint = advice <= MADV_DONTNEED || advice == MADV_FREE ||
                   (advice >= MADV_DOFORK && advice <= MADV_DODUMP) ||
                   (advice >= MADV_KEEPONFORK && advice <= MADV_PAGEOUT);
    return is_hint && advice >= 0 ? 0 : fail(EINVAL);
}

void *mremap(void *address, size_t old_size, size_t size, int Py_UNUSED(flags), ...) {
    region *old = region_at(address);
    int type = old && old->is_shared ? MAP_SHARED : MAP_PRIVATE;
    void *moved = MAP_FAILED; /* NOLINT(performance-no-int-to-ptr) */
    if (!old) {
        (void)fail(EFAULT);
        return moved;
    }
    off_t offset = (off_t)old->shown.offset + ((char *)address - old->data);
    void *fresh = mmap(NULL, size, old->twin ? PROT_WRITE : PROT_READ,
                       old->fd < 0 ? type | MAP_ANONYMOUS : type, old->fd, offset);
    if (fresh == moved)
        return moved;
    if (old->fd < 0)
        memcpy(fresh, address, Py_MIN(old_size, size));
    (void)munmap(address, old_size);
    return fresh;
}

/* ---- The calls around which mappings are merged. These stand in for the C library's imports. */

static bool would_wait(const __wasi_subscription_t *waits, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (waits[i].u.tag == __WASI_EVENTTYPE_CLOCK && waits[i].u.u.clock.timeout == 0)
            return false;
    return true;
}

WASI_IMPORT(poll_oneoff)
int32_t plain_poll_oneoff(const __wasi_subscription_t *waits, __wasi_event_t *events, size_t count,
                          size_t *fired);

static bool is_empty(__wasi_fd_t fd) {
    __wasi_subscription_t asked[] = {{.u = {__WASI_EVENTTYPE_FD_READ, {.fd_read = {fd}}}},
                                     {.u.u.clock.id = __WASI_CLOCKID_MONOTONIC}};
    __wasi_event_t events[Py_ARRAY_LENGTH(asked)];
    size_t fired = 0;
    return plain_poll_oneoff(asked, events, Py_ARRAY_LENGTH(asked), &fired) == 0 &&
           events[0].type == __WASI_EVENTTYPE_CLOCK;
}

/* Looking for changes costs as much as the mapping is large. So it is done only if the call `tells`
 * another process something or gives it a turn, or is on the file itself. `fd` may be -1. */
static void merge_before(int fd, bool tells) {
    int saved = errno;
    __wasi_filestat_t file = {0};
    for (region *each = regions; each; each = each->next) {
        bool is_due =
            (tells && (has_company || guest.is_command)) || each->shown.size <= CHEAP_BYTES;
        if (!is_due && !file.ino && fd >= 0 && __wasi_fd_filestat_get(fd, &file) != 0)
            fd = -1;
        if (is_due || file.ino == each->shown.file)
            (void)merge(each); /* the end of the run reports what fails */
    }
    errno = saved;
}

#define MERGING(name, descriptor, tells, parameters, arguments)   \
    WASI_IMPORT(name) int32_t plain_##name parameters;            \
    int32_t __imported_wasi_snapshot_preview1_##name parameters { \
        if (!regions)                                             \
            return plain_##name arguments;                        \
        merge_before(descriptor, tells);                          \
        int32_t result = plain_##name arguments;                  \
        mappings_refresh();                                       \
        return result;                                            \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier) */
MERGING(fd_read, fd, is_empty(fd),
        (__wasi_fd_t fd, const __wasi_iovec_t *parts, size_t count, size_t *done),
        (fd, parts, count, done))
MERGING(fd_write, fd, true,
        (__wasi_fd_t fd, const __wasi_ciovec_t *parts, size_t count, size_t *done),
        (fd, parts, count, done))
MERGING(fd_pread, fd, false,
        (__wasi_fd_t fd, const __wasi_iovec_t *parts, size_t count, uint64_t at, size_t *done),
        (fd, parts, count, at, done))
MERGING(fd_pwrite, fd, true,
        (__wasi_fd_t fd, const __wasi_ciovec_t *parts, size_t count, uint64_t at, size_t *done),
        (fd, parts, count, at, done))
MERGING(fd_filestat_set_size, fd, true, (__wasi_fd_t fd, uint64_t size), (fd, size))
MERGING(fd_sync, fd, true, (__wasi_fd_t fd), (fd))
MERGING(poll_oneoff, -1, would_wait(waits, count),
        (const __wasi_subscription_t *waits, __wasi_event_t *events, size_t count, size_t *fired),
        (waits, events, count, fired))

WASI_IMPORT(proc_exit)
void plain_proc_exit(int32_t status);

void __imported_wasi_snapshot_preview1_proc_exit(int32_t status) {
    (void)mappings_sync();
    plain_proc_exit(status);
}
/* NOLINTEND(bugprone-reserved-identifier) */
