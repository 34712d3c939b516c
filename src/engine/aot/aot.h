/* Running the precompiled guests of guests/aot_abi.h, for the other files of src/engine. */
#ifndef ORTET_ENGINE_AOT_AOT_H
#define ORTET_ENGINE_AOT_AOT_H

#include "aot_abi.h"
#include "engine/private.h"

/* NULL if there is none. */
const ortet_aot_export *ortet__aot_export(const ortet_aot_module *self, const char *name);

/* Whether a type of aot_abi.h has these parameters and that many i32 results. */
bool ortet__aot_has_type(const char *type, const char *parameters, size_t results);

/* Fills in a new executor, and gives it `saved` unless that is NULL. */
ortet_status ortet__aot_start(struct executor *self, const globals *saved, ortet_error *err);
void ortet__aot_globals(globals *out, struct executor *self);

/* A call on the executor's stack, which it is given if it has none. NULL if that is refused. */
struct fiber *ortet__fiber_begin(struct executor *self, const char *name, const uint32_t *args,
                                 size_t count, bool has_result);

/* Runs it until it is suspended or ends, which makes this true. */
bool ortet__fiber_poll(struct fiber *self);

/* Abandons it unless it has ended. */
void ortet__fiber_end(struct fiber *self);

/* Where its frames end, while it is in a call into the twin. */
const void *ortet__fiber_lowest_frame(const struct fiber *self);

/* Gives the executor an instance of the twin in a store, if it has none yet. */
wasmtime_error_t *ortet__twin_start(struct executor *self);

/* Puts a handler for guests' faults in front of wasmtime's. Call it once. */
void ortet__aot_catch_faults(void);

#endif
