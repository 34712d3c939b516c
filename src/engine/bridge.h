/* A second stack, for calling a plain module from a thread that has too little of its own.
 *
 * Either side can have the other run a function, and waits for it. Such calls nest strictly, as
 * wasmtime's own record of a thread's calls demands, and the embedder's code stays on its stack. */
#ifndef ORTET_ENGINE_BRIDGE_H
#define ORTET_ENGINE_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bridge bridge;

/* False too if the stack is not the thread's own, as in a coroutine. */
bool ortet__stack_has_room(size_t size);

/* NULL for lack of memory. */
bridge *ortet__bridge_new(size_t size);
void ortet__bridge_free(bridge *self);

/* Runs `task` on the side that the caller is not on. */
void ortet__bridge_cross(bridge *self, void (*task)(void *), void *argument);

#endif
