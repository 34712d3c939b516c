/* Snapshots as bytes and files. An operation's second object is the base, if there is one. */
#include "operations.h"

/* Replies with a warning or null, and with the bytes unless they go to a path. */
static ortet_status save(task *self) {
    ortet_error warning = {0};
    const ortet_save_options options = {.size = sizeof options,
                                        .portable = flag_in(self->args, "portable"),
                                        .key = span_in(self->args, "key"),
                                        .warning = &warning,
                                        .base = self->objects[1].pointer};
    const char *path = string_in(self->args, "path");
    ortet_snapshot *snapshot = self->objects[0].pointer;
    ortet_buffer bytes = {0};
    ortet_status status = path ? ortet_snapshot_save(snapshot, path, &options, self->err)
                               : ortet_snapshot_to_bytes(&bytes, snapshot, &options, self->err);
    (void)put_head(&self->reply, ORTET_LIST, 2);
    put_text(&self->reply, warning.status ? warning.message : NULL);
    return take_buffer(&self->reply, status, ORTET_BYTES, &bytes);
}

static ortet_status load(task *self) {
    const ortet_value *args = self->args;
    ortet_limits limits;
    const ortet_load_options options = {.size = sizeof options,
                                        .embedded_guests = flag_in(args, "embeddedGuests"),
                                        .key = span_in(args, "key"),
                                        .limits = &limits,
                                        .files_only = flag_in(args, "filesOnly"),
                                        .base = self->objects[1].pointer};
    const char *path = string_in(args, "path");
    ortet_runtime *runtime = self->objects[0].pointer;
    ortet_snapshot *snapshot = NULL;
    ortet_status status = read_limits(&limits, ortet_value_get(args, "limits"), self->err);
    if (!status)
        status = path ? ortet_snapshot_load(&snapshot, runtime, path, &options, self->err)
                      : ortet_snapshot_from_bytes(&snapshot, runtime, span_in(args, "data"),
                                                  &options, self->err);
    task_made(self, SNAPSHOT, snapshot);
    return status;
}

static ortet_status hash(task *self) {
    ortet_hash digest;
    ortet_status status = ortet_snapshot_hash(&digest, self->objects[0].pointer, self->err);
    if (!status)
        put_text(&self->reply, digest.text);
    return status;
}

const operation stored_operations[] = {{"save", save}, {"load", load}, {"hash", hash}, {0}};
