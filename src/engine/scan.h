/* Walking WebAssembly's numbers, types and instructions. */
#ifndef ORTET_ENGINE_SCAN_H
#define ORTET_ENGINE_SCAN_H

#include "base/buffer.h"

enum { OP_END = 0x0b };

uint64_t ortet__read_leb(reader *in);
uint64_t ortet__read_signed_leb(reader *in);

static inline ortet_span read_sized(reader *in) {
    return reader_take(in, ortet__read_leb(in));
}

/* Returns the type's first byte. */
uint8_t ortet__skip_type(reader *in);
void ortet__skip_expression(reader *in);

/* The reason why a snapshot could not follow this function body, or NULL. */
const char *ortet__scan_function(ortet_span body);

#endif
