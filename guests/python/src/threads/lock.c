/* The part of threading's locks that never waits. It is in C so that a stop cannot strike halfway
 * through taking or releasing one, and leave it held for every later run. */
#include "../runtime.h"

#include <stddef.h>

typedef struct lock {
    PyObject ob_base;
    PyObject *holder;  /* a fiber, or NULL */
    PyObject *waiters; /* a list of fibers */
    int depth;
    bool reentrant;
} lock;

static int lock_init(PyObject *object, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    int reentrant = 0;
    if (!PyArg_ParseTuple(arguments, "|p", &reentrant))
        return -1;
    ((lock *)object)->reentrant = reentrant;
    return 0;
}

static PyObject *lock_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                          PyObject *Py_UNUSED(keywords)) {
    lock *self = (lock *)type->tp_alloc(type, 0);
    if (self && !(self->waiters = PyList_New(0)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void drop_holder(lock *self) {
    if (self->holder)
        fiber_count_hold(self->holder, -1);
    Py_CLEAR(self->holder);
}

static void lock_dealloc(PyObject *object) {
    drop_holder((lock *)object);
    Py_XDECREF(((lock *)object)->waiters);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *lock_take(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    lock *self = (lock *)object;
    PyObject *me = fiber_current();
    if (self->holder && !(self->reentrant && self->holder == me))
        Py_RETURN_FALSE;
    if (!self->holder) {
        self->holder = Py_NewRef(me);
        fiber_count_hold(me, 1);
    }
    self->depth++;
    Py_RETURN_TRUE;
}

static PyObject *lock_enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    while (lock_take(self, NULL) == Py_False)
        if (!PyObject_CallMethod(self, "_wait", NULL)) /* it returns a bool */
            return NULL;
    Py_RETURN_TRUE;
}

static PyObject *lock_release(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    lock *self = (lock *)object;
    if (self->reentrant && self->holder != fiber_current())
        return PyErr_Format(PyExc_RuntimeError, "cannot release un-acquired lock");
    if (!self->holder)
        return PyErr_Format(PyExc_RuntimeError, "release unlocked lock");
    if (--self->depth > 0)
        Py_RETURN_NONE;
    self->depth = 0;
    drop_holder(self);
    if (PyList_GET_SIZE(self->waiters) == 0)
        Py_RETURN_NONE;
    stop_hold(true);
    PyObject *result = PyObject_CallMethod(object, "_wake_waiters", NULL);
    stop_hold(false);
    return result;
}

static PyObject *lock_exit(PyObject *self, PyObject *const *Py_UNUSED(arguments),
                           Py_ssize_t Py_UNUSED(count)) {
    return lock_release(self, NULL);
}

static PyObject *lock_reset(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ((lock *)self)->depth = 0;
    drop_holder((lock *)self);
    Py_RETURN_NONE;
}

static PyMethodDef lock_methods[] = {
    {"_reset", lock_reset, METH_NOARGS, "Make it free, whoever holds it."},
    {"_take", lock_take, METH_NOARGS, "Acquire the lock if that needs no wait."},
    {"release", lock_release, METH_NOARGS, "Release the lock."},
    {"__enter__", lock_enter, METH_NOARGS, NULL},
    {"__exit__", _PyCFunction_CAST(lock_exit), METH_FASTCALL, NULL},
    {0},
};

static PyMemberDef lock_members[] = {
    {"_holder", _Py_T_OBJECT, offsetof(lock, holder), Py_READONLY, NULL},
    {"_waiters", Py_T_OBJECT_EX, offsetof(lock, waiters), Py_READONLY, NULL},
    {"_depth", Py_T_INT, offsetof(lock, depth), 0, NULL},
    {0},
};

PyTypeObject lock_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ortet.Lock",
    .tp_doc = "Lock(reentrant=False). A subclass supplies _wait() and _wake_waiters().",
    .tp_basicsize = sizeof(lock),
    .tp_dealloc = lock_dealloc,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = lock_methods,
    .tp_members = lock_members,
    .tp_init = lock_init,
    .tp_new = lock_new,
};
