/* Preparing a file of the host that is to take another's place. Functions return an errno value. */
#ifndef ORTET_BASE_DRAFT_H
#define ORTET_BASE_DRAFT_H

#include <sys/stat.h>

/* Opens for writing a file that has no name, so that a kill leaves nothing behind. It inherits from
 * `folder` in `start` as a new file there would. EOPNOTSUPP if the system has no such files. */
int ortet__draft_open(int *out, int start, const char *folder, mode_t mode);

/* A random name beside `path`, into `draft` of PATH_MAX bytes. It ends as DRAFT_SUFFIX says. */
int ortet__draft_path(char *draft, const char *path);

/* Gives a file that has none a name that is vacant. */
int ortet__draft_name(int fd, int folder, const char *name);

/* Gives `to` the owner, group and extended attributes of `from`, which access control lists are
 * among. Set the mode afterwards. EPERM if this user may not. */
int ortet__draft_inherit(int to, int from);

#endif
