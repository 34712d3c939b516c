/* Why the gate refused a call, or why it failed, in words for the guest. */
#ifndef ORTET_BASE_DENIAL_H
#define ORTET_BASE_DENIAL_H

#include "base/buffer.h"

/* Zero is no denial. The caller frees `message`, and treats its failure as lack of memory. */
typedef struct denial {
    const char *type; /* static; one of those that guests/abi.h lists */
    buffer message;   /* UTF-8 */
} denial;

#define DENY(why, kind, ...) \
    ((why)->type = (kind), ortet__buffer_format(&(why)->message, __VA_ARGS__))

#endif
