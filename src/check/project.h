/* A project as its compiler's sandbox sees it. */
#ifndef ORTET_CHECK_PROJECT_H
#define ORTET_CHECK_PROJECT_H

#include "base/buffer.h"

/* It is cut out of messages, so it must be nothing that users write. */
#define PROJECT_ROOT "/ortet-project"

typedef struct project {
    ortet_project given;
    ortet_project_source host;
    buffer root; /* with no slash at its end, so "/" is empty */
    bool has_root;
    ortet_file_source source; /* serves all but a map */
    buffer path;              /* scratch */
    buffer held_name, held;   /* the file last read, which the sandbox takes in pieces */
    ortet_error failure;      /* the first, which a compiler would take for a missing file */
} project;

/* `out` must not move, and must be closed even after a failure. */
ortet_status ortet__project_open(project *out, const ortet_project *given, ortet_error *err);
void ortet__project_close(project *self);

/* Makes `out` the clean form of `name`, which starts at `folder` unless it is absolute. False if it
 * leaves the root. */
bool ortet__project_clean(buffer *out, const project *self, ortet_span folder, ortet_span name);

/* The same for a name of the caller's, in which a backslash is a slash. `what` is for messages. */
ortet_status ortet__project_name(buffer *out, const project *self, ortet_span name,
                                 const char *what, ortet_error *err);

/* Copies a map into the compiler's sandbox. */
ortet_status ortet__project_write(const project *self, ortet_files *to, ortet_error *err);

#endif
