/* A result, whose fields become Python objects only when they are read. */
#include "binding.h"

typedef struct result_object {
    PyObject ob_base;
    ortet_result *result;
} result_object;

PyObject *result_wrap(ortet_result *result) {
    result_object *self = object_new(&result_class);
    if (self)
        self->result = result;
    else
        ortet_result_free(result);
    return (PyObject *)self;
}

static void result_dealloc(PyObject *object) {
    ortet_result_free(((result_object *)object)->result);
    object_free(object);
}

static PyObject *failure_to_python(const ortet_failure *failure) {
    if (!failure)
        Py_RETURN_NONE;
    return Py_BuildValue("sNNNNN", ortet_failure_name(failure->kind), text_to_python(failure->type),
                         text_to_python(failure->message), text_to_python(failure->traceback),
                         failure->line ? PyLong_FromUnsignedLong(failure->line)
                                       : Py_NewRef(Py_None),
                         text_to_python(failure->report));
}

static PyObject *stats_to_python(const ortet_result *result) {
    const ortet_stats *stats = &result->stats;
    return Py_BuildValue("dKKKd", stats->duration, (unsigned long long)stats->peak_memory,
                         (unsigned long long)stats->tool_calls, (unsigned long long)stats->fuel,
                         result->cpu);
}

#define RESULT_FIELDS(X)                                                              \
    X(ok, PyBool_FromLong(result->ok))                                                \
    X(truncated, PyBool_FromLong(result->truncated))                                  \
    X(rolled_back, PyBool_FromLong(result->rolled_back))                              \
    X(exit_code, PyLong_FromLong(result->exit_code))                                  \
    X(error, failure_to_python(result->error))                                        \
    X(value, typed_to_python(result->value, result->value_types))                     \
    X(plain, typed_to_python(result->value, NULL))                                    \
    X(has_types, PyBool_FromLong(result->value_types != NULL))                        \
    X(text, result->text.data ? text_to_python(result->text) : Py_NewRef(Py_None))    \
    X(stdout_text, text_to_python(result->out))                                       \
    X(stderr_text, text_to_python(result->err))                                       \
    X(displays, result->displays ? value_to_python(result->displays) : PyList_New(0)) \
    X(changes, value_to_python(result->changes))                                      \
    X(calls, calls_to_python(result->calls))                                          \
    X(denied, calls_to_python(result->denied))                                        \
    X(pending, calls_to_python(result->pending))                                      \
    X(stats, stats_to_python(result))

#define DEFINE_GETTER(name, expression)                                      \
    static PyObject *get_##name(PyObject *object, void *Py_UNUSED(unused)) { \
        const ortet_result *result = ((result_object *)object)->result;      \
        return (expression);                                                 \
    }
RESULT_FIELDS(DEFINE_GETTER)

#define LIST_GETTER(field, expression) {.name = #field, .get = get_##field},
static PyGetSetDef result_fields[] = {RESULT_FIELDS(LIST_GETTER){0}};

/* The JSON, and a list of the pictures. */
static PyObject *result_summarize(PyObject *object, PyObject *argument) {
    size_t most = PyLong_AsSize_t(argument);
    if (PyErr_Occurred())
        return NULL;
    ortet_summary summary;
    ortet_error err;
    if (ortet_result_summarize(&summary, ((result_object *)object)->result, most, &err))
        return raise_status(&err);
    PyObject *pictures = PyList_New((Py_ssize_t)summary.picture_count);
    for (size_t i = 0; pictures && i < summary.picture_count; i++) {
        ortet_span each = summary.pictures[i];
        list_fill(&pictures, i, PyBytes_FromStringAndSize(each.data, (Py_ssize_t)each.length));
    }
    PyObject *pair =
        Py_BuildValue("y#N", summary.json.data, (Py_ssize_t)summary.json.length, pictures);
    ortet_buffer_free(&summary.json);
    return pair;
}

static PyMethodDef result_methods[] = {{"summarize", result_summarize, METH_O, NULL}, {0}};

object_class result_class = {"ortet._core.Result", sizeof(result_object), result_dealloc,
                             result_methods, .fields = result_fields};
