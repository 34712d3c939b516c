/* Snapshots and journals as the host's files. */
#ifndef ORTET_FORMAT_SNAPSHOT_DISK_H
#define ORTET_FORMAT_SNAPSHOT_DISK_H

#include "format/snapshot_file.h"

/* A regular file, opened to read. */
ortet_status ortet__open_stored(int *fd, uint64_t *size, const char *path, ortet_error *err);

/* Adds up to `length` bytes of the file to `out`, fewer at its end. */
ortet_status ortet__read_stored(buffer *out, int fd, uint64_t offset, uint64_t length,
                                ortet_error *err);

/* The whole file, unless its start shows that it is no snapshot. */
ortet_status ortet__read_snapshot_file(buffer *out, const char *path, ortet_error *err);

/* All or nothing. A link stays a link, and a file keeps its mode. */
ortet_status ortet__replace_stored(const char *path, ortet_span data, ortet_error *err);

#endif
