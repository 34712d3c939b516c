/* Name lookups that can be abandoned. libcurl's own cannot: it waits for their threads to end. */
#ifndef ORTET_HTTP_LOOKUP_H
#define ORTET_HTTP_LOOKUP_H

#include "base/ref.h"
#include "http/url.h"

enum { LOOKUP_MAX_ADDRESSES = 32 };

typedef struct name_lookup {
    refcount references;
    uint64_t started;
    char host[URL_MAX_HOST + 1];
    int pipe[2];      /* holds a byte once it is done */
    atomic_bool done; /* what follows may be read once this is set */
    int failure;      /* getaddrinfo's result */
    size_t count;
    ip_address addresses[LOOKUP_MAX_ADDRESSES];
} name_lookup;

/* Returns an errno value: EAGAIN if the process has too many lookups under way. */
int ortet__lookup_start(name_lookup **out, const http_url *url);

/* Never waits, and accepts NULL. */
void ortet__lookup_release(name_lookup *self);

#endif
