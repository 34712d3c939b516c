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

static ortet_status pack_libraries(packer *out, const ortet_snapshot *snapshot,
                                   const ortet_save_options *options, ortet_error *err) {
    buffer ids = {0};
    ortet__snapshot_libraries(&ids, snapshot);
    ortet_status status = ids.failed ? FAIL_NOMEM(err) : ORTET_OK;
    for (size_t i = 0; i < ids.length / sizeof(digest) && !status; i++)
        status = ortet__library_keep(out, snapshot->settings.runtime,
                                     ((const digest *)(void *)ids.data)[i], options->portable,
                                     options->warning, err);
    ortet__buffer_free(&ids);
    return status;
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

static ortet_status pack_state(packer *out, const ortet_snapshot *snapshot, const world *before,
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

ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, ortet_error *err) {
    return pack_state(out, snapshot, NULL, err);
}

ortet_status ortet_snapshot_to_bytes(ortet_buffer *out, ortet_snapshot *snapshot,
                                     const ortet_save_options *options, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!snapshot)
        return FAIL(err, ORTET_INVALID, "the snapshot is NULL");
    ortet_save_options given;
    buffer file = {0};
    packer sections = {.out = &file};
    ortet_status status = ortet__snapshot_begin(&given, &sections, options, err);
    if (!status)
        status = ortet__base_check(given.base, snapshot->settings.runtime, err);
    if (!status && given.base)
        status = ortet__base_pack(&sections, given.base, err);
    const world *before = !status && given.base ? &given.base->saved->state : NULL;
    buffer guests = {0};
    ortet__snapshot_guests(&guests, snapshot);
    EACH_ITEM (const guest *, each, &guests)
        if (!status)
            status = ortet__base_has_twin(before, *each)
                         ? FAIL(err, ORTET_INVALID, TWIN_GUESTS)
                         : pack_guest(&sections, snapshot->settings.runtime, *each, &given, err);
    file.failed |= FREE_BUFFERS(&guests);
    if (!status)
        status = pack_libraries(&sections, snapshot, &given, err);
    if (!status)
        status = pack_state(&sections, snapshot, before, err);
    return ortet__snapshot_finish(out, &sections, given.key, status, err);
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
