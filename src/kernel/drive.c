#include "kernel/drive.h"

#include "abi.h"
#include "base/clock.h"

job_spec ortet__eval_job(ortet_span message, bool reseeds) {
    return (job_spec){.export = "ortet_eval",
                      .args = {(uint32_t)message.length, reseeds ? ORTET_EVAL_RESEED : 0},
                      .arg_count = 2,
                      .message = message};
}

ortet_status ortet__drive(job_state *out, struct kernel *kernel, watchdog *timer,
                          alarm_clock *alarm, uint64_t deadline, ortet_error *err) {
    uint64_t until = min_u64(deadline, ortet__job_next_tick(kernel));
    ortet_status status = ortet__alarm_arm(timer, alarm, ortet__job_engine(kernel), until, err);
    if (status)
        return status;
    *out = ortet__job_resume(kernel);
    ortet__alarm_disarm(timer, alarm);
    return ORTET_OK;
}
