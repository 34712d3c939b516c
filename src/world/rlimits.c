/* Processes' own limits, and the section RLIM, which a world has only if any was ever set. */
#include <errno.h>

#include "world/private.h"

enum { STACK_SIZE = 8 << 20 };

ortet_rlimit ortet__rlimit_get(const rlimits *self, uint32_t resource) {
    if (self->changed >> resource & 1)
        return self->each[resource];
    if (resource == ORTET_RLIMIT_NOFILE)
        return (ortet_rlimit){MAX_DESCRIPTORS, MAX_DESCRIPTORS};
    if (resource == ORTET_RLIMIT_STACK)
        return (ortet_rlimit){STACK_SIZE, ORTET_RLIMIT_NONE};
    return (ortet_rlimit){resource == ORTET_RLIMIT_CORE ? 0 : ORTET_RLIMIT_NONE, ORTET_RLIMIT_NONE};
}

int ortet__rlimit_set(rlimits *self, uint32_t resource, ortet_rlimit to) {
    if (to.soft > to.hard || (resource == ORTET_RLIMIT_STACK && to.soft < STACK_SIZE))
        return EINVAL;
    if (to.hard > ortet__rlimit_get(self, resource).hard)
        return EPERM;
    self->each[resource] = to;
    self->changed |= 1U << resource;
    return 0;
}

void ortet__rlimits_pack(packer *out, const world *state) {
    bool is_needed = false;
    for (uint32_t i = 0; i < state->process_count; i++)
        is_needed |= state->processes[i].limits.changed != 0;
    if (!is_needed)
        return;
    for (uint32_t i = 0; i < state->process_count; i++) {
        const rlimits *own = &state->processes[i].limits;
        buffer_add_u32(&out->body, own->changed);
        for (uint32_t resource = 0; resource < ORTET_RLIMIT_COUNT; resource++)
            if (own->changed >> resource & 1)
                ortet__buffer_add(&out->body, &own->each[resource], sizeof(ortet_rlimit));
    }
    ortet__pack(out, "RLIM");
}

void ortet__rlimits_unpack(world *state, unpacker *in) {
    if (!ortet__unpack_if(in, "RLIM", (uint64_t)state->process_count * sizeof(rlimits)))
        return;
    for (uint32_t i = 0; i < state->process_count; i++) {
        uint32_t changed = reader_u32(&in->body);
        in->body.failed |= changed >> ORTET_RLIMIT_COUNT != 0;
        for (uint32_t resource = 0; resource < ORTET_RLIMIT_COUNT; resource++) {
            ortet_rlimit given = {0};
            if (!(changed >> resource & 1))
                continue;
            reader_copy(&in->body, &given, sizeof given);
            in->body.failed |= ortet__rlimit_set(&state->processes[i].limits, resource, given) != 0;
        }
    }
    (void)ortet__unpack_done(in);
}
