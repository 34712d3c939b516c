/* The patterns of .gitignore files. */
#ifndef ORTET_GIT_IGNORE_H
#define ORTET_GIT_IGNORE_H

#include "base/buffer.h"

/* The patterns that are written in one folder. A zeroed one has none. */
typedef struct ignore_rules {
    buffer text;     /* each part of each pattern, with a NUL */
    buffer patterns; /* in the order of the file */
} ignore_rules;

typedef enum ignore_verdict { IGNORE_UNSAID, IGNORE_YES, IGNORE_NO } ignore_verdict;

/* Adds a file's patterns, which win over those before them. Returns 0 or ENOMEM. */
int ortet__ignore_add(ignore_rules *self, ortet_span file);
void ortet__ignore_free(ignore_rules *self);

/* `path` is relative to the folder of the rules. The work done is taken from `*effort`, and the
 * verdict means nothing once that is 0. */
ignore_verdict ortet__ignore_match(const ignore_rules *self, const char *path, bool is_folder,
                                   uint64_t *effort);

#endif
