#include "relay.h"

#include <inttypes.h>

#include "base/value.h"
#include "kernel/kernel.h"

/* The guest's own few bytes lie past the longest script. */
enum { VECTOR = MOST_SCRIPT_BYTES, LENGTH = VECTOR + 4, EMPTY_MAP = VECTOR + 16 };

static const import *imports[128];
static size_t import_count;

static void add_import(buffer *wat, const import *each) {
    ortet__buffer_format(wat, "(import '%s' '%s' (func $%s (param", each->module, each->name,
                         each->name);
    for (const char *type = each->parameters; *type; type++)
        buffer_add_text(wat, *type == 'I' ? " i64" : " i32");
    buffer_add_text(wat, each->has_result ? ") (result i32)))" : ")))");
}

static void add_case(buffer *wat, size_t index) {
    const import *each = imports[index];
    ortet__buffer_format(wat, "local.get $at i32.load i32.const %zu i32.eq if ", index + 1);
    for (size_t i = 0; each->parameters[i]; i++)
        ortet__buffer_format(wat, "local.get $at i64.load offset=%zu call $argument %s ",
                             offsetof(relayed, args) + i * sizeof(uint64_t),
                             each->parameters[i] == 'I' ? "" : "i32.wrap_i64");
    ortet__buffer_format(wat, "call $%s %s end ", each->name,
                         each->has_result ? "global.set $last" : "");
}

ortet_runtime *relay_runtime(void) {
    buffer wat = {0};
    buffer_add_text(&wat, "(module");
    for (const import *const *list = ortet__imports; *list; list++)
        for (const import *each = *list; each->name && import_count < COUNT_OF(imports); each++)
            add_import(&wat, imports[import_count++] = each);
    ortet__buffer_format(
        &wat,
        "(memory %d) (data (i32.const %d) 'M') (global $last (mut i32) (i32.const 0))"
        "(func (export 'ortet_init') (result i32) (i32.const 0))"
        "(func $argument (param i64) (result i64) (select (i64.extend_i32_s (global.get $last))"
        " (local.get 0) (i64.eq (local.get 0) (i64.const %" PRIu64 "))))"
        "(func (export 'ortet_eval') (param i32 i32) (local $at i32)"
        " (i32.store (i32.const %d) (i32.const %d))"
        " (drop (call $fd_read (i32.const 0) (i32.const %d) (i32.const 1) (i32.const %d)))"
        " (call $reply (i32.const %d) (i32.const 5)) loop ",
        (int)(MOST_SCRIPT_BYTES / WASM_PAGE) + 1, EMPTY_MAP, LAST_RESULT, LENGTH, MOST_SCRIPT_BYTES,
        VECTOR, LENGTH, EMPTY_MAP);
    for (size_t i = 0; i < import_count; i++)
        add_case(&wat, i);
    ortet__buffer_format(
        &wat,
        "(i32.store offset=4 (local.get $at) (global.get $last))"
        "(br_if 0 (i32.load (local.tee $at (i32.add (local.get $at) (i32.const %zu))))) end"
        "(drop (call $fd_write (i32.const 1) (i32.const %d) (i32.const 1) (i32.const %d)))))",
        sizeof(relayed), VECTOR, LENGTH);
    const char *folder = wat_guest(wat.data);
    ortet__buffer_free(&wat);
    return fuzz_runtime(&folder, 1);
}

static char *extend(script *self, size_t size) {
    size_t list = self->bytes.length ? 0 : (MOST_RELAYED + 1) * sizeof(relayed);
    char *room = ortet__buffer_extend(&self->bytes, list + size);
    REQUIRE(room && self->bytes.length <= MOST_SCRIPT_BYTES, "the script is too long");
    return (char *)memset(room, 0, list + size) + list;
}

uint64_t relay_room(script *self, size_t size) {
    const char *room = extend(self, size);
    return (uint64_t)(room - self->bytes.data);
}

uint64_t relay_data(script *self, ortet_span data) {
    memcpy(extend(self, data.length), data.data, data.length);
    return self->bytes.length - data.length;
}

void relay_call(script *self, const char *name, const uint64_t *args, size_t count) {
    relayed call = {0};
    for (size_t i = 0; i < import_count && !call.import; i++)
        call.import = strcmp(imports[i]->name, name) ? 0 : (uint32_t)i + 1;
    REQUIRE(call.import && count == strlen(imports[call.import - 1]->parameters),
            "no import is %s with %zu arguments", name, count);
    memcpy(call.args, args, count * sizeof *args);
    (void)extend(self, 0);
    if (self->count < MOST_RELAYED)
        memcpy(self->bytes.data + self->count++ * sizeof call, &call, sizeof call);
}

ortet_result *relay_run(ortet_sandbox *box, script *self) {
    (void)extend(self, 0);
    ortet_request request = {sizeof request, "wat", .input = buffer_span(&self->bytes),
                             .timeout = patience};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    ortet__buffer_free(&self->bytes);
    return result;
}
