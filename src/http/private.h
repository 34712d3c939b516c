/* What the files behind http.h share. Nothing declared here does I/O. */
#ifndef ORTET_HTTP_PRIVATE_H
#define ORTET_HTTP_PRIVATE_H

#include "http/coding.h"
#include "http/http.h"
#include "http/registry/registry.h"
#include "http/url.h"

#define HTTP_DENIED "HTTPDenied"
#define HTTP_FAILED "HTTPFailed"

enum {
    HTTP_MAX_METHOD = 31,
    HTTP_MAX_REQUEST_HEADERS = 128,
    HTTP_MAX_REQUEST_HEADER_BYTES = 64 << 10,
    HTTP_MAX_RESPONSE_HEADERS = 256,
    HTTP_MAX_RESPONSE_HEADER_BYTES = 256 << 10,
    HTTP_MAX_REDIRECTS = 20
};

/* An expression whose value is false, for functions that return that when they fill in `why`. */
#define REJECT(why, kind, ...) (DENY(why, kind, __VA_ARGS__), false)

static inline bool refuse_for_memory(denial *why) {
    why->type = HTTP_FAILED;
    why->message.failed = true;
    return false;
}

/* ---- request.c: words of the protocol. */

typedef struct http_method {
    char text[HTTP_MAX_METHOD + 1]; /* in upper case */
} http_method;

bool ortet__http_method_parse(http_method *out, ortet_span text);
bool ortet__http_is_token(ortet_span text);
bool ortet__http_is_header_value(ortet_span text);

/* Ignores case, and takes '_' for '-' as servers in the CGI tradition do. */
bool ortet__http_same_name(ortet_span name, const char *other);

/* True of the headers that only the host may set or leave out. */
bool ortet__http_is_reserved(ortet_span name);

/* ---- rules.c */

/* For servers in the sandbox: see exchange.h. It has no rules, and needs none. */
extern const http_access ortet__local_access;

bool ortet__http_permits(denial *why, const http_access *access, const char *method,
                         const http_url *url);

typedef struct http_limits {
    size_t request_bytes, response_bytes;
} http_limits;

/* The least that any of the rules allows. */
http_limits ortet__http_limits(const http_access *access);

/* ---- secrets.c. `self` may be NULL. */

/* An Authorization header for the origin of `url`, and the password that it encodes, if any. */
struct http_login {
    const http_url *url;
    ortet_span header, password;
};

/* Whether the origin of `url` has a secret under that name, or with no `name` any secret. */
bool ortet__http_has_secret(const http_credentials *self, const http_url *url,
                            const ortet_span *name);

/* Adds "Name: value" and a NUL for each of the origin's secrets. */
void ortet__http_add_secrets(buffer *lines, const http_credentials *self, const http_url *url);

/* Overwrites the secrets of the origin of `url`, or with no `url` all, from `start` on with as many
 * asterisks. False if one that it met is so short that the text may hold it by chance. */
bool ortet__http_mask(const http_credentials *self, const http_url *url, buffer *text,
                      size_t start);

/* The same for a long text, a little at each call. True once it is done. Start from zero. */
typedef struct mask_progress {
    size_t start;
    size_t secret, at;
    bool met_short;
} mask_progress;
bool ortet__http_mask_some(const http_credentials *self, const http_url *url, buffer *text,
                           mask_progress *progress);

const char *ortet__http_ca_file(const http_credentials *self);

/* ---- request.c: a request that has been checked, as it stands at one hop. */

/* How a guest wants a body that has a Content-Encoding (guests/abi.h). */
typedef enum body_form {
    FORM_PLAIN,   /* decoded, under headers that say so */
    FORM_DECODED, /* decoded, under the server's headers */
    FORM_CHECKED, /* as it came, unless it is cut short */
    FORM_RAW
} body_form;

typedef struct http_request {
    const http_access *access;
    http_limits limits;
    http_method method;
    http_url url;
    registry_pass pass;
    bool is_private;            /* none of the addresses that it was sent to is public */
    const ortet_value *headers; /* the guest's pairs; may be NULL */
    ortet_span body;
    body_form form;
    bool follows;
    bool left_origin, lost_body; /* at any hop so far */
    unsigned redirects, most_redirects;
} http_request;

/* Borrows `access` and `message`. The caller frees out->url, whatever the result. */
bool ortet__http_request_read(denial *why, http_request *out, const http_access *access,
                              const ortet_value *message);

/* Turns the request into the next hop's, and checks that. */
bool ortet__http_request_redirect(denial *why, http_request *self, int status, ortet_span location);

static inline bool request_is(const http_request *self, const char *method) {
    return strcmp(self->method.text, method) == 0;
}

static inline const http_credentials *request_credentials(const http_request *self) {
    return self->pass.from ? self->pass.from->credentials : self->access->credentials;
}

/* Whether a length is sent, which some methods need even for an empty body. */
bool ortet__http_request_has_body(const http_request *self);

/* Whether a second copy of it could have no effect. */
bool ortet__http_request_is_safe(const http_request *self);

/* The form of this hop's body. One that may hold a secret is plain, or it could not be masked,
 * and so is a registry's, which the host reads. */
body_form ortet__http_request_form(const http_request *self);

/* Adds the header lines in libcurl's notation, each followed by a NUL. */
void ortet__http_request_lines(buffer *lines, const http_request *self);

/* Adds the wire form of a message that asks for the request as it now stands. */
void ortet__http_request_write(buffer *out, const http_request *self);

/* ---- registry/links.c: letting the run read what a registry's response to the request names.
 * These do nothing for a request that had no pass. False for lack of memory. */

bool ortet__registry_note_redirect(const http_request *request, ortet_span location);
bool ortet__registry_note_page(const http_request *request, ortet_span type, ortet_span body);

/* ---- response.c: the response to one hop. Zero is one of which nothing has come. */

typedef struct http_response {
    int status;
    bool head_done;
    size_t head_bytes, header_count;
    buffer reason;
    buffer headers; /* name, NUL, value, NUL, and so on */
    buffer body;

    /* Known once the head is done. */
    body_form form;
    http_coding codings[HTTP_MAX_CODINGS];
    size_t coding_count;
    bool is_opaque; /* it has an unknown coding, or too many */

    http_decoder *decoder;
    size_t received, unpacked; /* bytes of the body: as they came, and as its layers yielded them */
    mask_progress masked;
} http_response;

/* Takes one line of the head or the trailer, as it came. Secrets are masked here, so that nothing
 * made from a header, such as the next hop's URL or an error, can hold one. */
bool ortet__http_response_line(denial *why, http_response *self, const http_request *request,
                               ortet_span line);

/* Takes a piece of the body, which may unpack to `room` bytes. If it is refused with `why` left
 * empty, the room was too little. */
bool ortet__http_response_body(denial *why, http_response *self, const http_request *request,
                               ortet_span data, size_t room);

/* After the last piece, call this until it is true; `why` then tells if the response is refused. */
bool ortet__http_response_settle(denial *why, http_response *self, const http_request *request);

/* The value of the first header of that name, which is in lower case; or NULL. */
const char *ortet__http_response_header(const http_response *self, const char *name);

/* Where a whole head redirects to, or NULL. */
const char *ortet__http_response_location(const http_response *self);

/* Adds the wire form of the answer. */
void ortet__http_response_write(buffer *out, const http_response *self,
                                const http_request *request);
void ortet__http_response_free(http_response *self);

#endif
