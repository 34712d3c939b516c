/* What all stores share: keys, grants and the order of lists. */
#include "store/store.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"
#include "base/word_list.h"

enum { MOST_GRANTS = 1000 };

/* The two word lists are in order, and no word starts with another. */
struct ortet_store {
    refcount refs;
    store_backend *backend;
    buffer readable, writable;
};

/* What is wrong with a key or prefix, or NULL. */
static const char *key_problem(ortet_span key, bool is_prefix) {
    if (!key.length)
        return is_prefix ? NULL : "is empty";
    if (key.length > MAX_KEY)
        return "is longer than 1,024 bytes";
    if (memchr(key.data, 0, key.length))
        return "holds a NUL";
    return ortet__utf8_prefix(key, false) < key.length ? "is not UTF-8" : NULL;
}

/* ---- Stores and their grants. */

/* Takes the lists, and a reference to the back end. */
static ortet_status new_store(ortet_store **out, ortet_store made, ortet_error *err) {
    *out = made.readable.failed || made.writable.failed ? NULL : malloc(sizeof made);
    if (*out) {
        **out = made;
        return ORTET_OK;
    }
    FREE_BUFFERS(&made.readable, &made.writable);
    if (ref_drop(&made.backend->refs))
        made.backend->destroy(made.backend);
    return FAIL_NOMEM(err);
}

ortet_status ortet__store_wrap(ortet_store **out, store_backend *backend, ortet_error *err) {
    ortet_store made = {.refs = 1, .backend = backend};
    atomic_init(&backend->refs, 1);
    buffer_add_word(&made.readable, "");
    buffer_add_word(&made.writable, "");
    return new_store(out, made, err);
}

ortet_store *ortet__store_share(ortet_store *self) {
    if (self)
        ref_take(&self->refs);
    return self;
}

const char *ortet_store_endpoint(const ortet_store *store) {
    return store ? store->backend->endpoint : NULL;
}

void ortet_store_free(ortet_store *store) {
    if (!store || !ref_drop(&store->refs))
        return;
    if (ref_drop(&store->backend->refs))
        store->backend->destroy(store->backend);
    FREE_BUFFERS(&store->readable, &store->writable);
    free(store);
}

static ortet_status check_prefixes(const ortet_value *list, const char *what, ortet_error *err) {
    if (list && (list->type != ORTET_LIST || list->length > MOST_GRANTS))
        return FAIL(err, ORTET_INVALID, "%s must be a list of at most 1,000 prefixes", what);
    for (size_t i = 0; list && i < list->length; i++) {
        const ortet_value *each = &list->as.items[i];
        const char *problem =
            each->type == ORTET_STRING ? key_problem(value_span(each), true) : "is no string";
        if (problem)
            return FAIL(err, ORTET_INVALID, "the prefix %s[%zu] %s", what, i, problem);
    }
    return ORTET_OK;
}

/* The keys that both allow. */
static buffer intersect(const buffer *held, const ortet_value *wanted) {
    buffer both = {0};
    for (size_t i = 0; wanted && i < wanted->length; i++) {
        char prefix[MAX_KEY + 1] = "";
        memcpy(prefix, value_span(&wanted->as.items[i]).data, wanted->as.items[i].length);
        EACH_WORD (grant, held)
            if (starts_with(grant, prefix) || starts_with(prefix, grant))
                buffer_add_word(&both, strlen(grant) > strlen(prefix) ? grant : prefix);
    }
    ortet__sort_words(&both, true);
    return both;
}

ortet_status ortet_store_grant(ortet_store **out, ortet_store *store, const ortet_value *read,
                               const ortet_value *write, ortet_error *err) {
    *out = NULL;
    if (!store)
        return FAIL(err, ORTET_INVALID, "the store is NULL");
    ortet_status status = check_prefixes(read, "read", err);
    if (status || (status = check_prefixes(write, "write", err)))
        return status;
    ref_take(&store->backend->refs);
    return new_store(out,
                     (ortet_store){1, store->backend, intersect(&store->readable, read),
                                   intersect(&store->writable, write)},
                     err);
}

static void describe_grants(buffer *out, const buffer *grants, const char *verb) {
    enum { MOST_SHOWN = 20 };
    size_t count = 0;
    ortet__buffer_format(out, "%s ", verb);
    if (grants->length <= 1) {
        buffer_add_text(out, grants->length ? "every key" : "no key");
        return;
    }
    EACH_WORD (grant, grants) {
        if (count++ >= MOST_SHOWN)
            continue;
        buffer_add_text(out, count > 1 ? " or " : "keys that start with ");
        ortet__json_string(out, ortet_text(grant));
    }
    if (count > MOST_SHOWN)
        ortet__buffer_format(out, " or %zu others", count - MOST_SHOWN);
}

void ortet__store_describe(buffer *out, const ortet_store *self) {
    describe_grants(out, &self->readable, "You may read");
    describe_grants(out, &self->writable, ", and write");
    buffer_add_text(out, ".");
}

static bool is_granted(const buffer *grants, const char *key, bool in_part) {
    EACH_WORD (grant, grants)
        if (starts_with(key, grant) || (in_part && starts_with(grant, key)))
            return true;
    return false;
}

bool ortet__store_permits(denial *why, const ortet_store *self, store_verb verb, ortet_span key) {
    static const char *const doing[] = {"reading", "writing", "listing"};
    const char *problem = key_problem(key, verb == STORE_LIST);
    if (!self) {
        DENY(why, "StoreDenied", "the host has given no store");
    } else if (problem) {
        DENY(why, "ValueError", "the %s %s", verb == STORE_LIST ? "prefix" : "key", problem);
    } else if (!is_granted(verb == STORE_PUT ? &self->writable : &self->readable, key.data,
                           verb == STORE_LIST)) {
        DENY(why, "StoreDenied", "%s ", doing[verb]);
        ortet__json_string(&why->message, ortet__utf8_cut(key, 200));
        buffer_add_text(&why->message, " is not granted. ");
        ortet__store_describe(&why->message, self);
    }
    return !why->type;
}

/* ---- Operations. */

bool ortet__store_has_room(store_request *request, uint64_t length) {
    if (!request->failure.status && length > request->most - request->data.length)
        (void)FAIL(&request->failure, ORTET_LIMIT, "the %s is larger than the limit of %s",
                   request->verb == STORE_LIST ? "list" : "value",
                   ortet__size_text(request->most).text);
    return !request->failure.status;
}

bool ortet__store_answer(store_request *request, ortet_span data) {
    if (ortet__store_has_room(request, data.length))
        buffer_add_span(&request->data, data);
    if (request->data.failed)
        (void)FAIL_NOMEM(&request->failure);
    return !request->failure.status;
}

/* Others write to folders and buckets too, and what no key can name is left out. */
bool ortet__store_answer_key(store_request *request, ortet_span key) {
    size_t length = strlen(request->key);
    if (key_problem(key, false) || key.length < length ||
        memcmp(key.data, request->key, length) != 0)
        return !request->failure.status;
    return ortet__store_answer(request, key) && ortet__store_answer(request, (ortet_span){"", 1});
}

bool ortet__store_expects(store_request *request, const ortet_span *held) {
    const ortet_span *expected = request->expected;
    request->is_outdated =
        held && expected ? ortet__span_compare(*held, *expected) != 0 : held != expected;
    return !request->is_outdated;
}

/* Points a list at the next grant below its prefix. False if there is none. */
static bool next_range(store_operation *self) {
    const buffer *grants = &self->store->readable;
    while (self->next_grant < grants->length) {
        const char *grant = grants->data + self->next_grant;
        self->next_grant += strlen(grant) + 1;
        if (starts_with(grant, self->prefix)) {
            self->request.key = grant;
            return true;
        }
    }
    return false;
}

void ortet__store_begin(store_operation *out, ortet_store *store, store_verb verb, const char *key,
                        ortet_span value, uint64_t most) {
    *out = (store_operation){.store = store, .request = {verb, key, value, most}};
    if (verb == STORE_LIST && !is_granted(&store->readable, key, false)) {
        out->prefix = key;
        (void)next_range(out);
    }
}

bool ortet__store_advance(store_operation *self) {
    store_backend *backend = self->store->backend;
    store_request *request = &self->request;
    do {
        if (!backend->advance(backend, request))
            return false;
    } while (self->prefix && !request->failure.status && next_range(self));
    if (request->verb == STORE_LIST && !request->failure.status)
        ortet__sort_words(&request->data, false);
    if (request->data.failed)
        (void)FAIL_NOMEM(&request->failure);
    return true;
}

void ortet__store_await(wait_set *out, const store_operation *self) {
    if (self->request.progress)
        self->store->backend->await(out, &self->request);
    else
        wait_until(out, 0);
}

void ortet__store_outcome(buffer *out, const store_operation *self) {
    const store_request *request = &self->request;
    if (request->verb == STORE_LIST)
        ortet__wire_words(out, &request->data);
    else if (request->verb == STORE_GET && request->found)
        ortet__wire_span(out, ORTET_WIRE_BYTES, buffer_span(&request->data));
    else
        buffer_add_u8(out, ORTET_WIRE_NONE);
}

void ortet__store_end(store_operation *self) {
    if (self->request.progress)
        self->store->backend->abandon(self->store->backend, &self->request);
    ortet__buffer_free(&self->request.data);
}

/* ---- The host's own calls. */

static ortet_status refuse(denial *why, ortet_error *err) {
    bool is_denied = !strcmp(why->type, "StoreDenied");
    ortet_status status = why->message.failed
                              ? FAIL_NOMEM(err)
                              : FAIL(err, is_denied ? ORTET_STORE_ERROR : ORTET_INVALID, "%s",
                                     buffer_span(&why->message).data);
    if (err && status == ORTET_STORE_ERROR)
        err->os_error = EACCES;
    ortet__buffer_free(&why->message);
    return status;
}

/* Leaves the finished request in `asked`. Only a get or a list that succeeded leaves data to free.
 */
static ortet_status perform(store_request *asked, ortet_store *store, ortet_error *err) {
    const ortet_span *expected = asked->expected;
    if (!store || !asked->key || (asked->value.length && !asked->value.data) ||
        (expected && !expected->data))
        return FAIL(err, ORTET_INVALID, "the store, the key or the value is NULL");
    denial why = {0};
    ortet_span key = ortet_text(asked->key);
    /* Whether a condition holds tells what the key holds. */
    if (!ortet__store_permits(&why, store, asked->verb, key) ||
        (asked->change == CHANGE_IF_EXPECTED && !ortet__store_permits(&why, store, STORE_GET, key)))
        return refuse(&why, err);
    store_operation operation;
    ortet__store_begin(&operation, store, asked->verb, asked->key,
                       asked->value.length ? asked->value : ortet_text(""),
                       asked->verb == STORE_LIST ? ORTET_VALUE_MAX_BYTES / 2 : UINT64_MAX);
    operation.request.change = asked->change;
    operation.request.expected = expected;
    while (!ortet__store_advance(&operation)) {
        wait_set next = {.deadline = NEVER};
        ortet__store_await(&next, &operation);
        ortet__wait(&next);
    }
    *asked = operation.request;
    if (asked->failure.status || asked->verb == STORE_PUT)
        ortet__buffer_free(&asked->data);
    if (err && asked->failure.status)
        *err = asked->failure;
    return asked->failure.status;
}

ortet_status ortet_store_get(ortet_buffer *out, ortet_store *store, const char *key,
                             ortet_error *err) {
    *out = (ortet_buffer){0};
    store_request asked = {STORE_GET, .key = key};
    ortet_status status = perform(&asked, store, err);
    if (!status && asked.found)
        status = ortet__buffer_give(out, &asked.data, err);
    ortet__buffer_free(&asked.data);
    return status;
}

ortet_status ortet_store_put(ortet_store *store, const char *key, ortet_span value,
                             ortet_error *err) {
    return perform(&(store_request){STORE_PUT, key, .value = value}, store, err);
}

ortet_status ortet_store_put_if(bool *stored, ortet_store *store, const char *key, ortet_span value,
                                const ortet_span *expected, ortet_error *err) {
    ortet_span empty = ortet_text("");
    store_request asked = {STORE_PUT, key, value, .change = CHANGE_IF_EXPECTED,
                           .expected = expected && !expected->length ? &empty : expected};
    ortet_status status = perform(&asked, store, err);
    *stored = !status && !asked.is_outdated;
    return status;
}

ortet_status ortet_store_delete(ortet_store *store, const char *key, ortet_error *err) {
    return perform(&(store_request){STORE_PUT, key, .change = CHANGE_DELETE}, store, err);
}

ortet_status ortet_store_list(ortet_value **out, ortet_store *store, const char *prefix,
                              ortet_error *err) {
    *out = NULL;
    store_request asked = {STORE_LIST, .key = prefix ? prefix : ""};
    ortet_status status = perform(&asked, store, err);
    if (status)
        return status;
    buffer list = {0};
    ortet__wire_words(&list, &asked.data);
    ortet__buffer_free(&asked.data);
    return ortet__wire_finish(out, &list, err);
}
