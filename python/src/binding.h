/* What the files of the extension ortet._core share. The public classes wrap it in Python.
 *
 * The GIL guards every field here unless it says otherwise. Python code can run, and so other
 * threads too, in any call that allocates an object: convert arguments before sandbox_enter. */
#ifndef ORTET_PYTHON_BINDING_H
#define ORTET_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ortet.h>

/* ---- module.c */

extern PyTypeObject *files_type, *result_type, *run_type, *runtime_type, *sandbox_type,
    *snapshot_type;

/* Both set an exception and return NULL. `name` is a class of ortet._errors. */
PyObject *raise_error(const char *name, const char *format, ...);
PyObject *raise_status(const ortet_error *err);

/* A zeroed instance of one of our types, and the last step of its deallocation. */
void *object_new(PyTypeObject *type);
void object_free(PyObject *object);

/* ---- values.c */

/* Keeps alive what converted values point into, even if another thread changes the originals.
 * Starts zeroed. */
typedef struct arena {
    PyObject *objects;
    struct arena_block *blocks;
    size_t nodes;
} arena;

void arena_free(arena *memory);

/* All of these return false with an exception set. `what` names the argument in messages. */
bool value_from_python(ortet_value *out, PyObject *object, const char *what, arena *memory);
bool span_from_python(ortet_span *out, PyObject *object, const char *what, arena *memory);
bool name_from_python(const char **out, PyObject *object, const char *what, arena *memory);
bool path_from_python(const char **out, PyObject *object, const char *what, arena *memory);

/* Converts `object` into `storage` and points `out` at it. None gives NULL. */
bool optional_from_python(const ortet_value **out, ortet_value *storage, PyObject *object,
                          const char *what, arena *memory);

PyObject *value_to_python(const ortet_value *value);

/* Broken UTF-8 becomes U+FFFD. */
PyObject *text_to_python(ortet_span text);

/* ---- sandbox.c */

typedef struct sandbox_object {
    PyObject ob_base;
    ortet_sandbox *box;     /* NULL once freed, which waits for the run or call in progress */
    struct run_object *run; /* borrowed: the run that has the sandbox */
    pid_t copying;          /* the process in which a fork or snapshot is being taken, or 0 */
    bool stepping;          /* some thread is inside the library for the run */
    bool closed;
} sandbox_object;

typedef struct snapshot_object {
    PyObject ob_base;
    ortet_snapshot *snapshot;
} snapshot_object;

extern PyType_Spec runtime_spec, sandbox_spec, snapshot_spec;

/* Makes sure that the sandbox is open and that no other thread is inside the library with it. That
 * holds until the GIL is released. With `idle`, a run between two steps is refused as well. */
bool sandbox_enter(sandbox_object *self, bool idle);

/* Carries out a close that had to wait, if nothing uses the sandbox any more. */
void sandbox_settle(sandbox_object *self);

/* ---- run.c */

extern PyType_Spec run_spec;
void run_stop(struct run_object *self);

/* ---- result.c */

extern PyType_Spec result_spec;

/* Takes `result`, also on failure. */
PyObject *result_wrap(ortet_result *result);

/* ---- files.c */

extern PyType_Spec files_spec;

#define SEALED_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define INTERNAL_TYPE (SEALED_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

#endif
