/* Saving a snapshot. */
#ifndef ORTET_FORMAT_SNAPSHOT_SAVE_H
#define ORTET_FORMAT_SNAPSHOT_SAVE_H

#include "format/snapshot_file.h"

/* The guests that a snapshot needs, in turn; NULL past the last. */
const guest *ortet__snapshot_guest(const ortet_snapshot *snapshot, size_t index);

/* All its sections but those that name guests. */
ortet_status ortet__snapshot_pack(packer *out, const ortet_snapshot *snapshot, ortet_error *err);

#endif
