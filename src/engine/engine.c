/* Engines, their settings, and compiled programs. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/aot/aot.h"
#include "engine/plain.h"
#include "engine/release.h"

/* Raise this when the settings below or ortet__prepare change what is compiled. */
#define SETTINGS_VERSION "1"

/* The pinned Cranelift lets a jump across 2 GiB of code wrap around. */
#define MOST_CODE_BYTES ((size_t)1 << 30)

ortet_status ortet__engine_error(ortet_error *err, ortet_status status, const char *what,
                                 wasmtime_error_t *cause) {
    if (!cause)
        return ORTET_OK;
    wasm_name_t text;
    wasmtime_error_message(cause, &text);
    /* The causes come on indented lines; a message is one line. */
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool blank = (uint8_t)text.data[i] <= ' ';
        if (!blank)
            text.data[length++] = text.data[i];
        else if (length && text.data[length - 1] != ' ')
            text.data[length++] = ' ';
    }
    ortet__set_error(err, status, 0, "%s: %.*s", what, (int)(length < 400 ? length : 400),
                     text.data);
    wasm_name_delete(&text);
    wasmtime_error_delete(cause);
    return status;
}

static ortet_status bad_input(const engine *self) {
    return self->is_plain ? ORTET_BAD_MODULE : ORTET_BAD_GUEST;
}

void ortet__take_cause(char *out, size_t size, wasm_trap_t *trap, wasmtime_error_t *error) {
    wasm_name_t text;
    if (trap) {
        wasm_trap_message(trap, &text);
        wasm_trap_delete(trap);
    } else {
        wasmtime_error_message(error, &text);
        wasmtime_error_delete(error);
    }
    size_t end = text.size;
    while (end > 0 && (uint8_t)text.data[end - 1] <= ' ')
        end--;
    size_t start = end;
    while (start > 0 && text.data[start - 1] != '\n')
        start--;
    while (start < end && text.data[start] == ' ')
        start++;
    /* The last of several causes is numbered. */
    if (end - start > 3 && text.data[start] >= '1' && text.data[start] <= '9' &&
        text.data[start + 1] == ':')
        start += 3;
    (void)snprintf(out, size, "%.*s", (int)(end - start < size ? end - start : size),
                   text.data + start);
    wasm_name_delete(&text);
}

/* Code for x86-64-v3 is as fast as native code, and can be shipped. */
static bool has_common_cpu(void) {
#if defined(__x86_64__) && defined(__linux__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

static void target_common_cpu(wasm_config_t *config) {
    static const char *const features[] = {"has_sse3",   "has_ssse3", "has_sse41", "has_sse42",
                                           "has_popcnt", "has_avx",   "has_avx2",  "has_fma",
                                           "has_bmi1",   "has_bmi2",  "has_lzcnt"};
    wasmtime_error_t *refused = wasmtime_config_target_set(config, "x86_64-unknown-linux-gnu");
    if (refused) {
        wasmtime_error_delete(refused);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(features); i++)
        wasmtime_config_cranelift_flag_enable(config, features[i]);
}

static wasm_config_t *new_config(const engine *self) {
    wasm_config_t *config = wasm_config_new();
    wasmtime_config_strategy_set(config, WASMTIME_STRATEGY_CRANELIFT);
    wasmtime_config_epoch_interruption_set(config, true);
    wasmtime_config_consume_fuel_set(config, self->counts_fuel);
    /* The pinned optimiser moves work out of loops to where fuel does not count it. */
    if (self->counts_fuel)
        wasmtime_config_cranelift_opt_level_set(config, WASMTIME_OPT_LEVEL_NONE);
    wasmtime_config_max_wasm_stack_set(config, WASM_STACK_SIZE);
    wasmtime_config_async_stack_size_set(config, FIBER_STACK_SIZE);
    wasmtime_config_memory_reservation_set(config, SLOT_CAPACITY);
    wasmtime_config_memory_guard_size_set(config, SLOT_GUARD);
    wasmtime_config_memory_may_move_set(config, false);
    /* With a memory creator, this one makes wasmtime abort on a data segment. */
    wasmtime_config_memory_init_cow_set(config, false);
    /* Registering unwind tables costs milliseconds at each start, and serves only debuggers. */
    wasmtime_config_native_unwind_info_set(config, false);
    wasmtime_config_macos_use_mach_ports_set(config, false);

    wasmtime_config_wasm_exceptions_set(config, true);
    wasmtime_config_wasm_wide_arithmetic_set(config, true);
    wasmtime_config_wasm_relaxed_simd_deterministic_set(config, true);
    /* Each of these holds state that a snapshot would miss, or is surface that no guest needs. */
    wasmtime_config_wasm_threads_set(config, false);
    wasmtime_config_wasm_gc_set(config, false);
    wasmtime_config_wasm_function_references_set(config, false);
    wasmtime_config_wasm_multi_memory_set(config, false);
    wasmtime_config_wasm_memory64_set(config, false);
    wasmtime_config_wasm_custom_page_sizes_set(config, false);
    wasmtime_config_wasm_stack_switching_set(config, false);
    wasmtime_config_wasm_component_model_set(config, false);
    return config;
}

static engine *new_engine(bool counts_fuel, bool is_plain, bool is_signal_free) {
    engine *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->counts_fuel = counts_fuel;
    self->is_plain = is_plain;
    self->is_signal_free = is_signal_free;
    (void)snprintf(self->flavour, sizeof self->flavour, "wasmtime-%s-%s-%s%s%s", WASMTIME_VERSION,
                   SETTINGS_VERSION, has_common_cpu() ? "x86-64-v3" : "native",
                   counts_fuel ? "-fuel-O0" : "", is_signal_free ? "-signal-free" : "");
    wasm_config_t *config = new_config(self);
    ortet__regions_init(self, config);
    if (is_plain)
        ortet__plain_configure(self, config);
    self->inner = wasm_engine_new_with_config(config);
    if (!is_signal_free)
        ortet__signals_remember();
    self->linker = wasmtime_linker_new(self->inner);
    return self;
}

ortet_status ortet__plain_engine_new(engine **out, plain_kind kind, ortet_error *err) {
    *out = new_engine(kind == PLAIN_FUEL, true, kind == PLAIN_SIGNAL_FREE);
    return *out ? ORTET_OK : FAIL_NOMEM(err);
}

ortet_status ortet__engine_new(engine **out, bool counts_fuel, const import *const *imports,
                               ortet_error *err) {
    *out = NULL;
    engine *self = new_engine(counts_fuel, false, false);
    if (!self)
        return FAIL_NOMEM(err);
    self->imports = imports;
    wasmtime_error_t *cause = NULL;
    for (; *imports; imports++)
        for (const import *each = *imports; each->name && !cause; each++)
            cause = ortet__define_import(self->linker, each);
    if (cause)
        ortet__engine_free(self);
    else
        *out = self;
    return ortet__engine_error(err, ORTET_SYSTEM, "cannot define an import", cause);
}

void ortet__engine_free(engine *self) {
    if (!self)
        return;
    wasmtime_linker_delete(self->linker);
    wasm_engine_delete(self->inner);
    ortet__regions_destroy(self);
    free(self);
}

void ortet__engine_nudge(engine *self) {
    wasmtime_engine_increment_epoch(self->inner);
}

size_t ortet__engine_executors(const engine *self) {
    return atomic_load_explicit(&self->executors, memory_order_relaxed);
}

const char *ortet__engine_flavour(const engine *self) {
    return self->flavour;
}

/* wasmtime starts its compiler threads once for the process. A forked child believes that it still
 * has them, and would wait for ever. */
static bool compiler_threads_work(void) {
    static atomic_uint started_in;
    unsigned first = 0;
    return atomic_compare_exchange_strong(&started_in, &first, ortet__generation()) ||
           first == ortet__generation();
}

ortet_status ortet__validate(const engine *self, ortet_span wasm, ortet_error *err) {
    const char *what = self->is_plain ? "the module is refused" : "it is not valid WebAssembly";
    return ortet__engine_error(
        err, bad_input(self), what,
        wasmtime_module_validate(self->inner, (const uint8_t *)wasm.data, wasm.length));
}

ortet_status ortet__compile(buffer *out, const engine *self, ortet_span wasm, ortet_error *err) {
    wasm_config_t *config = new_config(self);
    if (self->is_plain)
        ortet__plain_configure(self, config);
    wasmtime_config_parallel_compilation_set(config, compiler_threads_work());
    if (has_common_cpu())
        target_common_cpu(config);
    wasm_engine_t *compiler = wasm_engine_new_with_config(config);
    wasmtime_module_t *module = NULL;
    wasm_byte_vec_t code;
    wasmtime_error_t *cause =
        wasmtime_module_new(compiler, (const uint8_t *)wasm.data, wasm.length, &module);
    if (!cause) {
        cause = wasmtime_module_serialize(module, &code);
        wasmtime_module_delete(module);
    }
    wasm_engine_delete(compiler);
    if (cause)
        return ortet__engine_error(err, bad_input(self), "the module is refused", cause);
    /* Nothing runs under a library of another release: stored code is keyed by the headers'
     * version, such a library refuses it, and so the first use of any guest or module comes here.
     */
    long release = release_of_code(&code);
    bool is_too_large = code.size > MOST_CODE_BYTES;
    if (release == WASMTIME_VERSION_MAJOR && !is_too_large)
        ortet__buffer_add(out, code.data, code.size);
    wasm_byte_vec_delete(&code);
    if (release != WASMTIME_VERSION_MAJOR)
        return FAIL(err, ORTET_SYSTEM,
                    "Ortet was built for wasmtime %s, but has loaded wasmtime %ld",
                    WASMTIME_VERSION, release);
    if (is_too_large)
        return FAIL(err, bad_input(self), "the module is refused: it compiles to more than 1 GiB");
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

static wasmtime_error_t *deserialize(program *self, int fd, ortet_span code) {
    /* By descriptor, so that what is mapped is the file that the caller checked. */
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    /* That fails without /proc, and where the file system forbids executable mappings. */
    if (fd >= 0)
        ignore_error(wasmtime_module_deserialize_file(self->home->inner, path, &self->module));
    if (self->module)
        return NULL;
    return wasmtime_module_deserialize(self->home->inner, (const uint8_t *)code.data, code.length,
                                       &self->module);
}

/* A library is linked with each executor's own memory. A prepared guest imports only functions. */
static bool is_library(const wasmtime_module_t *module) {
    wasm_importtype_vec_t imports;
    wasmtime_module_imports(module, &imports);
    bool imports_memory =
        imports.size &&
        wasm_externtype_kind(wasm_importtype_type(imports.data[0])) == WASM_EXTERN_MEMORY;
    wasm_importtype_vec_delete(&imports);
    return imports_memory;
}

ortet_status ortet__program_load(program **out, engine *home, int fd, ortet_span code,
                                 ortet_error *err) {
    *out = NULL;
    program *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->home = home;
    wasmtime_error_t *cause = deserialize(self, fd, code);
    if (!cause && !home->is_plain && !is_library(self->module))
        cause = wasmtime_linker_instantiate_pre(home->linker, self->module, &self->linked);
    if (cause)
        ortet__program_free(self);
    else
        *out = self;
    return ortet__engine_error(err, bad_input(home), "the module cannot be linked", cause);
}

void ortet__program_free(program *self) {
    if (!self)
        return;
    ortet__program_free(self->twin);
    if (self->library)
        (void)dlclose(self->library);
    if (self->linked)
        wasmtime_instance_pre_delete(self->linked);
    if (self->module)
        wasmtime_module_delete(self->module);
    free(self);
}

bool ortet__program_exports(const program *self, const char *name, const char *parameters,
                            size_t results) {
    if (self->aot) {
        const ortet_aot_export *each = ortet__aot_export(self->aot, name);
        return each && ortet__aot_has_type(each->type, parameters, results);
    }
    wasm_exporttype_vec_t exports;
    wasmtime_module_exports(self->module, &exports);
    bool found = false;
    for (size_t i = 0; i < exports.size && !found; i++) {
        const wasm_name_t *each = wasm_exporttype_name(exports.data[i]);
        if (!span_equals((ortet_span){each->data, each->size}, name))
            continue;
        const wasm_functype_t *type =
            wasm_externtype_as_functype_const(wasm_exporttype_type(exports.data[i]));
        found = type && ortet__has_type(type, ortet_text(parameters), results ? "i" : "");
    }
    wasm_exporttype_vec_delete(&exports);
    return found;
}
