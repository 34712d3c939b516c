/* Rewriting a module so that all its state is ours to save.
 *
 * Its data moves to the host, each mutable global is exported, and a start function becomes an
 * export. A module with state that this would miss is refused. The input is hostile; wasmtime
 * validates the output.
 *
 * A command without ortet_init is never saved, so it may have globals that could not be. Each run
 * of such a one takes a new executor, and begins with its start function. */
#ifndef ORTET_ENGINE_PREPARE_H
#define ORTET_ENGINE_PREPARE_H

#include "base/buffer.h"

enum { MAX_GLOBALS = 16 };
#define WASM_PAGE ((size_t)65536)

/* The last letter counts the mutable globals from 'a'. */
#define GLOBAL_EXPORT "ortet.global.a"
#define START_EXPORT "ortet.start"

/* In place of those two, where globals cannot be saved. */
#define UNSAVED_EXPORT "ortet.unsaved"
#define PREAMBLE_EXPORT "ortet.preamble"

typedef struct data_segment {
    size_t address;
    ortet_span bytes; /* in the original module, and within `memory_size` */
} data_segment;

typedef struct prepared {
    buffer wasm;
    buffer segments; /* of data_segment */
    size_t memory_size;
} prepared;

ortet_status ortet__prepare(prepared *out, ortet_span wasm, ortet_error *err);
void ortet__prepared_free(prepared *self);

/* False if the segment lies outside the memory. */
bool ortet__prepared_add(prepared *self, data_segment segment);

/* What guests and plain modules are both faulted for. */
#define GLOBAL_IS_NO_NUMBER \
    "it has a mutable global that is no number, which a snapshot cannot hold"
#define DATA_IS_NOT_CONSTANT "it has a data segment whose address is not a constant"
#define DATA_IS_OUTSIDE "it has a data segment outside its memory"

#endif
