/* Saving a snapshot: as bytes, to a path or into a store. */
#ifndef ORTET_FORMAT_SNAPSHOT_SAVE_H
#define ORTET_FORMAT_SNAPSHOT_SAVE_H

#include "format/snapshot_file.h"

/* Adds each `const guest *` that a snapshot needs, once. */
void ortet__snapshot_guests(buffer *guests, const ortet_snapshot *snapshot);

/* All its sections but those that name guests, as a difference from `before` unless it is NULL. */
ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, const world *before,
                                  ortet_error *err);

#endif
