/* Loading and compiling plain modules. */
#include "module/module.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "engine/scan.h"
#include "format/snapshot_disk.h"
#include "http/fetch.h"
#include "http/url.h"
#include "kernel/direct.h"

/* Raise this when ortet__plain_read, or a plain engine's settings, change what is compiled. */
#define PLAIN_VERSION "plain-2"

/* A smaller module compiles about as quickly as a cache is written. */
enum { MOST_MODULE_BYTES = 256 << 20, LEAST_CACHED_BYTES = 16 << 10 };

/* ---- Compiling. */

static ortet_status need_engine(engine **out, ortet_runtime *runtime, plain_kind kind,
                                ortet_error *err) {
    _Atomic(engine *) *shared = &runtime->plain_engines[kind];
    engine *fresh = NULL, *rival = NULL;
    ortet_status status = *shared ? ORTET_OK : ortet__plain_engine_new(&fresh, kind, err);
    if (fresh && !atomic_compare_exchange_strong(shared, &rival, fresh))
        ortet__engine_free(fresh);
    *out = *shared;
    return status;
}

/* `original` is empty if it has been validated. The rewriting could hide a fault of it. */
static ortet_status compile(program **out, const ortet_module *self, engine *home, ortet_span wasm,
                            ortet_span original, ortet_error *err) {
    ortet_span parts[] = {ortet_text(self->hash.text), ortet_text(PLAIN_VERSION),
                          ortet_text(ortet__engine_flavour(home))};
    cache_key key = {ortet__sha256(parts, COUNT_OF(parts)), "code"};
    int cache =
        wasm.length < LEAST_CACHED_BYTES ? -1 : ortet__cache_open(self->runtime->cache_path);
    *out = ortet__cache_program(home, cache, key, false);
    ortet_status status =
        !*out && original.length ? ortet__validate(home, original, err) : ORTET_OK;
    if (!*out && !status)
        status = ortet__cache_compile(out, home, cache, key, wasm, err);
    close_if_open(cache);
    return status;
}

static ortet_status load_program(ortet_module *self, plain_kind kind, ortet_span original,
                                 ortet_error *err) {
    engine *home = NULL;
    program *code = NULL, *rival = NULL;
    ortet_status status = need_engine(&home, self->runtime, kind, err);
    buffer clamped = {0};
    const buffer *wasm = kind == PLAIN_SIGNAL_FREE ? &clamped : &self->shape.module.wasm;
    if (kind == PLAIN_SIGNAL_FREE)
        ortet__plain_clamp_tables(&clamped, &self->shape);
    if (!status)
        status = wasm->failed ? FAIL_NOMEM(err)
                              : compile(&code, self, home, buffer_span(wasm), original, err);
    ortet__buffer_free(&clamped);
    if (!status && !self->shape.unlinkable.length)
        status = ortet__plain_link(code, &self->shape, err);
    if (status || !atomic_compare_exchange_strong(&self->programs[kind], &rival, code))
        ortet__program_free(code);
    return status;
}

ortet_status ortet__module_program(program **out, ortet_module *self, plain_kind kind,
                                   ortet_error *err) {
    ortet_status status =
        self->programs[kind] ? ORTET_OK : load_program(self, kind, (ortet_span){0}, err);
    *out = self->programs[kind];
    return status;
}

/* ---- What its instances start from. */

/* Its base ends with the last of the data, since all after that is zero. */
static ortet_status make_golden(image **out, const prepared *module, ortet_error *err) {
    size_t end = 0;
    EACH_ITEM (data_segment, each, &module->segments)
        if (each->bytes.length)
            end = max_u64(end, each->address + each->bytes.length);
    if (!end || module->memory_size > SLOT_CAPACITY)
        return ortet__image_blank(out, module->memory_size, err);
    end = (end + WASM_PAGE - 1) / WASM_PAGE * WASM_PAGE;
    /* A tiny module can put its data gigabytes up, and what lies between must not be touched. */
    char *data = calloc(1, end + end / PAGE * sizeof(bool));
    if (!data)
        return FAIL_NOMEM(err);
    bool *used = (bool *)(data + end);
    EACH_ITEM (data_segment, each, &module->segments) {
        size_t start = each->address, length = each->bytes.length;
        if (!length)
            continue;
        memcpy(data + start, each->bytes.data, length);
        for (size_t page = start / PAGE; page * PAGE < start + length; page++)
            used[page] = true;
    }
    ortet_status status = ortet__image_of_memory(out, (ortet_span){data, end}, used, err);
    if (!status)
        (*out)->size = module->memory_size;
    free(data);
    return status;
}

static const plain_function *export_of_type(const plain_shape *shape, const char *name,
                                            const char *parameters, const char *results) {
    const plain_function *found = ortet__plain_export(shape, name);
    return found && !strcmp(found->shown.parameters, parameters) &&
                   !strcmp(found->shown.results, results)
               ? found
               : NULL;
}

static ortet_status find_functions(ortet_module *self, ortet_error *err) {
    const plain_shape *shape = &self->shape;
    self->start = export_of_type(shape, START_EXPORT, "", "");
    self->initialize = export_of_type(shape, "_initialize", "", "");
    self->alloc = export_of_type(shape, "alloc", "i", "i");
    self->system_calls = (const import **)calloc(shape->import_count + 1, sizeof(import *));
    self->variant.export_gains =
        calloc(shape->export_count + 1, sizeof *self->variant.export_gains);
    if (!self->system_calls || !self->variant.export_gains)
        return FAIL_NOMEM(err);
    for (uint32_t i = 0; i < shape->import_count; i++)
        self->system_calls[i] =
            ortet__wasi_import(shape->imports[i].shown.module, shape->imports[i].shown.name);
    return ORTET_OK;
}

/* ---- Loading. */

static ortet_status to_binary(ortet_span *wasm, buffer *storage, ortet_error *err) {
    if (wasm->length >= 4 && !memcmp(wasm->data, WASM_HEADER, 4))
        return ORTET_OK;
    ortet_span text = ortet__without_bom(*wasm), start = span_trim(text, " \t\r\n");
    if (!start.length || (start.data[0] != '(' && start.data[0] != ';'))
        return FAIL(err, ORTET_BAD_MODULE, "the module is refused: it is %s",
                    wasm->length ? "not WebAssembly, in binary or as UTF-8 text" : "empty");
    ortet_status status = ortet__plain_assemble(storage, text, err);
    *wasm = buffer_span(storage);
    return status;
}

static ortet_status build(ortet_module *self, ortet_span wasm, bool allows_memory64,
                          ortet_error *err) {
    buffer assembled = {0};
    ortet_status status = to_binary(&wasm, &assembled, err);
    if (!status)
        status = ortet__plain_read(&self->shape, wasm, err);
    if (!status && self->shape.has_memory64 && !allows_memory64)
        status = FAIL(err, ORTET_MEMORY64,
                      "the module has a 64-bit memory (Memory64); set the memory64 option to run "
                      "it under the same limits");
    if (!status)
        status = load_program(self, PLAIN_USUAL, wasm, err);
    if (!status)
        status = make_golden(&self->identity.loaded.supply.golden, &self->shape.module, err);
    FREE_BUFFERS(&self->shape.module.segments, &assembled);
    return status ? status : find_functions(self, err);
}

static ortet_status read_options(ortet_module_options *out, digest *wanted,
                                 const ortet_module_options *options, ortet_error *err) {
    ortet_status status =
        ortet__read_options(out, sizeof *out, options, "ortet_module_options", err);
    ortet_span text = span_trim(ortet_text(out->sha256), " \t\r\n");
    (void)span_skip(&text, "sha256:");
    if (!status && out->sha256 && !ortet__digest_parse(wanted, text))
        return FAIL(err, ORTET_INVALID, "sha256 must be 64 hex digits");
    return status;
}

static ortet_status refuse_size(ortet_error *err) {
    return FAIL(err, ORTET_LIMIT, "the module is larger than %s",
                ortet__size_text(MOST_MODULE_BYTES).text);
}

ortet_status ortet_module_new(ortet_module **out, ortet_runtime *runtime, ortet_span wasm,
                              const ortet_module_options *options, ortet_error *err) {
    *out = NULL;
    if (!runtime || (wasm.length && !wasm.data))
        return FAIL(err, ORTET_INVALID, "the runtime or the module's bytes are NULL");
    ortet_module_options given = {0};
    digest wanted;
    ortet_status status = read_options(&given, &wanted, options, err);
    if (status || wasm.length > MOST_MODULE_BYTES)
        return status ? status : refuse_size(err);
    digest hash = ortet__sha256(&wasm, 1);
    if (given.sha256 && !digest_equals(hash, wanted))
        return FAIL(err, ORTET_BAD_MODULE, "the module is refused: its sha256 is %s, not %s",
                    ortet__digest_text(hash).text, ortet__digest_text(wanted).text);
    ortet_module *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    atomic_init(&self->refs, 1);
    self->runtime = runtime_share(runtime);
    self->hash = ortet__digest_text(hash);
    self->identity.loaded.id = hash;
    self->identity.info.name = self->identity.loaded.name = "module";
    status = build(self, wasm, given.memory64, err);
    if (status)
        ortet_module_free(self);
    else
        *out = self;
    return status;
}

static ortet_status read_file(buffer *out, const char *path, ortet_error *err) {
    int fd = -1;
    uint64_t size = 0;
    ortet_status status = ortet__open_stored(&fd, &size, path, err);
    if (status)
        return status;
    status =
        size > MOST_MODULE_BYTES ? refuse_size(err) : ortet__read_stored(out, fd, 0, size, err);
    (void)close(fd);
    return status;
}

ortet_status ortet_module_open(ortet_module **out, ortet_runtime *runtime, const char *location,
                               const ortet_module_options *options, ortet_error *err) {
    *out = NULL;
    ortet_module_options given = {0};
    ortet_status status = read_options(&given, &(digest){{0}}, options, err);
    if (status)
        return status;
    ortet_span text = ortet_text(location);
    bool is_url = span_skip(&text, "http://") || span_skip(&text, "https://");
    if (is_url && !given.sha256)
        return FAIL(err, ORTET_INVALID, "a module given by URL needs its sha256");
    buffer wasm = {0};
    status = is_url ? ortet__download(&wasm, location, MOST_MODULE_BYTES, err)
                    : read_file(&wasm, location, err);
    if (!status)
        status = ortet_module_new(out, runtime, buffer_span(&wasm), options, err);
    ortet__buffer_free(&wasm);
    return status;
}

void ortet_module_free(ortet_module *module) {
    if (!module || !ref_drop(&module->refs))
        return;
    if (module->variant.builder_generation == ortet__generation())
        (void)pthread_join(module->variant.builder, NULL);
    for (size_t i = 0; i < MOST_IDLE_SLOTS; i++)
        ortet__slot_free(module->idle[i]);
    for (size_t i = 0; i < COUNT_OF(module->programs); i++) {
        ortet__plain_free(module->idle_executors[i]);
        ortet__program_free(module->programs[i]);
    }
    ortet__image_release(module_golden(module));
    ortet__plain_shape_free(&module->shape);
    ortet_runtime_free(module->runtime);
    free((void *)module->system_calls);
    free((void *)module->variant.export_gains);
    free(module);
}

/* ---- What it has. */

const char *ortet_module_sha256(const ortet_module *module) {
    return module ? module->hash.text : NULL;
}

const ortet_function *ortet_module_import(const ortet_module *module, size_t index) {
    return module && index < module->shape.import_count ? &module->shape.imports[index].shown
                                                        : NULL;
}

const ortet_function *ortet_module_export(const ortet_module *module, size_t index) {
    if (!module || index >= module->shape.export_count)
        return NULL;
    index += module->start && index >= module->start->index;
    return index < module->shape.export_count ? &module->shape.exports[index].shown : NULL;
}

ortet_status ortet_module_function(const ortet_function **out, const ortet_module *module,
                                   const char *name, ortet_error *err) {
    enum { MOST_LISTED_BYTES = 280 };
    *out = NULL;
    if (!module || !name)
        return FAIL(err, ORTET_INVALID, "the module or the name is NULL");
    const plain_function *found = ortet__plain_export(&module->shape, name);
    if (found && found != module->start) {
        *out = &found->shown;
        return ORTET_OK;
    }
    buffer names = {0};
    const ortet_function *each = NULL;
    for (size_t i = 0; (each = ortet_module_export(module, i)) && names.length < MOST_LISTED_BYTES;)
        ortet__buffer_format(&names, "%s%.64s", i++ ? ", " : "", each->name);
    (void)FAIL(err, ORTET_INVALID, "the module exports no function \"%.64s\"; it has %s%s", name,
               names.length ? names.data : "none", each ? " and more" : "");
    ortet__buffer_free(&names);
    return ORTET_INVALID;
}
