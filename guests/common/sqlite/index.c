/* A log's index. Processes share no memory, so each connection has a copy, and exchanges changes
 * with the database's shadow at each lock and barrier. SQLite expects no more of memory than that.
 * The layout is that of https://sqlite.org/walformat.html. */
#include "vfs.h"

#include <string.h>
#include <unistd.h>

/* The first region starts with two copies of the header, and then the readers' marks. All that
 * follows is written only under the write lock, and counts only once a header says so. */
enum { REGION_WORDS = 8192, HEADER_WORDS = 12, CONTROL_WORDS = 34 };

/* In the shadow a spare word follows each region, by which it can be extended without harm. */
enum { REGION_STRIDE = 4 * (REGION_WORDS + 1) };

typedef struct region {
    uint32_t live[REGION_WORDS];
    uint32_t twin[REGION_WORDS]; /* as last exchanged */
} region;

static off_t place_of(int number, size_t word) {
    return INDEX_START + (off_t)number * REGION_STRIDE + 4 * (off_t)word;
}

static bool send(database *db, int number, size_t from, size_t to) {
    region *part = db->regions[number];
    size_t length = 4 * (to - from);
    memcpy(part->twin + from, part->live + from, length);
    return pwrite(db->shadow, part->live + from, length, place_of(number, from)) == (ssize_t)length;
}

static bool fetch(database *db, int number, size_t from, size_t to) {
    region *part = db->regions[number];
    size_t length = 4 * (to - from);
    ssize_t got = pread(db->shadow, part->twin + from, length, place_of(number, from));
    memcpy(part->live + from, part->twin + from, length);
    return got == (ssize_t)length;
}

static bool send_table(database *db, int number) {
    const region *part = db->regions[number];
    size_t from = number ? 0 : CONTROL_WORDS, to = REGION_WORDS;
    while (from < to && part->live[from] == part->twin[from])
        from++;
    while (from < to && part->live[to - 1] == part->twin[to - 1])
        to--;
    return from == to || send(db, number, from, to);
}

/* Others write the words in between. */
static bool send_control(database *db) {
    const region *part = db->regions[0];
    bool sent = true;
    for (size_t from = 0, to; from < CONTROL_WORDS; from = to + 1) {
        for (to = from; to < CONTROL_WORDS && part->live[to] != part->twin[to];)
            to++;
        sent &= from == to || send(db, 0, from, to);
    }
    return sent;
}

/* A connection keeps its pages while the header is the one it knows. Recovery can bring that very
 * header back though the host has changed the database, so its count of changes is moved on. */
static void mark_generation(uint32_t *header, uint32_t generation) {
    enum { CHANGES = 2, CHECKSUM = 10 };
    if (!header[0])
        return;
    header[CHANGES] = generation * 0x9e3779b1U;
    uint32_t first = 0, second = 0;
    for (size_t i = 0; i < CHECKSUM; i += 2) {
        first += header[i] + second;
        second += header[i + 1] + first;
    }
    header[CHECKSUM] = first;
    header[CHECKSUM + 1] = second;
}

static bool send_changes(database *db) {
    bool sent = true;
    if (!db->region_count)
        return true;
    for (size_t copy = 0; copy < 2 && (db->exclusive_locks & 1U << RECOVER_LOCK); copy++)
        mark_generation(db->regions[0]->live + copy * HEADER_WORDS, db->generation);
    if ((db->exclusive_locks & 1U << WRITE_LOCK) || db->level == SQLITE_LOCK_EXCLUSIVE)
        for (int i = 0; i < db->region_count; i++)
            sent &= send_table(db, i);
    return send_control(db) && sent;
}

/* A new writer also needs the entries that another left without committing them. */
static bool exchange(database *db, bool starts_writing) {
    uint32_t before[2 * HEADER_WORDS];
    if (!db->region_count)
        return true;
    bool whole = send_changes(db);
    memcpy(before, db->regions[0]->live, sizeof before);
    whole &= fetch(db, 0, 0, CONTROL_WORDS);
    if (starts_writing || memcmp(before, db->regions[0]->live, sizeof before) != 0)
        for (int i = 0; i < db->region_count; i++)
            whole &= fetch(db, i, i ? 0 : CONTROL_WORDS, REGION_WORDS);
    return whole;
}

/* The room is taken here, so that sending cannot fail for lack of it. */
static int add_region(database *db) {
    int number = db->region_count;
    if (pwrite(db->shadow, "", 1, place_of(number, REGION_WORDS)) != 1)
        return SQLITE_FULL;
    region **grown = sqlite3_realloc64(db->regions, (number + 1U) * sizeof(region *));
    if (grown)
        db->regions = grown;
    if (!grown || !(grown[number] = sqlite3_malloc(sizeof(region))))
        return SQLITE_NOMEM;
    db->region_count++;
    return fetch(db, number, 0, REGION_WORDS) ? SQLITE_OK : SQLITE_IOERR_SHMMAP;
}

int index_map(sqlite3_file *file, int number, int size, int extends, void volatile **out) {
    (void)extends;
    database *db = (database *)file;
    int result = size == 4 * REGION_WORDS ? SQLITE_OK : SQLITE_IOERR_SHMSIZE;
    while (!result && db->region_count <= number)
        result = add_region(db);
    *out = result ? NULL : db->regions[number]->live;
    return result;
}

int index_lock(sqlite3_file *file, int first, int count, int flags) {
    database *db = (database *)file;
    unsigned bits = ((1U << count) - 1) << first;
    if (flags & SQLITE_SHM_UNLOCK) {
        bool sent = send_changes(db);
        db->has_just_recovered |= (db->exclusive_locks & bits & 1U << RECOVER_LOCK) != 0;
        db->shared_locks &= ~bits;
        db->exclusive_locks &= ~bits;
        sent &= lock_shadow(db, ORTET_LOCK_TRY, ORTET_LOCK_NONE, first, count);
        return sent ? SQLITE_OK : SQLITE_IOERR_SHMLOCK;
    }
    bool is_shared = flags & SQLITE_SHM_SHARED;
    int result = !(db->shared_locks | db->exclusive_locks) || first == WRITE_LOCK ? watch_admit(db)
                                                                                  : SQLITE_OK;
    if (result)
        return result;
    if (!lock_shadow(db, ORTET_LOCK_TRY, is_shared ? ORTET_LOCK_READ : ORTET_LOCK_WRITE, first,
                     count))
        return SQLITE_BUSY;
    if (!exchange(db, first == WRITE_LOCK)) {
        (void)lock_shadow(db, ORTET_LOCK_TRY, ORTET_LOCK_NONE, first, count);
        return SQLITE_IOERR_SHMLOCK;
    }
    *(is_shared ? &db->shared_locks : &db->exclusive_locks) |= bits;
    return SQLITE_OK;
}

void index_barrier(sqlite3_file *file) {
    (void)exchange((database *)file, false);
}

int index_unmap(sqlite3_file *file, int deletes) {
    (void)deletes;
    database *db = (database *)file;
    while (db->region_count)
        sqlite3_free(db->regions[--db->region_count]);
    sqlite3_free(db->regions);
    db->regions = NULL;
    db->shared_locks = db->exclusive_locks = 0;
    return SQLITE_OK;
}
