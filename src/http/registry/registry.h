/* Package registries that the host has granted.
 *
 * A guest may GET and HEAD what lies below a registry's URL, and the very files that the registry's
 * pages and redirects have named earlier in the run. The registry's credentials go only with such
 * requests, and only to its own origin. */
#ifndef ORTET_HTTP_REGISTRY_REGISTRY_H
#define ORTET_HTTP_REGISTRY_REGISTRY_H

#include "http/http.h"
#include "http/url.h"

typedef enum registry_kind { REGISTRY_PYPI, REGISTRY_NPM, REGISTRY_KINDS } registry_kind;

struct registry {
    registry_kind kind;
    http_url url;                  /* ends with a slash */
    http_credentials *credentials; /* the host's secrets and certificates, with its own */
    registry *next;
};

/* `*out` is NULL if the options grant none. The result is immutable. No message repeats a URL,
 * which may hold a password. */
ortet_status ortet__registries_new(registry **out, const ortet_grants_options *options,
                                   ortet_error *err);
void ortet__registries_free(registry *list);

/* Adds the wire form of the answer to the call {kind: "registries"}: {pypi: [url], npm: [url]}. */
void ortet__registries_write(buffer *out, const registry *list);

/* Adds a sentence for each installer, for a model to read. */
void ortet__registries_describe(buffer *out, const registry *list);

void ortet__registry_links_clear(registry_links *self);

/* ---- For one hop of a request. */

/* Why a URL may be read. Zero if no registry is the reason. */
typedef struct registry_pass {
    const registry *from;
    bool is_page;        /* its links count */
    bool may_be_private; /* and so may its address */
    bool is_unknown;     /* for lack of memory */
} registry_pass;

registry_pass ortet__registry_pass(const http_access *access, const http_url *url);

#endif
