/* The system's libcurl, loaded on first use so that Ortet runs where there is none. */
#ifndef ORTET_HTTP_LIBCURL_H
#define ORTET_HTTP_LIBCURL_H

/* The headers are newer than the oldest library that we accept, which needs the older options. */
#define CURL_DISABLE_DEPRECATION
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/denial.h"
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
    bool may_raise_sigpipe;
} libcurl;

/* NULL if `why` was filled in. The library is never unloaded. */
const libcurl *ortet__libcurl(denial *why);

/* A multi handle, and the sockets that it waits for. It must not move. */
typedef struct multi {
    const libcurl *curl;
    CURLM *handle;
    wait_set sockets;
} multi;

/* False for lack of memory. */
bool ortet__multi_open(multi *out, const libcurl *curl);

/* Moves its transfers on as far as they go without waiting. */
CURLMcode ortet__multi_advance(multi *self);

/* Adds what they then wait for. */
void ortet__multi_await(wait_set *out, const multi *self);

#endif
