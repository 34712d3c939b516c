/* HTTP on the host's own behalf, to places that the host chose. Guests' requests go through
 * http.h, and its rules. */
#ifndef ORTET_HTTP_FETCH_H
#define ORTET_HTTP_FETCH_H

#include "http/libcurl.h"

/* One request at a time, on a connection that is kept between them. It must not move. */
typedef struct fetch {
    const libcurl *curl;
    multi multi;
    CURL *easy;
    struct curl_slist *headers;
    bool is_active;
    uint64_t most; /* bytes of `body` */

    CURLcode code;
    long status;
    buffer body;
    bool too_large;
} fetch;

/* On failure too, the caller closes it. */
ortet_status ortet__fetch_open(fetch *out, ortet_error *err);
void ortet__fetch_close(fetch *self);

/* Begins to describe a request, which FETCH_SET and ortet__fetch_header add to. A failure of any
 * of them shows in `code` once the request is over. It is given up after `patience` seconds
 * without progress. */
void ortet__fetch_prepare(fetch *self, const char *url, uint64_t most, double patience);
void ortet__fetch_header(fetch *self, const char *line);

#define FETCH_SET(self, option, value) \
    ((self)->code = (self)->code       \
                        ? (self)->code \
                        : (self)->curl->easy_setopt((self)->easy, CURLOPT_##option, value))

/* Sends the request, and moves it on without waiting. True once it is over. */
bool ortet__fetch_advance(fetch *self);

/* The body at an http or https URL, following redirects. */
ortet_status ortet__download(buffer *out, const char *url, uint64_t most, ortet_error *err);

#endif
