#include "sandbox/spec.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "kernel/drive.h"
#include "sandbox/private.h"
#include "vfs/mounts.h"

enum { MOST_CODE_BYTES = 64 << 20, MOST_TEXT_BYTES = 8 << 20, LEAST_TEXT_BYTES = 16 << 10 };

void ortet__spec_free(run_spec *self) {
    if (!self)
        return;
    FREE_BUFFERS(&self->request, &self->events, &self->unwound);
    free(self);
}

run_spec *ortet__spec_copy(const run_spec *from, ortet_span request, ortet_span events) {
    run_spec *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = *from;
    self->request = self->events = self->unwound = (buffer){0};
    buffer_add_span(&self->request, request);
    buffer_add_span(&self->events, events);
    if (!self->request.failed && !self->events.failed)
        return self;
    ortet__spec_free(self);
    return NULL;
}

ortet_span ortet__without_fence(ortet_span code) {
    static const char blanks[] = " \t\r\n";
    if (!code.data)
        return code;
    ortet_span text = span_trim(ortet__without_bom(code), blanks);
    size_t width = 0;
    while (width < text.length && text.data[width] == '`')
        width++;
    const char *start = width >= 3 ? memchr(text.data, '\n', text.length) : NULL;
    if (!start || memchr(text.data + width, '`', (size_t)(start - text.data) - width))
        return code;
    const char *end = text.data + text.length, *last = end;
    while (last[-1] != '\n')
        last--;
    ortet_span closing = span_trim((ortet_span){last, (size_t)(end - last)}, blanks);
    if (closing.length == width && !memcmp(closing.data, text.data, width))
        end = last;
    return (ortet_span){start, (size_t)(end - start)};
}

ortet_status ortet__check_code(ortet_span code, ortet_error *err) {
    if (code.length && !code.data)
        return FAIL(err, ORTET_INVALID, "the code has a length but no data");
    if (code.length > MOST_CODE_BYTES)
        return FAIL(err, ORTET_LIMIT, "the code is larger than %s",
                    ortet__size_text(MOST_CODE_BYTES).text);
    size_t good = ortet__utf8_prefix(code, true), line = 1;
    if (good == code.length)
        return ORTET_OK;
    for (size_t i = 0; i < good; i++)
        line += code.data[i] == '\n';
    return FAIL(err, ORTET_INVALID, "the code is not UTF-8: line %zu has the byte 0x%02x", line,
                (uint8_t)code.data[good]);
}

/* True if `value` is absent, or has that type with a string at every `stride`th item. */
static bool holds_strings(const ortet_value *value, ortet_type type, size_t stride) {
    if (!value || value->type != type || (value->length && !value->as.items))
        return !value;
    for (size_t i = 0; i < value_item_count(value); i += stride)
        if (value->as.items[i].type != ORTET_STRING)
            return false;
    return true;
}

static ortet_status write_request(buffer *out, const ortet_sandbox *box,
                                  const ortet_request *request, bool is_behind,
                                  const ortet_value *translated, ortet_error *err) {
    if (!holds_strings(request->inputs, ORTET_MAP, 2))
        return FAIL(err, ORTET_INVALID, "inputs must be a map whose keys are strings");
    if (!holds_strings(request->args, ORTET_LIST, 1))
        return FAIL(err, ORTET_INVALID, "args must be a list of strings");
    ortet_status status = ortet__check_code(request->code, err);
    if (status)
        return status;
    ortet_span code = ortet__without_bom(request->code);
    ortet_value name = ortet_string(request->name), folder = ortet_string(PACKAGES_FOLDER);
    bool has_packages =
        is_behind && ortet__vfs_mount_at(&ortet__kernel_world(box->kernel)->files, PACKAGES_FOLDER);
    ortet_value paths = {.type = ORTET_LIST, .length = has_packages, .as.items = &folder};
    const struct {
        const char *key;
        const ortet_value *value;
    } extras[] = {{"name", request->name ? &name : NULL},
                  {"args", request->args},
                  {"inputs", request->inputs},
                  {"inputs_types", request->inputs ? request->input_types : NULL},
                  {"translated", translated},
                  {"env", is_behind && box->settings.env ? box->settings.env->value : NULL},
                  {"paths", is_behind && (has_packages || box->settings.packages) ? &paths : NULL}};
    size_t count = 2;
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        count += extras[i].value != NULL;
    ortet__wire_head(out, ORTET_WIRE_MAP, count);
    ortet__wire_string(out, "code");
    ortet__wire_span(out, ORTET_WIRE_STRING, code);
    /* However little output is allowed, an error's traceback should come back whole. */
    ortet__wire_string(out, "limit");
    ortet__wire_int(out, (int64_t)min_u64(max_u64(box->settings.limits.output, LEAST_TEXT_BYTES),
                                          MOST_TEXT_BYTES));
    for (size_t i = 0; i < COUNT_OF(extras) && !status; i++) {
        if (!extras[i].value)
            continue;
        ortet__wire_string(out, extras[i].key);
        status = ortet__wire_value(out, extras[i].value, extras[i].key, err);
    }
    return status;
}

/* Its "code" is only what a journal shows of it. */
static ortet_status write_http(buffer *out, const ortet_request *request, ortet_error *err) {
    static const char *const keys[] = {"method", "url", "headers", "body"};
    if (request->code.length || !holds_strings(request->http, ORTET_MAP, 2))
        return FAIL(err, ORTET_INVALID, "http must be a map, and takes the place of code");
    ortet__wire_head(out, ORTET_WIRE_MAP, 2);
    ortet__wire_string(out, ERRAND_HTTP);
    ortet__wire_head(out, ORTET_WIRE_MAP, COUNT_OF(keys) + 2);
    ortet_status status = ORTET_OK;
    size_t known = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && !status; i++) {
        const ortet_value *given = ortet_value_get(request->http, keys[i]);
        known += given != NULL;
        ortet__wire_string(out, keys[i]);
        status = ortet__wire_value(out, given ? given : &ortet__none, keys[i], err);
    }
    if (status)
        return status;
    if (known < request->http->length)
        return FAIL(err, ORTET_INVALID, "http may have only method, url, headers and body");
    ortet__wire_string(out, "content");
    ortet__wire_string(out, "raw");
    ortet__wire_string(out, "redirect");
    buffer_add_u8(out, ORTET_WIRE_FALSE);
    buffer line = {0};
    buffer_add_span(&line, value_text(request->http, "method"));
    buffer_add_u8(&line, ' ');
    buffer_add_span(&line, value_text(request->http, "url"));
    ortet__wire_string(out, "code");
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&line));
    out->failed |= FREE_BUFFERS(&line);
    return ORTET_OK;
}

bool ortet__spec_is_http(const run_spec *self) {
    reader in = reader_of((ortet_span){self->request.data, self->message_length});
    (void)reader_take(&in, 1 + sizeof(uint32_t) + 1); /* the map's head, and the first key's tag */
    return span_equals(reader_take(&in, reader_u32(&in)), ERRAND_HTTP);
}

ortet_status ortet__spec_new(run_spec **out, const ortet_sandbox *box, guest *target,
                             const ortet_request *request, const ortet_value *translated,
                             ortet_error *err) {
    *out = NULL;
    if (request->input.length && !request->input.data)
        return FAIL(err, ORTET_INVALID, "the input has a length but no data");
    if (request->flags & ~(uint64_t)(ORTET_STREAM_ALL | ORTET_SUPERVISOR))
        return FAIL(err, ORTET_INVALID, "the request has a flag that needs a newer Ortet");
    epochs told = ortet__resident_epochs(ortet__kernel_world(box->kernel), &target->loaded);
    run_spec *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->target = target;
    self->reseeds = told.seed != box->settings.random.epoch;
    self->streams_input = request->stream_input;
    self->streams_all = request->stream_output && (request->flags & ORTET_STREAM_ALL);
    self->supervises = request->flags & ORTET_SUPERVISOR;
    spec_begin_under(self, &box->settings.limits);
    self->ceiling = self->limits;
    self->seed_epoch = box->settings.random.epoch;
    self->env_epoch = box->settings.env_epoch;
    bool is_behind = told.env != box->settings.env_epoch;
    ortet_status status =
        request->http ? write_http(&self->request, request, err)
                      : write_request(&self->request, box, request, is_behind, translated, err);
    self->message_length = self->request.length;
    if (!status && self->message_length > ORTET_WIRE_MAX_BYTES)
        status = FAIL(err, ORTET_LIMIT, "the request is larger than %s",
                      ortet__size_text(ORTET_WIRE_MAX_BYTES).text);
    if (!status)
        ortet__buffer_add(&self->request, request->input.data, request->input.length);
    if (!status && self->request.failed)
        status = FAIL_NOMEM(err);
    if (status)
        ortet__spec_free(self);
    else
        *out = self;
    return status;
}

ortet_status ortet__spec_begin(ortet_sandbox *box, const run_spec *spec, bool streams_output,
                               ortet_error *err) {
    struct kernel *kernel = box->kernel;
    uint32_t index = 0;
    ortet__kernel_bound(kernel, spec->limits, spec->ceiling);
    ortet_status status = ortet__kernel_process(&index, kernel, &spec->target->loaded, err);
    if (status)
        return status;
    bool is_http = ortet__spec_is_http(spec);
    if (!is_http)
        ortet__resident_update(ortet__kernel_world(kernel), index,
                               (epochs){spec->seed_epoch, spec->env_epoch},
                               spec->target->golden_clock);

    const buffer *request = &spec->request;
    job_spec job =
        ortet__eval_job((ortet_span){request->data, spec->message_length}, spec->reseeds);
    job.input =
        (ortet_span){request->data + spec->message_length, request->length - spec->message_length};
    job.seed_epoch = spec->seed_epoch;
    job.unwound = buffer_span(&spec->unwound);
    job.is_first_repeat = spec->is_first_repeat;
    job.errand = is_http ? ortet__http_errand : NULL;
    job.streams_input = spec->streams_input;
    job.streams_output = streams_output;
    job.streams_all = spec->streams_all;
    job.supervises = spec->supervises;
    /* A new executor spends a little fuel that a used one does not, so a repeat gets no bound. */
    job.fuel = spec->fuel && log_only_plays(ortet__gate_log(box->gate)) ? UINT64_MAX : spec->fuel;
    ortet__watch_begin(&box->watch, &ortet__kernel_world(kernel)->files);
    return ortet__job_begin(kernel, index, &job, err);
}
