/* What a sandbox does between runs. */
#include "operations.h"

static ortet_sandbox *box_of(const task *self) {
    return self->objects[0].pointer;
}

static ortet_status take_snapshot(task *self) {
    ortet_snapshot *snapshot;
    ortet_status status = ortet_sandbox_snapshot(&snapshot, box_of(self), self->err);
    task_made(self, SNAPSHOT, snapshot);
    return status;
}

static ortet_status describe(task *self) {
    ortet_buffer text;
    ortet_status status = ortet_sandbox_describe(&text, box_of(self), self->err);
    return take_buffer(&self->reply, status, TAG_TEXT, &text);
}

static ortet_status list_limits(task *self) {
    const ortet_limits *limits = ortet_sandbox_limits(box_of(self));
    const struct {
        const char *name;
        double value;
    } all[] = {
        {"timeout", limits->timeout},       {"cpu", limits->cpu},
        {"fuel", (double)limits->fuel},     {"output", (double)limits->output},
        {"memory", (double)limits->memory}, {"disk", (double)limits->disk},
        {"toolCalls", limits->tool_calls},  {"toolWait", limits->tool_wait},
        {"processes", limits->processes},
    };
    size_t head = put_head(&self->reply, ORTET_MAP, 0), count = 0;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (all[i].value > 0) {
            put_text(&self->reply, all[i].name);
            put_number(&self->reply, all[i].value);
            count++;
        }
    }
    set_count(&self->reply, head, count);
    return ORTET_OK;
}

static ortet_status list_pending(task *self) {
    put_calls(&self->reply, ortet_sandbox_pending(box_of(self)));
    return ORTET_OK;
}

static ortet_status list_processes(task *self) {
    ortet_value *list;
    return take_value(&self->reply, ortet_sandbox_processes(&list, box_of(self), self->err), &list);
}

static ortet_status install(task *self) {
    return ortet_sandbox_install(box_of(self), string_in(self->args, "name"),
                                 span_in(self->args, "module"), self->err);
}

static ortet_status finish_record(task *self) {
    return ortet_record_finish(box_of(self), self->err);
}

const operation sandbox_operations[] = {
    {"snapshot", take_snapshot},     {"describe", describe},
    {"limits", list_limits},         {"pending", list_pending},
    {"processes", list_processes},   {"install", install},
    {"finishRecord", finish_record}, {0},
};
