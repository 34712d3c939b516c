/* Judging names and paths by their text alone. */
#ifndef ORTET_VFS_NAMES_H
#define ORTET_VFS_NAMES_H

#include "ortet.h"

/* True if a folder can have an entry of that name. */
bool ortet__is_name(ortet_span name);

/* True for such names joined by single slashes, and for the empty path. */
bool ortet__is_clean_path(ortet_span path);

/* What follows `folder` and a slash in `path`; NULL if it does not lie below. "" holds all. */
const char *ortet__path_below(const char *path, const char *folder);

/* True if a link at `path` stays within its root wherever the names in `target` lead: the target is
 * relative, and climbs only at its start and not past the root. */
bool ortet__link_stays_inside(const char *path, ortet_span target);

#endif
