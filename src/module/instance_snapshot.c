/* Instances as values, and as bytes. See docs/formats.md. */
#include <stdlib.h>

#include "format/snapshot_envelope.h"
#include "format/snapshot_load.h"
#include "format/snapshot_save.h"
#include "module/instance.h"

static size_t size_of_globals(const ortet_module *module) {
    return module->shape.global_count * sizeof(uint64_t);
}

static ortet_status snapshot_new(ortet_instance_snapshot **out, ortet_module *module,
                                 ortet_error *err) {
    *out = NULL;
    if (module->shape.unsaveable)
        return FAIL(err, ORTET_INVALID,
                    "the module's instances cannot be forked or saved, because %s",
                    module->shape.unsaveable);
    *out = calloc(1, sizeof **out + size_of_globals(module));
    if (!*out)
        return FAIL_NOMEM(err);
    (*out)->module = module_share(module);
    return ORTET_OK;
}

void ortet_instance_snapshot_free(ortet_instance_snapshot *snapshot) {
    if (!snapshot)
        return;
    ortet_snapshot_free(snapshot->outside);
    ortet__image_release(snapshot->memory);
    ortet__instance_settings_release(&snapshot->settings);
    ortet_module_free(snapshot->module);
    free(snapshot);
}

static ortet_status capture(ortet_instance_snapshot *out, ortet_instance *self, ortet_error *err) {
    ortet_sandbox *box = self->box;
    image *fresh = NULL;
    ortet_status status = ortet__take_checkpoint(box, true, err);
    if (!status && self->changed && self->memory)
        status = ortet__slot_capture(&fresh, self->memory, self->saved,
                                     &self->outer->runtime->slots.pages, CAPTURE_TO_SHARE,
                                     spare_for(self->outer->limits.memory, 1, 1), err);
    if (status)
        return status;
    if (fresh) {
        ortet__image_release(self->saved);
        self->saved = fresh;
    }
    self->changed = false;
    out->memory = image_share(self->saved);
    ortet__plain_save_globals(out->globals, self->executor);
    out->outside = ortet__snapshot_of(self->outer, ortet__history_start(box), NULL);
    if (!out->outside)
        return FAIL_NOMEM(err);
    return ortet__instance_settings_derive(&out->settings, self->module, &self->settings,
                                           &(ortet_instance_options){0}, true, err);
}

ortet_status ortet_instance_save(ortet_instance_snapshot **out, ortet_instance *inst,
                                 ortet_error *err) {
    *out = NULL;
    ortet_status status = ortet__instance_enter(inst, false, err);
    if (status)
        return status;
    status = snapshot_new(out, inst->module, err);
    if (!status && (status = capture(*out, inst, err))) {
        ortet_instance_snapshot_free(*out);
        *out = NULL;
    }
    ortet__instance_leave(inst);
    return status;
}

ortet_status ortet_instance_snapshot_fork(ortet_instance **out, ortet_instance_snapshot *snapshot,
                                          const ortet_instance_options *options, ortet_error *err) {
    *out = NULL;
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    return ortet__instance_create(out, snapshot->module, snapshot, options, err);
}

ortet_status ortet_instance_fork(ortet_instance **out, ortet_instance *inst,
                                 const ortet_instance_options *options, ortet_error *err) {
    *out = NULL;
    ortet_instance_snapshot *snapshot = NULL;
    ortet_status status = ortet_instance_save(&snapshot, inst, err);
    if (!status)
        status = ortet_instance_snapshot_fork(out, snapshot, options, err);
    ortet_instance_snapshot_free(snapshot);
    return status;
}

/* ---- As bytes: a section of its own, and then those of a sandbox whose process has its memory. */

static ortet_status pack(packer *out, const void *source, const ortet_save_options *options,
                         ortet_error *err) {
    (void)options;
    const ortet_instance_snapshot *self = source;
    ortet_module *module = self->module;
    checkpoint whole = {0};
    world *state = &whole.state;
    ortet_status status = ORTET_OK;
    if (!ortet__world_copy(state, &self->outside->saved->state) ||
        !ortet__set_sole_memory(state, &module->identity.loaded, self->memory))
        status = FAIL_NOMEM(err);
    if (!status) {
        ortet__buffer_add(&out->body, &module->identity.loaded.id, sizeof(digest));
        ortet__buffer_add(&out->body, self->globals, size_of_globals(module));
        ortet__pack(out, MODULE_SECTION);
        status = ortet__snapshot_pack(
            out, &(ortet_snapshot){.settings = self->outside->settings, .saved = &whole}, NULL,
            err);
    }
    ortet__world_release(state);
    return status;
}

ortet_status ortet_instance_snapshot_to_bytes(ortet_buffer *out, ortet_instance_snapshot *snapshot,
                                              const ortet_save_options *options, ortet_error *err) {
    return ortet__snapshot_write(out, snapshot, pack, options, err);
}

static void unpack(ortet_instance_snapshot *out, unpacker *in) {
    ortet_module *module = out->module;
    digest named;
    if (!ortet__unpack_if(in, MODULE_SECTION, MOST_SETTINGS_BYTES))
        ortet__refuse(in, "it is a sandbox's, not a plain module's");
    reader_copy(&in->body, &named, sizeof named);
    if (!in->body.failed && !digest_equals(named, module->identity.loaded.id))
        ortet__refuse(in, "it is of another module, whose sha256 is %s",
                      ortet__digest_text(named).text);
    reader_copy(&in->body, out->globals, size_of_globals(module));
    (void)ortet__unpack_done(in);
    struct executable *only = &module->identity.loaded;
    buffer guests = {.data = (char *)&only, .length = sizeof(struct executable *)};
    ortet__snapshot_unpack(out->outside, in, module->runtime, NULL, &guests);
    image *memory = ortet__sole_memory(&out->outside->saved->state);
    if (!memory || out->outside->paused || (!module->shape.memory_count && memory->size))
        ortet__refuse(in, "it holds what no instance has");
    else
        out->memory = image_share(memory);
}

ortet_status ortet_instance_snapshot_from_bytes(ortet_instance_snapshot **out, ortet_module *module,
                                                ortet_span data, const ortet_load_options *options,
                                                ortet_error *err) {
    *out = NULL;
    if (!module || (data.length && !data.data))
        return FAIL(err, ORTET_INVALID, "the module or the data is NULL");
    ortet_load_options given;
    ortet_limits most;
    unpacker in;
    ortet_instance_snapshot *self = NULL;
    ortet_status status = ortet__load_options(&given, &in, options, err);
    if (status || (status = ortet__module_limits(&most, given.limits, err)) ||
        (status = snapshot_new(&self, module, err)))
        return status;
    in.most.timeout = most.timeout;
    in.most.memory = most.memory;
    self->outside = ortet__snapshot_blank();
    if (self->outside) {
        ortet__snapshot_open(&in, data, given.key);
        unpack(self, &in);
    } else {
        unpack_out_of_memory(&in);
    }
    status = ortet__unpacker_finish(&in, "the snapshot", err);
    if (status)
        ortet_instance_snapshot_free(self);
    else
        *out = self;
    return status;
}
