/* Projects that are part of the Python guest itself, so that no package can take their place.
 *
 * The manifest's "built_in" maps the name of each, as a wheel spells it, to a list of its version
 * and its modules: {"pillow": ["12.0.0", "PIL"]}. */
#ifndef ORTET_PACKAGES_BUILT_IN_H
#define ORTET_PACKAGES_BUILT_IN_H

#include "archive/transfer.h"
#include "packages/native.h"

/* Takes such projects out of the job's files, with their metadata, if the version is the guest's or
 * an installer brought them only as a dependency. Refuses any other. Returns an errno value. */
int ortet__settle_built_in(transfer *job, native_files *natives);

#endif
