/* Which native libraries a sandbox may use.
 *
 * The host compiles nothing that a guest wrote. A process opens a library by the path of a file,
 * which must be one of a guest's own files, or have the very bytes of a library that is
 *
 *   - among the sandbox's packages,
 *   - offered to it, as below, or
 *   - listed by its world, which lists each one that has been opened.
 *
 * So what has once been opened forks and saves with the sandbox. The first two are not part of its
 * state, and the outcome is therefore written to the event log. */
#ifndef ORTET_SANDBOX_LIBRARIES_H
#define ORTET_SANDBOX_LIBRARIES_H

#include "sandbox/sandbox.h"

/* For a kernel whose owner is a sandbox. */
library_finder ortet__find_library;

/* Offers the libraries in a wheel that the host has itself fetched from a registry that the sandbox
 * was granted. ORTET_INVALID if the wheel cannot work, as for `packages`. The offer is to this
 * sandbox alone, so an installer opens each library once it has unpacked it. */
wheel_taker ortet__offer_wheel;

#endif
