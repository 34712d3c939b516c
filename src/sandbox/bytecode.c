/* The answer to guests/bytecode_abi.h.
 *
 * No guest's output is ever cached. On a miss the host compiles the source in a new sandbox, which
 * has seen nothing else, and files the code under the hash of the guest and that source. */
#include "base/value.h"
#include "runtime/bytecode_cache.h"
#include "sandbox/private.h"

#define COMPILE "__import__('_ortet').marshal_source(source)"
#define MOST_TIME (20 * SECOND)
#define SLICE 0.02

enum { COMPILER_MEMORY = 256 << 20 };

/* Compiling is part of the run's time. A repeat has no clock, and must get what the run got. */
static uint64_t time_for(const ortet_sandbox *box, bool is_repeat) {
    if (is_repeat)
        return 3 * MOST_TIME;
    const struct run *run = &box->run;
    uint64_t left =
        min_u64(time_until(run->deadline, clock_now()), run_cpu_left(run, &box->settings.limits));
    return run_stop(run) || box->interrupted ? 0 : min_u64(left, MOST_TIME);
}

/* `*out` stays NULL if the run that asked is interrupted. */
static ortet_status run_compiler(ortet_result **out, ortet_sandbox *compiler,
                                 const atomic_bool *interrupted, ortet_span source,
                                 ortet_error *err) {
    const ortet_value pair[] = {ortet_string("source"), value_of_span(ORTET_BYTES, source)};
    const ortet_request request = {.size = sizeof request,
                                   .code = ortet_text(COMPILE),
                                   .inputs = &(ortet_value){ORTET_MAP, 1, {.items = pair}}};
    ortet_status status = ortet_start(compiler, &request, err);
    while (!status && !*out && !(interrupted && *interrupted)) {
        ortet_event event;
        status = ortet_step(&event, compiler, SLICE, err);
        *out = event.result;
    }
    return status;
}

/* `*is_final` says that any other try would end the same way. */
static ortet_status compile(buffer *out, bool *is_final, ortet_sandbox *box, guest *python,
                            ortet_span source, bool is_repeat, ortet_error *err) {
    uint64_t time = time_for(box, is_repeat);
    if (!time)
        return ORTET_OK;
    const uint64_t seed = 0;
    const ortet_limits limits = {.size = sizeof limits,
                                 .timeout = time_to_seconds(time),
                                 .memory = COMPILER_MEMORY,
                                 .output = 1};
    const ortet_options options = {.size = sizeof options, .limits = &limits, .seed = &seed};
    ortet_sandbox *compiler = NULL;
    ortet_result *result = NULL;
    ortet_status status =
        ortet__sandbox_for(&compiler, box->settings.runtime, python, &options, err);
    if (!status)
        status = run_compiler(&result, compiler, is_repeat ? NULL : &box->interrupted, source, err);
    *is_final = result && result->ok && result->value->type == ORTET_BYTES;
    if (*is_final)
        ortet__buffer_add(out, value_span(result->value).data, result->value->length);
    ortet_result_free(result);
    ortet_sandbox_free(compiler);
    return out->failed ? FAIL_NOMEM(err) : status;
}

static ortet_status find(buffer *out, ortet_sandbox *box, guest *python, ortet_span source,
                         bool is_repeat, ortet_error *err) {
    digest key = ortet__sha256((ortet_span[]){digest_span(&python->loaded.id), source}, 2);
    /* A guest out of a stored file is no source of code for others. */
    const char *cache = python->origin == FROM_SNAPSHOT ? NULL : box->settings.runtime->cache_path;
    if (ortet__bytecode_get(out, cache, key))
        return ORTET_OK;
    bool is_final = false;
    ortet_status status = compile(out, &is_final, box, python, source, is_repeat, err);
    if (!status && is_final)
        ortet__bytecode_put(cache, key, buffer_span(out));
    return status;
}

static uint64_t mark_of(const buffer *code) {
    return code->length ? ortet__checksum(code->data, code->length, 0) | 1 : 0;
}

/* The event is the code's checksum, or 0 for none, since compiling may have run out of time. */
ortet_status ortet__find_bytecode(buffer *out, void *owner, struct executable *asker,
                                  ortet_span source, ortet_error *err) {
    ortet_sandbox *box = owner;
    guest *python = guest_of(asker);
    if (box->compiler || python->is_program || strcmp(python->info.name, "python") != 0)
        return ORTET_OK;
    event_log *log = ortet__gate_log(box->gate);
    uint64_t mark = 0;
    ortet_status status = ORTET_OK;
    if (!log_is_playing(log)) {
        status = find(out, box, python, source, false, err);
        mark = mark_of(out);
        ortet__log_record(log, EVENT_OBSERVATION, &mark, sizeof mark);
        return status;
    }
    if (ortet__log_play_into(log, EVENT_OBSERVATION, &mark, sizeof mark) && mark)
        status = find(out, box, python, source, true, err);
    if (status || (!log_has_diverged(log) && mark == mark_of(out)))
        return status;
    log_diverge(log);
    return FAIL(err, ORTET_DIVERGED,
                "a run did not repeat as its journal says: it imported another module");
}
