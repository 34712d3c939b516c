/* What an S3 store's options leave unsaid, from the environment and from profiles, in the order in
 * which AWS's own tools look. Nothing here uses the network. */
#ifndef ORTET_STORE_S3_SETTINGS_H
#define ORTET_STORE_S3_SETTINGS_H

#include "base/buffer.h"

/* With no access key, requests are not signed. */
typedef struct s3_keys {
    buffer access, secret, token_header;
} s3_keys;

/* Fills in `out`, which is zero. The caller frees it either way. */
ortet_status ortet__s3_keys(s3_keys *out, ortet_span access, ortet_span secret, ortet_span token,
                            ortet_error *err);
void ortet__s3_keys_free(s3_keys *self);

/* Adds `before` and the credential to `out`, unless it is empty. `what` names it in an error. */
ortet_status ortet__s3_add_credential(buffer *out, const char *before, ortet_span given,
                                      const char *what, ortet_error *err);

/* All but the region may be empty. */
typedef struct s3_settings {
    buffer region, endpoint, ca_file;
    s3_keys keys;
    buffer metadata_url; /* of the service that gives the keys */
} s3_settings;

/* The caller frees `out` either way. */
ortet_status ortet__s3_settings(s3_settings *out, const ortet_s3_options *given, ortet_error *err);
void ortet__s3_settings_free(s3_settings *self);

#endif
