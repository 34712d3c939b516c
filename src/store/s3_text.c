#include "store/s3_text.h"

#include "base/text.h"
#include "http/url.h"

/* An odd segment gets this after it, and one that looks marked gets another. */
#define MARK "~ortet"
#define SEPARATORS "/\\"
#define UNRESERVED "-._~"

enum { MOST_WORD_BYTES = 64 };

static bool needs_mark(ortet_span segment) {
    while (span_drop_end(&segment, MARK)) {
    }
    return !segment.length || span_equals(segment, ".") || span_equals(segment, "..");
}

static bool is_odd(ortet_span segment) {
    return needs_mark(segment) && !span_drop_end(&segment, MARK);
}

/* Takes the next segment and the separator after it. False once there is none. */
static bool next_segment(ortet_span *segment, ortet_span *separator, ortet_span *rest) {
    if (!rest->data)
        return false;
    *segment = span_take_until(rest, SEPARATORS);
    *separator = (ortet_span){rest->data, rest->length > 0};
    *rest = rest->length ? (ortet_span){rest->data + 1, rest->length - 1} : (ortet_span){0};
    return true;
}

s3_oddness ortet__s3_oddness(ortet_span key) {
    bool has_odd = false, has_other = memchr(key.data, '\\', key.length);
    for (ortet_span segment, separator; next_segment(&segment, &separator, &key);) {
        has_odd |= is_odd(segment);
        has_other |= is_odd(segment) && segment.length;
    }
    return !has_odd ? S3_PLAIN : has_other ? S3_ODD_OTHERWISE : S3_ODD_SLASHES;
}

void ortet__s3_marked_name(buffer *out, ortet_span key) {
    for (ortet_span segment, separator; next_segment(&segment, &separator, &key);) {
        ortet__buffer_add(out, segment.data, segment.length);
        buffer_add_text(out, needs_mark(segment) ? MARK : "");
        ortet__buffer_add(out, separator.data, separator.length);
    }
}

void ortet__s3_key_of(buffer *out, ortet_span name) {
    bool is_ours = ortet__s3_oddness(name) == S3_PLAIN;
    for (ortet_span segment, separator; next_segment(&segment, &separator, &name);) {
        size_t mark = is_ours && needs_mark(segment) ? sizeof MARK - 1 : 0;
        ortet__buffer_add(out, segment.data, segment.length - mark);
        ortet__buffer_add(out, separator.data, separator.length);
    }
}

ortet_span ortet__s3_safe_start(ortet_span key) {
    for (ortet_span segment, separator, rest = key; next_segment(&segment, &separator, &rest);)
        if (needs_mark(segment))
            return (ortet_span){key.data, (size_t)(separator.data - key.data)};
    return key;
}

void ortet__s3_object_target(buffer *out, ortet_span path, ortet_span name) {
    buffer_add_text(out, "/");
    ortet__add_escaped(out, path, UNRESERVED "/");
    ortet__add_escaped(out, name, UNRESERVED "/");
}

static ortet_span prefix_of(const s3_listing *listing) {
    return (ortet_span){listing->path.data + listing->bucket_length,
                        listing->path.length - listing->bucket_length};
}

void ortet__s3_list_target(buffer *out, const s3_listing *listing, ortet_span token) {
    ortet_span bucket = span_trim((ortet_span){listing->path.data, listing->bucket_length}, "/");
    ortet__s3_object_target(out, bucket, ortet_text(""));
    buffer_add_text(out, "?");
    if (token.length) {
        buffer_add_text(out, "continuation-token=");
        ortet__add_escaped(out, token, UNRESERVED);
        buffer_add_text(out, "&");
    }
    ortet__buffer_format(out, "encoding-type=url&list-type=2&max-keys=%u", listing->page_size);
    if (listing->start.length || prefix_of(listing).length) {
        buffer_add_text(out, "&prefix=");
        ortet__add_escaped(out, prefix_of(listing), UNRESERVED);
        ortet__add_escaped(out, listing->start, UNRESERVED);
    }
}

/* ---- Where a bucket is. */

static bool is_fit_name(ortet_span name) {
    for (size_t i = 0; i < name.length; i++)
        if (!ascii_is_alnum_or(name.data[i], "-._"))
            return false;
    return !needs_mark(name);
}

bool ortet__s3_is_region(ortet_span text) {
    return text.length <= MOST_WORD_BYTES && is_fit_name(text) &&
           !memchr(text.data, '.', text.length);
}

static bool has_s3_below(ortet_span origin) {
    return span_holds(origin, ".s3.") || span_holds(origin, ".s3-");
}

/* For a host of AWS's S3, the label before "amazonaws.com"; else an empty span. */
static ortet_span aws_label(ortet_span origin) {
    bool is_s3 = has_s3_below(origin) || span_holds(origin, "/s3.") || span_holds(origin, "/s3-");
    (void)span_drop_end(&origin, ".cn");
    if (!is_s3 || !span_drop_end(&origin, ".amazonaws.com"))
        return ortet_text("");
    ortet_span label = {origin.data + origin.length, 0};
    while (!strchr("./", label.data[-1]))
        label = (ortet_span){label.data - 1, label.length + 1};
    return label;
}

ortet_span ortet__s3_region_of(ortet_span origin) {
    ortet_span label = aws_label(origin);
    (void)span_skip(&label, "s3-");
    size_t dashes = 0;
    for (size_t i = 0; i < label.length; i++)
        dashes += label.data[i] == '-';
    return dashes >= 2 ? label : ortet_text("");
}

void ortet__s3_origin_in(buffer *out, ortet_span origin, ortet_span region) {
    ortet_span label = aws_label(origin);
    bool is_global = span_equals(label, "s3");
    if (!is_global && !ortet__s3_region_of(origin).length) {
        ortet__buffer_add(out, origin.data, origin.length);
        return;
    }
    const char *tail = label.data + label.length;
    ortet__buffer_add(out, origin.data, (size_t)(label.data - origin.data));
    buffer_add_text(out, is_global || span_skip(&label, "s3-") ? "s3." : "");
    ortet__buffer_add(out, region.data, region.length);
    ortet__buffer_add(out, tail, (size_t)(origin.data + origin.length - tail));
}

static void add_path(buffer *out, ortet_span part) {
    part = span_trim(part, "/");
    ortet__add_unescaped(out, part, ortet_text(""));
    buffer_add_text(out, part.length ? "/" : "");
}

/* The bucket of an s3:// URL follows the path of its endpoint. */
static const char *read_place(s3_place *out, const http_url *parsed) {
    const char *text = parsed->text.data;
    if (parsed->path_end < parsed->text.length)
        return "it has a query";
    ortet_span origin = {text, parsed->path_start};
    ortet_span path = {text + parsed->path_start, parsed->path_end - parsed->path_start};
    ortet__buffer_add(&out->origin, origin.data, origin.length);
    size_t slashes = 0;
    for (size_t i = 0; i < out->endpoint.length; i++)
        slashes += out->endpoint.data[i] == '/';
    for (; slashes > strlen("//"); slashes--) {
        path = span_trim(path, "/");
        add_path(&out->path, span_take_until(&path, "/"));
    }
    ortet_span rest = span_trim(path, "/"), bucket = span_take_until(&rest, "/");
    ortet_span label = aws_label(origin);
    bool fits_host = !out->endpoint.length && has_s3_below(origin);
    if (fits_host && (!is_fit_name(bucket) || (label.length && !span_equals(label, "vpce")))) {
        add_path(&out->path, path);
        return NULL;
    }
    add_path(&out->path, bucket);
    out->bucket_length = out->path.length;
    out->may_be_by_host = fits_host;
    add_path(&out->path, rest);
    return is_fit_name(bucket) ? NULL : "it names no bucket";
}

static void find_endpoint(buffer *out, ortet_span given, ortet_span region) {
    given = span_trim(given, "/ \t\r\n");
    if (given.length)
        ortet__buffer_add(out, given.data, given.length);
    else
        ortet__buffer_format(out, "https://s3.%.*s.amazonaws.com%s", (int)region.length,
                             region.data, strncmp(region.data, "cn-", 3) ? "" : ".cn");
}

ortet_status ortet__s3_place(s3_place *out, const char *url, ortet_span endpoint, ortet_span region,
                             ortet_error *err) {
    *out = (s3_place){0};
    if (!ortet__s3_is_region(region))
        return FAIL(err, ORTET_INVALID, "\"%.64s\" cannot be a region", region.data);
    buffer expanded = {0};
    ortet_span text = ortet_text(url);
    if (span_skip(&text, "s3://")) {
        find_endpoint(&out->endpoint, endpoint, region);
        ortet__buffer_format(&expanded, "%s/", buffer_span(&out->endpoint).data);
        ortet__add_escaped(&expanded, text, UNRESERVED "/");
        text = buffer_span(&expanded);
    }
    http_url parsed;
    const char *problem = ortet__url_parse(&parsed, text, NULL);
    bool failed = out->endpoint.failed || expanded.failed || parsed.text.failed;
    if (!problem && !failed)
        problem = read_place(out, &parsed);
    url_free(&parsed);
    ortet__buffer_free(&expanded);
    if (failed || out->origin.failed || out->path.failed)
        return FAIL_NOMEM(err);
    /* The URL is not shown, since it may hold a password. */
    return problem ? FAIL(err, ORTET_INVALID,
                          "the S3 store's URL is refused: %s; it should look like "
                          "https://HOST/BUCKET/PREFIX or s3://BUCKET/PREFIX",
                          problem)
                   : ORTET_OK;
}

void ortet__s3_place_free(s3_place *self) {
    FREE_BUFFERS(&self->origin, &self->path, &self->endpoint);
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

bool ortet__s3_is_list(ortet_span page) {
    return element(page, "</ListBucketResult").data;
}

/* Takes the next object's entry. False if there is none. */
static bool next_entry(ortet_span *out, ortet_span *rest) {
    const char *start = next_element(rest, "<Contents>").data;
    if (!start || !next_element(rest, "</Contents>").data)
        return false;
    *out = (ortet_span){start, (size_t)(rest->data - start)};
    return true;
}

static bool marks_folder(ortet_span name, ortet_span entry) {
    ortet_span size = element(entry, "<Size>");
    return name.data[name.length - 1] == '/' && (!size.length || span_equals(size, "0"));
}

/* In a form's escapes, a plus is a space. */
static void add_form_value(buffer *out, buffer *text) {
    for (size_t i = 0; i < text->length; i++)
        if (text->data[i] == '+')
            text->data[i] = ' ';
    ortet__add_unescaped(out, buffer_span(text), ortet_text(""));
}

ortet_status ortet__s3_read_page(buffer *names, buffer *token, const s3_listing *listing,
                                 ortet_span page, ortet_error *err) {
    bool is_escaped = span_equals(element(page, "<EncodingType>"), "url");
    ortet_span prefix = prefix_of(listing);
    buffer text = {0}, plain = {0}, next = {0};
    for (ortet_span rest = page, entry; next_entry(&entry, &rest);) {
        ortet__buffer_cut(&text, 0);
        ortet__buffer_cut(&plain, 0);
        ortet__add_markup_text(&text, element(entry, "<Key>"));
        if (is_escaped)
            add_form_value(&plain, &text);
        ortet_span name = buffer_span(is_escaped ? &plain : &text);
        if (name.length > prefix.length && !memcmp(name.data, prefix.data, prefix.length) &&
            strlen(name.data) == name.length && !marks_folder(name, entry))
            buffer_add_word(names, name.data + prefix.length);
    }
    bool goes_on = span_equals(element(page, "<IsTruncated>"), "true");
    if (goes_on)
        ortet__add_markup_text(&next, element(page, "<NextContinuationToken>"));
    ortet_status status = ORTET_OK;
    if (FREE_BUFFERS(&text, &plain) || next.failed || names->failed)
        status = FAIL_NOMEM(err);
    else if (goes_on &&
             (!next.length || !ortet__span_compare(buffer_span(&next), buffer_span(token))))
        status = FAIL(err, ORTET_STORE_ERROR, "S3 cut a list short, and gave no way to go on");
    ortet__buffer_free(token);
    *token = next;
    return status;
}

ortet_span ortet__s3_error_word(ortet_span body, const char *tag) {
    ortet_span word = element(body, tag);
    return word.length <= MOST_WORD_BYTES && is_fit_name(word) ? word : ortet_text("");
}
