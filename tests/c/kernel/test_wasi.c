/* The imports, called by a real module with the arguments that a hostile guest might choose. */
#include <stdio.h>

#include "base/clock.h"
#include "engine/memory.h"
#include "kernel/private.h"
#include "runtime/catalogue.h"
#include "runtime/load.h"
#include "sandbox/private.h"
#include "support.h"

enum { SIZE = 65536, ARGS = 0x100, RESULT = 0x1f0, SCRATCH = 0x400, TEXT = 0x800, DATA = 0x2000 };
enum { ROOT = 3, READ_WRITE = 2 | 64, CREATE = 1, FOLDER = 2, TRAPPED = -1, BLOCKED = -2 };
enum {
    BADF = 8,
    EXIST = 20,
    FAULT = 21,
    FBIG = 22,
    INVAL = 28,
    ISDIR = 31,
    LOOP = 32,
    MFILE = 33,
    NOENT = 44,
    NOSPC = 51,
    NOTDIR = 54,
    NOTEMPTY = 55,
    ROFS = 69
};

/* A guest with one export for each import, which passes on the arguments that stand at ARGS. */
typedef struct probe {
    ortet_sandbox *box;
    slot *memory;
    size_t text_used;
} probe;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared. */
#define EACH_IMPORT(each)                                           \
    for (const import *const *list = ortet__imports; *list; list++) \
        for (const import *each = *list; (each)->name; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static int set_up_guest(void **state) {
    buffer wat = {0}, bodies = {0};
    buffer_add_text(&wat, "(module");
    EACH_IMPORT(each) {
        ortet__buffer_format(&wat, "(import '%s' '%s' (func $%s", each->module, each->name,
                             each->name);
        ortet__buffer_format(&bodies, "(func (export '%s') (result i32)", each->name);
        for (size_t i = 0; each->parameters[i]; i++) {
            const char *type = each->parameters[i] == 'i' ? "i32" : "i64";
            ortet__buffer_format(&wat, " (param %s)", type);
            ortet__buffer_format(&bodies, " (%s.load (i32.const %zu))", type, ARGS + 8 * i);
        }
        buffer_add_text(&wat, each->has_result ? " (result i32)))" : "))");
        ortet__buffer_format(&bodies, " (call $%s)%s)", each->name,
                             each->has_result ? "" : " (i32.const 0)");
    }
    ortet__buffer_format(
        &wat,
        "(memory (export 'memory') 1) %s (func (export 'ortet_eval') (param i32 i32))"
        "(func (export 'ortet_init') (result i32) (i32.const 0)))",
        bodies.data);
    /* In the usual cache, so that Valgrind need not watch it compile. */
    const char *folder = wat_guest(wat.data);
    ortet_runtime_options options = {sizeof options, .guests = &folder, .guest_count = 1};
    ortet_runtime *runtime = NULL;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    *state = runtime;
    ortet__buffer_free(&wat);
    ortet__buffer_free(&bodies);
    return 0;
}

static probe start(void **state) {
    ortet_limits limits = {.size = sizeof limits, .disk = 1 << 20, .output = 100};
    ortet_value *env = json("{'NAME':'value'}");
    probe self = {.box = new_sandbox(*state, &(ortet_options){sizeof(ortet_options),
                                                              .limits = &limits, .env = env})};
    ortet_value_free(env);
    guest *found = NULL;
    uint32_t index = 0;
    OK(ortet__guest_find(&found, *state, "wat", ERR));
    OK(ortet__guest_load(*state, found, false, ERR));
    OK(ortet__settle(self.box, ERR));
    OK(ortet__kernel_process(&index, self.box->kernel, &found->loaded, ERR));
    OK(ortet__kernel_memory(&self.memory, self.box->kernel, index, ERR));
    return self;
}

/* Leaves the job's output in place until the next call. */
static int call_with(probe *self, const char *name, const uint64_t *args) {
    struct kernel *kernel = self->box->kernel;
    if (kernel->job.spec.export)
        ortet__job_end(kernel, false);
    if (!job_is_over(kernel->job.state)) {
        ortet__executor_free(kernel->bodies->executor);
        kernel->bodies->executor = NULL;
    }
    assert_true(guest_write(self->memory, ARGS, args, MAX_IMPORT_ARGUMENTS * sizeof *args));
    job_spec spec = {.export = name,
                     .has_result = true,
                     .input = ortet_text("input"),
                     .message = ortet_text("12345678")};
    OK(ortet__job_begin(kernel, 0, &spec, ERR));
    job_state reached = ortet__job_resume(kernel);
    assert_defined(self->memory->memory, SIZE);
    self->text_used = 0;
    assert_int_not_equal(reached, JOB_FAULTED);
    if (reached == JOB_RETURNED)
        return (int)ortet__call_result(kernel->bodies->executor);
    return job_is_over(reached) ? TRAPPED : BLOCKED;
}

#define CALL(self, name, ...) call_with(self, name, (uint64_t[MAX_IMPORT_ARGUMENTS]){__VA_ARGS__})

static uint64_t put_text(probe *self, const char *text) {
    uint64_t at = TEXT + self->text_used;
    assert_true(guest_write(self->memory, at, text, strlen(text)));
    self->text_used += strlen(text);
    return at;
}
#define PATH(self, text) put_text(self, text), strlen(text)

static uint32_t word_at(const probe *self, uint64_t at) {
    uint32_t word = 0;
    assert_true(guest_read(self->memory, at, &word, sizeof word));
    return word;
}

static void put_vector(const probe *self, size_t index, uint32_t at, uint32_t length) {
    assert_true(guest_write(self->memory, SCRATCH + 8 * index, (uint32_t[]){at, length}, 8));
}

static int try_open(probe *self, const char *path, uint64_t flags) {
    return CALL(self, "path_open", ROOT, 1, PATH(self, path), flags,
                flags & FOLDER ? 2 : READ_WRITE, 0, 0, RESULT);
}

static uint32_t open_path(probe *self, const char *path, uint64_t flags) {
    assert_int_equal(try_open(self, path, flags), 0);
    return word_at(self, RESULT);
}

static uint32_t size_of(probe *self, uint32_t fd) {
    assert_int_equal(CALL(self, "fd_filestat_get", fd, DATA), 0);
    return word_at(self, DATA + 32);
}

/* Each letter is an argument: a file, a folder, an address with room behind it, the address of a
 * name or of one vector, the length of the one before, a count of one, or zero. */
static const struct {
    const char *name, *arguments;
} shapes[] = {{"args_sizes_get", "pp"},
              {"environ_sizes_get", "pp"},
              {"environ_get", "pp"},
              {"clock_res_get", "0p"},
              {"clock_time_get", "00p"},
              {"clock", "00p"},
              {"sha256", "pp1"},
              {"random_get", "pl"},
              {"poll_oneoff", "pp1p"},
              {"fd_read", "fv1p"},
              {"fd_write", "fv1p"},
              {"fd_pread", "fv10p"},
              {"fd_pwrite", "fv10p"},
              {"fd_seek", "f00p"},
              {"fd_tell", "fp"},
              {"fd_fdstat_get", "fp"},
              {"fd_filestat_get", "fp"},
              {"fd_prestat_get", "dp"},
              {"fd_prestat_dir_name", "dp1"},
              {"fd_readdir", "dpl0p"},
              {"fd_dup", "f0p"},
              {"path_open", "d0nl0000p"},
              {"path_filestat_get", "d0nlp"},
              {"path_filestat_set_times", "d0nl000"},
              {"path_create_directory", "dnl"},
              {"path_remove_directory", "dnl"},
              {"path_unlink_file", "dnl"},
              {"path_rename", "dnldnl"},
              {"path_link", "d0nldnl"},
              {"path_symlink", "nldnl"},
              {"path_readlink", "dnlplp"},
              {"path_chmod", "dnl0"},
              {"take", "pl"},
              {"reply", "pl"},
              {"reply_insert", "pl0"},
              {"display", "pl"},
              {"call", "pl"}};

static void fill_arguments(uint64_t *args, probe *self, const char *shape, uint32_t file) {
    memset(guest_range(self->memory, DATA, 1024), 0, 1024);
    put_vector(self, 0, DATA, 8);
    for (size_t i = 0; shape[i]; i++) {
        const uint64_t values[] = {['f'] = file, ['d'] = ROOT, ['p'] = DATA, ['v'] = SCRATCH,
                                   ['l'] = 8,    ['1'] = 1,    ['0'] = 0};
        args[i] = shape[i] == 'n' ? put_text(self, "tmp/file") : values[(uint8_t)shape[i]];
    }
}

static void every_address_and_length_is_checked_before_any_effect(void **state) {
    static const uint64_t outside[] = {SIZE - 1, SIZE, SIZE + 1, 1U << 31, UINT32_MAX};
    static char before[SIZE];
    probe self = start(state);
    uint32_t file = open_path(&self, "tmp/file", CREATE);
    for (size_t row = 0; row < COUNT_OF(shapes); row++) {
        const char *name = shapes[row].name, *shape = shapes[row].arguments;
        for (size_t at = 0; shape[at]; at++)
            for (size_t i = 0; strchr("pnvl", shape[at]) && i < COUNT_OF(outside); i++) {
                if (outside[i] < SIZE && !strcmp(name, "fd_prestat_dir_name"))
                    continue; /* the name's one byte fits */
                uint64_t args[MAX_IMPORT_ARGUMENTS] = {0};
                fill_arguments(args, &self, shape, file);
                args[at] = outside[i];
                assert_true(guest_write(self.memory, ARGS, args, sizeof args));
                assert_true(guest_read(self.memory, 0, before, SIZE));
                uint64_t used = ortet__kernel_world(self.box->kernel)->files.own.used;
                int result = call_with(&self, name, args);
                REQUIRE(result == FAULT || result == TRAPPED, "%s, argument %zu at %#x gave %d",
                        name, at, (unsigned)outside[i], result);
                REQUIRE(!memcmp(before, self.memory->memory, SIZE), "%s wrote to memory", name);
                assert_int_equal(ortet__kernel_world(self.box->kernel)->files.own.used, used);
            }
    }
    assert_int_equal(CALL(&self, "reply_insert", DATA, 8, 1), TRAPPED);
    assert_int_equal(CALL(&self, "sha256", DATA, 0, 1025), TRAPPED);
    assert_int_equal(CALL(&self, "random_get", SIZE - 8, 8), 0);
    assert_int_equal(CALL(&self, "random_get", SIZE, 0), 0);
    assert_int_equal(CALL(&self, "clock_time_get", 0, 0, 0), 0);
    ortet_sandbox_free(self.box);
}

/* `make valgrind` is the judge of this. The calls that need other processes copy only integers. */
static void what_each_import_writes_is_defined(void **state) {
    size_t succeeded = 0;
    for (size_t row = 0; row < COUNT_OF(shapes); row++) {
        probe self = start(state);
        uint64_t args[MAX_IMPORT_ARGUMENTS] = {0};
        uint32_t file = open_path(&self, "tmp/file", CREATE);
        assert_int_equal(CALL(&self, "fd_filestat_set_size", file, 100), 0);
        fill_arguments(args, &self, shapes[row].arguments, file);
        succeeded += call_with(&self, shapes[row].name, args) == 0;
        ortet_sandbox_free(self.box);
    }
    assert_true(succeeded > COUNT_OF(shapes) * 3 / 4);
    probe self = start(state);
    assert_int_equal(CALL(&self, "signal_state", 0, DATA), 0);
    assert_int_equal(CALL(&self, "pipe", DATA, 0), 0);
    assert_int_equal(CALL(&self, "alarm", 0, DATA), 0);
    assert_int_equal(CALL(&self, "path_symlink", PATH(&self, "target"), ROOT, PATH(&self, "l")), 0);
    assert_int_equal(CALL(&self, "path_readlink", ROOT, PATH(&self, "l"), DATA, 64, RESULT), 0);
    assert_true(CALL(&self, "getcwd", DATA, 64) >= 0);
    ortet_sandbox_free(self.box);
}

/* The sanitizers are the judge of most of this, extreme times and offsets included. */
static void any_arguments_to_any_import_leave_the_host_sound(void **state) {
    static const uint64_t values[] = {
        0,    1,    2,        3,    4,        5,          8,         66,         SCRATCH,
        TEXT, DATA, SIZE - 1, SIZE, 1U << 31, UINT32_MAX, INT64_MAX, 1ULL << 63, UINT64_MAX};
    uint64_t seed = 9;
    size_t succeeded = 0;
    for (int sandbox = 0; sandbox < 20; sandbox++) {
        probe self = start(state);
        (void)open_path(&self, "tmp/a", CREATE);
        (void)open_path(&self, "tmp", FOLDER);
        for (int round = 0; round < 40; round++)
            EACH_IMPORT(each) {
                uint64_t args[MAX_IMPORT_ARGUMENTS];
                for (size_t i = 0; i < COUNT_OF(args); i++)
                    args[i] =
                        values[next_random(&seed, next_random(&seed, 2) ? COUNT_OF(values) : 11)];
                put_vector(&self, 0, DATA, 8);
                (void)put_text(&self, round % 2 ? "tmp/a/../b" : "a/../../tmp");
                succeeded += call_with(&self, each->name, args) == 0;
                assert_true(ortet__kernel_world(self.box->kernel)->files.own.used <= 1 << 20);
            }
        ortet_sandbox_free(self.box);
    }
    assert_true(succeeded > 3000);
}

static void vectors_are_checked_whole_and_read_once(void **state) {
    probe self = start(state);
    uint32_t file = open_path(&self, "tmp/file", CREATE);
    put_vector(&self, 0, DATA, 16);
    put_vector(&self, 1, SIZE - 4, 5);
    assert_int_equal(CALL(&self, "fd_write", file, SCRATCH, 2, RESULT), FAULT);
    assert_int_equal(CALL(&self, "fd_write", 1, SCRATCH, 2, RESULT), FAULT);
    assert_int_equal(self.box->kernel->job.report.streams[0].length, 0);
    assert_int_equal(CALL(&self, "fd_write", file, 0, 1025, RESULT), INVAL);
    for (size_t i = 0; i < 20; i++)
        put_vector(&self, i, 0, SIZE);
    assert_int_equal(CALL(&self, "fd_write", file, SCRATCH, 20, RESULT), NOSPC);
    assert_int_equal(size_of(&self, file), 0);

    /* A read whose first vector overwrites the second with an address out of bounds. */
    memset(guest_range(self.memory, DATA, 24), 0xff, 24);
    put_vector(&self, 0, DATA, 24);
    assert_int_equal(CALL(&self, "fd_write", file, SCRATCH, 1, RESULT), 0);
    put_vector(&self, 0, SCRATCH, 16);
    put_vector(&self, 1, DATA + 100, 8);
    assert_int_equal(CALL(&self, "fd_pread", file, SCRATCH, 2, 0, RESULT), 0);
    assert_int_equal(word_at(&self, RESULT), 24);
    assert_int_equal(word_at(&self, DATA + 104), UINT32_MAX);

    assert_int_equal(ortet__slot_resize(self.memory, (size_t)128 * SIZE), 0);
    for (uint64_t i = 0; i < 1024; i++)
        assert_true(guest_write(self.memory, SIZE + 8 * i, (uint32_t[]){0, 128 * SIZE}, 8));
    assert_int_equal(CALL(&self, "fd_write", 1, SIZE, 1024, RESULT), INVAL);
    ortet_sandbox_free(self.box);
}

static void assert_bytes(const probe *self, const char *expected, size_t length) {
    assert_memory_equal(guest_range(self->memory, DATA, length), expected, length);
    memset(guest_range(self->memory, DATA, 256), 0xaa, 256);
}

static void records_hold_no_stray_bytes(void **state) {
    probe self = start(state);
    memset(guest_range(self.memory, DATA, 256), 0xaa, 256);
    assert_int_equal(CALL(&self, "fd_filestat_get", 1, DATA), 0);
    assert_bytes(&self,
                 (char[65]){[0] = 1, [18] = (char)0x80, [19] = 1, [24] = 1, [64] = (char)0xaa}, 65);
    assert_int_equal(CALL(&self, "fd_fdstat_get", ROOT, DATA), 0);
    assert_bytes(&self, "\3\0\0\0\0\0\0\0\xbf\xff\xff\x3f\0\0\0\0\xff\xff\xff\x3f\0\0\0\0\xaa", 25);
    assert_int_equal(CALL(&self, "fd_readdir", ROOT, DATA, 30, 0, RESULT), 0);
    assert_bytes(&self, "\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0\3\0\0\0.\2\0\0\0\0\xaa", 31);
    assert_true(guest_write(self.memory, SCRATCH, (uint64_t[6]){7, 1, 99}, 48));
    assert_int_equal(CALL(&self, "poll_oneoff", SCRATCH, DATA, 1, RESULT), 0);
    assert_bytes(&self, (char[33]){[0] = 7, [8] = BADF, [10] = 1, [32] = (char)0xaa}, 33);
    assert_int_equal(CALL(&self, "environ_get", SCRATCH, DATA), 0);
    assert_bytes(&self, "NAME=value\0\xaa", 12);
    ortet_sandbox_free(self.box);
}

static void descriptors_match_a_model(void **state) {
    enum { FIRST = 4, COUNT = 8 };
    probe self = start(state);
    uint64_t empty = ortet__kernel_world(self.box->kernel)->files.own.used, seed = 11;
    uint32_t sizes[FIRST + COUNT] = {
        0}; /* each file's size is its name; 0 is a closed descriptor */
    for (uint32_t round = 1; round < 3000; round++) {
        uint64_t a = FIRST + next_random(&seed, COUNT), b = FIRST + next_random(&seed, COUNT);
        uint32_t vacant = FIRST;
        while (vacant < FIRST + COUNT && sizes[vacant])
            vacant++;
        uint64_t action = next_random(&seed, 5);
        if (action < 2 && vacant < FIRST + COUNT) {
            assert_int_equal(open_path(&self, "tmp/f", CREATE), vacant);
            assert_int_equal(CALL(&self, "fd_filestat_set_size", vacant, round), 0);
            assert_int_equal(CALL(&self, "path_unlink_file", ROOT, PATH(&self, "tmp/f")), 0);
            sizes[vacant] = round;
        } else if (action == 2) {
            assert_int_equal(CALL(&self, "fd_renumber", a, b), sizes[a] && sizes[b] ? 0 : BADF);
            if (sizes[a] && sizes[b] && a != b) {
                sizes[b] = sizes[a];
                sizes[a] = 0;
            }
        } else if (action == 3) {
            assert_int_equal(CALL(&self, "fd_dup2", a, b), sizes[a] ? 0 : BADF);
            sizes[b] = sizes[a] ? sizes[a] : sizes[b];
        } else {
            assert_int_equal(CALL(&self, "fd_close", a), sizes[a] ? 0 : BADF);
            sizes[a] = 0;
        }
        if (sizes[b])
            assert_int_equal(size_of(&self, (uint32_t)b), sizes[b]);
    }
    for (uint32_t fd = FIRST; fd < FIRST + COUNT; fd++)
        assert_int_equal(CALL(&self, "fd_close", fd), sizes[fd] ? 0 : BADF);
    assert_int_equal(ortet__kernel_world(self.box->kernel)->files.own.used, empty);

    uint32_t other = open_path(&self, "tmp/f", CREATE);
    assert_int_equal(CALL(&self, "fd_renumber", ROOT, other), 0);
    assert_int_equal(CALL(&self, "fd_prestat_get", other, DATA), 0);
    assert_int_equal(CALL(&self, "fd_prestat_get", ROOT, DATA), BADF);
    ortet_sandbox_free(self.box);
}

static void what_a_guest_can_pile_up_is_bounded(void **state) {
    probe self = start(state);
    uint32_t file = open_path(&self, "tmp/file", CREATE), opened = file + 1;
    put_vector(&self, 0, DATA, 1);
    assert_int_equal(CALL(&self, "fd_pwrite", file, SCRATCH, 1, 1ULL << 40, RESULT), NOSPC);
    assert_int_equal(CALL(&self, "fd_pwrite", file, SCRATCH, 1, UINT64_MAX, RESULT), FBIG);
    assert_int_equal(CALL(&self, "fd_allocate", file, UINT64_MAX, UINT64_MAX), FBIG);
    put_vector(&self, 0, DATA, 1000);
    assert_int_equal(CALL(&self, "fd_write", 1, SCRATCH, 1, RESULT), 0);
    assert_int_equal(self.box->kernel->job.report.streams[0].length, 100);
    assert_true(self.box->kernel->job.report.truncated);
    int result = 0, made = 0;
    for (; result == 0; made++) {
        char name[32];
        (void)snprintf(name, sizeof name, "tmp/%d", made);
        result = CALL(&self, "path_create_directory", ROOT, PATH(&self, name));
    }
    assert_int_equal(result, NOSPC);
    assert_in_range(made, 1000, 4096);
    while ((result = try_open(&self, "tmp/file", 0)) == 0)
        opened++;
    assert_int_equal(result, MFILE);
    assert_int_equal(opened, MAX_DESCRIPTORS);
    assert_int_equal(CALL(&self, "poll_oneoff", 0, 0, 1025, RESULT), INVAL);
    assert_true(guest_write(self.memory, SCRATCH, (uint64_t[6]){0, 0, 1, UINT64_MAX}, 48));
    assert_int_equal(CALL(&self, "poll_oneoff", SCRATCH, DATA, 1, RESULT), BLOCKED);
    assert_true(ortet__gate_wake_at(self.box->gate) == NEVER);
    ortet_sandbox_free(self.box);
}

static int rename_path(probe *self, const char *from, const char *to) {
    return CALL(self, "path_rename", ROOT, PATH(self, from), ROOT, PATH(self, to));
}

static void paths_behave_as_posix_says(void **state) {
    probe self = start(state);
    OK(ortet_files_write(ortet_sandbox_files(self.box), "/a/b/file", ortet_text("12345"), ERR));
    assert_int_equal(CALL(&self, "path_symlink", PATH(&self, "/a/b"), ROOT, PATH(&self, "tmp/up")),
                     0);
    assert_int_equal(CALL(&self, "path_symlink", PATH(&self, "self"), ROOT, PATH(&self, "self")),
                     0);
    assert_int_equal(size_of(&self, open_path(&self, "../../tmp/up/../b//./file", 0)), 5);
    assert_int_equal(try_open(&self, "self", 0), LOOP);
    assert_int_equal(try_open(&self, "a/b/file/", 0), NOTDIR);
    assert_int_equal(try_open(&self, "a/none/..", 0), NOENT);
    assert_int_equal(try_open(&self, "a", 0), ISDIR);
    assert_int_equal(try_open(&self, "tmp/up", CREATE | 4), EXIST);
    assert_int_equal(try_open(&self, "dev/new", CREATE), ROFS);
    assert_int_equal(CALL(&self, "path_filestat_get", ROOT, 1, DATA + 512, 4, DATA), INVAL);
    assert_int_equal(rename_path(&self, "a", "a/b/c"), INVAL);
    assert_int_equal(rename_path(&self, "tmp", "a"), NOTEMPTY);
    assert_int_equal(rename_path(&self, "a/b/file", "tmp"), ISDIR);
    assert_int_equal(rename_path(&self, "dev", "devices"), ROFS);
    assert_int_equal(rename_path(&self, "a/b", "tmp/b"), 0);
    assert_int_equal(size_of(&self, open_path(&self, "tmp/b/../b/file", 0)), 5);

    uint32_t removed = open_path(&self, "a", FOLDER);
    assert_int_equal(CALL(&self, "path_remove_directory", ROOT, PATH(&self, "a")), 0);
    assert_int_equal(CALL(&self, "path_create_directory", removed, PATH(&self, "../x")), NOENT);
    ortet_sandbox_free(self.box);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_address_and_length_is_checked_before_any_effect),
        cmocka_unit_test(any_arguments_to_any_import_leave_the_host_sound),
        cmocka_unit_test(what_each_import_writes_is_defined),
        cmocka_unit_test(vectors_are_checked_whole_and_read_once),
        cmocka_unit_test(records_hold_no_stray_bytes),
        cmocka_unit_test(descriptors_match_a_model),
        cmocka_unit_test(what_a_guest_can_pile_up_is_bounded),
        cmocka_unit_test(paths_behave_as_posix_says)};
    return cmocka_run_group_tests(tests, set_up_guest, tear_down_runtime);
}
