/* A server's response, which is hostile: reading it, and writing the guest's answer. */
#include <stdio.h>

#include "base/text.h"
#include "base/value.h"
#include "http/private.h"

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

/* Counts the codings that the headers of that name list, other than `plain`, and keeps the first
 * HTTP_MAX_CODINGS. */
static size_t list_codings(http_coding *out, const http_response *self, const char *name,
                           const char *plain) {
    size_t count = 0;
    header each;
    for (size_t at = 0; next_header(&each, self, &at);) {
        while (span_is_word(each.name, name) && each.value.length) {
            ortet_span coding = span_trim(span_take_until(&each.value, ","), " \t");
            (void)span_skip(&each.value, ",");
            if (!coding.length || span_is_word(coding, "identity") || span_is_word(coding, plain))
                continue;
            if (count < HTTP_MAX_CODINGS)
                out[count] = ortet__http_coding(coding);
            count++;
        }
    }
    return count;
}

static bool read_status(denial *why, http_response *self, ortet_span line) {
    (void)span_take_until(&line, " ");
    line = span_trim(line, " \t");
    ortet_span digits = span_take_until(&line, " \t");
    if (digits.length != 3)
        return REJECT(why, HTTP_FAILED, "the response has a malformed status line");
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] < (i ? '0' : '1') || digits.data[i] > '9')
            return REJECT(why, HTTP_FAILED, "the response has a malformed status line");
        self->status = self->status * 10 + digits.data[i] - '0';
    }
    if (self->status == 101)
        return REJECT(why, HTTP_FAILED, "the server switched to another protocol");
    line = span_trim(line, " \t");
    ortet__buffer_add(&self->reason, line.data, line.length);
    return true;
}

static bool is_followed(const http_response *self, const http_request *request) {
    return request->follows && ortet__http_response_location(self);
}

static bool end_head(denial *why, http_response *self, const http_request *request) {
    if (self->status < 200) { /* An interim response: the real one follows. */
        self->status = 0;
        self->header_count = 0;
        ortet__buffer_cut(&self->reason, 0);
        ortet__buffer_cut(&self->headers, 0);
        return true;
    }
    self->head_done = true;
    if (list_codings(self->codings, self, "transfer-encoding", "chunked"))
        return REJECT(why, HTTP_FAILED, "the response is compressed by Transfer-Encoding");
    self->coding_count = list_codings(self->codings, self, "content-encoding", "none");
    self->is_opaque = self->coding_count > HTTP_MAX_CODINGS;
    for (size_t i = 0; !self->is_opaque && i < self->coding_count; i++)
        self->is_opaque = self->codings[i] == CODING_UNKNOWN;
    self->form = ortet__http_request_form(request);
    /* No one reads the body of a redirect that the host follows, and a range of a stream is cut
     * because the guest asked for that. */
    if (self->is_opaque || is_followed(self, request) ||
        (self->form == FORM_CHECKED && self->status == 206))
        self->form = FORM_RAW;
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
            return REJECT(why, HTTP_FAILED, "the response has more than %d headers",
                          HTTP_MAX_RESPONSE_HEADERS);
        buffer_add_terminated(headers, name);
    }
    line = span_trim(line, " \t");
    buffer_add_terminated(headers, line);
    return true;
}

static bool refuse_short_secret(denial *why) {
    return REJECT(
        why, HTTP_FAILED,
        "the response holds the value of one of the host's secrets for this origin, which "
        "is too short to be told from ordinary data; the host should use a longer one, or "
        "leave a header that is no secret to the guest");
}

bool ortet__http_response_line(denial *why, http_response *self, const http_request *request,
                               ortet_span line) {
    self->head_bytes += line.length;
    if (self->head_bytes > HTTP_MAX_RESPONSE_HEADER_BYTES)
        return REJECT(why, HTTP_FAILED, "the response's headers are larger than %d KiB",
                      HTTP_MAX_RESPONSE_HEADER_BYTES >> 10);
    if (self->head_done)
        return true;
    while (line.length &&
           (line.data[line.length - 1] == '\n' || line.data[line.length - 1] == '\r'))
        line.length--;
    if (memchr(line.data, 0, line.length) || memchr(line.data, '\r', line.length))
        return REJECT(why, HTTP_FAILED, "a header of the response has a NUL or a bare CR");

    size_t start = self->headers.length;
    bool good = !self->status ? read_status(why, self, line)
                : line.length ? read_header(why, self, line)
                              : end_head(why, self, request);
    if (self->reason.failed || self->headers.failed)
        return refuse_for_memory(why);
    const http_credentials *secrets = request_credentials(request);
    bool is_clear =
        ortet__http_mask(secrets, &request->url, &self->headers, start) &&
        (!self->head_done || ortet__http_mask(secrets, &request->url, &self->reason, 0));
    return good && (is_clear || refuse_short_secret(why));
}

const char *ortet__http_response_header(const http_response *self, const char *name) {
    header each;
    for (size_t at = 0; next_header(&each, self, &at);)
        if (span_is_word(each.name, name))
            return each.value.data;
    return NULL;
}

const char *ortet__http_response_location(const http_response *self) {
    int status = self->status;
    if (status != 301 && status != 302 && status != 303 && status != 307 && status != 308)
        return NULL;
    return ortet__http_response_header(self, "location");
}

/* ---- The body. */

static bool is_decoded(const http_response *self) {
    return self->coding_count && (self->form == FORM_PLAIN || self->form == FORM_DECODED);
}

static void drop_decoder(http_response *self) {
    ortet__http_decoder_free(self->decoder);
    self->decoder = NULL;
}

static bool unpack(denial *why, http_response *self, ortet_span data, size_t room) {
    if (!self->decoder &&
        !(self->decoder = ortet__http_decoder_new(self->codings, self->coding_count)))
        return refuse_for_memory(why);
    size_t left = room;
    decode_result result =
        ortet__http_decode(is_decoded(self) ? &self->body : NULL, self->decoder, data, &left);
    self->unpacked += room - left;
    if (result == DECODE_NO_MEMORY)
        return refuse_for_memory(why);
    if (result != DECODE_DAMAGED)
        return result == DECODE_OK;
    if (is_decoded(self))
        return REJECT(why, HTTP_FAILED,
                      "the response's body is damaged, or is not what its Content-Encoding says");
    /* The guest's library has an error of its own for this. */
    self->form = FORM_RAW;
    drop_decoder(self);
    return true;
}

bool ortet__http_response_body(denial *why, http_response *self, const http_request *request,
                               ortet_span data, size_t room) {
    if (!self->head_done)
        return REJECT(why, HTTP_FAILED, "the response is not HTTP/1");
    if (self->is_opaque && !is_followed(self, request) &&
        ortet__http_has_secret(request_credentials(request), &request->url, NULL))
        return REJECT(why, HTTP_FAILED,
                      "the response could hide a secret, since its Content-Encoding is none that "
                      "the host can undo (" HTTP_KNOWN_CODINGS ")");
    self->received += data.length;
    if (!is_decoded(self))
        ortet__buffer_add(&self->body, data.data, data.length);
    if (self->body.failed)
        return refuse_for_memory(why);
    return !data.length || !self->coding_count || self->form == FORM_RAW ||
           unpack(why, self, data, room);
}

bool ortet__http_response_settle(denial *why, http_response *self, const http_request *request) {
    if (self->decoder && !ortet__http_decoder_is_whole(self->decoder))
        DENY(why, HTTP_FAILED, "the response's compressed body is cut short");
    drop_decoder(self);
    if (!why->type && !ortet__http_mask_some(request_credentials(request), &request->url,
                                             &self->body, &self->masked))
        return false;
    if (self->masked.met_short)
        (void)refuse_short_secret(why);
    return true;
}

/* ---- The answer. */

static void write_latin1(buffer *out, ortet_span text) {
    buffer wide = {0};
    ortet__add_latin1(&wide, text);
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&wide));
    out->failed |= FREE_BUFFERS(&wide);
}

static void write_text(buffer *out, ortet_span text) {
    if (ortet__utf8_prefix(text, false) == text.length)
        ortet__wire_span(out, ORTET_WIRE_STRING, text);
    else
        write_latin1(out, text);
}

/* A guest that asks for what the server sent gets a character for each byte of a value. */
static void write_header(buffer *out, header pair, const http_request *request) {
    ortet__wire_head(out, ORTET_WIRE_LIST, 2);
    write_text(out, pair.name);
    (request->form == FORM_PLAIN ? write_text : write_latin1)(out, pair.value);
}

static bool is_passed_on(const http_response *self, ortet_span name, bool has_body) {
    bool is_plain = self->form == FORM_PLAIN;
    /* Without a body, the server's length is that of the body that a GET would bring. */
    if (span_is_word(name, "content-length"))
        return !has_body && !(is_plain && self->coding_count);
    if (span_is_word(name, "content-encoding"))
        return !is_plain;
    return !span_is_word(name, "transfer-encoding") && !span_is_word(name, "trailer");
}

static void write_headers(buffer *out, const http_response *self, const http_request *request) {
    bool has_body = !request_is(request, "HEAD") && self->status != 204 && self->status != 304;
    size_t count = has_body;
    header each;
    for (size_t at = 0; next_header(&each, self, &at);)
        count += is_passed_on(self, each.name, has_body);
    ortet__wire_head(out, ORTET_WIRE_LIST, count);
    for (size_t at = 0; next_header(&each, self, &at);)
        if (is_passed_on(self, each.name, has_body))
            write_header(out, each, request);
    if (has_body) {
        char length[24];
        (void)snprintf(length, sizeof length, "%zu",
                       self->form == FORM_PLAIN ? self->body.length : self->received);
        write_header(out, (header){ortet_text("Content-Length"), ortet_text(length)}, request);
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
    FREE_BUFFERS(&self->reason, &self->headers, &self->body);
    drop_decoder(self);
    *self = (http_response){0};
}
