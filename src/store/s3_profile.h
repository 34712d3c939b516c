/* One profile in the two files that AWS's tools share: ~/.aws/credentials and ~/.aws/config. */
#ifndef ORTET_STORE_S3_PROFILE_H
#define ORTET_STORE_S3_PROFILE_H

#include "base/buffer.h"

typedef struct s3_profile {
    const char *name;
    buffer credentials, config; /* the files' text; empty if there is none */
} s3_profile;

/* Borrows `name`. The caller frees `out` either way. */
ortet_status ortet__s3_profile_open(s3_profile *out, const char *name, ortet_error *err);
void ortet__s3_profile_free(s3_profile *self);

bool ortet__s3_profile_exists(const s3_profile *self);

/* These give an empty span for what is not set. `key` is in lower case. */
ortet_span ortet__s3_profile_get(const s3_profile *self, const char *key);

/* The server that the profile names for S3 alone, or else for every service. */
ortet_span ortet__s3_profile_endpoint(const s3_profile *self);

/* Adds a small file, which may be a pipe or a device, to `out`. Returns an errno value. */
int ortet__s3_read_file(buffer *out, const char *path);

#endif
