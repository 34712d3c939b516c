/* Building values, and printing them and results as JSON. */
#include "cli.h"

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

void list_add(ortet_value *list, ortet_value item) {
    ortet_value *items = resize((void *)list->as.items, (list->length + 1) * sizeof *items);
    items[list->length] = item;
    *list = (ortet_value){ORTET_LIST, list->length + 1, {.items = items}};
}

void map_set(ortet_value *map, const char *key, ortet_value value) {
    ortet_value *items = resize((void *)map->as.items, 2 * (map->length + 1) * sizeof *items);
    uint32_t at = 0;
    while (at < map->length && strcmp(items[2 * at].as.data, key) != 0)
        at++;
    items[2 * at] = ortet_string(key);
    items[2 * at + 1] = value;
    *map = (ortet_value){ORTET_MAP, map->length + (at == map->length), {.items = items}};
}

void json_print(const ortet_value *value) {
    ortet_buffer text;
    if (ortet_value_to_json(&text, value, &last_error))
        quit(EXIT_FAULT, "%s", last_error.message);
    output_line(ORTET_STDOUT, span_of(text));
    ortet_buffer_free(&text);
}

void json_print_result(const ortet_result *result, const ortet_value *before) {
    ortet_buffer first = {0}, rest;
    if ((before && ortet_value_to_json(&first, before, &last_error)) ||
        ortet_result_to_json(&rest, result, &last_error))
        quit(EXIT_FAULT, "%s", last_error.message);
    if (before) { /* Two objects become one: "{a}" and "{b}" give "{a" and ",b}". */
        output_write(ORTET_STDOUT, (ortet_span){first.data, first.length - 1});
        rest.data[0] = ',';
    }
    output_line(ORTET_STDOUT, span_of(rest));
    ortet_buffer_free(&first);
    ortet_buffer_free(&rest);
}
