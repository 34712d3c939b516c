/* An extension module that uses what 3.14 has added, as a wheel would. */
#include <Python.h>

enum { SLOT_VECTORCALL = 82, SLOT_TOKEN };
int PyType_GetBaseByToken(PyTypeObject *type, void *token, PyTypeObject **result);

static PyObject *construct(PyObject *Py_UNUSED(type), PyObject *const *Py_UNUSED(arguments),
                           size_t count, PyObject *Py_UNUSED(names)) {
    return PyLong_FromSsize_t(PyVectorcall_NARGS(count));
}

static PyType_Slot slots[] = {{SLOT_VECTORCALL, (void *)construct}, {SLOT_TOKEN, NULL}, {0}};
static PyType_Spec spec = {"slots.Base", sizeof(PyObject), 0, Py_TPFLAGS_BASETYPE, slots};

static PyObject *base_of(PyObject *Py_UNUSED(module), PyObject *type) {
    PyTypeObject *found = NULL;
    int status = PyType_GetBaseByToken((PyTypeObject *)type, &spec, &found);
    return status ? (PyObject *)found : Py_None;
}

static PyMethodDef functions[] = {{"base_of", base_of, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "slots", NULL, -1, functions};

PyMODINIT_FUNC PyInit_slots(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_Add(module, "Base", PyType_FromSpec(&spec)) ||
                   PyModule_AddIntConstant(module, "version", (long)(Py_Version >> 16))))
        Py_CLEAR(module);
    return module;
}
