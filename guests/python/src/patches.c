/* Changes to CPython's own C functions. Each is made in the function's method table, so the
 * function keeps its identity, signature and speed, and adds no frame to a traceback. */
#include "runtime.h"

#include "bytecode.h"

#include <sys/stat.h>

#include "internal/pycore_runtime.h"
#include "system/mappings.h"

typedef struct patch {
    PyMethodDef *entry;
    PyCFunction original;
} patch;

static int find_patch(patch *out, PyObject *owner, const char *name) {
    PyObject *found = owner ? PyObject_GetAttrString(owner, name) : NULL;
    if (!found)
        return -1;
    out->entry = PyCFunction_Check(found) ? ((PyCFunctionObject *)found)->m_ml
                                          : ((PyMethodDescrObject *)found)->d_method;
    out->original = out->entry->ml_meth;
    Py_DECREF(found);
    return 0;
}

static PyObject *call_original(const patch *p, PyObject *self, PyObject *const *arguments,
                               Py_ssize_t count, PyObject *names) {
    return ((PyCFunctionFastWithKeywords)(void (*)(void))p->original)(self, arguments, count,
                                                                      names);
}

/* ---- Weak sets, keyed by address so that members need no hash. */

#define WEAK_SET_SLACK 32

typedef struct weak_set {
    PyObject *references;
    Py_ssize_t sweep_at;
} weak_set;

static PyObject *weak_set_members(const weak_set *set) {
    PyObject *members = PyList_New(0), *reference, *member;
    for (Py_ssize_t at = 0; members && PyDict_Next(set->references, &at, NULL, &reference);) {
        if (PyWeakref_GetRef(reference, &member) == 1 && PyList_Append(members, member) < 0)
            Py_CLEAR(members);
        Py_XDECREF(member);
    }
    return members;
}

static int weak_set_sweep(weak_set *set) {
    PyObject *live = PyDict_New(), *key, *reference;
    for (Py_ssize_t at = 0; live && PyDict_Next(set->references, &at, &key, &reference);)
        if (((PyWeakReference *)reference)->wr_object != Py_None &&
            PyDict_SetItem(live, key, reference) < 0)
            Py_CLEAR(live);
    if (!live)
        return -1;
    Py_SETREF(set->references, live);
    set->sweep_at = 2 * PyDict_GET_SIZE(live);
    return 0;
}

static int weak_set_update(weak_set *set, PyObject *member, bool present) {
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(member)))
        return 0;
    if (PyDict_GET_SIZE(set->references) > set->sweep_at + WEAK_SET_SLACK &&
        weak_set_sweep(set) < 0)
        return -1;
    PyObject *key = PyLong_FromVoidPtr(member);
    if (!key)
        return -1;
    int status;
    if (present) {
        PyObject *reference = PyWeakref_NewRef(member, NULL);
        status = reference ? PyDict_SetItem(set->references, key, reference) : -1;
        Py_XDECREF(reference);
    } else {
        status = PyDict_Pop(set->references, key, NULL);
    }
    Py_DECREF(key);
    return status < 0 ? -1 : 0;
}

/* ---- Files: what a process would flush at its exit is flushed when the run ends. That is each
 * layer of `io` that holds output back from a file, whether open() or the program made it. */

static PyTypeObject *raw_file_type;
static initproc original_text_init, original_writer_init, original_random_init;
static patch reconfigure_patch;
static weak_set written_files;

static int note_layer(PyObject *layer, PyObject *name_of_inner) {
    PyObject *inner = PyObject_GetAttr(layer, name_of_inner);
    PyObject *key = inner ? PyLong_FromVoidPtr(inner) : NULL;
    PyObject *noted = key ? PyDict_GetItemWithError(written_files.references, key) : NULL;
    int status = key ? 0 : -1;
    if (key && (Py_IS_TYPE(inner, raw_file_type) ||
                (noted && ((PyWeakReference *)noted)->wr_object == inner)))
        status = weak_set_update(&written_files, layer, true);
    Py_XDECREF(key);
    Py_XDECREF(inner);
    return status;
}

static int note_text_layer(PyObject *layer) {
    PyObject *writes_through = PyObject_GetAttr(layer, &_Py_ID(write_through));
    Py_XDECREF(writes_through);
    if (!writes_through)
        return -1;
    return writes_through == Py_True ? 0 : note_layer(layer, &_Py_ID(buffer));
}

static int text_init(PyObject *self, PyObject *arguments, PyObject *named) {
    return original_text_init(self, arguments, named) < 0 ? -1 : note_text_layer(self);
}

static int writer_init(PyObject *self, PyObject *arguments, PyObject *named) {
    return original_writer_init(self, arguments, named) < 0 ? -1 : note_layer(self, &_Py_ID(raw));
}

static int random_init(PyObject *self, PyObject *arguments, PyObject *named) {
    return original_random_init(self, arguments, named) < 0 ? -1 : note_layer(self, &_Py_ID(raw));
}

static PyObject *patched_reconfigure(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                                     PyObject *names) {
    PyObject *result = call_original(&reconfigure_patch, self, arguments, count, names);
    return result && note_text_layer(self) == 0 ? result : NULL;
}

static PyTypeObject *io_type(const char *name) {
    return (PyTypeObject *)_PyImport_GetModuleAttrString("_io", name);
}

static int watch_files(void) {
    PyTypeObject *text = io_type("TextIOWrapper"), *writer = io_type("BufferedWriter"),
                 *random = io_type("BufferedRandom");
    raw_file_type = io_type("FileIO");
    written_files.references = PyDict_New();
    if (PyErr_Occurred() || find_patch(&reconfigure_patch, (PyObject *)text, "reconfigure") < 0)
        return -1;
    reconfigure_patch.entry->ml_meth = _PyCFunction_CAST(patched_reconfigure);
    original_text_init = text->tp_init;
    original_writer_init = writer->tp_init;
    original_random_init = random->tp_init;
    text->tp_init = text_init;
    writer->tp_init = writer_init;
    random->tp_init = random_init;
    return 0;
}

static int flush_files(void) {
    if (PyDict_GET_SIZE(written_files.references) == 0)
        return 0;
    PyObject *files = weak_set_members(&written_files), *failure = NULL;
    if (!files)
        return -1;
    bool any_open = false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(files); i++) {
        PyObject *file = PyList_GET_ITEM(files, i);
        PyObject *closed = PyObject_GetAttr(file, &_Py_ID(closed));
        PyErr_Clear(); /* a detached file has no answer, and nothing to flush */
        if (closed == Py_False) {
            any_open = true;
            PyObject *flushed = PyObject_CallMethodNoArgs(file, &_Py_ID(flush));
            if (!flushed) {
                /* Said once: later runs are not to fail for it. */
                Py_XSETREF(failure, PyErr_GetRaisedException());
                if (weak_set_update(&written_files, file, false) < 0)
                    PyErr_Clear();
            }
            Py_XDECREF(flushed);
        }
        Py_XDECREF(closed);
    }
    Py_DECREF(files);
    if (!any_open)
        PyDict_Clear(written_files.references);
    PyErr_SetRaisedException(failure);
    return failure ? -1 : 0;
}

int patches_flush_files(void) {
    int status = flush_files();
    if (mappings_sync() < 0 && status == 0)
        status = PyErr_SetFromErrno(PyExc_OSError) ? 0 : -1;
    return status;
}

/* ---- print(): output is not buffered, so each piece would be a call to the host and a chunk of
 * the stream. A plain print joins its pieces, as far as that changes nothing else. */

#define PRINT_JOIN_MAX 65536

static patch print_patch;

static bool prints_without_effects(PyObject *value) {
    if (PyUnicode_CheckExact(value))
        return PyUnicode_GET_LENGTH(value) <= PRINT_JOIN_MAX;
    return PyFloat_CheckExact(value) || PyBool_Check(value) || value == Py_None ||
           (PyLong_CheckExact(value) && PyUnstable_Long_IsCompact((PyLongObject *)value));
}

/* Writes what the writer holds, and leaves it empty. */
static int write_pieces(_PyUnicodeWriter *pieces, PyObject *file) {
    if (pieces->pos == 0)
        return 0;
    PyObject *text = _PyUnicodeWriter_Finish(pieces);
    _PyUnicodeWriter_Init(pieces);
    PyObject *written = text ? PyObject_CallMethodOneArg(file, &_Py_ID(write), text) : NULL;
    Py_XDECREF(text);
    Py_XDECREF(written);
    return written ? 0 : -1;
}

static int add_piece(_PyUnicodeWriter *pieces, PyObject *value, PyObject *file) {
    if (!prints_without_effects(value) && write_pieces(pieces, file) < 0)
        return -1;
    PyObject *text = PyObject_Str(value);
    if (!text)
        return -1;
    pieces->overallocate = PyUnicode_GET_LENGTH(text) <= PRINT_JOIN_MAX;
    int status = _PyUnicodeWriter_WriteStr(pieces, text);
    if (status == 0 && PyUnicode_GET_LENGTH(text) > PRINT_JOIN_MAX)
        status = write_pieces(pieces, file); /* alone in the writer, it has not been copied */
    Py_DECREF(text);
    return status;
}

static PyObject *patched_print(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                               PyObject *names) {
    PyObject *file = names ? NULL : run_own_stdout();
    if (!file)
        return call_original(&print_patch, module, arguments, count, names);
    _PyUnicodeWriter pieces;
    _PyUnicodeWriter_Init(&pieces);
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < count; i++) {
        if (i > 0)
            status = _PyUnicodeWriter_WriteChar(&pieces, ' ');
        if (status == 0)
            status = add_piece(&pieces, arguments[i], file);
    }
    if (status == 0 && (status = _PyUnicodeWriter_WriteChar(&pieces, '\n')) == 0)
        status = write_pieces(&pieces, file);
    _PyUnicodeWriter_Dealloc(&pieces);
    return status == 0 ? Py_None : NULL;
}

/* ---- OSError(): errors carry Linux's numbers, which programs print and compare with, not WASI's.
 * A number is WASI's if it comes with WASI's words for it, as it does from CPython's C code. */

static PyObject *linux_errors; /* from WASI's number to Linux's number and words */

static PyObject *make_os_error(PyObject *type, PyObject *const *arguments, size_t flagged_count,
                               PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    PyObject *pair = NULL;
    if (count >= 2 && PyLong_CheckExact(arguments[0]) && PyUnicode_CheckExact(arguments[1])) {
        pair = PyDict_GetItemWithError(linux_errors, arguments[0]);
        if (pair && !PyUnicode_EqualToUTF8(arguments[1], strerror(PyLong_AsInt(arguments[0]))))
            pair = NULL;
    }
    if (names && PyTuple_GET_SIZE(names) > 0)
        return PyErr_Format(PyExc_TypeError, "%s() takes no keyword arguments",
                            ((PyTypeObject *)type)->tp_name);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i,
                         Py_NewRef(i < 2 && pair ? PyTuple_GET_ITEM(pair, i) : arguments[i]));
    PyObject *error = tuple ? PyType_Type.tp_call(type, tuple, NULL) : NULL;
    Py_XDECREF(tuple);
    return error;
}

static PyObject *renumber_errors(PyObject *Py_UNUSED(module), PyObject *numbers) {
    if (linux_errors || !PyDict_Check(numbers))
        return PyErr_Format(PyExc_RuntimeError, "renumber_errors() takes a dict, once");
    linux_errors = Py_NewRef(numbers);
    ((PyTypeObject *)PyExc_OverflowError)->tp_vectorcall = make_os_error; /* as of 2.0 ** 9999 */
    ((PyTypeObject *)PyExc_OSError)->tp_vectorcall = make_os_error;
    return Py_NewRef(PyInterpreterState_Get()->exc_state.errnomap);
}

/* ---- time.strftime(): our C library answers a format that has one of glibc's extensions, or any
 * other unknown directive, with an empty string. Its %s ignores the time zone. */

static patch strftime_patch;

static bool has_foreign_directive(const char *format) {
    while ((format = strchr(format, '%'))) {
        format += format[1] == '-' || format[1] == '_' ? 2 : 1;
        if (!*format || !strchr("aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%", *format))
            return true;
        format++;
    }
    return false;
}

static PyObject *patched_strftime(PyObject *module, PyObject *arguments) {
    Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    const char *format = count > 0 ? PyUnicode_AsUTF8(PyTuple_GET_ITEM(arguments, 0)) : NULL;
    PyErr_Clear();
    if (format && count <= 2 && has_foreign_directive(format))
        return call_hook("strftime_in_pieces", "O", arguments);
    return strftime_patch.original(module, arguments);
}

/* ---- __build_class__(): a class has no code object that could keep its source alive. */

static patch build_class_patch;
static PyObject *class_sources;

static PyObject *patched_build_class(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                                     PyObject *names) {
    if (count > 0 && PyFunction_Check(arguments[0])) {
        PyCodeObject *body = (PyCodeObject *)PyFunction_GET_CODE(arguments[0]);
        if (Py_IS_TYPE(body->co_filename, &source_type) &&
            PyDict_SetItem(class_sources, body->co_qualname, body->co_filename) < 0)
            return NULL;
    }
    return call_original(&build_class_patch, module, arguments, count, names);
}

static PyObject *class_source(PyObject *Py_UNUSED(module), PyObject *qualified_name) {
    return PyObject_CallMethod(class_sources, "get", "O", qualified_name);
}

/* ---- random: after a fork, the first draw from any generator reseeds all the unseeded ones. Until
 * then the drawing methods lead here; afterwards they are CPython's own again. */

enum { DRAW_FLOAT, DRAW_BITS, DRAW_STATE, DRAW_COUNT };

static patch draw_patches[DRAW_COUNT], seed_patch, setstate_patch;
static weak_set unseeded;
static bool reseed_is_due;

static PyObject *original_seed(PyObject *generator, PyObject *const *arguments, Py_ssize_t count) {
    return ((PyCFunctionFast)(void (*)(void))seed_patch.original)(generator, arguments, count);
}

static PyObject *reseed_and_draw(int draw, PyObject *generator, PyObject *argument) {
    PyObject *generators = weak_set_members(&unseeded);
    for (Py_ssize_t i = 0; generators && i < PyList_GET_SIZE(generators); i++)
        if (!original_seed(PyList_GET_ITEM(generators, i), NULL, 0))
            Py_CLEAR(generators);
    if (!generators)
        return NULL;
    Py_DECREF(generators);
    for (int i = 0; i < DRAW_COUNT; i++)
        draw_patches[i].entry->ml_meth = draw_patches[i].original;
    reseed_is_due = false;
    return draw_patches[draw].original(generator, argument);
}

static PyObject *first_float(PyObject *generator, PyObject *argument) {
    return reseed_and_draw(DRAW_FLOAT, generator, argument);
}

static PyObject *first_bits(PyObject *generator, PyObject *argument) {
    return reseed_and_draw(DRAW_BITS, generator, argument);
}

static PyObject *first_state(PyObject *generator, PyObject *argument) {
    return reseed_and_draw(DRAW_STATE, generator, argument);
}

static PyObject *patched_seed(PyObject *generator, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *result = original_seed(generator, arguments, count);
    bool from_system = count == 0 || arguments[0] == Py_None;
    return result && weak_set_update(&unseeded, generator, from_system) == 0 ? result : NULL;
}

static PyObject *patched_setstate(PyObject *generator, PyObject *state) {
    PyObject *result = setstate_patch.original(generator, state);
    return result && weak_set_update(&unseeded, generator, false) == 0 ? result : NULL;
}

static PyObject *spare_normal_name;

/* gauss() makes two numbers at a time and hands out the second without drawing. */
static void forget_spare_normals(void) {
    PyObject *generators = weak_set_members(&unseeded);
    for (Py_ssize_t i = 0; generators && i < PyList_GET_SIZE(generators); i++) {
        PyObject *generator = PyList_GET_ITEM(generators, i);
        PyObject *spare = PyObject_GetAttr(generator, spare_normal_name);
        if (spare && spare != Py_None)
            PyObject_SetAttr(generator, spare_normal_name, Py_None);
        Py_XDECREF(spare);
        PyErr_Clear();
    }
    Py_XDECREF(generators);
    PyErr_Clear();
}

void patches_reseed(void) {
    if (reseed_is_due)
        return;
    reseed_is_due = true;
    draw_patches[DRAW_FLOAT].entry->ml_meth = first_float;
    draw_patches[DRAW_BITS].entry->ml_meth = first_bits;
    draw_patches[DRAW_STATE].entry->ml_meth = first_state;
    forget_spare_normals();
}

/* ---- __import__(): a module that is in the image only to save time must not hide the user's own
 * file of that name. This one is a new function, as the evaluator goes around the original. */

static PyObject *original_import, *preloaded;

/* Those of them that pip may install another version of, and the folder where it would. */
static PyObject *brought;
static char installed[64];

static bool is_library_code(PyObject *globals) {
    PyObject *file = PyDict_GetItemWithError(globals, &_Py_ID(__file__));
    return file && PyUnicode_Check(file) && PyUnicode_IS_ASCII(file) &&
           strncmp(PyUnicode_DATA(file), "/opt/", 5) == 0;
}

/* `folder` is empty, or ends with a slash. */
static bool has_module(const char *folder, PyObject *name) {
    char path[160];
    size_t start = strlen(folder), length = start + (size_t)PyUnicode_GET_LENGTH(name);
    static const char package[] = "/__init__.py", module[] = ".py";
    if (!PyUnicode_IS_ASCII(name) || length + sizeof package > sizeof path)
        return false;
    struct stat info;
    memcpy(path, folder, start);
    memcpy(path + start, PyUnicode_DATA(name), length - start);
    memcpy(path + length, module, sizeof module);
    if (stat(path, &info) == 0)
        return true;
    memcpy(path + length, package, sizeof package);
    return stat(path, &info) == 0;
}

static int uncover_local_module(PyObject *name) {
    Py_ssize_t dot = PyUnicode_FindChar(name, '.', 0, PyUnicode_GET_LENGTH(name), 1);
    PyObject *head = dot > 0 ? PyUnicode_Substring(name, 0, dot) : Py_NewRef(name);
    int status = head ? PySet_Contains(preloaded, head) : -1;
    bool is_covered = status == 1 && (has_module("", head) || (PySet_Contains(brought, head) == 1 &&
                                                               has_module(installed, head)));
    if (is_covered && !call_hook("unload", "(O)", head))
        status = -1;
    Py_XDECREF(head);
    return status;
}

static PyObject *patched_import(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                Py_ssize_t count, PyObject *names) {
    bool is_statement = count == 5 && PyUnicode_Check(arguments[0]) && PyDict_Check(arguments[1]);
    if (is_statement && arguments[4] == Py_GetConstantBorrowed(Py_CONSTANT_ZERO) &&
        !is_library_code(arguments[1]) && uncover_local_module(arguments[0]) < 0)
        return NULL;
    return PyObject_Vectorcall(original_import, arguments, (size_t)count, names);
}

static PyObject *watch_imports(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static PyMethodDef entry = {"__import__", _PyCFunction_CAST(patched_import),
                                METH_FASTCALL | METH_KEYWORDS, NULL};
    PyObject *names, *packages;
    const char *folder;
    if (!PyArg_ParseTuple(arguments, "O!O!s", &PySet_Type, &names, &PySet_Type, &packages, &folder))
        return NULL;
    if (preloaded || strlcpy(installed, folder, sizeof installed) >= sizeof installed)
        return PyErr_Format(PyExc_RuntimeError, "watch_imports() takes a short path, once");
    brought = Py_NewRef(packages);
    PyCFunctionObject *original = (PyCFunctionObject *)original_import;
    entry.ml_doc = original->m_ml->ml_doc;
    preloaded = Py_NewRef(names);
    return PyCFunction_NewEx(&entry, original->m_self, original->m_module);
}

PyMethodDef patch_functions[] = {
    {"class_source", class_source, METH_O, "The Source that last defined a class of that name."},
    {"renumber_errors", renumber_errors, METH_O, "Returns the dict from number to subclass."},
    {"watch_imports", watch_imports, METH_VARARGS,
     "An __import__ that lets files hide those modules."},
    {0},
};

int patches_install(void) {
    PyObject *builtins = PyImport_ImportModule("builtins");
    PyObject *generator = _PyImport_GetModuleAttrString("_random", "Random");
    if (watch_files() < 0 || find_patch(&print_patch, builtins, "print") < 0 ||
        find_patch(&strftime_patch, PyImport_ImportModule("time"), "strftime") < 0 ||
        find_patch(&build_class_patch, builtins, "__build_class__") < 0 ||
        find_patch(&draw_patches[DRAW_FLOAT], generator, "random") < 0 ||
        find_patch(&draw_patches[DRAW_BITS], generator, "getrandbits") < 0 ||
        find_patch(&draw_patches[DRAW_STATE], generator, "getstate") < 0 ||
        find_patch(&seed_patch, generator, "seed") < 0 ||
        find_patch(&setstate_patch, generator, "setstate") < 0)
        return -1;
    original_import = PyObject_GetAttrString(builtins, "__import__");
    spare_normal_name = PyUnicode_InternFromString("gauss_next");
    unseeded.references = PyDict_New();
    class_sources = PyDict_New();
    if (PyErr_Occurred() || bytecode_setup() < 0)
        return -1;

    print_patch.entry->ml_meth = _PyCFunction_CAST(patched_print);
    strftime_patch.entry->ml_meth = patched_strftime;
    build_class_patch.entry->ml_meth = _PyCFunction_CAST(patched_build_class);
    seed_patch.entry->ml_meth = _PyCFunction_CAST(patched_seed);
    setstate_patch.entry->ml_meth = patched_setstate;
    /* For the generators that were made before the patches. */
    PyObject *random = PyImport_ImportModule("random");
    return random && PyObject_CallMethod(random, "seed", NULL) ? 0 : -1;
}
