/* Temporary keys from a metadata service. The user gives its URL: no address is built in.
 *
 * A URL with no path is EC2's service (IMDSv2), which takes three requests. Any other is a
 * container's, which gives the keys at once. */
#ifndef ORTET_STORE_S3_METADATA_H
#define ORTET_STORE_S3_METADATA_H

#include "http/fetch.h"
#include "store/s3_settings.h"

/* It is immutable. Zero is none. */
typedef struct s3_metadata {
    buffer url;
    bool is_of_container;
    buffer authorization, authorization_file; /* a container's: a header, or where its value is */
} s3_metadata;

/* The caller frees `out` either way. */
ortet_status ortet__s3_metadata(s3_metadata *out, ortet_span url, ortet_error *err);
void ortet__s3_metadata_free(s3_metadata *self);

/* One asking for keys. Zero is one that has not begun. */
typedef struct s3_renewal {
    buffer session_header, role;
    s3_keys keys;      /* once it is over */
    uint64_t renew_at; /* likewise; by CLOCK_REALTIME */
} s3_renewal;

/* Describes the next request. */
ortet_status ortet__s3_renewal_prepare(fetch *transfer, const s3_renewal *self,
                                       const s3_metadata *service, double patience,
                                       ortet_error *err);

/* Takes the body of its answer. The renewal is over once it has an access key. */
ortet_status ortet__s3_renewal_take(s3_renewal *self, const s3_metadata *service, ortet_span body,
                                    ortet_error *err);
void ortet__s3_renewal_free(s3_renewal *self);

#endif
