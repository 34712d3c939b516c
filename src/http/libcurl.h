/* The system's libcurl, loaded on first use so that Ortet runs where there is none. */
#ifndef ORTET_HTTP_LIBCURL_H
#define ORTET_HTTP_LIBCURL_H

/* The headers are newer than the oldest library that we accept, which needs the older options. */
#define CURL_DISABLE_DEPRECATION
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/status.h"
#include "base/wait_set.h"

#define LIBCURL_FUNCTIONS(X) \
    X(global_init)           \
    X(version_info)          \
    X(easy_init)             \
    X(easy_setopt)           \
    X(easy_getinfo)          \
    X(easy_reset)            \
    X(easy_strerror)         \
    X(easy_cleanup)          \
    X(slist_append)          \
    X(slist_free_all)        \
    X(multi_init)            \
    X(multi_setopt)          \
    X(multi_add_handle)      \
    X(multi_remove_handle)   \
    X(multi_socket_action)   \
    X(multi_timeout)         \
    X(multi_info_read)       \
    X(multi_strerror)        \
    X(multi_cleanup)

typedef struct libcurl {
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
#undef LIBCURL_MEMBER
} libcurl;

/* The functions may be called once loading has succeeded. The library is never unloaded. */
extern libcurl ortet__curl;
ortet_status ortet__libcurl_load(ortet_error *err);

/* ---- A multi handle, which keeps connections, and the sockets that it waits for. */

typedef struct multi {
    CURLM *handle;
    wait_set sockets;
} multi;

/* Loads libcurl too. `out` is zero and must not move. On failure too, the caller closes it. */
ortet_status ortet__multi_open(multi *out, ortet_error *err);
void ortet__multi_close(multi *self);

/* Moves its transfers on as far as they go without waiting. Sets `*moved` if a socket was ready. */
CURLMcode ortet__multi_advance(multi *self, bool *moved);

/* Adds what they then wait for. */
void ortet__multi_await(wait_set *out, const multi *self);

/* ---- An easy handle, which makes one request at a time. Zero is none. */

typedef struct easy {
    multi *owner;
    CURL *handle;
    struct curl_slist *headers, *addresses;
    CURLcode code; /* the first failure to describe the request */
} easy;

/* Drops any earlier request, and begins to describe one that uses no proxy. */
void ortet__easy_prepare(easy *self, multi *owner, const char *url);

#define EASY_SET(self, option, value)  \
    ((self)->code = (self)->code       \
                        ? (self)->code \
                        : ortet__curl.easy_setopt((self)->handle, CURLOPT_##option, value))

void ortet__easy_header(easy *self, const char *line);

/* Says where a name leads, as "name:port:address,address". */
void ortet__easy_resolve(easy *self, const char *entry);

/* Trusts the certificates in that file, and none of the system's. */
void ortet__easy_trust(easy *self, const char *ca_file);

/* Hands the request to its owner, and returns `code`. */
CURLcode ortet__easy_start(easy *self);
void ortet__easy_close(easy *self);

#endif
