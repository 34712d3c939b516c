#include "archive/database.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/text.h"

#ifdef __APPLE__
#define LIBRARY_NAME "libsqlite3.dylib"
#else
#define LIBRARY_NAME "libsqlite3.so.0"
#endif

/* Effort is counted in thousands of SQLite's instructions. Reading all of a database with its usual
 * indexes takes less than one instruction a byte. */
enum { EFFORT_UNIT = 1000, LEAST_EFFORT = 1000, BYTES_PER_EFFORT = 100 };
enum { MOST_VALUE_BYTES = 64 << 20, LOCK_WAIT_MILLISECONDS = 1000 };

static pthread_once_t started = PTHREAD_ONCE_INIT;
static lock guard;
static libsqlite functions;
static bool loaded;

static void load(void) {
    static const struct {
        const char *name;
        void *member;
    } wanted[] = {
#define ROW(name) {"sqlite3_" #name, (void *)&functions.name},
        SQLITE_FUNCTIONS(ROW)
#undef ROW
    };
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    loaded = library;
    for (size_t i = 0; i < COUNT_OF(wanted) && loaded; i++) {
        void *symbol = dlsym(library, wanted[i].name);
        memcpy(wanted[i].member, (const void *)&symbol, sizeof symbol);
        loaded = symbol;
    }
}

static void start(void) {
    ortet__lock_init(&guard);
}

/* NULL, or the loader's words. A failure is not remembered: the host may only have been out of
 * descriptors. */
static const char *need_library(void) {
    (void)pthread_once(&started, start);
    lock_take(&guard);
    if (!loaded)
        load();
    const char *cause = loaded ? NULL : dlerror();
    if (!loaded && !cause)
        cause = LIBRARY_NAME;
    lock_release(&guard);
    return cause;
}

static void check(database *self, int result) {
    if (self->failure || result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return;
    bool is_flaw = !self->writes && result != SQLITE_BUSY && result != SQLITE_IOERR &&
                   result != SQLITE_CANTOPEN;
    if (result == SQLITE_NOMEM || result == SQLITE_FULL)
        self->failure = ortet__transfer_fail(self->job, result == SQLITE_FULL ? ENOSPC : ENOMEM);
    else if (self->sqlite->extended_errcode(self->handle) == SQLITE_READONLY_ROLLBACK)
        self->failure = ortet__transfer_refuse(
            self->job, ORTET_FILE_ERROR,
            "a write to it was cut short; opening it once with sqlite3 brings back its old state");
    else
        self->failure = ortet__transfer_refuse(
            self->job, is_flaw ? ORTET_INVALID : ORTET_FILE_ERROR, "%s%s",
            is_flaw ? "it is not a sound AgentFS database: " : "",
            result == SQLITE_INTERRUPT ? "it takes too long to read, as if an index were missing"
                                       : self->sqlite->errmsg(self->handle));
}

static int spend_effort(void *user) {
    database *self = user;
    self->effort_left -= self->effort_left > 0;
    return !self->effort_left;
}

/* A file that cannot be looked at just now must not pass for absent. */
static uint64_t size_of(const char *path, const char *suffix) {
    buffer name = {0};
    struct stat info;
    ortet__buffer_format(&name, "%s%s", path, suffix);
    uint64_t size = 1;
    if (!name.failed)
        size = stat(name.data, &info) ? ortet__is_host_trouble(errno) : (uint64_t)info.st_size;
    ortet__buffer_free(&name);
    return size;
}

/* Slashes are escaped too, so that no path can pass for an option. */
static void write_uri(buffer *out, const char *path, bool is_immutable) {
    buffer_add_text(out, *path == '/' ? "file:" : "file:./");
    ortet__add_escaped(out, ortet_text(path), "");
    buffer_add_text(out, is_immutable ? "?immutable=1" : "");
}

void ortet__database_open(database *out, transfer *job, const char *path, bool writes) {
    *out = (database){.job = job, .sqlite = &functions, .writes = writes};
    out->signals = ortet__hold_write_signals();
    const char *problem = need_library();
    if (problem) {
        out->failure = ortet__transfer_refuse(
            job, ORTET_SYSTEM,
            "AgentFS needs SQLite on the host: install the package libsqlite3-0 (Debian, Ubuntu) "
            "or sqlite-libs (Fedora, Alpine) (%.200s)",
            problem);
        return;
    }
    /* Unless a log has to be read too, SQLite need not make its own files beside the database. */
    uint64_t logged = size_of(path, "-wal") + size_of(path, "-journal");
    buffer uri = {0};
    write_uri(&uri, path, !writes && !logged);
    int flags = SQLITE_OPEN_URI | (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    check(out, uri.failed ? SQLITE_NOMEM : functions.open_v2(uri.data, &out->handle, flags, NULL));
    ortet__buffer_free(&uri);
    if (out->failure)
        return;
    (void)functions.busy_timeout(out->handle, LOCK_WAIT_MILLISECONDS);
    (void)functions.db_config(out->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    ortet__database_run(out, "PRAGMA trusted_schema = OFF");
    if (writes)
        return;
    out->effort_left = LEAST_EFFORT + (size_of(path, "") + logged) / BYTES_PER_EFFORT;
    functions.progress_handler(out->handle, EFFORT_UNIT, spend_effort, out);
    (void)functions.limit(out->handle, SQLITE_LIMIT_LENGTH, MOST_VALUE_BYTES);
    ortet__database_run(out, "PRAGMA cell_size_check = ON; BEGIN");
}

bool ortet__database_is_foreign(database *self) {
    return !self->failure && self->sqlite->exec(self->handle, "PRAGMA schema_version", NULL, NULL,
                                                NULL) == SQLITE_NOTADB;
}

int ortet__database_close(database *self) {
    EACH_ITEM (sqlite3_stmt *, each, &self->statements)
        (void)self->sqlite->finalize(*each);
    ortet__buffer_free(&self->statements);
    if (self->handle)
        check(self, self->sqlite->close(self->handle));
    /* SQLite does not say whether it met `ulimit -f`, and may have gone on after it. */
    (void)ortet__release_write_signals(&self->signals, EFBIG);
    return self->failure;
}

void ortet__database_run(database *self, const char *script) {
    if (!self->failure)
        check(self, self->sqlite->exec(self->handle, script, NULL, NULL, NULL));
}

sqlite3_stmt *ortet__database_prepare(database *self, const char *text, const char *fallback) {
    if (self->failure)
        return NULL;
    sqlite3_stmt **made = (void *)ortet__buffer_extend(&self->statements, sizeof(sqlite3_stmt *));
    if (!made) {
        check(self, SQLITE_NOMEM);
        return NULL;
    }
    int result = self->sqlite->prepare_v2(self->handle, text, -1, made, NULL);
    if (result == SQLITE_ERROR && fallback)
        result = self->sqlite->prepare_v2(self->handle, fallback, -1, made, NULL);
    check(self, result);
    return *made;
}

void ortet__database_start(database *self, sqlite3_stmt *statement, const int64_t *numbers,
                           int count) {
    if (!self->failure)
        check(self, self->sqlite->reset(statement));
    for (int i = 0; i < count && !self->failure; i++)
        check(self, self->sqlite->bind_int64(statement, i + 1, numbers[i]));
}

void ortet__database_bind(database *self, sqlite3_stmt *statement, int index, ortet_span data,
                          bool is_text) {
    int length = (int)data.length;
    if (!self->failure)
        check(self, is_text ? self->sqlite->bind_text(statement, index, data.data, length, NULL)
                            : self->sqlite->bind_blob(statement, index, data.data, length, NULL));
}

bool ortet__database_step(database *self, sqlite3_stmt *statement) {
    int result = self->failure ? SQLITE_DONE : self->sqlite->step(statement);
    check(self, result);
    return result == SQLITE_ROW;
}

ortet_span ortet__database_bytes(const database *self, sqlite3_stmt *statement, int column) {
    const char *data = self->sqlite->column_blob(statement, column);
    return data ? (ortet_span){data, (size_t)self->sqlite->column_bytes(statement, column)}
                : ortet_text("");
}
