/* The call on which the module `resource` is built. */
#include "runtime.h"

#include "../../limit_abi.h"

static PyObject *swap_limit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid, resource;
    ortet_rlimit to, old;
    if (!PyArg_ParseTuple(arguments, "ii|(KK)", &pid, &resource, &to.soft, &to.hard))
        return NULL;
    bool sets = PyTuple_GET_SIZE(arguments) > 2;
    if (sets)
        signals_expect(); /* so that SIGXFSZ is ignored */
    int32_t result = ortet_rlimit_swap(pid, (uint32_t)resource, sets ? &to : NULL, &old);
    return result < 0 ? command_result(result) : Py_BuildValue("LL", old.soft, old.hard);
}

PyMethodDef rlimit_functions[] = {
    {"swap_limit", swap_limit, METH_VARARGS, "(pid, resource[, (soft, hard)]): the old pair."},
    {0},
};
