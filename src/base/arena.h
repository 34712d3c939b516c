/* Many small blocks that are freed together. */
#ifndef ORTET_BASE_ARENA_H
#define ORTET_BASE_ARENA_H

#include "base/buffer.h"

/* Zero is an empty arena. */
typedef struct arena {
    struct arena_block *last;
} arena;

/* Zeroed. Each of these is NULL only for lack of memory. */
void *ortet__arena_array(arena *self, size_t count, size_t each);

/* A copy that ends with NUL. */
char *ortet__arena_copy(arena *self, ortet_span data);

/* The same for what `text` holds, which is then freed. */
char *ortet__arena_take(arena *self, buffer *text);

void ortet__arena_free(arena *self);

#endif
