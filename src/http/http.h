/* HTTP on a guest's behalf. Nothing here blocks, and nothing but the rules needs libcurl. */
#ifndef ORTET_HTTP_HTTP_H
#define ORTET_HTTP_HTTP_H

#include "base/denial.h"
#include "base/wait_set.h"

/* The "http" section of one policy. It is immutable, and copies what it needs. */
typedef struct http_rules http_rules;

/* No map of `section` has a key twice. ORTET_BAD_POLICY names the place, which starts with "http".
 */
ortet_status ortet__http_rules_read(http_rules **out, const ortet_value *section, ortet_error *err);
void ortet__http_rules_free(http_rules *self);

/* Adds one line for each pattern, for a model to read. */
void ortet__http_rules_describe(buffer *out, const http_rules *self);

/* The host's secrets and certificates. Immutable, and copied from the options. */
typedef struct http_credentials http_credentials;
typedef struct http_login http_login;

/* `login` is NULL but for a registry's. It gives way to a secret of the options. */
ortet_status ortet__http_credentials_new(http_credentials **out,
                                         const ortet_grants_options *options,
                                         const http_login *login, ortet_error *err);
void ortet__http_credentials_free(http_credentials *self);

/* See registry/registry.h. Each leads on to the next. */
typedef struct registry registry;

/* What registries have named in one run. Zero is none. */
typedef struct registry_links {
    struct map_node *passes;
    size_t count;
} registry_links;

/* A request must satisfy all the rules. With none, HTTP is off. One that a registry's grant covers
 * need satisfy only the narrowing ones. */
typedef struct http_access {
    const http_rules *const *rules;
    size_t rule_count;
    const http_credentials *credentials; /* may be NULL */
    const registry *registries;          /* likewise */
    registry_links *links;               /* not NULL for a transfer, if there are registries */
    const http_rules *const *narrowings;
    size_t narrowing_count;
} http_access;

/* The transfers and connections of one run. Used by one thread at a time. */
typedef struct http_client http_client;
typedef struct http_transfer http_transfer;

/* Checks a guest's "http" message (guests/abi.h), which is hostile, and does no I/O. Returns false
 * if it filled in `why`. */
bool ortet__http_check(denial *why, const http_access *access, const ortet_value *request);

/* Starts a request that passed the check, making `*client` if it is NULL. `access` and `request`
 * outlive the transfer. NULL if `why` was filled in. */
http_transfer *ortet__http_begin(denial *why, http_client **client, const http_access *access,
                                 const ortet_value *request);

/* Moves all the client's transfers on as far as they will go now, in bounded time. True if any
 * moved, so that another call should follow at once. */
bool ortet__http_advance(http_client *client);

/* Adds what they wait for. */
void ortet__http_await(wait_set *out, const http_client *client);

/* False while the transfer is under way. Else it adds the wire form of the answer's value to
 * `answer`, or fills in `why`, and must not be called again. */
bool ortet__http_outcome(buffer *answer, denial *why, http_transfer *transfer);

/* After an answer: the whole file, if it is one of a granted Python index. Else it is empty. */
ortet_span ortet__http_index_file(const http_transfer *transfer);

/* Transfers are freed before their client. Either abandons what is under way, and accepts NULL. */
void ortet__http_transfer_free(http_transfer *transfer);
void ortet__http_client_free(http_client *client);

#endif
