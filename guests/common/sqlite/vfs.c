/* The methods of the layer; see vfs.h. */
#include "vfs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* WASI's number, which the imports give whatever the C library's is. */
enum { TRY_AGAIN = 6 };

/* How the Unix VFS's files start. It has no call that gives the descriptor. */
typedef struct unix_file {
    const sqlite3_io_methods *methods;
    void *vfs, *inode;
    int fd;
} unix_file;

static sqlite3_vfs *unix_vfs;
static database *databases;

/* A log is made by the first write, so that a database can be read where nothing can be made. */
int vfs_reach(wrapped *file, bool creates) {
    if (file->inner->pMethods)
        return SQLITE_OK;
    if (!creates && access(file->name, F_OK) != 0)
        return errno == ENOENT ? SQLITE_OK : SQLITE_IOERR_ACCESS;
    return unix_vfs->xOpen(unix_vfs, file->name, file->inner, file->flags, NULL);
}

int vfs_leave(wrapped *file) {
    int result = file->inner->pMethods ? file->inner->pMethods->xClose(file->inner) : SQLITE_OK;
    file->inner->pMethods = NULL;
    return result;
}

static bool is_main(const wrapped *file) {
    return file == &file->owner->main;
}

/* ---- Contents. */

static int read_file(sqlite3_file *base, void *to, int length, sqlite3_int64 offset) {
    wrapped *file = (wrapped *)base;
    int result = vfs_reach(file, false);
    if (result)
        return result;
    if (file->inner->pMethods) {
        result = file->inner->pMethods->xRead(file->inner, to, length, offset);
    } else {
        memset(to, 0, (size_t)length);
        result = SQLITE_IOERR_SHORT_READ;
    }
    file->owner->has_just_recovered = false;
    return watch_check(file->owner, is_main(file) ? MAIN_ONLY : ALL_BUT_TAIL, SQLITE_IOERR_READ)
               ? SQLITE_IOERR_READ
               : result;
}

static int write_file(sqlite3_file *base, const void *data, int length, sqlite3_int64 offset) {
    wrapped *file = (wrapped *)base;
    int result = watch_before_change(file->owner, SQLITE_IOERR_WRITE);
    if (result)
        return result;
    result = vfs_reach(file, true);
    if (!result)
        result = file->inner->pMethods->xWrite(file->inner, data, length, offset);
    return watch_after_change(file->owner, result);
}

static int truncate_file(sqlite3_file *base, sqlite3_int64 size) {
    wrapped *file = (wrapped *)base;
    int result = vfs_reach(file, false);
    if (result || !file->inner->pMethods)
        return result;
    result = watch_before_change(file->owner, SQLITE_IOERR_TRUNCATE);
    return result ? result
                  : watch_after_change(file->owner,
                                       file->inner->pMethods->xTruncate(file->inner, size));
}

static int sync_file(sqlite3_file *base, int flags) {
    sqlite3_file *inner = ((wrapped *)base)->inner;
    return inner->pMethods ? inner->pMethods->xSync(inner, flags) : SQLITE_OK;
}

static int measure_file(sqlite3_file *base, sqlite3_int64 *out) {
    wrapped *file = (wrapped *)base;
    int result = vfs_reach(file, false);
    *out = 0;
    return result || !file->inner->pMethods ? result
                                            : file->inner->pMethods->xFileSize(file->inner, out);
}

/* ---- Locks, which SQLite takes only on a database. */

/* With a log, an exclusive lock is mostly for folding it into the database and removing it. */
static int admit_with_log(database *db) {
    int result = watch_admit(db);
    if (result)
        return result;
    /* Merely reading must not leave an overlay with changes, to a log that the host may be using.
     */
    if (is_watched(db) && is_on_overlay(db) && !db->known.was_written && !db->needs_exclusive)
        return SQLITE_BUSY;
    /* A process loses its record locks by closing any descriptor of the file, but not this one. */
    ortet_lock others = {USER_LOCK, 1, ORTET_LOCK_OF_FILE, ORTET_LOCK_WRITE, 0};
    if (ortet_fd_lock(db->shadow, ORTET_LOCK_TEST, &others) || others.type != ORTET_LOCK_NONE)
        return SQLITE_BUSY;
    return SQLITE_OK;
}

static int unlock_file(sqlite3_file *base, int level) {
    database *db = ((wrapped *)base)->owner;
    db->level = level < db->level ? level : db->level;
    db->is_lost &= level != SQLITE_LOCK_NONE;
    return db->main.inner->pMethods->xUnlock(db->main.inner, level);
}

static int lock_file(sqlite3_file *base, int level) {
    database *db = ((wrapped *)base)->owner;
    if (level <= db->level)
        return SQLITE_OK;
    int result =
        db->shadow < 0 ? watch_check(db, WHOLE_STAMP, SQLITE_IOERR_LOCK) : admit_with_log(db);
    if (!result)
        result = db->main.inner->pMethods->xLock(db->main.inner, level);
    if (result)
        return result;
    db->level = level;
    if (level == SQLITE_LOCK_SHARED && (result = watch_start(db)))
        (void)unlock_file(base, SQLITE_LOCK_NONE);
    return result;
}

static int check_reserved(sqlite3_file *base, int *out) {
    sqlite3_file *inner = ((wrapped *)base)->owner->main.inner;
    return inner->pMethods->xCheckReservedLock(inner, out);
}

/* ---- Properties. */

static bool asks_to_leave_log(char *const *pragma) {
    const char *name = pragma[1], *value = pragma[2];
    return value && (!sqlite3_stricmp(name, "locking_mode") ||
                     (!sqlite3_stricmp(name, "journal_mode") && sqlite3_stricmp(value, "wal")));
}

static int control_file(sqlite3_file *base, int operation, void *argument) {
    wrapped *file = (wrapped *)base;
    if (operation == SQLITE_FCNTL_PRAGMA)
        file->owner->needs_exclusive |= asks_to_leave_log(argument);
    /* Following the hint would pass for a change by the host. */
    if (!file->inner->pMethods || (operation == SQLITE_FCNTL_SIZE_HINT && is_watched(file->owner)))
        return SQLITE_NOTFOUND;
    return file->inner->pMethods->xFileControl(file->inner, operation, argument);
}

static int sector_size(sqlite3_file *base) {
    sqlite3_file *inner = ((wrapped *)base)->owner->main.inner;
    return inner->pMethods->xSectorSize(inner);
}

static int characteristics(sqlite3_file *base) {
    sqlite3_file *inner = ((wrapped *)base)->owner->main.inner;
    return inner->pMethods->xDeviceCharacteristics(inner);
}

/* ---- Opening and closing. */

static void drop_side(database *db) {
    if (db->shadow >= 0)
        (void)close(db->shadow);
    db->shadow = -1;
    db->side = NULL;
    db->generation = db->known.generation;
}

static int close_file(sqlite3_file *base) {
    wrapped *file = (wrapped *)base;
    database *db = file->owner;
    if (is_main(file)) {
        database **link = &databases;
        while (*link != db)
            link = &(*link)->next;
        *link = db->next;
    } else {
        /* Its removal follows, by when it may be the host's. */
        db->is_lost |= watch_check(db, WHOLE_STAMP, SQLITE_IOERR) != SQLITE_OK;
        drop_side(db);
        (void)watch_start(db);
    }
    return vfs_leave(file);
}

static const sqlite3_io_methods methods = {.iVersion = 2,
                                           .xClose = close_file,
                                           .xRead = read_file,
                                           .xWrite = write_file,
                                           .xTruncate = truncate_file,
                                           .xSync = sync_file,
                                           .xFileSize = measure_file,
                                           .xLock = lock_file,
                                           .xUnlock = unlock_file,
                                           .xCheckReservedLock = check_reserved,
                                           .xFileControl = control_file,
                                           .xSectorSize = sector_size,
                                           .xDeviceCharacteristics = characteristics,
                                           .xShmMap = index_map,
                                           .xShmLock = index_lock,
                                           .xShmBarrier = index_barrier,
                                           .xShmUnmap = index_unmap};

static int open_database(database *db, int *granted) {
    wrapped *file = &db->main;
    *db = (database){.main = *file, .shadow = -1};
    int result = unix_vfs->xOpen(unix_vfs, file->name, file->inner, file->flags, granted);
    if (result)
        return result;
    db->fd = ((unix_file *)file->inner)->fd;
    db->is_shared = ortet_fd_sharing(db->fd) != ORTET_UNSHARED;
    db->next = databases;
    databases = db;
    return SQLITE_OK;
}

static int open_journal(wrapped *file, int *granted) {
    database *db = file->owner;
    int result = watch_before_change(db, SQLITE_IOERR_WRITE);
    if (result)
        return result;
    result = unix_vfs->xOpen(unix_vfs, file->name, file->inner, file->flags, granted);
    db->side = result ? NULL : file;
    return watch_after_change(db, result);
}

static int open_log(wrapped *file, int *granted) {
    database *db = file->owner;
    int32_t shadow = ortet_fd_shadow(db->fd);
    if (shadow < 0)
        return shadow == -TRY_AGAIN ? SQLITE_BUSY : SQLITE_CANTOPEN;
    db->shadow = shadow;
    db->side = file;
    if (granted)
        *granted = file->flags;
    int result = lock_shadow(db, ORTET_LOCK_TRY, ORTET_LOCK_READ, USER_LOCK, 1) ? watch_admit(db)
                                                                                : SQLITE_CANTOPEN;
    if (result) {
        (void)vfs_leave(file);
        drop_side(db);
    }
    return result;
}

/* SQLite passes the very strings that it keeps beside a database's name. */
static database *owner_of(const char *side_name) {
    database *db = side_name ? databases : NULL;
    while (db && side_name != sqlite3_filename_journal(db->main.name) &&
           side_name != sqlite3_filename_wal(db->main.name))
        db = db->next;
    return db;
}

static int open_file(sqlite3_vfs *self, const char *name, sqlite3_file *base, int flags,
                     int *granted) {
    (void)self;
    database *db = NULL;
    if (flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL))
        db = owner_of(name);
    else if (flags & SQLITE_OPEN_MAIN_DB)
        db = (database *)base;
    if (!db || ((flags & SQLITE_OPEN_MAIN_JOURNAL) &&
                !(is_watched(db) && (flags & SQLITE_OPEN_READWRITE))))
        return unix_vfs->xOpen(unix_vfs, name, base, flags, granted);
    wrapped *file = (wrapped *)base;
    *file = (wrapped){
        .inner = (sqlite3_file *)((database *)base + 1), .name = name, .flags = flags, .owner = db};
    file->inner->pMethods = NULL;
    int result = is_main(file)               ? open_database(db, granted)
                 : (flags & SQLITE_OPEN_WAL) ? open_log(file, granted)
                                             : open_journal(file, granted);
    base->pMethods = result ? NULL : &methods;
    return result;
}

static int delete_file(sqlite3_vfs *self, const char *name, int syncs_folder) {
    (void)self;
    database *db = owner_of(name);
    if (db && watch_check(db, MAIN_ONLY, SQLITE_IOERR))
        return SQLITE_IOERR_DELETE;
    return unix_vfs->xDelete(unix_vfs, name, syncs_folder);
}

int ortet_vfs_register(const char *unused) {
    static sqlite3_vfs layer;
    (void)unused;
    if (!unix_vfs) {
        unix_vfs = sqlite3_vfs_find("unix");
        layer = *unix_vfs;
        layer.szOsFile += sizeof(database);
        layer.zName = "ortet";
        layer.xOpen = open_file;
        layer.xDelete = delete_file;
    }
    return sqlite3_vfs_register(&layer, 1);
}
