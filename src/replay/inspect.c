/* Describing a stored file without its guests. */
#include "base/value.h"
#include "format/snapshot_base.h"
#include "format/snapshot_disk.h"
#include "format/snapshot_envelope.h"
#include "replay/journal_file.h"
#include "runtime/libraries.h"
#include "sandbox/pause.h"

/* A map or list whose count is filled in as it grows. */
typedef struct growing {
    buffer *out;
    size_t head;
    uint32_t count;
} growing;

static growing begin(buffer *out, enum ortet_wire_tag tag) {
    growing self = {out, out->length, 0};
    ortet__wire_head(out, tag, 0);
    return self;
}

/* Counts one more item, and writes its key if there is one. The value is the caller's to write. */
static buffer *item(growing *self, const char *key) {
    self->count++;
    if (!self->out->failed)
        memcpy(self->out->data + self->head + 1, &self->count, sizeof self->count);
    if (key)
        ortet__wire_string(self->out, key);
    return self->out;
}

static void add_count(growing *map, const char *key, uint64_t value) {
    ortet__wire_int(item(map, key), value > INT64_MAX ? INT64_MAX : (int64_t)value);
}

static void add_flag(growing *map, const char *key, bool value) {
    buffer_add_u8(item(map, key), value ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
}

static void add_seconds(growing *map, const char *key, double value) {
    buffer_add_u8(item(map, key), ORTET_WIRE_FLOAT);
    ortet__buffer_add(map->out, &value, sizeof value);
}

static void describe_guests(growing *list, unpacker *in) {
    for (named_guest named; ortet__guest_unpack(&named, in);) {
        if (list->count == MOST_GUESTS)
            ortet__refuse(in, "it names too many guests");
        growing map = begin(item(list, NULL), ORTET_WIRE_MAP);
        ortet__wire_string(item(&map, "name"), named.identity.name);
        ortet__wire_string(item(&map, "id"), ortet__digest_text(named.identity.id).text);
        ortet__wire_string(item(&map, "module_sha256"),
                           ortet__digest_text(named.identity.module_hash).text);
        add_flag(&map, "embedded", named.is_embedded);
    }
}

static void describe_sections(buffer *out, reader in) {
    static const struct {
        const char *name, *tags;
    } groups[] = {{"guests", "GUST BNDL LIBR"},
                  {"memory", "PROC PAGE"},
                  {"files", "TREE MNTS OPEN"},
                  {"paused", "PAUS PLIM"},
                  {"other", ""}};
    uint64_t sizes[COUNT_OF(groups)] = {0};
    while (in.left) {
        size_t before = in.left, group = 0;
        section found = ortet__section_next(&in);
        while (group + 1 < COUNT_OF(groups) && !strstr(groups[group].tags, found.tag))
            group++;
        sizes[group] += before - in.left;
    }
    growing map = begin(out, ORTET_WIRE_MAP);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        add_count(&map, groups[i].name, sizes[i]);
}

/* As the file has them, whatever a load would lower them to. */
static void describe_limits(buffer *out, unpacker *in) {
    ortet__unpack_need(in, "SETS", MOST_SETTINGS_BYTES);
    ortet_limits limits = ortet__stored_limits(in->body);
    growing map = begin(out, ORTET_WIRE_MAP);
    add_seconds(&map, "timeout", limits.timeout);
    add_seconds(&map, "tool_wait", limits.tool_wait);
    add_seconds(&map, "cpu", limits.cpu);
    add_count(&map, "fuel", limits.fuel);
    add_count(&map, "output", limits.output);
    add_count(&map, "memory", limits.memory);
    add_count(&map, "disk", limits.disk);
    add_count(&map, "tool_calls", limits.tool_calls);
    add_count(&map, "processes", limits.processes);
}

static void describe_pending(buffer *out, unpacker *in) {
    growing list = begin(out, ORTET_WIRE_LIST);
    paused_run *paused = ortet__pause_unpack(in, NULL, &in->most);
    for (size_t i = 0; paused && !in->status && i < table_count(&paused->table); i++) {
        const ortet_call *call = ortet__table_pending(&paused->table, i);
        if (!call)
            continue;
        growing map = begin(item(&list, NULL), ORTET_WIRE_MAP);
        add_count(&map, "id", call->id);
        ortet__wire_string(item(&map, "tool"), call->tool);
        (void)ortet__unpack_check(
            in, ortet__wire_value(item(&map, "args"), call->args, "args", &in->cause));
    }
    ortet__pause_release(paused);
}

static void describe_snapshot(growing *map, unpacker *in, ortet_span file, ortet_span key) {
    ortet__snapshot_open(in, file, key);
    (void)ortet__base_unpack(in, NULL);
    ortet__wire_string(item(map, "kind"), "snapshot");
    add_count(map, "format", SNAPSHOT_FORMAT);
    add_count(map, "bytes", file.length);
    add_flag(map, "authenticated", key.length);
    describe_sections(item(map, "sections"), in->in);
    section skipped;
    (void)ortet__unpack_skip(&skipped, in, MODULE_SECTION);
    growing guests = begin(item(map, "guests"), ORTET_WIRE_LIST);
    describe_guests(&guests, in);
    ortet__embedded_libraries_unpack(in, NULL, false);
    describe_limits(item(map, "limits"), in);
    (void)ortet__unpack_skip(&skipped, in, "SPNT");
    world state;
    add_count(map, "memory", ortet__world_unpack_files(&state, in));
    add_count(map, "disk", state.files.own.used);
    ortet__world_release(&state);
    describe_pending(item(map, "pending"), in);
    ortet__unpack_end(in);
}

static void describe_journal(growing *map, unpacker *in, const char *path) {
    journal_reader file;
    ortet__journal_open(&file, in, path);
    ortet__wire_string(item(map, "kind"), "journal");
    add_count(map, "format", JOURNAL_FORMAT);
    add_count(map, "bytes", file.size);
    add_count(map, "runs", file.runs);
    add_count(map, "sandboxes", file.sandboxes);
    add_flag(map, "complete", file.is_complete);
    growing guests = begin(item(map, "guests"), ORTET_WIRE_LIST);
    for (record_kind kind; (kind = ortet__journal_next(&file, in));)
        if (kind == RECORD_GUEST)
            describe_guests(&guests, in);
    ortet__journal_reader_close(&file);
}

ortet_status ortet_inspect(ortet_value **out, const char *path, const ortet_load_options *options,
                           ortet_error *err) {
    *out = NULL;
    ortet_load_options given;
    unpacker in;
    buffer file = {0}, message = {0};
    ortet_status status = ortet__load_options(&given, &in, options, err);
    if (!status)
        status = ortet__read_snapshot_file(&file, path, err);
    if (!status) {
        growing map = begin(&message, ORTET_WIRE_MAP);
        if (span_equals(buffer_span(&file), JOURNAL_MAGIC))
            describe_journal(&map, &in, path);
        else
            describe_snapshot(&map, &in, buffer_span(&file), given.key);
        status = ortet__unpacker_finish(&in, path, err);
    }
    if (!status)
        status = ortet__wire_finish(out, &message, err);
    FREE_BUFFERS(&message, &file);
    return status;
}
