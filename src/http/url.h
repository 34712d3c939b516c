/* http and https URLs in one normal form, which is both what is checked and what is fetched, and
 * patterns for them. What two parsers could read in two ways is refused. No function does I/O. */
#ifndef ORTET_HTTP_URL_H
#define ORTET_HTTP_URL_H

#include "base/text.h"
#include "http/address.h"

enum { URL_MAX_BYTES = 32 << 10, URL_MAX_HOST = 253, URL_ANY_PORT = 0 };

typedef enum host_kind {
    HOST_NAME,
    HOST_LOCALHOST, /* "localhost" and the names under it, which are never looked up */
    HOST_ADDRESS
} host_kind;

/* Zero is no URL. In a pattern the host may start with '*', and the path may hold it. */
typedef struct http_url {
    buffer text; /* ASCII, with no fragment and no default port */
    size_t path_start, path_end;
    bool secure;
    uint16_t port;
    host_kind kind;
    ip_address address; /* of HOST_ADDRESS */
    char host[URL_MAX_HOST + 1];
} http_url;

/* These return NULL, or a static phrase that says what is wrong, such as "it has no host". Either
 * way the caller frees `out`, and out->text.failed tells of lack of memory. A relative reference
 * needs a `base`. */
const char *ortet__url_parse(http_url *out, ortet_span text, const http_url *base);
const char *ortet__url_parse_pattern(http_url *out, ortet_span text);

static inline void url_free(http_url *self) {
    ortet__buffer_free(&self->text);
}

static inline bool url_same_origin(const http_url *a, const http_url *b) {
    return a->secure == b->secure && a->port == b->port && strcmp(a->host, b->host) == 0;
}

/* True if the host, as it is written, is off the public internet. */
bool ortet__url_is_private(const http_url *self);

/* The host "*" does not match a private one. */
bool ortet__url_matches(const http_url *pattern, const http_url *url);

/* Whether a request for `url` may connect to `address`. This depends on the host alone, so a
 * connection that was good for one request is good for every other that can reuse it. */
bool ortet__url_may_dial(const http_url *url, ip_address address);

#endif
