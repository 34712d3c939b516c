/* The part of the gate that forks and saves with a sandbox. */
#ifndef ORTET_GATE_GATE_STATE_H
#define ORTET_GATE_GATE_STATE_H

#include "base/clock.h"
#include "base/sections.h"

typedef struct gate_state {
    uint64_t monotonic;  /* the last reading given out */
    uint64_t draws;      /* of the seeded generator */
    uint64_t seed_epoch; /* that the draws belong to */
    uint32_t last_call;
} gate_state;

static inline uint64_t gate_state_clock(const gate_state *self) {
    return self->monotonic;
}

/* Keeps the monotonic clock from ever reading less than `reading`. */
static inline void gate_state_pass(gate_state *self, uint64_t reading) {
    self->monotonic = max_u64(self->monotonic, reading);
}

/* The section GATE. */
void ortet__gate_state_pack(packer *out, const gate_state *self);
void ortet__gate_state_unpack(gate_state *out, unpacker *in);

#endif
