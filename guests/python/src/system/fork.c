/* The calls under os.fork(), os.exec*() and multiprocessing's semaphores. */
#include "../threads/fiber.h"
#include "../threads/frames.h"

#include <errno.h>
#include <unistd.h>

#include "mappings.h"
#include "process_abi.h"
#include "semaphore_abi.h"

extern char __stack_high; /* NOLINT(bugprone-reserved-identifier): the linker's */

__asm__(".globaltype __stack_pointer, i32");

static PyObject *fork_process(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    uintptr_t depth = 0;
    if (mappings_share() < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    signals_expect();
    __asm__ volatile("global.get __stack_pointer\nlocal.set %0" : "=r"(depth));
    /* Nothing lies below the first stack, but the others are in the heap. */
    return command_result(ortet_fork(depth, depth <= (uintptr_t)&__stack_high ? depth : 0));
}

__attribute__((noinline)) static void go_on_as_child(void) {
    _PyInterpreterFrame *top, *bottom;
    guest.is_command = true;
    stop_hold(true);
    bool is_whole =
        frames_rejoin(PyThreadState_Get(), &top, &bottom) == 0 && call_hook("after_fork", "()");
    stop_hold(false);
    command_finish(is_whole ? fiber_run_frames(top, bottom) : NULL);
}

/* The parent's linear stack stays, since its Python frames point into it. */
void ortet_forked(uint32_t argument) {
    __asm__ volatile("local.get %0\nglobal.set __stack_pointer" : : "r"(argument));
    go_on_as_child();
}

static PyObject *replace_program(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *parts[3];
    Py_ssize_t sizes[3];
    int mask;
    if (!PyArg_ParseTuple(arguments, "y#y#y#i", &parts[0], &sizes[0], &parts[1], &sizes[1],
                          &parts[2], &sizes[2], &mask))
        return NULL;
    ortet_command command = {(uintptr_t)parts[0], (uint32_t)sizes[0],  (uintptr_t)parts[1],
                             (uint32_t)sizes[1],  (uintptr_t)parts[2], (uint32_t)sizes[2]};
    (void)mappings_publish();
    int32_t usual = ortet_umask((uint32_t)mask), failure = ortet_exec(&command);
    (void)ortet_umask((uint32_t)usual);
    return command_result(failure);
}

static PyObject *set_group(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid, group;
    return PyArg_ParseTuple(arguments, "ii", &pid, &group)
               ? command_result(ortet_setpgid(pid, group))
               : NULL;
}

static PyObject *inheritable(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    enum { ROOT_FOLDER = 3, MOST_DESCRIPTORS = 1024 };
    PyObject *found = PyList_New(0);
    for (int fd = 0; found && fd < MOST_DESCRIPTORS; fd++) {
        if (fd == ROOT_FOLDER || ortet_fd_cloexec(fd, -1) != 0)
            continue;
        PyObject *number = PyLong_FromLong(fd);
        if (!number || PyList_Append(found, number) < 0)
            Py_CLEAR(found);
        Py_XDECREF(number);
    }
    return found;
}

static PyObject *environment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *entries = PyBytes_FromString("");
    for (char **each = environ; entries && each && *each; each++)
        PyBytes_ConcatAndDel(&entries,
                             PyBytes_FromStringAndSize(*each, (Py_ssize_t)strlen(*each) + 1));
    return entries;
}

static PyObject *call_unraisable(PyObject *Py_UNUSED(module), PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_FormatUnraisable("Exception ignored in atfork callback %R", function);
    Py_XDECREF(result);
    Py_RETURN_NONE;
}

static PyObject *is_resident(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(!guest.is_command);
}

static PyObject *make_semaphore(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return command_result(ortet_semaphore());
}

static PyObject *add_to_semaphore(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int fd, change, most;
    if (!PyArg_ParseTuple(arguments, "iii", &fd, &change, &most))
        return NULL;
    if (change > 0)
        (void)mappings_sync();
    int32_t before = ortet_semaphore_add(fd, change, most);
    return before == -EAGAIN || before == -EOVERFLOW ? Py_None : command_result(before);
}

PyMethodDef fork_functions[] = {
    {"fork", fork_process, METH_NOARGS, "Returns the child's id, and in the child None."},
    {"exec", replace_program, METH_VARARGS, "(path, args, env, umask): returns only by raising."},
    {"setpgid", set_group, METH_VARARGS, "As os.setpgid()."},
    {"inheritable", inheritable, METH_NOARGS, "The descriptors that an exec keeps open."},
    {"environment", environment, METH_NOARGS, "As os.putenv() has left it, each with its NUL."},
    {"call_unraisable", call_unraisable, METH_O, "Call it, and only report what it raises."},
    {"is_resident", is_resident, METH_NOARGS, "Whether this process serves one run after another."},
    {"semaphore", make_semaphore, METH_NOARGS, "The descriptor of a new semaphore."},
    {"semaphore_add", add_to_semaphore, METH_VARARGS,
     "(fd, change, most): the old value, or None if the new one would be out of range."},
    {0},
};
