/* HTTP with a server inside the sandbox. This only writes requests and reads responses, which are
 * hostile; the kernel moves the bytes. No rule applies, and no secret is added. A `message` is a
 * guest's "http" message (guests/abi.h). */
#ifndef ORTET_HTTP_EXCHANGE_H
#define ORTET_HTTP_EXCHANGE_H

#include "base/denial.h"
#include "http/address.h"

typedef struct exchange_target {
    bool is_localhost; /* the name, which stands for both families */
    ip_address address;
    uint16_t port;
} exchange_target;

/* Adds the bytes to send. False if it filled in `why`, as for a URL that is https or has a name
 * other than localhost. */
bool ortet__exchange_request(denial *why, buffer *out, exchange_target *where,
                             const ortet_value *message);

/* False while `received` is not a whole response and more may come. Else it adds the answer of
 * guests/socket_abi.h to `out`, with a body of at most `room` bytes. `*parsed` only saves parsing
 * the same chunks again: it is 0, or what an earlier call left there for the start of these bytes.
 */
bool ortet__exchange_answer(buffer *out, const ortet_value *message, ortet_span received,
                            uint32_t *parsed, bool has_ended, uint64_t room);

/* Adds such an answer for `why`, which is then freed. */
void ortet__exchange_failure(buffer *out, denial *why);

#endif
