/* A guest whose processes follow lists of system calls, which a run's input holds.
 *
 * The input is loaded at RECORDS. After each call a process prints its record, which then holds the
 * results, and what it has read. A child starts at the record that the fork names. */
#ifndef ORTET_TESTS_PROCESS_SUPPORT_H
#define ORTET_TESTS_PROCESS_SUPPORT_H

#include "base/hostfile.h"
#include "process_abi.h"
#include "support.h"

enum { RECORDS = 0x1000, PATTERN = 0x40000, RECEIVED = 0x80000, MOST_RECORDS = 1500 };

typedef enum operation {
    OP_RETURN,
    OP_PIPE,
    OP_CLOSE,
    OP_DUP2,
    OP_WRITE,
    OP_READ,
    OP_OPEN,
    OP_SEEK,
    OP_FORK,
    OP_EXIT,
    OP_WAIT,
    OP_KILL,
    OP_SIGNALS,
    OP_TAKE,
    OP_CHDIR,
    OP_GETCWD,
    OP_MAKE,
    OP_ALARM,
    OP_PAUSE,
    OP_SPAWN,
    OP_EXEC,
    OP_SPIN, /* so many million rounds; or for ever, if that is 0 */
    OP_COUNT
} operation;

typedef struct scripted_call {
    uint32_t op, next;
    int32_t args[5];
    int32_t result;
    uint32_t out[2];
    uint32_t vector[2];
    union {
        char text[24];
        ortet_signal_state signals;
        ortet_command command;
    } in;
} scripted_call;

static inline int32_t address_of(size_t index, size_t offset) {
    return (int32_t)(RECORDS + index * sizeof(scripted_call) + offset);
}

#define FIELD(index, name) address_of(index, offsetof(scripted_call, name))

static inline char pattern_byte(size_t at) {
    return (char)(at + (at >> 8) * 7);
}

static inline void add_import(buffer *wat, const char *module, const char *name, const char *type) {
    ortet__buffer_format(wat, "(import '%s' '%s' (func $%s %s))", module, name, name, type);
}

#define GIVES " (result i32)"
#define ARG(n) "(i32.load offset=" #n " (local.get $at))"
#define ARG64(n) "(i64.load32_s offset=" #n " (local.get $at))"

static inline const char *scripted_guest(void) {
    static const struct {
        const char *module, *name, *type, *arguments;
    } calls[OP_SPIN] = {
        [OP_PIPE] = {"ortet", "pipe", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_CLOSE] = {NULL, "fd_close", "(param i32)" GIVES, ARG(8)},
        [OP_DUP2] = {"ortet", "fd_dup2", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_WRITE] = {NULL, "fd_write", "(param i32 i32 i32 i32)" GIVES,
                      ARG(8) ARG(12) ARG(16) ARG(20)},
        [OP_READ] = {NULL, "fd_read", "(param i32 i32 i32 i32)" GIVES,
                     ARG(8) ARG(12) ARG(16) ARG(20)},
        [OP_OPEN] = {"ortet", "open", "(param i32 i32 i32 i32 i32)" GIVES,
                     ARG(8) ARG(12) ARG(16) ARG(20) ARG(24)},
        [OP_SEEK] = {NULL, "fd_seek", "(param i32 i64 i32 i32)" GIVES,
                     ARG(8) ARG64(12) ARG(16) ARG(20)},
        [OP_FORK] = {"ortet", "fork", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_EXIT] = {NULL, "proc_exit", "(param i32)", ARG(8)},
        [OP_WAIT] = {"ortet", "waitpid", "(param i32 i32 i32)" GIVES, ARG(8) ARG(12) ARG(16)},
        [OP_KILL] = {"ortet", "kill", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_SIGNALS] = {"ortet", "signal_state", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_TAKE] = {"ortet", "signal_take", GIVES, ""},
        [OP_CHDIR] = {"ortet", "chdir", "(param i32 i32 i32)" GIVES, ARG(8) ARG(12) ARG(16)},
        [OP_GETCWD] = {"ortet", "getcwd", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_MAKE] = {"ortet", "path_make", "(param i32 i32 i32 i32)" GIVES,
                     ARG(8) ARG(12) ARG(16) ARG(20)},
        [OP_ALARM] = {"ortet", "alarm", "(param i64 i32)" GIVES, ARG64(8) ARG(12)},
        [OP_PAUSE] = {"ortet", "pause", GIVES, ""},
        [OP_SPAWN] = {"ortet", "spawn", "(param i32 i32)" GIVES, ARG(8) ARG(12)},
        [OP_EXEC] = {"ortet", "exec", "(param i32)" GIVES, ARG(8)}};
    buffer wat = {0};
    buffer_add_text(&wat, "(module");
    add_import(&wat, "ortet", "reply", "(param i32 i32)");
    for (int op = OP_PIPE; op < OP_SPIN; op++)
        add_import(&wat, calls[op].module ? calls[op].module : "wasi_snapshot_preview1",
                   calls[op].name, calls[op].type);
    ortet__buffer_format(
        &wat,
        "(memory 12) (data (i32.const 64) 'M')"
        "(func $move (param $fd i32) (param $at i32) (param $size i32)"
        " (i32.store (i32.const 0) (local.get $at)) (i32.store (i32.const 4) (local.get $size))"
        " (drop (if (result i32) (local.get $fd)"
        "  (then (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))"
        "  (else (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))))))"
        "(func (export 'ortet_init') (result i32) (local $i i32)"
        " (loop (i32.store8 offset=%d (local.get $i) (i32.add (local.get $i)"
        "   (i32.mul (i32.shr_u (local.get $i) (i32.const 8)) (i32.const 7))))"
        "  (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1)))"
        "   (i32.const %d)))) (i32.const 0))"
        "(func $spin (param $left i64) (local.set $left (i64.mul (local.get $left)"
        "  (i64.const 1000000)))"
        " (loop (br_if 0 (i64.ne (local.tee $left (i64.sub (local.get $left) (i64.const 1)))"
        "  (i64.const 0)))))"
        "(func (export 'ortet_eval') (param i32 i32)"
        " (call $move (i32.const 0) (i32.const %d) (i32.const %d))"
        " (call $follow (i32.const %d)) (call $reply (i32.const 64) (i32.const 5)))"
        "(func $follow (export 'ortet_forked') (param $at i32) (local $op i32)"
        " (loop $again (local.set $op " ARG(0) ") (br_if 1 (i32.eqz (local.get $op)))",
        PATTERN, RECEIVED - PATTERN, RECORDS, PATTERN - RECORDS, RECORDS);
    for (int op = OP_PIPE; op < OP_SPIN; op++)
        ortet__buffer_format(
            &wat, "(if (i32.eq (local.get $op) (i32.const %d)) (then (%s (call $%s %s))))", op,
            op == OP_EXIT ? "block" : "i32.store offset=28 (local.get $at)", calls[op].name,
            calls[op].arguments);
    ortet__buffer_format(&wat,
                         "(if (i32.eq (local.get $op) (i32.const %d)) (then (call $spin " ARG64(
                             8) ")))"
                                "(call $move (i32.const 1) (local.get $at) (i32.const %zu))"
                                "(if (i32.eq (local.get $op) (i32.const %d))"
                                " (then (call $move (i32.const 1) (i32.const %d) " ARG(
                                    32) ")))"
                                        "(local.set $at " ARG(4) ") (br $again))))",
                         OP_SPIN, sizeof(scripted_call), OP_READ, RECEIVED);
    const char *folder = wat_guest(wat.data);
    write_host_file(path_in(folder, "guest.json"),
                    ortet_text("{\"abi\": 1, \"name\": \"wat\", \"module\": \"guest.wasm\","
                               " \"programs\": []}"));
    ortet__buffer_free(&wat);
    return folder;
}

static inline ortet_status follow_calls(ortet_result **out, ortet_sandbox *box,
                                        const scripted_call *records, size_t count) {
    ortet_request request = {.size = sizeof request,
                             .language = "wat",
                             .input = {(const char *)records, count * sizeof *records}};
    return ortet_run(out, box, &request, ERR);
}

#endif
