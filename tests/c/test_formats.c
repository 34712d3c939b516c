/* The stored formats are promised for good. Each release must open the files in fixtures/, which
 * embed their own guest, and must survive any change to them.
 *
 *   test_formats                    the tests, with a short run of the fuzzer
 *   test_formats fuzz SEED ROUNDS   a longer run; each round has a seed of its own, from SEED up
 *   test_formats write FOLDER       makes fixtures of today's formats, to add beside the old ones
 */
#include <inttypes.h>
#include <zstd.h>

#include "base/value.h"
#include "stored_support.h"

#define FIXTURES TEST_SOURCE "/tests/c/fixtures"
#define KEY "the fixtures' key"
#define ONE_BUDGET "{'tools':{'refund':{'approve':true,'max_calls':2}}}"

static ortet_sandbox *with_overlay(ortet_runtime *runtime, const char *record) {
    const char *folder = temporary_folder();
    write_host_file(path_in(folder, "in"), ortet_text("from the host"));
    const ortet_mount *mount =
        &(ortet_mount){sizeof(ortet_mount), folder, NULL, "/mnt", ORTET_MOUNT_OVERLAY};
    ortet_value *env = json("{'COLOUR':'green'}");
    ortet_sandbox *box = sandbox_with(
        runtime, OPTIONS(.grants = grants_for(NULL, ONE_BUDGET), .seed = &(uint64_t){7}, .env = env,
                         .limits = LIMITS(.timeout = 2), .mounts = &mount, .mount_count = 1,
                         .record = record));
    ortet_value_free(env);
    return box;
}

static void save_as(ortet_sandbox *box, const char *path, const char *key) {
    ortet_snapshot *snapshot = snapshot_of(box);
    OK(ortet_snapshot_save(snapshot, path, SAVING(.portable = true, .key = ortet_text(key)), ERR));
    printf("%s %s\n", path, take_hash(snapshot).text);
}

static void play(ortet_sandbox *box, const char *code, double timeout) {
    ortet_request request = {sizeof request, "wat", ortet_text(code), .timeout = timeout};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    ortet_result_free(result);
}

/* One history, which has each kind of section and of record. */
static void write_fixtures(const char *folder) {
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NO_PINS);
    ortet_sandbox *box = with_overlay(runtime, path_in(folder, "1.journal"));
    ortet_files *files = ortet_sandbox_files(box);
    OK(ortet_files_write(files, "notes/a.txt", ortet_text("kept for good"), ERR));
    OK(ortet_files_write(files, "/mnt/new/b.txt", ortet_text("in the overlay"), ERR));
    play(box, "ab?>+<.", 0);
    save_as(box, path_in(folder, "1-plain.snapshot"), NULL);
    save_as(box, path_in(folder, "1-keyed.snapshot"), KEY);
    ortet_sandbox *child = take_fork(
        snapshot_of(box), OPTIONS(.seed = &(uint64_t){8}, .mounts = &(const ortet_mount *){NULL}));
    play(child, ".>+~", 0.05);
    play(child, ".#", 0);
    play(child, "?.", 0);
    ortet_sandbox_free(child);
    play(box, "!.@?>!.", 0);
    ortet_result_free(decide_first(box, true));
    save_as(box, path_in(folder, "1-paused.snapshot"), NULL);
    OK(ortet_sandbox_fork(&child, box, NULL, ERR));
    ortet_result_free(decide_first(child, false));
    ortet_result_free(decide_first(box, true));
    ortet_sandbox_free(child);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

/* ---- Opening the fixtures. What they are expected to give must never be edited. */

static ortet_snapshot *open_fixture(ortet_runtime *runtime, const char *name, const char *key) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_snapshot_load(&snapshot, runtime, path_in(FIXTURES, name),
                           LOADING(.embedded_guests = true, .key = ortet_text(key)), ERR));
    return snapshot;
}

static void snapshots_of_format_1_open(void **state) {
    const char *names[] = {"1-plain.snapshot", "1-keyed.snapshot"}, *keys[] = {NULL, KEY};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(take_hash(open_fixture(*state, names[i], keys[i])).text,
                            "5035c5c0721ef762cbd7ce80e3a6f342");
        ortet_sandbox *box = take_fork(open_fixture(*state, names[i], keys[i]), NULL);
        ortet_files *files = ortet_sandbox_files(box);
        ortet_file_info info;
        assert_file(files, "notes/a.txt", "kept for good");
        assert_true(ortet_sandbox_limits(box)->timeout == 2);
        assert_int_equal((uint64_t)tally(box, "?>"), UINT64_C(0xcb648fa568f8d980));
        OK(ortet_files_stat(&info, files, "/tmp/log", ERR));
        assert_int_equal(info.length, 16);
        ortet_sandbox_free(box);

        const char *folder = temporary_folder();
        write_host_file(path_in(folder, "in"), ortet_text("from the host"));
        const ortet_mount *mount =
            &(ortet_mount){sizeof(ortet_mount), folder, NULL, "/mnt", ORTET_MOUNT_OVERLAY};
        box = take_fork(open_fixture(*state, names[i], keys[i]),
                        OPTIONS(.mounts = &mount, .mount_count = 1));
        assert_file(ortet_sandbox_files(box), "/mnt/new/b.txt", "in the overlay");
        uint64_t before = (uint64_t)tally(box, "");
        assert_int_equal((uint64_t)tally(box, "<") - before * 31, 'o' | 'm' << 8);
        ortet_sandbox_free(box);
    }
}

static void a_pause_of_format_1_resumes(void **state) {
    buffer seen = {0};
    assert_string_equal(take_hash(open_fixture(*state, "1-paused.snapshot", NULL)).text,
                        "45c7937f18a2209d4b7426e84470c26f");
    ortet_sandbox *box = take_fork(open_fixture(*state, "1-paused.snapshot", NULL),
                                   OPTIONS(.grants = grants_for(&seen, ONE_BUDGET)));
    assert_int_equal(ortet_sandbox_pending(box).items[0]->id, 2);
    ortet_result *result = decide_first(box, true);
    assert_true(result->ok && result->calls.count == 2);
    assert_string_equal(result->out.data, "qa");
    assert_string_equal(seen.data, "refund{\"amount\":0}");
    ortet_result_free(result);
    result = run_code(box, "wat", "!");
    assert_int_equal(result->denied.count, 1);
    ortet_result_free(result);
    ortet__buffer_free(&seen);
    ortet_sandbox_free(box);
}

static void a_journal_of_format_1_replays(void **state) {
    ortet_replay *replay = NULL;
    const ortet_replayed *each = NULL;
    buffer story = {0};
    OK(ortet_replay_open(&replay, *state, FIXTURES "/1.journal", LOADING(.embedded_guests = true),
                         ERR));
    for (;;) {
        OK(ortet_replay_next(&each, replay, ERR));
        if (!each)
            break;
        ortet__buffer_format(&story, "%" PRIu64 " %s %d %s;", each->sandbox, each->code.data,
                             each->result->exit_code, each->result->out.data);
        ortet_result_free(each->result);
    }
    assert_string_equal(story.data, "1 ab?>+<. 0 d;2 .>+~ 124 n;2 .# 134 b;2 ?. 0 r;"
                                    "1 !.@?>!. 0 ;1 !.@?>!. 0 q;3 !.@?>!. 0 qw;1 !.@?>!. 0 qa;");
    assert_true(ortet_replay_is_complete(replay));
    ortet_replay_free(replay);
    ortet__buffer_free(&story);
}

static void an_embedded_guest_must_be_the_one_that_is_named(void **state) {
    (void)state;
    buffer file = read_host_file(FIXTURES "/1-plain.snapshot");
    ortet_runtime *runtime = bare_runtime(NULL, NO_PINS);
    ortet_snapshot *snapshot = NULL;
    file.data[SNAPSHOT_HEADER + SECTION_HEAD] ^= 1;
    reseal_snapshot(file.data, file.length);
    assert_fails(ortet_snapshot_from_bytes(&snapshot, runtime, buffer_span(&file),
                                           LOADING(.embedded_guests = true), ERR),
                 ORTET_BAD_SNAPSHOT, "the wat guest in the file is damaged");
    ortet_runtime_free(runtime);
    ortet__buffer_free(&file);
}

/* ---- The fuzzer. It changes a file's sections or records, and then puts the lengths and checksums
 * right, so that the change reaches the readers behind them. */

enum { MOST_PIECES = 64, MOST_SECONDS = 60 };

typedef struct specimen {
    bool is_journal;
    char header[SNAPSHOT_HEADER];
    size_t count;
    char names[MOST_PIECES][4]; /* a section's tag, or a record's kind */
    buffer pieces[MOST_PIECES];
} specimen;

static void add_section(buffer *out, const char *tag, ortet_span body) {
    ortet__buffer_add(out, tag, 4);
    buffer_add_u32(out, 0);
    buffer_add_u64(out, body.length);
    buffer_add_u64(out, body.length);
    ortet__buffer_add(out, body.data, body.length);
}

/* Copies `data`, with each section that is found in it decompressed. */
static buffer inflated(ortet_span data) {
    buffer out = {0};
    for (size_t at = 0; at < data.length;) {
        const char *head = data.data + at;
        if (at + SECTION_HEAD + 4 > data.length || memcmp(head + 4, "\1\0\0\0", 4) != 0 ||
            memcmp(head + SECTION_HEAD, "\x28\xb5\x2f\xfd", 4) != 0) {
            ortet__buffer_add(&out, data.data + at++, 1);
            continue;
        }
        buffer body = {0};
        size_t length = u64_at(head + 8), stored = u64_at(head + 16);
        assert_int_equal(ZSTD_decompress(ortet__buffer_extend(&body, length), length,
                                         head + SECTION_HEAD, stored),
                         length);
        add_section(&out, head, buffer_span(&body));
        ortet__buffer_free(&body);
        at += SECTION_HEAD + stored;
    }
    return out;
}

static void dissect(specimen *out, const char *name) {
    buffer file = read_host_file(path_in(FIXTURES, name));
    *out = (specimen){.is_journal = strstr(name, "journal")};
    memcpy(out->header, file.data, sizeof out->header);
    if (!out->is_journal) {
        buffer packed = file;
        file = inflated(buffer_span(&packed));
        ortet__buffer_free(&packed);
    }
    REQUIRE(file.data, "%s is empty", name);
    for (size_t at = out->is_journal ? JOURNAL_HEADER : SNAPSHOT_HEADER; at < file.length - 8;) {
        const char *head = file.data + at;
        size_t length = out->is_journal ? u64_at(head) >> 8 : u64_at(head + 16);
        ortet_span body = {head + (out->is_journal ? RECORD_HEAD : SECTION_HEAD), length};
        REQUIRE(out->count < MOST_PIECES, "%s has too many pieces", name);
        memcpy(out->names[out->count], head, 4);
        out->pieces[out->count++] = inflated(body);
        at += RECORD_HEAD + 8 + length;
    }
    ortet__buffer_free(&file);
}

/* Most of a page or a bundle is zeros, and its structure is at its ends. */
static size_t pick_place(uint64_t *seed, size_t length) {
    size_t near = next_random(seed, length < 96 ? length : 96);
    uint64_t choice = next_random(seed, 6);
    if (choice < 2)
        return choice ? near : length - 1 - near;
    return next_random(seed, length);
}

static void mutate(buffer *piece, uint64_t *seed) {
    static const uint64_t edges[] = {0,          1,
                                     2,          3,
                                     64,         255,
                                     4096,       65536,
                                     INT32_MAX,  1U << 31,
                                     UINT32_MAX, UINT64_C(1) << 32,
                                     INT64_MAX,  UINT64_C(1) << 63,
                                     UINT64_MAX};
    if (!piece->length)
        buffer_add_u8(piece, 0);
    REQUIRE(piece->data, "out of memory");
    size_t at = pick_place(seed, piece->length), room = piece->length - at;
    size_t width = (size_t)1 << next_random(seed, 4), span = 1 + next_random(seed, room);
    uint64_t choice = next_random(seed, 16), edge = edges[next_random(seed, COUNT_OF(edges))];
    uint8_t *byte = (uint8_t *)piece->data + at;
    if (choice < 4) {
        *byte ^= (uint8_t)(1 << next_random(seed, 8));
    } else if (choice < 7) {
        *byte = (uint8_t)(*byte + next_random(seed, 5) - 2);
    } else if (choice < 12) {
        memcpy(byte, &edge, width < room ? width : room);
    } else if (choice < 14) {
        size_t from = next_random(seed, piece->length - span + 1);
        memmove(byte, piece->data + from, span < 2 * width ? span : 2 * width);
    } else if (choice == 14) {
        memmove(byte, byte + span, room - span);
        ortet__buffer_cut(piece, piece->length - span);
    } else if (ortet__buffer_extend(piece, span)) {
        memmove(piece->data + at + span, piece->data + at, room);
    }
}

static void add_piece(buffer *file, const specimen *from, size_t index, ortet_span body) {
    if (!from->is_journal) {
        add_section(file, from->names[index], body);
        return;
    }
    buffer_add_u64(file, body.length << 8 | (uint8_t)from->names[index][0]);
    buffer_add_u64(file, 0);
    ortet__buffer_add(file, body.data, body.length);
    buffer_add_u64(file, 0);
}

static buffer mutant_of(const specimen *from, uint64_t *seed) {
    buffer file = {0};
    ortet__buffer_add(&file, from->header, from->is_journal ? JOURNAL_HEADER : SNAPSHOT_HEADER);
    size_t victim = next_random(seed, from->count);
    for (size_t i = 0; i < from->count; i++) {
        uint64_t choice = next_random(seed, i == victim ? 16 : 200);
        size_t other = next_random(seed, from->count);
        if (choice == 0)
            add_piece(&file, from, other, buffer_span(&from->pieces[other]));
        if (choice == 1)
            continue;
        buffer piece = {0};
        ortet__buffer_add(&piece, from->pieces[i].data, from->pieces[i].length);
        for (bool more = choice > 1 && choice < 16; more; more = !next_random(seed, 3))
            mutate(&piece, seed);
        add_piece(&file, from, i, buffer_span(&piece));
        ortet__buffer_free(&piece);
    }
    if (from->is_journal) {
        reseal_journal(&file);
    } else {
        buffer_add_u64(&file, 0);
        reseal_snapshot(file.data, file.length);
    }
    return file;
}

typedef struct fuzzer {
    ortet_runtime *runtime;
    const ortet_load_options *options;
    const char *path;
    uint64_t round, opened;
} fuzzer;

/* True for ORTET_OK. A file may be refused, but is never the host's fault. */
static bool tolerate(const fuzzer *self, ortet_status status) {
    REQUIRE(status != ORTET_NOMEM && status != ORTET_BUSY && (!status || last_error.message[0]),
            "seed %" PRIu64 ": %s", self->round, last_error.message);
    return !status;
}

/* Whatever opens must be fit to use, and to save again as it is. Frees the snapshot. */
static void exercise(const fuzzer *self, ortet_snapshot *snapshot) {
    ortet_sandbox *box = take_fork(snapshot, OPTIONS(.grants = grants_for(NULL, ONE_BUDGET)));
    ortet_calls pending = ortet_sandbox_pending(box);
    ortet_result *result = NULL;
    ortet_value *names = NULL;
    ortet_request request = {sizeof request, "wat", .code = ortet_text("?>+<.")};
    (void)tolerate(self, pending.count ? ortet_resume(&result, box,
                                                      &(ortet_decision){pending.items[0]->id, true},
                                                      1, NULL, ERR)
                                       : ortet_run(&result, box, &request, ERR));
    (void)tolerate(self, ortet_files_glob(&names, ortet_sandbox_files(box), "/**", ERR));
    if (!ortet_sandbox_pending(box).count)
        (void)tolerate(self, ortet_files_remove(ortet_sandbox_files(box), "/home", true, ERR));
    ortet_buffer again = bytes_of(box, NULL);
    REQUIRE(
        !ortet_snapshot_from_bytes(&snapshot, self->runtime, span_of(again), self->options, ERR),
        "seed %" PRIu64 ": %s", self->round, last_error.message);
    REQUIRE(!strcmp(take_hash(snapshot).text, take_hash(snapshot_of(box)).text),
            "seed %" PRIu64 ": saving changed the state", self->round);
    ortet_buffer_free(&again);
    ortet_value_free(names);
    ortet_result_free(result);
    ortet_sandbox_free(box);
}

static void try_snapshot(fuzzer *self, ortet_span file) {
    ortet_snapshot *snapshot = NULL;
    if (tolerate(self,
                 ortet_snapshot_from_bytes(&snapshot, self->runtime, file, self->options, ERR))) {
        self->opened++;
        exercise(self, snapshot);
    }
}

static void try_journal(fuzzer *self) {
    ortet_replay *replay = NULL;
    ortet_snapshot *snapshot = NULL;
    const ortet_replayed *each = NULL;
    bool goes_on =
        tolerate(self, ortet_replay_open(&replay, self->runtime, self->path, self->options, ERR));
    while (goes_on && (goes_on = tolerate(self, ortet_replay_next(&each, replay, ERR))) && each)
        ortet_result_free(each->result);
    if (goes_on && tolerate(self, ortet_replay_snapshot(&snapshot, replay, ERR))) {
        self->opened++;
        exercise(self, snapshot);
    }
    ortet_replay_free(replay);
}

static void fuzz(ortet_runtime *runtime, uint64_t first, uint64_t rounds) {
    const char *names[] = {"1-plain.snapshot", "1-paused.snapshot", "1.journal"};
    specimen specimens[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        dissect(&specimens[i], names[i]);
    char path[200];
    (void)snprintf(path, sizeof path, "%s/mutant", temporary_folder());
    fuzzer self = {runtime, LOADING(.embedded_guests = true, .limits = LIMITS(.timeout = 0.5)),
                   path, 0, 0};
    for (self.round = first; self.round < first + rounds; self.round++) {
        uint64_t seed = ortet__checksum(&self.round, sizeof self.round, 0);
        const specimen *from = &specimens[self.round % COUNT_OF(specimens)];
        buffer file = mutant_of(from, &seed);
        /* A hang is a failure too. */
        (void)alarm(MOST_SECONDS);
        bool is_inspected = !next_random(&seed, 4);
        ortet_value *about = NULL;
        if (from->is_journal || is_inspected) {
            (void)unlink(path);
            write_host_file(path, buffer_span(&file));
        }
        if (is_inspected)
            (void)tolerate(&self, ortet_inspect(&about, path, NULL, ERR));
        if (from->is_journal)
            try_journal(&self);
        else
            try_snapshot(&self, buffer_span(&file));
        ortet_value_free(about);
        ortet__buffer_free(&file);
    }
    (void)alarm(0);
    printf("%" PRIu64 " of %" PRIu64 " files opened\n", self.opened, rounds);
    for (size_t i = 0; i < COUNT_OF(specimens); i++)
        for (size_t k = 0; k < specimens[i].count; k++)
            ortet__buffer_free(&specimens[i].pieces[k]);
    /* A fuzzer whose files all open, or are all refused at the door, tests nothing. */
    REQUIRE(rounds < 1000 || (self.opened > rounds / 20 && self.opened < rounds - rounds / 20),
            "too few files opened, or too many");
}

static void changed_files_are_refused_or_are_fit_to_use(void **state) {
    fuzz(*state, 0, 6000);
}

static int set_up_no_guests(void **state) {
    *state = bare_runtime(NULL, NO_PINS);
    return 0;
}

int main(int count, char **arguments) {
    leave_home();
    if (count == 3 && !strcmp(arguments[1], "write")) {
        write_fixtures(arguments[2]);
        return 0;
    }
    if (count == 4 && !strcmp(arguments[1], "fuzz")) {
        ortet_runtime *runtime = bare_runtime(NULL, NO_PINS);
        fuzz(runtime, strtoull(arguments[2], NULL, 10), strtoull(arguments[3], NULL, 10));
        ortet_runtime_free(runtime);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshots_of_format_1_open), cmocka_unit_test(a_pause_of_format_1_resumes),
        cmocka_unit_test(a_journal_of_format_1_replays),
        cmocka_unit_test(an_embedded_guest_must_be_the_one_that_is_named),
        cmocka_unit_test(changed_files_are_refused_or_are_fit_to_use)};
    return cmocka_run_group_tests(tests, set_up_no_guests, tear_down_runtime);
}
