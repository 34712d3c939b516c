/* The built-in module `_ortet`: what _ortetlib needs of the runtime. Not for users' code. */
#include "runtime.h"

static PyObject *tidy_later(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    guest.needs_tidying = true;
    Py_RETURN_NONE;
}

static PyObject *is_stopped(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong((long)guest.stopped);
}

static PyObject *raise_stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return stop_raise();
}

static PyObject *ask_for_rollback(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    stop_ask_for_rollback();
    Py_RETURN_NONE;
}

static PyObject *run_number(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLong(guest.runs);
}

/* Libraries' types that are written in C refuse a plain assignment. */
static PyObject *set_type_attribute(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyObject *name, *value;
    if (!PyArg_ParseTuple(arguments, "O!UO", &PyType_Type, &type, &name, &value))
        return NULL;
    unsigned long immutable = type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE;
    type->tp_flags ^= immutable;
    int status = PyObject_SetAttr((PyObject *)type, name, value);
    type->tp_flags |= immutable;
    type->tp_vectorcall = NULL; /* it would go around a new __init__ */
    return status < 0 ? NULL : Py_None;
}

static PyMethodDef functions[] = {
    {"tidy_later", tidy_later, METH_NOARGS, "Have the hooks for the end of this run called."},
    {"is_stopped", is_stopped, METH_NOARGS, "Whether the host has told this run to stop."},
    {"raise_stop", raise_stop, METH_NOARGS, "Raise KeyboardInterrupt for the stop."},
    {"ask_for_rollback", ask_for_rollback, METH_NOARGS, "Have the stopped run undone."},
    {"run_number", run_number, METH_NOARGS, "The number of the run in progress."},
    {"set_type_attribute", set_type_attribute, METH_VARARGS, "setattr() for a type written in C."},
    {0},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_ortet",
    .m_size = -1,
    .m_methods = functions,
};

PyObject *PyInit__ortet(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddFunctions(module, source_functions) < 0 ||
         PyModule_AddFunctions(module, fiber_functions) < 0 ||
         PyModule_AddFunctions(module, preempt_functions) < 0 ||
         PyModule_AddFunctions(module, signal_functions) < 0 ||
         PyModule_AddFunctions(module, idle_functions) < 0 ||
         PyModule_AddFunctions(module, background_functions) < 0 ||
         PyModule_AddFunctions(module, call_functions) < 0 ||
         PyModule_AddFunctions(module, codec_functions) < 0 ||
         PyModule_AddFunctions(module, answer_functions) < 0 ||
         PyModule_AddFunctions(module, command_functions) < 0 ||
         PyModule_AddFunctions(module, fork_functions) < 0 ||
         PyModule_AddFunctions(module, library_functions) < 0 ||
         PyModule_AddFunctions(module, patch_functions) < 0 ||
         PyModule_AddFunctions(module, machine_functions) < 0 ||
         PyModule_AddFunctions(module, scrypt_functions) < 0 ||
         PyModule_AddFunctions(module, sha2_functions) < 0 ||
         PyModule_AddType(module, &source_type) < 0 || PyModule_AddType(module, &fiber_type) < 0 ||
         PyModule_AddType(module, &lock_type) < 0 || PyModule_AddType(module, &tool_type) < 0))
        Py_CLEAR(module);
    return module;
}
