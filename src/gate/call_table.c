/* The records of a run's calls. */
#include <stdlib.h>

#include "base/text.h"
#include "gate/private.h"

enum { MOST_NAME_BYTES = 256, MOST_LISTED_DENIALS = 1000 };
enum { MOST_LISTED_BYTES = 128 << 20, SMALL_COST = 4096 };

size_t ortet__value_cost(const ortet_value *value) {
    enum { SLOT = sizeof *value + sizeof(void *), NUMBER = 32, OBJECT = 64, TABLE = 160 };
    size_t cost = 0;
    value_walk walk;
    for (ortet__walk_start(&walk, value); ortet__walk_next(&walk);) {
        const ortet_value *node = walk.value;
        if (walk.leaving)
            continue;
        cost += SLOT;
        if (node->type == ORTET_INT || node->type == ORTET_FLOAT)
            cost += NUMBER;
        else if (value_has_items(node))
            cost += node->type == ORTET_MAP && node->length ? OBJECT + TABLE : OBJECT;
        else if (node->type != ORTET_NONE && node->type != ORTET_BOOL)
            cost += OBJECT + 2 * (size_t)node->length;
    }
    return cost;
}

static const char *text_or_null(const buffer *text) {
    return text->length ? text->data : NULL;
}

void ortet__record_refresh(call_record *self) {
    ortet_call *shown = &self->shown;
    shown->tool = buffer_span(&self->name).data;
    const ortet_value *kept = self->args ? self->args->value : &ortet__none;
    bool has_types = kept->type == ORTET_LIST;
    shown->args = has_types ? &kept->as.items[0] : kept;
    shown->types = has_types ? &kept->as.items[1] : NULL;
    shown->step = text_or_null(&self->step);
    shown->error_type = text_or_null(&self->error_type);
    shown->error_message = shown->error_type ? buffer_span(&self->error_message).data : NULL;
}

bool ortet__record_set_arguments(call_record *self, ortet_value *args) {
    ortet__shared_value_release(self->args);
    self->args = args ? ortet__shared_value(args) : NULL;
    ortet__record_refresh(self);
    return self->args;
}

bool ortet__record_take_ticket(call_record *self) {
    self->once = calloc(1, sizeof *self->once);
    if (self->once)
        atomic_init(&self->once->refs, 1);
    return self->once;
}

void ortet__record_drop_ticket(call_record *self) {
    if (self->once && ref_drop(&self->once->refs))
        free(self->once);
    self->once = NULL;
}

void ortet__record_end_transfer(call_record *self) {
    ortet__http_transfer_free(self->transfer);
    if (self->operation)
        ortet__store_end(self->operation);
    free(self->operation);
    ortet_value_free(self->request);
    self->transfer = NULL;
    self->operation = NULL;
    self->request = NULL;
}

static void free_record(call_record *self) {
    if (!self)
        return;
    FREE_BUFFERS(&self->approved, &self->name, &self->step, &self->error_type, &self->error_message,
                 &self->answer);
    ortet__shared_value_release(self->args);
    ortet__record_end_transfer(self);
    ortet__record_drop_ticket(self);
    free(self);
}

/* Gives `copy`, which so far aliases another buffer, bytes of its own. */
static bool detach(buffer *copy) {
    ortet_span bytes = buffer_span(copy);
    *copy = (buffer){0};
    ortet__buffer_add(copy, bytes.data, bytes.length);
    return !copy->failed;
}

static call_record *copy_record(const call_record *from, bool with_answer) {
    call_record *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = *from;
    self->tool = NULL;
    self->request = NULL;
    self->transfer = NULL;
    self->operation = NULL;
    if (!with_answer)
        self->answer = (buffer){0};
    if (self->args)
        ref_take(&self->args->refs);
    if (self->once)
        ref_take(&self->once->refs);
    buffer *owned[] = {&self->approved,   &self->name,          &self->step,
                       &self->error_type, &self->error_message, &self->answer};
    bool whole = true;
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        whole &= detach(owned[i]);
    if (!whole) {
        free_record(self);
        return NULL;
    }
    ortet__record_refresh(self);
    return self;
}

static bool append(buffer *list, call_record *record) {
    ortet__buffer_add(list, (const void *)&record, sizeof(call_record *));
    if (list->failed)
        free_record(record);
    return !list->failed;
}

call_record *ortet__table_add(call_table *self, ortet_call_kind kind, ortet_span name) {
    call_record *record = calloc(1, sizeof *record);
    if (!record)
        return NULL;
    record->shown = (ortet_call){.id = self->first_id + (uint32_t)table_count(self),
                                 .kind = kind,
                                 .status = ORTET_CALL_OPEN};
    ortet__add_repaired(&record->name, ortet__utf8_cut(name, MOST_NAME_BYTES));
    ortet__record_refresh(record);
    self->records.failed |= record->name.failed;
    if (!append(&self->records, record))
        return NULL;
    self->in_stage[STAGE_QUEUED]++;
    return record;
}

static index_queue *queue_of(call_table *self, call_stage stage) {
    if (stage == STAGE_QUEUED)
        return &self->queued;
    return stage == STAGE_ANSWERED ? &self->answered : NULL;
}

void ortet__table_move(call_table *self, call_record *record, call_stage stage) {
    self->in_stage[record->stage]--;
    self->in_stage[stage]++;
    record->stage = stage;
    index_queue *queue = queue_of(self, stage);
    if (queue)
        buffer_add_u32(&queue->items, record->shown.id - self->first_id);
}

call_record *ortet__table_next(call_table *self, call_stage stage) {
    index_queue *queue = queue_of(self, stage);
    for (const uint32_t *index; (index = ITEM_AT(uint32_t, &queue->items, queue->taken));
         queue->taken++) {
        call_record *record = table_record(self, *index);
        if (record && record->stage == stage)
            return record;
    }
    queue->taken = 0;
    ortet__buffer_cut(&queue->items, 0);
    return NULL;
}

void ortet__table_deny(call_table *self, call_record *record) {
    record->is_listed = self->denied++ < MOST_LISTED_DENIALS;
    bool has_room =
        record->cost <= SMALL_COST || self->denied_bytes + record->cost <= MOST_DENIED_BYTES;
    if (record->is_listed && has_room)
        self->denied_bytes += record->cost;
    else
        (void)ortet__record_set_arguments(record, NULL);
    ortet__record_end_transfer(record);
    self->open_bytes -= record->cost;
    record->cost = 0;
}

void ortet__table_close(call_table *self, call_record *record) {
    ortet__table_move(self, record, STAGE_CLOSED);
    self->open_bytes -= record->cost;
    if (!record->is_listed) {
        ((call_record **)(void *)self->records.data)[record->shown.id - self->first_id] = NULL;
        free_record(record);
    } else if (self->listed_bytes + record->cost <= MOST_LISTED_BYTES) {
        self->listed_bytes += record->cost;
    } else {
        (void)ortet__record_set_arguments(record, NULL);
    }
}

bool ortet__table_copy(call_table *out, const call_table *from) {
    *out = *from;
    out->records = (buffer){0};
    bool whole = detach(&out->queued.items);
    whole &= detach(&out->answered.items);
    for (size_t i = 0; whole && i < table_count(from); i++) {
        const call_record *record = table_record(from, i);
        call_record *copy = record ? copy_record(record, true) : NULL;
        whole = (copy || !record) && append(&out->records, copy);
    }
    if (!whole)
        ortet__table_clear(out);
    return whole;
}

void ortet__table_restart_chains(call_table *self) {
    EACH_ITEM (call_record *, each, &self->records) {
        if (*each) {
            (*each)->next_step = 0;
            (*each)->has_place = (*each)->met_approver = false;
        }
    }
}

void ortet__table_clear(call_table *self) {
    size_t count = table_count(self);
    for (size_t i = 0; i < count; i++)
        free_record(table_record(self, i));
    FREE_BUFFERS(&self->records, &self->queued.items, &self->answered.items);
    *self = (call_table){.first_id = self->first_id + (uint32_t)count};
}

static bool passes(const call_record *record, call_filter filter) {
    if (filter == CALLS_PENDING)
        return record->stage == STAGE_PENDING;
    return record->is_listed && record->was_made == (filter == CALLS_MADE);
}

bool ortet__table_list(ortet_calls *out, const call_table *self, call_filter filter) {
    buffer list = {0};
    bool whole = true;
    for (size_t i = 0; whole && i < table_count(self); i++) {
        const call_record *record = table_record(self, i);
        if (!record || !passes(record, filter))
            continue;
        call_record *copy = copy_record(record, false);
        whole = copy && append(&list, copy);
    }
    /* A record starts with its ortet_call. */
    *out = (ortet_calls){(const ortet_call *const *)(void *)list.data,
                         list.length / sizeof(call_record *)};
    if (!whole)
        ortet__call_list_free(out);
    return whole;
}

void ortet__call_list_free(ortet_calls *list) {
    for (size_t i = 0; i < list->count; i++)
        free_record((call_record *)list->items[i]);
    free((void *)list->items);
    *list = (ortet_calls){0};
}

call_stage ortet__table_stage(const call_table *self, uint32_t guest_id) {
    const call_record *record = table_record(self, guest_id - self->first_guest_id);
    return record ? record->stage : STAGE_CLOSED;
}

bool ortet__table_next_answer(uint32_t *guest_id, call_table *self, size_t *cursor) {
    if (!*cursor)
        (void)ortet__table_next(self, STAGE_ANSWERED);
    const index_queue *order = &self->answered;
    for (const uint32_t *index;
         (index = ITEM_AT(uint32_t, &order->items, order->taken + (*cursor)++));) {
        *guest_id = self->first_guest_id + *index;
        if (ortet__table_stage(self, *guest_id) == STAGE_ANSWERED)
            return true;
    }
    return false;
}

const ortet_call *ortet__table_pending(const call_table *self, size_t index) {
    const call_record *record = table_record(self, index);
    return record && record->stage == STAGE_PENDING ? &record->shown : NULL;
}
