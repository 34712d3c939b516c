/* What the guest needs from QuickJS beyond quickjs.h. */
#ifndef ORTET_JS_ENGINE_H
#define ORTET_JS_ENGINE_H

#include <stdbool.h>
#include <stdint.h>

#include "attention.h"

#include "quickjs.h"

/* While any bit is set, every call, jump and regular expression raises an uncatchable error. The
 * host's, which is the first, may be put off for a moment while it is the only one. */
enum { STOP_INTERRUPTED = 1, STOP_EXIT = 2, STOP_MEMORY = 4, STOP_THROWN = 8 };

/* Runs the promise jobs of one realm alone. Negative if one was stopped. */
int engine_run_jobs_of(JSContext *realm);

/* Calls a function, and ends it as a stop would once `nanoseconds` have passed. That gives
 * undefined, and sets `*has_timed_out`. */
JSValue engine_call_within(JSContext *ctx, bool *has_timed_out, JSValueConst function,
                           uint64_t nanoseconds);

JSContext *engine_new(void);

/* Makes all that exists golden: neither the allocator nor the collector touches it again. */
void engine_freeze(JSContext *ctx);

/* After either, Math.random takes a new seed when it is next called. The host sets the word. */
extern volatile uint32_t engine_reseed_is_due;
void engine_forget_seed(JSContext *ctx);

void engine_begin_run(void);

/* Takes back what a full heap was lent. Returns whether another run would have room. */
bool engine_refill(JSContext *ctx);

JSValue engine_throw_stop(JSContext *ctx);

/* Whether the host's stop has cut short what later runs may need. All that the run had pending must
 * have been dropped. */
bool engine_stop_did_damage(JSContext *ctx);

void engine_drop_jobs(JSContext *ctx);

/* If set, gives what a promise is to call in place of `handler`, which may be undefined. */
extern JSValue (*engine_wrap_reaction)(JSContext *ctx, JSValueConst handler);

/* A run's code: a script that may also await, import, return and declare old names again. */
typedef struct engine_script {
    JSValue function;
    JSValue imports; /* a module made of the import statements, or undefined */
    bool awaits;     /* at the top level, so that calling it gives a promise */
    bool is_module;
} engine_script;

enum {
    SCRIPT_IS_MODULE = 1, /* it is strict, and has no `this` */
    SCRIPT_MAY_CALL = 2,  /* if it is only an anonymous or a default-exported function, call that */
};

/* `code` ends with a NUL. Returns false with an exception pending. */
bool engine_compile(JSContext *ctx, engine_script *out, const char *code, size_t length,
                    const char *name, int flags);
JSValue engine_call_script(JSContext *ctx, const engine_script *compiled);

/* Gives each `let`, `const` and `class` that the run never initialised its earlier meaning. */
void engine_end_script(JSContext *ctx);

/* Sets a global variable, whatever declared it before. Takes `value`. */
int engine_set_variable(JSContext *ctx, JSAtom name, JSValue value);

/* Makes global the names that an evaluated module imported. They follow the exporter's. */
int engine_bind_imports(JSContext *ctx, JSValueConst module);

/* Makes later imports load their files again. */
void engine_forget_modules(JSContext *ctx);

/* Forgets the modules that failed or did not finish, and frees the forgotten that nothing needs. */
void engine_sweep_modules(JSContext *ctx);

/* A module that is no ES module. src/engine/foreign.h describes `source`. */
JSModuleDef *engine_new_foreign(JSContext *ctx, const char *name, JSValueConst source);

/* Loads a module and its imports, without evaluating them. */
JSValue engine_load_module(JSContext *ctx, const char *name);

/* The stack frames of the latest exception that nothing caught, or undefined. */
JSValue engine_take_frames(JSContext *ctx);

/* The frames that an Error was made with, or undefined. It runs no code, so it works when stopped.
 */
JSValue engine_frames_of(JSValueConst error);

bool engine_is_plain_object(JSContext *ctx, JSValueConst value);
bool engine_is_handled(JSValueConst promise);

/* The keys and values of a Map, in turn, as an array. */
JSValue engine_map_items(JSContext *ctx, JSValueConst map);

/* Adds the functions by which lib/ looks inside values. */
int engine_add_reflection(JSContext *ctx, JSValueConst native);

/* ---- Defined by the guest, for the engine. */

JSValue guest_import_meta(JSContext *ctx); /* of a run's own code */
JSValue guest_json_message(JSValueConst text);

/* What local time adds to UTC, in milliseconds. NaN with an exception pending. */
double guest_zone_offset(double time, bool is_local);

#endif
