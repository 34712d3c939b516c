/* The HTTP client for servers in the sandbox, which serves `curl`, `fetch` and the host alike.
 *
 * An exchange has no state but its socket, so it forks and is saved with the world. The whole
 * request is queued at once, and the response stays queued until it is whole. */
#include "base/value.h"
#include "http/exchange.h"
#include "kernel/net/net.h"

static int read_request(ortet_value **out, ortet_span bytes) {
    *out = NULL;
    if (!bytes.data || bytes.length > ORTET_WIRE_MAX_BYTES)
        return bytes.data ? EINVAL : EFAULT;
    ortet_status status = ortet__wire_read(out, bytes, NULL);
    return status == ORTET_NOMEM ? ENOMEM : (status ? EINVAL : 0);
}

static int find_listener(endpoint *out, const world *state, const exchange_target *where) {
    static const ip_address localhost[] = {{false, {127, 0, 0, 1}}, {true, {[IP_SIZE - 1] = 1}}};
    const socket_state from = {.family = ORTET_AF_INET6, .type = ORTET_SOCK_STREAM};
    for (size_t i = 0; i < (where->is_localhost ? COUNT_OF(localhost) : 1); i++) {
        const ip_address *each = where->is_localhost ? &localhost[i] : &where->address;
        uint32_t found = 0;
        *out = ortet__ipv4_endpoint(each->bytes, where->port);
        if (each->is_v6)
            memcpy(out->bytes, each->bytes, IP_SIZE);
        if (!ortet__route(out))
            return ENETUNREACH;
        if (!ortet__socket_find(&found, state, &from, out, 0))
            return 0;
    }
    return ECONNREFUSED;
}

static int send_request(uint32_t *fd, struct kernel *self, const endpoint *to, ortet_span bytes) {
    const uint64_t kind[] = {ORTET_AF_INET6, ORTET_SOCK_STREAM | ORTET_OPEN_CLOEXEC, 0};
    uint64_t sent = 0;
    int failure = ortet__socket_open(fd, self, kind);
    if (failure)
        return failure;
    uint32_t index = socket_index(self, *fd);
    failure = ortet__socket_connect(&self->state, index, to, 0, ortet__socket_room(self));
    sending what = {
        .parts = &bytes, .count = 1, .room = ortet__socket_room(self), .overfills = true};
    if (!failure)
        failure = ortet__socket_send(&sent, &self->state, index, &what);
    if (failure && failure != ENOMEM &&
        ortet__descriptor_close(&self->state, caller_process(self), *fd))
        return ENOMEM;
    return failure;
}

/* ECONNREFUSED comes with `why`, which the caller frees. */
static int begin(uint32_t *fd, denial *why, struct kernel *self, const ortet_value *request) {
    buffer bytes = {0};
    exchange_target where;
    endpoint to;
    int failure = ortet__exchange_request(why, &bytes, &where, request)
                      ? find_listener(&to, &self->state, &where)
                      : 0;
    if (failure == ECONNREFUSED && ortet__awaits_listener(self))
        failure = BLOCKED;
    else if (failure)
        DENY(why, "ConnectionRefused", "nothing in the sandbox listens at that address, on port %u",
             where.port);
    failure = why->type ? ECONNREFUSED : failure;
    if (bytes.failed || why->message.failed)
        failure = ENOMEM;
    if (!failure)
        failure = send_request(fd, self, &to, buffer_span(&bytes));
    ortet__buffer_free(&bytes);
    return failure;
}

static bool has_news(const struct kernel *self, uint32_t index) {
    return ortet__socket_events(&self->state, index) & SOCKET_IN;
}

/* EAGAIN unless it has added the answer. */
static int finish(buffer *answer, struct kernel *self, uint32_t index, const ortet_value *request) {
    socket_state *me = socket_at(&self->state, index);
    if (ortet__exchange_answer(answer, request, ortet__socket_input(me), &me->parsed,
                               me->input_ended, self->limits->memory))
        return answer->failed ? ENOMEM : 0;
    me->examined = queue_length(&me->input);
    self->state.pipe_changes++;
    return EAGAIN;
}

/* ---- For guests. */

static int begin_call(struct kernel *self, const uint64_t *args) {
    ortet_value *request = NULL;
    denial why = {0};
    uint32_t fd = 0;
    bool may_listen = network_cost(&self->state) || self->job.others.has_background;
    int failure = may_listen ? read_request(&request, caller_span(self, args)) : ECONNREFUSED;
    if (!failure)
        failure = begin(&fd, &why, self, request);
    ortet_value_free(request);
    ortet__buffer_free(&why.message);
    return failure ? failure : give(self, fd);
}

static int finish_call(struct kernel *self, const uint64_t *args) {
    ortet_span room = caller_span(self, args + 3);
    ortet_value *request = NULL;
    buffer answer = {0};
    uint32_t index = socket_index(self, args[0]);
    if (!room.data || !is_tcp(socket_at(&self->state, index)))
        return room.data ? EINVAL : EFAULT;
    int failure =
        has_news(self, index) ? read_request(&request, caller_span(self, args + 1)) : EAGAIN;
    if (!failure)
        failure = finish(&answer, self, index, request);
    size_t length = answer.length;
    if (!failure && length <= room.length) {
        (void)guest_write(caller_memory(self), args[3], answer.data, length);
        failure = ortet__queue_discard(&self->state, index);
    }
    ortet_value_free(request);
    ortet__buffer_free(&answer);
    if (failure == EAGAIN)
        ortet__yield(self);
    return failure ? failure : give(self, (int64_t)length);
}

/* ---- For the host. Its socket is the errand's only descriptor. */

static int report_failure(struct kernel *self, denial *why, int failure) {
    if (!why->type)
        DENY(why, "HTTPFailed", "the sandbox has reached its limit on %s",
             failure == ENOBUFS ? "memory" : "sockets");
    ortet__exchange_failure(&self->job.report.reply, why);
    return self->job.report.reply.failed ? ENOMEM : 0;
}

/* EAGAIN if it has to wait for the response. */
static int go_on(struct kernel *self, const ortet_value *request) {
    denial why = {0};
    uint32_t fd = 0;
    int failure = caller_file(self, fd) ? 0 : begin(&fd, &why, self, request);
    if (failure && failure != BLOCKED && failure != ENOMEM)
        return report_failure(self, &why, failure);
    ortet__buffer_free(&why.message);
    if (!failure)
        failure = finish(&self->job.report.reply, self, socket_index(self, fd), request);
    return failure ? failure : ortet__queue_discard(&self->state, socket_index(self, fd));
}

int ortet__http_errand(struct kernel *self) {
    const open_file *file = caller_file(self, 0);
    ortet_value *message = NULL;
    if (self->job.stopping) {
        ortet__wire_head(&self->job.report.reply, ORTET_WIRE_MAP, 0);
        return self->job.report.reply.failed ? ENOMEM : 0;
    }
    int failure = file && !has_news(self, (uint32_t)file->offset)
                      ? EAGAIN
                      : read_request(&message, self->job.spec.message);
    if (!failure)
        failure = go_on(self, ortet_value_get(message, ERRAND_HTTP));
    ortet_value_free(message);
    if (failure != EAGAIN)
        return failure == ENOMEM || failure == BLOCKED ? failure : 0;
    self->job.caller->waits = (wait_state){0};
    return ortet__block(self, WAIT_PIPES, 0);
}

const import ortet__exchange_imports[] = {
    {"ortet", "http_begin", "ii", true, true, SIGNED, begin_call},
    {"ortet", "http_finish", "iiiii", true, true, SIGNED | ON_SOCKET, finish_call},
    {0}};
