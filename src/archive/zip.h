/* Reading zip files, as wheels are: stored or deflated, not encrypted, and under 4 GiB. */
#ifndef ORTET_ARCHIVE_ZIP_H
#define ORTET_ARCHIVE_ZIP_H

#include "base/buffer.h"

typedef struct zip_reader {
    ortet_span bytes;
    reader directory;
} zip_reader;

typedef struct zip_entry {
    ortet_span name; /* of a folder if it ends with a slash */
    uint32_t size, checksum;
    bool is_deflated;
    ortet_span stored;
} zip_entry;

/* Each returns what is wrong with the file, or NULL. */
const char *ortet__zip_open(zip_reader *out, ortet_span bytes);

/* There is another while `directory.left` is above 0. */
const char *ortet__zip_next(zip_entry *out, zip_reader *self);

/* Replaces the contents of `out`, which has failed if memory ran out. */
const char *ortet__zip_read(buffer *out, const zip_entry *entry);

#endif
