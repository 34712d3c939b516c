#include "kernel/report_state.h"

#include "base/text.h"
#include "base/value.h"
#include "kernel/private.h"

enum { WAS_TRUNCATED = 1, HIT_MEMORY = 2, HIT_DISK = 4, HIT_DESCRIPTORS = 8 };
enum { HIT_PROCESSES = 16, WAS_OVERRUN = 32, LOST_DISPLAY = 64 };

/* How a job ended, as a stored report numbers it. */
static const job_state stored_job_states[] = {JOB_PREEMPTED, JOB_WAITING, JOB_RETURNED,
                                              JOB_EXITED,    JOB_TRAPPED, JOB_OUT_OF_FUEL};

void ortet__report_write(buffer *out, const struct kernel *kernel, job_state state,
                         ortet_failure_kind stop, const ortet_result *result, ortet_span reply) {
    const job_report *report = &kernel->job.report;
    uint8_t ending = COUNT_OF(stored_job_states) - 1;
    while (ending && stored_job_states[ending] != state)
        ending--;
    buffer_add_u8(out, ending);
    buffer_add_u8(out, (uint8_t)stop);
    buffer_add_u8(
        out,
        (report->truncated ? WAS_TRUNCATED : 0) | (report->hit_memory ? HIT_MEMORY : 0) |
            (report->hit_disk ? HIT_DISK : 0) | (report->hit_descriptors ? HIT_DESCRIPTORS : 0) |
            (report->hit_processes ? HIT_PROCESSES : 0) | (report->is_overrun ? WAS_OVERRUN : 0) |
            (report->lost_display ? LOST_DISPLAY : 0));
    buffer_add_u32(out, report->exit_code);
    buffer_add_u32(out, report->display_count);
    ortet_span parts[] = {ortet_text(report->trap), result->out, result->err, reply,
                          buffer_span(&report->displays)};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_add_sized(out, parts[i]);
}

static void check_displays(unpacker *in, const job_report *report) {
    buffer message = {0};
    ortet_value *list = NULL;
    ortet__wire_head(&message, ORTET_WIRE_LIST, report->display_count);
    ortet__buffer_add(&message, report->displays.data, report->displays.length);
    (void)ortet__unpack_check(in, ortet__wire_finish(&list, &message, &in->cause));
    for (size_t i = 0; !in->status && i < list->length; i++)
        if (!ortet__is_bundle(&list->as.items[i]))
            ortet__refuse(in, "a run's displays are malformed");
    ortet_value_free(list);
}

job_state ortet__report_read(ortet_failure_kind *stop_out, struct kernel *kernel, unpacker *in) {
    reader *from = &in->in;
    job_report *report = &kernel->job.report;
    uint8_t ending = reader_u8(from), stop = reader_u8(from), flags = reader_u8(from);
    *stop_out = stop;
    report->truncated = flags & WAS_TRUNCATED;
    report->hit_memory = flags & HIT_MEMORY;
    report->hit_disk = flags & HIT_DISK;
    report->hit_descriptors = flags & HIT_DESCRIPTORS;
    report->hit_processes = flags & HIT_PROCESSES;
    report->is_overrun = flags & WAS_OVERRUN;
    report->lost_display = flags & LOST_DISPLAY;
    report->exit_code = reader_u32(from);
    report->display_count = reader_u32(from);
    ortet_span trap = ortet__utf8_cut(reader_sized(from), sizeof report->trap - 1);
    memcpy(report->trap, trap.data, ortet__utf8_prefix(trap, false));
    buffer *parts[] = {&report->streams[0], &report->streams[1], &report->reply, &report->displays};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_add_span(parts[i], reader_sized(from));
        if (parts[i]->failed)
            unpack_out_of_memory(in);
    }
    if (from->failed || ending >= COUNT_OF(stored_job_states) ||
        (stop && stop != ORTET_FAILED_TIMEOUT && stop != ORTET_FAILED_INTERRUPTED))
        ortet__refuse(in, "a run's outcome is malformed");
    if (!in->status)
        check_displays(in, report);
    return in->status ? JOB_PREEMPTED : stored_job_states[ending];
}
