/* Running plain modules.
 *
 * A fiber's call costs more than wasmtime's own checked one, so these run on the caller's stack, in
 * an engine of their own that allows them less of it. Nothing suspends: an import that must wait
 * does so in place. Unlike a guest's executor, one of these may hold state, such as its tables. */
#ifndef ORTET_ENGINE_PLAIN_H
#define ORTET_ENGINE_PLAIN_H

#include "engine/engine.h"
#include "engine/plain_read.h"

typedef struct plain plain;

/* One argument or result. */
typedef union plain_value {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    char v128[16];
    struct {
        int64_t handle;
        bool is_set;
    } reference;
} plain_value;

/* ---- Engines and programs, which the functions of engine.h compile, load and free. */

/* Signal-free code tests each address, divisor and index itself, and calls wasmtime to trap. */
typedef enum plain_kind { PLAIN_USUAL, PLAIN_FUEL, PLAIN_SIGNAL_FREE, PLAIN_KINDS } plain_kind;

ortet_status ortet__plain_engine_new(engine **out, plain_kind kind, ortet_error *err);

/* Turns the text format into the binary one. */
ortet_status ortet__plain_assemble(buffer *out, ortet_span text, ortet_error *err);

/* Leads each of a loaded program's imports to its instance's owner. `shape` outlives it. */
ortet_status ortet__plain_link(program *code, const plain_shape *shape, ortet_error *err);

/* ---- Instances. */

/* All but `admit` are called on the caller's stack, and trap by returning false. */
typedef struct plain_hooks {
    /* Whether the instance may have this many bytes more. */
    bool (*admit)(void *owner, uint64_t more);
    /* An import was called. Its results take the place of its arguments. */
    bool (*serve)(void *owner, const plain_function *called, plain_value *values);
    /* The engine was nudged. */
    bool (*attend)(void *owner);
} plain_hooks;

typedef struct plain_settings {
    const plain_hooks *hooks;
    void *owner;
    slot *memory; /* the first memory, if the module has one; it outlives the instance */
    uint64_t most_table_elements;
} plain_settings;

/* None of the module's own code runs. */
ortet_status ortet__plain_new(plain **out, program *code, const plain_shape *shape,
                              const plain_settings *settings, ortet_error *err);
void ortet__plain_free(plain *self);

/* The same, with the settings and memory of `self`, from another program of the same module. */
ortet_status ortet__plain_sibling(plain **out, const plain *self, program *code, ortet_error *err);

/* True if the instance cannot differ from a new one, as its module has no state at all. It may then
 * be given to another owner. */
bool ortet__plain_is_stateless(const plain *self);
void ortet__plain_adopt(plain *self, const plain_settings *settings);

/* Before a call that is not nested: any nudge from here on is attended to. */
void ortet__plain_listen(plain *self);

/* From a hook that has run the embedder's code, which may have replaced the signal handlers. */
void ortet__plain_distrust(plain *self);

/* Ignored, and 0, unless the engine counts fuel. */
void ortet__plain_refuel(plain *self, uint64_t fuel);
uint64_t ortet__plain_fuel_left(const plain *self);

/* `values` has the arguments, and room for the results. May be nested in a hook. A failure is
 * ORTET_TRAP, ORTET_TIMEOUT for fuel, or the host's. */
ortet_status ortet__plain_call(plain *self, const plain_function *function, plain_value *values,
                               ortet_error *err);

/* The letter of an exported global's type, or 0 if there is none or it is no number. */
char ortet__plain_global(plain_value *out, plain *self, const char *name);

/* The shape's `global_count` mutable globals. */
void ortet__plain_save_globals(uint64_t *bits, plain *self);
void ortet__plain_load_globals(plain *self, const uint64_t *bits);

#endif
