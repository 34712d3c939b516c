/* Memory that a guest holds back, so that a full heap still has room for the run that frees it.
 *
 * The guest spends some when an allocation fails, and refills it when the run ends. A run after
 * which too little comes back must be rolled back. The reserve is in pieces, as a heap that was
 * full has no large hole. */
#ifndef ORTET_GUEST_RESERVE_H
#define ORTET_GUEST_RESERVE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum { RESERVE_PIECES = 32, RESERVE_FEWEST_PIECES = 8 };

typedef struct reserve {
    size_t piece_size;
    uint32_t count;
    bool is_spent; /* since the last refill */
    void *pieces[RESERVE_PIECES];
} reserve;

/* Frees half of it, once between refills. Returns whether an allocation is worth another try. */
static inline bool reserve_spend(reserve *self) {
    if (self->is_spent)
        return false;
    self->is_spent = true;
    for (uint32_t kept = self->count / 2; self->count > kept;)
        free(self->pieces[--self->count]);
    return true;
}

/* Returns whether enough is left for another run. A whole reserve is only read. */
static inline bool reserve_refill(reserve *self) {
    while (self->count < RESERVE_PIECES) {
        self->is_spent = false;
        if (!(self->pieces[self->count] = malloc(self->piece_size)))
            break;
        self->count++;
    }
    return self->count >= RESERVE_FEWEST_PIECES;
}

#endif
