/* A result as one JSON object, with the fields of the Python package's Result. */
#include "cli.h"

static ortet_value boolean(bool value) {
    return (ortet_value){.type = ORTET_BOOL, .as.boolean = value};
}

static ortet_value integer(int64_t value) {
    return (ortet_value){.type = ORTET_INT, .as.integer = value};
}

static ortet_value string(ortet_span text) {
    return (ortet_value){.type = ORTET_STRING,
                         .length = (uint32_t)text.length,
                         .as.data = text.data ? text.data : ""};
}

static ortet_value map(const ortet_value *items, size_t count) {
    return (ortet_value){.type = ORTET_MAP, .length = (uint32_t)(count / 2), .as.items = items};
}

ortet_status json_print_result(const ortet_result *result, ortet_error *err) {
    const ortet_value none = {.type = ORTET_NONE};
    const ortet_failure *failure =
        result->error ? result->error : &(ortet_failure){.kind = ORTET_FAILED_EXCEPTION};
    // clang-format off
    const ortet_value error[] = {
        ortet_string("kind"), ortet_string(ortet_failure_name(failure->kind)),
        ortet_string("type"), string(failure->type),
        ortet_string("message"), string(failure->message),
        ortet_string("traceback"), string(failure->traceback),
        ortet_string("line"), failure->line ? integer(failure->line) : none,
    };
    const ortet_value stats[] = {
        ortet_string("duration"), {.type = ORTET_FLOAT, .as.real = result->stats.duration},
        ortet_string("peak_memory"), integer((int64_t)result->stats.peak_memory),
        ortet_string("tool_calls"), integer((int64_t)result->stats.tool_calls),
        ortet_string("fuel"), integer((int64_t)result->stats.fuel),
    };
    // clang-format on
    const struct {
        const char *opening;
        ortet_value value;
    } fields[] = {
        {"{\"ok\":", boolean(result->ok)},
        {",\"value\":", *result->value},
        {",\"text\":", result->text.data ? string(result->text) : none},
        {",\"stdout\":", string(result->out)},
        {",\"stderr\":", string(result->err)},
        {",\"truncated\":", boolean(result->truncated)},
        {",\"exit_code\":", integer(result->exit_code)},
        {",\"error\":", result->error ? map(error, COUNT_OF(error)) : none},
        {",\"rolled_back\":", boolean(result->rolled_back)},
        {",\"displays\":", *result->displays},
        {",\"stats\":", map(stats, COUNT_OF(stats))},
    };

    /* Field by field, since the value alone may be as large and as deep as a value can be. All are
     * converted before any is printed, so that a failure leaves no half of an object. */
    ortet_buffer texts[COUNT_OF(fields)] = {{0}};
    ortet_status status = ORTET_OK;
    for (size_t i = 0; status == ORTET_OK && i < COUNT_OF(fields); i++)
        status = ortet_value_to_json(&texts[i], &fields[i].value, err);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (status == ORTET_OK) {
            output_write(ORTET_STDOUT, ortet_text(fields[i].opening));
            output_write(ORTET_STDOUT, (ortet_span){texts[i].data, texts[i].length});
        }
        ortet_buffer_free(&texts[i]);
    }
    if (status == ORTET_OK)
        output_write(ORTET_STDOUT, ortet_text("}\n"));
    return status;
}
