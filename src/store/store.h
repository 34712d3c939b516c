/* Object stores. A store is a back end and the key prefixes that may be read and written.
 *
 * Every operation goes in steps, so that a run can wait for S3 without blocking its thread. */
#ifndef ORTET_STORE_STORE_H
#define ORTET_STORE_STORE_H

#include "base/denial.h"
#include "base/ref.h"
#include "base/wait_set.h"

enum { MAX_KEY = 1024 };

typedef enum store_verb { STORE_GET, STORE_PUT, STORE_LIST } store_verb;

/* What a put does. Guests have only the first. */
typedef enum store_change { CHANGE_ALWAYS, CHANGE_IF_EXPECTED, CHANGE_DELETE } store_change;

/* What a back end is asked, and its answer. */
typedef struct store_request {
    store_verb verb;
    const char *key; /* a prefix, for a list */
    ortet_span value;
    uint64_t most; /* bytes of `data` */
    store_change change;
    const ortet_span *expected; /* NULL stands for an absent key */

    buffer data; /* a value; or keys in any order, each with its NUL, added to those there are */
    bool found;
    bool is_outdated;    /* the key was not as expected, so nothing was stored */
    ortet_error failure; /* guests see it, so it names no host, path or credential */
    void *progress;      /* the back end's, until the request is over */
} store_request;

typedef struct store_backend {
    refcount refs;
    const char *endpoint; /* see ortet_store_endpoint */
    /* True once the request is over. It never waits for the network. */
    bool (*advance)(struct store_backend *self, store_request *request);
    /* These two are for a request that has `progress`. The first adds what it waits for. */
    void (*await)(wait_set *out, const store_request *request);
    void (*abandon)(struct store_backend *self, store_request *request);
    void (*destroy)(struct store_backend *self);
} store_backend;

/* ---- For back ends. */

/* A store with all keys granted. Takes `backend`, which it destroys on failure. */
ortet_status ortet__store_wrap(ortet_store **out, store_backend *backend, ortet_error *err);

/* These fail the request if its data would be too large. False once it has failed. */
bool ortet__store_has_room(store_request *request, uint64_t length);
bool ortet__store_answer(store_request *request, ortet_span data);
bool ortet__store_answer_key(store_request *request, ortet_span key);

/* Compares what a key holds, or NULL if it is absent. False if the request is thereby outdated. */
bool ortet__store_expects(store_request *request, const ortet_span *held);

/* ---- For their users. */

ortet_store *ortet__store_share(ortet_store *self);

/* Adds a sentence on what may be read and written, for a model. */
void ortet__store_describe(buffer *out, const ortet_store *self);

/* Checks the key, which may be hostile, and the grants. False if it filled in `why`. */
bool ortet__store_permits(denial *why, const ortet_store *self, store_verb verb, ortet_span key);

typedef struct store_operation {
    ortet_store *store;
    store_request request;
    const char *prefix; /* of a list, which asks once for each grant below it */
    size_t next_grant;
} store_operation;

/* For a key that is permitted. The store, key and value must outlive the operation. */
void ortet__store_begin(store_operation *out, ortet_store *store, store_verb verb, const char *key,
                        ortet_span value, uint64_t most);

/* True once it is over. A list's keys are then in order, with none twice. */
bool ortet__store_advance(store_operation *self);

/* Adds what it waits for. */
void ortet__store_await(wait_set *out, const store_operation *self);

/* Adds the wire form of a finished operation's value: bytes, a list of strings, or none. */
void ortet__store_outcome(buffer *out, const store_operation *self);

/* Abandons it if it is under way. */
void ortet__store_end(store_operation *self);

#endif
