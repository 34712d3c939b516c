#include "format/snapshot_save.h"

#include "base/text.h"
#include "base/value.h"
#include "format/snapshot_base.h"
#include "format/snapshot_disk.h"
#include "format/snapshot_envelope.h"
#include "format/snapshot_libraries.h"
#include "runtime/catalogue.h"

static ortet_status pack_guest(packer *out, const ortet_runtime *runtime, const guest *each,
                               const ortet_save_options *options, ortet_error *err) {
    /* Pinned, an embedded guest would run for other files without their loader's consent. */
    bool embed = options->portable || each->origin == FROM_SNAPSHOT;
    ortet_error cause;
    ortet_status status = embed ? ORTET_OK : ortet__pin(runtime, each, &cause);
    bool goes_on = options->warning && status != ORTET_NOMEM;
    ortet_error *told = goes_on ? options->warning : err;
    if (status && told)
        *told = cause;
    return status && !goes_on ? status : ortet__guest_pack(out, each, embed, err);
}

static void add_guest(buffer *guests, const guest *found) {
    EACH_ITEM (const guest *, each, guests)
        if (*each == found)
            return;
    if (found)
        ortet__buffer_add(guests, (const void *)&found, sizeof(guest *));
}

void ortet__snapshot_guests(buffer *guests, const ortet_snapshot *snapshot) {
    const guest *each;
    for (size_t i = 0; (each = ortet__guest_in(&snapshot->saved->state, i)); i++)
        add_guest(guests, each);
    if (!snapshot->paused)
        return;
    /* A paused run may be its language's first, and may have started others as commands. */
    const run_spec *spec = snapshot->paused->spec;
    add_guest(guests, spec->target);
    for (reader in = reader_of(buffer_span(&spec->events)); in.left;) {
        bool names_guest = reader_u8(&in) == EVENT_GUEST;
        ortet_span data = reader_take(&in, reader_u32(&in));
        if (names_guest)
            add_guest(guests, ortet__guest_with_id(snapshot->settings.runtime, data));
    }
}

static ortet_status pack_budgets(packer *out, authority *granted, ortet_error *err) {
    ortet_value *spent = NULL;
    ortet_status status = granted ? ortet__authority_spent(&spent, granted, err) : ORTET_OK;
    if (spent && spent->length) {
        status = ortet__wire_value(&out->body, spent, "the budgets", err);
        ortet__pack(out, "SPNT");
    }
    ortet_value_free(spent);
    return status;
}

ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, const world *before,
                                  ortet_error *err) {
    ortet__settings_write(&out->body, &snapshot->settings);
    ortet__pack(out, "SETS");
    ortet_status status = pack_budgets(out, snapshot->settings.granted, err);
    if (status)
        return status;
    /* A base is known by its hash, which says nothing of its baselines. */
    world base = before ? *before : (world){0};
    base.files.baselines = (baseline_map){0};
    ortet__world_pack(out, &snapshot->saved->state, before ? &base : NULL);
    if (snapshot->paused) {
        ortet__pause_pack(out, snapshot->paused);
        ortet__pause_limits_pack(out, snapshot->paused, &snapshot->settings.limits);
    }
    return ORTET_OK;
}

static ortet_status pack_file(packer *out, const void *source, const ortet_save_options *options,
                              ortet_error *err) {
    const ortet_snapshot *snapshot = source;
    ortet_runtime *runtime = snapshot->settings.runtime;
    ortet_status status = ortet__base_check(options->base, runtime, err);
    if (status)
        return status;
    if (options->base)
        ortet__base_pack(out, options->base);
    const world *before = options->base ? &options->base->saved->state : NULL;
    buffer guests = {0}, libraries = {0};
    ortet__snapshot_guests(&guests, snapshot);
    ortet__snapshot_libraries(&libraries, snapshot);
    EACH_ITEM (const guest *, each, &guests)
        if (!status)
            status = ortet__base_has_twin(before, *each)
                         ? FAIL(err, ORTET_INVALID, TWIN_GUESTS)
                         : pack_guest(out, runtime, *each, options, err);
    EACH_ITEM (digest, id, &libraries)
        if (!status)
            status =
                ortet__library_keep(out, runtime, *id, options->portable, options->warning, err);
    out->out->failed |= FREE_BUFFERS(&guests, &libraries);
    return status ? status : ortet__snapshot_pack(out, snapshot, before, err);
}

ortet_status ortet_snapshot_to_bytes(ortet_buffer *out, ortet_snapshot *snapshot,
                                     const ortet_save_options *options, ortet_error *err) {
    return ortet__snapshot_write(out, snapshot, pack_file, options, err);
}

ortet_status ortet_snapshot_save(ortet_snapshot *snapshot, const char *path,
                                 const ortet_save_options *options, ortet_error *err) {
    if (!path)
        return FAIL(err, ORTET_INVALID, "the path is NULL");
    ortet_buffer bytes;
    ortet_status status = ortet_snapshot_to_bytes(&bytes, snapshot, options, err);
    if (!status)
        status = ortet__replace_stored(path, (ortet_span){bytes.data, bytes.length}, err);
    ortet_buffer_free(&bytes);
    return status;
}

ortet_status ortet_snapshot_put(ortet_snapshot *snapshot, ortet_store *store, const char *key,
                                const ortet_save_options *options, ortet_error *err) {
    ortet_buffer bytes;
    ortet_status status = ortet_snapshot_to_bytes(&bytes, snapshot, options, err);
    if (!status)
        status = ortet_store_put(store, key, (ortet_span){bytes.data, bytes.length}, err);
    ortet_buffer_free(&bytes);
    return status;
}

ortet_status ortet_snapshot_hash(ortet_hash *out, ortet_snapshot *snapshot, ortet_error *err) {
    *out = (ortet_hash){{0}};
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    fingerprint hash;
    if (!ortet__state_hash(&hash, &snapshot->saved->state, snapshot->paused))
        return FAIL_NOMEM(err);
    ortet__write_hex(out->text, hash.bytes, sizeof hash.bytes);
    return ORTET_OK;
}
