/* Golden images: a guest's memory once its interpreter has started.
 *
 * The stored form is the memory, the pages that a small run writes, those it reads, and a summary.
 */
#include "runtime/golden.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/value.h"
#include "engine/memory.h"
#include "kernel/drive.h"

#define START_TIME_LIMIT (120 * SECOND)

typedef struct summary {
    uint64_t memory_size, written_size, read_size, clock;
    uint64_t globals[MAX_GLOBALS];
    uint32_t global_count, stop_table;
    digest hash;
} summary;

/* A kernel in which nothing varies: the clock is fixed, and so is randomness. */
typedef struct nursery {
    ortet_runtime *runtime;
    struct executable *executable;
    bool is_program;
    struct kernel *kernel;
    pool slots;
    alarm_clock alarm;
    uint32_t result;
} nursery;

static const ortet_limits start_limits = {
    .output = 1 << 16, .memory = (uint64_t)2 << 30, .disk = 1 << 28, .processes = 1};

digest ortet__golden_hash(ortet_span memory, const globals *start) {
    uint64_t bits[MAX_GLOBALS] = {0};
    memcpy(bits, start->bits, start->count * sizeof *bits);
    return ortet__sha256((ortet_span[]){memory, {(const char *)bits, sizeof bits}}, 2);
}

bool ortet__golden_read(guest *self, const cache_entry *entry) {
    summary last;
    if (entry->contents.length < sizeof last)
        return false;
    memcpy(&last, entry->contents.data + entry->contents.length - sizeof last, sizeof last);
    reader in = reader_of(entry->contents);
    (void)reader_take(&in, last.memory_size);
    ortet_span written = reader_take(&in, last.written_size),
               read = reader_take(&in, last.read_size);
    stock *supply = &self->loaded.supply;
    if (in.left != sizeof last || last.global_count > MAX_GLOBALS ||
        (last.memory_size ? ortet__image_of_file(&supply->golden, entry->fd, last.memory_size, NULL)
                          : ortet__image_blank(&supply->golden, 0, NULL)))
        return false;
    ortet__buffer_add(&supply->written, written.data, written.length);
    ortet__buffer_add(&supply->read, read.data, read.length);
    self->loaded.start.count = last.global_count;
    memcpy(self->loaded.start.bits, last.globals, sizeof last.globals);
    self->loaded.stop_table = last.stop_table;
    self->golden_hash = last.hash;
    self->golden_clock = last.clock;
    return true;
}

static ortet_status explain(const nursery *self, const char *export, job_state state,
                            ortet_error *err) {
    const job_report *report = ortet__job_report(self->kernel);
    if (state == JOB_FAULTED)
        return ortet__job_fail(self->kernel, err);
    const char *how = "failed";
    if (state == JOB_TRAPPED || !job_is_over(state))
        how = state == JOB_TRAPPED ? report->trap : "did not finish in time";
    ortet_span said = buffer_span(&report->streams[1]);
    size_t skipped = said.length > 240 ? said.length - 240 : 0;
    return FAIL(err, ORTET_BAD_GUEST, "%s: %s%s%s", export, how, said.length ? ": " : "",
                said.data + skipped);
}

/* Calls an export. With `is_status`, a result other than 0 is a failure. */
static ortet_status call(nursery *self, const job_spec *spec, bool is_status, ortet_error *err) {
    struct kernel *kernel = self->kernel;
    ortet_status status = ortet__job_begin(kernel, 0, spec, err);
    job_state state = JOB_PREEMPTED;
    if (!status)
        status = ortet__drive(&state, kernel, &self->runtime->timer, &self->alarm,
                              clock_now() + START_TIME_LIMIT, err);
    if (status)
        return status;
    self->result = ortet__job_result(kernel);
    if (state != JOB_RETURNED || (is_status && self->result))
        return explain(self, spec->export, state, err);
    ortet__job_keep_globals(kernel);
    ortet__job_end(kernel, true);
    return ORTET_OK;
}

static ortet_status call_if_exported(nursery *self, const char *name, bool has_result,
                                     ortet_error *err) {
    self->result = 0;
    if (!ortet__program_exports(self->executable->programs[0], name, "", has_result))
        return ORTET_OK;
    return call(self, &(job_spec){.export = name, .has_result = has_result}, false, err);
}

/* Starts a process on the guest's present golden image. */
static ortet_status plant(slot **memory, nursery *self, ortet_error *err) {
    uint32_t index = 0;
    if (!ortet__kernel_load(self->kernel, &self->runtime->empty->state))
        return FAIL_NOMEM(err);
    ortet_status status = ortet__kernel_process(&index, self->kernel, self->executable, err);
    return status ? status : ortet__kernel_memory(memory, self->kernel, index, err);
}

static ortet_status start_interpreter(image **out, nursery *self, const prepared *module,
                                      ortet_error *err) {
    bool has_init = ortet__program_exports(self->executable->programs[0], "ortet_init", "", 1);
    if (!has_init && !self->is_program)
        return FAIL(err, ORTET_BAD_GUEST, "the module does not export ortet_init() -> i32");
    slot *memory = NULL;
    ortet_status status = plant(&memory, self, err);
    const data_segment *segments = (const void *)module->segments.data;
    for (size_t i = 0; !status && i < module->segments.length / sizeof *segments; i++)
        (void)guest_write(memory, segments[i].address, segments[i].bytes.data,
                          segments[i].bytes.length);
    if (!status)
        status = call_if_exported(self, START_EXPORT, false, err);
    if (!status && !self->is_program)
        status = call_if_exported(self, "_initialize", false, err);
    if (!status && has_init)
        status = call(self, &(job_spec){.export = "ortet_init", .has_result = true}, true, err);
    if (!status && !self->is_program)
        status = call_if_exported(self, "ortet_stop_flags", true, err);
    if (status)
        return status;
    /* An executor that is used again takes its globals from here. */
    status = ortet__kernel_globals(&self->executable->start, self->kernel, err);
    if (status)
        return status;
    self->executable->stop_table = self->result;
    if (!memory->size)
        return ortet__image_blank(out, 0, err);
    return ortet__image_of_memory(
        out, (ortet_span){guest_range(memory, 0, memory->size), memory->size}, NULL, err);
}

static void keep_within(buffer *list, size_t size) {
    page_run *runs = (void *)list->data;
    size_t count = 0;
    for (; count < list->length / sizeof *runs && runs[count].first < size / PAGE; count++)
        runs[count].count = (uint32_t)min_u64(runs[count].count, size / PAGE - runs[count].first);
    ortet__buffer_cut(list, count * sizeof *runs);
}

/* Learns which pages the pool should fault in. It is only a hint, so a failure is no error. */
static void learn_hot_pages(nursery *self, ortet_span code) {
    buffer message = {0};
    ortet__wire_head(&message, ORTET_WIRE_MAP, 2);
    ortet__wire_string(&message, "code");
    ortet__wire_span(&message, ORTET_WIRE_STRING, code.length ? code : ortet_text("1+1"));
    ortet__wire_string(&message, "limit");
    ortet__wire_int(&message, (int64_t)start_limits.output);
    job_spec spec = ortet__eval_job(buffer_span(&message), true);
    slot *memory = NULL;
    stock *supply = &self->executable->supply;
    if (!message.failed && !plant(&memory, self, NULL) && !call(self, &spec, false, NULL)) {
        (void)ortet__tracker_scan(&self->slots.pages, &supply->written, memory->memory,
                                  memory->size, true);
        (void)ortet__tracker_scan(&self->slots.pages, &supply->read, memory->memory, memory->size,
                                  false);
        keep_within(&supply->written, supply->golden->size);
        keep_within(&supply->read, supply->golden->size);
    }
    ortet__buffer_free(&message);
}

static void put_in_cache(guest *self, const struct executable *loaded, int folder, cache_key key) {
    const image *golden = loaded->supply.golden;
    summary last = {.memory_size = golden->size,
                    .written_size = loaded->supply.written.length,
                    .read_size = loaded->supply.read.length,
                    .clock = self->golden_clock,
                    .global_count = loaded->start.count,
                    .stop_table = loaded->stop_table};
    memcpy(last.globals, loaded->start.bits, loaded->start.count * sizeof *last.globals);
    ortet_span parts[] = {{(const char *)golden->backing->view, golden->size},
                          buffer_span(&loaded->supply.written),
                          buffer_span(&loaded->supply.read),
                          {(const char *)&last, sizeof last}};
    self->golden_hash = last.hash = ortet__golden_hash(parts[0], &loaded->start);
    if (folder >= 0)
        (void)ortet__cache_put(folder, key, parts, COUNT_OF(parts));
}

ortet_status ortet__golden_make(ortet_runtime *runtime, guest *self, const prepared *module,
                                int folder, cache_key key, ortet_error *err) {
    /* A copy stands in until the image is whole, so a host fork never sees half of one. */
    struct executable draft = {.name = self->loaded.name,
                               .files = {self->loaded.files.bytes, self->loaded.files.index},
                               .engines = {self->loaded.engines[0]},
                               .programs = {self->loaded.programs[0]},
                               .is_unix = self->loaded.is_unix,
                               .links = self->loaded.links};
    char *room = calloc(1, ortet__gate_size + ortet__kernel_size);
    if (!room)
        return FAIL_NOMEM(err);
    nursery bed = {.runtime = runtime, .executable = &draft, .is_program = self->is_program};
    ortet__pool_init(&bed.slots, 0);
    const gate_setup fixed = {
        .limits = &start_limits, .random = {.seeded = true, .epoch = 1}, .frozen = true};
    bed.kernel = ortet__kernel_init(room + ortet__gate_size,
                                    &(kernel_setup){.gate = ortet__gate_init(room, &fixed),
                                                    .limits = &start_limits,
                                                    .slots = &bed.slots,
                                                    .tenant = 1,
                                                    .attention = &bed.alarm.ringing});
    image *started = NULL;
    ortet_status status = ortet__image_blank(&draft.supply.golden, module->memory_size, err);
    if (!status)
        status = start_interpreter(&started, &bed, module, err);
    ortet__image_release(draft.supply.golden);
    draft.supply.golden = started;
    if (!status) {
        self->golden_clock = world_clock(ortet__kernel_world(bed.kernel));
        if (!self->is_program)
            learn_hot_pages(&bed, value_text(self->manifest, "warmup"));
        put_in_cache(self, &draft, folder, key);
        self->loaded.start = draft.start;
        self->loaded.stop_table = draft.stop_table;
        self->loaded.supply = draft.supply;
    }
    ortet__kernel_unload(bed.kernel, false);
    free(room);
    ortet__pool_destroy(&bed.slots);
    return status;
}
