#include "binding.h"

#include <stdarg.h>
#include <string.h>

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

PyObject *exception_take(void) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (!type)
        return NULL;
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        (void)PyException_SetTraceback(error, traceback);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return error;
}

bool exception_keep(PyObject **first) {
    PyObject *error = exception_take();
    if (*first)
        Py_XDECREF(error);
    else
        *first = error;
    return error != NULL;
}

PyObject *exception_raise(PyObject **first) {
    PyErr_Restore(PyObject_Type(*first), *first, PyException_GetTraceback(*first));
    *first = NULL;
    return NULL;
}

void *object_new(const object_class *kind) {
    return PyErr_Occurred() ? NULL : PyType_GenericAlloc(kind->type, 0);
}

PyObject *object_or_raise(void *object, ortet_status status, const ortet_error *err) {
    if (status == ORTET_OK)
        return object;
    Py_DECREF(object);
    return raise_status(err);
}

void object_free(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    (PyType_IS_GC(type) ? PyObject_GC_Del : PyObject_Free)(object);
    Py_DECREF(type);
}

void *object_as(PyObject *object, const object_class *kind) {
    return Py_IS_TYPE(object, kind->type) ? object : NULL;
}

static bool add_class(PyObject *module, object_class *kind) {
    PyType_Slot wanted[] = {
        {Py_tp_dealloc, kind->dealloc},   {Py_tp_methods, kind->methods},
        {Py_tp_getset, kind->fields},     {Py_tp_traverse, kind->traverse},
        {Py_tp_finalize, kind->finalize}, {Py_tp_base, kind->has_files ? files_class.type : NULL}};
    enum { WANTED = sizeof wanted / sizeof *wanted };
    PyType_Slot slots[WANTED + 1] = {0}, *next = slots;
    for (size_t i = 0; i < WANTED; i++)
        if (wanted[i].pfunc)
            *next++ = wanted[i];
    unsigned flags = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION |
                     (kind->traverse ? Py_TPFLAGS_HAVE_GC : 0) |
                     (kind == &files_class ? Py_TPFLAGS_BASETYPE : 0);
    kind->type =
        (PyTypeObject *)PyType_FromSpec(&(PyType_Spec){kind->name, kind->size, 0, flags, slots});
    return kind->type && PyModule_AddType(module, kind->type) == 0;
}

static bool add_classes(PyObject *module) {
    static object_class *const classes[] = {&files_class,
                                            &grants_class,
                                            &instance_class,
                                            &instance_snapshot_class,
                                            &module_class,
                                            &replay_class,
                                            &result_class,
                                            &run_class,
                                            &runtime_class,
                                            &sandbox_class,
                                            &snapshot_class,
                                            &store_class,
                                            NULL};
    for (object_class *const *kind = classes; *kind; kind++)
        if (!add_class(module, *kind))
            return false;
    return true;
}

static PyMethodDef functions[] = {
    {"fork_each", core_fork_each, METH_VARARGS, NULL},
    {"inspect", core_inspect, METH_VARARGS, NULL},
    {"new_grants", core_new_grants, METH_VARARGS, NULL},
    {"new_instance", core_new_instance, METH_NOARGS, NULL},
    {"new_runtime", core_new_runtime, METH_VARARGS, NULL},
    {"parse_duration", core_parse_duration, METH_VARARGS, NULL},
    {"parse_json", core_parse_json, METH_VARARGS, NULL},
    {"parse_mount", core_parse_mount, METH_VARARGS, NULL},
    {"parse_size", core_parse_size, METH_VARARGS, NULL},
    {"picture_type", core_picture_type, METH_VARARGS, NULL},
    {"shorten", core_shorten, METH_VARARGS, NULL},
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
    if (module && add_classes(module) && add_event_types(module) &&
        PyModule_AddStringConstant(module, "version", ORTET_VERSION) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
