#include "image/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/hostfile.h"
#include "image/backing.h"

static tracking best_allowed(void) {
#ifdef __linux__
    const char *choice = getenv("ORTET_PAGE_TRACKING");
    if (choice && !strcmp(choice, "pagemap"))
        return TRACK_PAGEMAP;
    if (!choice || strcmp(choice, "posix") != 0)
        return TRACK_IOCTL;
#endif
    return TRACK_NOTHING;
}

static int open_nameless(void) {
#ifdef __linux__
    if (best_allowed() != TRACK_NOTHING) {
        int fd = memfd_create("ortet-image", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd >= 0 || errno != ENOSYS)
            return fd;
    }
#endif
    const char *folder = getenv("TMPDIR");
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/ortet-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        (void)unlink(path);
    return fd;
}

int ortet__memory_file(int *fd, size_t size) {
    /* Passing the limit would raise SIGXFSZ, which ends the process. */
    struct rlimit limit;
    *fd = -1;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
        return EFBIG;
    *fd = open_nameless();
    if (*fd < 0)
        return errno;
    if (!ftruncate(*fd, (off_t)size))
        return 0;
    int failure = errno;
    (void)close(*fd);
    *fd = -1;
    return failure;
}

void ortet__memory_file_seal(int fd) {
#ifdef __linux__
    (void)fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
#else
    (void)fd;
#endif
}

static size_t most_slots(void) {
    enum { LEFT_FOR_OTHERS = 10000, FIT_IN_ADDRESS_SPACE = 26000 };
    char text[32] = "";
    int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    close_if_open(fd);
    size_t mappings = known ? strtoul(text, NULL, 10) : SIZE_MAX;
    size_t most = (mappings > LEFT_FOR_OTHERS ? mappings - LEFT_FOR_OTHERS : 0) / MAPPINGS_PER_SLOT;
    return most < FIT_IN_ADDRESS_SPACE ? most : FIT_IN_ADDRESS_SPACE;
}

/* The system's limit is read only once a low guess at it has been reached, and again whenever it
 * stands in the way. */
enum { FIRST_GUESS = 1024 };
static atomic_size_t mappings_in_use, known_most_slots = FIRST_GUESS;

void ortet__mappings_add(ptrdiff_t count) {
    mappings_in_use += (size_t)count;
}

bool ortet__mappings_have_room(size_t *slots) {
    size_t used = mappings_in_use / MAPPINGS_PER_SLOT;
    if (used >= known_most_slots)
        known_most_slots = most_slots();
    *slots = known_most_slots;
    return used < *slots;
}

bool ortet__mappings_are_scarce(void) {
    size_t used = mappings_in_use / MAPPINGS_PER_SLOT;
    return used > FIRST_GUESS && used > known_most_slots / 2;
}

uint8_t *ortet__reserve(size_t size) {
    void *start = mmap(NULL, size, PROT_NONE, UNBACKED, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

int ortet__unreserve(uint8_t *start, size_t size) {
    if (size && mmap(start, size, PROT_NONE, UNBACKED | MAP_FIXED, -1, 0) == MAP_FAILED)
        return errno;
    return 0;
}

void ortet__discard(uint8_t *start, size_t size) {
    (void)madvise(start, size, MADV_DONTNEED);
}

void ortet__trim_heap(void) {
#ifdef __GLIBC__
    (void)malloc_trim(0);
#endif
}

bool ortet__is_in_memory(uint8_t *page) {
    unsigned char state = 0;
    return !mincore(page, 1, (void *)&state) && state & 1;
}

/* A private mapping of a file of `size` zeros, or NULL. */
static uint8_t *map_probe(size_t size) {
    int file = -1;
    if (ortet__memory_file(&file, size))
        return NULL;
    void *probe = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    (void)close(file);
    return probe == MAP_FAILED ? NULL : probe;
}

/* Some emulators and filters report success and drop nothing, which would show one tenant the
 * memory of another. So the call must first undo writes to a file's page and to an unbacked one. */
static bool revert_works(void) {
    size_t host_page = (size_t)sysconf(_SC_PAGESIZE), size = 2 * host_page;
    uint8_t *probe = best_allowed() == TRACK_NOTHING ? NULL : map_probe(size);
    if (!probe)
        return false;
    volatile uint8_t *bytes = probe;
    bool works = mmap(probe + host_page, host_page, PROT_READ | PROT_WRITE, UNBACKED | MAP_FIXED,
                      -1, 0) != MAP_FAILED;
    if (works) {
        bytes[0] = bytes[host_page] = 1;
        works = !madvise(probe, size, MADV_DONTNEED) && !bytes[0] && !bytes[host_page];
    }
    (void)munmap(probe, size);
    return works;
}

bool ortet__revert(uint8_t *start, size_t size) {
    /* A filter belongs to a thread, and a forked child may have been given one. */
    static _Thread_local unsigned tested_in;
    static _Thread_local bool works;
    if (tested_in != ortet__generation()) {
        tested_in = ortet__generation();
        works = revert_works();
    }
    return works && !madvise(start, size, MADV_DONTNEED);
}

void ortet__prefault(uint8_t *start, size_t size) {
#ifdef __linux__
    enum { POPULATE_WRITE = 23 }; /* Linux 5.14 */
    if (!madvise(start, size, POPULATE_WRITE))
        return;
#endif
    for (volatile uint8_t *at = start; at < start + size; at += PAGE)
        *at = *at;
}

/* One fault maps all the pages around it, so this is cheaper than asking for each. */
void ortet__prefault_reads(const uint8_t *start, size_t size) {
    enum { AROUND = 64 << 10 };
    for (const volatile uint8_t *at = start; at < start + size;
         at += AROUND - (uintptr_t)at % AROUND)
        (void)*at;
}

void ortet__runs_add(buffer *runs, size_t offset, size_t size) {
    page_run run = {(uint32_t)(offset / PAGE), (uint32_t)(size / PAGE)};
    page_run *last = runs->length ? (page_run *)(void *)(runs->data + runs->length) - 1 : NULL;
    if (last && last->first + last->count == run.first)
        last->count += run.count;
    else
        ortet__buffer_add(runs, &run, sizeof run);
}

size_t ortet__runs_total(const buffer *runs) {
    size_t pages = 0;
    EACH_ITEM (const page_run, run, runs)
        pages += run->count;
    return pages;
}

/* PAGEMAP_SCAN of Linux 6.7, spelled out so that older headers will do. */
static bool scan_by_ioctl(int fd, buffer *runs, const uint8_t *start, size_t size, bool written) {
    enum { IS_FILE = 4, IS_PRESENT = 8, IS_SWAPPED = 16, BATCH = 128 };
    struct {
        uint64_t start, end, categories;
    } found[BATCH] = {0}; /* Valgrind does not know that the call fills it */
    struct scan_request {
        uint64_t size, flags, start, end, walk_end, vector, vector_length, max_pages;
        uint64_t inverted, all_of, any_of, reported;
    } request = {.size = sizeof request,
                 .start = (uintptr_t)start,
                 .end = (uintptr_t)start + size,
                 .vector = (uintptr_t)found,
                 .vector_length = BATCH,
                 .inverted = written ? IS_FILE : 0,
                 .all_of = IS_FILE,
                 .any_of = IS_PRESENT | IS_SWAPPED};
    while (request.start < request.end) {
        int count = ioctl(fd, _IOWR('f', 16, struct scan_request), &request);
        if (count < 0 || request.walk_end <= request.start)
            return false;
        for (int i = 0; i < count; i++)
            ortet__runs_add(runs, found[i].start - (uintptr_t)start, found[i].end - found[i].start);
        request.start = request.walk_end;
    }
    return true;
}

static bool scan_by_reading(int fd, buffer *runs, const uint8_t *start, size_t size, bool written) {
    enum { BATCH = 512, FILE_BIT = 61, SWAPPED_BIT = 62 };
    size_t host_page = (size_t)sysconf(_SC_PAGESIZE), pages = size / host_page;
    for (size_t at = 0; at < pages; at += BATCH) {
        uint64_t entries[BATCH];
        size_t count = pages - at < BATCH ? pages - at : BATCH, bytes = count * sizeof *entries;
        off_t offset = (off_t)(((uintptr_t)start / host_page + at) * sizeof *entries);
        if (pread(fd, entries, bytes, offset) != (ssize_t)bytes)
            return false;
        for (size_t i = 0; i < count; i++) {
            bool mapped = entries[i] >> SWAPPED_BIT, from_file = entries[i] >> FILE_BIT & 1;
            if (mapped && from_file != written)
                ortet__runs_add(runs, (at + i) * host_page, host_page);
        }
    }
    return true;
}

static bool scan(const tracker *self, buffer *runs, const uint8_t *start, size_t size,
                 bool written) {
    if (self->method == TRACK_IOCTL)
        return scan_by_ioctl(self->fd, runs, start, size, written);
    return self->method == TRACK_PAGEMAP && scan_by_reading(self->fd, runs, start, size, written);
}

static uint64_t count_faults(void) {
    struct rusage used = {0};
    return getrusage(RUSAGE_SELF, &used) ? 0 : (uint64_t)used.ru_minflt + (uint64_t)used.ru_majflt;
}

/* Some kernels and emulators answer wrongly rather than refuse, and a page missed would leak from
 * one fork to the next. So a method must first find the one written page among three, and the count
 * of faults must have risen with that write. */
static void choose_method(tracker *self) {
    size_t host_page = (size_t)sysconf(_SC_PAGESIZE), size = 3 * host_page;
    self->method = TRACK_NOTHING;
    uint8_t *probe = self->fd < 0 ? NULL : map_probe(size);
    if (!probe)
        return;
    volatile uint8_t *bytes = probe;
    uint8_t changed = (uint8_t)(bytes[0] + bytes[host_page] + 1);
    uint64_t faults = count_faults();
    bytes[host_page] = changed;
    self->counts_faults = faults && count_faults() > faults;
    page_run expected = {(uint32_t)(host_page / PAGE), (uint32_t)(host_page / PAGE)};
    for (self->method = best_allowed(); self->method != TRACK_NOTHING; self->method--) {
        buffer runs = {0};
        bool right = scan(self, &runs, probe, size, true) && runs.length == sizeof expected &&
                     !memcmp(runs.data, &expected, sizeof expected);
        ortet__buffer_free(&runs);
        if (right)
            break;
    }
    (void)munmap(probe, size);
}

void ortet__tracker_init(tracker *self) {
    *self = (tracker){.fd = -1};
    ortet__lock_init(&self->guard);
}

void ortet__tracker_destroy(tracker *self) {
    close_if_open(self->fd);
    ortet__lock_destroy(&self->guard);
}

tracking ortet__tracker_method(tracker *self) {
    unsigned generation = ortet__generation();
    if (self->generation != generation) {
        lock_take(&self->guard);
        if (self->generation != generation) {
            close_if_open(self->fd);
            self->fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
            choose_method(self);
            self->generation = generation;
        }
        lock_release(&self->guard);
    }
    return self->method;
}

fault_stamp ortet__fault_stamp(tracker *self) {
    bool is_known = ortet__tracker_method(self) != TRACK_NOTHING && self->counts_faults;
    return is_known ? (fault_stamp){count_faults(), self->generation} : (fault_stamp){0};
}

bool ortet__tracker_scan(tracker *self, buffer *runs, const uint8_t *start, size_t size,
                         bool written) {
    return ortet__tracker_method(self) != TRACK_NOTHING && scan(self, runs, start, size, written) &&
           !runs->failed;
}
