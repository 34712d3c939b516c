/* Tools, policy, steps and secrets. The library gets no callbacks, and so holds no Python object:
 * a run reports each call by the index of its tool or step. */
#include "binding.h"

static bool parse_schema(const ortet_value **out, PyObject *schema, arena *memory) {
    ortet_value *storage = arena_zeroed(memory, 1, sizeof *storage);
    return storage && optional_from_python(out, storage, schema, "a tool's schema", memory);
}

static bool parse_tool(void *out, PyObject *fields, arena *memory) {
    ortet_tool *tool = out;
    PyObject *name, *description, *schema, *returns;
    tool->size = sizeof *tool;
    return PyArg_ParseTuple(fields, "OOOO", &name, &description, &schema, &returns) &&
           name_from_python(&tool->name, name, "a tool's name", memory) &&
           name_from_python(&tool->description, description, "a tool's description", memory) &&
           parse_schema(&tool->schema, schema, memory) &&
           parse_schema(&tool->returns, returns, memory);
}

static bool parse_step(void *out, PyObject *fields, arena *memory) {
    ortet_chain_step *step = out;
    PyObject *name, *tools;
    step->size = sizeof *step;
    return PyArg_ParseTuple(fields, "OO", &name, &tools) &&
           name_from_python(&step->name, name, "a step's name", memory) &&
           name_from_python(&step->tools, tools, "a step's tools", memory);
}

static bool parse_secret(void *out, PyObject *fields, arena *memory) {
    ortet_secret *secret = out;
    PyObject *origin, *header, *value;
    secret->size = sizeof *secret;
    return PyArg_ParseTuple(fields, "OOO", &origin, &header, &value) &&
           name_from_python(&secret->origin, origin, "a secret's origin", memory) &&
           name_from_python(&secret->header, header, "a secret's header", memory) &&
           name_from_python(&secret->value, value, "a secret", memory);
}

static bool parse_grants(ortet_grants_options *out, PyObject *args, arena *memory) {
    PyObject *tools, *policy, *steps, *secrets, *ca_file, *audit, *registries;
    int waives_steps;
    ortet_value *storage = arena_zeroed(memory, 2, sizeof *storage);
    if (!storage || !PyArg_ParseTuple(args, "O!OO!O!OOpO", &PyTuple_Type, &tools, &policy,
                                      &PyTuple_Type, &steps, &PyTuple_Type, &secrets, &ca_file,
                                      &audit, &waives_steps, &registries))
        return false;
    out->waives_steps = waives_steps;
    out->tools = (const ortet_tool *const *)structs_from_python(
        &out->tool_count, tools, sizeof(ortet_tool), parse_tool, memory);
    if (!out->tools)
        return false;
    out->steps = (const ortet_chain_step *const *)structs_from_python(
        &out->step_count, steps, sizeof(ortet_chain_step), parse_step, memory);
    if (!out->steps)
        return false;
    out->secrets = (const ortet_secret *const *)structs_from_python(
        &out->secret_count, secrets, sizeof(ortet_secret), parse_secret, memory);
    return out->secrets && optional_from_python(&out->policy, storage, policy, "policy", memory) &&
           optional_from_python(&out->registries, storage + 1, registries, "registries", memory) &&
           (ca_file == Py_None || path_from_python(&out->ca_file, ca_file, "ca_file", memory)) &&
           (audit == Py_None || path_from_python(&out->audit_log, audit, "audit", memory));
}

static PyObject *grants_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ortet_grants_options options = {.size = sizeof options};
    arena memory = {0};
    grants_object *self = parse_grants(&options, args, &memory) ? object_new(type) : NULL;
    if (self) {
        ortet_error err;
        /* The audit log may be a pipe, whose opening waits for its reader. */
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_grants_new(&self->grants, &options, &err);
        gil_take(thread);
        self = object_or_raise(self, status, &err);
    }
    arena_free(&memory);
    return (PyObject *)self;
}

static void grants_dealloc(PyObject *object) {
    ortet_grants_free(((grants_object *)object)->grants);
    object_free(object);
}

static PyType_Slot grants_slots[] = {
    {Py_tp_new, grants_new},
    {Py_tp_dealloc, grants_dealloc},
    {0},
};

PyType_Spec grants_spec = {"ortet._core.Grants", sizeof(grants_object), 0, SEALED_TYPE,
                           grants_slots};

PyObject *module_parse_json(PyObject *Py_UNUSED(module), PyObject *text) {
    arena memory = {0};
    ortet_span json;
    PyObject *parsed = NULL;
    if (span_from_python(&json, text, "JSON", &memory)) {
        ortet_value *value;
        ortet_error err;
        parsed = value_take(ortet_value_from_json(&value, json, &err), &value, &err);
    }
    arena_free(&memory);
    return parsed;
}

static PyObject *optional_text(const char *text) {
    return text ? text_to_python(ortet_text(text)) : Py_NewRef(Py_None);
}

static PyObject *call_to_python(const ortet_call *call, joining *state) {
    static const char *const kinds[] = {
        [ORTET_CALL_TOOL] = "tool", [ORTET_CALL_HTTP] = "http", [ORTET_CALL_STORE] = "store"};
    return Py_BuildValue("INNssNNN", call->id, optional_text(call->tool),
                         typed_to_python(call->args, call->types, state), kinds[call->kind],
                         ortet_call_status_name(call->status), optional_text(call->step),
                         optional_text(call->error_type), optional_text(call->error_message));
}

PyObject *calls_to_python(ortet_calls calls) {
    joining state = {.only_numbers = true};
    PyObject *list = PyList_New((Py_ssize_t)calls.count);
    for (size_t i = 0; list && i < calls.count; i++)
        list_fill(&list, i, call_to_python(calls.items[i], &state));
    Py_XDECREF(state.joiner);
    return list;
}
