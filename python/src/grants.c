/* Tools, policy, steps and secrets. The library gets no callbacks, and so holds no Python object:
 * a run reports each call by the index of its tool or step. */
#include "binding.h"

typedef struct grants_object {
    PyObject ob_base;
    ortet_grants *grants;
} grants_object;

ortet_grants *grants_of(PyObject *object) {
    grants_object *self = object_as(object, &grants_class);
    return self ? self->grants : NULL;
}

static void read_tool(void *out, reader *fields) {
    ortet_tool *tool = out;
    tool->size = sizeof *tool;
    tool->name = read_name(fields, "a tool's name");
    tool->description = read_name(fields, "a tool's description");
    tool->schema = read_value(fields, "a tool's schema");
    tool->returns = read_value(fields, "a tool's schema");
}

static void read_step(void *out, reader *fields) {
    ortet_chain_step *step = out;
    step->size = sizeof *step;
    step->name = read_name(fields, "a step's name");
    step->tools = read_name(fields, "a step's tools");
}

static void read_secret(void *out, reader *fields) {
    ortet_secret *secret = out;
    secret->size = sizeof *secret;
    secret->origin = read_name(fields, "a secret's origin");
    secret->header = read_name(fields, "a secret's header");
    secret->value = read_name(fields, "a secret");
}

METHOD(core_new_grants) {
    ortet_grants_options options = {.size = sizeof options};
    options.tools = read_structs(&options.tool_count, in, sizeof(ortet_tool), read_tool);
    options.policy = read_value(in, "policy");
    options.steps = read_structs(&options.step_count, in, sizeof(ortet_chain_step), read_step);
    options.secrets = read_structs(&options.secret_count, in, sizeof(ortet_secret), read_secret);
    options.ca_file = read_optional_path(in, "ca_file");
    options.audit_log = read_optional_path(in, "audit");
    options.waives_steps = read_flag(in);
    options.registries = read_value(in, "registries");
    grants_object *self = object_new(&grants_class);
    if (!self)
        return NULL;
    /* The audit log may be a pipe, whose opening waits for its reader. */
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_grants_new(&self->grants, &options, err);
    gil_take(thread);
    return object_or_raise(self, status, err);
}

static void grants_dealloc(PyObject *object) {
    ortet_grants_free(grants_of(object));
    object_free(object);
}

object_class grants_class = {"ortet._core.Grants", sizeof(grants_object),
                             .dealloc = grants_dealloc};
