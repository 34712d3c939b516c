#include "base/arena.h"

#include <stdlib.h>

struct arena_block {
    struct arena_block *previous;
    max_align_t data[];
};

void *ortet__arena_array(arena *self, size_t count, size_t each) {
    if (count > SIZE_MAX / 2 / each)
        return NULL;
    struct arena_block *block = calloc(1, sizeof *block + count * each);
    if (!block)
        return NULL;
    block->previous = self->last;
    self->last = block;
    return block->data;
}

char *ortet__arena_copy(arena *self, ortet_span data) {
    char *copy = ortet__arena_array(self, data.length + 1, 1);
    if (copy && data.length)
        memcpy(copy, data.data, data.length);
    return copy;
}

char *ortet__arena_take(arena *self, buffer *text) {
    char *copy = text->failed ? NULL : ortet__arena_copy(self, buffer_span(text));
    ortet__buffer_free(text);
    return copy;
}

void ortet__arena_free(arena *self) {
    while (self->last) {
        struct arena_block *block = self->last;
        self->last = block->previous;
        free(block);
    }
}
