/* A server's response, which is hostile: reading its head, and writing the guest's answer. */
#include <stdio.h>

#include "base/text.h"
#include "base/value.h"
#include "gate/http_private.h"

typedef struct header {
    ortet_span name, value; /* each followed by a NUL */
} header;

/* Start with `*at` at 0. */
static bool next_header(header *out, const http_response *self, size_t *at) {
    if (*at >= self->headers.length)
        return false;
    out->name = ortet_text(self->headers.data + *at);
    out->value = ortet_text(out->name.data + out->name.length + 1);
    *at += out->name.length + out->value.length + 2;
    return true;
}

static bool is_word(ortet_span text, const char *lower) {
    return span_skip(&text, lower) && !text.length;
}

/* How many codings the headers of that name list, other than `plain`. */
static size_t count_codings(const http_response *self, const char *name, const char *plain) {
    size_t count = 0;
    header each;
    for (size_t at = 0; next_header(&each, self, &at);) {
        while (is_word(each.name, name) && each.value.length) {
            ortet_span coding = span_trim(span_take_until(&each.value, ","), " \t");
            (void)span_skip(&each.value, ",");
            count += coding.length && !is_word(coding, "identity") && !is_word(coding, plain);
        }
    }
    return count;
}

static size_t content_codings(const http_response *self) {
    return count_codings(self, "content-encoding", "none");
}

static bool read_status(denial *why, http_response *self, ortet_span line) {
    (void)span_take_until(&line, " ");
    line = span_trim(line, " \t");
    ortet_span digits = span_take_until(&line, " \t");
    if (digits.length != 3)
        return REFUSE(why, HTTP_FAILED, "the response has a malformed status line");
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] < (i ? '0' : '1') || digits.data[i] > '9')
            return REFUSE(why, HTTP_FAILED, "the response has a malformed status line");
        self->status = self->status * 10 + digits.data[i] - '0';
    }
    if (self->status == 101)
        return REFUSE(why, HTTP_FAILED, "the server switched to another protocol");
    line = span_trim(line, " \t");
    ortet__buffer_add(&self->reason, line.data, line.length);
    return true;
}

static bool end_head(denial *why, http_response *self) {
    if (self->status < 200) { /* An interim response: the real one follows. */
        self->status = 0;
        self->header_count = 0;
        ortet__buffer_cut(&self->reason, 0);
        ortet__buffer_cut(&self->headers, 0);
        return true;
    }
    self->head_done = true;
    /* With two layers, a few bytes can keep libcurl busy for hours and yield nothing to count. */
    if (content_codings(self) > 1 || count_codings(self, "transfer-encoding", "chunked"))
        return REFUSE(why, HTTP_FAILED,
                      "the response is compressed more than once, or by Transfer-Encoding");
    return true;
}

static bool read_header(denial *why, http_response *self, ortet_span line) {
    buffer *headers = &self->headers;
    if ((line.data[0] == ' ' || line.data[0] == '\t') && headers->length) {
        headers->data[headers->length - 1] = ' '; /* The last value goes on. */
    } else {
        ortet_span name = span_trim(span_take_until(&line, ":"), " \t");
        if (!span_skip(&line, ":") || !ortet__http_is_token(name))
            return true; /* Browsers pass over such a line too. */
        if (++self->header_count > HTTP_MAX_RESPONSE_HEADERS)
            return REFUSE(why, HTTP_FAILED, "the response has more than %d headers",
                          HTTP_MAX_RESPONSE_HEADERS);
        ortet__buffer_add(headers, name.data, name.length);
        buffer_add_u8(headers, 0);
    }
    line = span_trim(line, " \t");
    ortet__buffer_add(headers, line.data, line.length);
    buffer_add_u8(headers, 0);
    return true;
}

bool ortet__http_response_line(denial *why, http_response *self, const http_credentials *secrets,
                               ortet_span line) {
    self->head_bytes += line.length;
    if (self->head_bytes > HTTP_MAX_RESPONSE_HEADER_BYTES)
        return REFUSE(why, HTTP_FAILED, "the response's headers are larger than %d KiB",
                      HTTP_MAX_RESPONSE_HEADER_BYTES >> 10);
    if (self->head_done)
        return true;
    while (line.length &&
           (line.data[line.length - 1] == '\n' || line.data[line.length - 1] == '\r'))
        line.length--;
    if (memchr(line.data, 0, line.length) || memchr(line.data, '\r', line.length))
        return REFUSE(why, HTTP_FAILED, "a header of the response has a NUL or a bare CR");

    size_t start = self->headers.length;
    bool good = !self->status ? read_status(why, self, line)
                : line.length ? read_header(why, self, line)
                              : end_head(why, self);
    ortet__http_mask(secrets, &self->headers, start);
    if (self->head_done)
        ortet__http_mask(secrets, &self->reason, 0);
    return self->reason.failed || self->headers.failed ? refuse_for_memory(why) : good;
}

const char *ortet__http_response_location(const http_response *self) {
    int status = self->status;
    if (status != 301 && status != 302 && status != 303 && status != 307 && status != 308)
        return NULL;
    header each;
    for (size_t at = 0; next_header(&each, self, &at);)
        if (is_word(each.name, "location"))
            return each.value.data;
    return NULL;
}

/* ---- The answer. */

/* Text that is not UTF-8 is read as Latin-1. */
static void write_text(buffer *out, ortet_span text) {
    if (ortet__utf8_prefix(text, false) == text.length) {
        ortet__wire_span(out, ORTET_WIRE_STRING, text);
        return;
    }
    buffer wide = {0};
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte >= 0x80)
            buffer_add_u8(&wide, (uint8_t)(0xc0 | byte >> 6));
        buffer_add_u8(&wide, byte >= 0x80 ? byte & 0xbf : byte);
    }
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&wide));
    out->failed |= wide.failed;
    ortet__buffer_free(&wide);
}

static void write_header(buffer *out, header pair) {
    ortet__wire_head(out, ORTET_WIRE_LIST, 2);
    write_text(out, pair.name);
    write_text(out, pair.value);
}

static bool is_passed_on(ortet_span name, bool keeps_length) {
    return !is_word(name, "content-encoding") && !is_word(name, "transfer-encoding") &&
           !is_word(name, "trailer") && (keeps_length || !is_word(name, "content-length"));
}

static void write_headers(buffer *out, const http_response *self, const http_request *request) {
    /* Without a body, the server's length is that of the body that a GET would bring. */
    bool has_body = !request_is(request, "HEAD") && self->status != 204 && self->status != 304;
    bool keeps_length = !has_body && !content_codings(self);
    size_t count = has_body;
    header each;
    for (size_t at = 0; next_header(&each, self, &at);)
        count += is_passed_on(each.name, keeps_length);
    ortet__wire_head(out, ORTET_WIRE_LIST, count);
    for (size_t at = 0; next_header(&each, self, &at);)
        if (is_passed_on(each.name, keeps_length))
            write_header(out, each);
    if (has_body) {
        char length[24];
        (void)snprintf(length, sizeof length, "%zu", self->body.length);
        write_header(out, (header){ortet_text("Content-Length"), ortet_text(length)});
    }
}

void ortet__http_response_write(buffer *out, const http_response *self,
                                const http_request *request) {
    ortet__wire_head(out, ORTET_WIRE_MAP, 5);
    ortet__wire_string(out, "status");
    ortet__wire_int(out, self->status);
    ortet__wire_string(out, "reason");
    write_text(out, buffer_span(&self->reason));
    ortet__wire_string(out, "url");
    write_text(out, buffer_span(&request->url.text));
    ortet__wire_string(out, "headers");
    write_headers(out, self, request);
    ortet__wire_string(out, "body");
    ortet__wire_span(out, ORTET_WIRE_BYTES, buffer_span(&self->body));
}

void ortet__http_response_free(http_response *self) {
    ortet__buffer_free(&self->reason);
    ortet__buffer_free(&self->headers);
    ortet__buffer_free(&self->body);
    *self = (http_response){0};
}
