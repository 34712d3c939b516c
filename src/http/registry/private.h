/* What only the files of src/http/registry may see. */
#ifndef ORTET_HTTP_REGISTRY_PRIVATE_H
#define ORTET_HTTP_REGISTRY_PRIVATE_H

#include "http/private.h"

#define BLANKS " \t\r\n"

/* ---- registry.c */

/* Whether `url` lies below the registry's own, and has no query. */
bool ortet__registry_holds(const registry *self, const http_url *url);

/* ---- links.c */

registry_pass ortet__registry_link(const registry_links *links, const http_url *url);

/* ---- settings.c: the host's own. Lack of memory shows in the buffers. */

/* Adds the URLs that its installer would use, with blanks between them, and the file of the
 * certificates that it would trust. False if its files are not text, as when they are in UTF-16. */
bool ortet__host_registries(buffer *urls, buffer *ca_file, registry_kind kind);

/* What the installer would send to that registry. */
typedef struct registry_login {
    buffer user, password; /* or else: */
    buffer header;         /* the value of Authorization */
} registry_login;

void ortet__host_login(registry_login *out, registry_kind kind, const http_url *url);

#endif
