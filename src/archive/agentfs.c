/* The files of an AgentFS database, by version 0.4 of its schema. */
#include <stdio.h>
#include <stdlib.h>

#include "archive/database.h"
#include "base/clock.h"
#include "base/text.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/tar.h"

enum { TYPE_BITS = 0170000, CHUNK = 4096 };
static const int64_t type_bits[] = {
    [INODE_FILE] = 0100000, [INODE_FOLDER] = 0040000, [INODE_LINK] = 0120000};

#define START(db, statement, ...)                                  \
    ortet__database_start(db, statement, (int64_t[]){__VA_ARGS__}, \
                          sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* The number in the first row, or 0. */
static int64_t ask(database *db, const char *text, const char *fallback) {
    sqlite3_stmt *statement = ortet__database_prepare(db, text, fallback);
    int64_t found =
        ortet__database_step(db, statement) ? db->sqlite->column_int64(statement, 0) : 0;
    ortet__database_start(db, statement, NULL, 0);
    return found;
}

static bool has_whiteouts(database *db) {
    return ask(db, "SELECT 1 FROM fs_whiteout", "SELECT 0");
}

/* ---- Exporting. */

#define NUMBER "INTEGER NOT NULL"
#define COUNT "INTEGER NOT NULL DEFAULT 0"

/* An SDK adds its other tables. */
static const char schema[] =
    "CREATE TABLE IF NOT EXISTS fs_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE IF NOT EXISTS fs_inode (ino INTEGER PRIMARY KEY AUTOINCREMENT, mode " NUMBER
    ", nlink " COUNT ", uid " COUNT ", gid " COUNT ", size " COUNT ", atime " NUMBER
    ", mtime " NUMBER ", ctime " NUMBER ", rdev " COUNT ", atime_nsec " COUNT ", mtime_nsec " COUNT
    ", ctime_nsec " COUNT ");"
    "CREATE TABLE IF NOT EXISTS fs_dentry (id INTEGER PRIMARY KEY AUTOINCREMENT, "
    "name TEXT NOT NULL, parent_ino " NUMBER ", ino " NUMBER ", UNIQUE(parent_ino, name));"
    "CREATE INDEX IF NOT EXISTS idx_fs_dentry_parent ON fs_dentry(parent_ino, name);"
    "CREATE TABLE IF NOT EXISTS fs_data (ino " NUMBER ", chunk_index " NUMBER
    ", data BLOB NOT NULL, PRIMARY KEY (ino, chunk_index));"
    "CREATE TABLE IF NOT EXISTS fs_symlink (ino INTEGER PRIMARY KEY, target TEXT NOT NULL);"
    "DELETE FROM fs_inode; DELETE FROM fs_dentry; DELETE FROM fs_data; DELETE FROM fs_symlink;"
    "REPLACE INTO fs_config VALUES ('chunk_size', '4096'), ('schema_version', '0.4');";

typedef struct writer {
    database *db;
    sqlite3_stmt *add_inode, *add_name, *count_name, *add_chunk, *add_target;
    char *piece;
} writer;

static void write_inode(writer *self, int64_t number, const inode *file, size_t target_length) {
    uint64_t size = file->type == INODE_FILE ? file->size : target_length;
    START(self->db, self->add_inode, number, type_bits[file->type] | file->mode, (int64_t)size,
          (int64_t)min_u64(file->accessed, INT64_MAX), (int64_t)min_u64(file->modified, INT64_MAX),
          (int64_t)min_u64(file->changed, INT64_MAX));
    (void)ortet__database_step(self->db, self->add_inode);
}

static int write_chunks(writer *self, const exported *each) {
    database *db = self->db;
    for (uint64_t done = 0; done < each->file.size && !db->failure; done += MOST_HOST_READ) {
        size_t length = min_u64(each->file.size - done, MOST_HOST_READ);
        db->failure = ortet__export_read(db->job, each, done, self->piece, length);
        for (size_t at = 0; at < length; at += CHUNK) {
            START(db, self->add_chunk, (int64_t)each->number, (int64_t)((done + at) / CHUNK));
            ortet_span chunk = {self->piece + at, min_u64(length - at, CHUNK)};
            ortet__database_bind(db, self->add_chunk, 3, chunk, false);
            (void)ortet__database_step(db, self->add_chunk);
        }
    }
    return db->failure;
}

static int write_file(transfer *job, const exported *each, void *user) {
    writer *self = user;
    database *db = self->db;
    int64_t number = (int64_t)each->number;
    if (ortet__utf8_prefix(each->name, false) < each->name.length ||
        ortet__utf8_prefix(each->target, false) < each->target.length)
        return ortet__transfer_refuse(job, ORTET_INVALID,
                                      "AgentFS cannot hold %.200s: its name or target is not UTF-8",
                                      each->path);
    START(db, self->add_name, (int64_t)each->above, number);
    ortet__database_bind(db, self->add_name, 3, each->name, true);
    (void)ortet__database_step(db, self->add_name);
    if (each->first_path) {
        START(db, self->count_name, number);
        (void)ortet__database_step(db, self->count_name);
        return db->failure;
    }
    write_inode(self, number, &each->file, each->target.length);
    if (each->file.type == INODE_LINK) {
        START(db, self->add_target, number);
        ortet__database_bind(db, self->add_target, 2, each->target, true);
        (void)ortet__database_step(db, self->add_target);
    }
    return each->file.type == INODE_FILE ? write_chunks(self, each) : db->failure;
}

/* Within a transaction, which it commits. */
static void write_tree(database *db) {
    transfer *job = db->job;
    writer self = {.db = db, .piece = malloc(MOST_HOST_READ)};
    if (!self.piece && !db->failure)
        db->failure = ENOMEM;
    ortet__database_run(db, schema);
    self.add_inode = ortet__database_prepare(
        db,
        "INSERT INTO fs_inode (ino, mode, nlink, size, atime, mtime, ctime, atime_nsec, "
        "mtime_nsec, ctime_nsec) VALUES (?1, ?2, 1, ?3, ?4 / 1000000000, ?5 / 1000000000, "
        "?6 / 1000000000, ?4 % 1000000000, ?5 % 1000000000, ?6 % 1000000000)",
        NULL);
    self.add_name = ortet__database_prepare(
        db, "INSERT INTO fs_dentry (parent_ino, ino, name) VALUES (?, ?, ?)", NULL);
    self.count_name =
        ortet__database_prepare(db, "UPDATE fs_inode SET nlink = nlink + 1 WHERE ino = ?", NULL);
    self.add_chunk = ortet__database_prepare(db, "INSERT INTO fs_data VALUES (?, ?, ?)", NULL);
    self.add_target = ortet__database_prepare(db, "INSERT INTO fs_symlink VALUES (?, ?)", NULL);
    write_inode(&self, ROOT_INODE, vfs_inode(job->files, job->top), 0);
    if (!db->failure)
        db->failure = ortet__export_walk(job, write_file, &self);
    ortet__database_run(db, "COMMIT");
    free(self.piece);
}

int ortet__agentfs_export(transfer *job, const char *path) {
    database db;
    ortet__database_open(&db, job, path, true);
    ortet__database_run(&db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    write_tree(&db);
    return ortet__database_close(&db);
}

int ortet__agentfs_update(bool *is_database, transfer *job, const char *path) {
    database db;
    ortet__database_open(&db, job, path, true);
    *is_database = !ortet__database_is_foreign(&db);
    if (!*is_database)
        return ortet__database_close(&db);
    /* The old files must not stay readable in free pages. */
    ortet__database_run(&db, "PRAGMA secure_delete = ON; BEGIN IMMEDIATE");
    if (has_whiteouts(&db) || ask(&db, "SELECT count(*) FROM fs_origin", "SELECT 0"))
        db.failure = ortet__transfer_refuse(job, ORTET_INVALID,
                                            "it is an overlay, whose records would not fit other "
                                            "files; export to a new database");
    /* Tables are kept where they suit, since an SDK that has the database open expects them. */
    if (!ask(&db, "SELECT 1 + count(mtime_nsec) FROM fs_inode WHERE 0", "SELECT 0"))
        ortet__database_run(&db, "DROP TABLE IF EXISTS fs_inode");
    write_tree(&db);
    return ortet__database_close(&db);
}

/* ---- Importing. */

typedef struct importer {
    database db;
    sqlite3_stmt *entries, *chunks;
    int64_t chunk_size;
    map_node *seen; /* the path of each inode */
    buffer folders; /* the numbers of all that have been found */
    archive_member member;
} importer;

/* The columns of `entries`. */
enum { NAME, INO, MODE, SIZE, SECONDS, TARGET, NANOSECONDS };
#define ENTRIES(nanoseconds)                                                          \
    "SELECT d.name, d.ino, i.mode, i.size, i.mtime, s.target, " nanoseconds           \
    " FROM fs_dentry d LEFT JOIN fs_inode i ON i.ino = d.ino LEFT JOIN fs_symlink s " \
    "ON s.ino = d.ino WHERE d.parent_ino = ?"

static int64_t field(const importer *self, int column) {
    return self->db.sqlite->column_int64(self->entries, column);
}

static int refuse(importer *self, const char *path, const char *cause) {
    return ortet__transfer_refuse(self->db.job, ORTET_INVALID,
                                  "it is not a sound AgentFS database: /%.200s %s", path, cause);
}

/* A chunk that is missing is a hole. */
static int read_chunks(importer *self, vnode node) {
    database *db = &self->db;
    int64_t size = field(self, SIZE);
    int failure = ortet__vfs_resize(db->job->files, node, (uint64_t)size);
    START(db, self->chunks, field(self, INO));
    while (!failure && ortet__database_step(db, self->chunks)) {
        int64_t index = db->sqlite->column_int64(self->chunks, 0);
        ortet_span data = ortet__database_bytes(db, self->chunks, 1);
        if (index < 0 || index > size / self->chunk_size ||
            (int64_t)data.length > self->chunk_size ||
            (int64_t)data.length > size - index * self->chunk_size)
            return refuse(self, self->member.path, "has a chunk that does not fit its size");
        uint64_t written = 0, offset = (uint64_t)(index * self->chunk_size);
        failure = ortet__vfs_write(&written, db->job->files, node, &offset, &data, 1);
    }
    const uint64_t *modified = &self->member.modified;
    if (failure || db->failure)
        return failure ? failure : db->failure;
    return ortet__vfs_set_times(db->job->files, node, modified, modified);
}

/* Fills in `member` from the row of `entries`. */
static int describe_entry(importer *self, const char *folder) {
    archive_member *member = &self->member;
    ortet_span name = ortet__database_bytes(&self->db, self->entries, NAME);
    ortet_span target = ortet__database_bytes(&self->db, self->entries, TARGET);
    if (!ortet__is_name(name) ||
        snprintf(member->path, sizeof member->path, "%s%s%.*s", folder, *folder ? "/" : "",
                 (int)name.length, name.data) >= MAX_PATH)
        return refuse(self, folder, "has an entry whose name is malformed or too long");
    member->type = 0;
    for (inode_type type = INODE_FILE; type <= INODE_LINK; type++)
        if ((field(self, MODE) & TYPE_BITS) == type_bits[type])
            member->type = type;
    if (!member->type || field(self, SIZE) < 0)
        return refuse(self, member->path, "is no file, folder or link");
    if (target.length >= MAX_PATH || memchr(target.data, 0, target.length) ||
        (member->type == INODE_LINK && !target.length))
        return refuse(self, member->path, "has a malformed target");
    (void)snprintf(member->target, sizeof member->target, "%.*s", (int)target.length, target.data);
    member->mode = (unsigned)field(self, MODE) & 07777;
    int64_t seconds = field(self, SECONDS);
    member->modified = seconds < 0 ? 0
                                   : min_u64((uint64_t)seconds, NEVER / SECOND - 1) * SECOND +
                                         (uint64_t)field(self, NANOSECONDS) % SECOND;
    return 0;
}

static int note(importer *self, uint64_t number, const char *path, bool is_folder) {
    if (is_folder)
        buffer_add_u64(&self->folders, number);
    return self->folders.failed
               ? ENOMEM
               : ortet__map_put(&self->seen, NUMBER_KEY(number), path, strlen(path) + 1);
}

static int read_entry(importer *self, const char *folder) {
    archive_member *member = &self->member;
    uint64_t number = (uint64_t)field(self, INO);
    int failure = describe_entry(self, folder);
    if (failure)
        return failure;
    const map_leaf *known = ortet__map_find(self->seen, NUMBER_KEY(number));
    if (known && (member->type == INODE_FOLDER || number == ROOT_INODE))
        return refuse(self, member->path, "is a folder with two names");
    member->is_hard_link = known;
    if (known)
        (void)snprintf(member->target, sizeof member->target, "%s", known->bytes);
    else
        failure = note(self, number, member->path, member->type == INODE_FOLDER);
    vnode added = {0};
    if (!failure)
        failure = ortet__extract(&added, self->db.job, member);
    return !failure && added.number && member->type == INODE_FILE ? read_chunks(self, added)
                                                                  : failure;
}

static int check_schema(importer *self) {
    database *db = &self->db;
    /* A view or a virtual table could compute anything. */
    int64_t tables =
        ask(db,
            "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
            "AND name IN ('fs_config', 'fs_inode', 'fs_dentry', 'fs_data', 'fs_symlink')",
            NULL);
    if (!db->failure && tables != 5)
        return ortet__transfer_refuse(db->job, ORTET_INVALID,
                                      "it is not an AgentFS database: it lacks the fs_ tables");
    if (has_whiteouts(db))
        return ortet__transfer_refuse(db->job, ORTET_INVALID,
                                      "it is an overlay that removes files of a folder, and only "
                                      "whole trees can be imported");
    self->chunk_size = ask(db, "SELECT value FROM fs_config WHERE key = 'chunk_size'", NULL);
    if (!db->failure && self->chunk_size <= 0)
        return refuse(self, "", "has no chunk size");
    return db->failure;
}

int ortet__agentfs_import(transfer *job, const char *path) {
    importer *self = calloc(1, sizeof *self);
    if (!self)
        return ENOMEM;
    database *db = &self->db;
    ortet__database_open(db, job, path, false);
    db->failure = check_schema(self);
    self->entries = ortet__database_prepare(db, ENTRIES("i.mtime_nsec"), ENTRIES("0"));
    self->chunks =
        ortet__database_prepare(db, "SELECT chunk_index, data FROM fs_data WHERE ino = ?", NULL);
    if (!db->failure)
        db->failure = note(self, ROOT_INODE, "", true);
    for (size_t i = 0; i < ITEM_COUNT(uint64_t, &self->folders) && !db->failure; i++) {
        uint64_t number = *ITEM_AT(uint64_t, &self->folders, i);
        const char *folder = ortet__map_find(self->seen, NUMBER_KEY(number))->bytes;
        START(db, self->entries, (int64_t)number);
        while (ortet__database_step(db, self->entries))
            db->failure = read_entry(self, folder);
    }
    int failure = ortet__database_close(db);
    ortet__map_release(self->seen);
    ortet__buffer_free(&self->folders);
    free(self);
    return ortet__extract_end(job, failure);
}
