/* The files of a repository that make git run commands. */
#ifndef ORTET_GIT_GUARD_H
#define ORTET_GIT_GUARD_H

#include "vfs/changes.h"

/* EPERM, with the list's culprit set, if a change would alter git's hooks or configuration. `root`
 * is the host's folder. */
int ortet__git_guard(change_list *list, const vfs *files, const char *root);

#endif
