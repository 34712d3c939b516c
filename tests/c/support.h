/* What the C tests share. */
#ifndef ORTET_TESTS_SUPPORT_H
#define ORTET_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "faults.h"

/* For calls that end with an `ortet_error *`: pass ERR, and a failure shows its message. */
extern _Thread_local ortet_error last_error;
#define ERR (&last_error)

/* cmocka's failures leave by longjmp, which static analysis cannot see. */
#define REQUIRE(condition, ...)    \
    do {                           \
        if (!(condition)) {        \
            fail_msg(__VA_ARGS__); \
            abort();               \
        }                          \
    } while (0)
#define OK(call) REQUIRE((call) == ORTET_OK, "%s: %s", #call, last_error.message)
#define assert_contains(text, part) \
    REQUIRE(strstr(text, part), "\"%s\" does not hold \"%s\"", text, part)
#define assert_fails(call, status, part)           \
    do {                                           \
        assert_int_equal(call, status);            \
        assert_contains(last_error.message, part); \
    } while (0)

/* The library is linked in, so no guest is installed beside it. This has those that have native
 * code count as installed. */
void allow_native_code(ortet_runtime *runtime);

/* With the python and js packs of this build, and the guest in `own_guest` if it is not NULL. */
ortet_runtime *new_runtime(const char *own_guest);

/* For cmocka_run_group_tests: each test's `*state` is then a runtime. */
int set_up_runtime(void **state);
int tear_down_runtime(void **state);

ortet_sandbox *new_sandbox(ortet_runtime *runtime, const ortet_options *options);
ortet_result *run_code(ortet_sandbox *box, const char *language, const char *code);

/* Runs code that must succeed and show `text` as its value; NULL takes any. */
void assert_runs(ortet_sandbox *box, const char *language, const char *code, const char *text);

/* JSON in which ' stands for ". Free it with ortet_value_free. */
ortet_value *json(const char *text);
void assert_json(const ortet_value *value, const char *expected);

/* A new folder, removed when the program ends. */
const char *temporary_folder(void);
void clear_folder(const char *folder);

/* Valid until 16 more have been made. */
const char *path_in(const char *folder, const char *name);
void write_host_file(const char *path, ortet_span data);
buffer read_host_file(const char *path);

buffer assemble(const char *wat);

/* Makes a folder with a guest named "wat". If $TEST_PRECOMPILED is set, it gets native code. */
const char *wat_guest(const char *wat);

uint64_t next_random(uint64_t *state, uint64_t bound);

/* Under Valgrind, which looks at all that a system call reads, each byte must have been set. */
void assert_defined(const void *bytes, size_t length);

/* Of the whole process. */
size_t count_mappings(void);
size_t count_descriptors(void);

#endif
