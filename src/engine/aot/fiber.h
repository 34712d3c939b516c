/* What the files of src/engine/aot share: a call of precompiled code, on a stack of its own. */
#ifndef ORTET_ENGINE_AOT_FIBER_H
#define ORTET_ENGINE_AOT_FIBER_H

#include <signal.h>

#include "engine/aot/aot.h"

/* It lies at the very top of its stack. */
typedef struct fiber {
    struct executor *user;
    void *own_frames, *host_frames; /* the stack pointer of whichever is not running */
    atomic_bool *is_in_guest;       /* its present thread's; see stops.h */
    uint32_t (*function)(uint32_t, uint32_t);
    uint32_t args[2];
    bool has_result, is_running, has_ended;
    uintptr_t stopped_at; /* the instruction, on its way from a signal's handler */
    /* A call into the twin, which has the globals until it returns; and what serves those. */
    struct crossing *crossing;
    wasmtime_call_future_t *server;
    ortet_aot_context context;
} fiber;

_Static_assert(offsetof(fiber, context) + sizeof(ortet_aot_context) == sizeof(fiber),
               "the guest finds its context at the top of the stack");

/* The fiber that the caller is on. */
static inline fiber *this_fiber(void) {
    char *frame = __builtin_frame_address(0);
    size_t above = -(uintptr_t)frame % ORTET_AOT_STACK_ALIGNMENT;
    return (fiber *)(void *)(frame + above) - 1;
}

/* Both are called on the fiber. The second ends its call, and so does not return. */
void ortet__fiber_suspend(fiber *self);
void ortet__fiber_trap(fiber *self, trap_kind kind, const char *text);

/* Bracket the host's work on a fiber, which no signal of ours may then interrupt. */
fiber *ortet__leave_guest(void);
static inline void enter_guest(fiber *self) {
    atomic_store_explicit(self->is_in_guest, true, memory_order_release);
}

extern const ortet_aot_host ortet__aot_host;
void ortet__twin_call(uint32_t index, const char *type, ortet_aot_value *values);

/* Off the fiber: does its `crossing`, and runs it on until it is suspended or ends. */
void ortet__twin_serve(fiber *self);

/* ---- stops.c. These bracket a fiber's turn on this thread. */

typedef struct aot_turn {
    fiber *outer;
    uintptr_t segment;
    bool was_blocked;
} aot_turn;

aot_turn ortet__thread_enter(fiber *self);
void ortet__thread_leave(aot_turn began);

/* ---- machine.c: all that depends on the processor. */

bool ortet__machine_fits(void);

/* Saves the registers on this stack and its pointer in `*save`, and goes on from `other`. */
void ortet__machine_switch(void **save, void *other);

/* What to switch to, for `entry` to be called on the stack below `top`. */
void *ortet__machine_frames(void *top, void (*entry)(void));

/* Sets the base of the guest's segment, and returns what it was. */
uintptr_t ortet__machine_segment(uintptr_t base);

/* For the context that a signal's handler is given. */
uintptr_t ortet__machine_instruction(const void *context);

/* Once the handler returns, the thread calls `ortet__on_preemption`, and goes on where that says
 * with every register as it was; or it calls `end`, which must not return. */
void ortet__machine_preempt(void *context);
void ortet__machine_divert(void *context, void (*end)(void));
uintptr_t ortet__on_preemption(void);

#endif
