/* Loading a snapshot: from bytes, from a path or out of a store. */
#ifndef ORTET_FORMAT_SNAPSHOT_LOAD_H
#define ORTET_FORMAT_SNAPSHOT_LOAD_H

#include "format/snapshot_file.h"

/* Finds the guests that the next sections name, and adds them to the list. */
void ortet__guests_unpack(buffer *guests, unpacker *in, ortet_runtime *runtime, bool consent);

/* What ortet__snapshot_pack wrote. With no `guests`, only the files are read. */
void ortet__snapshot_unpack(ortet_snapshot *out, unpacker *in, ortet_runtime *runtime,
                            const world *before, const buffer *guests);

/* A snapshot of nothing yet, which may be freed. NULL for lack of memory. */
ortet_snapshot *ortet__snapshot_blank(void);

#endif
