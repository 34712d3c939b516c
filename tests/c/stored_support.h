/* What the tests of snapshot files and journals share. */
#ifndef ORTET_TESTS_STORED_SUPPORT_H
#define ORTET_TESTS_STORED_SUPPORT_H

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "support.h"

/* A guest that folds each character of its code into a sum, and replies with the sum. Some also
 * act, and fold in what they get:
 *
 *   @ reads the clock          ? draws random bytes           ! calls refund(amount=sum % 256)
 *   . prints a letter          > appends the sum to /tmp/log  < reads /mnt/in
 *   + grows the memory         ~ spins until it is stopped    # traps
 *
 * Each `factor` is another build of it. */
static inline const char *tally_guest(int factor) {
    static const char head[] =
        "(module"
        "(import 'ortet' 'take' (func $take (param i32 i32)))"
        "(import 'ortet' 'reply' (func $reply (param i32 i32)))"
        "(import 'ortet' 'call' (func $call (param i32 i32) (result i32)))"
        "(import 'ortet' 'wait' (func $wait (param i32 i64) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'clock_time_get'"
        "  (func $clock (param i32 i64 i32) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'random_get' (func $random (param i32 i32) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'fd_write'"
        "  (func $write (param i32 i32 i32 i32) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'fd_read'"
        "  (func $read (param i32 i32 i32 i32) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'path_open'"
        "  (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))"
        "(memory 1) (global $sum (mut i64) (i64.const 0))"
        "(data (i32.const 16) 'M\\01\\00\\00\\00S\\05\\00\\00\\00value\\00I')"
        "(data (i32.const 64) 'M\\03\\00\\00\\00S\\04\\00\\00\\00kind\\00S\\04\\00\\00\\00tool\\00'"
        "  'S\\04\\00\\00\\00name\\00S\\06\\00\\00\\00refund\\00S\\04\\00\\00\\00args\\00'"
        "  'M\\01\\00\\00\\00S\\06\\00\\00\\00amount\\00I')"
        "(data (i32.const 200) 'tmp/logmnt/in')"
        "(data (i32.const 256) '\\01\\00\\00\\00\\10\\01\\00\\00\\01')"
        "(func (export 'ortet_init') (result i32) (i32.const 0))"
        "(func (export 'ortet_stop_flags') (result i32) (i32.const 256))"
        /* One vector of `length` bytes at 320. */
        "(func $vector (param $length i32) (result i32)"
        "  (i32.store (i32.const 300) (i32.const 320))"
        "  (i32.store (i32.const 304) (local.get $length)) (i32.const 300))"
        /* The descriptor that is kept at `slot`, opened on first use. */
        "(func $file (param $slot i32) (param $name i32) (param $length i32) (param $writes i32)"
        "  (result i32)"
        "  (if (i32.eqz (i32.load (local.get $slot))) (then (drop (call $open (i32.const 3)"
        "    (i32.const 0) (local.get $name) (local.get $length) (local.get $writes)"
        "    (select (i64.const 64) (i64.const 2) (local.get $writes)) (i64.const 0) (i32.const 0)"
        "    (local.get $slot)))))"
        "  (i32.load (local.get $slot)))";
    static const char tail[] =
        "(func $act (param $what i32) (local $length i32)"
        "  (i64.store (i32.const 320) (i64.extend_i32_u (local.get $what)))"
        "  (if (i32.eq (local.get $what) (i32.const 64)) (then"
        "    (drop (call $clock (i32.const 0) (i64.const 0) (i32.const 320)))))"
        "  (if (i32.eq (local.get $what) (i32.const 63)) (then"
        "    (drop (call $random (i32.const 320) (i32.const 8)))))"
        "  (if (i32.eq (local.get $what) (i32.const 33)) (then"
        "    (i64.store8 (i32.const 139) (global.get $sum))"
        "    (local.set $length"
        "      (call $wait (call $call (i32.const 64) (i32.const 83)) (i64.const -1)))"
        "    (call $take (i32.const 8192) (local.get $length))"
        "    (i64.store (i32.const 320) (i64.load offset=8184 (local.get $length)))))"
        "  (if (i32.eq (local.get $what) (i32.const 46)) (then"
        "    (i64.store (i32.const 320)"
        "      (i64.add (i64.const 97) (i64.rem_u (global.get $sum) (i64.const 26))))"
        "    (drop (call $write (i32.const 1) (call $vector (i32.const 1)) (i32.const 1)"
        "      (i32.const 308)))))"
        "  (if (i32.eq (local.get $what) (i32.const 62)) (then"
        "    (i64.store (i32.const 320) (global.get $sum))"
        "    (drop (call $write (call $file (i32.const 340) (i32.const 200) (i32.const 7)"
        "      (i32.const 1)) (call $vector (i32.const 8)) (i32.const 1) (i32.const 308)))))"
        "  (if (i32.eq (local.get $what) (i32.const 60)) (then"
        "    (drop (call $read (call $file (i32.const 344) (i32.const 207) (i32.const 6)"
        "      (i32.const 0)) (call $vector (i32.const 2)) (i32.const 1) (i32.const 308)))))"
        "  (if (i32.eq (local.get $what) (i32.const 43)) (then"
        "    (i64.store offset=5000 (i32.shl (memory.grow (i32.const 1)) (i32.const 16))"
        "      (global.get $sum))))"
        "  (if (i32.eq (local.get $what) (i32.const 126)) (then (loop $spin"
        "    (drop (call $clock (i32.const 0) (i64.const 0) (i32.const 320)))"
        "    (br_if $spin (i32.eqz (i32.load (i32.const 272)))))))"
        "  (if (i32.eq (local.get $what) (i32.const 35)) (then unreachable))"
        "  (global.set $sum (i64.add (i64.mul (global.get $sum) (global.get $factor))"
        "    (i64.load (i32.const 320)))))"
        "(func (export 'ortet_eval') (param $length i32) (param $flags i32) (local $at i32)"
        "  (i32.store (i32.const 272) (i32.const 0))"
        "  (call $take (i32.const 4096) (local.get $length))"
        "  (loop $next (if (i32.lt_u (local.get $at) (i32.load (i32.const 4112))) (then"
        "    (call $act (i32.load8_u offset=4116 (local.get $at)))"
        "    (local.set $at (i32.add (local.get $at) (i32.const 1))) (br $next))))"
        "  (i64.store (i32.const 33) (global.get $sum))"
        "  (call $reply (i32.const 16) (i32.const 25))))";
    buffer text = {0};
    ortet__buffer_format(&text, "%s(global $factor i64 (i64.const %d))%s", head, factor, tail);
    const char *folder = wat_guest(text.data);
    ortet__buffer_free(&text);
    return folder;
}

/* The sum after running `code`. */
static inline int64_t tally(ortet_sandbox *box, const char *code) {
    ortet_result *result = run_code(box, "wat", code);
    REQUIRE(result->ok, "%s: %s", code, result->error ? result->error->report.data : "is paused");
    int64_t sum = result->value->as.integer;
    ortet_result_free(result);
    return sum;
}

/* Nothing is installed for the user, and pins go to a folder of the test's. */
static inline void leave_home(void) {
    (void)setenv("XDG_DATA_HOME", temporary_folder(), 1);
    (void)unsetenv("ORTET_PIN_DIR");
    (void)unsetenv("ORTET_GUESTS");
}

/* With only the guest in `folder`, or none if that is NULL. */
static inline ortet_runtime *bare_runtime(const char *folder, const char *pin_dir) {
    ortet_runtime_options options = {.size = sizeof options,
                                     .guests = &folder,
                                     .guest_count = folder != NULL,
                                     .pin_dir = pin_dir};
    ortet_runtime *runtime = NULL;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    allow_native_code(runtime);
    return runtime;
}

#define NO_PINS "/dev/null/pins"
#define OPTIONS(...) (&(ortet_options){.size = sizeof(ortet_options), __VA_ARGS__})
#define LIMITS(...) (&(ortet_limits){.size = sizeof(ortet_limits), __VA_ARGS__})
#define SAVING(...) (&(ortet_save_options){.size = sizeof(ortet_save_options), __VA_ARGS__})
#define LOADING(...) (&(ortet_load_options){.size = sizeof(ortet_load_options), __VA_ARGS__})

static inline ortet_span span_of(ortet_buffer bytes) {
    return (ortet_span){bytes.data, bytes.length};
}

static inline ortet_snapshot *snapshot_of(ortet_sandbox *box) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_sandbox_snapshot(&snapshot, box, ERR));
    return snapshot;
}

static inline ortet_buffer bytes_of(ortet_sandbox *box, const ortet_save_options *options) {
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_buffer bytes;
    OK(ortet_snapshot_to_bytes(&bytes, snapshot, options, ERR));
    ortet_snapshot_free(snapshot);
    return bytes;
}

/* Frees the snapshot. */
static inline ortet_hash take_hash(ortet_snapshot *snapshot) {
    ortet_hash hash;
    OK(ortet_snapshot_hash(&hash, snapshot, ERR));
    ortet_snapshot_free(snapshot);
    return hash;
}

static inline void assert_same_state(ortet_hash a, ortet_hash b) {
    assert_string_equal(a.text, b.text);
}

/* Frees the snapshot, and any grants. */
static inline ortet_sandbox *take_fork(ortet_snapshot *snapshot, const ortet_options *options) {
    ortet_sandbox *box = NULL;
    OK(ortet_snapshot_fork(&box, snapshot, options, ERR));
    ortet_snapshot_free(snapshot);
    ortet_grants_free(options ? options->grants : NULL);
    return box;
}

static inline ortet_snapshot *loaded(ortet_runtime *runtime, ortet_span bytes,
                                     const ortet_load_options *options) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_snapshot_from_bytes(&snapshot, runtime, bytes, options, ERR));
    return snapshot;
}

static inline void assert_file(ortet_files *files, const char *path, const char *expected) {
    ortet_buffer data;
    OK(ortet_files_read(&data, files, path, ERR));
    assert_string_equal(data.data, expected);
    ortet_buffer_free(&data);
}

/* ---- Tools. Each call adds its name and arguments to a buffer, and is answered with the latter.
 */

static inline void note_and_echo(ortet_sandbox *box, const ortet_call *call, void *seen) {
    ortet_buffer args = {0};
    if (seen && !ortet_value_to_json(&args, call->args, NULL))
        ortet__buffer_format(seen, "%s%s", call->tool, args.data);
    ortet_buffer_free(&args);
    (void)ortet_answer(box, call->id, call->args, NULL);
}

static inline ortet_grants *grants_for(buffer *seen, const char *policy) {
    ortet_value *rules = policy ? json(policy) : NULL;
    const ortet_tool *tools[] = {
        &(ortet_tool){sizeof(ortet_tool), "look", .call = note_and_echo, .user = seen},
        &(ortet_tool){sizeof(ortet_tool), "refund", .call = note_and_echo, .user = seen}};
    ortet_grants_options options = {sizeof options, tools, COUNT_OF(tools), .policy = rules,
                                    .waives_steps = true};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(&grants, &options, ERR));
    ortet_value_free(rules);
    return grants;
}

#define APPROVALS "{'tools':{'look':{'max_calls':3},'refund':{'approve':true,'max_calls':2}}}"

/* Takes any grants. */
static inline ortet_sandbox *sandbox_with(ortet_runtime *runtime, const ortet_options *options) {
    ortet_sandbox *box = new_sandbox(runtime, options);
    ortet_grants_free(options->grants);
    return box;
}

/* Decides the first pending call. */
static inline ortet_result *decide_first(ortet_sandbox *box, bool approved) {
    ortet_calls pending = ortet_sandbox_pending(box);
    REQUIRE(pending.count, "no call is pending");
    ortet_result *result = NULL;
    OK(ortet_resume(&result, box, &(ortet_decision){pending.items[0]->id, approved}, 1, NULL, ERR));
    return result;
}

/* ---- Faults. */

/* Writes past `bytes` in any file fail, as on a full disk, until this is called with RLIM_INFINITY.
 */
static inline void limit_file_size(rlim_t bytes) {
    struct rlimit limit;
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

/* ---- Forging. These follow docs/formats.md, and use none of the library's own writers. */

enum { SNAPSHOT_HEADER = 24, SECTION_HEAD = 24, JOURNAL_HEADER = 16, RECORD_HEAD = 16 };

static inline uint64_t u64_at(const char *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline void put_u64(char *at, uint64_t value) {
    memcpy(at, &value, sizeof value);
}

/* Puts the length and the checksum right. */
static inline void reseal_snapshot(char *file, size_t length) {
    put_u64(file + 16, length);
    put_u64(file + length - 8, ortet__checksum(file, length - 8, 0));
}

/* Where the record at `at` ends. */
static inline size_t record_end(const char *file, size_t at) {
    return at + RECORD_HEAD + (u64_at(file + at) >> 8) + 8;
}

static inline void reseal_journal(buffer *file) {
    for (size_t at = JOURNAL_HEADER; at < file->length; at = record_end(file->data, at)) {
        char *head = file->data + at;
        size_t length = u64_at(head) >> 8;
        put_u64(head + 8, ortet__checksum(head, 8, at));
        put_u64(head + RECORD_HEAD + length, ortet__checksum(head + RECORD_HEAD, length, 0));
    }
}

#endif
