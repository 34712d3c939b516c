/* Sweeps: a scenario is played again and again, and each time the next of its allocations and
 * system calls fails.
 *
 * Each call of the library stands in a TRY. One that fails must have met the fault, must name it,
 * and must succeed when it is made again. So every play reaches the scenario's end, and has to
 * pass all the checks that a play without a fault does. */
#ifndef ORTET_TESTS_SWEEP_H
#define ORTET_TESTS_SWEEP_H

#include <errno.h>
#include <limits.h>

#include "stored_support.h"

/* A call of the library. Outside one, nothing fails, so checks may use the library too. */
typedef struct attempt {
    const char *text;
    bool is_nested, is_spared;
} attempt;

static long sweep_position;

static inline attempt begin_attempt(const char *text) {
    attempt self = {text, planned_fault.is_on, planned_fault.call != NULL};
    planned_fault.is_on = !self.is_spared;
    last_error = (ortet_error){0};
    return self;
}

/* True if the fault came during the attempt. */
static inline bool end_attempt(const attempt *self) {
    planned_fault.is_on = self->is_nested && !planned_fault.call;
    return planned_fault.call && !self->is_spared;
}

/* cmocka goes on after these, so that one sweep shows all that is wrong with a scenario. */
static long sweep_complaints;

static inline void complain(const char *what, const char *detail) {
    if (sweep_complaints++ < 40)
        print_error("%s %ld%s failed, and %.70s gave: %s\n", planned_fault.call, sweep_position,
                    planned_fault.persists ? " and all later calls" : "", what, detail);
}

/* When one failure follows another, either may be named. */
static inline bool names_the_fault(ortet_status status) {
    if (status != last_error.status || !last_error.message[0])
        return false;
    if (planned_fault.persists || strstr(last_error.message, strerror(planned_fault.cause)))
        return true;
    return status == ORTET_NOMEM && planned_fault.cause == ENOMEM;
}

static inline bool must_retry(attempt *self, ortet_status status) {
    bool was_hit = end_attempt(self);
    if (!status)
        return false;
    REQUIRE(was_hit, "%s: %s (%s %ld had failed)", self->text, last_error.message,
            planned_fault.call ? planned_fault.call : "no call", sweep_position);
    if (!names_the_fault(status))
        complain(self->text, last_error.message);
    self->is_spared = true;
    return true;
}

#define TRY(call)                                                               \
    for (attempt each_try = begin_attempt(#call); must_retry(&each_try, call);) \
    (void)0

/* For a call that cannot report a failure. */
#define DO(call)                             \
    do {                                     \
        attempt once = begin_attempt(#call); \
        call;                                \
        (void)end_attempt(&once);            \
    } while (0)

typedef void scenario(ortet_runtime *runtime);

static inline long play(scenario *story, ortet_runtime *runtime, long nth, bool persists) {
    sweep_position = nth;
    planned_fault = (fault_plan){.left = nth, .persists = persists};
    story(runtime);
    long calls = nth - planned_fault.left;
    planned_fault = (fault_plan){0};
    return calls;
}

/* Under a sanitizer, the second pass would cost as much as all the plain sweeps. */
#ifdef TEST_SANITIZED
enum { SWEEP_PASSES = 1 };
#else
enum { SWEEP_PASSES = 2 };
#endif

/* Each call fails alone, and then together with all that follow it in the same TRY. The runtime
 * has the guests in `folders`, and outlives the plays, which must leave it fit for use. */
static inline void sweep(scenario *story, const char *const *folders, size_t count) {
    ortet_runtime_options options = {
        .size = sizeof options, .guests = folders, .guest_count = count};
    ortet_runtime *runtime = NULL;
    holdings before = current_holdings();
    size_t descriptors = count_descriptors();
    sweep_complaints = 0;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    allow_native_code(runtime);
    for (int persists = 0; persists < SWEEP_PASSES; persists++) {
        long calls = play(story, runtime, LONG_MAX, false), nth = 0;
        assert_true(calls > 10);
        /* Pools and checkpoints make the count vary, so the end is a play that met no fault. */
        while (play(story, runtime, nth, persists) > nth)
            nth++;
        print_message("%ld calls\n", nth);
    }
    ortet_runtime_free(runtime);
    assert_int_equal(sweep_complaints, 0);
    assert_int_equal(current_holdings().blocks, before.blocks);
    assert_int_equal(current_holdings().mapped_bytes, before.mapped_bytes);
    assert_int_equal(count_descriptors(), descriptors);
}

/* Call it first. On a disk, making and removing small files would take most of the time. */
static inline void prepare_sweeps(void) {
    if (!access("/dev/shm", W_OK))
        (void)setenv("TMPDIR", "/dev/shm", 1);
    leave_home();
}

/* Defines the test faults_in_`story`, with these guests. */
#define SWEEP(story, ...)                         \
    static void faults_in_##story(void **state) { \
        (void)state;                              \
        const char *folders[] = {__VA_ARGS__};    \
        sweep(story, folders, COUNT_OF(folders)); \
    }

/* ---- What many scenarios do. */

/* Its contents are gone when it is next asked for. */
static inline const char *empty_folder(void) {
    static const char *folder;
    folder = folder ? folder : temporary_folder();
    clear_folder(folder);
    return folder;
}

#define REQUEST(tongue, text, ...) \
    (&(ortet_request){sizeof(ortet_request), tongue, ortet_text(text), __VA_ARGS__})

/* A fault may also reach the guest, as a failed call or a refusal of memory. The run is then made
 * again, so code does all that may fail before anything that must not be done twice. */
static inline ortet_result *try_request(ortet_sandbox *box, const ortet_request *request) {
    for (;;) {
        bool was_spared = planned_fault.call;
        ortet_result *result = NULL;
        TRY(ortet_run(&result, box, request, ERR));
        if (!result->error)
            return result;
        REQUIRE(planned_fault.call && !was_spared, "%s\n%s (%s %ld had failed)", request->code.data,
                result->error->report.data, planned_fault.call ? planned_fault.call : "no call",
                sweep_position);
        if (result->error->kind == ORTET_FAILED_TRAP)
            complain(request->code.data, result->error->report.data);
        ortet_result_free(result);
    }
}

static inline void expect_text(const char *what, const char *text, const char *expected) {
    if (text && !strcmp(text, expected))
        return;
    REQUIRE(planned_fault.call, "%s gave %s, not %s", what, text, expected);
    complain(what, text ? text : "nothing");
}

/* The code's output, or its value if it prints nothing, must be `expected`. */
static inline void try_code(ortet_sandbox *box, const char *language, const char *code,
                            const char *expected) {
    ortet_result *result = try_request(box, REQUEST(language, code, .timeout = 0));
    expect_text(code, result->out.length ? result->out.data : result->text.data, expected);
    ortet_result_free(result);
}

/* Frees the value. */
static inline void expect_json(ortet_value *value, const char *expected) {
    ortet_buffer text;
    OK(ortet_value_to_json(&text, value, ERR));
    for (char *at = text.data; (at = strchr(at, '"'));)
        *at = '\'';
    expect_text("a call", text.data, expected);
    ortet_buffer_free(&text);
    ortet_value_free(value);
}

static inline void try_reading(ortet_files *files, const char *path, const char *expected) {
    ortet_buffer data;
    TRY(ortet_files_read(&data, files, path, ERR));
    expect_text(path, data.data, expected);
    ortet_buffer_free(&data);
}

#endif
