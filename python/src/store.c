/* Object stores. Their calls run without the GIL, since they may wait for a disk or for S3. */
#include "binding.h"

#include <stdio.h>

typedef struct store_object {
    PyObject ob_base;
    ortet_store *store;
    heritage held; /* as its store, the Served or the store that this is a grant of */
} store_object;

ortet_store *store_of(PyObject *object) {
    store_object *self = object_as(object, &store_class);
    return self ? self->store : NULL;
}

static int store_traverse(PyObject *object, visitproc visit, void *arg) {
    return heritage_visit(&((store_object *)object)->held, object, visit, arg);
}

static void store_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    ortet_store_free(store_of(object));
    heritage_release(&((store_object *)object)->held);
    object_free(object);
}

/* ---- A store that Python serves: `user` is an ortet._store.Served. */

/* Releases the reply and the GIL. False if there was an exception, which `err` then describes. */
static bool conclude(PyObject *reply, PyGILState_STATE gil, ortet_error *err) {
    Py_XDECREF(reply);
    PyObject *error = exception_take();
    if (error) {
        PyObject *name = PyObject_GetAttrString((PyObject *)Py_TYPE(error), "__name__");
        PyObject *text = name ? PyUnicode_FromFormat("%S: %.400S", name, error) : NULL;
        const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
        (void)snprintf(err->message, sizeof err->message, "%s", message ? message : "");
        PyErr_Clear();
        /* It cannot pass through the library, so it is raised again after. */
        if (PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt))
            PyErr_SetInterrupt();
        Py_XDECREF(name);
        Py_XDECREF(text);
        Py_DECREF(error);
    }
    PyGILState_Release(gil);
    return !error;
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
    give_names(reply, "a store's key", each, sink);
    return conclude(reply, gil, err);
}

/* ---- Making them. */

static METHOD(store_served) {
    PyObject *served = read_object(in);
    ortet_store_source source = {sizeof source, served_get, served_put,    served_list,
                                 NULL,          served,     served_put_if, served_remove};
    store_object *made = object_new(&store_class);
    if (!made)
        return NULL;
    made->held.store = Py_NewRef(served);
    return object_or_raise(made, ortet_store_new(&made->store, &source, err), err);
}

static METHOD(store_memory) {
    uint64_t capacity = read_number(in);
    store_object *made = object_new(&store_class);
    return made ? object_or_raise(made, ortet_store_new_memory(&made->store, capacity, err), err)
                : NULL;
}

static METHOD(store_folder) {
    const char *path = read_path(in, "path");
    store_object *made = object_new(&store_class);
    return made ? object_or_raise(made, ortet_store_new_folder(&made->store, path, err), err)
                : NULL;
}

static METHOD(store_s3) {
    ortet_s3_options options = {.size = sizeof options};
    options.url = read_name(in, "an S3 store's url");
    options.region = read_optional_name(in, "an S3 store's region");
    options.access_key = read_optional_name(in, "an S3 store's access_key");
    options.secret_key = read_optional_name(in, "an S3 store's secret_key");
    options.session_token = read_optional_name(in, "an S3 store's session_token");
    options.ca_file = read_optional_path(in, "an S3 store's ca_file");
    options.profile = read_optional_name(in, "an S3 store's profile");
    options.endpoint = read_optional_name(in, "an S3 store's endpoint");
    options.metadata_url = read_optional_name(in, "an S3 store's metadata_url");
    options.timeout = read_timeout(in);
    options.attempts = (uint32_t)read_number(in);
    options.page_size = (uint32_t)read_number(in);
    store_object *made = object_new(&store_class);
    return made ? object_or_raise(made, ortet_store_new_s3(&made->store, &options, err), err)
                : NULL;
}

static METHOD(store_grant) {
    const ortet_value *read = read_value(in, "read");
    const ortet_value *write = read_value(in, "write");
    store_object *made = object_new(&store_class);
    if (!made)
        return NULL;
    made->held.store = Py_NewRef(object);
    ortet_status status = ortet_store_grant(&made->store, store_of(object), read, write, err);
    return object_or_raise(made, status, err);
}

/* ---- Using them. */

static PyObject *store_endpoint(PyObject *object, PyObject *Py_UNUSED(args)) {
    return Py_BuildValue("z", ortet_store_endpoint(store_of(object)));
}

static METHOD(store_get) {
    const char *key = read_name(in, "the key");
    if (!key)
        return NULL;
    ortet_buffer data;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_store_get(&data, store_of(object), key, err);
    gil_take(thread);
    return status == ORTET_OK && !data.data ? Py_NewRef(Py_None) : bytes_take(status, &data, err);
}

static METHOD(store_put) {
    const char *key = read_name(in, "the key");
    ortet_span data = read_span(in, "the data");
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_store_put(store_of(object), key, data, err);
    gil_take(thread);
    return none_or_raise(status, err);
}

static METHOD(store_put_if) {
    const char *key = read_name(in, "the key");
    ortet_span data = read_span(in, "the data");
    ortet_span old = read_optional_span(in, "the expected value");
    if (PyErr_Occurred())
        return NULL;
    bool stored;
    PyThreadState *thread = gil_release();
    ortet_status status =
        ortet_store_put_if(&stored, store_of(object), key, data, old.data ? &old : NULL, err);
    gil_take(thread);
    return status == ORTET_OK ? PyBool_FromLong(stored) : raise_status(err);
}

static METHOD(store_delete) {
    const char *key = read_name(in, "the key");
    if (!key)
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_store_delete(store_of(object), key, err);
    gil_take(thread);
    return none_or_raise(status, err);
}

static METHOD(store_list) {
    const char *prefix = read_name(in, "the prefix");
    if (!prefix)
        return NULL;
    ortet_value *keys;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_store_list(&keys, store_of(object), prefix, err);
    gil_take(thread);
    return value_take(status, &keys, err);
}

static PyMethodDef store_methods[] = {
    {"memory", store_memory, METH_VARARGS | METH_STATIC, NULL},
    {"folder", store_folder, METH_VARARGS | METH_STATIC, NULL},
    {"s3", store_s3, METH_VARARGS | METH_STATIC, NULL},
    {"served", store_served, METH_VARARGS | METH_STATIC, NULL},
    {"grant", store_grant, METH_VARARGS, NULL},
    {"endpoint", store_endpoint, METH_NOARGS, NULL},
    {"get", store_get, METH_VARARGS, NULL},
    {"put", store_put, METH_VARARGS, NULL},
    {"put_if", store_put_if, METH_VARARGS, NULL},
    {"delete", store_delete, METH_VARARGS, NULL},
    {"list", store_list, METH_VARARGS, NULL},
    {0},
};

object_class store_class = {"ortet._core.Store", sizeof(store_object), store_dealloc, store_methods,
                            .traverse = store_traverse};
