/* A table of calls as bytes. See docs/formats.md. */
#include "base/text.h"
#include "gate/private.h"

enum { MOST_UNMADE_CALLS = 100000, MOST_CALL_TEXT = 16 << 10 };
enum { HIT_LIMIT = 1, TIMED_OUT = 2, FLOODED = 4 };
enum { WAS_MADE = 1, IS_LISTED = 2 };
enum { FORGOTTEN, PENDING, ANSWERED, CLOSED };

static uint8_t stage_of(const call_record *record, bool is_paused) {
    if (!record || !is_paused)
        return record && record->is_listed ? CLOSED : FORGOTTEN;
    if (record->stage == STAGE_PENDING)
        return PENDING;
    return record->stage == STAGE_ANSWERED ? ANSWERED : CLOSED;
}

static void write_arguments(buffer *out, const shared_value *args) {
    size_t start = out->length;
    buffer_add_u64(out, 0);
    /* A guest's message may nest deeper than a value of the host's, and be refused for it. */
    if (args && ortet__wire_value(out, args->value, "args", NULL))
        ortet__buffer_cut(out, start + sizeof(uint64_t));
    if (!out->failed)
        memcpy(out->data + start, &(uint64_t){out->length - start - sizeof(uint64_t)},
               sizeof(uint64_t));
}

static void write_call(buffer *out, const call_record *record, uint8_t stage) {
    uint8_t small[] = {(uint8_t)record->shown.kind, (uint8_t)record->shown.status,
                       (record->was_made ? WAS_MADE : 0) | (record->is_listed ? IS_LISTED : 0)};
    ortet__buffer_add(out, small, sizeof small);
    buffer_add_u32(out, (uint32_t)record->weight);
    const buffer *texts[] = {&record->name, &record->step, &record->error_type,
                             &record->error_message};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_add_sized(out, ortet__utf8_cut(ortet_text(texts[i]->data), MOST_CALL_TEXT));
    write_arguments(out, record->args);
    if (stage == ANSWERED)
        buffer_add_sized(out, buffer_span(&record->answer));
}

void ortet__table_write(buffer *out, const call_table *table, bool is_paused) {
    buffer_add_u32(out, (uint32_t)table_count(table));
    if (!table_count(table))
        return;
    uint32_t numbers[] = {table->first_id, table->first_guest_id, table->made, table->denied};
    ortet__buffer_add(out, numbers, sizeof numbers);
    buffer_add_u8(out, (table->hit_limit ? HIT_LIMIT : 0) | (table->timed_out ? TIMED_OUT : 0) |
                           (table->flooded ? FLOODED : 0));
    for (size_t i = 0; i < table_count(table); i++) {
        uint8_t stage = stage_of(table_record(table, i), is_paused);
        buffer_add_u8(out, stage);
        if (stage != FORGOTTEN)
            write_call(out, table_record(table, i), stage);
    }
    EACH_ITEM (uint32_t, index, &table->answered.items)
        if (stage_of(table_record(table, *index), is_paused) == ANSWERED)
            buffer_add_u32(out, *index);
}

/* The host is shown these as C strings, so none may hide anything behind a NUL. */
static void read_text(buffer *out, unpacker *in, reader *from) {
    ortet_span text = reader_sized(from);
    from->failed |= text.length > MOST_CALL_TEXT || memchr(text.data, 0, text.length) ||
                    ortet__utf8_prefix(text, true) < text.length;
    if (!from->failed)
        ortet__buffer_add(out, text.data, text.length);
    if (out->failed)
        unpack_out_of_memory(in);
}

/* Returns the memory that they take. */
static uint64_t read_arguments(call_record *record, unpacker *in, reader *from) {
    ortet_span message = reader_sized(from);
    ortet_value *args = NULL;
    if (!message.length || in->status ||
        !ortet__unpack_check(in, ortet__wire_read(&args, message, &in->cause)))
        return 0;
    uint64_t bytes = message.length;
    value_walk walk;
    for (ortet__walk_start(&walk, args); ortet__walk_next(&walk);)
        bytes += walk.leaving ? 0 : sizeof *args;
    bool has_types = args->type == ORTET_LIST && args->length == 2;
    from->failed |= (has_types ? args->as.items : args)->type != ORTET_MAP;
    if (from->failed)
        ortet_value_free(args);
    else if (!ortet__record_set_arguments(record, args))
        unpack_out_of_memory(in);
    return bytes;
}

/* Nothing but its name, its step and its arguments is believed of a pending call. It is checked
 * anew when it is approved, and these very arguments are then sent. */
static void check_pending(call_record *record, unpacker *in, reader *from) {
    from->failed |= record->shown.kind != ORTET_CALL_TOOL || record->was_made ||
                    record->is_listed || record->shown.status != ORTET_CALL_PENDING ||
                    !record->args || !record->step.length || record->error_type.length;
    if (from->failed || in->status ||
        !ortet__unpack_check(in, ortet__value_check_keys(record->args->value, &in->cause)))
        return;
    if (!ortet__record_take_ticket(record))
        unpack_out_of_memory(in);
}

static uint64_t read_call(call_table *table, call_record *record, uint8_t stage, unpacker *in,
                          reader *from) {
    uint8_t kind = reader_u8(from), status = reader_u8(from), flags = reader_u8(from);
    from->failed |= !kind || kind > ORTET_CALL_STORE || !status || status > ORTET_CALL_DENIED;
    record->shown.kind = kind;
    record->shown.status = status;
    record->was_made = flags & WAS_MADE;
    record->is_listed = flags & IS_LISTED;
    record->weight = reader_u32(from);
    buffer *texts[] = {&record->name, &record->step, &record->error_type, &record->error_message};
    uint64_t bytes = sizeof *record;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        read_text(texts[i], in, from);
        bytes += texts[i]->capacity;
    }
    bytes += read_arguments(record, in, from);
    ortet__record_refresh(record);
    if (stage == ANSWERED) {
        ortet_span answer = reader_sized(from);
        from->failed |= answer.length < 2 || answer.length > ORTET_WIRE_MAX_BYTES;
        ortet__buffer_add(&record->answer, answer.data, answer.length);
        if (record->answer.failed)
            unpack_out_of_memory(in);
    } else if (stage == PENDING) {
        check_pending(record, in, from);
    }
    record->cost = record->args ? ortet__value_cost(record->args->value) : 0;
    if (stage == CLOSED)
        table->listed_bytes += record->cost;
    else
        table->open_bytes += record->cost + record->answer.length;
    /* The answered wait in the queued stage until their order is read. */
    if (stage != ANSWERED)
        ortet__table_move(table, record, stage == PENDING ? STAGE_PENDING : STAGE_CLOSED);
    return bytes;
}

static void read_calls(call_table *out, unpacker *in, reader *from, size_t count, bool is_paused) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && !from->failed && !in->status; i++) {
        uint8_t stage = reader_u8(from);
        call_record *record = ortet__table_add(out, ORTET_CALL_TOOL, ortet_text(""));
        from->failed |= stage > CLOSED || (!is_paused && (stage == PENDING || stage == ANSWERED));
        if (!record)
            unpack_out_of_memory(in);
        else if (stage == FORGOTTEN)
            ortet__table_close(out, record);
        else
            bytes += read_call(out, record, stage, in, from);
        if (bytes > most_run_bytes(&in->most))
            ortet__refuse(in, "a run's calls pass the memory limit; load it with a higher limit");
    }
    while (out->in_stage[STAGE_QUEUED] && !from->failed && !in->status) {
        call_record *record = table_record(out, reader_u32(from));
        if (record && record->stage == STAGE_QUEUED)
            ortet__table_move(out, record, STAGE_ANSWERED);
        else
            from->failed = true;
    }
}

void ortet__table_read(call_table *out, unpacker *in, reader *from, bool is_paused) {
    uint32_t count = reader_u32(from);
    if (count > (uint64_t)in->most.tool_calls + MOST_UNMADE_CALLS)
        ortet__refuse(in, "a run passes the limit of %u tool calls; load it with a higher limit",
                      in->most.tool_calls);
    if (count && !in->status) {
        out->first_id = reader_u32(from);
        out->first_guest_id = reader_u32(from);
        out->made = reader_u32(from);
        out->denied = reader_u32(from);
        uint8_t flags = reader_u8(from);
        out->hit_limit = flags & HIT_LIMIT;
        out->timed_out = flags & TIMED_OUT;
        out->flooded = flags & FLOODED;
        read_calls(out, in, from, count, is_paused);
    }
    if (out->answered.items.failed)
        unpack_out_of_memory(in);
    if (from->failed || (is_paused && !out->in_stage[STAGE_PENDING]))
        ortet__refuse(in, "a run's calls are malformed");
}
