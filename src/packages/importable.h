/* Which of the user's packages `import` would take, as far as that shows without running them.
 *
 * One fails if the imports that stand at the start of a line lead to a native library that was left
 * out, or to a module that neither the packages nor the guest's MODULES_FILE have. */
#ifndef ORTET_PACKAGES_IMPORTABLE_H
#define ORTET_PACKAGES_IMPORTABLE_H

#include "runtime/runtime.h"

#define MODULES_FILE "lib/modules"

/* Adds the name of each public module at the top of `packages`, with its NUL, in order. */
ortet_status ortet__importable(buffer *out, ortet_runtime *runtime, const tree *packages,
                               ortet_error *err);

#endif
