/* Python as a command, and the calls on which children.py builds `subprocess`. */
#include "../runtime.h"

#include <errno.h>
#include <wasi/api.h>

#include "../threads/fiber.h"
#include "internal/pycore_interp.h"
#include "mappings.h"
#include "process_abi.h"

PyObject *command_result(int32_t result) {
    mappings_refresh(); /* others may have run meanwhile */
    if (result >= 0)
        return PyLong_FromLong(result);
    if (result == -EINTR && guest.stopped)
        return stop_raise();
    errno = -result;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *parts[4];
    Py_ssize_t sizes[4];
    int group, mask;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#ii", &parts[0], &sizes[0], &parts[1], &sizes[1],
                          &parts[2], &sizes[2], &parts[3], &sizes[3], &group, &mask))
        return NULL;
    ortet_command command = {(uintptr_t)parts[0], (uint32_t)sizes[0],  (uintptr_t)parts[1],
                             (uint32_t)sizes[1],  (uintptr_t)parts[2], (uint32_t)sizes[2]};
    signals_expect();
    (void)mappings_publish();
    /* Our C library applies the umask itself, so the host's is only for the child. */
    int32_t usual = ortet_umask((uint32_t)mask);
    int32_t pid = ortet_launch(&command, group, (const void *)parts[3], (uint32_t)sizes[3] / 4);
    (void)ortet_umask((uint32_t)usual);
    return command_result(pid);
}

static PyObject *set_folder(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    return command_result(ortet_chdir(ORTET_CWD, path, strlen(path)));
}

static PyObject *make_pipe(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    int32_t ends[2];
    int32_t result = ortet_pipe(ends, ORTET_OPEN_CLOEXEC);
    return result < 0 ? command_result(result) : Py_BuildValue("ii", ends[0], ends[1]);
}

static PyObject *wait_for_child(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid, options, status = 0;
    if (!PyArg_ParseTuple(arguments, "ii", &pid, &options))
        return NULL;
    (void)mappings_sync();
    pid = ortet_waitpid(pid, &status, (uint32_t)options);
    if (pid > 0)
        signals_collect(); /* what a child has sent comes before the news of its end */
    return pid < 0 ? command_result(pid) : Py_BuildValue("ii", pid, status);
}

static PyObject *process_id(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid, kind;
    return PyArg_ParseTuple(arguments, "ii", &pid, &kind)
               ? command_result(ortet_process_id(pid, (uint32_t)kind))
               : NULL;
}

/* Plain files do not count: they are flushed, and the exit closes them. */
static PyObject *has_finalizers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    struct gc_generation *generations = PyInterpreterState_Get()->gc.generations;
    for (int i = 0; i < NUM_GENERATIONS; i++) {
        PyGC_Head *head = &generations[i].head;
        for (PyGC_Head *each = _PyGCHead_NEXT(head); each != head; each = _PyGCHead_NEXT(each)) {
            PyTypeObject *type = Py_TYPE(_Py_FROM_GC(each));
            if (type->tp_finalize && strncmp(type->tp_name, "_io.", 4) != 0)
                Py_RETURN_TRUE;
        }
    }
    Py_RETURN_FALSE;
}

PyMethodDef command_functions[] = {
    {"has_finalizers", has_finalizers, METH_NOARGS,
     "Whether any object made since the start has one."},
    {"launch", launch, METH_VARARGS, "(path, args, env, descriptors, group, umask): a child's id."},
    {"set_folder", set_folder, METH_VARARGS, "Set the folder in which children start."},
    {"pipe", make_pipe, METH_NOARGS, "Create a pipe, and return its ends to read and to write."},
    {"waitpid", wait_for_child, METH_VARARGS, "As os.waitpid(), with no regard for threads."},
    {"process_id", process_id, METH_VARARGS,
     "(pid, kind): its own id, its parent's or its group's."},
    {0},
};

/* ---- The command. */

typedef __wasi_errno_t list_sizes(__wasi_size_t *count, __wasi_size_t *size);
typedef __wasi_errno_t list_contents(uint8_t **pointers, uint8_t *text);

/* The strings one after another, each with its NUL. */
static PyObject *read_list(list_sizes *measure, list_contents *read) {
    __wasi_size_t count = 0, size = 0;
    (void)measure(&count, &size);
    PyObject *text = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    uint8_t **pointers = (uint8_t **)PyMem_Calloc(count + 1, sizeof *pointers);
    if (text && pointers)
        (void)read(pointers, (uint8_t *)PyBytes_AS_STRING(text));
    else
        Py_CLEAR(text);
    PyMem_Free((void *)pointers);
    return text;
}

static PyObject *read_command_line(void) {
    char folder[4096];
    int32_t length = ortet_getcwd(folder, sizeof folder);
    int32_t mask = ortet_umask(022);
    return call_hook("begin_command", "(NNy#i)", read_list(__wasi_args_sizes_get, __wasi_args_get),
                     read_list(__wasi_environ_sizes_get, __wasi_environ_get), folder,
                     (Py_ssize_t)(length > 0 ? length : 0), mask);
}

static PyObject *status_from(const wire_writer *reply) {
    const uint8_t *at = reply->data;
    return reply->failed ? PyErr_NoMemory() : call_hook("end_command", "(N)", codec_read(&at));
}

/* `program` is its text as bytes, and its name. Returns the exit status. */
static PyObject *run_program(PyObject *program) {
    const char *code;
    Py_ssize_t length;
    PyObject *name;
    if (!PyArg_ParseTuple(program, "y#U", &code, &length, &name))
        return NULL;
    wire_writer request = {0}, reply = {0};
    wire_put_count(&request, ORTET_WIRE_MAP, 2);
    wire_put_string(&request, "code");
    wire_put_span(&request, ORTET_WIRE_STRING, code, (uint32_t)length);
    wire_put_string(&request, "name");
    if (codec_write(&request, name) < 0)
        return NULL;
    if (request.failed)
        return PyErr_NoMemory();
    run_request(request.data, &reply);
    return status_from(&reply);
}

/* `outcome` is the exit status, or NULL for an exception. */
static __wasi_exitcode_t leave(PyObject *outcome) {
    if (!outcome)
        PyErr_Print();
    (void)patches_flush_files();
    return outcome ? (__wasi_exitcode_t)PyLong_AsLong(outcome) : 1;
}

void command_finish(PyObject *value) {
    wire_writer reply = {0};
    run_conclude(value, &reply);
    __wasi_proc_exit(leave(status_from(&reply)));
}

ORTET_EXPORT(_start) void run_command(void);

void run_command(void) {
    signals_inherit();
    guest.is_command = true;
    begin_run(true);
    PyObject *outcome = read_command_line();
    if (outcome && PyTuple_Check(outcome))
        outcome = run_program(outcome);
    /* To return is to exit with 0, and leaves the host an instance that it can use again. */
    __wasi_exitcode_t status = leave(outcome);
    if (status != 0)
        __wasi_proc_exit(status);
}
