#include "engine/prepare.h"

#include "engine/scan.h"

/* Each step returns the reason for refusing the module, or NULL. */
typedef const char *refusal;

typedef struct rewrite {
    prepared *out;
    wasm_edit edit;
    bool has_memory, has_init;
    refusal unsaved; /* why its globals cannot be saved, if so */
} rewrite;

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
    uint64_t count = ortet__read_leb(in), *exported = &self->edit.counts[SECTION_EXPORT];
    for (uint64_t index = 0; index < count && !in->failed; index++) {
        uint8_t type = ortet__skip_type(in);
        bool is_mutable = reader_u8(in);
        ortet__skip_expression(in);
        if (!is_mutable)
            continue;
        if (type < TYPE_F64 || type > TYPE_I32)
            self->unsaved =
                "it has a mutable global that is no number, which a snapshot cannot hold";
        else if (*exported == MAX_GLOBALS)
            self->unsaved = "it has more than 16 mutable globals";
        if (self->unsaved) {
            ortet__buffer_cut(&self->edit.added[SECTION_EXPORT], *exported = 0);
            ortet__edit_export(&self->edit, UNSAVED_EXPORT, KIND_GLOBAL, index);
            return NULL;
        }
        char name[] = GLOBAL_EXPORT;
        name[sizeof name - 2] = (char)('a' + *exported);
        ortet__edit_export(&self->edit, name, KIND_GLOBAL, index);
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
    ortet__edit_export(&self->edit, self->unsaved ? PREAMBLE_EXPORT : START_EXPORT, KIND_FUNCTION,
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

static refusal read_sections(rewrite *self, ortet_span wasm) {
    ortet_span *sections = self->edit.sections;
    if (!ortet__find_sections(sections, wasm, NULL))
        return MALFORMED;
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

ortet_status ortet__prepare(prepared *out, ortet_span wasm, ortet_error *err) {
    *out = (prepared){0};
    if (!is_wasm(wasm))
        return FAIL(err, ORTET_BAD_GUEST, "the file is not a core WebAssembly module");
    rewrite self = {.out = out};
    refusal reason = read_sections(&self, wasm);
    if (!reason)
        ortet__edit_write(&out->wasm, &self.edit, false);
    ortet__edit_free(&self.edit);
    if (!reason && !out->wasm.failed && !out->segments.failed)
        return ORTET_OK;
    ortet__prepared_free(out);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "the module is refused: %s", reason)
                  : FAIL_NOMEM(err);
}

void ortet__prepared_free(prepared *self) {
    FREE_BUFFERS(&self->wasm, &self->segments);
}
