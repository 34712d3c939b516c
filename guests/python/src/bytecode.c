/* It is in C so that it leaves no frame in the traceback of an import. */
#include "bytecode.h"

#include "../../bytecode_abi.h"
#include "internal/pycore_interp.h"
#include "marshal.h"

/* A shorter source is compiled in less time than the host takes over a miss. */
enum { LEAST_SOURCE = 512 };

static PyObject *compile_here, *fix_file_name;

/* None if the host has no code for it. */
static PyObject *ask_host(PyObject *source, PyObject *path) {
    uint32_t length = ortet_bytecode(PyBytes_AS_STRING(source), (uint32_t)PyBytes_GET_SIZE(source));
    if (!length)
        Py_RETURN_NONE;
    char *marshalled = PyMem_Malloc(length);
    if (!marshalled)
        return PyErr_NoMemory();
    ortet_take(marshalled, length);
    PyObject *code = PyMarshal_ReadObjectFromString(marshalled, (Py_ssize_t)length);
    PyMem_Free(marshalled);
    if (code && !PyObject_CallFunctionObjArgs(fix_file_name, code, path, NULL))
        Py_CLEAR(code);
    return code;
}

/* SourceFileLoader.source_to_code(self, data, path, *, _optimize=-1). */
static PyObject *source_to_code(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                Py_ssize_t count, PyObject *names) {
    bool is_plain = count == 3 && !names && PyBytes_CheckExact(arguments[1]) &&
                    PyUnicode_CheckExact(arguments[2]) &&
                    !PyInterpreterState_Get()->config.optimization_level;
    PyObject *code = is_plain && PyBytes_GET_SIZE(arguments[1]) >= LEAST_SOURCE
                         ? ask_host(arguments[1], arguments[2])
                         : Py_None;
    return code == Py_None ? PyObject_Vectorcall(compile_here, arguments, (size_t)count, names)
                           : code;
}

/* What the host runs in a new sandbox. The importer must itself meet an error or a warning, so for
 * either the answer is empty. */
static PyObject *marshal_source(PyObject *Py_UNUSED(module), PyObject *source) {
    PyObject *warnings = PyImport_ImportModule("warnings");
    if (!warnings || !PyObject_CallMethod(warnings, "simplefilter", "s", "error"))
        return NULL;
    PyObject *compile = PyDict_GetItemString(PyEval_GetBuiltins(), "compile");
    PyObject *code = PyObject_CallFunction(compile, "Ossii", source, "", "exec", 0, 1);
    if (code)
        return PyMarshal_WriteObjectToString(code, Py_MARSHAL_VERSION);
    if (!PyErr_ExceptionMatches(PyExc_SyntaxError))
        return NULL;
    PyErr_Clear();
    return PyBytes_FromString("");
}

int bytecode_setup(void) {
    static PyMethodDef method = {"source_to_code", _PyCFunction_CAST(source_to_code),
                                 METH_FASTCALL | METH_KEYWORDS,
                                 "Return the code object compiled from source."};
    static PyMethodDef functions[] = {
        {"marshal_source", marshal_source, METH_O, "For the host: a module's code, as bytes."},
        {0}};
    PyObject *loader = _PyImport_GetModuleAttrString("importlib.machinery", "SourceFileLoader");
    PyObject *module = loader ? PyImport_ImportModule("_ortet") : NULL;
    if (!module || PyModule_AddFunctions(module, functions) < 0 ||
        !(compile_here = PyObject_GetAttrString(loader, method.ml_name)) ||
        !(fix_file_name = _PyImport_GetModuleAttrString("_imp", "_fix_co_filename")))
        return -1;
    PyObject *function = PyCFunction_New(&method, NULL);
    PyObject *bound = function ? PyInstanceMethod_New(function) : NULL;
    return bound ? PyObject_SetAttrString(loader, method.ml_name, bound) : -1;
}
