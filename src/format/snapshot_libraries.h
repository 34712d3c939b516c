/* Keeping the native libraries that a snapshot has used: pinned, or embedded in its file. */
#ifndef ORTET_FORMAT_SNAPSHOT_LIBRARIES_H
#define ORTET_FORMAT_SNAPSHOT_LIBRARIES_H

#include "format/snapshot_file.h"
#include "runtime/libraries.h"

/* Adds each one's id, once. A paused run may have opened some that its world does not list. */
void ortet__snapshot_libraries(buffer *ids, const ortet_snapshot *snapshot);

/* Embeds the library if `portable`, or if it must not be pinned; and else pins it. One that this
 * machine lacks is an error only if `portable`. A pin that fails is told to `warning`, if that is
 * not NULL. */
ortet_status ortet__library_keep(packer *out, ortet_runtime *runtime, digest id, bool portable,
                                 ortet_error *warning, ortet_error *err);

#endif
