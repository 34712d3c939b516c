/* The text of S3: the URL of a bucket, the names of keys, and lists. No function does I/O. */
#ifndef ORTET_GATE_S3_TEXT_H
#define ORTET_GATE_S3_TEXT_H

#include "gate/store.h"

typedef struct s3_place {
    buffer bucket; /* its URL, with no slash at the end */
    buffer prefix; /* of all objects: empty, or ends with a slash */
    buffer region; /* if the host's name shows it */
} s3_place;

/* `endpoint`, which may be NULL, and `region` are for s3:// URLs. The caller frees `out` either
 * way. */
ortet_status ortet__s3_place(s3_place *out, const char *url, const char *endpoint,
                             const char *region, ortet_error *err);
void ortet__s3_place_free(s3_place *self);

/* These add a URL in the form that SigV4 signs, which not every libcurl can make of another. */
void ortet__s3_object_url(buffer *out, const s3_place *place, const char *key);
void ortet__s3_list_url(buffer *out, const s3_place *place, const char *prefix, ortet_span token,
                        uint32_t page_size);

/* Answers a page's keys, and replaces `token` with the next page's, or with nothing after the
 * last. The page may be hostile. */
void ortet__s3_read_page(store_request *request, buffer *token, const s3_place *place,
                         ortet_span page);

/* The code in an error's body, such as NoSuchKey; or an empty span. */
ortet_span ortet__s3_error_code(ortet_span body);

#endif
