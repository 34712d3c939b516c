/* http and https URLs in one normal form, which is both what is checked and what is fetched, and
 * patterns for them. What two parsers could read in two ways is refused. No function does I/O. */
#ifndef ORTET_HTTP_URL_H
#define ORTET_HTTP_URL_H

#include "base/buffer.h"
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

/* The C library's own forms of these follow the host's locale. */
static inline char ascii_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

static inline char ascii_upper(char letter) {
    return (char)(letter >= 'a' && letter <= 'z' ? letter - ('a' - 'A') : letter);
}

static inline bool ascii_is_alnum_or(char letter, const char *others) {
    char lower = ascii_lower(letter);
    return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') ||
           (letter && strchr(others, letter));
}

static inline bool ascii_is_control(char letter) {
    return (uint8_t)letter < ' ' || letter == 0x7f;
}

/* Takes what comes before the first of `stops`, which stays in `rest`. */
static inline ortet_span span_take_until(ortet_span *rest, const char *stops) {
    size_t length = 0;
    while (length < rest->length && !(rest->data[length] && strchr(stops, rest->data[length])))
        length++;
    ortet_span taken = {rest->data, length};
    *rest = (ortet_span){rest->data + length, rest->length - length};
    return taken;
}

/* Takes `prefix`, which is in lower case, if `rest` starts with it in either case. */
static inline bool span_skip(ortet_span *rest, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++)
        if (length == rest->length || ascii_lower(rest->data[length]) != prefix[length])
            return false;
    *rest = (ortet_span){rest->data + length, rest->length - length};
    return true;
}

/* Whether `text` is `lower` in either case. */
static inline bool span_is_word(ortet_span text, const char *lower) {
    return span_skip(&text, lower) && !text.length;
}

static inline ortet_span span_trim(ortet_span text, const char *blanks) {
    while (text.length && text.data[0] && strchr(blanks, text.data[0]))
        text = (ortet_span){text.data + 1, text.length - 1};
    while (text.length && text.data[text.length - 1] && strchr(blanks, text.data[text.length - 1]))
        text.length--;
    return text;
}

#endif
