#include "binding.h"

#include <stdarg.h>
#include <string.h>

PyTypeObject *files_type, *grants_type, *replay_type, *result_type, *run_type, *runtime_type,
    *sandbox_type, *snapshot_type;

static PyObject *errors_module;

PyObject *raise_error(const char *name, const char *format, ...) {
    PyObject *type = PyObject_GetAttrString(errors_module, name);
    if (type) {
        va_list arguments;
        va_start(arguments, format);
        PyErr_FormatV(type, format, arguments);
        va_end(arguments);
        Py_DECREF(type);
    }
    return NULL;
}

PyObject *raise_status(const ortet_error *err) {
    PyObject *error =
        PyObject_CallMethod(errors_module, "from_status", "siN", ortet_status_name(err->status),
                            err->os_error, text_to_python(ortet_text(err->message)));
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

void *object_new(PyTypeObject *type) {
    return PyType_GenericAlloc(type, 0);
}

void *object_or_raise(void *object, ortet_status status, const ortet_error *err) {
    if (status == ORTET_OK)
        return object;
    Py_DECREF(object);
    return raise_status(err);
}

void object_free(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

bool add_type(PyTypeObject **out, PyObject *module, PyType_Spec *spec) {
    *out = (PyTypeObject *)PyType_FromSpec(spec);
    return *out && PyModule_AddType(module, *out) == 0;
}

static PyMethodDef functions[] = {
    {"add_wasm_types", module_add_wasm_types, METH_NOARGS, NULL},
    {"fork_each", module_fork_each, METH_VARARGS, NULL},
    {"inspect", module_inspect, METH_VARARGS, NULL},
    {"parse_duration", module_parse_duration, METH_VARARGS, NULL},
    {"parse_size", module_parse_size, METH_VARARGS, NULL},
    {"parse_mount", module_parse_mount, METH_VARARGS, NULL},
    {"picture_type", module_picture_type, METH_VARARGS, NULL},
    {"shorten", module_shorten, METH_VARARGS, NULL},
    {"parse_json", module_parse_json, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ortet._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    if (strcmp(ortet_version(), ORTET_VERSION) != 0)
        return PyErr_Format(PyExc_ImportError, "ortet %s cannot use the loaded libortet %s",
                            ORTET_VERSION, ortet_version());
    errors_module = PyImport_ImportModule("ortet._errors");
    PyObject *module = errors_module ? PyModule_Create(&definition) : NULL;
    if (module && add_type(&files_type, module, &files_spec) &&
        add_type(&grants_type, module, &grants_spec) &&
        add_type(&replay_type, module, &replay_spec) &&
        add_type(&result_type, module, &result_spec) && add_type(&run_type, module, &run_spec) &&
        add_type(&runtime_type, module, &runtime_spec) &&
        add_type(&sandbox_type, module, &sandbox_spec) &&
        add_type(&snapshot_type, module, &snapshot_spec) && add_event_types(module) &&
        PyModule_AddStringConstant(module, "version", ORTET_VERSION) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
