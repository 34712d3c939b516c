/* Printing values and results as JSON. */
#include "cli.h"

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

int json_print_result(const ortet_result *result, const ortet_value *before) {
    ortet_buffer first = {0}, rest = {0};
    ortet_error err;
    bool failed = (before && ortet_value_to_json(&first, before, &err)) ||
                  ortet_result_to_json(&rest, result, &err);
    if (!failed && before) { /* Two objects become one: "{a}" and "{b}" give "{a" and ",b}". */
        output_write(ORTET_STDOUT, (ortet_span){first.data, first.length - 1});
        rest.data[0] = ',';
    }
    if (!failed)
        output_line(ORTET_STDOUT, (ortet_span){rest.data, rest.length});
    ortet_buffer_free(&first);
    ortet_buffer_free(&rest);
    return failed ? fail(EXIT_FAULT, "%s", err.message) : 0;
}
