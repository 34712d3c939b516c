/* Which of an overlay's changes git would not see. */
#ifndef ORTET_GIT_SELECT_H
#define ORTET_GIT_SELECT_H

#include "vfs/changes.h"

/* Leaves out the changes to untracked files that a .gitignore names, and with `hides_git` those
 * inside .git, as far as the rest can be applied without them. Reading the rules sets no baseline.
 * ELOOP if they are too large, or too many for so many changes. */
int ortet__git_leave_out(change_list *list, const vfs *files, bool hides_git);

#endif
