#include "format/snapshot_libraries.h"

#include "world/libraries.h"

static void add_once(buffer *ids, const void *id) {
    EACH_ITEM (digest, each, ids)
        if (!memcmp(each, id, sizeof *each))
            return;
    if (ITEM_COUNT(digest, ids) < ORTET_MAX_LIBRARIES)
        ortet__buffer_add(ids, id, sizeof(digest));
}

void ortet__snapshot_libraries(buffer *ids, const ortet_snapshot *snapshot) {
    const digest *each;
    for (size_t i = 0; (each = ortet__world_library(&snapshot->saved->state, i)); i++)
        ortet__buffer_add(ids, each, sizeof *each);
    if (!snapshot->paused)
        return;
    for (reader in = reader_of(buffer_span(&snapshot->paused->spec->events)); in.left;) {
        bool names_library = reader_u8(&in) == EVENT_LIBRARY;
        ortet_span data = reader_take(&in, reader_u32(&in));
        if (names_library && data.length == sizeof(digest))
            add_once(ids, data.data);
    }
}

ortet_status ortet__library_keep(packer *out, ortet_runtime *runtime, digest id, bool portable,
                                 ortet_error *warning, ortet_error *err) {
    library *found = NULL;
    ortet_status status = ortet__library_find(&found, runtime, id, err);
    if (status || found->pack)
        return status == ORTET_BAD_SNAPSHOT && !portable ? ORTET_OK : status;
    if (portable || found->is_embedded) {
        ortet__library_embed(out, found);
        return ORTET_OK;
    }
    status = ortet__library_pin(runtime, found, warning ? warning : err);
    return warning ? ORTET_OK : status;
}
