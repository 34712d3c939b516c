/* What the files on plain modules share. */
#ifndef ORTET_PYTHON_PLAIN_H
#define ORTET_PYTHON_PLAIN_H

#include "binding.h"

#include <stdatomic.h>

/* As many as the library lets cross. */
enum { MAX_VALUES = 64 };

/* ---- wasm_module.c */

typedef struct module_object {
    PyObject ob_base;
    ortet_module *module;
} module_object;

typedef struct instance_snapshot_object {
    PyObject ob_base;
    ortet_instance_snapshot *snapshot;
    heritage held;
} instance_snapshot_object;

/* ---- wasm_instance.c */

typedef struct instance_object {
    PyObject ob_base;
    ortet_instance *instance; /* while it starts, set only during its own imports */
    heritage held;
    PyObject *references;  /* by handle, each object that it was given as an externref; or NULL */
    PyObject *raised;      /* by a callback, and to be raised again when the call ends; or NULL */
    unsigned users;        /* calls in progress, with or without the GIL */
    unsigned long starter; /* the thread that is starting it, or 0 */
    bool closed;
    atomic_bool stopping; /* also read without the GIL */
} instance_object;

/* ---- wasm_hooks.c */

/* `type` is a letter of an ortet_function. */
bool wasm_value_from_python(ortet_value *out, instance_object *self, PyObject *object, char type,
                            arena *memory);
PyObject *wasm_value_to_python(const instance_object *self, const ortet_value *value, char type);

/* The `user` of an import is a callable that takes the instance and the arguments. Of the other
 * two it is the instance. */
ortet_import_fn call_import;
ortet_output_fn pass_output;
bool should_stop(void *user);

#endif
