/* A result as one JSON object, with the fields of the Python package's Result. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

ortet_value value_of_bool(bool value) {
    return (ortet_value){.type = ORTET_BOOL, .as.boolean = value};
}

ortet_value value_of_int(int64_t value) {
    return (ortet_value){.type = ORTET_INT, .as.integer = value};
}

ortet_value value_of_span(ortet_span text) {
    return (ortet_value){.type = ORTET_STRING,
                         .length = (uint32_t)text.length,
                         .as.data = text.data ? text.data : ""};
}

ortet_value value_of_pairs(const ortet_value *items, size_t count) {
    return (ortet_value){.type = ORTET_MAP, .length = (uint32_t)(count / 2), .as.items = items};
}

int json_print(const ortet_value *value) {
    ortet_buffer text;
    ortet_error err;
    if (ortet_value_to_json(&text, value, &err) != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);
    output_line(ORTET_STDOUT, (ortet_span){text.data, text.length});
    ortet_buffer_free(&text);
    return 0;
}

static const ortet_value none = {.type = ORTET_NONE};

static ortet_value text_or_none(const char *text) {
    return text ? ortet_string(text) : none;
}

const char *call_status_name(ortet_call_status status) {
    static const char *const statuses[] = {
        [ORTET_CALL_OPEN] = "open",     [ORTET_CALL_PENDING] = "pending", [ORTET_CALL_OK] = "ok",
        [ORTET_CALL_FAILED] = "failed", [ORTET_CALL_DENIED] = "denied",
    };
    return statuses[status];
}

/* The list and its maps are one block, which the caller frees through `as.items`. */
static ortet_value list_calls(ortet_calls calls) {
    enum { WIDTH = 12 };
    ortet_value *maps = resize(NULL, calls.count * (WIDTH + 1) * sizeof *maps);
    for (size_t i = 0; i < calls.count; i++) {
        const ortet_call *call = calls.items[i];
        // clang-format off
        const ortet_value fields[WIDTH] = {
            ortet_string("id"), value_of_int(call->id),
            ortet_string("tool"), ortet_string(call->tool),
            ortet_string("args"), call->args ? *call->args : none,
            ortet_string("status"), ortet_string(call_status_name(call->status)),
            ortet_string("error_type"), text_or_none(call->error_type),
            ortet_string("error_message"), text_or_none(call->error_message),
        };
        // clang-format on
        maps[i] =
            value_of_pairs(memcpy(maps + calls.count + i * WIDTH, fields, sizeof fields), WIDTH);
    }
    return (ortet_value){.type = ORTET_LIST, .length = (uint32_t)calls.count, .as.items = maps};
}

int json_print_result(const ortet_result *result, const ortet_value *before) {
    const ortet_failure *failure =
        result->error ? result->error : &(ortet_failure){.kind = ORTET_FAILED_EXCEPTION};
    // clang-format off
    const ortet_value error[] = {
        ortet_string("kind"), ortet_string(ortet_failure_name(failure->kind)),
        ortet_string("type"), value_of_span(failure->type),
        ortet_string("message"), value_of_span(failure->message),
        ortet_string("traceback"), value_of_span(failure->traceback),
        ortet_string("line"), failure->line ? value_of_int(failure->line) : none,
    };
    const ortet_value stats[] = {
        ortet_string("duration"), {.type = ORTET_FLOAT, .as.real = result->stats.duration},
        ortet_string("peak_memory"), value_of_int((int64_t)result->stats.peak_memory),
        ortet_string("tool_calls"), value_of_int((int64_t)result->stats.tool_calls),
        ortet_string("fuel"), value_of_int((int64_t)result->stats.fuel),
    };
    // clang-format on
    const ortet_value calls[] = {list_calls(result->calls), list_calls(result->denied),
                                 list_calls(result->pending)};
    const struct {
        const char *opening;
        ortet_value value;
    } fields[] = {
        {"", before ? *before : value_of_pairs(NULL, 0)},
        {before ? ",\"ok\":" : "\"ok\":", value_of_bool(result->ok)},
        {",\"value\":", *result->value},
        {",\"text\":", result->text.data ? value_of_span(result->text) : none},
        {",\"stdout\":", value_of_span(result->out)},
        {",\"stderr\":", value_of_span(result->err)},
        {",\"truncated\":", value_of_bool(result->truncated)},
        {",\"exit_code\":", value_of_int(result->exit_code)},
        {",\"error\":", result->error ? value_of_pairs(error, COUNT_OF(error)) : none},
        {",\"rolled_back\":", value_of_bool(result->rolled_back)},
        {",\"displays\":", *result->displays},
        {",\"calls\":", calls[0]},
        {",\"denied\":", calls[1]},
        {",\"pending\":", calls[2]},
        {",\"stats\":", value_of_pairs(stats, COUNT_OF(stats))},
    };

    /* Field by field, since the value alone may be as large and as deep as a value can be. All are
     * converted before any is printed, so that a failure leaves no half of an object. */
    ortet_buffer texts[COUNT_OF(fields)] = {{0}};
    ortet_error err;
    ortet_status status = ORTET_OK;
    for (size_t i = 0; status == ORTET_OK && i < COUNT_OF(fields); i++)
        status = ortet_value_to_json(&texts[i], &fields[i].value, &err);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        size_t open = i == 0; /* the first map loses its closing brace */
        if (status == ORTET_OK) {
            output_write(ORTET_STDOUT, ortet_text(fields[i].opening));
            output_write(ORTET_STDOUT, (ortet_span){texts[i].data, texts[i].length - open});
        }
        ortet_buffer_free(&texts[i]);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        free((void *)calls[i].as.items);
    if (status != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);
    output_write(ORTET_STDOUT, ortet_text("}\n"));
    return 0;
}
