/* An extension module with state of its own, and with what a loader can get wrong. */
#include <Python.h>

#include <dlfcn.h>
#include <setjmp.h>
#include <sys/stat.h>

int helper_twice(int number); /* in libhelper.so */
int no_such_function(int number);
extern int no_such_datum __attribute__((weak));

static long count = 40, constructed;
static long *counted = &count; /* is relocated */

__attribute__((constructor)) static void construct(void) {
    constructed = getpid() > 0;
}

/* It lacks the second parameter. */
static PyObject *next(PyObject *Py_UNUSED(module)) {
    return PyLong_FromLong(*counted += constructed);
}

static PyObject *twice(PyObject *Py_UNUSED(module), PyObject *number) {
    return PyLong_FromLong(helper_twice(PyLong_AsLong(number)) + (&no_such_datum != NULL));
}

static PyObject *absent(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(no_such_function(1));
}

static PyObject *spin(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    for (volatile long *each = &count;;)
        ++*each;
}

static __attribute__((noinline)) void leap(jmp_buf *back, int value) {
    longjmp(*back, value);
}

static PyObject *jump(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    jmp_buf back;
    int value = setjmp(back);
    if (value < 3)
        leap(&back, value + 1);
    return PyLong_FromLong(value);
}

static PyObject *size_of(PyObject *Py_UNUSED(module), PyObject *path) {
    struct stat info;
    if (stat(PyUnicode_AsUTF8(path), &info))
        return PyLong_FromLong(errno == ENOENT ? -1 : -2);
    return PyLong_FromLongLong(info.st_size);
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path, *name;
    if (!PyArg_ParseTuple(arguments, "ss", &path, &name))
        return NULL;
    void *library = dlopen(path, RTLD_NOW), *function = library ? dlsym(library, name) : NULL;
    if (!function)
        return PyErr_Format(PyExc_OSError, "%s", dlerror());
    return PyLong_FromLong(((int (*)(void))function)());
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLong(Py_Version >> 16);
}

static PyMethodDef functions[] = {{"next", (PyCFunction)(void (*)(void))next, METH_NOARGS, NULL},
                                  {"twice", twice, METH_O, NULL},
                                  {"absent", absent, METH_NOARGS, NULL},
                                  {"spin", spin, METH_NOARGS, NULL},
                                  {"jump", jump, METH_NOARGS, NULL},
                                  {"size_of", size_of, METH_O, NULL},
                                  {"call", call, METH_VARARGS, NULL},
                                  {"version", version, METH_NOARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counter", NULL, -1, functions};

PyMODINIT_FUNC PyInit_counter(void) {
    return PyModule_Create(&definition);
}
