/* What a step of a run gives, short of its result. Each kind of event has a type of its own. */
#include "binding.h"

static PyStructSequence_Field output_fields[] = {{"stream", NULL}, {"data", NULL}, {0}};

/* `number` is that of the tool, or of the step, among those granted. */
static PyStructSequence_Field call_fields[] = {{"number", NULL}, {"id", NULL}, {"args", NULL}, {0}};
static PyStructSequence_Field check_fields[] = {
    {"number", NULL}, {"id", NULL}, {"args", NULL}, {"tool", NULL}, {0}};

static PyTypeObject *output_type, *call_type, *check_type;

static bool add_event_type(PyTypeObject **out, PyObject *module, const char *name,
                           PyStructSequence_Field *fields, int count) {
    *out = PyStructSequence_NewType(&(PyStructSequence_Desc){name, NULL, fields, count});
    return *out && PyModule_AddType(module, *out) == 0;
}

bool add_event_types(PyObject *module) {
    return add_event_type(&output_type, module, "ortet._core.OutputEvent", output_fields, 2) &&
           add_event_type(&call_type, module, "ortet._core.CallEvent", call_fields, 3) &&
           add_event_type(&check_type, module, "ortet._core.CheckEvent", check_fields, 4);
}

/* Takes the tuple `fields`, which is NULL if making it failed. */
static PyObject *event_new(PyTypeObject *type, PyObject *fields) {
    PyObject *event = fields ? PyStructSequence_New(type) : NULL;
    for (Py_ssize_t i = 0; event && i < PyTuple_Size(fields); i++)
        PyStructSequence_SetItem(event, i, Py_NewRef(PyTuple_GetItem(fields, i)));
    Py_XDECREF(fields);
    return event;
}

PyObject *event_to_python(const ortet_event *event) {
    const ortet_call *call = event->call;
    switch (event->kind) {
    case ORTET_EVENT_OUTPUT:
        return event_new(output_type,
                         Py_BuildValue("sN", event->stream == ORTET_STDERR ? "stderr" : "stdout",
                                       PyBytes_FromStringAndSize(event->data.data,
                                                                 (Py_ssize_t)event->data.length)));
    case ORTET_EVENT_CALL:
        return event_new(call_type, Py_BuildValue("nIN", (Py_ssize_t)call->index, call->id,
                                                  arguments_to_python(call)));
    case ORTET_EVENT_CHECK:
        return event_new(check_type, Py_BuildValue("nINs", (Py_ssize_t)call->index, call->id,
                                                   arguments_to_python(call), call->tool));
    default:
        return PyFloat_FromDouble(event->kind == ORTET_EVENT_SLEEP ? event->wait : 0);
    }
}
