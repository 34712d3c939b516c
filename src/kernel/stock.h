/* The rules for stock WASI programs: plain modules and installed commands. They get WASI's rights
 * and its limits on paths, where guests of our own ABI get Linux's ways. */
#ifndef ORTET_KERNEL_STOCK_H
#define ORTET_KERNEL_STOCK_H

#include "kernel/syscall.h"

enum {
    RIGHT_DATASYNC = 1 << 0,
    RIGHT_READ = 1 << 1,
    RIGHT_SEEK = 1 << 2,
    RIGHT_SET_FLAGS = 1 << 3,
    RIGHT_SYNC = 1 << 4,
    RIGHT_TELL = 1 << 5,
    RIGHT_WRITE = 1 << 6,
    RIGHT_ADVISE = 1 << 7,
    RIGHT_ALLOCATE = 1 << 8,
    RIGHT_MAKE_FOLDER = 1 << 9,
    RIGHT_MAKE_FILE = 1 << 10,
    RIGHT_LINK_FROM = 1 << 11,
    RIGHT_LINK_TO = 1 << 12,
    RIGHT_OPEN = 1 << 13,
    RIGHT_LIST = 1 << 14,
    RIGHT_READ_LINK = 1 << 15,
    RIGHT_RENAME_FROM = 1 << 16,
    RIGHT_RENAME_TO = 1 << 17,
    RIGHT_STAT_PATH = 1 << 18,
    RIGHT_TRUNCATE_PATH = 1 << 19,
    RIGHT_DATE_PATH = 1 << 20,
    RIGHT_STAT = 1 << 21,
    RIGHT_TRUNCATE = 1 << 22,
    RIGHT_DATE = 1 << 23,
    RIGHT_SYMLINK = 1 << 24,
    RIGHT_REMOVE_FOLDER = 1 << 25,
    RIGHT_REMOVE_FILE = 1 << 26,
    RIGHT_POLL = 1 << 27
};

static inline bool is_stock(const struct kernel *self) {
    return caller_process(self)->is_stock;
}

/* Functions that return an int give an errno value or NOT_CAPABLE. Checks pass for other callers.
 */

/* A descriptor that is not open passes, and is the call's to refuse. */
static inline int check_rights(const struct kernel *self, uint64_t fd, uint32_t needed) {
    const open_file *file = is_stock(self) ? caller_file(self, fd) : NULL;
    return file && (file->withheld.base & needed) ? NOT_CAPABLE : 0;
}

/* What fd_fdstat_get reports, to any caller. */
rights ortet__rights_of(const struct kernel *self, const open_file *file);

/* Gives a file that has just been opened in `folder` the rights that were asked for. */
void ortet__grant_rights(const struct kernel *self, open_file *file, const open_file *folder,
                         uint64_t base, uint64_t inheriting);
int ortet__narrow_rights(const struct kernel *self, open_file *file, uint64_t base,
                         uint64_t inheriting);

/* A path is relative, and stays below its folder. The preopened one stands for all of them. */
int ortet__check_stock_path(const struct kernel *self, const open_file *folder, ortet_span path);

/* Whether the program's arguments show that it means `path` to start at "/". */
bool ortet__is_given_as_absolute(const struct kernel *self, ortet_span path);

/* Whether a file may not be the one meant: its path was only guessed to start at "/", it lies
 * outside the working directory, and no such guess made it in this job. */
int ortet__find_doubt(bool *out, struct kernel *self, const location *found);
int ortet__note_made(struct kernel *self, const location *made);

/* Refuses such a file, before it is overwritten, moved or removed. */
int ortet__check_guess(struct kernel *self, const location *found);

#endif
