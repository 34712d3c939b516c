/* The unwindable variant of a module: one whose native stack can be turned into bytes and back.
 *
 * It has the module's memory, globals, tables and exports, so a process may move between the two
 * whenever it has no stack. Each call that could lead to an import is a *site*. While the global
 * PARKING_EXPORT is set, a function that comes back from a site writes its locals and the site's
 * number, which make its *frame*, at address 0, tells the host and returns. One that is entered
 * while it is set asks for its frame and goes straight to that site. Loops and recursion count down
 * and call a tick import, so no computation stays away from a site for long.
 *
 * Frames are stored in snapshots. The numbering of sites, the layout of a frame and the places
 * where a tick is counted are therefore part of the format. */
#ifndef ORTET_ENGINE_UNWIND_H
#define ORTET_ENGINE_UNWIND_H

#include "base/buffer.h"

#define UNWIND_VERSION "unwind-1"
#define PARKING_EXPORT "ortet.parking"

/* tick() -> i32 gives the count until the next tick. frame(size) -> i32 takes the frame, or else
 * puts it there and says whether more are to come. */
#define UNWIND_MODULE "ortet.unwind"
#define TICK_IMPORT "tick"
#define FRAME_IMPORT "frame"

enum { MOST_FRAME_BYTES = 16 << 10, TICK_COUNT = 1 << 19 };

/* `wasm` has been prepared. ORTET_BAD_GUEST if it can have no such variant. */
ortet_status ortet__make_unwindable(buffer *out, ortet_span wasm, ortet_error *err);

#endif
