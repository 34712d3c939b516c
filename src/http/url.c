#include "http/url.h"

#include "base/text.h"

#define NO_MEMORY "the host is out of memory"
#define TOO_LONG "it is longer than 32 KiB"
#define NO_SCHEME "it does not start with http:// or https://"
#define UNRESERVED "-._~"

static uint16_t default_port(const http_url *self) {
    return self->secure ? 443 : 80;
}

static ortet_span path_of(const http_url *self) {
    return (ortet_span){self->text.data + self->path_start, self->path_end - self->path_start};
}

/* ---- Host and port. */

/* Resolvers read a name that ends so as an address: 127.1, 0x7f000001, 2130706433. */
static bool ends_in_number(const char *host) {
    const char *dot = strrchr(host, '.'), *label = dot ? dot + 1 : host;
    if (label[0] == '0' && label[1] == 'x')
        return !label[2 + strspn(label + 2, HEX_DIGITS)];
    return !label[strspn(label, "0123456789")];
}

static const char *read_host(http_url *out, ortet_span host, bool is_pattern) {
    if (host.length > 1 && host.data[host.length - 1] == '.' && host.data[host.length - 2] != '*')
        host.length--;
    if (!host.length)
        return "it has no host";
    if (ortet__address_parse(&out->address, host)) {
        address_text usual = ortet__address_text(out->address);
        memcpy(out->host, usual.text, strlen(usual.text) + 1);
        out->kind = HOST_ADDRESS;
        return NULL;
    }
    if (host.data[0] == '[')
        return "its host is not an IPv6 address";
    if (host.length > URL_MAX_HOST)
        return "its host is longer than 253 bytes";
    for (size_t i = 0; i < host.length; i++) {
        char letter = host.data[i];
        if (letter == '*' && is_pattern) {
            if (i > 0 || (host.length > 1 && host.data[1] != '.'))
                return "a host takes a wildcard only as * or *.example.com";
        } else if ((uint8_t)letter >= 0x80) {
            return "its host is not ASCII; write it in the xn-- form";
        } else if (!ascii_is_alnum_or(letter, "-_.")) {
            return "its host has a character that no host name has";
        } else if (letter == '.' && (i == 0 || i + 1 == host.length || host.data[i - 1] == '.')) {
            return "its host has an empty label";
        }
        out->host[i] = ascii_lower(letter);
    }
    if (ends_in_number(out->host))
        return "its host ends in a number, but is not four plain decimal numbers";
    if (strcmp(out->host, "localhost") == 0 || span_ends_with(ortet_text(out->host), ".localhost"))
        out->kind = HOST_LOCALHOST;
    return NULL;
}

static const char *read_port(http_url *out, ortet_span digits, bool is_pattern) {
    const char *wrong = "its port is not a number from 1 to 65535";
    if (!digits.length || (is_pattern && span_equals(digits, "*"))) {
        out->port = digits.length ? URL_ANY_PORT : default_port(out);
        return NULL;
    }
    unsigned port = 0;
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9')
            return wrong;
        port = port * 10 + (unsigned)(digits.data[i] - '0');
        if (port > UINT16_MAX)
            return wrong;
    }
    out->port = (uint16_t)port;
    return port ? NULL : wrong;
}

static const char *read_authority(http_url *out, ortet_span authority, bool is_pattern) {
    if (memchr(authority.data, '@', authority.length))
        return "it has a user name or password, which belong in a header";
    ortet_span rest = authority;
    if (span_skip(&rest, "["))
        (void)span_take_until(&rest, "]");
    (void)span_take_until(&rest, ":");
    const char *problem =
        read_host(out, (ortet_span){authority.data, authority.length - rest.length}, is_pattern);
    (void)span_skip(&rest, ":");
    return problem ? problem : read_port(out, rest, is_pattern);
}

/* ---- Path and query. */

/* Escapes of unreserved characters are undone, so that a segment has one spelling. */
static void add_segment(buffer *out, ortet_span segment) {
    while (segment.length) {
        int escaped = escaped_byte(segment.data, segment.length);
        if (escaped >= 0)
            ortet__add_escaped(out, (ortet_span){&(char){(char)escaped}, 1}, UNRESERVED);
        else
            ortet__add_escaped(out, (ortet_span){segment.data, 1}, UNRESERVED "!$&'()*+,;=:@[]");
        (void)span_take(&segment, escaped >= 0 ? 3 : 1);
    }
}

/* Adds the segments of `path`, which has lost its first slash, and resolves "." and "..". */
static void add_path(http_url *out, ortet_span path) {
    buffer *text = &out->text;
    for (bool more = true; more;) {
        size_t start = text->length;
        buffer_add_u8(text, '/');
        add_segment(text, span_take_until(&path, "/"));
        more = span_skip(&path, "/");
        if (text->failed)
            return;
        bool up = strcmp(text->data + start, "/..") == 0;
        if (!up && strcmp(text->data + start, "/.") != 0)
            continue;
        if (up && start > out->path_start)
            for (start--; text->data[start] != '/';)
                start--;
        ortet__buffer_cut(text, more ? start : start + 1);
    }
}

/* The path as the most careless server reads it: unescaped any number of times, with backslashes
 * for slashes, and with overlong UTF-8 taken for ASCII. */
static void add_careless_reading(buffer *out, ortet_span path) {
    char *to = ortet__buffer_extend(out, path.length);
    size_t length = 0;
    for (size_t i = 0; to && i < path.length; i++) {
        to[length++] = path.data[i];
        for (;;) {
            int byte = length >= 3 ? escaped_byte(to + length - 3, 3) : -1;
            if (byte >= 0) {
                length -= 2;
            } else if (length >= 2 && (to[length - 2] & 0xfe) == 0xc0 &&
                       (to[length - 1] & 0xc0) == 0x80) {
                byte = (to[length - 2] & 1) << 6 | (to[length - 1] & 0x3f);
                length--;
            } else {
                break;
            }
            to[length - 1] = (char)(byte == '\\' ? '/' : byte);
        }
    }
    ortet__buffer_cut(out, length);
}

/* Plain dot segments are gone by now, so any that is left was disguised: "..%2f", "..;". */
static bool hides_dot_segment(ortet_span path) {
    while (span_skip(&path, "/")) {
        ortet_span segment = span_take_until(&path, "/");
        ortet_span name = span_trim(span_take_until(&segment, ";?#"), " ");
        for (size_t i = 0; i < name.length; i++)
            if (ascii_is_control(name.data[i]))
                name.length = i;
        if (span_equals(name, ".") || span_equals(name, ".."))
            return true;
    }
    return false;
}

static const char *check_path(http_url *self) {
    buffer reading = {0};
    add_careless_reading(&reading, path_of(self));
    self->text.failed |= reading.failed;
    bool hides = hides_dot_segment(buffer_span(&reading));
    ortet__buffer_free(&reading);
    return hides ? "its path hides a . or .. segment" : NULL;
}

/* A query may be signed, so only what cannot be sent is changed. */
static void add_query(buffer *out, ortet_span query) {
    for (size_t i = 0; i < query.length; i++) {
        uint8_t byte = (uint8_t)query.data[i];
        if (byte >= 0x80 || strchr(" \"<>", byte))
            ortet__add_escaped(out, (ortet_span){query.data + i, 1}, "");
        else
            buffer_add_u8(out, byte);
    }
}

/* ---- Whole URLs. */

static const char *parse(http_url *out, ortet_span text, bool is_pattern) {
    if (text.length > URL_MAX_BYTES)
        return TOO_LONG;
    for (size_t i = 0; i < text.length; i++)
        if (ascii_is_control(text.data[i]))
            return "it has a control character";
    ortet_span front = span_take_until(&text, "?#"), query = span_take_until(&text, "#");
    if (memchr(front.data, '\\', front.length))
        return "it has a backslash";
    out->secure = span_skip(&front, "https://");
    if (!out->secure && !span_skip(&front, "http://"))
        return NO_SCHEME;
    if (is_pattern && (query.length || text.length))
        return "a pattern has no query or fragment, since those are not matched";
    const char *problem = read_authority(out, span_take_until(&front, "/"), is_pattern);
    if (problem)
        return problem;

    ortet__buffer_format(&out->text, "%s://%s", out->secure ? "https" : "http", out->host);
    if (out->port == URL_ANY_PORT)
        buffer_add_text(&out->text, ":*");
    else if (out->port != default_port(out))
        ortet__buffer_format(&out->text, ":%u", (unsigned)out->port);
    out->path_start = out->text.length;
    bool has_path = span_skip(&front, "/");
    add_path(out, is_pattern && !has_path ? ortet_text("*") : front);
    out->path_end = out->text.length;
    add_query(&out->text, query);
    if (!out->text.failed)
        problem = out->text.length > URL_MAX_BYTES ? TOO_LONG : check_path(out);
    return out->text.failed ? NO_MEMORY : problem;
}

/* How much of the base's text stands before a reference. */
static size_t inherited_length(const http_url *base, ortet_span reference) {
    if (!reference.length || reference.data[0] == '#')
        return base->text.length;
    if (reference.data[0] == '?')
        return base->path_end;
    if (span_skip(&reference, "//"))
        return strlen(base->secure ? "https:" : "http:");
    if (reference.data[0] == '/')
        return base->path_start;
    (void)span_take_until(&reference, ":/?#");
    if (span_skip(&reference, ":"))
        return 0;
    size_t length = base->path_end;
    while (base->text.data[length - 1] != '/')
        length--;
    return length;
}

const char *ortet__url_parse(http_url *out, ortet_span text, const http_url *base) {
    *out = (http_url){0};
    if (!base)
        return parse(out, text, false);
    buffer whole = {0};
    ortet__buffer_add(&whole, base->text.data, inherited_length(base, text));
    ortet__buffer_add(&whole, text.data, text.length);
    out->text.failed = whole.failed;
    const char *problem = whole.failed ? NO_MEMORY : parse(out, buffer_span(&whole), false);
    ortet__buffer_free(&whole);
    return problem;
}

const char *ortet__url_parse_pattern(http_url *out, ortet_span text) {
    *out = (http_url){0};
    if (memchr(text.data, ' ', text.length))
        return "it has a space";
    const char *problem = parse(out, text, true);
    if (problem)
        return problem;
    if (span_ends_with(ortet_text(out->text.data), "**"))
        ortet__buffer_cut(&out->text, --out->path_end);
    if (strstr(out->text.data, "**"))
        return "only a * at the end of a path matches across slashes";
    return NULL;
}

/* ---- Matching. */

static bool starts_with_hidden_slash(const char *text, size_t length) {
    int byte = escaped_byte(text, length);
    return byte == '/' || byte == '\\';
}

/* With `open_end` the pattern need only match the start of the segment. */
static bool segment_matches(ortet_span pattern, ortet_span segment, bool open_end) {
    /* Many servers merge slashes, and would see one segment fewer than the pattern has. */
    if (!segment.length && pattern.length)
        return false;
    size_t wanted = 0, at = 0, after_star = 0, star_end = 0;
    while (wanted < pattern.length || (at < segment.length && !open_end)) {
        if (wanted < pattern.length && pattern.data[wanted] == '*') {
            after_star = ++wanted;
            star_end = at;
        } else if (wanted < pattern.length && at < segment.length &&
                   pattern.data[wanted] == segment.data[at]) {
            wanted++;
            at++;
        } else if (after_star && star_end < segment.length && segment.data[star_end] != ';' &&
                   !starts_with_hidden_slash(segment.data + star_end, segment.length - star_end)) {
            /* A star stops where some servers end the segment. */
            star_end += segment.data[star_end] == '%' ? 3 : 1;
            at = star_end;
            wanted = after_star;
        } else {
            return false;
        }
    }
    return true;
}

static bool path_matches(ortet_span pattern, ortet_span path) {
    bool open_end = pattern.data[pattern.length - 1] == '*';
    pattern.length -= open_end;
    while (span_skip(&pattern, "/")) {
        if (!span_skip(&path, "/"))
            return false;
        ortet_span wanted = span_take_until(&pattern, "/");
        if (!segment_matches(wanted, span_take_until(&path, "/"), open_end && !pattern.length))
            return false;
    }
    return open_end || !path.length;
}

bool ortet__url_is_private(const http_url *self) {
    return self->kind == HOST_LOCALHOST ||
           (self->kind == HOST_ADDRESS && !ortet__address_is_public(self->address));
}

static bool host_matches(const http_url *pattern, const http_url *url) {
    if (pattern->host[0] != '*')
        return strcmp(pattern->host, url->host) == 0;
    if (!pattern->host[1])
        return !ortet__url_is_private(url);
    return url->kind == pattern->kind && span_ends_with(ortet_text(url->host), pattern->host + 1);
}

bool ortet__url_matches(const http_url *pattern, const http_url *url) {
    return pattern->secure == url->secure &&
           (pattern->port == URL_ANY_PORT || pattern->port == url->port) &&
           host_matches(pattern, url) && path_matches(path_of(pattern), path_of(url));
}

bool ortet__url_may_dial(const http_url *url, ip_address address) {
    if (url->kind == HOST_ADDRESS)
        return address.is_v6 == url->address.is_v6 &&
               memcmp(address.bytes, url->address.bytes, sizeof address.bytes) == 0;
    return url->kind == HOST_LOCALHOST ? ortet__address_is_loopback(address)
                                       : ortet__address_is_public(address);
}
