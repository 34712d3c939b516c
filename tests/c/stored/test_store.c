/* Snapshot files: what they hold, what is refused, and paused runs within them. */
#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <spawn.h>
#include <sys/stat.h>

#include "base/value.h"
#include "stored_support.h"

static const char *program;

static ortet_sandbox *reloaded(ortet_runtime *runtime, ortet_sandbox *box,
                               const ortet_options *options) {
    ortet_buffer bytes = bytes_of(box, NULL);
    ortet_snapshot *snapshot = loaded(runtime, span_of(bytes), NULL);
    assert_same_state(take_hash(loaded(runtime, span_of(bytes), NULL)),
                      take_hash(snapshot_of(box)));
    ortet_buffer_free(&bytes);
    ortet_sandbox_free(box);
    return take_fork(snapshot, options);
}

static void assert_refused(ortet_runtime *runtime, ortet_span bytes,
                           const ortet_load_options *options, const char *cause) {
    ortet_snapshot *snapshot = NULL;
    assert_fails(ortet_snapshot_from_bytes(&snapshot, runtime, bytes, options, ERR),
                 ORTET_BAD_SNAPSHOT, cause);
    assert_null(snapshot);
}

static size_t count_files(const char *path) {
    DIR *folder = opendir(path);
    REQUIRE(folder, "cannot list %s", path);
    size_t count = 0;
    for (const struct dirent *each; (each = readdir(folder));)
        count += each->d_name[0] != '.';
    (void)closedir(folder);
    return count;
}

/* ---- What a file holds. */

static void every_language_the_files_and_descriptors_come_back(void **state) {
    ortet_value *env = json("{'COLOUR':'green'}");
    ortet_sandbox *box =
        new_sandbox(*state, OPTIONS(.env = env, .limits = LIMITS(.timeout = 20, .disk = 9 << 20)));
    ortet_value_free(env);
    assert_runs(box, "python",
                "import os, sqlite3\n"
                "numbers = (n * n for n in range(9)); next(numbers); next(numbers)\n"
                "db = sqlite3.connect('a.db'); db.execute('create table t as select 7 n')\n"
                "reading = open('text', 'w+b', 0); reading.write(b'abcdef'); reading.seek(2)\n"
                "twin = os.dup(reading.fileno())\n"
                "gone = open('gone', 'w+'); gone.write('kept'); gone.flush(); os.remove('gone')\n"
                "os.link('text', 'hard'); os.symlink('text', 'soft'); os.chmod('text', 0o640)\n"
                "library = open(os.__file__, 'rb', 0); start = library.read(9); library.seek(4)\n"
                "os.chdir('/tmp')",
                NULL);
    assert_runs(box, "js", "let count = 40; const next = () => ++count; next()", "41");
    OK(ortet_files_write(ortet_sandbox_files(box), "/tmp/host", ortet_text("given"), ERR));
    box = reloaded(*state, reloaded(*state, box, NULL), NULL);
    assert_runs(box, "js", "next()", "42");
    assert_runs(box, "python", "next(numbers), db.execute('select n from t').fetchone()",
                "(4, (7,))");
    assert_runs(box, "python", "os.read(twin, 2), reading.read(), gone.seek(0), gone.read()",
                "(b'cd', b'ef', 0, 'kept')");
    assert_runs(box, "python", "library.read(5) == start[4:], open('host').read()",
                "(True, 'given')");
    assert_runs(box, "python",
                "s = os.stat('/home/user/soft'); s.st_nlink, oct(s.st_mode), os.environ['COLOUR']",
                "(2, '0o100640', 'green')");
    assert_true(ortet_sandbox_limits(box)->timeout == 20);
    assert_int_equal(ortet_sandbox_limits(box)->disk, 9 << 20);
    ortet_sandbox_free(box);
}

static void a_small_python_session_is_under_32_kb(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    assert_runs(box, "python", "import json\ndef total(rows): return sum(r['n'] for r in rows)",
                NULL);
    assert_runs(box, "python", "rows = [{'id': i, 'n': i * i} for i in range(20)]; total(rows)",
                "2470");
    assert_runs(box, "python", "open('rows.json', 'w').write(json.dumps(rows)) > 0", "True");
    ortet_buffer bytes = bytes_of(box, NULL);
    REQUIRE(bytes.length < 32000, "it takes %zu bytes", bytes.length);
    ortet_buffer_free(&bytes);
    ortet_sandbox_free(box);
}

static void a_seed_goes_on_and_without_one_loads_differ(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    for (int is_seeded = 0; is_seeded < 2; is_seeded++) {
        ortet_sandbox *box =
            new_sandbox(runtime, OPTIONS(.seed = is_seeded ? &(uint64_t){5} : NULL));
        (void)tally(box, "??");
        ortet_buffer bytes = bytes_of(box, NULL);
        ortet_sandbox *copy = take_fork(loaded(runtime, span_of(bytes), NULL), NULL);
        assert_int_equal(tally(copy, "?") == tally(box, "?"), is_seeded);
        ortet_buffer_free(&bytes);
        ortet_sandbox_free(copy);
        ortet_sandbox_free(box);
    }
    ortet_runtime_free(runtime);
}

static void files_can_be_read_and_described_with_no_guest(void **state) {
    const char *path = path_in(temporary_folder(), "paused");
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    assert_runs(box, "python", "open('note', 'w').write('hello')", "5");
    ortet_result_free(run_code(box, "python", "tools.refund(amount=5)"));
    ortet_snapshot *snapshot = snapshot_of(box);
    OK(ortet_snapshot_save(snapshot, path, NULL, ERR));
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(box);

    ortet_value *about = NULL;
    OK(ortet_inspect(&about, path, NULL, ERR));
    assert_json(ortet_value_get(about, "kind"), "'snapshot'");
    assert_json(ortet_value_get(about, "pending"),
                "[{'id':1,'tool':'refund','args':{'amount':5}}]");
    assert_json(ortet_value_get(&ortet_value_get(about, "guests")->as.items[0], "name"),
                "'python'");
    ortet_value_free(about);

    ortet_runtime *empty = bare_runtime(NULL, NO_PINS);
    assert_fails(ortet_snapshot_load(&snapshot, empty, path, NULL, ERR), ORTET_BAD_SNAPSHOT,
                 "needs a build of the python guest");
    OK(ortet_snapshot_load(&snapshot, empty, path, LOADING(.files_only = true), ERR));
    assert_file(ortet_snapshot_files(snapshot), "note", "hello");
    ortet_snapshot_free(snapshot);
    ortet_runtime_free(empty);

    OK(ortet_snapshot_load(&snapshot, *state, path, LOADING(.files_only = true), ERR));
    box = take_fork(snapshot, NULL);
    assert_runs(box, "python", "import csv; open('note').read()", "'hello'");
    ortet_sandbox_free(box);
}

/* ---- Saving is atomic. */

static ortet_snapshot *holding(ortet_runtime *runtime, const char *label, size_t noise) {
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    buffer data = {0};
    for (uint64_t seed = 1; data.length < noise;)
        buffer_add_u32(&data, (uint32_t)next_random(&seed, UINT32_MAX));
    OK(ortet_files_write(ortet_sandbox_files(box), "label", ortet_text(label), ERR));
    OK(ortet_files_write(ortet_sandbox_files(box), "noise", buffer_span(&data), ERR));
    ortet__buffer_free(&data);
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_sandbox_free(box);
    return snapshot;
}

static char label_in(ortet_runtime *runtime, const char *path) {
    ortet_snapshot *snapshot = NULL;
    ortet_buffer label;
    OK(ortet_snapshot_load(&snapshot, runtime, path, NULL, ERR));
    OK(ortet_files_read(&label, ortet_snapshot_files(snapshot), "label", ERR));
    char first = label.data[0];
    ortet_buffer_free(&label);
    ortet_snapshot_free(snapshot);
    return first;
}

static void a_kill_leaves_the_old_file_or_the_new(void **state) {
    const char *path = path_in(temporary_folder(), "session");
    ortet_snapshot *both[] = {holding(*state, "old", 1000), holding(*state, "new", 300000)};
    uint64_t seed = 1;
    for (int round = 0; round < 30; round++) {
        OK(ortet_snapshot_save(both[0], path, NULL, ERR));
        /* The first rounds outlive `ulimit -f` in the middle of a write, and the rest die at any
         * moment. */
        bool is_limited = round < 10;
        pid_t child = fork();
        if (child == 0) {
            if (is_limited)
                limit_file_size(1 + 29000 * (rlim_t)round);
            (void)signal(SIGXFSZ, SIG_DFL);
            (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            for (size_t turn = 1; !ortet_snapshot_save(both[turn % 2], path, NULL, NULL); turn++) {
            }
            _exit(1);
        }
        if (!is_limited) {
            (void)usleep((useconds_t)next_random(&seed, 20000));
            assert_int_equal(kill(child, SIGKILL), 0);
        }
        int ending = 0;
        assert_int_equal(waitpid(child, &ending, 0), child);
        assert_true(is_limited ? WIFEXITED(ending) : WIFSIGNALED(ending));
        char label = label_in(*state, path);
        assert_true(label == 'o' || (label == 'n' && !is_limited));
    }
    ortet_snapshot_free(both[0]);
    ortet_snapshot_free(both[1]);
}

static void a_full_disk_loses_nothing(void **state) {
    const char *folder = temporary_folder(), *path = path_in(folder, "session");
    ortet_snapshot *old = holding(*state, "old", 0), *fresh = holding(*state, "new", 100000);
    OK(ortet_snapshot_save(old, path, NULL, ERR));
    limit_file_size(50000);
    ortet_status status = ortet_snapshot_save(fresh, path, NULL, ERR);
    limit_file_size(RLIM_INFINITY);
    assert_fails(status, ORTET_SYSTEM, "cannot save to");
    assert_int_equal(last_error.os_error, EFBIG);
    assert_int_equal(label_in(*state, path), 'o');
    assert_int_equal(count_files(folder), 1);
    OK(ortet_snapshot_save(fresh, path, NULL, ERR));
    assert_int_equal(label_in(*state, path), 'n');
    ortet_snapshot_free(old);
    ortet_snapshot_free(fresh);
}

static void saving_keeps_links_and_modes(void **state) {
    const char *folder = temporary_folder();
    const char *path = path_in(folder, "session"), *link = path_in(folder, "link");
    ortet_snapshot *snapshot = holding(*state, "old", 0), *none = NULL;
    struct stat info;
    OK(ortet_snapshot_save(snapshot, path, NULL, ERR));
    assert_true(!stat(path, &info) && (info.st_mode & 0777) == 0600);
    assert_true(!chmod(path, 0640) && !symlink(path, link));
    OK(ortet_snapshot_save(snapshot, link, NULL, ERR));
    assert_true(!lstat(link, &info) && S_ISLNK(info.st_mode));
    assert_true(!stat(path, &info) && (info.st_mode & 0777) == 0640);
    assert_fails(ortet_snapshot_save(snapshot, folder, NULL, ERR), ORTET_SYSTEM, "regular file");
    assert_fails(ortet_snapshot_load(&none, *state, path_in(folder, "absent"), NULL, ERR),
                 ORTET_SYSTEM, "cannot open");
    assert_int_equal(last_error.os_error, ENOENT);
    ortet_snapshot_free(snapshot);
}

/* ---- What is refused. */

static void damage_and_newer_formats_are_refused_with_the_cause(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "a>+");
    ortet_buffer file = bytes_of(box, NULL);
    ortet_sandbox_free(box);
    assert_refused(runtime, ortet_text(""), NULL, "it is empty");
    assert_refused(runtime, ortet_text("print('hello')"), NULL, "not a snapshot");
    assert_refused(runtime, ortet_text("ORTETJNL"), NULL, "a journal, not a snapshot");
    assert_refused(runtime, (ortet_span){file.data, file.length + 1}, NULL, "damaged");
    for (size_t length = 1; length < file.length; length++)
        assert_refused(runtime, (ortet_span){file.data, length}, NULL, "cut short");
    for (size_t bit = 0; bit < 8 * file.length; bit++) {
        ((uint8_t *)file.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_refused(runtime, span_of(file), NULL, "damaged");
        ((uint8_t *)file.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }

    /* A later release may add a section, and says whether this one can do without it. */
    buffer later = {0};
    ortet__buffer_add(&later, file.data, file.length - 8);
    ortet__buffer_add(&later, (char[SECTION_HEAD + 8]){"NEXT"}, SECTION_HEAD + 8);
    reseal_snapshot(later.data, later.length);
    assert_refused(runtime, buffer_span(&later), NULL, "NEXT is out of place, or needs a newer");
    later.data[file.length - 8 + 4] = 2;
    reseal_snapshot(later.data, later.length);
    assert_same_state(take_hash(loaded(runtime, buffer_span(&later), NULL)),
                      take_hash(loaded(runtime, span_of(file), NULL)));
    file.data[8] = 2;
    reseal_snapshot(file.data, file.length);
    assert_refused(runtime, span_of(file), NULL, "it has format 2, which needs a newer Ortet");
    ortet__buffer_free(&later);
    ortet_buffer_free(&file);
    ortet_runtime_free(runtime);
}

static void a_file_gets_no_more_than_the_loader_allows(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.limits = LIMITS(.timeout = 900)));
    static const char zeros[1 << 20];
    (void)tally(box, "++++");
    OK(ortet_files_write(ortet_sandbox_files(box), "big", (ortet_span){zeros, sizeof zeros}, ERR));
    ortet_buffer file = bytes_of(box, NULL);
    ortet_sandbox_free(box);
    assert_refused(runtime, span_of(file), LOADING(.limits = LIMITS(.memory = 200000)),
                   "256 KiB of memory pass the limit");
    assert_refused(runtime, span_of(file), LOADING(.limits = LIMITS(.disk = 200000)), "disk limit");
    box = take_fork(loaded(runtime, span_of(file), NULL), NULL);
    assert_true(ortet_sandbox_limits(box)->timeout == 30);
    ortet_sandbox_free(box);
    box =
        take_fork(loaded(runtime, span_of(file), LOADING(.limits = LIMITS(.timeout = 1e6))), NULL);
    assert_true(ortet_sandbox_limits(box)->timeout == 900);
    ortet_sandbox_free(box);

    /* Any section may claim to decompress to a terabyte. */
    for (size_t at = SNAPSHOT_HEADER; at < file.length - 8;
         at += SECTION_HEAD + u64_at(file.data + at + 16)) {
        uint64_t length = u64_at(file.data + at + 8);
        put_u64(file.data + at + 8, UINT64_C(1) << 40);
        reseal_snapshot(file.data, file.length);
        assert_refused(runtime, span_of(file), NULL, "is larger than");
        put_u64(file.data + at + 8, length);
    }
    ortet_buffer_free(&file);
    ortet_runtime_free(runtime);
}

static void a_key_authenticates_a_file(void **state) {
    const ortet_span key = ortet_text("a shared secret");
    ortet_sandbox *box = new_sandbox(*state, NULL);
    OK(ortet_files_write(ortet_sandbox_files(box), "note", ortet_text("hello"), ERR));
    ortet_buffer plain = bytes_of(box, NULL), file = bytes_of(box, SAVING(.key = key));
    assert_null(memmem(file.data, file.length, key.data, key.length));
    assert_same_state(take_hash(loaded(*state, span_of(file), LOADING(.key = key))),
                      take_hash(snapshot_of(box)));
    assert_refused(*state, span_of(file), NULL, "saved with a key, and none was given");
    assert_refused(*state, span_of(file), LOADING(.key = ortet_text("guess")), "key is wrong");
    assert_refused(*state, span_of(plain), LOADING(.key = key), "saved without one");
    for (size_t at = SNAPSHOT_HEADER; at < file.length - 8; at++) {
        file.data[at] ^= 1;
        reseal_snapshot(file.data, file.length);
        assert_refused(*state, span_of(file), LOADING(.key = key), "altered");
        file.data[at] ^= 1;
    }
    ortet_buffer_free(&plain);
    ortet_buffer_free(&file);
    ortet_sandbox_free(box);
}

/* ---- Guests. */

static void a_snapshot_outlives_a_rebuild_of_its_guest(void **state) {
    (void)state;
    const char *pins = temporary_folder(), *folder = tally_guest(31);
    ortet_runtime *runtime = bare_runtime(folder, pins);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "a");
    /* The rebuild even comes before the save. */
    assert_int_equal(
        rename(path_in(tally_guest(1000), "guest.wasm"), path_in(folder, "guest.wasm")), 0);
    ortet_buffer file = bytes_of(box, NULL);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    assert_int_equal(count_files(pins), 1);

    runtime = bare_runtime(folder, pins);
    box = reloaded(runtime, take_fork(loaded(runtime, span_of(file), NULL), NULL), NULL);
    assert_int_equal(tally(box, "b"), 'a' * 31 + 'b');
    ortet_sandbox_free(box);
    box = new_sandbox(runtime, NULL);
    assert_int_equal(tally(box, "ab"), 'a' * 1000 + 'b');
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);

    runtime = bare_runtime(folder, temporary_folder());
    assert_refused(runtime, span_of(file), NULL, "wat guest (");
    assert_contains(last_error.message, "neither installed nor pinned");
    ortet_runtime_free(runtime);
    ortet_buffer_free(&file);
}

static void saving_mends_a_damaged_pin_and_leaves_a_sound_one(void **state) {
    (void)state;
    const char *pins = temporary_folder();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), pins), *other = bare_runtime(NULL, pins);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "a");
    ortet_buffer file = bytes_of(box, NULL);
    glob_t found;
    assert_int_equal(glob(path_in(pins, "*.guest"), 0, NULL, &found), 0);
    const char *pin = found.gl_pathv[0];
    buffer contents = read_host_file(pin);
    for (int is_damaged = 0; is_damaged < 2; is_damaged++) {
        struct stat before, after;
        ((uint8_t *)contents.data)[contents.length / 2] ^= (uint8_t)is_damaged;
        write_host_file(pin, buffer_span(&contents));
        assert_int_equal(stat(pin, &before), 0);
        if (is_damaged)
            assert_fails(ortet_snapshot_from_bytes(&(ortet_snapshot *){NULL}, other, span_of(file),
                                                   NULL, ERR),
                         ORTET_BAD_SNAPSHOT, "is damaged");
        ortet_buffer_free(&file);
        file = bytes_of(box, NULL);
        assert_int_equal(stat(pin, &after), 0);
        assert_int_equal(after.st_ino != before.st_ino, is_damaged);
    }
    assert_same_state(take_hash(loaded(other, span_of(file), NULL)), take_hash(snapshot_of(box)));
    globfree(&found);
    ortet__buffer_free(&contents);
    ortet_buffer_free(&file);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    ortet_runtime_free(other);
}

static void python_opens_from_its_pin_or_from_a_portable_file(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    assert_runs(box, "python", "x = 41", NULL);
    ortet_buffer small = bytes_of(box, NULL), whole = bytes_of(box, SAVING(.portable = true));
    ortet_sandbox_free(box);

    ortet_runtime *runtime = bare_runtime(NULL, NULL);
    assert_null(ortet_runtime_guest(runtime, 0));
    box = take_fork(loaded(runtime, span_of(small), NULL), NULL);
    assert_runs(box, "py", "import fractions; fractions.Fraction(x + 1, 4)", "Fraction(21, 2)");
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);

    const char *pins = temporary_folder();
    runtime = bare_runtime(NULL, pins);
    assert_refused(runtime, span_of(whole), NULL, "needs your consent");
    box = take_fork(loaded(runtime, span_of(whole), LOADING(.embedded_guests = true)), NULL);
    assert_runs(box, "python", "import fractions; fractions.Fraction(x, 82)", "Fraction(1, 2)");
    /* Consent was for that load alone. */
    assert_refused(runtime, span_of(whole), NULL, "needs your consent");
    assert_refused(runtime, span_of(small), LOADING(.embedded_guests = true),
                   "save it as portable");
    assert_int_equal(count_files(pins), 0);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    ortet_buffer_free(&small);
    ortet_buffer_free(&whole);
}

static void a_guest_that_cannot_be_pinned_is_reported(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NO_PINS);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "a");
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_buffer file;
    ortet_error warning;
    assert_fails(ortet_snapshot_to_bytes(&file, snapshot, NULL, ERR), ORTET_SYSTEM, "cannot pin");
    file = bytes_of(box, SAVING(.warning = &warning));
    assert_contains(warning.message, "ORTET_PIN_DIR");
    assert_same_state(take_hash(loaded(runtime, span_of(file), NULL)), take_hash(snapshot));
    ortet_buffer_free(&file);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

/* ---- Paused runs. */

static const char pausing_code[] =
    "import random\n"
    "def settle(order):\n"
    "    print('looking', tools.look(order=order)['order'])\n"
    "    open('before', 'w').write('written')\n"
    "    amount = random.randrange(10**9)\n"
    "    return tools.refund(order=order, amount=amount)['amount'] == amount\n"
    "list(map(settle, ['a', 'b']))";

/* In a process of its own: approves the pending call, and saves again. Prints what it was shown,
 * and what its tools then saw. */
static void resume_elsewhere(const char *path, const char *report) {
    ortet_runtime *runtime = new_runtime(NULL);
    ortet_snapshot *snapshot = NULL;
    ortet_buffer shown;
    buffer seen = {0};
    OK(ortet_snapshot_load(&snapshot, runtime, path, NULL, ERR));
    ortet_sandbox *box = take_fork(snapshot, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    const ortet_call *call = ortet_sandbox_pending(box).items[0];
    OK(ortet_value_to_json(&shown, call->args, ERR));
    ortet__buffer_format(&seen, "%u %s;", call->id, shown.data);
    ortet_result_free(decide_first(box, true));
    snapshot = snapshot_of(box);
    OK(ortet_snapshot_save(snapshot, path, NULL, ERR));
    write_host_file(report, buffer_span(&seen));
    ortet_buffer_free(&shown);
    ortet__buffer_free(&seen);
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

static void a_blocking_call_resumes_in_another_process(void **state) {
    const char *folder = temporary_folder();
    const char *path = path_in(folder, "paused"), *report = path_in(folder, "report");
    buffer seen = {0};
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    ortet_result *result = run_code(box, "python", pausing_code);
    ortet_buffer args;
    assert_int_equal(result->pending.count, 1);
    OK(ortet_value_to_json(&args, result->pending.items[0]->args, ERR));
    char expected[256];
    (void)snprintf(expected, sizeof expected, "%u %s;refund%slook{\"order\":\"b\"}",
                   result->pending.items[0]->id, args.data, args.data);
    ortet_snapshot *snapshot = snapshot_of(box);
    OK(ortet_snapshot_save(snapshot, path, NULL, ERR));
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(box);
    ortet_result_free(result);
    ortet_buffer_free(&args);
    assert_string_equal(seen.data, "look{\"order\":\"a\"}");
    ortet__buffer_free(&seen);

    pid_t child = 0;
    int ending = -1;
    char *const arguments[] = {(char *)program, (char *)path, (char *)report, NULL};
    assert_int_equal(posix_spawn(&child, program, NULL, NULL, arguments, environ), 0);
    assert_true(waitpid(child, &ending, 0) == child && ending == 0);
    buffer elsewhere = read_host_file(report);
    assert_string_equal(elsewhere.data, expected);
    ortet__buffer_free(&elsewhere);

    OK(ortet_snapshot_load(&snapshot, *state, path, NULL, ERR));
    box = take_fork(snapshot, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    assert_file(ortet_sandbox_files(box), "before", "written");
    result = decide_first(box, true);
    assert_json(result->value, "[true,true]");
    assert_string_equal(result->out.data, "looking a\nlooking b\n");
    assert_int_equal(result->calls.count, 4);
    assert_true(!strncmp(seen.data, "refund{\"order\":\"b\"", 18) && !strstr(seen.data, "look"));
    ortet_result_free(result);
    ortet__buffer_free(&seen);
    ortet_sandbox_free(box);
}

static void concurrent_calls_keep_their_answers_through_a_save(void **state) {
    buffer seen = {0};
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    ortet_result_free(
        run_code(box, "js",
                 "(await Promise.allSettled([tools.refund({n: 1}), tools.look({n: 2}),"
                 "  tools.refund({n: 3})])).map(r => r.value?.n ?? r.reason.name)"));
    box = reloaded(*state, box, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    assert_int_equal(ortet_sandbox_pending(box).count, 2);
    ortet_result_free(decide_first(box, false));
    box = reloaded(*state, box, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    ortet_result *result = decide_first(box, true);
    assert_json(result->value, "['ToolDenied',2,3]");
    assert_string_equal(seen.data, "look{\"n\":2}refund{\"n\":3}");
    ortet_result_free(result);
    ortet__buffer_free(&seen);
    ortet_sandbox_free(box);
}

/* Frees `result`. */
static void assert_reports(ortet_result *result, const char *part) {
    REQUIRE(result->error, "the run did not fail with %s", part);
    assert_contains(result->error->report.data, part);
    ortet_result_free(result);
}

static void a_loaded_call_is_checked_again_and_made_once(void **state) {
    buffer seen = {0};
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.grants = grants_for(&seen, APPROVALS)));
    ortet_result_free(run_code(box, "python", "tools.refund(amount=900)"));
    ortet_buffer file = bytes_of(box, NULL);
    ortet_sandbox_free(box);
    ortet_snapshot *snapshot = loaded(*state, span_of(file), NULL);
    static const struct {
        const char *policy, *denial;
    } cases[] = {{NULL, "no tool named"},
                 {"{'tools':{'refund':{'args':{'properties':{'amount':{'maximum':500}}}}}}", "500"},
                 {APPROVALS, NULL},
                 {APPROVALS, "already approved"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ortet_grants *grants = cases[i].policy ? grants_for(&seen, cases[i].policy) : NULL;
        OK(ortet_snapshot_fork(&box, snapshot, OPTIONS(.grants = grants), ERR));
        ortet_result *result = decide_first(box, true);
        if (cases[i].denial)
            assert_reports(result, cases[i].denial);
        else
            ortet_result_free(result);
        ortet_grants_free(grants);
        ortet_sandbox_free(box);
    }
    assert_string_equal(seen.data, "refund{\"amount\":900}");
    ortet__buffer_free(&seen);
    ortet_snapshot_free(snapshot);
    ortet_buffer_free(&file);
}

static void spent_budgets_stay_spent(void **state) {
    ortet_sandbox *box = sandbox_with(
        *state, OPTIONS(.grants = grants_for(NULL, APPROVALS), .limits = LIMITS(.tool_calls = 3)));
    assert_runs(box, "python", "tools.look()", NULL);
    ortet_result_free(
        run_code(box, "python", "tools.look(); tools.refund(); tools.refund(); tools.look()"));
    /* They also last through a host that grants nothing. */
    box = reloaded(*state, reloaded(*state, box, NULL),
                   OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    ortet_result_free(decide_first(box, true));
    box = reloaded(*state, box, OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    assert_reports(decide_first(box, true), "limit of 3 tool calls");
    box = reloaded(*state, box, OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    assert_runs(box, "python", "tools.look()", NULL);
    assert_reports(run_code(box, "python", "tools.look()"), "ToolDenied");
    assert_reports(run_code(box, "python", "tools.refund()"), "ToolDenied");
    box = reloaded(*state, box, OPTIONS(.grants = grants_for(NULL, APPROVALS), .fresh = true));
    assert_runs(box, "python", "tools.look()", NULL);
    ortet_sandbox_free(box);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = sandbox_with(runtime, OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    (void)tally(box, "a>+");
    ortet_result_free(run_code(box, "wat", "@!!"));
    ortet_result_free(decide_first(box, true));
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_hash expected = take_hash(snapshot_of(box));
    for (long nth = 0, failed = true; failed; nth++) {
        ortet_buffer file;
        ortet_snapshot *copy = NULL;
        fail_allocation(nth);
        ortet_status status = ortet_snapshot_to_bytes(&file, snapshot, NULL, ERR);
        if (!status)
            status = ortet_snapshot_from_bytes(&copy, runtime, span_of(file), NULL, ERR);
        failed = allocation_failed();
        REQUIRE(!status || (failed && status == ORTET_NOMEM), "%ld: %s", nth, last_error.message);
        if (copy)
            assert_same_state(take_hash(copy), expected);
        ortet_buffer_free(&file);
    }
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

int main(int count, char **arguments) {
    program = arguments[0];
    if (count == 3) {
        resume_elsewhere(arguments[1], arguments[2]);
        return 0;
    }
    leave_home();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_language_the_files_and_descriptors_come_back),
        cmocka_unit_test(a_small_python_session_is_under_32_kb),
        cmocka_unit_test(a_seed_goes_on_and_without_one_loads_differ),
        cmocka_unit_test(files_can_be_read_and_described_with_no_guest),
        cmocka_unit_test(a_kill_leaves_the_old_file_or_the_new),
        cmocka_unit_test(a_full_disk_loses_nothing),
        cmocka_unit_test(saving_keeps_links_and_modes),
        cmocka_unit_test(damage_and_newer_formats_are_refused_with_the_cause),
        cmocka_unit_test(a_file_gets_no_more_than_the_loader_allows),
        cmocka_unit_test(a_key_authenticates_a_file),
        cmocka_unit_test(a_snapshot_outlives_a_rebuild_of_its_guest),
        cmocka_unit_test(saving_mends_a_damaged_pin_and_leaves_a_sound_one),
        cmocka_unit_test(python_opens_from_its_pin_or_from_a_portable_file),
        cmocka_unit_test(a_guest_that_cannot_be_pinned_is_reported),
        cmocka_unit_test(a_blocking_call_resumes_in_another_process),
        cmocka_unit_test(concurrent_calls_keep_their_answers_through_a_save),
        cmocka_unit_test(a_loaded_call_is_checked_again_and_made_once),
        cmocka_unit_test(spent_budgets_stay_spent),
        cmocka_unit_test(every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
