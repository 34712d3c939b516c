/* Unified diffs, as `git apply` and `patch -p1` read them. */
#ifndef ORTET_BASE_DIFF_H
#define ORTET_BASE_DIFF_H

#include "base/buffer.h"

typedef struct diff_side {
    unsigned mode; /* as git has it; 0 if there is no file */
    ortet_span text;
    bool is_withheld; /* for its size; it is then shown as a binary file is */
} diff_side;

/* Adds the difference between two versions of the file `name`, if there is any. */
void ortet__diff(buffer *out, const char *name, diff_side before, diff_side after);

#endif
