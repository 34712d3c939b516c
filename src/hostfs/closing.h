/* Closing the host's files without harm to the host.
 *
 * A process that closes any descriptor of a file loses all its record locks on that file, such as
 * those of its own SQLite. So a descriptor of a locked file is parked instead. It is used again in
 * place of a new one, and closed once the file is free. */
#ifndef ORTET_HOSTFS_CLOSING_H
#define ORTET_HOSTFS_CLOSING_H

#include <stdbool.h>
#include <sys/stat.h>

/* Takes a descriptor of a regular file, which holds no lock itself. Returns an errno value. */
int ortet__close_file(int fd);

/* The same for a file that the host may lock at any moment, even between a look and the close. */
void ortet__park_file(int fd);

/* A parked descriptor of that file with the access mode of `flags`, or -1. */
int ortet__take_parked(const struct stat *file, int flags);

/* Closes those whose files are free. */
void ortet__close_parked(void);

#endif
