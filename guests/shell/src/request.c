#include "request.h"

#include <strings.h>

void request_add_header(request *self, const char *line) {
    size_t name = strcspn(line, ":;");
    const char *value = line[name] ? line + name + 1 + strspn(line + name + 1, " \t") : "";
    if (line[name] != ';' && !*value)
        return;
    wire_put_count(&self->headers, ORTET_WIRE_LIST, 2);
    wire_put_span(&self->headers, ORTET_WIRE_STRING, line, name);
    wire_put_string(&self->headers, value);
    self->header_count++;
    if (self->trace)
        (void)fprintf(self->trace, "> %.*s: %s\r\n", (int)name, line, value);
}

void request_finish(wire_writer *out, request *self) {
    const char *const fields[] = {"kind", "http",    "method",  self->method,
                                  "url",  self->url, "content", self->decodes ? "decoded" : "raw"};
    wire_put_count(out, ORTET_WIRE_MAP, 7 + (self->redirect_bound > 0));
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        wire_put_string(out, fields[i]);
    wire_put_string(out, "headers");
    wire_put_count(out, ORTET_WIRE_LIST, self->header_count);
    wire_append(out, self->headers.data, self->headers.length);
    wire_put_string(out, "body");
    wire_put_span(out, ORTET_WIRE_BYTES, self->body->data, self->body->length);
    wire_put_string(out, "redirect");
    wire_put_tag(out, self->follows ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
    if (self->redirect_bound > 0) {
        wire_put_string(out, "max_redirects");
        wire_put_int(out, self->redirect_bound - 1);
    }
    out->failed |= self->headers.failed || self->body->failed;
    free(self->headers.data);
}

/* The gate gives each byte of a header's value as a character. */
static const char *bytes_of(const char *value) {
    static wire_writer bytes;
    bytes.length = 0;
    for (const uint8_t *at = (const uint8_t *)value; *at; at += 1 + (*at >= 0x80))
        wire_put_tag(&bytes, *at < 0x80 ? *at : (uint8_t)(*at << 6 | (at[1] & 0x3f)));
    return text_end(&bytes);
}

const char *walk_headers(const uint8_t *response, FILE *out, const char *prefix,
                         const char *wanted) {
    const uint8_t *at = response ? wire_find(response, "headers") : NULL;
    if (out)
        (void)fprintf(out, "%sHTTP/1.1 %d %s\r\n", prefix, status_of(response),
                      text_field(response, "reason"));
    for (uint32_t left = at ? wire_next(&at).count : 0; left > 0; left--) {
        wire_next(&at);
        const char *name = wire_next(&at).as.data, *value = bytes_of(wire_next(&at).as.data);
        if (wanted && strcasecmp(name, wanted) == 0)
            return value;
        if (out)
            (void)fprintf(out, "%s%s: %s\r\n", prefix, name, value);
    }
    if (out)
        (void)fprintf(out, "%s\r\n", prefix);
    return "";
}

int status_of(const uint8_t *response) {
    const uint8_t *at = wire_find(response, "status");
    return (int)wire_next(&at).as.integer;
}

wire_item body_of(const uint8_t *response) {
    const uint8_t *at = wire_find(response, "body");
    return wire_next(&at);
}
