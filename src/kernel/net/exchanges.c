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

static bool find_listener(endpoint *out, const world *state, const exchange_target *where) {
    static const ip_address localhost[] = {{false, {127, 0, 0, 1}}, {true, {[IP_SIZE - 1] = 1}}};
    const socket_state from = {.family = ORTET_AF_INET6, .type = ORTET_SOCK_STREAM};
    for (size_t i = 0; i < (where->is_localhost ? COUNT_OF(localhost) : 1); i++) {
        const ip_address *each = where->is_localhost ? &localhost[i] : &where->address;
        uint32_t found = 0;
        *out = ortet__ipv4_endpoint(each->bytes, where->port);
        if (each->is_v6)
            memcpy(out->bytes, each->bytes, IP_SIZE);
        if (ortet__route(out) && !ortet__socket_find(&found, state, &from, out, 0))
            return true;
    }
    return false;
}

static int send_request(uint32_t *fd, struct kernel *self, const endpoint *to, ortet_span bytes) {
    const uint64_t kind[] = {ORTET_AF_INET6, ORTET_SOCK_STREAM | ORTET_OPEN_CLOEXEC, 0};
    uint32_t index = 0;
    uint64_t sent = 0;
    int failure = ortet__socket_open(fd, &index, self, kind);
    if (failure)
        return failure;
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
    if (ortet__exchange_request(why, &bytes, &where, request) &&
        !find_listener(&to, &self->state, &where))
        DENY(why, "ConnectionRefused", "nothing in the sandbox listens at that address, on port %u",
             where.port);
    int failure = why->type ? ECONNREFUSED : 0;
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
    if (ortet__exchange_answer(answer, request, ortet__socket_input(me), me->input_ended,
                               self->limits->memory))
        return answer->failed ? ENOMEM : 0;
    me->examined = queue_length(&me->input);
    self->state.pipe_changes++;
    return EAGAIN;
}

/* ---- For guests. */

static ortet_span argument(const struct kernel *self, const uint64_t *args) {
    return (ortet_span){guest_range(caller_memory(self), args[0], args[1]), args[1]};
}

static int64_t begin_call(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    ortet_value *request = NULL;
    denial why = {0};
    uint32_t fd = 0;
    int failure =
        network_cost(&self->state) ? read_request(&request, argument(self, args)) : ECONNREFUSED;
    if (!failure)
        failure = begin(&fd, &why, self, request);
    ortet_value_free(request);
    ortet__buffer_free(&why.message);
    return signed_result(ortet__socket_result(self, failure, false), fd);
}

static int64_t finish_call(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    ortet_span room = argument(self, args + 3);
    ortet_value *request = NULL;
    buffer answer = {0};
    uint32_t index = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (!failure && (!room.data || !is_tcp(socket_at(&self->state, index))))
        failure = room.data ? EINVAL : EFAULT;
    if (!failure)
        failure = has_news(self, index) ? read_request(&request, argument(self, args + 1)) : EAGAIN;
    if (!failure)
        failure = finish(&answer, self, index, request);
    size_t length = answer.length;
    if (!failure && length <= room.length) {
        (void)guest_write(caller_memory(self), args[3], answer.data, length);
        failure = ortet__queue_discard(&self->state, index);
    }
    ortet_value_free(request);
    ortet__buffer_free(&answer);
    return signed_result(ortet__socket_result(self, failure, false), (int64_t)length);
}

const import ortet__exchange_imports[] = {
    {"ortet", "http_begin", "ii", true, true, begin_call},
    {"ortet", "http_finish", "iiiii", true, true, finish_call},
    {0}};
