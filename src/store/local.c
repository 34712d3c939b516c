/* The back ends that live in the host's process: its memory, and its callbacks. */
#include <stdlib.h>

#include "base/lock.h"
#include "base/text.h"
#include "store/store.h"
#include "vfs/map.h"

#define DEFAULT_CAPACITY ((uint64_t)1 << 30)

/* What a key takes besides its bytes, so that empty values fill a store too. */
enum { KEY_OVERHEAD = 96 };

/* ---- Memory. */

typedef struct memory_store {
    store_backend backend;
    lock guard;
    map_node *values; /* of ortet_span, whose data it owns */
    uint64_t used, capacity;
} memory_store;

/* It has no data if there is no leaf. */
static ortet_span value_of(const map_leaf *leaf) {
    return leaf ? *(const ortet_span *)leaf_value(leaf) : (ortet_span){0};
}

static uint64_t cost_of(ortet_span key, ortet_span value) {
    return value.data ? KEY_OVERHEAD + key.length + value.length : 0;
}

/* Replaces `old`, or deletes it if `value` has no data. */
static ortet_status change_memory(memory_store *self, ortet_span key, ortet_span old,
                                  ortet_span value, ortet_error *err) {
    uint64_t used = self->used - cost_of(key, old) + cost_of(key, value);
    if (used > self->capacity)
        return FAIL(err, ORTET_STORE_ERROR, "the store is full: its capacity is %s",
                    ortet__size_text(self->capacity).text);
    if (value.data) {
        char *copy = malloc(value.length + 1);
        if (!copy ||
            ortet__map_put(&self->values, key, &(ortet_span){copy, value.length}, sizeof value)) {
            free(copy);
            return FAIL_NOMEM(err);
        }
        memcpy(copy, value.data, value.length);
    } else if (!ortet__map_remove(&self->values, key)) {
        return FAIL_NOMEM(err);
    }
    free((void *)old.data);
    self->used = used;
    return ORTET_OK;
}

static bool has_prefix(const map_leaf *leaf, ortet_span prefix) {
    return leaf && leaf->key_length >= prefix.length &&
           !memcmp(leaf_key(leaf).data, prefix.data, prefix.length);
}

static bool ask_memory(store_backend *backend, store_request *request) {
    memory_store *self = (memory_store *)backend;
    ortet_span key = ortet_text(request->key);
    lock_take(&self->guard);
    const map_leaf *leaf = ortet__map_find(self->values, key);
    ortet_span held = value_of(leaf);
    if (request->verb == STORE_GET) {
        request->found = leaf && ortet__store_answer(request, held);
    } else if (request->verb == STORE_LIST) {
        leaf = leaf ? leaf : ortet__map_next(self->values, &key);
        while (has_prefix(leaf, key) && ortet__store_answer_key(request, leaf_key(leaf)))
            leaf = ortet__map_after(self->values, NULL, leaf);
    } else if (request->change != CHANGE_IF_EXPECTED ||
               ortet__store_expects(request, leaf ? &held : NULL)) {
        ortet_span value = request->change == CHANGE_DELETE ? (ortet_span){0} : request->value;
        (void)change_memory(self, key, held, value, &request->failure);
    }
    lock_release(&self->guard);
    return true;
}

static void destroy_memory(store_backend *backend) {
    memory_store *self = (memory_store *)backend;
    EACH_LEAF (leaf, self->values)
        free((void *)value_of(leaf).data);
    ortet__map_release(self->values);
    ortet__lock_destroy(&self->guard);
    free(self);
}

ortet_status ortet_store_new_memory(ortet_store **out, uint64_t capacity, ortet_error *err) {
    *out = NULL;
    memory_store *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    *self = (memory_store){.backend = {.advance = ask_memory, .destroy = destroy_memory},
                           .capacity = capacity ? capacity : DEFAULT_CAPACITY};
    ortet__lock_init(&self->guard);
    return ortet__store_wrap(out, &self->backend, err);
}

/* ---- Callbacks. */

typedef struct hosted_store {
    store_backend backend;
    ortet_store_source source;
} hosted_store;

static void take_bytes(ortet_span data, void *sink) {
    store_request *request = sink;
    request->found = ortet__store_answer(request, data);
}

static void take_key(const char *name, void *sink) {
    (void)ortet__store_answer_key(sink, ortet_text(name));
}

static bool change_hosted(const ortet_store_source *source, store_request *request,
                          ortet_error *said) {
    static const char *const lacks[] = {[CHANGE_ALWAYS] = "be written to",
                                        [CHANGE_IF_EXPECTED] = "make a conditional put",
                                        [CHANGE_DELETE] = "delete"};
    if (request->change == CHANGE_ALWAYS && source->put)
        return source->put(request->key, request->value, said, source->user);
    if (request->change == CHANGE_DELETE && source->remove)
        return source->remove(request->key, said, source->user);
    if (request->change == CHANGE_IF_EXPECTED && source->put_if) {
        bool stored = false;
        bool done = source->put_if(&stored, request->key, request->value, request->expected, said,
                                   source->user);
        request->is_outdated = !stored;
        return done;
    }
    (void)FAIL(said, ORTET_STORE_ERROR, "this store cannot %s", lacks[request->change]);
    return false;
}

static bool ask_host(store_backend *backend, store_request *request) {
    const ortet_store_source *source = &((hosted_store *)backend)->source;
    ortet_error said = {0};
    bool done = false;
    if (request->verb == STORE_GET)
        done = source->get(request->key, take_bytes, request, &said, source->user);
    else if (request->verb == STORE_PUT)
        done = change_hosted(source, request, &said);
    else if (source->list)
        done = source->list(request->key, take_key, request, &said, source->user);
    else
        (void)FAIL(&said, ORTET_STORE_ERROR, "this store cannot be listed");
    if (!done)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "%.500s",
                   said.message[0] ? said.message : "the store failed");
    return true;
}

static void destroy_hosted(store_backend *backend) {
    hosted_store *self = (hosted_store *)backend;
    if (self->source.release)
        self->source.release(self->source.user);
    free(self);
}

ortet_status ortet_store_new(ortet_store **out, const ortet_store_source *source,
                             ortet_error *err) {
    *out = NULL;
    ortet_store_source given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, source, "ortet_store_source", err);
    if (status)
        return status;
    if (!given.get)
        return FAIL(err, ORTET_INVALID, "a store needs a get function");
    hosted_store *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    *self = (hosted_store){.backend = {.advance = ask_host, .destroy = destroy_hosted}};
    status = ortet__store_wrap(out, &self->backend, err);
    if (!status)
        self->source = given;
    return status;
}
