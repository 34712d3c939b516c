/* A database of the system's SQLite, which is loaded on first use so that Ortet runs without it. */
#ifndef ORTET_ARCHIVE_DATABASE_H
#define ORTET_ARCHIVE_DATABASE_H

#include <sqlite3.h>

#include "archive/transfer.h"
#include "base/hostfile.h"

#define SQLITE_FUNCTIONS(X) \
    X(open_v2)              \
    X(close)                \
    X(errmsg)               \
    X(extended_errcode)     \
    X(exec)                 \
    X(limit)                \
    X(db_config)            \
    X(busy_timeout)         \
    X(progress_handler)     \
    X(prepare_v2)           \
    X(step)                 \
    X(reset)                \
    X(finalize)             \
    X(bind_int64)           \
    X(bind_text)            \
    X(bind_blob)            \
    X(column_int64)         \
    X(column_blob)          \
    X(column_bytes)

typedef struct libsqlite {
#define SQLITE_MEMBER(name) __typeof__(sqlite3_##name) *(name);
    SQLITE_FUNCTIONS(SQLITE_MEMBER)
#undef SQLITE_MEMBER
} libsqlite;

/* `failure` is sticky: once it is set, no call does anything, and no statement has rows. */
typedef struct database {
    transfer *job;
    const libsqlite *sqlite;
    sqlite3 *handle;
    buffer statements; /* of pointers */
    uint64_t effort_left;
    bool writes;
    held_signals signals; /* a reader writes too, to the index of a log */
    int failure;
} database;

/* `*out` must be closed, and must not move until then. One that is only read may be hostile: work
 * on it is bounded by its size. The last name of `path` is no link, since logs lie beside it. */
void ortet__database_open(database *out, transfer *job, const char *path, bool writes);

/* Whether a file that was just opened is something else than a database. */
bool ortet__database_is_foreign(database *self);

/* Returns its failure. What was not committed is undone. */
int ortet__database_close(database *self);

void ortet__database_run(database *self, const char *script);

/* Tries `fallback`, unless it is NULL, if the schema does not suit `text`. The database owns it. */
sqlite3_stmt *ortet__database_prepare(database *self, const char *text, const char *fallback);

/* Rewinds a statement, and gives numbers to its first parameters. */
void ortet__database_start(database *self, sqlite3_stmt *statement, const int64_t *numbers,
                           int count);

/* `data` must last until the statement is next started. */
void ortet__database_bind(database *self, sqlite3_stmt *statement, int index, ortet_span data,
                          bool is_text);

/* True if there is a row. */
bool ortet__database_step(database *self, sqlite3_stmt *statement);

/* Valid until the statement's next step. */
ortet_span ortet__database_bytes(const database *self, sqlite3_stmt *statement, int column);

#endif
