#include "format/snapshot_load.h"

#include <stdlib.h>

#include "format/snapshot_base.h"
#include "format/snapshot_disk.h"
#include "format/snapshot_envelope.h"
#include "runtime/libraries.h"

void ortet__guests_unpack(buffer *guests, unpacker *in, ortet_runtime *runtime, bool consent) {
    for (named_guest named; ortet__guest_unpack(&named, in);) {
        if (!runtime)
            continue;
        if (guest_by_id(guests, named.identity.id) || ITEM_COUNT(void *, guests) == MOST_GUESTS) {
            ortet__refuse(in, "it names a guest twice, or too many");
            return;
        }
        guest *found = ortet__guest_resolve(runtime, in, &named, consent);
        if (found)
            ortet__buffer_add(guests, (const void *)&(struct executable *){&found->loaded},
                              sizeof(struct executable *));
        if (guests->failed)
            unpack_out_of_memory(in);
    }
}

ortet_snapshot *ortet__snapshot_blank(void) {
    ortet_snapshot *self = calloc(1, sizeof *self);
    checkpoint *saved = self ? ortet__checkpoint_new() : NULL;
    if (!saved) {
        free(self);
        return NULL;
    }
    self->saved = saved;
    self->files.snapshot = self;
    return self;
}

static void unpack_budgets(authority **out, unpacker *in) {
    ortet_value *spent =
        ortet__unpack_if(in, "SPNT", MOST_SETTINGS_BYTES) ? ortet__unpack_value(in) : NULL;
    if (!in->status)
        (void)ortet__unpack_check(in, ortet__authority_load(out, spent, &in->cause));
    ortet_value_free(spent);
}

void ortet__snapshot_unpack(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                            const world *before, const buffer *guests) {
    section skipped;
    ortet__unpack_need(in, "SETS", MOST_SETTINGS_BYTES);
    ortet_limits stored = ortet__stored_limits(in->body);
    ortet__settings_read(&out->settings, in, &in->body, runtime);
    (void)ortet__unpack_done(in);
    unpack_budgets(&out->settings.granted, in);
    if (guests) {
        ortet__world_unpack(&out->saved->state, in, before, guests);
        out->paused = ortet__pause_unpack(in, guests, &stored);
    } else {
        (void)ortet__world_unpack_files(&out->saved->state, in);
        (void)ortet__unpack_skip(&skipped, in, "PAUS");
        (void)ortet__unpack_skip(&skipped, in, "PLIM");
        (void)ortet__unpack_skip(&skipped, in, "PCPU");
    }
    ortet__unpack_end(in);
}

static ortet_status load(ortet_snapshot **out, ortet_runtime *runtime, ortet_span data,
                         const char *what, const ortet_load_options *options, ortet_error *err) {
    if (!runtime || (data.length && !data.data))
        return FAIL(err, ORTET_INVALID, "the runtime or the data is NULL");
    ortet_load_options given;
    unpacker in;
    ortet_status status = ortet__load_options(&given, &in, options, err);
    if (status || (status = ortet__base_check(given.base, runtime, err)))
        return status;
    ortet_snapshot *self = ortet__snapshot_blank();
    if (!self)
        return FAIL_NOMEM(err);
    ortet__snapshot_open(&in, data, given.key);
    section skipped;
    if (ortet__unpack_skip(&skipped, &in, MODULE_SECTION) && !given.files_only)
        ortet__refuse(&in, "it is a plain module's instance, which only that module can restore");
    const world *before = ortet__base_unpack(&in, given.files_only ? NULL : given.base);
    buffer guests = {0};
    ortet__guests_unpack(&guests, &in, given.files_only ? NULL : runtime, given.embedded_guests);
    ortet__embedded_libraries_unpack(&in, given.files_only ? NULL : runtime, given.embedded_guests);
    EACH_ITEM (struct executable *, each, &guests)
        if (ortet__base_has_twin(before, guest_of(*each)))
            ortet__refuse(&in, TWIN_GUESTS);
    ortet__snapshot_unpack(self, &in, runtime, before, given.files_only ? NULL : &guests);
    ortet__buffer_free(&guests);
    status = ortet__unpacker_finish(&in, what, err);
    if (status)
        ortet_snapshot_free(self);
    else
        *out = self;
    return status;
}

ortet_status ortet_snapshot_from_bytes(ortet_snapshot **out, ortet_runtime *runtime,
                                       ortet_span data, const ortet_load_options *options,
                                       ortet_error *err) {
    *out = NULL;
    return load(out, runtime, data, "the snapshot", options, err);
}

ortet_status ortet_snapshot_load(ortet_snapshot **out, ortet_runtime *runtime, const char *path,
                                 const ortet_load_options *options, ortet_error *err) {
    *out = NULL;
    buffer file = {0};
    ortet_status status = ortet__read_snapshot_file(&file, path, err);
    if (!status)
        status = load(out, runtime, buffer_span(&file), path, options, err);
    ortet__buffer_free(&file);
    return status;
}

ortet_status ortet_snapshot_get(ortet_snapshot **out, ortet_runtime *runtime, ortet_store *store,
                                const char *key, const ortet_load_options *options,
                                ortet_error *err) {
    *out = NULL;
    ortet_buffer bytes;
    ortet_status status = ortet_store_get(&bytes, store, key, err);
    if (!status && !bytes.data)
        status = FAIL(err, ORTET_BAD_SNAPSHOT, "the store has no snapshot under \"%.300s\"", key);
    if (!status)
        status = ortet_snapshot_from_bytes(out, runtime, (ortet_span){bytes.data, bytes.length},
                                           options, err);
    ortet_buffer_free(&bytes);
    return status;
}
