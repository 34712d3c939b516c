/* Archives. An input's first byte says what it is read as, and the rest is the file. */
#define ZLIB_CONST
#include <zlib.h>

#include "archive/database.h"
#include "base/clock.h"
#include "harness.h"
#include "stored_support.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/walk.h"

enum { TAR, GUEST_FILES, WHEEL, AGENTFS, FORMATS };

/* Kinds of group. */
enum {
    MEMBER = 'm',     /* of a tar file: the header's fields, each ended by a NUL, and the data */
    PAX_RECORD = 'p', /* key=value */
    GZIP = 'g',
    STORED = 's',   /* a zip file's entry: its name, a NUL and its data */
    DEFLATED = 'd', /* likewise */
    ROW = 'r'       /* of a database: the table's number, and then its fields */
};
enum { BLOCK = 512 };

static ortet_runtime *runtime;
static char empty_database[200];
static buffer zip_directory;

static ortet_span next_field(reader *in) {
    ortet_span field = reader_take(in, strnlen(in->at, in->left));
    (void)reader_take(in, in->left > 0);
    return field;
}

static void add_zeros(buffer *out, size_t count) {
    memset(ortet__buffer_extend(out, count), 0, count);
}

static void frame_member(buffer *out, reader in) {
    static const struct {
        size_t at, width;
    } fields[] = {{156, 1},  {0, 100}, {157, 100}, {100, 8},
                  {136, 12}, {257, 8}, {345, 155}, {124, 12}};
    char head[BLOCK] = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        ortet_span field = next_field(&in);
        memcpy(head + fields[i].at, field.data, min_u64(field.length, fields[i].width));
    }
    if (!head[124])
        (void)snprintf(head + 124, 12, "%o", (unsigned)in.left);
    unsigned sum = 8 * ' ';
    for (size_t i = 0; i < BLOCK; i++)
        sum += (uint8_t)head[i];
    (void)snprintf(head + 148, 8, "%o", sum);
    ortet__buffer_add(out, head, BLOCK);
    ortet__buffer_add(out, in.at, in.left);
    add_zeros(out, -in.left % BLOCK);
}

static void add_deflated(buffer *out, ortet_span data, bool as_gzip) {
    enum { WINDOW_BITS = 9, GZIP_BITS = 16 };
    z_stream zlib = {.next_in = (const Bytef *)data.data, .avail_in = (uInt)data.length};
    assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED,
                                  as_gzip ? WINDOW_BITS + GZIP_BITS : -WINDOW_BITS, 1, Z_FIXED),
                     Z_OK);
    zlib.avail_out = (uInt)deflateBound(&zlib, data.length) + BLOCK;
    zlib.next_out = (Bytef *)ortet__buffer_extend(out, zlib.avail_out);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    ortet__buffer_cut(out, out->length - zlib.avail_out);
    (void)deflateEnd(&zlib);
}

static void frame_entry(buffer *out, reader in, bool is_deflated) {
    ortet_span name = next_field(&in), data = {in.at, in.left};
    buffer packed = {0};
    if (is_deflated)
        add_deflated(&packed, data, false);
    ortet_span stored = is_deflated ? buffer_span(&packed) : data;
    const uint32_t words[] = {is_deflated ? Z_DEFLATED << 16 : 0,
                              0,
                              (uint32_t)crc32(0, (const Bytef *)data.data, (uInt)data.length),
                              (uint32_t)stored.length,
                              (uint32_t)data.length,
                              (uint16_t)name.length};
    ortet__buffer_add(&zip_directory, "PK\1\2\0\0\0\0", 8);
    ortet__buffer_add(&zip_directory, words, sizeof words);
    add_zeros(&zip_directory, 10);
    buffer_add_u32(&zip_directory, (uint32_t)out->length);
    ortet__buffer_add(&zip_directory, name.data, name.length);
    ortet__buffer_add(out, "PK\3\4\0\0", 6);
    ortet__buffer_add(out, words, sizeof words);
    ortet__buffer_add(out, name.data, name.length);
    ortet__buffer_add(out, stored.data, stored.length);
    ortet__buffer_free(&packed);
}

static void frame(buffer *out, char kind, ortet_span body, size_t children) {
    (void)children;
    if (kind == MEMBER) {
        frame_member(out, reader_of(body));
    } else if (kind == GZIP) {
        add_deflated(out, body, true);
    } else if (kind == STORED || kind == DEFLATED) {
        frame_entry(out, reader_of(body), kind == DEFLATED);
    } else if (kind == ROW) {
        buffer_add_u32(out, (uint32_t)body.length);
        ortet__buffer_add(out, body.data, body.length);
    } else {
        ortet__buffer_format(out, "%06zu ", body.length + 8);
        ortet__buffer_add(out, body.data, body.length);
        buffer_add_u8(out, '\n');
    }
}

/* If there were entries, the file gets their directory. */
static void end_zip(buffer *file) {
    if (!zip_directory.length)
        return;
    const uint32_t end[] = {0x06054b50, 0, 0, (uint32_t)zip_directory.length,
                            (uint32_t)file->length};
    buffer whole = {0};
    ortet__buffer_add(&whole, buffer_span(file).data, file->length);
    ortet__buffer_add(&whole, zip_directory.data, zip_directory.length);
    ortet__buffer_add(&whole, end, sizeof end);
    add_zeros(&whole, 2);
    ortet__buffer_free(file);
    ortet__buffer_free(&zip_directory);
    *file = whole;
}

/* ---- Seeds. In these < and > mark a group, and | ends a field. */

#define ENTRY(type, name, target, data) \
    "<m" type "|" name "|" target "|644|14000000000|ustar|||" data ">"
#define TREE                   \
    ENTRY("5", "./d/", "", "") \
    ENTRY("0", "d/f", "", "text") ENTRY("1", "h", "d/f", "") ENTRY("2", "/d/l", "../h", "")
#define LONG_NAMES                                                                       \
    ENTRY("x", "", "", "<ppath=a/" ESCAPE "*n\310|><pmtime=1.5><psize=2><pGNU.other=1>") \
    ENTRY("0", "cut", "", "ab")                                                          \
    ENTRY("L", "", "", "long")                                                           \
    ENTRY("K", "", "", "to")                                                             \
    ENTRY("2", "cut", "cut", "")                                                         \
    ENTRY("g", "", "", "<plinkpath=x>") "<m7|name||\200\1|\200\1|ustar|prefix||>"
#define TAR_END ESCAPE "*||\4"

static const struct {
    uint8_t format;
    const char *text;
} examples[] = {{TAR, TREE ENTRY("0", "d/l", "", "replaces") TAR_END},
                {TAR, "<g" LONG_NAMES "><g" TREE TAR_END ">"},
                {GUEST_FILES, TREE LONG_NAMES TAR_END},
                {WHEEL, "<sa/|><da/__init__.py|x = 1><sa/lib.so.x|><sa-1.dist-info/METADATA|>"
                        "<da-1.data/purelib/b.py|><sa-1.data/scripts/c|><sb-2.dist-info/|>"},
                {AGENTFS,
                 "<r0d|1|2><r0f|2|3><r0h|1|3><r0l|2|4><r12|16877|0|5|6><r13|33188|4100|5|6>"
                 "<r14|41471|1|5|6><r23|1|text><r34|f><r4chunk_size|4096>"}};

static void add_example(uint8_t format, const char *text, bool is_raw) {
    buffer seed = {0};
    buffer_add_u8(&seed, format);
    for (; *text; text++) {
        if (*text == '<' || *text == '>')
            buffer_add_text(&seed, *text == '<' ? ESCAPE "(" : ESCAPE ")");
        else
            buffer_add_u8(&seed, *text == '|' ? 0 : (uint8_t)*text);
    }
    if (is_raw) {
        buffer file = unfold((ortet_span){seed.data + 1, seed.length - 1}, frame);
        end_zip(&file);
        ortet__buffer_cut(&seed, 1);
        add_plain(&seed, buffer_span(&file));
        ortet__buffer_free(&file);
    }
    add_seed(&seed);
}

void fuzz_set_up(void) {
    runtime = fuzz_runtime(NULL, 0);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)snprintf(empty_database, sizeof empty_database, "%s/empty", temporary_folder());
    OK(ortet_files_export(ortet_sandbox_files(box), ".", empty_database, ORTET_AGENTFS, ERR));
    ortet_sandbox_free(box);
    /* Each comes unfolded too, so that its lengths and offsets can go wrong. */
    for (size_t i = 0; i < 2 * COUNT_OF(examples); i++)
        add_example(examples[i / 2].format, examples[i / 2].text, i % 2);
}

/* ---- Reading. */

/* SQLite reads the file, and Ortet its rows. So those are what an input gives. */
static const char *database_of(ortet_span rows) {
    static const char *const inserts[] = {
        "REPLACE INTO fs_dentry (name, parent_ino, ino) VALUES (?, ?, ?)",
        ("REPLACE INTO fs_inode (ino, mode, size, mtime, mtime_nsec, atime, ctime) "
         "VALUES (CAST(? AS INTEGER), ?, ?, ?, ?, 0, 0)"),
        "REPLACE INTO fs_data VALUES (?, ?, ?)",
        "REPLACE INTO fs_symlink VALUES (CAST(? AS INTEGER), ?)",
        "REPLACE INTO fs_config VALUES (?, ?)"};
    static const int widths[] = {3, 5, 3, 2, 2};
    buffer empty = read_host_file(empty_database);
    transfer job = {.host_path = scratch_file(&empty), .err = ERR};
    sqlite3_stmt *statements[COUNT_OF(inserts)];
    database db;
    ortet__database_open(&db, &job, job.host_path, true);
    ortet__database_run(&db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    for (size_t i = 0; i < COUNT_OF(inserts); i++)
        statements[i] = ortet__database_prepare(&db, inserts[i], NULL);
    for (reader in = reader_of(rows); in.left;) {
        reader row = reader_of(reader_take(&in, reader_u32(&in)));
        size_t table = (reader_u8(&row) & 15) % COUNT_OF(inserts);
        ortet__database_start(&db, statements[table], NULL, 0);
        for (int i = 1; i <= widths[table]; i++)
            ortet__database_bind(&db, statements[table], i,
                                 i < widths[table] ? next_field(&row) : reader_take(&row, row.left),
                                 true);
        (void)ortet__database_step(&db, statements[table]);
    }
    ortet__database_run(&db, "COMMIT");
    REQUIRE(!ortet__database_close(&db), "%s", last_error.message);
    ortet__buffer_free(&empty);
    return job.host_path;
}

/* False if it is refused, as when a name cannot be held. */
static bool export(buffer *out, ortet_sandbox *box, const char *folder) {
    const char *path = scratch_file(&(buffer){0});
    bool done =
        tolerate(ortet_files_export(ortet_sandbox_files(box), folder, path, ORTET_TAR, ERR));
    *out = read_host_file(path);
    return done;
}

/* What has come in goes out and comes in again unchanged. */
static void check_round_trip(ortet_sandbox *box) {
    buffer first = {0}, second = {0};
    if (export(&first, box, "/tmp/in")) {
        ortet_sandbox *other = new_sandbox(runtime, NULL);
        OK(ortet_files_import(ortet_sandbox_files(other), "/tmp/in", scratch_file(&first),
                              ORTET_TAR, ERR));
        assert_true(export(&second, other, "/tmp/in"));
        assert_int_equal(ortet__span_compare(buffer_span(&first), buffer_span(&second)), 0);
        ortet_sandbox_free(other);
    }
    ortet__buffer_free(&first);
    ortet__buffer_free(&second);
}

static void assert_names(ortet_files *files, const char *pattern, const char *expected) {
    ortet_value *names = NULL;
    OK(ortet_files_glob(&names, files, pattern, ERR));
    assert_json(names, expected);
    ortet_value_free(names);
}

static bool import(const char *path, ortet_archive_format format) {
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.limits = LIMITS(.disk = 1 << 17)));
    ortet_files *files = ortet_sandbox_files(box);
    bool done = tolerate(ortet_files_import(files, "/tmp/in", path, format, ERR));
    assert_names(files, "/tmp/*", done ? "['/tmp/in']" : "[]");
    assert_names(files, "/*", "['/dev','/home','/opt','/proc','/tmp','/var']");
    assert_names(files, "/home/*/*", "[]");
    if (done) {
        check_round_trip(box);
        assert_saves(box, runtime);
    }
    ortet_sandbox_free(box);
    return done;
}

static int read_visited(vfs *files, visit *each, void *user) {
    (void)user;
    buffer data = {0};
    if (vfs_inode(files, each->at.node)->type != INODE_FOLDER)
        assert_int_equal(ortet__vfs_read_all(&data, files, each->at.node), 0);
    ortet__buffer_free(&data);
    return 0;
}

static bool index_as_guest_files(ortet_span bytes) {
    archive files = {.bytes = bytes};
    bool done = tolerate(ortet__archive_index(&files, ERR));
    if (done)
        assert_int_equal(
            ortet__vfs_walk(&(vfs){.own = *files.index}, ROOT_VNODE, read_visited, NULL), 0);
    ortet__archive_destroy(&files);
    return done;
}

static bool install(const char *path) {
    ortet_sandbox *box = NULL;
    ortet_value *names = NULL;
    if (!tolerate(
            ortet_sandbox_new(&box, runtime, OPTIONS(.packages = &path, .package_count = 1), ERR)))
        return false;
    assert_names(ortet_sandbox_files(box), "/opt/*", "['/opt/packages']");
    (void)tolerate(ortet_files_glob(&names, ortet_sandbox_files(box), "/opt/packages/**", ERR));
    ortet_value_free(names);
    ortet_sandbox_free(box);
    return true;
}

bool fuzz_one(ortet_span input) {
    reader in = reader_of(input);
    int format = reader_u8(&in) % FORMATS;
    buffer file = unfold(reader_take(&in, in.left), frame);
    end_zip(&file);
    bool done = format == GUEST_FILES ? index_as_guest_files(buffer_span(&file))
                : format == WHEEL     ? install(scratch_file(&file))
                : format == AGENTFS   ? import(database_of(buffer_span(&file)), ORTET_AGENTFS)
                                      : import(scratch_file(&file), ORTET_TAR);
    ortet__buffer_free(&file);
    return done;
}
