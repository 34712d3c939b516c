/* A guest that leaves processes in the background. A run's input is a letter and a byte:
 *
 *   s  starts a server, which keeps a total in the locals of nested calls
 *   a  sends it the byte, and prints the new total as a u32
 *   x  the same, and then traps
 *   c  starts a computation, which makes no call but to ask whether it is to end
 *   e  ends that, and prints its checksum and then that of as many rounds without a break */
#ifndef ORTET_TESTS_BACKGROUND_SUPPORT_H
#define ORTET_TESTS_BACKGROUND_SUPPORT_H

#include "base/hostfile.h"
#include "support.h"

static inline uint32_t next_total(uint32_t total, uint8_t byte) {
    return total * 31 + byte;
}

static inline const char *worker_guest(const char *name) {
    static const char calls[] =
        "(module (import 'ortet' 'reply' (func $reply (param i32 i32)))"
        "(import 'ortet' 'pipe' (func $pipe (param i32 i32) (result i32)))"
        "(import 'ortet' 'fork' (func $fork (param i32 i32) (result i32)))"
        "(type $io (func (param i32 i32 i32 i32) (result i32)))"
        "(import 'wasi_snapshot_preview1' 'fd_read' (func $read (type $io)))"
        "(import 'wasi_snapshot_preview1' 'fd_write' (func $write (type $io)))"
        "(import 'wasi_snapshot_preview1' 'fd_close' (func $close (param i32) (result i32)))"
        "(memory 1) (data (i32.const 64) 'M') (table funcref (elem $read $write $round))"
        "(tag $odd (param i64))"
        /* Returns 0 once `size` bytes at address 32 have been moved. */
        "(func $move (param $writes i32) (param $fd i32) (param $size i32) (result i32)"
        " (i32.store (i32.const 0) (i32.const 32)) (i32.store (i32.const 4) (local.get $size))"
        " (i32.or (call_indirect (type $io) (local.get $fd) (i32.const 0) (i32.const 1)"
        "   (i32.const 8) (local.get $writes)) (i32.ne (i32.load (i32.const 8)) (local.get "
        "$size))))"
        "(func $send (param $writes i32) (param $end i32) (param $size i32) (result i32)"
        " (call $move (local.get $writes) (i32.load (local.get $end)) (local.get $size)))"
        "(func $serve (param $depth i32) (param $total i32)"
        " (if (local.get $depth) (then"
        "  (return_call $serve (i32.sub (local.get $depth) (i32.const 1)) (local.get $total))))"
        " (loop $again"
        "  (i32.store (i32.const 32) (local.tee $total (i32.add"
        "   (i32.mul (local.get $total) (i32.const 31))"
        "   (block (result i32) (br_if 2 (call $send (i32.const 0) (i32.const 100) (i32.const 1)))"
        "    (i32.load8_u (i32.const 32))))))"
        "  (br_if $again (i32.eqz (call $send (i32.const 1) (i32.const 112) (i32.const 4))))))";
    /* Operands of each type lie under calls and loops, in each kind of construct. */
    static const char computation[] =
        "(func $churn (param $x i64) (result i64) (local $left i32)"
        " (local.set $left (i32.const 500)) (local.get $x)"
        " (loop $again (param i64) (result i64)"
        "  (i64.add (i64.mul (i64.const 6364136223846793005)) (i64.const 1))"
        "  (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))"
        "(func $pair (param $x i64) (result f64 i64)"
        " (f64.convert_i32_u (i32.wrap_i64 (local.get $x))) (call $churn (local.get $x)))"
        "(func $risky (param $x i64) (result i64)"
        " (if (i32.wrap_i64 (i64.shr_u (local.tee $x (call $churn (local.get $x))) (i64.const 63)))"
        "  (then (throw $odd (local.get $x)))) (call $churn (local.get $x)))"
        "(func $round (param $x i64) (result i64) (local $y i64)"
        " (local.set $x (i64x2.extract_lane 1 (i64x2.add (i64x2.splat (local.get $x))"
        "  (i64x2.splat (block $caught (result i64)"
        "   (try_table (result i64) (catch $odd $caught) (call $risky (local.get $x))))))))"
        " (call $pair (local.get $x))"
        " (if (param i64) (result i64) (i64.lt_s (local.get $x) (i64.const 0))"
        "  (then (call $churn)) (else (i64.xor (call $churn (i64.const 7)))))"
        " (local.set $y) (i64.reinterpret_f64) (f32.convert_i64_s (local.get $y))"
        " (block $done (block $two (block $one"
        "  (br_table $one $two $done (i32.wrap_i64 (i64.shr_u (local.get $y) (i64.const 62)))))"
        "  (local.set $y (call $churn (local.get $y))) (br $done) (drop (call $churn (i64.const "
        "0))))"
        "  (local.set $y (i64.rotl (call $churn (local.get $y)) (i64.const 9))))"
        " (i64.extend_i32_u (i32.reinterpret_f32)) (i64.add) (i64.add (local.get $y)))"
        "(func $rounds (param $x i64) (result i64) (local $left i32)"
        " (local.set $left (i32.const 700))"
        " (loop $again"
        "  (local.set $x (call_indirect (param i64) (result i64) (local.get $x) (i32.const 2)))"
        "  (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))"
        " (local.get $x))"
        "(func $compute (local $x i64) (local $count i64)"
        " (loop $again (local.set $x (call $rounds (local.get $x)))"
        "  (local.set $count (i64.add (local.get $count) (i64.const 1)))"
        "  (br_if $again (call $send (i32.const 0) (i32.const 116) (i32.const 1))))"
        " (i64.store (i32.const 32) (local.get $x)) (i64.store (i32.const 40) (local.get $count))"
        " (drop (call $send (i32.const 1) (i32.const 128) (i32.const 16))))"
        "(func $check (local $x i64) (local $left i64)"
        " (drop (call $send (i32.const 1) (i32.const 120) (i32.const 1)))"
        " (drop (call $send (i32.const 0) (i32.const 124) (i32.const 16)))"
        " (local.set $left (i64.load (i32.const 40)))"
        " (loop $again (local.set $x (call $rounds (local.get $x))) (br_if $again"
        "  (i64.gt_s (local.tee $left (i64.sub (local.get $left) (i64.const 1))) (i64.const 0))))"
        " (i64.store (i32.const 40) (local.get $x))"
        " (drop (call $move (i32.const 1) (i32.const 1) (i32.const 16))))";
    static const char exports[] =
        "(func $start (param $ends i32) (param $flags i32)"
        " (drop (call $pipe (local.get $ends) (local.get $flags)))"
        " (drop (call $pipe (i32.add (local.get $ends) (i32.const 8)) (i32.const 0)))"
        " (drop (call $fork (local.get $flags) (i32.const 0))))"
        "(func (export 'ortet_forked') (param $computes i32)"
        " (drop (call $close (i32.const 1))) (drop (call $close (i32.const 2)))"
        " (if (local.get $computes) (then (call $compute))"
        "  (else (call $serve (i32.const 5) (i32.const 0)))))"
        "(func (export 'ortet_init') (result i32) (i32.const 0))"
        "(func (export 'ortet_eval') (param i32 i32) (local $letter i32)"
        " (drop (call $move (i32.const 0) (i32.const 0) (i32.const 2)))"
        " (local.set $letter (i32.load8_u (i32.const 32)))"
        " (i32.store8 (i32.const 32) (i32.load8_u (i32.const 33)))"
        " (block $done (block $add (block $end (block $compute (block $serve"
        "  (br_if $serve (i32.eq (local.get $letter) (i32.const 115)))"
        "  (br_if $compute (i32.eq (local.get $letter) (i32.const 99)))"
        "  (br_if $end (i32.eq (local.get $letter) (i32.const 101))) (br $add))"
        "  (call $start (i32.const 100) (i32.const 0)) (br $done))"
        "  (call $start (i32.const 116) (i32.const 2048)) (br $done))"
        "  (call $check) (br $done))"
        "  (drop (call $send (i32.const 1) (i32.const 104) (i32.const 1)))"
        "  (drop (call $send (i32.const 0) (i32.const 108) (i32.const 4)))"
        "  (drop (call $move (i32.const 1) (i32.const 1) (i32.const 4)))"
        "  (if (i32.eq (local.get $letter) (i32.const 120)) (then (unreachable))))"
        " (call $reply (i32.const 64) (i32.const 5))))";
    buffer text = {0};
    ortet__buffer_format(&text, "%s%s%s", calls, computation, exports);
    const char *folder = wat_guest(text.data);
    ortet__buffer_cut(&text, 0);
    ortet__buffer_format(
        &text, "{\"abi\": 1, \"name\": \"%s\", \"module\": \"guest.wasm\", \"programs\": []}",
        name);
    write_host_file(path_in(folder, "guest.json"), buffer_span(&text));
    ortet__buffer_free(&text);
    return folder;
}

#define WORKER "worker"

/* `input` has two bytes. */
#define WORK(input_bytes) \
    (&(ortet_request){sizeof(ortet_request), WORKER, .input = {input_bytes, 2}})

#endif
