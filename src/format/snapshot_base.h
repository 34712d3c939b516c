/* Bases: a snapshot file may hold only its difference from another snapshot. */
#ifndef ORTET_FORMAT_SNAPSHOT_BASE_H
#define ORTET_FORMAT_SNAPSHOT_BASE_H

#include "format/snapshot_file.h"

/* A process finds its reference by its guest's address, which only holds within a runtime. */
ortet_status ortet__base_check(const ortet_snapshot *base, const ortet_runtime *runtime,
                               ortet_error *err);

/* A guest that came embedded, and was pinned by someone else afterwards, has two addresses. */
bool ortet__base_has_twin(const world *base, const guest *wanted);
#define TWIN_GUESTS "the base has another copy of the same guest; load the base again"

void ortet__base_pack(packer *out, ortet_snapshot *base);

/* The world from which the file is a difference, or NULL if it is whole. `base` may be NULL. */
const world *ortet__base_unpack(unpacker *in, ortet_snapshot *base);

#endif
