/* Snapshots as objects in a store. */
#include "base/status.h"

ortet_status ortet_snapshot_put(ortet_snapshot *snapshot, ortet_store *store, const char *key,
                                const ortet_save_options *options, ortet_error *err) {
    ortet_buffer bytes;
    ortet_status status = ortet_snapshot_to_bytes(&bytes, snapshot, options, err);
    if (!status)
        status = ortet_store_put(store, key, (ortet_span){bytes.data, bytes.length}, err);
    ortet_buffer_free(&bytes);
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
