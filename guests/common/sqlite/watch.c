/* Noticing the host's changes to a database on a mount. A transaction that they overtake fails, so
 * it neither mixes two states nor writes over the host's. The next one starts from the new state.
 */
#include "vfs.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each commit with a rollback journal changes these bytes of the database, before any others. */
enum { COUNTERS_AT = 24 };

static int64_t time_of(const struct stat *info) {
    return (int64_t)((uint64_t)info->st_mtim.tv_sec * 1000000000 + (uint64_t)info->st_mtim.tv_nsec);
}

/* False if the host has the locks, which makes reading fail. */
static bool take_stamp(stamp *out, database *db, extent wanted) {
    struct stat info;
    memset(out, 0, sizeof *out);
    if (pread(db->fd, out->main.counters, sizeof out->main.counters, COUNTERS_AT) < 0 ||
        fstat(db->fd, &info) != 0)
        return false;
    out->main.size = info.st_size;
    out->main.time = time_of(&info);
    wrapped *side = db->side;
    if (wanted == MAIN_ONLY || !side || stat(side->name, &info) != 0)
        return true;
    out->side.inode = info.st_ino;
    out->tail.size = info.st_size;
    out->tail.time = time_of(&info);
    if (db->shadow >= 0 && !vfs_reach(side, false) && side->inner->pMethods)
        (void)side->inner->pMethods->xRead(side->inner, out->side.header, sizeof out->side.header,
                                           0);
    return true;
}

/* A log is found by name, and beside another database it is that one's. */
static bool has_moved(const database *db) {
    int moved = 0;
    (void)db->main.inner->pMethods->xFileControl(db->main.inner, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

static bool take_sighting(database *db) {
    if (db->shadow < 0)
        return true;
    memset(&db->known, 0, sizeof db->known);
    return lock_shadow(db, ORTET_LOCK_WAIT, ORTET_LOCK_WRITE, SIGHTING_LOCK, 1) &&
           pread(db->shadow, &db->known, sizeof db->known, 0) >= 0;
}

static int return_sighting(database *db, bool has_changed, int result) {
    if (db->shadow < 0)
        return result;
    if (has_changed && pwrite(db->shadow, &db->known, sizeof db->known, 0) < 0 && !result)
        result = SQLITE_FULL;
    (void)lock_shadow(db, ORTET_LOCK_TRY, ORTET_LOCK_NONE, SIGHTING_LOCK, 1);
    return result;
}

static int compare(database *db, extent compared, int otherwise) {
    stamp now;
    if (!take_stamp(&now, db, compared))
        return SQLITE_BUSY;
    bool is_same = !db->is_lost && db->generation == db->known.generation &&
                   !memcmp(&now, &db->known.seen, compared);
    return is_same ? SQLITE_OK : otherwise;
}

int watch_start(database *db) {
    return !is_watched(db) || take_stamp(&db->known.seen, db, WHOLE_STAMP) ? SQLITE_OK
                                                                           : SQLITE_BUSY;
}

int watch_check(database *db, extent compared, int otherwise) {
    if (!is_watched(db))
        return SQLITE_OK;
    return return_sighting(db, false,
                           take_sighting(db) ? compare(db, compared, otherwise) : SQLITE_IOERR);
}

int watch_before_change(database *db, int otherwise) {
    if (!is_watched(db))
        return SQLITE_OK;
    if (!take_sighting(db) || compare(db, WHOLE_STAMP, otherwise) ||
        (db->shadow >= 0 && !db->side->inner->pMethods && has_moved(db)))
        return return_sighting(db, false, otherwise);
    /* A log that an overlay holds fits only this state of the database, so it must hold both. */
    if (db->shadow >= 0 && !db->known.was_copied && is_on_overlay(db)) {
        if (ftruncate(db->fd, db->known.seen.main.size) != 0)
            return return_sighting(db, false, SQLITE_FULL);
        db->known.was_copied = true;
    }
    return SQLITE_OK;
}

int watch_after_change(database *db, int result) {
    if (!is_watched(db))
        return result;
    (void)take_stamp(&db->known.seen, db, WHOLE_STAMP);
    db->known.was_written = true;
    return return_sighting(db, true, result);
}

/* Without its headers, SQLite makes the index anew from the log. */
static int start_generation(database *db) {
    static const char no_headers[INDEX_HEADERS] = {0};
    if (has_moved(db))
        return SQLITE_IOERR;
    db->generation = ++db->known.generation;
    (void)vfs_leave(db->side);
    bool is_ours = take_stamp(&db->known.seen, db, WHOLE_STAMP);
    if (pwrite(db->shadow, no_headers, sizeof no_headers, INDEX_START) < 0)
        return SQLITE_FULL;
    return is_ours ? SQLITE_OK : SQLITE_BUSY;
}

int watch_admit(database *db) {
    if (db->shared_locks | db->exclusive_locks)
        return watch_check(db, WHOLE_STAMP, SQLITE_BUSY);
    if (!is_watched(db))
        return SQLITE_OK;
    if (!take_sighting(db))
        return return_sighting(db, false, SQLITE_IOERR_SHMLOCK);
    if (db->generation != db->known.generation)
        (void)vfs_leave(db->side);
    db->generation = db->known.generation;
    /* A host that appends all the time must not keep a reader recovering for ever. */
    bool has_changed =
        compare(db, db->has_just_recovered ? ALL_BUT_TAIL : WHOLE_STAMP, SQLITE_BUSY);
    return return_sighting(db, has_changed, has_changed ? start_generation(db) : SQLITE_OK);
}
