/* A journal on disk: a header, and then records that each stand or fall whole. See docs/formats.md.
 */
#ifndef ORTET_REPLAY_JOURNAL_FILE_H
#define ORTET_REPLAY_JOURNAL_FILE_H

#include <stdio.h>

#include "format/snapshot_file.h"
#include "sandbox/result.h"

typedef enum record_kind {
    RECORD_GUEST = 1,
    RECORD_ROOT,
    RECORD_FORK,
    RECORD_SNAPSHOT,
    RECORD_SNAPSHOT_END,
    RECORD_FILES,
    RECORD_RUN,
    RECORD_ABANDON,
    RECORD_END,
    RECORD_FORGET,
    RECORD_LIBRARY,
    FIRST_OPTIONAL_RECORD = 128, /* a reader that does not know one of these passes over it */
    RECORD_BUDGETS = FIRST_OPTIONAL_RECORD
} record_kind;

/* Bits of a fork's record, and of a run's. */
enum { FORK_OF_SNAPSHOT = 1, FORK_HAS_SETTINGS = 2, FORK_HAS_FILES = 4, FORK_KEEPS_LIMITS = 8 };
enum {
    RUN_RESUMED = 1,
    RUN_PAUSED = 2,
    RUN_APPLIED = 4,
    RUN_HAS_STATE = 8,
    RUN_CALLS_DIFFER = 16,
    RUN_HAS_CPU = 32
};

/* What a repeated run must give again. */
typedef struct run_checksums {
    uint64_t out, err, reply;
} run_checksums;

static inline run_checksums checksums_of(const ortet_result *result, const job_report *report) {
    uint64_t displays = ortet__checksum(report->displays.data, report->displays.length, 0);
    ortet_span reply = ortet__result_reply(result);
    return (run_checksums){ortet__checksum(result->out.data, result->out.length, 0),
                           ortet__checksum(result->err.data, result->err.length, 0),
                           ortet__checksum(reply.data, reply.length, displays)};
}

/* Stored states are differences from an anchor. This makes it one with the same files and no
 * processes, so that the next has its memory against the golden images. False for lack of memory.
 */
static inline bool anchor_forget_memory(checkpoint **anchor) {
    checkpoint *lighter = ortet__checkpoint_new();
    if (lighter) {
        lighter->state.files = ortet__vfs_share(&(*anchor)->state.files);
        ortet__checkpoint_release(*anchor);
        *anchor = lighter;
    }
    return lighter != NULL;
}

/* ---- Writing. The caller serialises these. */

typedef struct journal_writer {
    int fd;
    uint64_t length; /* of the whole records */
} journal_writer;

/* An idle journal at `path` is renamed to `path`.N, and the new one is locked against the same.
 * Close `out` whatever the outcome. */
ortet_status ortet__journal_create(journal_writer *out, const char *path, ortet_error *err);
bool ortet__journal_is_at(const journal_writer *self, const char *path);

/* Empties `draft` for a record's contents to be added; and completes it, which needs no lock. */
void ortet__draft_begin(buffer *draft);
void ortet__draft_seal(buffer *draft);

/* Once this returns the record outlives the process, however that ends. ESTALE if another program
 * has changed the file's length. After a failure nothing more may be added. */
int ortet__journal_append(journal_writer *self, record_kind kind, buffer *draft);

/* Lets another journal take the file's name. More may still be added. */
void ortet__journal_unlock(journal_writer *self);
void ortet__journal_close(journal_writer *self);

/* ---- Reading. */

typedef struct journal_reader {
    FILE *file;
    uint64_t size, offset, end; /* `end` is where the whole records do */
    uint64_t runs, sandboxes;
    bool is_complete;
    buffer contents; /* of the record last read */
} journal_reader;

/* Checks the whole file and counts what it holds. Close `out` whatever the outcome. */
void ortet__journal_open(journal_reader *out, unpacker *in, const char *path);

/* The next record's kind, with `in->in` at its contents. 0 at the end, or on failure. */
record_kind ortet__journal_next(journal_reader *self, unpacker *in);
void ortet__journal_rewind(journal_reader *self, unpacker *in);
void ortet__journal_reader_close(journal_reader *self);

#endif
