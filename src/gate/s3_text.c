#include "gate/s3_text.h"

#include <stdlib.h>

#include "base/text.h"
#include "gate/url.h"

/* Many servers and proxies read a key as a path, so that "granted/../other" would reach "other".
 * A segment that is empty, "." or ".." therefore gets this mark, and one that looks marked gets
 * another. */
#define MARK "~ortet"
#define SEPARATORS "/\\"

static bool is_marked(ortet_span segment) {
    size_t length = sizeof MARK - 1;
    return segment.length >= length &&
           !memcmp(segment.data + segment.length - length, MARK, length);
}

static bool needs_mark(ortet_span segment) {
    while (is_marked(segment))
        segment.length -= sizeof MARK - 1;
    return !segment.length || span_equals(segment, ".") || span_equals(segment, "..");
}

static void add_escaped(buffer *out, ortet_span text, const char *kept) {
    for (size_t i = 0; i < text.length; i++)
        if (ascii_is_alnum_or(text.data[i], kept))
            buffer_add_u8(out, (uint8_t)text.data[i]);
        else
            ortet__buffer_format(out, "%%%02X", (uint8_t)text.data[i]);
}

static void add_unescaped(buffer *out, ortet_span text, bool plus_is_space) {
    for (size_t i = 0; i < text.length; i++) {
        int byte = plus_is_space && text.data[i] == '+' ? ' ' : text.data[i];
        if (byte == '%' && i + 2 < text.length && hex_value(text.data[i + 1]) >= 0 &&
            hex_value(text.data[i + 2]) >= 0) {
            byte = hex_value(text.data[i + 1]) * 16 + hex_value(text.data[i + 2]);
            i += 2;
        }
        buffer_add_u8(out, (uint8_t)byte);
    }
}

/* The last segment of a prefix may go on, and so stays as it is. */
static void add_name(buffer *out, const s3_place *place, const char *key, bool is_prefix) {
    const char *kept = is_prefix ? "-._~" : "-._~/";
    add_escaped(out, buffer_span(&place->prefix), kept);
    for (;; key++) {
        ortet_span segment = {key, strcspn(key, SEPARATORS)};
        key += segment.length;
        add_escaped(out, segment, kept);
        if ((*key || !is_prefix) && needs_mark(segment))
            buffer_add_text(out, MARK);
        if (!*key)
            return;
        add_escaped(out, (ortet_span){key, 1}, kept);
    }
}

/* False for an object that no key names, such as the marker of a folder. */
static bool add_key(buffer *out, const s3_place *place, ortet_span name) {
    ortet_span prefix = buffer_span(&place->prefix);
    if (name.length < prefix.length || memcmp(name.data, prefix.data, prefix.length) != 0)
        return false;
    for (ortet_span rest = {name.data + prefix.length, name.length - prefix.length};;) {
        ortet_span segment = span_take_until(&rest, SEPARATORS);
        if (needs_mark(segment) && !is_marked(segment))
            return false;
        ortet__buffer_add(out, segment.data,
                          segment.length - (needs_mark(segment) ? sizeof MARK - 1 : 0));
        if (!rest.length)
            return true;
        ortet__buffer_add(out, rest.data, 1);
        rest = (ortet_span){rest.data + 1, rest.length - 1};
    }
}

void ortet__s3_object_url(buffer *out, const s3_place *place, const char *key) {
    ortet__buffer_format(out, "%s/", place->bucket.data);
    add_name(out, place, key, false);
}

void ortet__s3_list_url(buffer *out, const s3_place *place, const char *prefix, ortet_span token,
                        uint32_t page_size) {
    bool has_path = strchr(strstr(place->bucket.data, "://") + 3, '/');
    ortet__buffer_format(out, "%s%s?", place->bucket.data, has_path ? "" : "/");
    if (token.length) {
        buffer_add_text(out, "continuation-token=");
        add_escaped(out, token, "-._~");
        buffer_add_text(out, "&");
    }
    ortet__buffer_format(out, "encoding-type=url&list-type=2&max-keys=%u", page_size);
    if (*prefix || place->prefix.length) {
        buffer_add_text(out, "&prefix=");
        add_name(out, place, prefix, true);
    }
}

/* ---- Where a bucket is. */

static bool is_fit_name(ortet_span name) {
    for (size_t i = 0; i < name.length; i++)
        if (!ascii_is_alnum_or(name.data[i], "-._"))
            return false;
    return !needs_mark(name);
}

/* The region in a name such as BUCKET.s3.eu-west-1.amazonaws.com. */
static void find_region(buffer *out, const char *host) {
    const char *end = strstr(host, ".amazonaws.com"), *start = end;
    while (end && start > host && start[-1] != '.')
        start--;
    ortet_span label = {start, (size_t)(end - start)};
    (void)span_skip(&label, "s3-");
    if (label.length && memchr(label.data, '-', label.length))
        ortet__buffer_add(out, label.data, label.length);
}

static const char *read_place(s3_place *out, const http_url *parsed) {
    const char *text = parsed->text.data;
    if (parsed->path_end < parsed->text.length)
        return "it has a query";
    ortet_span path = {text + parsed->path_start, parsed->path_end - parsed->path_start};
    path = span_trim(path, "/");
    ortet__buffer_add(&out->bucket, text, parsed->path_start);
    if (!strstr(parsed->host, ".s3.") && !strstr(parsed->host, ".s3-")) {
        ortet_span bucket = span_take_until(&path, "/");
        if (!is_fit_name(bucket))
            return "it names no bucket";
        ortet__buffer_format(&out->bucket, "/%.*s", (int)bucket.length, bucket.data);
    }
    path = span_trim(path, "/");
    add_unescaped(&out->prefix, path, false);
    buffer_add_text(&out->prefix, path.length ? "/" : "");
    find_region(&out->region, parsed->host);
    return NULL;
}

static void expand_s3_url(buffer *out, ortet_span rest, const char *endpoint, const char *region) {
    ortet_span server = span_trim(ortet_text(endpoint), "/");
    if (server.length)
        ortet__buffer_format(out, "%.*s/", (int)server.length, server.data);
    else
        ortet__buffer_format(out, "https://s3.%s.amazonaws.com/", region);
    add_escaped(out, rest, "-._~/");
}

ortet_status ortet__s3_place(s3_place *out, const char *url, const char *endpoint,
                             const char *region, ortet_error *err) {
    *out = (s3_place){0};
    if (!is_fit_name(ortet_text(region)))
        return FAIL(err, ORTET_INVALID, "\"%.64s\" cannot be a region", region);
    buffer expanded = {0};
    ortet_span text = ortet_text(url);
    if (span_skip(&text, "s3://")) {
        expand_s3_url(&expanded, text, endpoint, region);
        text = buffer_span(&expanded);
    }
    http_url parsed;
    const char *problem = ortet__url_parse(&parsed, text, NULL);
    bool failed = expanded.failed || parsed.text.failed;
    if (!problem && !failed)
        problem = read_place(out, &parsed);
    url_free(&parsed);
    ortet__buffer_free(&expanded);
    if (failed || out->bucket.failed || out->prefix.failed || out->region.failed)
        return FAIL_NOMEM(err);
    /* The URL is not shown, since it may hold a password. */
    return problem ? FAIL(err, ORTET_INVALID,
                          "the S3 store's URL is refused: %s; it should look like "
                          "https://HOST/BUCKET/PREFIX or s3://BUCKET/PREFIX",
                          problem)
                   : ORTET_OK;
}

void ortet__s3_place_free(s3_place *self) {
    ortet__buffer_free(&self->bucket);
    ortet__buffer_free(&self->prefix);
    ortet__buffer_free(&self->region);
}

/* ---- Answers. Their XML has no attributes or nesting in the elements that are read. */

/* The text after the next `tag`, up to the tag after it; with no data if there is none. */
static ortet_span next_element(ortet_span *rest, const char *tag) {
    const char *found = memmem(rest->data, rest->length, tag, strlen(tag));
    if (!found)
        return (ortet_span){0};
    found += strlen(tag);
    *rest = (ortet_span){found, rest->length - (size_t)(found - rest->data)};
    return span_take_until(rest, "<");
}

static ortet_span element(ortet_span document, const char *tag) {
    return next_element(&document, tag);
}

static void add_character(buffer *out, unsigned long code) {
    unsigned extra = (unsigned)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_add_u8(out, (uint8_t)(extra ? 0xff80U >> extra | code >> 6 * extra : code));
    while (extra--)
        buffer_add_u8(out, (uint8_t)(0x80 | (code >> 6 * extra & 0x3f)));
}

/* `text` lies in a document that ends with a NUL. */
static void add_xml_text(buffer *out, ortet_span text) {
    static const char *const entities[] = {"&amp;", "<lt;", ">gt;", "\"quot;", "'apos;"};
    while (text.length) {
        ortet_span plain = span_take_until(&text, "&");
        ortet__buffer_add(out, plain.data, plain.length);
        if (!span_skip(&text, "&"))
            return;
        for (size_t i = 0; i < COUNT_OF(entities); i++)
            if (span_skip(&text, entities[i] + 1)) {
                buffer_add_u8(out, (uint8_t)entities[i][0]);
                break;
            }
        if (text.data[-1] == '&' && span_skip(&text, "#")) {
            int base = span_skip(&text, "x") ? 16 : 10;
            add_character(out, strtoul(span_take_until(&text, ";").data, NULL, base));
            (void)span_skip(&text, ";");
        }
    }
}

void ortet__s3_read_page(store_request *request, buffer *token, const s3_place *place,
                         ortet_span page) {
    bool is_escaped = span_equals(element(page, "<EncodingType>"), "url");
    buffer text = {0}, name = {0}, key = {0}, next = {0};
    for (ortet_span rest = page, found; (found = next_element(&rest, "<Key>")).data;) {
        ortet__buffer_cut(&text, 0);
        ortet__buffer_cut(&name, 0);
        ortet__buffer_cut(&key, 0);
        add_xml_text(&text, found);
        if (is_escaped)
            add_unescaped(&name, buffer_span(&text), true);
        if (add_key(&key, place, buffer_span(is_escaped ? &name : &text)))
            (void)ortet__store_answer_key(request, buffer_span(&key));
    }
    bool goes_on = span_equals(element(page, "<IsTruncated>"), "true");
    if (goes_on)
        add_xml_text(&next, element(page, "<NextContinuationToken>"));
    if (text.failed || name.failed || key.failed || next.failed)
        (void)FAIL_NOMEM(&request->failure);
    else if (!element(page, "</ListBucketResult").data)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "S3 did not answer with a list of keys");
    else if (goes_on &&
             (!next.length || !ortet__span_compare(buffer_span(&next), buffer_span(token))))
        (void)FAIL(&request->failure, ORTET_STORE_ERROR,
                   "S3 cut a list short, and gave no way to go on");
    buffer *owned[] = {&text, &name, &key, token};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        ortet__buffer_free(owned[i]);
    *token = next;
}

ortet_span ortet__s3_error_code(ortet_span body) {
    ortet_span code = element(body, "<Code>");
    return code.length <= 64 && is_fit_name(code) ? code : ortet_text("");
}
