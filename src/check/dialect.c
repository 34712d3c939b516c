#include "check/dialect.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "check/compiler.h"
#include "policy/catalogue.h"
#include "runtime/load.h"

/* The compiler gets the sandbox's own memory limit, but at least this. */
#define LEAST_MEMORY ((uint64_t)256 << 20)

static ortet_status write_options(ortet_value **out, const ortet_sandbox *box,
                                  const ortet_request *request, ortet_error *err) {
    buffer message = {0}, tools = {0};
    ortet__wire_head(&message, ORTET_WIRE_MAP, request->check_types ? 3 : 2);
    ortet__wire_string(&message, "code");
    ortet__wire_span(&message, ORTET_WIRE_STRING, ortet__without_bom(request->code));
    ortet__wire_string(&message, "name");
    ortet__wire_repaired(&message, ortet_text(request->name));
    if (request->check_types) {
        (void)ortet__catalogue_declare(&tools, ortet__settings_of(box)->granted,
                                       TOOLS_IN_TYPESCRIPT);
        ortet__catalogue_declare_search(&tools, ortet__settings_of(box)->granted);
        ortet__wire_string(&message, "tools");
        ortet__wire_span(&message, ORTET_WIRE_STRING, buffer_span(&tools));
    }
    message.failed |= FREE_BUFFERS(&tools);
    return ortet__wire_finish(out, &message, err);
}

static bool is_stopped(void *box) {
    return *ortet__interrupt_of(box) || ortet__is_doomed(box);
}

static ortet_status run_compiler(ortet_result **out, guest *translator, ortet_sandbox *box,
                                 const ortet_request *request, double timeout, ortet_error *err) {
    /* The sandbox is held, so its files are read as those of a snapshot that borrows them. The
     * reference that this frame holds keeps anyone from freeing it. */
    checkpoint now = {.refs = 1, .state = *ortet__kernel_world(ortet__kernel_of(box))};
    ortet_snapshot view = {.settings = *ortet__settings_of(box), .saved = &now};
    view.files.snapshot = &view;
    const ortet_project whole = {.size = sizeof whole, .files = &view.files, .root = "/"};
    const ortet_limits limits = {.size = sizeof limits,
                                 .timeout = timeout,
                                 .memory =
                                     max_u64(ortet__settings_of(box)->limits.memory, LEAST_MEMORY)};
    project files;
    ortet_value *options = NULL;
    ortet_status status = ortet__project_open(&files, &whole, err);
    if (!status)
        status = write_options(&options, box, request, err);
    const ortet_task task = {
        .options = options, .limits = &limits, .is_cancelled = is_stopped, .user = box};
    const compiler which = {DIALECT, translator, ortet_text("")};
    if (!status)
        status = ortet__compiler_run(out, ortet__settings_of(box)->runtime, &which, "translate",
                                     &files, &task, err);
    ortet_value_free(options);
    ortet__project_close(&files);
    return status;
}

/* An answer with no code, which raises if there is a `cause`. */
static ortet_status write_failure(ortet_value **out, const char *cause, ortet_error *err) {
    buffer message = {0};
    ortet__wire_head(&message, ORTET_WIRE_MAP, cause ? 2 : 1);
    ortet__wire_string(&message, "code");
    ortet__wire_string(&message, "");
    if (cause) {
        ortet__wire_string(&message, "unfinished");
        ortet__wire_repaired(&message, ortet_text(cause));
    }
    return ortet__wire_finish(out, &message, err);
}

static ortet_status translate(translation *self, ortet_sandbox *box, const ortet_request *request,
                              double timeout, ortet_error *err) {
    ortet_status status = ortet__check_code(request->code, err);
    if (!status)
        status = ortet__guest_load(ortet__settings_of(box)->runtime, self->translator, false, err);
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

const translator_methods ortet__translator = {translate};
