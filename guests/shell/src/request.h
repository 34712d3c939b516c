/* The gate's HTTP messages, for `curl` and git. */
#ifndef ORTET_SHELL_REQUEST_H
#define ORTET_SHELL_REQUEST_H

#include <stdio.h>

#include "gate.h"

typedef struct request {
    const char *method, *url;
    const wire_writer *body;
    bool follows, decodes;
    FILE *trace;         /* is shown each header, unless NULL */
    wire_writer headers; /* in wire form */
    uint32_t header_count;
    int redirect_bound; /* as in curl.h */
} request;

/* "Name: value"; "Name;" has an empty value, and "Name:" adds nothing. */
void request_add_header(request *self, const char *line);

/* Writes the message for http_call, and frees the headers. */
void request_finish(wire_writer *out, request *self);

/* Prints a response's head to `out`, if given, and returns the value of the header `wanted`, which
 * lasts to the next call. `response` may be NULL if `out` is. */
const char *walk_headers(const uint8_t *response, FILE *out, const char *prefix,
                         const char *wanted);

int status_of(const uint8_t *response);
wire_item body_of(const uint8_t *response);

#endif
