/* One task of a compiler. It gets a new sandbox, and so a new tenant: the golden image is all that
 * two tasks share. */
#include "base/text.h"
#include "base/value.h"
#include "check/compiler.h"
#include "sandbox/sandbox.h"

#define DEFAULT_TIMEOUT 120.0
#define DEFAULT_MEMORY ((uint64_t)2 << 30)
#define SLICE 0.02

static ortet_status write_inputs(buffer *out, const compiler *which, const char *kind,
                                 const project *files, const ortet_task *task, ortet_error *err) {
    static const ortet_value no_options = {.type = ORTET_MAP};
    if ((task->entry_count && !task->entries) || task->entry_count > ORTET_VALUE_MAX_NODES ||
        (task->options && task->options->type != ORTET_MAP))
        return FAIL(err, ORTET_INVALID, "a task takes a list of entries and a map of options");
    const char *const texts[] = {"task", kind, "compiler", which->name, "root", PROJECT_ROOT};
    ortet__wire_head(out, ORTET_WIRE_MAP, COUNT_OF(texts) / 2 + 2);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ortet__wire_string(out, texts[i]);
    ortet__wire_string(out, "options");
    ortet_status status =
        ortet__wire_value(out, task->options ? task->options : &no_options, "options", err);
    ortet__wire_string(out, "entries");
    ortet__wire_head(out, ORTET_WIRE_LIST, task->entry_count);
    buffer name = {0};
    for (size_t i = 0; i < task->entry_count && !status; i++) {
        status = ortet__project_name(&name, files, ortet_text(task->entries[i]), "the entry", err);
        ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&name));
    }
    ortet__buffer_free(&name);
    return status;
}

static ortet_status make_sandbox(ortet_sandbox **out, ortet_runtime *runtime, guest *target,
                                 project *files, const ortet_limits *given, ortet_error *err) {
    ortet_limits limits;
    ortet_status status = ortet__read_options(&limits, sizeof limits, given, "ortet_limits", err);
    if (status)
        return status;
    limits.timeout = limits.timeout != 0 ? limits.timeout : DEFAULT_TIMEOUT;
    limits.memory = limits.memory ? limits.memory : DEFAULT_MEMORY;
    const ortet_mount mounted = {
        .size = sizeof mounted, .source = &files->source, .guest_path = PROJECT_ROOT};
    const ortet_mount *mounts[] = {&mounted};
    /* With one seed, a project always gives the same bytes. */
    const uint64_t seed = 0;
    ortet_options options = {.size = sizeof options,
                             .limits = &limits,
                             .seed = &seed,
                             .mounts = mounts,
                             .mount_count = !files->given.map};
    status = ortet__sandbox_for(out, runtime, target, &options, err);
    if (!status && files->given.map)
        status = ortet__project_write(files, ortet_sandbox_files(*out), err);
    return status;
}

static ortet_status finish(ortet_result **out, ortet_sandbox *box, const project *files,
                           const ortet_task *task, ortet_error *err) {
    for (;;) {
        ortet_event event;
        ortet_status status = ortet_step(&event, box, SLICE, err);
        if (files->failure.status) {
            ortet_result_free(event.result);
            if (err)
                *err = files->failure;
            return files->failure.status;
        }
        if (status || event.kind == ORTET_EVENT_DONE) {
            *out = event.result;
            return status;
        }
        if (event.kind == ORTET_EVENT_SLEEP)
            ortet_sleep(box, event.wait < SLICE ? event.wait : SLICE);
        if (task->is_cancelled && task->is_cancelled(task->user))
            return ORTET_OK;
    }
}

ortet_status ortet__compiler_run(ortet_result **out, ortet_runtime *runtime, const compiler *which,
                                 const char *kind, project *files, const ortet_task *task,
                                 ortet_error *err) {
    *out = NULL;
    buffer message = {0};
    ortet_value *inputs = NULL;
    ortet_sandbox *box = NULL;
    ortet_status status = write_inputs(&message, which, kind, files, task, err);
    if (!status)
        status = ortet__wire_finish(&inputs, &message, err);
    if (!status)
        status = make_sandbox(&box, runtime, which->target, files, task->limits, err);
    ortet_request request = {.size = sizeof request, .code = which->code, .inputs = inputs};
    if (!status)
        status = ortet_start(box, &request, err);
    if (!status)
        status = finish(out, box, files, task, err);
    ortet_sandbox_free(box);
    ortet_value_free(inputs);
    ortet__buffer_free(&message);
    return status;
}

ortet_status ortet__compiler_failure(const char *name, const ortet_result *failed,
                                     ortet_error *err) {
    /* A Go program cannot catch this, and says it only as it ends. */
    static const char overflow[] = "runtime: goroutine stack exceeds";
    const ortet_failure *error = failed->error;
    bool is_deep = !strncmp(failed->err.data, overflow, sizeof overflow - 1);
    bool is_limit = is_deep || error->kind == ORTET_FAILED_TIMEOUT ||
                    error->kind == ORTET_FAILED_MEMORY || error->kind == ORTET_FAILED_FUEL ||
                    error->kind == ORTET_FAILED_LIMIT;
    ortet_span said = ortet__utf8_cut(failed->err, is_limit ? 0 : 240);
    return FAIL(err, is_limit ? ORTET_LIMIT : ORTET_BAD_GUEST, "%s did not finish: %s%s%.*s", name,
                is_deep ? "the code is nested too deeply" : error->message.data,
                said.length ? ": " : "", (int)said.length, said.data);
}
