/* Lets code await what a call to the host has returned.
 *
 * awaiting.py sees most awaits coming, and makes those calls coroutines. Any other call has
 * had its effect by the time of the `await`, so that must not raise: it gives the answer back. The
 * answer stays a plain value, and only its type's slot knows. */
#include "runtime.h"

/* The latest answers, each as a number made of its address and type, which keeps none alive. An
 * object that is taken for one by mistake only gives itself where `await` would have raised. */
#define REMEMBERED 65536u

static struct {
    uint32_t count;
    uintptr_t marks[REMEMBERED];
} answers;

static uintptr_t mark_of(PyObject *value) {
    return (uintptr_t)value + (uintptr_t)Py_TYPE(value) * 0x9E3779B1u;
}

static bool is_remembered(PyObject *value) {
    uintptr_t mark = mark_of(value);
    for (uint32_t back = 1; back <= Py_MIN(answers.count, REMEMBERED); back++)
        if (answers.marks[(answers.count - back) % REMEMBERED] == mark)
            return true;
    return false;
}

static PyObject *await_answer(PyObject *value) {
    if (is_remembered(value))
        return call_hook("give_at_once", "(O)", value);
    return PyErr_Format(PyExc_TypeError, "object %.100s can't be used in 'await' expression",
                        Py_TYPE(value)->tp_name);
}

static void make_awaitable(PyTypeObject *type) {
    static PyAsyncMethods methods = {.am_await = await_answer};
    if (!type->tp_as_async)
        type->tp_as_async = &methods;
    else if (!type->tp_as_async->am_await)
        type->tp_as_async->am_await = await_answer;
}

PyObject *answers_note(PyObject *value) {
    if (value) {
        make_awaitable(Py_TYPE(value));
        answers.marks[answers.count++ % REMEMBERED] = mark_of(value);
    }
    return value;
}

void answers_setup(void) {
    /* Now, so that a fork's first call does not write to their pages. */
    PyTypeObject *usual[] = {Py_TYPE(Py_None), &PyBool_Type,  &PyLong_Type, &PyFloat_Type,
                             &PyUnicode_Type,  &PyBytes_Type, &PyList_Type, &PyDict_Type};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(usual); i++)
        make_awaitable(usual[i]);
}

static PyObject *note_answer(PyObject *Py_UNUSED(module), PyObject *value) {
    return answers_note(Py_NewRef(value));
}

static PyObject *is_answer(PyObject *Py_UNUSED(module), PyObject *value) {
    PyAsyncMethods *methods = Py_TYPE(value)->tp_as_async;
    return PyBool_FromLong(methods && methods->am_await == await_answer && is_remembered(value));
}

PyMethodDef answer_functions[] = {
    {"note_answer", note_answer, METH_O, "Return the value, which `await` then accepts."},
    {"is_answer", is_answer, METH_O, "Whether a call to the host has returned this value."},
    {0},
};
