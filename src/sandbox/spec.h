/* A run's spec: the caller's request as the guest will be sent it, and from there to a job in the
 * kernel. */
#ifndef ORTET_SANDBOX_SPEC_H
#define ORTET_SANDBOX_SPEC_H

#include "runtime/runtime.h"

/* A run as it was asked for and, once over, all that it takes to repeat it. */
typedef struct run_spec {
    guest *target;
    buffer request; /* the message, and then standard input */
    size_t message_length;
    bool reseeds, streams_input, streams_all, supervises;
    uint64_t seed_epoch, env_epoch; /* that the request brings its process up to */
    /* The limits that it began under, whatever those of a fork that repeats it. The host has
     * allowed no more than `ceiling`, which is lower only for a run from a file. */
    bounds limits, ceiling;
    uint64_t fuel;
    buffer events;
    buffer unwound; /* see job_report; it is found anew, and so not stored */
    bool is_first_repeat;
    struct run_spec *next;
} run_spec;

/* With copies of `request` and `events` in place of its own. NULL for lack of memory. */
run_spec *ortet__spec_copy(const run_spec *from, ortet_span request, ortet_span events);
void ortet__spec_free(run_spec *self);

static inline bool spec_began_under(const run_spec *self, const ortet_limits *limits) {
    return bounds_equal(self->limits, bounds_of(limits)) && self->fuel == limits->fuel;
}

static inline void spec_begin_under(run_spec *self, const ortet_limits *limits) {
    self->limits = bounds_of(limits);
    self->fuel = limits->fuel;
}

ortet_status ortet__check_code(ortet_span code, ortet_error *err);

/* `translated` may be NULL; see translator.h. */
ortet_status ortet__spec_new(run_spec **out, const ortet_sandbox *box, guest *target,
                             const ortet_request *request, const ortet_value *translated,
                             ortet_error *err);

/* Whether it is the host's request to a server, which tells its target nothing. */
bool ortet__spec_is_http(const run_spec *self);

/* Begins the spec's job. On failure the sandbox must be rolled back. */
ortet_status ortet__spec_begin(ortet_sandbox *box, const run_spec *spec, bool streams_output,
                               ortet_error *err);

/* What is inside, if the code starts with a Markdown fence, which no language could run. The line
 * of the fence stays as an empty one. */
ortet_span ortet__without_fence(ortet_span code);

#endif
