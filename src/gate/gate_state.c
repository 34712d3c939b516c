#include "gate/gate_state.h"

void ortet__gate_state_pack(packer *out, const gate_state *self) {
    uint64_t numbers[] = {self->monotonic, self->draws, self->seed_epoch, self->last_call};
    ortet__buffer_add(&out->body, numbers, sizeof numbers);
    ortet__pack(out, "GATE");
}

void ortet__gate_state_unpack(gate_state *out, unpacker *in) {
    ortet__unpack_need(in, "GATE", 4 * sizeof(uint64_t));
    out->monotonic = reader_u64(&in->body);
    out->draws = reader_u64(&in->body);
    out->seed_epoch = reader_u64(&in->body);
    out->last_call = (uint32_t)reader_u64(&in->body);
    (void)ortet__unpack_done(in);
}
