#include "sandbox/run_state.h"

#include <stdlib.h>

#include "base/clock.h"
#include "kernel/report_state.h"
#include "sandbox/private.h"
#include "sandbox/result.h"
#include "sandbox/spec.h"
#include "world/state.h"

enum { RESEEDS = 1, STREAMS_INPUT = 2, STREAMS_ALL = 4, SUPERVISES = 8 };

/* ---- Specs. */

void ortet__spec_write(buffer *out, const run_spec *spec) {
    uint64_t numbers[] = {spec->seed_epoch, spec->env_epoch, spec->message_length,
                          spec->request.length};
    buffer_add_u8(out, (spec->reseeds ? RESEEDS : 0) | (spec->streams_input ? STREAMS_INPUT : 0) |
                           (spec->streams_all ? STREAMS_ALL : 0) |
                           (spec->supervises ? SUPERVISES : 0));
    ortet__buffer_add(out, numbers, sizeof numbers);
    ortet__buffer_add(out, spec->request.data, spec->request.length);
}

run_spec *ortet__spec_read(unpacker *in, reader *from, guest *target) {
    uint8_t flags = reader_u8(from);
    run_spec found = {.target = target,
                      .reseeds = flags & RESEEDS,
                      .streams_input = flags & STREAMS_INPUT,
                      .streams_all = flags & STREAMS_ALL,
                      .supervises = flags & SUPERVISES,
                      .ceiling = bounds_of(&in->most)};
    found.seed_epoch = reader_u64(from);
    found.env_epoch = reader_u64(from);
    found.message_length = reader_u64(from);
    ortet_span request = reader_sized(from);
    if (!found.message_length || found.message_length > request.length ||
        found.message_length > ORTET_WIRE_MAX_BYTES)
        ortet__refuse(in, "a run's request is malformed");
    run_spec *self = in->status ? NULL : ortet__spec_copy(&found, request, ortet_text(""));
    if (!self)
        unpack_out_of_memory(in);
    return self;
}

/* ---- Results. */

/* It is made as a live one is, in a sandbox that holds nothing but the run's end. */
void ortet__result_read(ortet_result **out, unpacker *in, const ortet_limits *limits,
                        allowance left, bool is_paused, call_table *table) {
    ortet_sandbox *stage = ortet__stage_new(limits);
    if (!stage) {
        unpack_out_of_memory(in);
        return;
    }
    stage->run = (struct run){.left = left, .is_paused = is_paused};
    ortet__gate_take_table(stage->gate, table);
    job_state state = ortet__report_read(&stage->run.stop, stage->kernel, in);
    if (!in->status)
        in->status = ortet__result_new(out, stage, state, &in->cause);
    ortet__stage_free(stage);
}

/* ---- Paused runs. */

void ortet__allowance_write(buffer *out, const allowance *left) {
    ortet__buffer_add(out, &left->timeout, sizeof left->timeout);
    buffer_add_u64(out, left->running);
    buffer_add_u64(out, left->waiting);
}

allowance ortet__allowance_read(reader *from, const ortet_limits *most) {
    allowance left = {0};
    reader_copy(from, &left.timeout, sizeof left.timeout);
    left.running = reader_u64(from);
    left.waiting = reader_u64(from);
    if (!(left.timeout > 0) || left.running > time_from_seconds(most->timeout))
        left.timeout = most->timeout;
    left.running = min_u64(left.running, time_from_seconds(most->timeout));
    left.waiting = min_u64(left.waiting, time_from_seconds(tool_wait_of(most, most->timeout)));
    return left;
}

void ortet__pause_pack(packer *out, const paused_run *paused) {
    const run_spec *spec = paused->spec;
    ortet__buffer_add(&out->body, &spec->target->loaded.id, sizeof(digest));
    /* The time left is no part of the state, since a load may lower it. */
    if (!out->only_hashes)
        ortet__allowance_write(&out->body, &paused->left);
    ortet__spec_write(&out->body, spec);
    buffer_add_sized(&out->body, buffer_span(&spec->events));
    ortet__table_write(&out->body, &paused->table, true);
    ortet__pack(out, "PAUS");
}

void ortet__pause_limits_pack(packer *out, const paused_run *paused, const ortet_limits *stored) {
    const run_spec *spec = paused->spec;
    if (!spec_began_under(spec, stored)) {
        buffer_add_u64(&out->body, spec->fuel);
        ortet__buffer_add(&out->body, &spec->limits, sizeof spec->limits);
        ortet__pack(out, "PLIM");
    }
    if (stored->cpu > 0) {
        buffer_add_u64(&out->body, paused->left.cpu_used);
        ortet__pack(out, "PCPU");
    }
}

static void unpack_limits(run_spec *spec, unpacker *in, const ortet_limits *stored) {
    spec_begin_under(spec, stored);
    if (ortet__unpack_if(in, "PLIM", sizeof spec->fuel + sizeof spec->limits)) {
        spec->fuel = reader_u64(&in->body);
        reader_copy(&in->body, &spec->limits, sizeof spec->limits);
        (void)ortet__unpack_done(in);
    }
    if (in->most.fuel)
        spec->fuel = min_u64(spec->fuel, in->most.fuel);
}

paused_run *ortet__pause_unpack(unpacker *in, const buffer *guests, const ortet_limits *stored) {
    if (!ortet__unpack_if(in, "PAUS", most_run_bytes(&in->most)))
        return NULL;
    paused_run *self = calloc(1, sizeof *self);
    if (!self) {
        unpack_out_of_memory(in);
        return NULL;
    }
    atomic_init(&self->refs, 1);
    digest id;
    reader_copy(&in->body, &id, sizeof id);
    guest *target = guests ? guest_by_id(guests, id) : NULL;
    if (guests && !target)
        ortet__refuse(in, "it has a paused run whose guest it does not name");
    self->left = ortet__allowance_read(&in->body, &in->most);
    self->spec = ortet__spec_read(in, &in->body, target);
    ortet_span events = reader_sized(&in->body);
    if (self->spec) {
        ortet__buffer_add(&self->spec->events, events.data, events.length);
        if (self->spec->events.failed)
            unpack_out_of_memory(in);
    }
    ortet__table_read(&self->table, in, &in->body, true);
    if (ortet__unpack_done(in) && self->spec)
        unpack_limits(self->spec, in, stored);
    if (ortet__unpack_if(in, "PCPU", sizeof self->left.cpu_used)) {
        self->left.cpu_used = reader_u64(&in->body);
        (void)ortet__unpack_done(in);
    }
    return self;
}

bool ortet__state_hash(fingerprint *out, const world *state, const paused_run *paused) {
    buffer hashes = {0};
    packer sections = {.out = &hashes, .only_hashes = true};
    ortet__world_pack(&sections, state, NULL);
    if (paused)
        ortet__pause_pack(&sections, paused);
    *out = ortet__fingerprint(buffer_span(&hashes));
    bool whole = !hashes.failed;
    ortet__packer_free(&sections);
    ortet__buffer_free(&hashes);
    return whole;
}
