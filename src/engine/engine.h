/* Compiling and running WebAssembly. No wasmtime type shows here. */
#ifndef ORTET_ENGINE_ENGINE_H
#define ORTET_ENGINE_ENGINE_H

#include "base/hash.h"
#include "engine/prepare.h"
#include "image/slot.h"

typedef struct engine engine;
typedef struct program program;
struct executor;

/* ---- Imports. An executor's owner serves each with an i32, or one of these. */
#define IMPORT_BLOCKED INT64_MIN    /* suspend, and ask again when resumed */
#define IMPORT_TRAP (INT64_MIN + 1) /* end the call; the owner knows why */
enum { MAX_IMPORT_ARGUMENTS = 9 };

struct kernel;
typedef int import_handler(struct kernel *self, const uint64_t *args);

typedef struct import {
    const char *module, *name;
    const char *parameters; /* 'i' for each i32, which arrives zero-extended, and 'I' for an i64 */
    bool has_result;
    bool may_suspend; /* ten times the cost of a call that does not */
    unsigned traits;  /* this and the next are only for the owner */
    import_handler *handler;
} import;

/* ---- Engines. `imports` is a list of lists, each ending in zeros, and must outlive the engine. */
ortet_status ortet__engine_new(engine **out, bool counts_fuel, const import *const *imports,
                               ortet_error *err);
void ortet__engine_free(engine *self);

/* Makes each executor that runs in wasmtime look at its attention flag. See also aot/stops.h. */
void ortet__engine_nudge(engine *self);

/* How many executors exist. Each holds a stack, and so two mappings. */
size_t ortet__engine_executors(const engine *self);

/* ---- Programs. */

/* Names all that compiled code depends on besides the module: engine version, settings and CPU. */
const char *ortet__engine_flavour(const engine *self);

/* Whether the engine would compile the module. It takes a small part of that time. Here and below,
 * a plain engine refuses a module with ORTET_BAD_MODULE, and any other with ORTET_BAD_GUEST. */
ortet_status ortet__validate(const engine *self, ortet_span wasm, ortet_error *err);

/* Turns a prepared module into native code. */
ortet_status ortet__compile(buffer *out, const engine *self, ortet_span wasm, ortet_error *err);

/* Loads native code, which is trusted: mapped from `fd` if that is not -1, else from `code`. */
ortet_status ortet__program_load(program **out, engine *home, int fd, ortet_span code,
                                 ortet_error *err);
void ortet__program_free(program *self);

/* Loads a precompiled guest (guests/aot_abi.h), which is trusted. NULL unless the file is there,
 * was made from that very module, and fits this library, this engine and this processor. */
program *ortet__program_open(engine *home, const char *path, digest module_hash);

/* Before a library is linked to a precompiled program, that needs its twin: the same module as
 * ortet__compile makes it. The program takes the twin. */
bool ortet__program_lacks_twin(const program *self);
void ortet__program_give_twin(program *self, program *twin);

/* True if the program exports a function with these parameters, as in `import`, and that many i32
 * results. */
bool ortet__program_exports(const program *self, const char *name, const char *parameters,
                            size_t results);

/* ---- Executors. One runs a program on a slot. It is cheap, and holds no state between calls. */

typedef struct globals {
    uint32_t count;
    uint64_t bits[MAX_GLOBALS];
} globals;

typedef struct executor_owner {
    void *self;
    bool (*grow)(void *self, size_t size); /* resizes the slot, or refuses */
    int64_t (*serve)(void *self, const import *called, const uint64_t *args);
    /* Once this is set and the engine nudged, a call suspends. */
    const atomic_bool *attention;
} executor_owner;

/* `saved` is NULL for the module's own initial values. The slot must outlive the executor. */
ortet_status ortet__executor_new(struct executor **out, program *code, slot *memory,
                                 const globals *saved, executor_owner owner, ortet_error *err);

/* Abandons a call in progress. */
void ortet__executor_free(struct executor *self);

/* Like freeing, for an executor whose slot goes back to the pool. It may wait there for the next
 * ortet__executor_new, which saves making one and filling its table again. */
void ortet__executor_park(struct executor *self);
void ortet__executor_globals(globals *out, struct executor *self);

typedef enum call_state {
    CALL_RETURNED,
    CALL_SUSPENDED,
    CALL_TRAPPED,
    CALL_OUT_OF_FUEL,
    CALL_REFUSED /* the system denied it memory, so whatever it did next must not count */
} call_state;

/* Begins a call to an export that ortet__program_exports has vouched for, with up to two i32
 * arguments. Nothing runs until it is resumed. `fuel` is ignored unless the engine counts it. */
void ortet__call_begin(struct executor *self, const char *name, const uint32_t *args, size_t count,
                       bool has_result, uint64_t fuel);
call_state ortet__call_resume(struct executor *self);

/* From the handler of an import that may suspend: suspends once, after it returns. */
void ortet__call_pause(struct executor *self);

/* From such a handler too: goes on with another stack once it returns, as guests/thread_abi.h
 * describes. Returns an errno value. */
int ortet__call_switch(struct executor *self, uint32_t number);

/* Bytes of memory that the stacks which the call has left may hold. */
size_t ortet__call_stacks_held(const struct executor *self);

/* For an unwindable module (unwind/unwind.h): sets its flag. */
void ortet__executor_set_parking(struct executor *self);

/* The number of the stack on which the call goes on. */
uint32_t ortet__call_next_stack(const struct executor *self);

/* Gives a call that has not yet run `count` stacks, of which it starts on `active`. Each begins
 * when it is first gone to. False for lack of memory. */
bool ortet__call_spread(struct executor *self, uint32_t count, uint32_t active);

/* The first has the call's stacks outlast the one that ends, and returns how many there are. Once
 * it has ended, the second goes on with another. */
uint32_t ortet__call_keep_stacks(struct executor *self);
void ortet__call_take_up(struct executor *self, uint32_t number);

/* Makes the call end as CALL_REFUSED, with an errno value; and fills in the error for that. */
void ortet__call_refuse(struct executor *self, int cause);
ortet_status ortet__call_refusal(const struct executor *self, ortet_error *err);

uint32_t ortet__call_result(const struct executor *self);
const char *ortet__call_trap_text(const struct executor *self);

/* `unreachable` is what C's abort() and Rust's panic compile to. */
typedef enum trap_kind { TRAP_OTHER, TRAP_UNREACHABLE, TRAP_DIVISION } trap_kind;
trap_kind ortet__call_trap_kind(const struct executor *self);

/* The fuel of a call that is suspended. Only in an import are these two exact. */
uint64_t ortet__call_fuel(struct executor *self);
void ortet__call_set_fuel(struct executor *self, uint64_t fuel);

/* Abandons the call if it is still in progress. */
uint64_t ortet__call_fuel_left(struct executor *self);

/* How much of the native stack has been reached, rounded down to MiB. */
size_t ortet__executor_stack_used(const struct executor *self);

/* Gives back the pages of the native stack that a long call may have reached. */
void ortet__executor_trim(struct executor *self);

#endif
