/* HTTP on the host's own behalf, to places that the host chose. Guests' requests go through
 * http.h, and its rules. */
#ifndef ORTET_HTTP_FETCH_H
#define ORTET_HTTP_FETCH_H

#include "base/buffer.h"
#include "http/libcurl.h"

/* One request at a time, on a connection that is kept between them. It starts as zero, with its
 * `multi` then opened, and must not move. */
typedef struct fetch {
    multi multi;
    easy easy;
    bool is_active;
    uint64_t most; /* bytes of `body` */

    CURLcode code;
    long status;
    buffer body;
    bool too_large;
} fetch;

void ortet__fetch_close(fetch *self);

/* Begins to describe a request, and returns the handle for adding to that. A failure to do so shows
 * in `code` once the request is over. It is given up after `patience` seconds without progress. */
easy *ortet__fetch_prepare(fetch *self, const char *url, uint64_t most, double patience);

/* Sends the request, and moves it on without waiting. True once it is over. */
bool ortet__fetch_advance(fetch *self);

/* The body at an http or https URL, following redirects. */
ortet_status ortet__download(buffer *out, const char *url, uint64_t most, ortet_error *err);

#endif
