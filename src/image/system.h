/* What images need of the operating system. Linux has fast ways; each has a POSIX fallback.
 *
 * $ORTET_PAGE_TRACKING set to "pagemap" or "posix" declines the faster ways, for testing. */
#ifndef ORTET_IMAGE_SYSTEM_H
#define ORTET_IMAGE_SYSTEM_H

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "base/lock.h"

#define UNBACKED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* A file of `size` zeros that has no name. Returns an errno value, and then `*fd` is -1: EFBIG if
 * that is past the process's limit on the size of files. */
int ortet__memory_file(int *fd, size_t size);
void ortet__memory_file_seal(int fd);

/* Mappings belong to the process, and with none left even the host's malloc fails. So slots count
 * theirs, and leave some over. A slot whose backing has one extent takes this many. */
enum { MAPPINGS_PER_SLOT = 3 };
void ortet__mappings_add(ptrdiff_t count);

/* True if there is room for another slot. `*slots` is how many of that kind fit in all. */
bool ortet__mappings_have_room(size_t *slots);

/* True once half of them are in use. */
bool ortet__mappings_are_scarce(void);

/* Private memory with no access and no backing. NULL, with errno set, on failure. */
uint8_t *ortet__reserve(size_t size);

/* Makes a range of a reservation as it was at first. Returns an errno value. */
int ortet__unreserve(uint8_t *start, size_t size);

/* Lets the system take back the pages of a range whose contents no longer matter. */
void ortet__discard(uint8_t *start, size_t size);

/* The same for the free parts of the heap. */
void ortet__trim_heap(void);

/* True if the host page that starts at `page` is in memory. */
bool ortet__is_in_memory(uint8_t *page);

/* Has the kernel drop every page of a private mapping, which is then as if newly made. False where
 * that is not promised, or failed its self-test. */
bool ortet__revert(uint8_t *start, size_t size);

/* Take the faults that writing, or reading, a range would take. */
void ortet__prefault(uint8_t *start, size_t size);
void ortet__prefault_reads(const uint8_t *start, size_t size);

typedef struct page_run {
    uint32_t first, count;
} page_run;

/* Adds a range, given in bytes, to the end of a list of page_runs. */
void ortet__runs_add(buffer *runs, size_t offset, size_t size);

/* How many pages a list of page_runs has. */
size_t ortet__runs_total(const buffer *runs);

typedef enum tracking { TRACK_NOTHING, TRACK_PAGEMAP, TRACK_IOCTL } tracking;

/* Asks the kernel which pages of a private mapping are the process's own. */
typedef struct tracker {
    lock guard;
    atomic_uint generation; /* an inherited descriptor would describe the parent */
    int fd;
    tracking method;
    bool counts_faults;
} tracker;

void ortet__tracker_init(tracker *self);
void ortet__tracker_destroy(tracker *self);
tracking ortet__tracker_method(tracker *self);

/* Adds to `runs`, in order, a page_run for each stretch of the range that may have been written,
 * or else for each that is mapped from the file. False if the kernel cannot tell. */
bool ortet__tracker_scan(tracker *self, buffer *runs, const uint8_t *start, size_t size,
                         bool written);

/* How many page faults all the threads of this process have had. Zeros if that is not known. */
typedef struct fault_stamp {
    uint64_t faults;
    unsigned generation; /* a forked child counts anew */
} fault_stamp;

fault_stamp ortet__fault_stamp(tracker *self);

/* True only if there has been no fault between the two. */
static inline bool fault_stamps_match(fault_stamp a, fault_stamp b) {
    return a.faults && a.faults == b.faults && a.generation == b.generation;
}

#endif
