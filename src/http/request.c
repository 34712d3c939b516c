/* A guest's request: checking it, changing it at a redirect, and the headers that go out. */
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"
#include "http/private.h"

enum { MAX_QUOTED = 200 };

typedef enum header_role {
    ORDINARY,
    HOSTS_OWN,    /* libraries send it routinely, so it is dropped without a word */
    FORBIDDEN,    /* would change the framing, the protocol or the path that the server sees */
    NAMES_METHOD, /* many servers take it in place of the method */
    CREDENTIAL,
    ABOUT_BODY,
    RESHAPES /* could cut up or recode an echoed secret, so that masking misses it */
} header_role;

static const struct {
    const char *name;
    header_role role;
} special_headers[] = {
    {"host", HOSTS_OWN},
    {"content-length", HOSTS_OWN},
    {"connection", HOSTS_OWN},
    {"keep-alive", HOSTS_OWN},
    {"accept-encoding", HOSTS_OWN},
    {"te", HOSTS_OWN},
    {"expect", HOSTS_OWN},
    {"proxy-connection", HOSTS_OWN},
    {"proxy-authorization", HOSTS_OWN},
    {"transfer-encoding", FORBIDDEN},
    {"trailer", FORBIDDEN},
    {"upgrade", FORBIDDEN},
    {"http2-settings", FORBIDDEN},
    {"x-original-url", FORBIDDEN},
    {"x-rewrite-url", FORBIDDEN},
    {"x-http-method-override", NAMES_METHOD},
    {"x-http-method", NAMES_METHOD},
    {"x-method-override", NAMES_METHOD},
    {"authorization", CREDENTIAL},
    {"cookie", CREDENTIAL},
    {"cookie2", CREDENTIAL},
    {"x-api-key", CREDENTIAL},
    {"api-key", CREDENTIAL},
    {"x-auth-token", CREDENTIAL},
    {"content-type", ABOUT_BODY},
    {"content-encoding", ABOUT_BODY},
    {"content-language", ABOUT_BODY},
    {"content-location", ABOUT_BODY},
    {"range", RESHAPES},
    {"if-range", RESHAPES},
    {"request-range", RESHAPES},
    {"accept-charset", RESHAPES},
};

/* ---- Words of the protocol. */

bool ortet__http_is_token(ortet_span text) {
    return text.length > 0 && span_is_alnum_or(text, "!#$%&'*+-.^_`|~");
}

bool ortet__http_is_header_value(ortet_span text) {
    for (size_t i = 0; i < text.length; i++)
        if (ascii_is_control(text.data[i]) && text.data[i] != '\t')
            return false;
    return true;
}

bool ortet__http_method_parse(http_method *out, ortet_span text) {
    *out = (http_method){0};
    if (!text.length || text.length > HTTP_MAX_METHOD)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_alnum_or(text.data[i], "-_"))
            return false;
        out->text[i] = ascii_upper(text.data[i]);
    }
    return true;
}

static char folded(char letter) {
    return (char)(letter == '_' ? '-' : ascii_lower(letter));
}

bool ortet__http_same_name(ortet_span name, const char *other) {
    for (size_t i = 0; i < name.length; i++)
        if (!other[i] || folded(name.data[i]) != folded(other[i]))
            return false;
    return !other[name.length];
}

static header_role role_of(ortet_span name) {
    for (size_t i = 0; i < COUNT_OF(special_headers); i++)
        if (ortet__http_same_name(name, special_headers[i].name))
            return special_headers[i].role;
    return ORDINARY;
}

bool ortet__http_is_reserved(ortet_span name) {
    header_role role = role_of(name);
    return role == HOSTS_OWN || role == FORBIDDEN;
}

/* Adds the start of hostile text to a message, in quotes. */
static void add_quoted(buffer *out, ortet_span text) {
    ortet__json_string(out, ortet__utf8_cut(text, MAX_QUOTED));
    buffer_add_text(out, text.length > MAX_QUOTED ? "..." : "");
}

/* ---- Checking. */

static size_t header_count(const http_request *self) {
    return self->headers ? self->headers->length : 0;
}

static ortet_span header_name(const http_request *self, size_t index) {
    return value_span(&self->headers->as.items[index].as.items[0]);
}

static const ortet_value *header_value(const http_request *self, size_t index) {
    return &self->headers->as.items[index].as.items[1];
}

static bool refuse_text(denial *why, const char *what, ortet_span text, const char *problem) {
    DENY(why, HTTP_DENIED, "the %s ", what);
    add_quoted(&why->message, text);
    return REJECT(why, HTTP_DENIED, " is refused: %s", problem);
}

static bool is_text(const ortet_value *value) {
    return value->type == ORTET_STRING || value->type == ORTET_BYTES;
}

static bool check_headers(denial *why, const http_request *self) {
    if (header_count(self) > HTTP_MAX_REQUEST_HEADERS)
        return REJECT(why, HTTP_DENIED, "the request has %zu headers, and may have %d",
                      header_count(self), HTTP_MAX_REQUEST_HEADERS);
    size_t bytes = 0;
    for (size_t i = 0; i < header_count(self); i++) {
        const ortet_value *pair = &self->headers->as.items[i];
        if (pair->type != ORTET_LIST || pair->length != 2 || !is_text(&pair->as.items[0]) ||
            !is_text(&pair->as.items[1]))
            return REJECT(why, "TypeError", "a header must be a name and a value, both strings");
        ortet_span name = header_name(self, i), value = value_span(header_value(self, i));
        bytes += name.length + value.length;
        if (bytes > HTTP_MAX_REQUEST_HEADER_BYTES)
            return REJECT(why, HTTP_DENIED, "the request's headers are larger than %d KiB",
                          HTTP_MAX_REQUEST_HEADER_BYTES >> 10);
        if (!ortet__http_is_token(name))
            return refuse_text(why, "header", name, "that is not a header's name");
        if (!ortet__http_is_header_value(value))
            return refuse_text(why, "header", name,
                               "its value has a line break or another control character");
        if (role_of(name) == FORBIDDEN)
            return refuse_text(why, "header", name,
                               "the host decides how a request is framed and where it goes");
    }
    return true;
}

static bool only_reads(const http_request *self) {
    return ortet__http_request_is_safe(self) && !request_is(self, "OPTIONS") && !self->body.length;
}

/* What must hold anew at every hop. */
static bool check_hop(denial *why, http_request *self) {
    const http_access *access = self->access;
    self->pass = only_reads(self) ? ortet__registry_pass(access, &self->url) : (registry_pass){0};
    if (self->pass.is_unknown)
        return refuse_for_memory(why);
    if (self->pass.from) {
        http_access narrowed = {.rules = access->narrowings, .rule_count = access->narrowing_count};
        return !narrowed.rule_count ||
               ortet__http_permits(why, &narrowed, self->method.text, &self->url);
    }
    if (!ortet__http_permits(why, access, self->method.text, &self->url)) {
        buffer_add_text(&why->message, access->registries ? ". With GET and HEAD alone, " : "");
        ortet__registries_describe(&why->message, access->registries);
        return false;
    }
    for (size_t i = 0; i < header_count(self); i++) {
        ortet_span name = header_name(self, i);
        if (role_of(name) != NAMES_METHOD)
            continue;
        http_method method;
        if (!ortet__http_method_parse(&method, span_trim(value_span(header_value(self, i)), " \t")))
            return refuse_text(why, "header", name, "its value is not a method");
        if (!ortet__http_permits(why, self->access, method.text, &self->url))
            return REJECT(why, HTTP_DENIED, " (%.*s names that method)", (int)name.length,
                          name.data);
    }
    return true;
}

static bool read_url(denial *why, http_url *out, ortet_span text, const http_url *base) {
    const char *problem = ortet__url_parse(out, text, base);
    if (out->text.failed)
        return refuse_for_memory(why);
    return !problem || refuse_text(why, "URL", text, problem);
}

/* False if the key holds anything but `type` or none. */
static bool read_optional(const ortet_value **out, const ortet_value *message, const char *key,
                          ortet_type type) {
    const ortet_value *found = ortet_value_get(message, key);
    *out = found && found->type == type ? found : NULL;
    return *out || !found || found->type == ORTET_NONE;
}

static const char *const form_names[] = {[FORM_PLAIN] = "plain",
                                         [FORM_DECODED] = "decoded",
                                         [FORM_CHECKED] = "checked",
                                         [FORM_RAW] = "raw"};

static bool read_form(body_form *out, const ortet_value *message) {
    const ortet_value *given;
    if (!read_optional(&given, message, "content", ORTET_STRING))
        return false;
    for (*out = FORM_PLAIN; given && !span_equals(value_span(given), form_names[*out]); ++*out)
        if (*out == FORM_RAW)
            return false;
    return true;
}

static unsigned count_redirects(const ortet_value *given, unsigned usual) {
    return given ? (unsigned)min_u64((uint64_t)given->as.integer, HTTP_MAX_REDIRECTS) : usual;
}

bool ortet__http_request_read(denial *why, http_request *out, const http_access *access,
                              const ortet_value *message) {
    *out = (http_request){.access = access, .limits = ortet__http_limits(access)};
    const ortet_value *body, *redirect;
    if (!value_field(message, "method", ORTET_STRING) ||
        !value_field(message, "url", ORTET_STRING) ||
        !read_optional(&out->headers, message, "headers", ORTET_LIST) ||
        !read_optional(&body, message, "body", ORTET_BYTES) ||
        !read_optional(&redirect, message, "redirect", ORTET_BOOL))
        return REJECT(why, "TypeError",
                      "a request has a method and a url (strings), and may have headers (a list), "
                      "a body (bytes) and redirect (a boolean)");
    if (!read_form(&out->form, message))
        return REJECT(why, "TypeError", "a request's content is plain, decoded, checked or raw");
    out->body = body ? value_span(body) : ortet_text("");
    out->follows = !redirect || redirect->as.boolean;
    out->most_redirects =
        count_redirects(value_field(message, "max_redirects", ORTET_INT), HTTP_MAX_REDIRECTS);
    out->redirects = count_redirects(value_field(message, "redirects", ORTET_INT), 0);
    if (!ortet__http_method_parse(&out->method, value_text(message, "method")))
        return refuse_text(why, "method", value_text(message, "method"),
                           "that is not a method's name");
    if (!read_url(why, &out->url, value_text(message, "url"), NULL) || !check_headers(why, out) ||
        !check_hop(why, out))
        return false;
    if (out->body.length > out->limits.request_bytes)
        return REJECT(why, HTTP_DENIED,
                      "the request's body has %zu bytes, and http.max_request_bytes allows %s",
                      out->body.length, ortet__size_text(out->limits.request_bytes).text);
    if (out->body.length && request_is(out, "HEAD"))
        return REJECT(why, HTTP_DENIED, "a HEAD request cannot have a body");
    return true;
}

bool ortet__http_check(denial *why, const http_access *access, const ortet_value *request) {
    http_request checked;
    bool allowed = ortet__http_request_read(why, &checked, access, request);
    url_free(&checked.url);
    return allowed;
}

bool ortet__http_request_redirect(denial *why, http_request *self, int status,
                                  ortet_span location) {
    if (++self->redirects > self->most_redirects)
        return REJECT(why, HTTP_FAILED, "more than %u redirects, the last from %.*s",
                      self->most_redirects, MAX_QUOTED, self->url.text.data);
    if (status == 303 ? !request_is(self, "HEAD") : status < 303 && request_is(self, "POST")) {
        self->method = (http_method){"GET"};
        self->body = ortet_text("");
        self->lost_body = true;
    }
    http_url previous = self->url;
    bool allowed = read_url(why, &self->url, location, &previous) && check_hop(why, self);
    self->left_origin |= !url_same_origin(&previous, &self->url);
    if (!allowed)
        ortet__buffer_format(&why->message, " (after a redirect from %.*s)", MAX_QUOTED,
                             previous.text.data);
    url_free(&previous);
    return allowed;
}

/* ---- What goes out. */

static bool method_expects_body(const http_request *self) {
    return request_is(self, "POST") || request_is(self, "PUT") || request_is(self, "PATCH");
}

bool ortet__http_request_has_body(const http_request *self) {
    return self->body.length || method_expects_body(self);
}

bool ortet__http_request_is_safe(const http_request *self) {
    for (size_t i = 0; i < header_count(self); i++)
        if (role_of(header_name(self, i)) == NAMES_METHOD)
            return false;
    return request_is(self, "GET") || request_is(self, "HEAD") || request_is(self, "OPTIONS");
}

body_form ortet__http_request_form(const http_request *self) {
    bool has_secret = ortet__http_has_secret(request_credentials(self), &self->url, NULL);
    return has_secret || self->pass.from ? FORM_PLAIN : self->form;
}

static bool is_sent(const http_request *self, ortet_span name) {
    const http_credentials *secrets = request_credentials(self);
    header_role role = role_of(name);
    if (span_is_word(name, "accept-encoding"))
        return ortet__http_request_form(self) != FORM_PLAIN;
    if (span_is_word(name, "host"))
        return self->access == &ortet__local_access && !self->left_origin;
    return role != HOSTS_OWN && !(role == CREDENTIAL && self->left_origin) &&
           !(role == ABOUT_BODY && self->lost_body) &&
           !ortet__http_has_secret(secrets, &self->url, role == RESHAPES ? NULL : &name);
}

static bool sends(const http_request *self, const char *name) {
    for (size_t i = 0; i < header_count(self); i++)
        if (span_is_word(header_name(self, i), name))
            return is_sent(self, header_name(self, i));
    return false;
}

/* What the host invites for a body that it decodes, unless the guest has chosen; or NULL. */
static const char *encoding_line(const http_request *self) {
    body_form form = ortet__http_request_form(self);
    if ((form != FORM_PLAIN && form != FORM_DECODED) || sends(self, "accept-encoding"))
        return NULL;
    /* A range or a length would be that of the compressed form, which the guest never sees. */
    return sends(self, "range") || request_is(self, "HEAD")
               ? "Accept-Encoding: identity"
               : "Accept-Encoding: " HTTP_KNOWN_CODINGS;
}

/* Python and JavaScript both hold a header's bytes as the characters up to U+00FF. A string with
 * any other goes out as UTF-8. */
static void add_header_value(buffer *out, ortet_span text, bool is_string) {
    bool is_latin1 = is_string;
    for (size_t i = 0; i < text.length; i++)
        is_latin1 &= (uint8_t)text.data[i] <= 0xc3;
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (is_latin1 && byte >= 0xc2 && i + 1 < text.length)
            byte = (uint8_t)(byte << 6 | (text.data[++i] & 0x3f));
        buffer_add_u8(out, byte);
    }
}

/* A server that leaves a body unread takes it for the next request, which nothing has checked. */
static bool body_could_pass_for_request(const http_request *self) {
    return self->body.length && (!method_expects_body(self) || span_holds(self->body, "HTTP/"));
}

void ortet__http_request_lines(buffer *lines, const http_request *self) {
    for (size_t i = 0; i < header_count(self); i++) {
        ortet_span name = header_name(self, i);
        if (!is_sent(self, name))
            continue;
        const ortet_value *value = header_value(self, i);
        ortet_span text = span_trim(value_span(value), " \t");
        /* To libcurl "Name;" is an empty header, and "Name:" is none. */
        ortet__buffer_add(lines, name.data, name.length);
        buffer_add_text(lines, text.length ? ": " : ";");
        add_header_value(lines, text, value->type == ORTET_STRING);
        buffer_add_u8(lines, 0);
    }
    ortet__http_add_secrets(lines, request_credentials(self), &self->url);
    const char *encodings = encoding_line(self);
    if (encodings)
        buffer_add_word(lines, encodings);
    if (body_could_pass_for_request(self))
        buffer_add_word(lines, "Connection: close");
    buffer_add_word(lines, "Expect:");
}

void ortet__http_request_write(buffer *out, const http_request *self) {
    const char *const fields[] = {"kind",    "http",
                                  "method",  self->method.text,
                                  "url",     self->url.text.data,
                                  "content", form_names[self->form]};
    bool has_limit = self->most_redirects < HTTP_MAX_REDIRECTS;
    ortet__wire_head(out, ORTET_WIRE_MAP, COUNT_OF(fields) / 2 + 3 + has_limit);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        ortet__wire_string(out, fields[i]);
    ortet__wire_string(out, "redirects");
    ortet__wire_int(out, self->redirects);
    if (has_limit) {
        ortet__wire_string(out, "max_redirects");
        ortet__wire_int(out, self->most_redirects);
    }
    ortet__wire_string(out, "body");
    ortet__wire_span(out, ORTET_WIRE_BYTES, self->body);
    size_t count = 0;
    for (size_t i = 0; i < header_count(self); i++)
        count += is_sent(self, header_name(self, i));
    ortet__wire_string(out, "headers");
    ortet__wire_head(out, ORTET_WIRE_LIST, count);
    for (size_t i = 0; i < header_count(self); i++)
        if (is_sent(self, header_name(self, i)))
            out->failed |= ortet__wire_value(out, &self->headers->as.items[i], "header", NULL) != 0;
}
