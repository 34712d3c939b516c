/* What a step of a run gives, short of its result. Each kind of event has a type of its own. */
#include "binding.h"

static PyStructSequence_Field output_fields[] = {{"stream", NULL}, {"data", NULL}, {0}};

/* `number` is that of the tool, or of the step, among those granted. */
static PyStructSequence_Field call_fields[] = {{"number", NULL}, {"id", NULL}, {"args", NULL}, {0}};
static PyStructSequence_Field check_fields[] = {
    {"number", NULL}, {"id", NULL}, {"args", NULL}, {"tool", NULL}, {0}};

enum { OUTPUT_FIELDS = 2, CALL_FIELDS = 3, CHECK_FIELDS = 4 };

static PyTypeObject *output_type, *call_type, *check_type;

static bool add_event_type(PyTypeObject **out, PyObject *module, const char *name,
                           PyStructSequence_Field *fields, int count) {
    *out = PyStructSequence_NewType(&(PyStructSequence_Desc){name, NULL, fields, count});
    return *out && PyModule_AddType(module, *out) == 0;
}

bool add_event_types(PyObject *module) {
    return add_event_type(&output_type, module, "ortet._core.OutputEvent", output_fields,
                          OUTPUT_FIELDS) &&
           add_event_type(&call_type, module, "ortet._core.CallEvent", call_fields, CALL_FIELDS) &&
           add_event_type(&check_type, module, "ortet._core.CheckEvent", check_fields,
                          CHECK_FIELDS);
}

/* Takes the fields, of which any is NULL if making it failed. */
static PyObject *event_new(PyTypeObject *type, PyObject *const *fields, Py_ssize_t count) {
    PyObject *event = PyErr_Occurred() ? NULL : PyStructSequence_New(type);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (event)
            PyStructSequence_SetItem(event, i, fields[i]);
        else
            Py_XDECREF(fields[i]);
    }
    return event;
}

PyObject *event_to_python(const ortet_event *event) {
    if (event->kind == ORTET_EVENT_OUTPUT) {
        PyObject *fields[] = {
            PyUnicode_FromString(event->stream == ORTET_STDERR ? "stderr" : "stdout"),
            PyBytes_FromStringAndSize(event->data.data, (Py_ssize_t)event->data.length)};
        return event_new(output_type, fields, OUTPUT_FIELDS);
    }
    bool is_check = event->kind == ORTET_EVENT_CHECK;
    if (!is_check && event->kind != ORTET_EVENT_CALL)
        return PyFloat_FromDouble(event->kind == ORTET_EVENT_SLEEP ? event->wait : 0);
    const ortet_call *call = event->call;
    PyObject *args = arguments_to_python(call); /* first, as it must not start with an exception */
    PyObject *fields[] = {PyLong_FromSize_t(call->index), PyLong_FromUnsignedLong(call->id), args,
                          is_check ? PyUnicode_FromString(call->tool) : NULL};
    return is_check ? event_new(check_type, fields, CHECK_FIELDS)
                    : event_new(call_type, fields, CALL_FIELDS);
}
