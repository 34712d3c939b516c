/* The calls under `fcntl`, `ctypes`, and what `os` and `time` say of the machine. */
#include "../runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "internal/pycore_interp.h"
#include "machine_abi.h"
#include "mappings.h"
#include "open_flags.h"
#include "process_abi.h"

static PyObject *from_libc(int result) {
    return result < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(result);
}

static PyObject *get_usage(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ortet_usage all = {0};
    (void)ortet_get_usage(&all);
    return Py_BuildValue("KKKK", all.cpu, all.children_cpu, all.memory, all.children_memory);
}

static PyObject *get_capacity(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ortet_capacity all = {0};
    (void)ortet_get_capacity(&all);
    return Py_BuildValue("KKKK", all.memory, all.memory_used, all.disk, all.disk_used);
}

static PyObject *control_file(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int fd, command, argument;
    if (!PyArg_ParseTuple(arguments, "iiI", &fd, &command, &argument))
        return NULL;
    int result = fcntl(fd, command, command == F_SETFL ? wasi_flags(argument) : argument);
    return from_libc(command == F_GETFL && result >= 0 ? linux_flags(result) : result);
}

static PyObject *count_unread(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int fd, count = 0;
    return PyArg_ParseTuple(arguments, "i", &fd)
               ? from_libc(ioctl(fd, FIONREAD, &count) < 0 ? -1 : count)
               : NULL;
}

static PyObject *lock_file(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int fd, action;
    ortet_lock lock = {0};
    if (!PyArg_ParseTuple(arguments, "iiHHKK", &fd, &action, &lock.kind, &lock.type, &lock.start,
                          &lock.length))
        return NULL;
    (void)mappings_sync();
    int32_t result = ortet_fd_lock(fd, (uint32_t)action, &lock);
    (void)mappings_sync();
    return result < 0 ? command_result(result)
                      : Py_BuildValue("HKKi", lock.type, lock.start, lock.length, lock.pid);
}

static PyObject *make_fifo(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int folder, mode;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "iyi", &folder, &path, &mode))
        return NULL;
    return command_result(
        ortet_path_make(folder, path, strlen(path), ORTET_MAKE_FIFO | ((uint32_t)mode & 07777)));
}

static PyObject *sync_mappings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return from_libc(mappings_sync());
}

static PyObject *share_mappings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return from_libc(mappings_share());
}

/* ---- Raw memory. As on Linux, a program that uses ctypes can damage its own. */

static PyObject *address_of(PyObject *Py_UNUSED(module), PyObject *object) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    PyObject *address = PyLong_FromUnsignedLong((uintptr_t)view.buf);
    PyBuffer_Release(&view);
    return address;
}

static PyObject *memory_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address;
    long long size;
    if (!PyArg_ParseTuple(arguments, "KL", &address, &size))
        return NULL;
    uint64_t end = (uint64_t)__builtin_wasm_memory_size(0) << 16;
    if (!address || address > end || size > (long long)(end - address))
        return PyErr_Format(PyExc_ValueError,
                            address ? "there is no memory at that address" : "NULL pointer access");
    char *start = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    size = size < 0 ? (long long)(end - address) : size;
    return PyMemoryView_FromMemory(start, (Py_ssize_t)Py_MIN(size, PY_SSIZE_T_MAX), PyBUF_WRITE);
}

/* The caller keeps the memory and the format alive. */
static PyObject *shaped_view(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer bytes, shaped = {0};
    Py_ssize_t shape[PyBUF_MAX_NDIM];
    PyObject *sizes;
    if (!PyArg_ParseTuple(arguments, "w*ynO!", &bytes, &shaped.format, &shaped.itemsize,
                          &PyTuple_Type, &sizes))
        return NULL;
    shaped.buf = bytes.buf;
    shaped.len = bytes.len;
    shaped.ndim = (int)Py_MIN(PyTuple_GET_SIZE(sizes), PyBUF_MAX_NDIM);
    shaped.shape = shape;
    PyBuffer_Release(&bytes);
    for (int i = 0; i < shaped.ndim; i++)
        shape[i] = PyLong_AsSsize_t(PyTuple_GET_ITEM(sizes, i));
    return PyErr_Occurred() ? NULL : PyMemoryView_FromBuffer(&shaped);
}

static PyObject *object_at(PyObject *Py_UNUSED(module), PyObject *address) {
    return Py_XNewRef((PyObject *)PyLong_AsVoidPtr(address));
}

/* The interpreter has started before it sees a command line. */
static PyObject *set_flag(PyObject *Py_UNUSED(module), PyObject *arguments) {
    enum { OPTIMIZE = 3, IGNORE_ENVIRONMENT = 7, BYTES_WARNING = 9 }; /* those that C code reads */
    Py_ssize_t place;
    PyObject *level, *flags = PySys_GetObject("flags");
    if (!PyArg_ParseTuple(arguments, "nO", &place, &level))
        return NULL;
    int number = PyLong_AsInt(level);
    if (PyErr_Occurred() || !PyTuple_GetItem(flags, place))
        return NULL;
    PyStructSequence_SetItem(flags, place, Py_NewRef(level));
    PyConfig *config = &PyInterpreterState_Get()->config;
    if (place == OPTIMIZE)
        config->optimization_level = number;
    else if (place == IGNORE_ENVIRONMENT)
        config->use_environment = !number;
    else if (place == BYTES_WARNING)
        config->bytes_warning = number;
    Py_RETURN_NONE;
}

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

PyMethodDef machine_functions[] = {
    {"swap_limit", swap_limit, METH_VARARGS, "(pid, resource[, (soft, hard)]): the old pair."},
    {"usage", get_usage, METH_NOARGS, "The fields of an ortet_usage."},
    {"capacity", get_capacity, METH_NOARGS, "The fields of an ortet_capacity."},
    {"fcntl", control_file, METH_VARARGS, "The C library's, with an int as its argument."},
    {"count_unread", count_unread, METH_VARARGS, "The bytes that wait in a pipe or socket."},
    {"lock_file", lock_file, METH_VARARGS, "(fd, action, kind, type, start, length)."},
    {"make_fifo", make_fifo, METH_VARARGS, "(folder, path, mode)."},
    {"sync_mappings", sync_mappings, METH_NOARGS, "Merge each shared mapping with its file."},
    {"share_mappings", share_mappings, METH_NOARGS, "Prepare the mappings for a fork."},
    {"address_of", address_of, METH_O, "The address of an object's buffer."},
    {"memory_at", memory_at, METH_VARARGS, "(address, size): a view; to the end if size < 0."},
    {"shaped_view", shaped_view, METH_VARARGS, "(bytes, format, itemsize, shape): a view."},
    {"object_at", object_at, METH_O, "The object with that id()."},
    {"set_flag", set_flag, METH_VARARGS, "(place, level): change an item of sys.flags."},
    {0},
};
