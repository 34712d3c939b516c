/* What the files of the extension ortet._core share. The public classes wrap it in Python.
 *
 * The GIL guards every field here unless it says otherwise. Python code can run, and so other
 * threads too, in any call that allocates an object: read arguments before sandbox_enter. */
#ifndef ORTET_PYTHON_BINDING_H
#define ORTET_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ortet.h>

/* ---- module.c */

/* One of our types. Python code cannot instantiate or change it. */
typedef struct object_class {
    const char *name;
    int size;
    destructor dealloc;
    PyMethodDef *methods;
    PyGetSetDef *fields;
    traverseproc traverse; /* if its objects can be part of a cycle */
    destructor finalize;   /* called before the collector takes such a cycle apart */
    bool has_files;        /* it derives from files_class */
    PyTypeObject *type;    /* made when the module loads */
} object_class;

extern object_class files_class, grants_class, instance_class, instance_snapshot_class,
    module_class, replay_class, result_class, run_class, runtime_class, sandbox_class,
    snapshot_class, store_class;

/* A zeroed object. NULL if an exception is set, even an earlier one, as by a failed read. */
void *object_new(const object_class *kind);

/* The new object, if the library could fill it. Else it is dropped, and `err` is raised. */
PyObject *object_or_raise(void *object, ortet_status status, const ortet_error *err);

/* The last step of deallocation. */
void object_free(PyObject *object);

/* NULL unless it is of that class. */
void *object_as(PyObject *object, const object_class *kind);

/* Both set an exception and return NULL. `name` is a class of ortet._errors. */
PyObject *raise_error(const char *name, const char *format, ...);
PyObject *raise_status(const ortet_error *err);

/* Clears the exception that is set, and returns it with its traceback. NULL if there is none. */
PyObject *exception_take(void);

/* An exception cannot pass through the library. So a callback moves any that is set to `*first`,
 * unless that has one, and says if there was any. It is raised again after the library's call. */
bool exception_keep(PyObject **first);
PyObject *exception_raise(PyObject **first);

/* ---- gil.c */

/* Around each call of the library that may take a while. */
double monotonic_seconds(void);
PyThreadState *gil_release(void);
void gil_take(PyThreadState *thread);

/* ---- values.c */

/* Keeps alive what converted values point into, even if another thread changes the originals. The
 * object that is converted is the caller's to keep. Starts zeroed. */
typedef struct arena {
    PyObject *objects;
    struct arena_block *blocks;
    size_t nodes;
    bool may_split, must_split; /* see typed_from_python */
} arena;

void arena_free(arena *memory);

/* NULL with an exception set. */
void *arena_zeroed(arena *memory, size_t count, size_t size);

/* Takes a new reference, or NULL after a failed call, and returns it as a borrowed one. */
PyObject *arena_keep(arena *memory, PyObject *object);

/* All of these return false with an exception set. `what` names the argument in messages. */
bool wrong_type(PyObject *object, const char *what, const char *complaint);
bool value_from_python(ortet_value *out, PyObject *object, const char *what, arena *memory);
bool span_from_python(ortet_span *out, PyObject *object, const char *what, arena *memory);

/* Also takes dates, arrays and the like, and then sets `*types`. A value that has none stays in C.
 * NULL with an exception set. */
const ortet_value *typed_from_python(const ortet_value **types, PyObject *object, const char *what,
                                     arena *memory);

PyObject *value_to_python(const ortet_value *value);

/* None for a value that Python cannot hold, or not at a fair cost. `types` may be NULL. */
PyObject *typed_to_python(const ortet_value *value, const ortet_value *types);

/* A dict; a tuple of that and its types; or the exception that the call is to fail with. */
PyObject *arguments_to_python(const ortet_call *call);

/* A list of the fields of each ortet.Call. */
PyObject *calls_to_python(ortet_calls calls);

/* Puts `item`, which is taken and may be NULL, in a new list. On failure the list is dropped. */
void list_fill(PyObject **list, size_t index, PyObject *item);

/* As in os.listdir, a name that is not UTF-8 still leads back to its file. */
PyObject *path_to_python(const char *path);

/* Broken UTF-8 becomes U+FFFD. */
PyObject *text_to_python(ortet_span text);

/* These end a call of the library: they raise its error, or convert and free what it made. */
PyObject *none_or_raise(ortet_status status, const ortet_error *err);
PyObject *value_take(ortet_status status, ortet_value **value, const ortet_error *err);
PyObject *text_take(ortet_status status, ortet_buffer *text, const ortet_error *err);
PyObject *bytes_take(ortet_status status, ortet_buffer *bytes, const ortet_error *err);

/* ---- arguments.c */

/* Converts the items of a tuple, such as a method's arguments, one by one in their order.
 *
 * A wrong item sets an exception, and all later reads give zero. So one check after the last read
 * serves them all. What is missing at the end counts as None. Results last as long as the tuple
 * and `memory` both do. */
typedef struct reader {
    PyObject *tuple;
    Py_ssize_t count, next;
    arena *memory;
} reader;

/* None stands for an empty tuple. */
reader reader_of(PyObject *tuple, arena *memory);

/* Passes over the next item if it is None, and says if it did. */
bool read_none(reader *in);

/* `what` names the item in messages. */
PyObject *read_object(reader *in);
bool read_flag(reader *in);
uint64_t read_number(reader *in); /* the wrappers have checked its range */
ortet_span read_span(reader *in, const char *what);
const char *read_name(reader *in, const char *what);
const char *read_path(reader *in, const char *what);

/* For all of these, None gives zero. */
double read_timeout(reader *in);
ortet_span read_optional_span(reader *in, const char *what);
const char *read_optional_name(reader *in, const char *what);
const char *read_optional_path(reader *in, const char *what);
const ortet_value *read_value(reader *in, const char *what);
const ortet_limits *read_limits(reader *in);
const char *const *read_paths(size_t *count, reader *in, const char *what);

/* An array of pointers to structs of `size` bytes, one for each tuple in a tuple. */
typedef void struct_reader(void *out, reader *fields);
void *read_structs(size_t *count, reader *in, size_t size, struct_reader *read);

/* For the replies of callbacks. They give nothing if `reply` is NULL or None, or if they set an
 * exception. Names come as a tuple. */
void give_names(PyObject *reply, const char *what, ortet_name_fn *each, void *sink);
void give_bytes(PyObject *reply, const char *what, ortet_bytes_fn *give, void *sink);

/* METHOD(name) { ... } defines a METH_VARARGS function. Its body has the `object` that it is called
 * on, its arguments `in`, whose memory is freed afterwards, and room `err` for the library. */
typedef PyObject *method_fn(PyObject *object, PyObject *args);
typedef PyObject *method_body(PyObject *object, reader *in, ortet_error *err);
PyObject *call_method(method_body *body, PyObject *object, PyObject *args);

#define MAYBE_UNUSED __attribute__((unused))
#define METHOD(name)                                                                     \
    method_fn name;                                                                      \
    static method_body name##_body;                                                      \
    PyObject *name(PyObject *object, PyObject *args) {                                   \
        return call_method(name##_body, object, args);                                   \
    }                                                                                    \
    static PyObject *name##_body(MAYBE_UNUSED PyObject *object, MAYBE_UNUSED reader *in, \
                                 MAYBE_UNUSED ortet_error *err)

/* ---- sandbox.c */

/* What a sandbox or an instance passes on to its snapshots and forks. Any may be NULL. The library
 * only borrows them, since the collector could not see a cycle through a reference of its own. */
typedef struct heritage {
    PyObject *mounts, *store;
    PyObject *module, *imports, *on_output; /* of plain modules */
} heritage;

heritage heritage_share(const heritage *self);
void heritage_release(heritage *self);

/* Sets one of its fields, unless `given` is None. */
void heritage_replace(PyObject **field, PyObject *given);

/* Visits its `owner`'s type too. */
int heritage_visit(const heritage *self, PyObject *owner, visitproc visit, void *arg);

typedef struct sandbox_object {
    PyObject ob_base;
    ortet_sandbox *box;     /* NULL once freed, which waits for the run or call in progress */
    struct run_object *run; /* borrowed: the run that has the sandbox */
    pid_t copying;          /* the process in which a fork or snapshot is being taken, or 0 */
    bool stepping;          /* some thread is inside the library for the run */
    bool closed;
    heritage held;
} sandbox_object;

typedef struct snapshot_object {
    PyObject ob_base;
    ortet_snapshot *snapshot;
    heritage held;
} snapshot_object;

ortet_runtime *runtime_of(PyObject *object);

/* Reads limits, env, seed, fresh and access. What the library will point to goes in `held`. */
void read_options(ortet_options *out, heritage *held, reader *in);

/* Makes sure that the sandbox is open and that no other thread is inside the library with it. That
 * holds until the GIL is released. With `idle`, a run between two steps is refused as well. */
bool sandbox_enter(sandbox_object *self, bool idle);

/* Around a long read of a sandbox that has been entered. Other threads wait for it. */
PyThreadState *begin_copy(sandbox_object *self);
void end_copy(sandbox_object *self, PyThreadState *thread);

/* Carries out a close that had to wait, if nothing uses the sandbox any more. */
void sandbox_settle(sandbox_object *self);

/* ---- What each of the other files offers. */

void run_stop(struct run_object *self);

/* Takes `result`, also on failure. */
PyObject *result_wrap(ortet_result *result);

/* An OutputEvent, a CallEvent, a CheckEvent, or else the seconds until the next step. */
PyObject *event_to_python(const ortet_event *event);
bool add_event_types(PyObject *module);

/* NULL unless the object is of that kind. */
ortet_grants *grants_of(PyObject *object);
ortet_snapshot *snapshot_of(PyObject *object);
ortet_store *store_of(PyObject *object);

/* Of a sandbox, which is entered; a snapshot; or an instance, whose close waits until `memory` is
 * freed. NULL if an exception is set, even an earlier one. */
ortet_files *enter_files(PyObject *owner, arena *memory);
ortet_files *instance_lend_files(PyObject *object, arena *memory);

/* The mount borrows any source that is among the fields. */
struct_reader read_mount;

/* None is no key. */
ortet_span read_key(reader *in);

/* Reads key, limits, embedded_guests, files_only and base. */
ortet_load_options read_load_options(reader *in);

/* Each is in the file of its subject, and in the table of the module or class that it belongs to.
 */
method_fn core_fork_each, core_inspect, core_new_grants, core_new_instance, core_new_runtime,
    core_parse_duration, core_parse_json, core_parse_mount, core_parse_size, core_picture_type,
    core_shorten;
method_fn runtime_add_compiler, runtime_compile, runtime_compilers, runtime_from_bytes,
    runtime_load, runtime_make_portable, runtime_module, runtime_replay;
method_fn sandbox_resumption, sandbox_run, snapshot_hash, snapshot_save;

#endif
