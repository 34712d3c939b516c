/* What may reach a run from any thread: interrupts and the host's replies. */
#include "base/clock.h"
#include "base/value.h"
#include "sandbox/private.h"

static void list_transfers(wait_set *out, ortet_sandbox *box, uint64_t deadline) {
    wait_init(out, deadline);
    ortet__calls_await(out, ortet__gate_calls(box->gate));
    box->run.hears_transfers = true;
}

void ortet_sleep(ortet_sandbox *box, double seconds) {
    if (!box)
        return;
    wait_set transfers;
    list_transfers(&transfers, box, time_add(clock_now(), time_from_seconds(seconds)));
    ortet__wakeup_sleep(&box->wakeup, &box->settings.runtime->guard, &transfers);
}

bool ortet_is_transferring(ortet_sandbox *box) {
    return box && ortet__calls_are_fetching(ortet__gate_calls(box->gate));
}

ortet_status ortet_wake_descriptor(int *out, ortet_sandbox *box, ortet_error *err) {
    *out = -1;
    ortet_status status = ortet__enter_run(box, err);
    if (status)
        return status;
    wait_set transfers;
    list_transfers(&transfers, box, NEVER);
    int failure =
        ortet__wakeup_begin_polling(out, &box->wakeup, &box->settings.runtime->guard, &transfers);
    ortet__leave(box);
    return failure ? FAIL_OS(err, failure, "cannot make a descriptor to poll") : ORTET_OK;
}

static void rouse(ortet_sandbox *box) {
    ortet__wakeup_ring(&box->wakeup, &box->settings.runtime->guard);
}

void ortet_interrupt(ortet_sandbox *box) {
    if (!box)
        return;
    box->interrupted = true;
    ortet__alarm_ring(&box->settings.runtime->timer, &box->alarm);
    rouse(box);
}

static ortet_status post(ortet_sandbox *box, ortet_pending_answer reply, ortet_verdict verdict,
                         ortet_error *err) {
    if (!box)
        return FAIL(err, ORTET_INVALID, "the sandbox is NULL");
    ortet_status status = ortet__reply_post(ortet__gate_calls(box->gate), &reply, verdict, err);
    if (!status)
        rouse(box);
    return status;
}

ortet_status ortet_answer(ortet_sandbox *box, uint32_t id, const ortet_value *value,
                          ortet_error *err) {
    return ortet_answer_typed(box, id, value, NULL, err);
}

ortet_status ortet_answer_typed(ortet_sandbox *box, uint32_t id, const ortet_value *value,
                                const ortet_value *types, ortet_error *err) {
    return post(box, (ortet_pending_answer){.id = id, .value = value, .types = types}, 0, err);
}

ortet_status ortet_answer_error(ortet_sandbox *box, uint32_t id, const char *type,
                                const char *message, ortet_error *err) {
    ortet_pending_answer reply = {
        .id = id, .error_type = type && *type ? type : "Error", .error_message = message};
    return post(box, reply, 0, err);
}

ortet_status ortet_decide(ortet_sandbox *box, uint32_t id, ortet_verdict verdict,
                          const char *reason, ortet_error *err) {
    if (verdict < ORTET_PASS || verdict > ORTET_WAIT)
        return FAIL(err, ORTET_INVALID, "the verdict must be ORTET_PASS, ORTET_DENY or ORTET_WAIT");
    return post(box, (ortet_pending_answer){.id = id, .error_message = reason}, verdict, err);
}
