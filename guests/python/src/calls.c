/* Calls to the host, and rich outputs. */
#include "threads/fiber.h"

#include <stddef.h>

#include "internal/pycore_tstate.h"

/* Sends and releases a message. Returns the call's id, or 0 with an exception. */
static uint32_t send_call(wire_writer *message, int status) {
    uint32_t id = 0;
    if (status == 0 && message->failed)
        PyErr_NoMemory();
    else if (status == 0)
        id = ortet_call(message->data, message->length);
    PyMem_Free(message->data);
    return id;
}

static int put_arguments(wire_writer *message, PyObject *arguments, const char *types_key) {
    int more = codec_write_typed(message, arguments, types_key, false);
    if (more > 0)
        message->data[1]++; /* the count of its fields */
    return more < 0 ? -1 : 0;
}

static uint32_t send_tool_call(PyObject *name, PyObject *positional, PyObject *keywords) {
    bool has_positional = PyTuple_GET_SIZE(positional) > 0;
    wire_writer message = {0};
    wire_put_count(&message, ORTET_WIRE_MAP, 3 + has_positional);
    wire_put_string(&message, "kind");
    wire_put_string(&message, "tool");
    wire_put_string(&message, "name");
    int status = codec_write(&message, name);
    wire_put_string(&message, "args");
    if (!keywords)
        wire_put_count(&message, ORTET_WIRE_MAP, 0);
    else if (status == 0)
        status = put_arguments(&message, keywords, "args_types");
    if (status == 0 && has_positional) {
        wire_put_string(&message, "positional");
        status = put_arguments(&message, positional, "positional_types");
    }
    return send_call(&message, status);
}

static uint8_t *take_answer(int32_t length) {
    uint8_t *answer = PyMem_Malloc((size_t)length);
    if (answer)
        ortet_take(answer, (uint32_t)length);
    else
        PyErr_NoMemory();
    return answer;
}

/* Waits for one call with nothing else to do, and returns its value or raises its error. */
static PyObject *finish_call(uint32_t id) {
    int32_t length = ortet_wait(id, -1);
    if (length == ORTET_WAIT_STOPPED)
        return stop_raise();
    if (length <= 0)
        return PyErr_Format(PyExc_RuntimeError, "the host dropped the call");
    uint8_t *answer = take_answer(length);
    if (!answer)
        return NULL;
    const uint8_t *value = wire_find(answer, "value");
    const uint8_t *error = value ? NULL : wire_find(answer, "error");
    PyObject *result = Py_None;
    if (value)
        result = codec_read_typed(value, wire_find(answer, "value_types"));
    else if (error)
        result = call_hook("raise_call_error", "(N)", codec_read(&error));
    PyMem_Free(answer);
    return result;
}

typedef struct tool {
    PyObject ob_base;
    PyObject *name;
} tool;

static PyObject *tool_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *name;
    if (!PyArg_ParseTuple(arguments, "U", &name))
        return NULL;
    tool *self = (tool *)type->tp_alloc(type, 0);
    if (self)
        self->name = Py_NewRef(name);
    return (PyObject *)self;
}

static void tool_dealloc(PyObject *self) {
    Py_XDECREF(((tool *)self)->name);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *tool_call(PyObject *self, PyObject *positional, PyObject *keywords) {
    if (((_PyThreadStateImpl *)PyThreadState_Get())->asyncio_running_loop) {
        PyObject *coroutine =
            call_hook("call_if_awaited", "(OOO)", self, positional, keywords ? keywords : Py_None);
        if (coroutine != Py_None)
            return coroutine;
    }
    uint32_t id = send_tool_call(((tool *)self)->name, positional, keywords);
    if (!id)
        return NULL;
    return fiber_has_company() || signals_may_come() ? call_hook("finish_call", "(I)", id)
                                                     : answers_note(finish_call(id));
}

static PyObject *tool_start(PyObject *self, PyObject *positional, PyObject *keywords) {
    uint32_t id = send_tool_call(((tool *)self)->name, positional, keywords);
    return id ? PyLong_FromUnsignedLong(id) : NULL;
}

static PyMethodDef tool_methods[] = {
    {"_start", _PyCFunction_CAST(tool_start), METH_VARARGS | METH_KEYWORDS,
     "Start the call and return its id."},
    {0},
};

static PyMemberDef tool_members[] = {
    {"__name__", Py_T_OBJECT_EX, offsetof(tool, name), Py_READONLY, NULL},
    {0},
};

PyTypeObject tool_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ortet.Tool",
    .tp_basicsize = sizeof(tool),
    .tp_dealloc = tool_dealloc,
    .tp_call = tool_call,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = tool_methods,
    .tp_members = tool_members,
    .tp_new = tool_new,
};

static PyObject *start_call(PyObject *Py_UNUSED(module), PyObject *request) {
    wire_writer message = {0};
    uint32_t id = send_call(&message, codec_write(&message, request));
    return id ? PyLong_FromUnsignedLong(id) : NULL;
}

static PyObject *wait_for_answer(PyObject *Py_UNUSED(module), PyObject *timeout) {
    int64_t nanoseconds = timeout == Py_None ? -1 : nanoseconds_of(timeout);
    if (PyErr_Occurred())
        return NULL;
    int32_t length = ortet_wait(0, nanoseconds);
    if (length <= 0)
        Py_RETURN_NONE;
    uint8_t *answer = take_answer(length);
    const uint8_t *at = answer;
    PyObject *result = answer ? codec_read(&at) : NULL;
    PyMem_Free(answer);
    return result;
}

static PyObject *display(PyObject *Py_UNUSED(module), PyObject *bundle) {
    wire_writer message = {0};
    int status = codec_write(&message, bundle);
    if (status == 0)
        ortet_display(message.data, message.length);
    PyMem_Free(message.data);
    return status == 0 ? Py_None : NULL;
}

PyMethodDef call_functions[] = {
    {"start_call", start_call, METH_O, "Send a request to the host and return the call's id."},
    {"wait", wait_for_answer, METH_O,
     "The next answer, or None after that many seconds or a stop."},
    {"display", display, METH_O, "Add a dict from MIME type to str or bytes to the displays."},
    {0},
};
