/* What precompiled code calls. Each function runs on the guest's fiber, and distrusts its numbers.
 */
#include "base/clock.h"
#include "engine/aot/fiber.h"

/* How much of a bulk operation is done between two looks at the attention flag. */
enum { BULK_STEP = 4 << 20 };

/* The watchdog sets the attention flag and then reads `is_in_guest`, and this does the reverse. So
 * if a signal may be coming, the fiber is suspended before the host does any work on it. That also
 * stops a guest which is so often in the host that signals miss it. */
fiber *ortet__leave_guest(void) {
    fiber *self = this_fiber();
    *self->is_in_guest = false;
    if (*self->user->owner.attention)
        ortet__fiber_suspend(self);
    return self;
}

/* In wasmtime's words, since a result must not tell the engines apart. */
static void trap(enum ortet_aot_trap cause) {
    static const struct {
        trap_kind kind;
        const char *text;
    } traps[] = {
        [ORTET_AOT_OOB] = {TRAP_OTHER, "wasm trap: out of bounds memory access"},
        [ORTET_AOT_INT_OVERFLOW] = {TRAP_OTHER, "wasm trap: integer overflow"},
        [ORTET_AOT_DIV_BY_ZERO] = {TRAP_DIVISION, "wasm trap: integer divide by zero"},
        [ORTET_AOT_INVALID_CONVERSION] = {TRAP_OTHER, "wasm trap: invalid conversion to integer"},
        [ORTET_AOT_UNREACHABLE] = {TRAP_UNREACHABLE,
                                   "wasm trap: wasm `unreachable` instruction executed"},
        [ORTET_AOT_NULL_REF] = {TRAP_OTHER, "wasm trap: null reference"},
        [ORTET_AOT_UNCAUGHT] = {TRAP_OTHER, "thrown Wasm exception"},
        [ORTET_AOT_EXHAUSTION] = {TRAP_OTHER, "wasm trap: call stack exhausted"}};
    ortet__fiber_trap(this_fiber(), traps[cause].kind, traps[cause].text);
}

static uint32_t call_import(uint32_t number, const uint64_t *args) {
    fiber *self = ortet__leave_guest();
    struct executor *user = self->user;
    const import *called = user->code->imports[number];
    int64_t outcome = 0;
    while ((outcome = user->owner.serve(user->owner.self, called, args)) == IMPORT_BLOCKED)
        ortet__fiber_suspend(self);
    while (called->may_suspend && must_suspend_after_import(user))
        ortet__fiber_suspend(self);
    if (outcome == IMPORT_TRAP)
        ortet__fiber_trap(self, TRAP_OTHER, HOST_TRAP_TEXT);
    enter_guest(self);
    return (uint32_t)outcome;
}

static uint32_t grow(uint32_t more) {
    fiber *self = ortet__leave_guest();
    const struct executor *user = self->user;
    size_t pages = user->memory->size / WASM_PAGE;
    bool has_grown = !more || (pages + more <= user->code->aot->most_pages &&
                               user->owner.grow(user->owner.self, (pages + more) * WASM_PAGE));
    enter_guest(self);
    return has_grown ? (uint32_t)pages : UINT32_MAX;
}

/* Signals do not stop libc's loops. */
static void heed_attention(fiber *self) {
    if (!*self->user->owner.attention)
        return;
    ortet__fiber_suspend(self);
    enter_guest(self);
}

static char *range(const fiber *self, uint32_t at, uint32_t length) {
    if ((uint64_t)at + length > self->user->memory->size)
        trap(ORTET_AOT_OOB);
    return (char *)self->user->memory->memory + at;
}

static void copy(uint32_t to, uint32_t from, uint32_t length) {
    fiber *self = this_fiber();
    char *target = range(self, to, length);
    const char *source = range(self, from, length);
    for (size_t left = length, step = 0; left; left -= step) {
        step = min_u64(left, BULK_STEP);
        size_t at = to > from ? left - step : length - left;
        memmove(target + at, source + at, step);
        heed_attention(self);
    }
}

static void fill(uint32_t to, uint32_t byte, uint32_t length) {
    fiber *self = this_fiber();
    char *target = range(self, to, length);
    for (size_t left = length, step = 0; left; left -= step) {
        step = min_u64(left, BULK_STEP);
        memset(target + (length - left), (uint8_t)byte, step);
        heed_attention(self);
    }
}

const ortet_aot_host ortet__aot_host = {trap, call_import, ortet__twin_call, grow, copy, fill};
