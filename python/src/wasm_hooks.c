/* Values that cross into a plain module, and what it calls back. Callbacks come without the GIL. */
#include "plain.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool keep_reference(ortet_value *out, instance_object *self, PyObject *object) {
    *out = (ortet_value){ORTET_INT, 0, {.integer = (intptr_t)object}};
    if (!self->references)
        self->references = PyDict_New();
    PyObject *handle = self->references ? PyLong_FromLongLong(out->as.integer) : NULL;
    bool kept = handle && PyDict_SetItem(self->references, handle, object) == 0;
    Py_XDECREF(handle);
    return kept;
}

bool wasm_value_from_python(ortet_value *out, instance_object *self, PyObject *object, char type,
                            arena *memory) {
    if (type == 'x' && object != Py_None)
        return keep_reference(out, self, object);
    if (PyLong_CheckExact(object)) {
        int overflow;
        *out = (ortet_value){
            ORTET_INT, 0, {.integer = PyLong_AsLongLongAndOverflow(object, &overflow)}};
        if (!overflow)
            return true;
        if (type == 'I')
            out->as.integer = (int64_t)PyLong_AsUnsignedLongLong(object);
        else if (type == 'f' || type == 'F')
            *out = (ortet_value){ORTET_FLOAT, 0, {.real = PyLong_AsDouble(object)}};
        if (type && strchr("IfF", type) && !PyErr_Occurred())
            return true;
        PyErr_Clear(); /* The library words the refusal. */
    }
    return value_from_python(out, object, "a wasm value", memory);
}

PyObject *wasm_value_to_python(const instance_object *self, const ortet_value *value, char type) {
    PyObject *converted = value_to_python(value);
    if (type != 'x' || !converted || converted == Py_None)
        return converted;
    PyObject *found = self->references ? PyDict_GetItem(self->references, converted) : NULL;
    Py_DECREF(converted);
    return Py_NewRef(found ? found : Py_None);
}

static PyObject *pack_arguments(instance_object *self, const char *types, const ortet_value *args) {
    Py_ssize_t count = (Py_ssize_t)strlen(types);
    PyObject *tuple = PyTuple_New(count + 1);
    for (Py_ssize_t i = 0; tuple && i <= count; i++) {
        PyObject *item = i ? wasm_value_to_python(self, &args[i - 1], types[i - 1])
                           : Py_NewRef((PyObject *)self);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static void unpack_results(ortet_value *results, instance_object *self,
                           const ortet_function *function, PyObject *returned) {
    /* The library reads a v128 once the GIL is gone, and the object may be too. */
    static _Thread_local char vectors[MAX_VALUES][16];
    Py_ssize_t count = (Py_ssize_t)strlen(function->results);
    if (count > 1 && !((PyTuple_Check(returned) || PyList_Check(returned)) &&
                       PySequence_Size(returned) == count)) {
        raise_error("InvalidTypeError",
                    "the import %s.%s must return a tuple of %zd values, not %R", function->module,
                    function->name, count, returned);
        return;
    }
    arena memory = {0};
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = count > 1 ? PySequence_GetItem(returned, i) : Py_NewRef(returned);
        if (item &&
            wasm_value_from_python(&results[i], self, item, function->results[i], &memory) &&
            results[i].type == ORTET_BYTES && results[i].length == sizeof *vectors)
            results[i].as.data = memcpy(vectors[i], results[i].as.data, sizeof *vectors);
        Py_XDECREF(item);
    }
    arena_free(&memory);
}

bool call_import(ortet_value *results, ortet_instance *instance, const ortet_function *function,
                 const ortet_value *args, ortet_error *Py_UNUSED(err), void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    instance_object *self = ortet_instance_user(instance);
    ortet_instance *before = self->instance;
    self->instance = instance;
    PyObject *arguments = pack_arguments(self, function->parameters, args);
    PyObject *returned = arguments ? PyObject_CallObject(user, arguments) : NULL;
    if (returned)
        unpack_results(results, self, function, returned);
    bool failed = exception_keep(&self->raised);
    Py_XDECREF(arguments);
    Py_XDECREF(returned);
    self->instance = before;
    PyGILState_Release(gil);
    return !failed;
}

void pass_output(ortet_stream stream, ortet_span data, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    instance_object *self = user;
    if (!self->raised)
        Py_XDECREF(PyObject_CallFunction(self->held.on_output, "sy#",
                                         stream == ORTET_STDERR ? "stderr" : "stdout", data.data,
                                         (Py_ssize_t)data.length));
    if (exception_keep(&self->raised))
        self->stopping = true;
    PyGILState_Release(gil);
}

/* No other thread gets signals, and a daemon that takes the GIL as Python ends is killed. */
static bool is_main_thread(void) {
#ifdef SYS_gettid
    return syscall(SYS_gettid) == getpid();
#else
    return true;
#endif
}

bool should_stop(void *user) {
    instance_object *self = user;
    if (!self->stopping && is_main_thread()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (PyErr_CheckSignals() < 0 && exception_keep(&self->raised))
            self->stopping = true;
        PyGILState_Release(gil);
    }
    return self->stopping;
}
