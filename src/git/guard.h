/* The files of a repository that make git run commands. */
#ifndef ORTET_GIT_GUARD_H
#define ORTET_GIT_GUARD_H

#include "vfs/changes.h"

/* EPERM, with the list's culprit set, if a change would alter git's hooks or configuration. */
int ortet__git_guard(change_list *list, const vfs *files);

#endif
