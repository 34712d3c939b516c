/* WebAssembly modules in groups: one for each section, and for each function. */
#ifndef ORTET_TESTS_WASM_GROUPS_H
#define ORTET_TESTS_WASM_GROUPS_H

#include "engine/scan.h"
#include "harness.h"

/* A group's kind is a section's id, or one of these. */
enum { SIZED = 'z', COUNTED_SECTION = 0x80 };

static inline void frame_module(buffer *out, char kind, ortet_span body, size_t children) {
    buffer count = {0};
    if (kind & COUNTED_SECTION)
        ortet__add_leb(&count, children);
    if (kind != SIZED)
        buffer_add_u8(out, kind & 15);
    ortet__add_leb(out, count.length + body.length);
    ortet__buffer_add(out, buffer_span(&count).data, count.length);
    ortet__buffer_add(out, body.data, body.length);
    ortet__buffer_free(&count);
}

static inline void add_module(const char *wat) {
    buffer wasm = assemble(wat), seed = {0};
    reader in = reader_of(buffer_span(&wasm));
    add_plain(&seed, reader_take(&in, WASM_HEADER_SIZE));
    while (in.left) {
        uint8_t id = reader_u8(&in);
        reader body = reader_of(read_sized(&in));
        if (id != SECTION_CODE) {
            add_group(&seed, (char)id, (ortet_span){body.at, body.left});
            continue;
        }
        open_group(&seed, (char)(id | COUNTED_SECTION));
        for (uint64_t left = ortet__read_leb(&body); left; left--)
            add_group(&seed, SIZED, read_sized(&body));
        close_group(&seed);
    }
    add_seed(&seed);
    ortet__buffer_free(&wasm);
}

#endif
