/* Imports that never wait. A call of one costs a fraction of a call that might. */
#ifndef ORTET_QUICK_ABI_H
#define ORTET_QUICK_ABI_H

#include "abi.h"

#define ORTET_SHA256_BLOCK 64
#define ORTET_MOST_SHA256_BLOCKS 1024 /* in one call, which cannot be interrupted */
#define ORTET_CLOCK_DECLINED (-1)

#ifdef __wasm__
/* SHA-256's compression function, for which processors have instructions that WebAssembly lacks.
 * `state` is its eight words. It traps if given too many blocks. */
ORTET_IMPORT(sha256) void ortet_sha256(uint32_t *state, const void *blocks, uint32_t count);

static inline void ortet_sha256_all(uint32_t *state, const uint8_t *blocks, uint32_t count) {
    for (uint32_t some; count > 0; count -= some, blocks += some * ORTET_SHA256_BLOCK) {
        some = count < ORTET_MOST_SHA256_BLOCKS ? count : ORTET_MOST_SHA256_BLOCKS;
        ortet_sha256(state, blocks, some);
    }
}

/* Inserts bytes at `offset` of the message that ortet_reply was given, so that a large value need
 * not be copied into that. It traps if the offset is past the end, or the whole is too long. */
ORTET_IMPORT(reply_insert)
void ortet_reply_insert(const void *data, uint32_t length, uint32_t offset);

/* WASI's clock_time_get. Once the run has other processes it returns ORTET_CLOCK_DECLINED, and the
 * guest must call WASI's own, in which they can have their turns. */
ORTET_IMPORT(clock) int32_t ortet_clock(uint32_t id, uint64_t precision, uint64_t *out);
#endif

#endif
