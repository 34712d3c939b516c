/* Writing an overlay's changes to the host's folder, so that no failure and no kill loses a file.
 *
 * Staging writes every new version where nobody sees it. Committing gives each its name, in an
 * order in which a file reaches its new place before it loses its old one, and can be undone. Only
 * finishing removes anything. Functions return an errno value, and set the list's `culprit`. */
#ifndef ORTET_HOSTFS_APPLY_H
#define ORTET_HOSTFS_APPLY_H

#include "vfs/changes.h"

typedef struct application {
    change_list *list; /* which has been checked */
    vfs *files;
    const char *root;
    const char *cause; /* NULL, or what to say of the culprit in place of the errno value */

    /* The rest starts as zero. */
    struct step *steps; /* one for each item of the list */
    struct step *last;  /* that was committed */
    struct spares *spares;
} application;

/* Applies all the lists, and leaves their overlays with no changes. After a failure `*failed` is
 * the one to blame, and the vfs can only be released. `*is_undone` says that the host's folders are
 * as they were; else they have some of the changes. */
int ortet__apply(application **failed, bool *is_undone, application *each, size_t count);

#endif
