/* What the operations share. */
#include "operations.h"

#include <stdio.h>
#include <stdlib.h>

void object_free(object self) {
    if (self.kind == RUNTIME)
        ortet_runtime_free(self.pointer);
    else if (self.kind == GRANTS)
        ortet_grants_free(self.pointer);
    else if (self.kind == SANDBOX)
        ortet_sandbox_free(self.pointer);
    else if (self.kind == SNAPSHOT)
        ortet_snapshot_free(self.pointer);
}

void task_made(task *self, enum object_kind kind, void *pointer) {
    self->made = (object){pointer ? kind : NO_OBJECT, pointer};
}

ortet_status fail_for_memory(ortet_error *err) {
    *err = (ortet_error){.status = ORTET_NOMEM};
    (void)snprintf(err->message, sizeof err->message, "%s", ortet_status_text(ORTET_NOMEM));
    return ORTET_NOMEM;
}

ortet_status read_list(pointers *out, const task *self, const char *key, size_t size,
                       item_reader *read) {
    const ortet_value *list = ortet_value_get(self->args, key);
    if (!list)
        return ORTET_OK;
    const void **array = (const void **)calloc(list->length + 1, sizeof *array + size);
    if (!array)
        return fail_for_memory(self->err);
    char *rooms = (char *)(array + list->length);
    for (size_t i = 0; i < list->length; i++)
        array[i] = read(rooms + i * size, &list->as.items[i]);
    *out = (pointers){(void *)array, list->length};
    return ORTET_OK;
}

ortet_status read_duration(double *out, const ortet_value *map, const char *key, ortet_error *err) {
    const char *text = string_in(map, key);
    *out = number_of(ortet_value_get(map, key));
    return text ? ortet_parse_duration(out, key, text, err) : ORTET_OK;
}

static ortet_status read_size(uint64_t *out, const ortet_value *map, const char *key,
                              ortet_error *err) {
    const char *text = string_in(map, key);
    *out = (uint64_t)number_of(ortet_value_get(map, key));
    return text ? ortet_parse_size(out, key, text, err) : ORTET_OK;
}

ortet_status read_limits(ortet_limits *out, const ortet_value *map, ortet_error *err) {
    *out = (ortet_limits){.size = sizeof *out};
    if (!map)
        return ORTET_OK;
    out->fuel = (uint64_t)number_of(ortet_value_get(map, "fuel"));
    out->tool_calls = (uint32_t)number_of(ortet_value_get(map, "toolCalls"));
    out->processes = (uint32_t)number_of(ortet_value_get(map, "processes"));
    bool failed = read_duration(&out->timeout, map, "timeout", err) ||
                  read_duration(&out->cpu, map, "cpu", err) ||
                  read_duration(&out->tool_wait, map, "toolWait", err) ||
                  read_size(&out->output, map, "output", err) ||
                  read_size(&out->memory, map, "memory", err) ||
                  read_size(&out->disk, map, "disk", err);
    return failed ? err->status : ORTET_OK;
}
