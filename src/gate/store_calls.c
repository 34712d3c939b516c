/* A guest's calls to its store: {kind: "store", verb, key, value} in guests/abi.h. */
#include <stdlib.h>

#include "base/text.h"
#include "gate/private.h"

static const char *const names[] = {
    [STORE_GET] = "store.get", [STORE_PUT] = "store.put", [STORE_LIST] = "store.list", "store"};
enum { NO_VERB = COUNT_OF(names) - 1 };

static unsigned verb_of(const ortet_value *message) {
    unsigned verb = 0;
    while (verb < NO_VERB &&
           !span_equals(value_text(message, "verb"), names[verb] + sizeof "store"))
        verb++;
    return verb;
}

static ortet_span value_in(const ortet_value *message) {
    const ortet_value *value = value_field(message, "value", ORTET_BYTES);
    return value ? value_span(value) : (ortet_span){0};
}

ortet_span ortet__store_call_name(const ortet_value *message) {
    return ortet_text(names[verb_of(message)]);
}

ortet_value *ortet__store_call_args(const ortet_value *message) {
    unsigned verb = verb_of(message);
    ortet_value pairs[] = {
        ortet_string(verb == STORE_LIST ? "prefix" : "key"),
        value_of_span(ORTET_STRING, ortet__utf8_cut(value_text(message, "key"), MAX_KEY)),
        ortet_string("bytes"),
        {.type = ORTET_INT, .as.integer = (int64_t)value_in(message).length}};
    ortet_value map = {ORTET_MAP, verb == STORE_PUT ? 2 : 1, {.items = pairs}}, *args = NULL;
    (void)ortet__value_copy(&args, &map, "args", NULL);
    return args;
}

void ortet__store_call_check(denial *why, struct calls *self, const ortet_value *message) {
    unsigned verb = verb_of(message);
    ortet_span value = value_in(message);
    if (verb == NO_VERB || !value_field(message, "key", ORTET_STRING) ||
        (verb == STORE_PUT) != (value.data != NULL)) {
        DENY(why, "TypeError", "a store is called as get(key), put(key, bytes) or list(prefix)");
        return;
    }
    if (!ortet__store_permits(why, self->store, verb, value_text(message, "key")))
        return;
    if (value.length > ORTET_VALUE_MAX_BYTES)
        DENY(why, "LimitError", "a value may have at most %s",
             ortet__size_text(ORTET_VALUE_MAX_BYTES).text);
    else if (value.length > self->limits->disk - self->put_bytes)
        DENY(why, "LimitError", "a run may put at most its disk limit of %s in the store",
             ortet__size_text(self->limits->disk).text);
    else
        self->put_bytes += value.length;
}

store_operation *ortet__store_call_begin(const struct calls *self, const ortet_value *message) {
    store_verb verb = verb_of(message);
    /* In its wire form, a list of short keys is up to four times as large. */
    uint64_t most =
        min_u64(self->limits->memory, ORTET_VALUE_MAX_BYTES / (verb == STORE_LIST ? 4 : 1));
    store_operation *operation = malloc(sizeof *operation);
    if (operation)
        ortet__store_begin(operation, self->store, verb, value_text(message, "key").data,
                           value_in(message), most);
    return operation;
}

bool ortet__store_call_outcome(buffer *answer, denial *why, store_operation *operation) {
    if (!ortet__store_advance(operation))
        return false;
    const ortet_error *failure = &operation->request.failure;
    if (!failure->status)
        ortet__store_outcome(answer, operation);
    else
        DENY(why, "StoreFailed", "%s", failure->message);
    why->message.failed |= failure->status == ORTET_NOMEM;
    return true;
}
