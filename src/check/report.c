/* Checking and bundling: from a compiler's answer, which may be hostile, to the one shape. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "check/compiler.h"

typedef struct report {
    ortet_report shown; /* first, so that the caller's pointer is ours */
    arena memory;
} report;

void ortet_report_free(ortet_report *shown) {
    report *self = (report *)shown;
    if (self)
        ortet__arena_free(&self->memory);
    free(self);
}

/* A copy in which paths are relative to the root. This and the next give NULL for lack of memory.
 */
static const char *keep_text(arena *memory, ortet_span text) {
    const size_t root = sizeof PROJECT_ROOT - 1;
    buffer out = {0};
    for (const char *at; (at = memmem(text.data, text.length, PROJECT_ROOT, root));) {
        ortet__add_repaired(&out, span_take(&text, (size_t)(at - text.data)));
        (void)span_take(&text, root);
        buffer_add_text(&out, span_skip(&text, "/") ? "" : ".");
    }
    ortet__add_repaired(&out, text);
    return ortet__arena_take(memory, &out);
}

/* A name outside the project is none. */
static const char *keep_file(arena *memory, ortet_span name) {
    const project rooted = {.root = {(char[]){PROJECT_ROOT}, sizeof PROJECT_ROOT - 1, 0, false},
                            .has_root = true};
    buffer clean = {0}, out = {0};
    if (ortet__project_clean(&clean, &rooted, ortet_text(""), name))
        ortet__add_repaired(&out, buffer_span(&clean));
    out.failed |= FREE_BUFFERS(&clean);
    return ortet__arena_take(memory, &out);
}

/* 0 if it is absent, and -1 if it is wrong. */
static int64_t read_count(const ortet_value *item, const char *key) {
    const ortet_value *found = ortet_value_get(item, key);
    if (!found || found->type == ORTET_NONE)
        return 0;
    return found->type == ORTET_INT && found->as.integer <= UINT32_MAX ? found->as.integer : -1;
}

static bool read_item(ortet_diagnostic *out, arena *memory, const ortet_value *item) {
    int64_t line = read_count(item, "line"), column = read_count(item, "column");
    ortet_span severity = value_text(item, "severity");
    bool is_warning = span_equals(severity, "warning");
    if (!value_field(item, "message", ORTET_STRING) || line < 0 || column < 0 ||
        (severity.length && !is_warning && !span_equals(severity, "error")))
        return false;
    out->line = (uint32_t)line;
    out->column = line ? (uint32_t)max_u64((uint64_t)column, 1) : 0;
    out->severity = is_warning ? "warning" : "error";
    out->file = keep_file(memory, value_text(item, "file"));
    out->code = keep_text(memory, value_text(item, "code"));
    out->message = keep_text(memory, value_text(item, "message"));
    return true;
}

/* Equal places keep the compiler's order. */
static int compare_places(const void *left, const void *right) {
    const ortet_diagnostic *a = *(const ortet_diagnostic *const *)left,
                           *b = *(const ortet_diagnostic *const *)right;
    int order = strcmp(a->file, b->file);
    if (order)
        return order;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    if (a->column != b->column)
        return a->column < b->column ? -1 : 1;
    return (a > b) - (a < b);
}

static ortet_status read_answer(report *self, const char *name, ortet_role role,
                                const ortet_value *answer, ortet_error *err) {
    const ortet_value *list = value_field(answer, "diagnostics", ORTET_LIST);
    if (!list)
        return FAIL(err, ORTET_BAD_GUEST, "%s must answer a map with a list \"diagnostics\"", name);
    size_t count = list->length;
    ortet_diagnostic *items = ortet__arena_array(&self->memory, count, sizeof *items);
    const ortet_diagnostic **order =
        (const ortet_diagnostic **)ortet__arena_array(&self->memory, count + 1, sizeof(void *));
    const char *checker = ortet__arena_copy(&self->memory, ortet_text(name));
    if (!items || !order || !checker)
        return FAIL_NOMEM(err);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        ortet_diagnostic *item = &items[i];
        if (!read_item(item, &self->memory, &list->as.items[i]))
            return FAIL(err, ORTET_BAD_GUEST,
                        "diagnostic %zu of %s needs a message, and may have a line and a column "
                        "from 0 and the severity \"error\" or \"warning\"",
                        i + 1, name);
        if (!item->file || !item->code || !item->message)
            return FAIL_NOMEM(err);
        item->checker = checker;
        ok = ok && strcmp(item->severity, "error") != 0;
        order[i] = item;
    }
    qsort((void *)order, count, sizeof(void *), compare_places);
    bool has_code = ok && role == ORTET_BUNDLER;
    if (has_code && !value_field(answer, "code", ORTET_STRING))
        return FAIL(err, ORTET_BAD_GUEST, "%s gave neither \"code\" nor an error", name);
    ortet_span code = has_code ? value_text(answer, "code") : ortet_text("");
    code.data = ortet__arena_copy(&self->memory, code);
    self->shown = (ortet_report){ok, order, count, code};
    return code.data ? ORTET_OK : FAIL_NOMEM(err);
}

static ortet_status read_result(ortet_report **out, const char *name, ortet_role role,
                                const ortet_result *result, ortet_error *err) {
    if (!result)
        return FAIL(err, ORTET_LIMIT, "the task of %s was cancelled", name);
    if (result->error)
        return ortet__compiler_failure(name, result, err);
    ortet_span refusal = value_text(result->value, "refusal");
    if (refusal.length)
        return FAIL(err, ORTET_INVALID, "%s", refusal.data);
    report *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    ortet_status status = read_answer(self, name, role, result->value, err);
    if (status)
        ortet_report_free(&self->shown);
    else
        *out = &self->shown;
    return status;
}

static ortet_status perform(ortet_report **out, ortet_runtime *runtime, ortet_role role,
                            const ortet_project *given, const ortet_task *given_task,
                            ortet_error *err) {
    *out = NULL;
    ortet_task task;
    compiler which;
    ortet_status status = ortet__read_options(&task, sizeof task, given_task, "ortet_task", err);
    if (!status)
        status = ortet__compiler_find(&which, runtime, role, task.compiler, err);
    if (status)
        return status;
    project files;
    ortet_result *result = NULL;
    status = ortet__project_open(&files, given, err);
    if (!status)
        status =
            ortet__compiler_run(&result, runtime, &which,
                                role == ORTET_CHECKER ? "check" : "bundle", &files, &task, err);
    if (!status)
        status = read_result(out, which.name, role, result, err);
    ortet_result_free(result);
    ortet__project_close(&files);
    return status;
}

ortet_status ortet_check(ortet_report **out, ortet_runtime *runtime, const ortet_project *given,
                         const ortet_task *task, ortet_error *err) {
    return perform(out, runtime, ORTET_CHECKER, given, task, err);
}

ortet_status ortet_bundle(ortet_report **out, ortet_runtime *runtime, const ortet_project *given,
                          const ortet_task *task, ortet_error *err) {
    return perform(out, runtime, ORTET_BUNDLER, given, task, err);
}
