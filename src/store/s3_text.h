/* The text of S3: the URL of a bucket, the names of keys, and lists. No function does I/O. */
#ifndef ORTET_STORE_S3_TEXT_H
#define ORTET_STORE_S3_TEXT_H

#include "base/buffer.h"

/* ---- Keys and the names of their objects, which here leave out the store's prefix.
 *
 * Many servers and proxies read a name as a path, so that "granted/../other" would reach "other".
 * A key with a segment that is empty, "." or ".." is odd, and we store it under a marked name.
 * Other writers use the odd name itself. */

typedef enum s3_oddness { S3_PLAIN, S3_ODD_SLASHES, S3_ODD_OTHERWISE } s3_oddness;

/* S3_ODD_SLASHES if all that is odd is a slash that is doubled, first or last. */
s3_oddness ortet__s3_oddness(ortet_span key);

void ortet__s3_marked_name(buffer *out, ortet_span key);
void ortet__s3_key_of(buffer *out, ortet_span name);

/* The longest start of a key or prefix that both of its names share, and that is safe as a path. */
ortet_span ortet__s3_safe_start(ortet_span key);

/* ---- Where a bucket is. */

typedef struct s3_place {
    buffer origin; /* with no slash at the end */
    buffer path;   /* of all objects: empty, or ends with a slash and does not start with one */
    /* The start of `path` that names the bucket, with its slash; 0 if the host's name does. */
    size_t bucket_length;
    bool may_be_by_host; /* only the server can tell whether `bucket_length` should be 0 */
    buffer endpoint;     /* the server of an s3:// URL; else empty */
} s3_place;

/* `endpoint`, which may be empty, and `region` are for s3:// URLs. The caller frees `out` either
 * way. */
ortet_status ortet__s3_place(s3_place *out, const char *url, ortet_span endpoint, ortet_span region,
                             ortet_error *err);
void ortet__s3_place_free(s3_place *self);

bool ortet__s3_is_region(ortet_span text);

/* The region in the name of one of AWS's hosts; or an empty span. */
ortet_span ortet__s3_region_of(ortet_span origin);

/* Adds the origin that serves the bucket from `region`. Only AWS's hosts differ by region. */
void ortet__s3_origin_in(buffer *out, ortet_span origin, ortet_span region);

/* ---- Requests and answers. */

typedef struct s3_listing {
    ortet_span path;
    size_t bucket_length; /* these two as in s3_place */
    ortet_span start;     /* of the names */
    uint32_t page_size;
} s3_listing;

/* These add what follows the origin in a URL, in the form that SigV4 signs, which not every libcurl
 * can make of another. */
void ortet__s3_object_target(buffer *out, ortet_span path, ortet_span name);
void ortet__s3_list_target(buffer *out, const s3_listing *listing, ortet_span token);

bool ortet__s3_is_list(ortet_span page);

/* Adds the names on a page to a word list, but for the empty objects that mark folders. Replaces
 * `token` with the next page's, or with nothing after the last. The page, which passed
 * ortet__s3_is_list, may be hostile. */
ortet_status ortet__s3_read_page(buffer *names, buffer *token, const s3_listing *listing,
                                 ortet_span page, ortet_error *err);

/* The word in an error's body after a tag such as "<Code>"; or an empty span. */
ortet_span ortet__s3_error_word(ortet_span body, const char *tag);

#endif
