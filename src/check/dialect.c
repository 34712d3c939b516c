#include "sandbox/dialect.h"

#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "check/compiler.h"
#include "gate/authority.h"

/* The compiler gets the sandbox's own memory limit, but at least this. */
#define LEAST_MEMORY ((uint64_t)256 << 20)

static bool is_dialect(const ortet_runtime *runtime, const char *language) {
    guest *own = NULL;
    return (!strcasecmp(language, DIALECT) || !strcasecmp(language, "typescript")) &&
           ortet__guest_find(&own, runtime, language, NULL);
}

guest *ortet__translator_of(const ortet_runtime *runtime, const char *language) {
    guest *each = is_dialect(runtime, language) ? runtime->compilers : NULL;
    while (each && !ortet__guest_lists(each, "translates", DIALECT))
        each = each->next;
    return each;
}

guest *ortet__compiler_guest(const ortet_runtime *runtime, const char *name) {
    for (guest *each = runtime->compilers; each; each = each->next)
        if (!strcmp(each->info.name, name) && !ortet_value_get(each->manifest, "added"))
            return each;
    return ortet__translator_of(runtime, name);
}

ortet_status ortet__target_of(guest **out, translation *needed, ortet_sandbox *box,
                              const ortet_request *request, ortet_error *err) {
    const ortet_runtime *runtime = box->chosen.runtime;
    const char *language = request->language ? request->language : "python";
    if (is_dialect(runtime, language)) {
        needed->translator = ortet__translator_of(runtime, language);
        if (!needed->translator)
            return FAIL(err, ORTET_NO_GUEST, "the language \"%s\" " NEEDS_TYPESCRIPT, language);
        language = DIALECT_HOST;
    } else if (request->check_types) {
        return FAIL(err, ORTET_INVALID, "only a run of " DIALECT " can be checked first");
    }
    return ortet__guest_for(out, runtime, &box->machine.state, language, err);
}

static ortet_status write_options(ortet_value **out, const ortet_sandbox *box,
                                  const ortet_request *request, ortet_error *err) {
    buffer message = {0}, tools = {0};
    ortet__wire_head(&message, ORTET_WIRE_MAP, request->check_types ? 3 : 2);
    ortet__wire_string(&message, "code");
    ortet__wire_span(&message, ORTET_WIRE_STRING, ortet__without_bom(request->code));
    ortet__wire_string(&message, "name");
    ortet__add_repaired(&tools, ortet_text(request->name));
    ortet__wire_span(&message, ORTET_WIRE_STRING, buffer_span(&tools));
    if (request->check_types) {
        ortet__buffer_cut(&tools, 0);
        (void)ortet__authority_describe(&tools, box->chosen.granted, TOOLS_IN_TYPESCRIPT);
        ortet__wire_string(&message, "tools");
        ortet__wire_span(&message, ORTET_WIRE_STRING, buffer_span(&tools));
    }
    message.failed |= tools.failed;
    ortet__buffer_free(&tools);
    return ortet__wire_finish(out, &message, err);
}

static bool is_stopped(void *box) {
    return ((ortet_sandbox *)box)->interrupted || ortet__is_doomed(box);
}

static ortet_status run_compiler(ortet_result **out, guest *translator, ortet_sandbox *box,
                                 const ortet_request *request, double timeout, ortet_error *err) {
    /* The sandbox is held, so its files are read as those of a snapshot that borrows them. */
    checkpoint now = {.state = box->machine.state};
    ortet_snapshot view = {.chosen = box->chosen, .saved = &now};
    view.files.snapshot = &view;
    const ortet_project whole = {.size = sizeof whole, .files = &view.files, .root = "/"};
    const ortet_limits limits = {.size = sizeof limits,
                                 .timeout = timeout,
                                 .memory = max_u64(box->chosen.limits.memory, LEAST_MEMORY)};
    project files;
    ortet_value *options = NULL;
    ortet_status status = ortet__project_open(&files, &whole, err);
    if (!status)
        status = write_options(&options, box, request, err);
    const ortet_task task = {
        .options = options, .limits = &limits, .is_cancelled = is_stopped, .user = box};
    const compiler chosen = {DIALECT, translator, ortet_text("")};
    if (!status)
        status =
            ortet__compiler_run(out, box->chosen.runtime, &chosen, "translate", &files, &task, err);
    ortet_value_free(options);
    ortet__project_close(&files);
    return status;
}

/* An answer with no code, which raises if there is a `cause`. */
static ortet_status write_failure(ortet_value **out, const char *cause, ortet_error *err) {
    buffer message = {0}, text = {0};
    ortet__wire_head(&message, ORTET_WIRE_MAP, cause ? 2 : 1);
    ortet__wire_string(&message, "code");
    ortet__wire_string(&message, "");
    if (cause) {
        ortet__add_repaired(&text, ortet_text(cause));
        ortet__wire_string(&message, "unfinished");
        ortet__wire_span(&message, ORTET_WIRE_STRING, buffer_span(&text));
    }
    message.failed |= text.failed;
    ortet__buffer_free(&text);
    return ortet__wire_finish(out, &message, err);
}

ortet_status ortet__translate(translation *self, ortet_sandbox *box, const ortet_request *request,
                              double timeout, ortet_error *err) {
    ortet_status status = ortet__check_code(request->code, err);
    if (!status)
        status = ortet__guest_load(box->chosen.runtime, self->translator, false, err);
    if (status)
        return status;
    ortet_result *result = NULL;
    ortet_error cause;
    uint64_t began = clock_now();
    status = run_compiler(&result, self->translator, box, request, timeout, &cause);
    self->spent = clock_now() - began;
    if (status == ORTET_FILE_ERROR)
        return write_failure(&self->answer, cause.message, err);
    if (status) {
        if (err)
            *err = cause;
        return status;
    }
    const ortet_failure *failure = result ? result->error : NULL;
    if (!result || (failure && failure->kind == ORTET_FAILED_TIMEOUT))
        status = write_failure(&self->answer, NULL, err);
    else if (failure && ortet__compiler_failure("The TypeScript compiler", result, &cause))
        status = write_failure(&self->answer, cause.message, err);
    else if (value_field(result->value, "code", ORTET_STRING))
        status = ortet__value_copy(&self->answer, result->value, "the translation", err);
    else
        status = FAIL(err, ORTET_BAD_GUEST, "%s gave no code", self->translator->info.name);
    ortet_result_free(result);
    return status;
}
