/* Making and freeing instances, and reaching into them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "engine/memory.h"
#include "module/instance.h"

enum { DEFAULT_TIMEOUT = 5, DEFAULT_MEMORY = 16 << 20 };

ortet_status ortet__module_limits(ortet_limits *out, const ortet_limits *given, ortet_error *err) {
    ortet_status status = ortet__read_options(out, sizeof *out, given, "ortet_limits", err);
    if (!status && out->cpu != 0)
        return FAIL(err, ORTET_INVALID, "a plain module has no limit on CPU time; limit its fuel");
    out->size = sizeof *out;
    out->timeout = out->timeout == 0 ? DEFAULT_TIMEOUT : out->timeout;
    out->memory = out->memory ? out->memory : DEFAULT_MEMORY;
    return status;
}

/* ---- Memory. Mapping a slot and tearing it down cost more than all else in a short life. */

static ortet_status take_memory(ortet_instance *self, ortet_error *err) {
    ortet_module *module = self->module;
    const struct settings *settings = self->outer;
    for (size_t i = 0; self->saved == module_golden(module) && i < MOST_IDLE_SLOTS; i++)
        if (module->idle[i] && (self->memory = atomic_exchange(&module->idle[i], NULL))) {
            self->memory->tenant = settings->owner->id;
            return ORTET_OK;
        }
    return ortet__pool_take(&self->memory, &settings->runtime->slots, NULL, self->saved,
                            settings->owner->id, err);
}

/* The kernel drops the pages, so no tenant's bytes are left for another to be scrubbed of. */
static bool keep_idle(ortet_module *module, slot *used) {
    const image *golden = module_golden(module);
    if (!module->runtime->slots.target || used->backing != golden->backing ||
        module->idle[MOST_IDLE_SLOTS - 1] || ortet__slot_resize(used, golden->size) ||
        !ortet__slot_revert(used))
        return false;
    for (size_t i = 0; i < MOST_IDLE_SLOTS; i++)
        if (atomic_compare_exchange_strong(&module->idle[i], &(slot *){NULL}, used))
            return true;
    return false;
}

static void give_memory(ortet_instance *self) {
    const struct settings *settings = self->outer;
    if (self->saved != module_golden(self->module) && !ref_is_sole(&settings->owner->refs)) {
        settings->owner->left_slots = true;
        ortet__pool_give(&settings->runtime->slots, self->memory, true);
    } else if (!keep_idle(self->module, self->memory)) {
        ortet__slot_free(self->memory);
    }
}

/* ---- Making and freeing. */

static _Atomic(plain *) *idle_executor(const ortet_instance *self) {
    return &self->module->idle_executors[self->kind];
}

static void destroy(ortet_instance *self) {
    ortet__variant_bequeath(self);
    if (self->executor && ortet__plain_is_stateless(self->executor))
        self->executor = atomic_exchange(idle_executor(self), self->executor);
    ortet__plain_free(self->executor);
    if (self->memory)
        give_memory(self);
    ortet_sandbox_free(self->box);
    ortet__image_release(self->saved);
    ortet__instance_settings_release(&self->settings);
    ortet__buffer_free(&self->vectors);
    ortet_module_free(self->module);
    free(self);
}

static ortet_status make_sandbox(ortet_instance *self, ortet_instance_snapshot *from,
                                 const ortet_options *options, ortet_error *err) {
    ortet_options given;
    ortet_limits limits;
    ortet_status status = ortet__read_options(&given, sizeof given, options, "ortet_options", err);
    if (status)
        return status;
    if (given.grants || given.grants_of || given.narrow || given.package_count || given.record)
        return FAIL(err, ORTET_INVALID, "a plain module takes no grants, packages or journal");
    if ((status = ortet__module_limits(&limits, given.limits, err)))
        return status;
    if (from) /* It takes its parent's limits in place of the defaults. */
        return ortet_snapshot_fork(&self->box, from->outside, options, err);
    given.size = sizeof given;
    given.limits = &limits;
    return ortet_sandbox_new(&self->box, self->module->runtime, &given, err);
}

static ortet_status write_files(ortet_sandbox *box, const ortet_value *files, ortet_error *err) {
    ortet_value *copy = NULL;
    ortet_status status = files->type == ORTET_MAP
                              ? ortet__value_copy(&copy, files, "files", err)
                              : FAIL(err, ORTET_INVALID, "files must be a map");
    for (size_t i = 0; !status && i < copy->length; i++) {
        const ortet_value *path = &copy->as.items[2 * i], *data = path + 1;
        if (path->type != ORTET_STRING || strlen(value_span(path).data) < path->length ||
            (data->type != ORTET_STRING && data->type != ORTET_BYTES))
            status = FAIL(err, ORTET_INVALID, "files must map paths to strings or bytes");
        else
            status = ortet_files_write(ortet_sandbox_files(box), value_span(path).data,
                                       value_span(data), err);
    }
    ortet_value_free(copy);
    return status;
}

static ortet_status make_executor(ortet_instance *self, ortet_instance_snapshot *from,
                                  ortet_error *err) {
    ortet_module *module = self->module;
    const plain_shape *shape = &module->shape;
    const ortet_limits *limits = &self->outer->limits;
    uint64_t needed = from ? from->memory->size : shape->all_memory;
    uint64_t most = min_u64(limits->memory, SLOT_CAPACITY);
    if (needed > most)
        return FAIL(err, ORTET_LIMIT, "the module needs %s of memory to start, and its limit is %s",
                    ortet__size_text(needed).text, ortet__size_text(most).text);
    self->saved = image_share(from ? ortet__image_cheapest(from->memory, spare_for(most, 1, 1))
                                   : module_golden(module));
    self->memory_used = self->saved->size;
    program *code = NULL;
    ortet__variant_inherit(self, !from && (module->start || module->initialize));
    ortet_status status = ortet__module_program(&code, module, self->kind, err);
    if (!status && shape->memory_count)
        status = take_memory(self, err);
    /* Its tables together may take as much again as its memory. */
    plain_settings given = {.hooks = &ortet__instance_hooks,
                            .owner = self,
                            .memory = self->memory,
                            .most_table_elements =
                                most / sizeof(void *) / max_u64(shape->table_count, 1)};
    if (!status && *idle_executor(self) &&
        (self->executor = atomic_exchange(idle_executor(self), NULL)))
        ortet__plain_adopt(self->executor, &given);
    else if (!status)
        status = ortet__plain_new(&self->executor, code, shape, &given, err);
    if (!status && from)
        ortet__plain_load_globals(self->executor, from->globals);
    return status;
}

ortet_status ortet__instance_create(ortet_instance **out, ortet_module *module,
                                    ortet_instance_snapshot *from,
                                    const ortet_instance_options *options, ortet_error *err) {
    *out = NULL;
    if (!module)
        return FAIL(err, ORTET_INVALID, "the module is NULL");
    ortet_instance_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, options, "ortet_instance_options", err);
    if (status)
        return status;
    if (given.input.length && !given.input.data)
        return FAIL(err, ORTET_INVALID, "the input has a length but no data");
    ortet_instance *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->module = module_share(module);
    status = make_sandbox(self, from, given.sandbox, err);
    if (!status) {
        self->outer = ortet__settings_of(self->box);
        self->alarm = ortet__alarm_of(self->box);
        self->interrupted = ortet__interrupt_of(self->box);
        status =
            ortet__instance_settings_derive(&self->settings, module, from ? &from->settings : NULL,
                                            &given, self->outer->store != NULL, err);
    }
    if (!status && given.files)
        status = write_files(self->box, given.files, err);
    if (!status)
        status = make_executor(self, from, err);
    if (status)
        destroy(self);
    else
        *out = self;
    return status;
}

ortet_status ortet_instance_new(ortet_instance **out, ortet_module *module,
                                const ortet_instance_options *options, ortet_error *err) {
    ortet_status status = ortet__instance_create(out, module, NULL, options, err);
    if (status || (!module->start && !module->initialize))
        return status;
    status = ortet__instance_start(*out, err);
    if (status) {
        destroy(*out);
        *out = NULL;
    }
    return status;
}

/* ---- One caller at a time. */

static _Thread_local char this_thread __attribute__((tls_model("initial-exec")));

static bool is_own_callback(const ortet_instance *self) {
    return atomic_load_explicit(&self->caller, memory_order_relaxed) == &this_thread;
}

ortet_status ortet__instance_enter(ortet_instance *self, bool may_nest, ortet_error *err) {
    if (!self)
        return FAIL(err, ORTET_INVALID, "the instance is NULL");
    if (may_nest && is_own_callback(self) && self->call.in_import)
        return ORTET_OK;
    if (ortet__enter(self->box, NULL))
        return FAIL(err, ORTET_BUSY, "the instance is in the middle of a call");
    atomic_store_explicit(&self->caller, &this_thread, memory_order_relaxed);
    return ORTET_OK;
}

void ortet__instance_leave(ortet_instance *self) {
    if (self->call.depth)
        return;
    bool is_doomed = self->is_doomed;
    atomic_store_explicit(&self->caller, NULL, memory_order_relaxed);
    ortet__leave(self->box);
    if (is_doomed)
        destroy(self);
}

void ortet_instance_free(ortet_instance *inst) {
    if (inst && is_own_callback(inst)) {
        inst->is_doomed = true;
        ortet_instance_interrupt(inst);
    } else if (inst) {
        destroy(inst);
    }
}

/* ---- What it holds. */

void *ortet_instance_user(const ortet_instance *inst) {
    return inst ? inst->settings.user : NULL;
}

ortet_files *ortet_instance_files(ortet_instance *inst) {
    return inst ? ortet_sandbox_files(inst->box) : NULL;
}

uint64_t ortet_instance_memory_size(const ortet_instance *inst) {
    return inst && inst->memory ? inst->memory->size : 0;
}

/* Exactly one of `to` and `from` is given, unless `length` is 0. */
static ortet_status copy_memory(ortet_instance *self, uint64_t address, void *to, const void *from,
                                size_t length, ortet_error *err) {
    if (length && !to && !from)
        return FAIL(err, ORTET_INVALID, "the data has a length but is NULL");
    ortet_status status = ortet__instance_enter(self, true, err);
    if (status)
        return status;
    const slot *memory = self->memory;
    self->changed |= from != NULL;
    if (!memory)
        status = FAIL(err, ORTET_INVALID, "the module has no memory");
    else if (to ? !guest_read(memory, address, to, length)
                : !guest_write(memory, address, from, length))
        status = FAIL(err, ORTET_INVALID,
                      "%zu bytes at %" PRIu64 " are out of bounds: the memory has %zu", length,
                      address, memory->size);
    ortet__instance_leave(self);
    return status;
}

ortet_status ortet_instance_read(void *to, ortet_instance *inst, uint64_t address, size_t length,
                                 ortet_error *err) {
    return copy_memory(inst, address, to, NULL, length, err);
}

ortet_status ortet_instance_write(ortet_instance *inst, uint64_t address, ortet_span data,
                                  ortet_error *err) {
    return copy_memory(inst, address, NULL, data.data, data.length, err);
}

ortet_status ortet_instance_global(ortet_value *out, ortet_instance *inst, const char *name,
                                   ortet_error *err) {
    *out = (ortet_value){0};
    ortet_status status = ortet__instance_enter(inst, true, err);
    if (status)
        return status;
    plain_value value;
    name = name ? name : "";
    char type[2] = {ortet__plain_global(&value, inst->executor, name)};
    ortet__values_to_host(out, &value, type);
    ortet__instance_leave(inst);
    return type[0] ? ORTET_OK
                   : FAIL(err, ORTET_INVALID,
                          "the module exports no global \"%.64s\" that is a number", name);
}
