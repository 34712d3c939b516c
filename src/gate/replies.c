/* The inbox of the host's replies. */
#include <stdlib.h>

#include "base/text.h"
#include "gate/private.h"

/* The map's head, the key "id" and the integer's tag come before it. */
enum { ID_OFFSET = 5 + 8 + 1, MOST_TYPE_BYTES = 256, MOST_MESSAGE_BYTES = 1 << 20 };

void ortet__answer_begin(buffer *out, const char *key) {
    ortet__wire_head(out, ORTET_WIRE_MAP, 2);
    ortet__wire_string(out, "id");
    ortet__wire_int(out, 0);
    ortet__wire_string(out, key);
}

void ortet__answer_address(buffer *answer, uint32_t guest_id) {
    if (!answer->failed)
        memcpy(answer->data + ID_OFFSET, &guest_id, sizeof guest_id);
}

host_reply *ortet__reply_free(host_reply *self) {
    host_reply *next = self->next;
    FREE_BUFFERS(&self->answer, &self->type, &self->message);
    free(self);
    return next;
}

static ortet_status add_types(buffer *answer, const ortet_value *types, ortet_error *err) {
    answer->data[1]++; /* the count of its pairs */
    ortet__wire_string(answer, "value_types");
    ortet_status status = ortet__wire_value(answer, types, "the answer's types", err);
    if (!status && answer->length > ORTET_WIRE_MAX_BYTES)
        return FAIL(err, ORTET_LIMIT, "the answer and its types are larger than %s",
                    ortet__size_text(ORTET_WIRE_MAX_BYTES).text);
    return status;
}

static ortet_status new_reply(host_reply **out, const ortet_pending_answer *given,
                              ortet_verdict verdict, ortet_error *err) {
    host_reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return FAIL_NOMEM(err);
    reply->id = given->id;
    reply->verdict = verdict;
    ortet_status status = ORTET_OK;
    if (!verdict && !given->error_type) {
        ortet__answer_begin(&reply->answer, "value");
        status = ortet__wire_value(&reply->answer, given->value ? given->value : &ortet__none,
                                   "the answer", err);
        if (!status && given->types)
            status = add_types(&reply->answer, given->types, err);
    }
    ortet__add_repaired(&reply->type,
                        ortet__utf8_cut(ortet_text(given->error_type), MOST_TYPE_BYTES));
    ortet__add_repaired(&reply->message,
                        ortet__utf8_cut(ortet_text(given->error_message), MOST_MESSAGE_BYTES));
    if (!status && (reply->type.failed || reply->message.failed))
        status = FAIL_NOMEM(err);
    if (status)
        (void)ortet__reply_free(reply);
    else
        *out = reply;
    return status;
}

ortet_status ortet__reply_of(host_reply **out, const ortet_pending_answer *given,
                             ortet_error *err) {
    *out = NULL;
    ortet_pending_answer own;
    ortet_status status =
        given ? ortet__read_options(&own, sizeof own, given, "ortet_pending_answer", err)
              : FAIL(err, ORTET_INVALID, "an answer is NULL");
    if (status)
        return status;
    if (own.error_type && (own.value || !*own.error_type))
        return FAIL(err, ORTET_INVALID, "an answer has either a value or the type of an error");
    return new_reply(out, &own, 0, err);
}

ortet_status ortet__reply_post(struct calls *self, const ortet_pending_answer *given,
                               ortet_verdict verdict, ortet_error *err) {
    host_reply *reply = NULL;
    ortet_status status = new_reply(&reply, given, verdict, err);
    if (status)
        return status;
    reply->next = self->inbox;
    while (!atomic_compare_exchange_weak(&self->inbox, &reply->next, reply)) {
    }
    return ORTET_OK;
}

host_reply *ortet__replies_take(struct calls *self) {
    host_reply *oldest = NULL;
    for (host_reply *each = self->inbox ? atomic_exchange(&self->inbox, NULL) : NULL, *next; each;
         each = next) {
        next = each->next;
        each->next = oldest;
        oldest = each;
    }
    return oldest;
}
