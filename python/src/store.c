/* Object stores. Their calls run without the GIL, since they may wait for a disk or for S3. */
#include "plain.h"

#include <stdio.h>

typedef struct store_object {
    PyObject ob_base;
    ortet_store *store;
} store_object;

ortet_store *store_of(PyObject *object) {
    return Py_TYPE(object) == store_type ? ((store_object *)object)->store : NULL;
}

/* Takes `store`, which is NULL if making it failed with `err`. */
static PyObject *store_wrap(ortet_store *store, const ortet_error *err) {
    if (!store)
        return raise_status(err);
    store_object *self = object_new(store_type);
    if (self)
        self->store = store;
    else
        ortet_store_free(store);
    return (PyObject *)self;
}

static void store_dealloc(PyObject *object) {
    ortet_store_free(store_of(object));
    object_free(object);
}

/* ---- A store that Python serves: `user` is an ortet._store.Served. */

/* Releases the reply and the GIL. False if there was an exception, which `err` then describes. */
static bool conclude(PyObject *reply, PyGILState_STATE gil, ortet_error *err) {
    PyObject *type, *value, *traceback;
    Py_XDECREF(reply);
    PyErr_Fetch(&type, &value, &traceback);
    bool failed = type != NULL;
    if (failed) {
        PyErr_NormalizeException(&type, &value, &traceback);
        PyObject *name = PyObject_GetAttrString(type, "__name__");
        PyObject *text = name ? PyUnicode_FromFormat("%S: %.400S", name, value) : NULL;
        const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
        (void)snprintf(err->message, sizeof err->message, "%s", message ? message : "");
        PyErr_Clear();
        /* It cannot pass through the library, so it is raised again after. */
        if (PyErr_GivenExceptionMatches(type, PyExc_KeyboardInterrupt))
            PyErr_SetInterrupt();
        PyObject *owned[] = {name, text, type, value, traceback};
        for (size_t i = 0; i < sizeof owned / sizeof(PyObject *); i++)
            Py_XDECREF(owned[i]);
    }
    PyGILState_Release(gil);
    return !failed;
}

static bool served_get(const char *key, ortet_bytes_fn *give, void *sink, ortet_error *err,
                       void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = PyObject_CallMethod(user, "get", "s", key);
    give_bytes(reply, "a store's value", give, sink);
    return conclude(reply, gil, err);
}

static bool served_put(const char *key, ortet_span value, ortet_error *err, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    return conclude(
        PyObject_CallMethod(user, "put", "sy#", key, value.data, (Py_ssize_t)value.length), gil,
        err);
}

static bool served_put_if(bool *stored, const char *key, ortet_span value,
                          const ortet_span *expected, ortet_error *err, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    ortet_span old = expected ? *expected : (ortet_span){0};
    PyObject *reply =
        PyObject_CallMethod(user, "put_if", "sy#y#", key, value.data, (Py_ssize_t)value.length,
                            old.data, (Py_ssize_t)old.length);
    *stored = reply == Py_True;
    return conclude(reply, gil, err);
}

static bool served_remove(const char *key, ortet_error *err, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    return conclude(PyObject_CallMethod(user, "delete", "s", key), gil, err);
}

static bool served_list(const char *prefix, ortet_name_fn *each, void *sink, ortet_error *err,
                        void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = PyObject_CallMethod(user, "list", "s", prefix);
    if (reply)
        give_names(reply, "a store's key", each, sink);
    return conclude(reply, gil, err);
}

static void served_release(void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF((PyObject *)user);
    PyGILState_Release(gil);
}

/* ---- Making them. */

static PyObject *store_served(PyObject *Py_UNUSED(type), PyObject *served) {
    ortet_store_source source = {sizeof source,  served_get, served_put,    served_list,
                                 served_release, served,     served_put_if, served_remove};
    ortet_store *store;
    ortet_error err;
    if (ortet_store_new(&store, &source, &err) == ORTET_OK)
        Py_INCREF(served);
    return store_wrap(store, &err);
}

static PyObject *store_memory(PyObject *Py_UNUSED(type), PyObject *args) {
    unsigned long long capacity;
    if (!PyArg_ParseTuple(args, "K", &capacity))
        return NULL;
    ortet_store *store;
    ortet_error err;
    ortet_store_new_memory(&store, capacity, &err);
    return store_wrap(store, &err);
}

static PyObject *store_folder(PyObject *Py_UNUSED(type), PyObject *folder) {
    arena memory = {0};
    const char *path;
    PyObject *made = NULL;
    if (path_from_python(&path, folder, "path", &memory)) {
        ortet_store *store;
        ortet_error err;
        ortet_store_new_folder(&store, path, &err);
        made = store_wrap(store, &err);
    }
    arena_free(&memory);
    return made;
}

static PyObject *store_s3(PyObject *Py_UNUSED(type), PyObject *args) {
    ortet_s3_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(args, "szzzzzzzzdII", &options.url, &options.region, &options.access_key,
                          &options.secret_key, &options.session_token, &options.ca_file,
                          &options.profile, &options.endpoint, &options.metadata_url,
                          &options.timeout, &options.attempts, &options.page_size))
        return NULL;
    ortet_store *store;
    ortet_error err;
    ortet_store_new_s3(&store, &options, &err);
    return store_wrap(store, &err);
}

static PyObject *store_grant(PyObject *object, PyObject *args) {
    PyObject *read, *write, *made = NULL;
    ortet_value prefixes[2];
    arena memory = {0};
    if (PyArg_ParseTuple(args, "OO", &read, &write) &&
        value_from_python(&prefixes[0], read, "read", &memory) &&
        value_from_python(&prefixes[1], write, "write", &memory)) {
        ortet_store *store;
        ortet_error err;
        ortet_store_grant(&store, store_of(object), &prefixes[0], &prefixes[1], &err);
        made = store_wrap(store, &err);
    }
    arena_free(&memory);
    return made;
}

/* ---- Using them. */

static PyObject *store_endpoint(PyObject *object, PyObject *Py_UNUSED(args)) {
    return Py_BuildValue("z", ortet_store_endpoint(store_of(object)));
}

static PyObject *store_get(PyObject *object, PyObject *name) {
    arena memory = {0};
    const char *key;
    PyObject *value = NULL;
    if (name_from_python(&key, name, "the key", &memory)) {
        ortet_buffer data;
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_store_get(&data, store_of(object), key, &err);
        gil_take(thread);
        value =
            status ? raise_status(&err) : Py_BuildValue("y#", data.data, (Py_ssize_t)data.length);
        ortet_buffer_free(&data);
    }
    arena_free(&memory);
    return value;
}

static PyObject *store_put(PyObject *object, PyObject *args) {
    PyObject *name, *contents, *none = NULL;
    arena memory = {0};
    const char *key;
    ortet_span data;
    if (PyArg_ParseTuple(args, "OO", &name, &contents) &&
        name_from_python(&key, name, "the key", &memory) &&
        span_from_python(&data, contents, "the data", &memory)) {
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_store_put(store_of(object), key, data, &err);
        gil_take(thread);
        none = none_or_raise(status, &err);
    }
    arena_free(&memory);
    return none;
}

static PyObject *store_put_if(PyObject *object, PyObject *args) {
    PyObject *name, *contents, *old, *answer = NULL;
    arena memory = {0};
    const char *key;
    ortet_span data, expected;
    if (PyArg_ParseTuple(args, "OOO", &name, &contents, &old) &&
        name_from_python(&key, name, "the key", &memory) &&
        span_from_python(&data, contents, "the data", &memory) &&
        (old == Py_None || span_from_python(&expected, old, "the expected value", &memory))) {
        bool stored;
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_store_put_if(&stored, store_of(object), key, data,
                                                 old == Py_None ? NULL : &expected, &err);
        gil_take(thread);
        answer = status ? raise_status(&err) : PyBool_FromLong(stored);
    }
    arena_free(&memory);
    return answer;
}

static PyObject *store_delete(PyObject *object, PyObject *name) {
    arena memory = {0};
    const char *key;
    PyObject *none = NULL;
    if (name_from_python(&key, name, "the key", &memory)) {
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_store_delete(store_of(object), key, &err);
        gil_take(thread);
        none = none_or_raise(status, &err);
    }
    arena_free(&memory);
    return none;
}

static PyObject *store_list(PyObject *object, PyObject *name) {
    arena memory = {0};
    const char *prefix;
    PyObject *list = NULL;
    if (name_from_python(&prefix, name, "the prefix", &memory)) {
        ortet_value *keys;
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_store_list(&keys, store_of(object), prefix, &err);
        gil_take(thread);
        list = value_take(status, &keys, &err);
    }
    arena_free(&memory);
    return list;
}

static PyMethodDef store_methods[] = {
    {"memory", store_memory, METH_VARARGS | METH_STATIC, NULL},
    {"folder", store_folder, METH_O | METH_STATIC, NULL},
    {"s3", store_s3, METH_VARARGS | METH_STATIC, NULL},
    {"served", store_served, METH_O | METH_STATIC, NULL},
    {"grant", store_grant, METH_VARARGS, NULL},
    {"endpoint", store_endpoint, METH_NOARGS, NULL},
    {"get", store_get, METH_O, NULL},
    {"put", store_put, METH_VARARGS, NULL},
    {"put_if", store_put_if, METH_VARARGS, NULL},
    {"delete", store_delete, METH_O, NULL},
    {"list", store_list, METH_O, NULL},
    {0},
};

static PyType_Slot store_slots[] = {
    {Py_tp_dealloc, store_dealloc},
    {Py_tp_methods, store_methods},
    {0},
};

PyType_Spec store_spec = {"ortet._core.Store", sizeof(store_object), 0, INTERNAL_TYPE, store_slots};
