#include "engine/prepare.h"

#include "engine/scan.h"

/* Each step returns the reason for refusing the module, or NULL. */
typedef const char *refusal;

typedef struct rewrite {
    prepared *out;
    buffer added; /* entries for the export section */
    uint32_t added_count;
    bool has_memory, has_init;
    refusal unsaved; /* why its globals cannot be saved, if so */
} rewrite;

static void add_export(rewrite *self, const char *name, uint8_t kind, uint64_t index) {
    ortet__add_export(&self->added, name, kind, index);
    self->added_count++;
}

static refusal check_imports(rewrite *self, reader *in) {
    (void)self;
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        (void)read_sized(in);
        (void)read_sized(in);
        if (reader_u8(in) != KIND_FUNCTION)
            return "it imports something other than a function, such as a memory or a table";
        (void)ortet__read_leb(in);
    }
    return NULL;
}

static refusal read_memory(rewrite *self, reader *in) {
    if (ortet__read_leb(in) != 1)
        return "it must define exactly one memory";
    uint8_t flags = reader_u8(in);
    if (flags & LIMITS_64)
        return "it has a 64-bit memory";
    if (flags & LIMITS_SHARED)
        return "it has a shared memory, which is for threads";
    uint64_t pages = ortet__read_leb(in);
    if (pages > 65536)
        return "its memory starts with more than 65536 pages";
    self->has_memory = true;
    self->out->memory_size = pages * WASM_PAGE;
    return NULL;
}

static refusal export_globals(rewrite *self, reader *in) {
    uint64_t count = ortet__read_leb(in);
    for (uint64_t index = 0; index < count && !in->failed; index++) {
        uint8_t type = ortet__skip_type(in);
        bool is_mutable = reader_u8(in);
        ortet__skip_expression(in);
        if (!is_mutable)
            continue;
        if (type < TYPE_F64 || type > TYPE_I32)
            self->unsaved =
                "it has a mutable global that is no number, which a snapshot cannot hold";
        else if (self->added_count == MAX_GLOBALS)
            self->unsaved = "it has more than 16 mutable globals";
        if (self->unsaved) {
            ortet__buffer_cut(&self->added, self->added_count = 0);
            add_export(self, UNSAVED_EXPORT, KIND_GLOBAL, index);
            return NULL;
        }
        char name[] = GLOBAL_EXPORT;
        name[sizeof name - 2] = (char)('a' + self->added_count);
        add_export(self, name, KIND_GLOBAL, index);
    }
    return NULL;
}

static refusal check_exports(rewrite *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        ortet_span name = read_sized(in);
        self->has_init |= span_equals(name, "ortet_init");
        if (name.length >= 6 && !memcmp(name.data, "ortet.", 6))
            return "it exports a name that starts with \"ortet.\", which is reserved";
        (void)reader_u8(in);
        (void)ortet__read_leb(in);
    }
    return in->left ? MALFORMED : NULL;
}

static refusal export_start(rewrite *self, reader *in) {
    add_export(self, self->unsaved ? PREAMBLE_EXPORT : START_EXPORT, KIND_FUNCTION,
               ortet__read_leb(in));
    return NULL;
}

static refusal check_code(rewrite *self, reader *in) {
    (void)self;
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        refusal reason = ortet__scan_function(read_sized(in));
        if (reason)
            return reason;
    }
    return NULL;
}

static refusal take_data(rewrite *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        uint64_t mode = ortet__read_leb(in);
        if (mode != 0 && (mode != 2 || ortet__read_leb(in) != 0))
            return "it has a passive data segment, whose state a snapshot cannot hold";
        uint8_t opcode = reader_u8(in);
        data_segment segment = {.address = (uint32_t)ortet__read_signed_leb(in)};
        if (opcode != OP_I32_CONST || reader_u8(in) != OP_END)
            return "it has a data segment whose address is not a constant";
        segment.bytes = read_sized(in);
        if (segment.address + segment.bytes.length > self->out->memory_size)
            return "it has a data segment outside its memory";
        ortet__buffer_add(&self->out->segments, &segment, sizeof segment);
    }
    return NULL;
}

/* In the order in which they must run. */
static const struct {
    uint8_t id;
    refusal (*read)(rewrite *, reader *);
} steps[] = {{SECTION_IMPORT, check_imports},  {SECTION_MEMORY, read_memory},
             {SECTION_GLOBAL, export_globals}, {SECTION_EXPORT, check_exports},
             {SECTION_START, export_start},    {SECTION_CODE, check_code},
             {SECTION_DATA, take_data}};

static refusal read_sections(rewrite *self, reader in) {
    ortet_span sections[SECTION_KINDS] = {{0}};
    while (in.left) {
        uint8_t id = reader_u8(&in);
        ortet_span body = read_sized(&in);
        if (in.failed || id >= SECTION_KINDS || (id != SECTION_CUSTOM && sections[id].data))
            return MALFORMED;
        sections[id] = body;
    }
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        reader body = reader_of(sections[steps[i].id]);
        refusal reason = body.at ? steps[i].read(self, &body) : NULL;
        if (reason || body.failed)
            return body.failed ? MALFORMED : reason;
    }
    if (self->has_init && (self->unsaved || !self->has_memory))
        return self->unsaved ? self->unsaved : "it defines no memory";
    return sections[SECTION_EXPORT].data ? NULL : "it exports nothing";
}

static void write_sections(rewrite *self, reader in) {
    buffer *out = &self->out->wasm;
    while (in.left) {
        uint8_t id = reader_u8(&in);
        ortet_span body = read_sized(&in);
        if (id == SECTION_EXPORT) {
            reader entries = reader_of(body);
            buffer count = {0};
            ortet__add_leb(&count, ortet__read_leb(&entries) + self->added_count);
            ortet_span parts[] = {
                buffer_span(&count), {entries.at, entries.left}, buffer_span(&self->added)};
            ortet__add_section(out, id, parts, COUNT_OF(parts));
            out->failed |= count.failed || self->added.failed;
            ortet__buffer_free(&count);
        } else if (id != SECTION_CUSTOM && id != SECTION_START && id != SECTION_DATA &&
                   id != SECTION_DATA_COUNT) {
            ortet__add_section(out, id, &body, 1);
        }
    }
}

ortet_status ortet__prepare(prepared *out, ortet_span wasm, ortet_error *err) {
    *out = (prepared){0};
    reader in = reader_of(wasm);
    ortet_span start = reader_take(&in, WASM_HEADER_SIZE);
    if (in.failed || memcmp(start.data, WASM_HEADER, WASM_HEADER_SIZE) != 0)
        return FAIL(err, ORTET_BAD_GUEST, "the file is not a core WebAssembly module");
    rewrite self = {.out = out};
    refusal reason = read_sections(&self, in);
    if (!reason) {
        ortet__buffer_add(&out->wasm, WASM_HEADER, WASM_HEADER_SIZE);
        write_sections(&self, in);
    }
    ortet__buffer_free(&self.added);
    if (!reason && !out->wasm.failed && !out->segments.failed)
        return ORTET_OK;
    ortet__prepared_free(out);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "the module is refused: %s", reason)
                  : FAIL_NOMEM(err);
}

void ortet__prepared_free(prepared *self) {
    ortet__buffer_free(&self->wasm);
    ortet__buffer_free(&self->segments);
}
