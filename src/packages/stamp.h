/* Telling that the host's files for a set of packages are as they were, without reading them. */
#ifndef ORTET_PACKAGES_STAMP_H
#define ORTET_PACKAGES_STAMP_H

#include "base/hash.h"

/* Any later change to what is at the paths gives another stamp. False if that cannot be promised,
 * as for a file that has only just changed. */
bool ortet__packages_stamp(fingerprint *out, const char *const *paths, size_t count);

#endif
