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

extern PyTypeObject *files_type, *grants_type, *replay_type, *result_type, *run_type, *runtime_type,
    *sandbox_type, *snapshot_type;

/* Both set an exception and return NULL. `name` is a class of ortet._errors. */
PyObject *raise_error(const char *name, const char *format, ...);
PyObject *raise_status(const ortet_error *err);

bool add_type(PyTypeObject **out, PyObject *module, PyType_Spec *spec);

/* A zeroed instance of one of our types, and the last step of its deallocation. */
void *object_new(PyTypeObject *type);
void object_free(PyObject *object);

/* The new object, if the library could fill it. Else it is dropped, and `err` is raised. */
void *object_or_raise(void *object, ortet_status status, const ortet_error *err);

/* ---- gil.c */

/* Around each call of the library that may take a while. */
double monotonic_seconds(void);
PyThreadState *gil_release(void);
void gil_take(PyThreadState *thread);

/* ---- values.c */

/* Keeps alive what converted values point into, even if another thread changes the originals.
 * Starts zeroed. */
typedef struct arena {
    PyObject *objects;
    struct arena_block *blocks;
    size_t nodes;
    bool may_split, must_split; /* see typed_from_python */
} arena;

void arena_free(arena *memory);

/* NULL with an exception set. */
void *arena_zeroed(arena *memory, size_t count, size_t size);

/* An array of pointers to structs of `size` bytes, which `parse` fills from a tuple's items. */
typedef bool struct_parser(void *out, PyObject *item, arena *memory);
void **structs_from_python(size_t *count, PyObject *tuple, size_t size, struct_parser *parse,
                           arena *memory);

/* All of these return false with an exception set. `what` names the argument in messages. */
bool value_from_python(ortet_value *out, PyObject *object, const char *what, arena *memory);
bool span_from_python(ortet_span *out, PyObject *object, const char *what, arena *memory);
bool name_from_python(const char **out, PyObject *object, const char *what, arena *memory);
bool path_from_python(const char **out, PyObject *object, const char *what, arena *memory);

/* Converts `object` into `storage` and points `out` at it. None gives NULL. */
bool optional_from_python(const ortet_value **out, ortet_value *storage, PyObject *object,
                          const char *what, arena *memory);

typedef struct typed_value {
    ortet_value value, storage;
    const ortet_value *types; /* NULL, or `storage` */
} typed_value;

/* Also takes dates, arrays and the like. A value that has none stays in C. */
bool typed_from_python(typed_value *out, PyObject *object, const char *what, arena *memory);

PyObject *value_to_python(const ortet_value *value);

/* What the conversions of one thing from a guest share. Starts zeroed, but for `only_numbers`. */
typedef struct joining {
    PyObject *joiner; /* made when it is first needed, and the caller's to release */
    bool only_numbers, is_strict;
} joining;

/* None for a value that Python cannot hold, or not at a fair cost. `types` may be NULL. */
PyObject *typed_to_python(const ortet_value *value, const ortet_value *types, joining *state);

/* A dict; a tuple of that and its types; or the exception that the call is to fail with. */
PyObject *arguments_to_python(const ortet_call *call);

/* Puts `item`, which is taken and may be NULL, in a new list. On failure the list is dropped. */
void list_fill(PyObject **list, size_t index, PyObject *item);

PyObject *path_to_python(const char *path);

/* Broken UTF-8 becomes U+FFFD. */
PyObject *text_to_python(ortet_span text);

/* These end a call of the library: they raise its error, or convert and free what it made. */
PyObject *none_or_raise(ortet_status status, const ortet_error *err);
PyObject *value_take(ortet_status status, ortet_value **value, const ortet_error *err);
PyObject *text_take(ortet_status status, ortet_buffer *text, const ortet_error *err);

/* ---- options.c */

typedef struct parsed_options {
    ortet_options options;
    ortet_limits limits;
    ortet_value env, narrow;
    uint64_t seed;
    PyObject *borrowed; /* what the library will point to, or NULL; the arguments own it */
    arena memory;
} parsed_options;

/* `args` is (limits, env, seed, fresh, access). On success the caller frees `out->memory`. */
bool parse_options(parsed_options *out, PyObject *args);

/* `packed` is that of an ortet.Limits. None gives NULL. */
bool limits_from_python(const ortet_limits **out, ortet_limits *storage, PyObject *packed);
PyObject *limits_to_python(const ortet_limits *limits);

bool paths_from_python(const char *const **out, size_t *count, PyObject *tuple, const char *what,
                       arena *memory);

/* Calls `each` with every name, or with none if it sets an exception. */
void give_names(PyObject *tuple, const char *what, ortet_name_fn *each, void *sink);

/* Calls `give` with the bytes, or not at all if `reply` is NULL or None, or it sets an exception.
 */
void give_bytes(PyObject *reply, const char *what, ortet_bytes_fn *give, void *sink);

/* ---- grants.c */

typedef struct grants_object {
    PyObject ob_base;
    ortet_grants *grants;
} grants_object;

extern PyType_Spec grants_spec;
PyObject *module_parse_json(PyObject *module, PyObject *text);

/* A list of the fields of each ortet.Call. */
PyObject *calls_to_python(ortet_calls calls);

/* ---- source.c */

/* It borrows `served`. */
ortet_file_source source_from_python(PyObject *served);

/* ---- stored.c */

/* None is no key. */
bool parse_key(ortet_span *out, PyObject *key, arena *memory);

typedef struct parsed_load {
    ortet_load_options options;
    ortet_limits limits;
    ortet_store *store; /* if there is one, `path` is a key of it */
    const char *path;
    ortet_span data;
    arena memory;
} parsed_load;

/* `args` is (path or data, embedded_guests, key, limits, files_only), and maybe a base and a store.
 * On success the caller frees `out->memory`. */
bool parse_load(parsed_load *out, PyObject *args, bool is_path);

PyObject *snapshot_save(PyObject *object, PyObject *args);
PyObject *snapshot_hash(PyObject *object, PyObject *args);
PyObject *runtime_load(PyObject *object, PyObject *args);
PyObject *runtime_from_bytes(PyObject *object, PyObject *args);
PyObject *module_inspect(PyObject *module, PyObject *args);

/* ---- replay.c */

extern PyType_Spec replay_spec;
PyObject *runtime_replay(PyObject *object, PyObject *args);
PyObject *runtime_make_portable(PyObject *object, PyObject *args);

/* ---- sandbox.c */

typedef struct runtime_object {
    PyObject ob_base;
    ortet_runtime *runtime;
} runtime_object;

static inline ortet_runtime *runtime_of(PyObject *object) {
    return ((runtime_object *)object)->runtime;
}

typedef struct sandbox_object {
    PyObject ob_base;
    ortet_sandbox *box;     /* NULL once freed, which waits for the run or call in progress */
    struct run_object *run; /* borrowed: the run that has the sandbox */
    pid_t copying;          /* the process in which a fork or snapshot is being taken, or 0 */
    bool stepping;          /* some thread is inside the library for the run */
    bool closed;
    PyObject *kept; /* what the library points to, or NULL; forks and snapshots keep it too */
} sandbox_object;

typedef struct snapshot_object {
    PyObject ob_base;
    ortet_snapshot *snapshot;
    PyObject *kept;
} snapshot_object;

/* Takes `snapshot`, which is NULL if making it failed with `err`. */
PyObject *snapshot_wrap(ortet_snapshot *snapshot, PyObject *kept, const ortet_error *err);

extern PyType_Spec runtime_spec, sandbox_spec, snapshot_spec;

/* Makes sure that the sandbox is open and that no other thread is inside the library with it. That
 * holds until the GIL is released. With `idle`, a run between two steps is refused as well. */
bool sandbox_enter(sandbox_object *self, bool idle);

/* Carries out a close that had to wait, if nothing uses the sandbox any more. */
void sandbox_settle(sandbox_object *self);

/* ---- run.c */

extern PyType_Spec run_spec;
void run_stop(struct run_object *self);

/* A Run that goes on from a pause. `args` is (decisions, streaming). */
PyObject *sandbox_resumption(PyObject *object, PyObject *args);

/* ---- batch.c */

PyObject *module_fork_each(PyObject *module, PyObject *args);

/* ---- events.c */

bool add_event_types(PyObject *module);

/* An OutputEvent, a CallEvent, a CheckEvent, or else the seconds until the next step. */
PyObject *event_to_python(const ortet_event *event);

/* ---- result.c */

extern PyType_Spec result_spec;

/* Takes `result`, also on failure. */
PyObject *result_wrap(ortet_result *result);

/* ---- texts.c */

PyObject *module_parse_duration(PyObject *module, PyObject *args);
PyObject *module_parse_size(PyObject *module, PyObject *args);
PyObject *module_parse_mount(PyObject *module, PyObject *args);
PyObject *module_shorten(PyObject *module, PyObject *args);
PyObject *module_picture_type(PyObject *module, PyObject *args);

/* ---- files.c */

extern PyType_Spec files_spec;

/* The sandbox or snapshot of a Files, borrowed. */
PyObject *files_owner(PyObject *object);

/* ---- check.c: methods of Runtime. */

PyObject *runtime_compile(PyObject *object, PyObject *args);
PyObject *runtime_compilers(PyObject *object, PyObject *args);
PyObject *runtime_add_compiler(PyObject *object, PyObject *args);

/* ---- Plain modules and stores; see plain.h. Their types are NULL until they are asked for. */

extern PyTypeObject *instance_type, *store_type;
PyObject *module_add_wasm_types(PyObject *module, PyObject *args);

/* NULL unless it is a store. */
ortet_store *store_of(PyObject *object);

/* A close waits until the files are returned. NULL with an exception set. */
ortet_files *instance_lend_files(PyObject *object);
void instance_return_files(PyObject *object);

#define SEALED_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define INTERNAL_TYPE (SEALED_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

#endif
