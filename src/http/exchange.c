#include "http/exchange.h"

#include <llhttp.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "base/word_list.h"
#include "http/private.h"

/* ---- The request. */

static void write_request(buffer *out, const http_request *request) {
    const http_url *url = &request->url;
    const char *authority = url->text.data + strlen("http://");
    const char *path = url->text.data + url->path_start;
    buffer lines = {0};
    ortet__http_request_lines(&lines, request);
    ortet__buffer_format(out, "%s %s HTTP/1.1\r\n", request->method.text, path);
    bool names_host = false;
    EACH_WORD (line, &lines) {
        ortet_span value = ortet_text(line), name = span_take_until(&value, ":;");
        names_host |= span_is_word(name, "host");
        if (!span_is_word(name, "expect") && !span_is_word(name, "connection"))
            ortet__buffer_format(out, "%.*s:%s\r\n", (int)name.length, name.data, value.data + 1);
    }
    out->failed |= FREE_BUFFERS(&lines);
    if (!names_host)
        ortet__buffer_format(out, "Host: %.*s\r\n", (int)(path - authority), authority);
    if (ortet__http_request_has_body(request))
        ortet__buffer_format(out, "Content-Length: %zu\r\n", request->body.length);
    buffer_add_text(out, "Connection: close\r\n\r\n");
    ortet__buffer_add(out, request->body.data, request->body.length);
}

bool ortet__exchange_request(denial *why, buffer *out, exchange_target *where,
                             const ortet_value *message) {
    http_request request;
    const http_url *url = &request.url;
    bool is_good = ortet__http_request_read(why, &request, &ortet__local_access, message);
    if (is_good && (url->secure || url->kind == HOST_NAME))
        is_good = REJECT(why, HTTP_DENIED,
                         "a server in the sandbox has a URL that starts with "
                         "http://localhost or http://127.0.0.1");
    if (is_good) {
        *where = (exchange_target){url->kind == HOST_LOCALHOST, url->address, url->port};
        write_request(out, &request);
    }
    url_free(&request.url);
    return is_good;
}

/* ---- The response. llhttp finds its end and undoes its framing; response.c does the rest. */

typedef struct reading {
    denial why;
    http_request request;
    http_response *response; /* NULL while only the end is sought */
    uint64_t room;
    bool is_whole;
    const char *chunk_end; /* just past the data of the last chunk that has all come */
} reading;

static int on_head(llhttp_t *parser) {
    const reading *self = parser->data;
    return request_is(&self->request, "HEAD"); /* 1 says that no body follows */
}

static bool refuse_size(reading *self) {
    return REJECT(&self->why, HTTP_FAILED, "the response is larger than %s",
                  ortet__size_text(self->room).text);
}

static int on_body(llhttp_t *parser, const char *data, size_t length) {
    reading *self = parser->data;
    http_response *response = self->response;
    if ((parser->flags & F_CHUNKED) && !parser->content_length)
        self->chunk_end = data + length;
    if (!response ||
        (length <= time_until(self->room, response->received) &&
         ortet__http_response_body(&self->why, response, &self->request, (ortet_span){data, length},
                                   self->room - response->unpacked)))
        return 0;
    if (!self->why.type)
        (void)refuse_size(self);
    return -1;
}

static int on_end(llhttp_t *parser) {
    reading *self = parser->data;
    self->is_whole = parser->status_code >= 200 || parser->status_code == 101;
    return self->is_whole ? HPE_PAUSED : 0;
}

/* As curl and Python do, this takes lines that end in a bare LF, and odd bytes in headers. It
 * begins at `start`, which is 0 or the end of a chunk's data. */
static void parse(reading *self, ortet_span received, size_t start, bool has_ended) {
    static const char first_chunk[] = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx";
    static const llhttp_settings_t settings = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_end};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    llhttp_set_lenient_optional_cr_before_lf(&parser, true);
    llhttp_set_lenient_headers(&parser, true);
    llhttp_set_lenient_spaces_after_chunk_size(&parser, true);
    parser.data = self;
    self->is_whole = false;
    if (start)
        (void)llhttp_execute(&parser, first_chunk, strlen(first_chunk));
    self->chunk_end = received.data + start;
    llhttp_errno_t outcome =
        llhttp_execute(&parser, received.data + start, received.length - start);
    if (!outcome && has_ended)
        (void)llhttp_finish(&parser);
    if (self->is_whole || self->why.type)
        return;
    if (outcome)
        DENY(&self->why, HTTP_FAILED, "the response is not well-formed HTTP/1: %s",
             llhttp_get_error_reason(&parser));
    else if (has_ended)
        DENY(&self->why, HTTP_FAILED, "the server closed the connection %s",
             received.length ? "in the middle of its response" : "without a response");
    else if (received.length > self->room + HTTP_MAX_RESPONSE_HEADER_BYTES)
        (void)refuse_size(self);
}

static bool read_response(reading *self, ortet_span received, bool has_ended) {
    ortet_span rest = received;
    while (rest.length && !self->response->head_done) {
        ortet_span line = span_take_until(&rest, "\n");
        line.length += span_skip(&rest, "\n");
        if (!ortet__http_response_line(&self->why, self->response, &self->request, line))
            return false;
    }
    if (!self->response->head_done)
        return REJECT(&self->why, HTTP_FAILED, "the response's headers have no end");
    parse(self, received, 0, has_ended);
    while (!self->why.type &&
           !ortet__http_response_settle(&self->why, self->response, &self->request)) {
    }
    return !self->why.type;
}

static void write_answer(buffer *out, reading *self) {
    const char *location =
        self->request.follows ? ortet__http_response_location(self->response) : NULL;
    if (location && !ortet__http_request_redirect(&self->why, &self->request,
                                                  self->response->status, ortet_text(location)))
        return;
    ortet__wire_head(out, ORTET_WIRE_MAP, 1);
    ortet__wire_string(out, location ? "next" : "value");
    if (location)
        ortet__http_request_write(out, &self->request);
    else
        ortet__http_response_write(out, self->response, &self->request);
}

bool ortet__exchange_answer(buffer *out, const ortet_value *message, ortet_span received,
                            uint32_t *parsed, bool has_ended, uint64_t room) {
    reading self = {.room = min_u64(room, ortet__http_limits(&ortet__local_access).response_bytes)};
    http_response response = {0};
    if (ortet__http_request_read(&self.why, &self.request, &ortet__local_access, message))
        parse(&self, received, request_is(&self.request, "HEAD") ? 0 : *parsed, has_ended);
    bool is_over = self.is_whole || self.why.type;
    *parsed = is_over ? 0 : (uint32_t)(self.chunk_end - received.data);
    self.response = &response;
    if (self.is_whole && read_response(&self, received, has_ended))
        write_answer(out, &self);
    if (self.why.type)
        ortet__exchange_failure(out, &self.why);
    ortet__http_response_free(&response);
    url_free(&self.request.url);
    return is_over;
}

void ortet__exchange_failure(buffer *out, denial *why) {
    ortet__wire_head(out, ORTET_WIRE_MAP, 1);
    ortet__wire_string(out, "error");
    ortet__wire_head(out, ORTET_WIRE_MAP, 2);
    ortet__wire_string(out, "type");
    ortet__wire_string(out, why->type);
    ortet__wire_string(out, "message");
    ortet__wire_repaired(out, buffer_span(&why->message));
    out->failed |= FREE_BUFFERS(&why->message);
}
