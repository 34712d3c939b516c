#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool continues(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

size_t ortet__utf8_step(ortet_span text, bool allow_surrogates) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t first = (uint8_t)text.data[0];
    if (first < 0x80)
        return 1;
    size_t length = 2 + (size_t)(first >= 0xe0) + (size_t)(first >= 0xf0);
    if (first < 0xc0 || first > 0xf4 || length > text.length)
        return 0;
    for (size_t i = 1; i < length; i++)
        if (!continues(text.data[i]))
            return 0;
    uint32_t code = utf8_code((ortet_span){text.data, length});
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < smallest[length] || code > 0x10ffff || (surrogate && !allow_surrogates))
        return 0;
    return length;
}

/* How many bytes from the start are ASCII, counted in whole blocks. */
static size_t ascii_blocks(ortet_span text) {
    uint64_t words[2];
    const size_t block = sizeof words;
    size_t at = 0;
    for (; text.length - at >= block; at += block) {
        memcpy(words, text.data + at, block);
        if ((words[0] | words[1]) & UINT64_C(0x8080808080808080))
            break;
    }
    return at;
}

size_t ortet__utf8_prefix(ortet_span text, bool allow_surrogates) {
    enum { BETWEEN_TRIES = 32 };
    size_t at = 0;
    while (at < text.length) {
        at += ascii_blocks((ortet_span){text.data + at, text.length - at});
        for (size_t end = at + BETWEEN_TRIES; at < end && at < text.length;) {
            ortet_span rest = {text.data + at, text.length - at};
            size_t step = (uint8_t)*rest.data < 0x80 ? 1 : ortet__utf8_step(rest, allow_surrogates);
            if (!step)
                return at;
            at += step;
        }
    }
    return at;
}

ortet_span ortet__utf8_cut(ortet_span text, size_t limit) {
    if (text.length <= limit)
        return text;
    for (int back = 0; back < 3 && limit > 0 && continues(text.data[limit]); back++)
        limit--;
    return (ortet_span){text.data, limit};
}

void ortet__add_repaired(buffer *out, ortet_span text) {
    size_t start = 0;
    for (size_t at = 0; at < text.length;) {
        size_t step = ortet__utf8_step((ortet_span){text.data + at, text.length - at}, true);
        if (step && text.data[at]) {
            at += step;
            continue;
        }
        ortet__buffer_add(out, text.data + start, at - start);
        buffer_add_text(out, "\xef\xbf\xbd");
        start = ++at;
    }
    if (start < text.length)
        ortet__buffer_add(out, text.data + start, text.length - start);
}

void ortet__add_base64(buffer *out, ortet_span data) {
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    char *to = ortet__buffer_extend(out, (data.length + 2) / 3 * 4);
    for (size_t at = 0; to && at < data.length; at += 3) {
        size_t left = data.length - at;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < left ? (uint8_t)data.data[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            *to++ = digits[i <= left ? group >> (18 - 6 * i) & 63 : 64];
    }
}

void ortet__add_escaped(buffer *out, ortet_span text, const char *kept) {
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        const char escape[] = {'%', ascii_upper(HEX_DIGITS[byte >> 4]),
                               ascii_upper(HEX_DIGITS[byte & 15])};
        bool is_kept = ascii_is_alnum_or(text.data[i], kept);
        ortet__buffer_add(out, is_kept ? text.data + i : escape, is_kept ? 1 : sizeof escape);
    }
}

void ortet__add_unescaped(buffer *out, ortet_span text, ortet_span kept) {
    for (size_t at = 0; at < text.length; at++) {
        int byte = escaped_byte(text.data + at, text.length - at);
        bool is_undone = byte >= 0 && !memchr(kept.data, byte, kept.length);
        buffer_add_u8(out, is_undone ? (uint8_t)byte : (uint8_t)text.data[at]);
        at += is_undone ? 2 : 0;
    }
}

static void add_character(buffer *out, unsigned long code) {
    unsigned extra = (unsigned)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_add_u8(out, (uint8_t)(extra ? 0xff80U >> extra | code >> 6 * extra : code));
    while (extra--)
        buffer_add_u8(out, (uint8_t)(0x80 | (code >> 6 * extra & 0x3f)));
}

/* Takes what follows an ampersand and gives its character. If that is no reference, it takes
 * nothing and gives the ampersand. */
static unsigned long take_reference(ortet_span *rest) {
    static const char *const entities[] = {"&amp;", "<lt;", ">gt;", "\"quot;", "'apos;"};
    for (size_t i = 0; i < COUNT_OF(entities); i++)
        if (span_skip(rest, entities[i] + 1))
            return (uint8_t)entities[i][0];
    ortet_span after = *rest;
    if (!span_skip(&after, "#"))
        return '&';
    int radix = span_skip(&after, "x") ? 16 : 10;
    unsigned long code = strtoul(span_take_until(&after, ";&").data, NULL, radix);
    if (!code || code > 0x10ffff || !span_skip(&after, ";"))
        return '&';
    *rest = after;
    return code;
}

void ortet__add_markup_text(buffer *out, ortet_span text) {
    while (text.length) {
        buffer_add_span(out, span_take_until(&text, "&"));
        if (span_skip(&text, "&"))
            add_character(out, take_reference(&text));
    }
}

ortet_span ortet__without_bom(ortet_span text) {
    if (text.length >= 3 && !memcmp(text.data, "\xef\xbb\xbf", 3))
        return (ortet_span){text.data + 3, text.length - 3};
    return text;
}

size_text ortet__size_text(uint64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; unit < 3 && bytes && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    size_text result;
    (void)snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", bytes, units[unit]);
    return result;
}

int ortet__compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void ortet__add_latin1(buffer *out, ortet_span bytes) {
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        if (byte >= 0x80)
            buffer_add_u8(out, (uint8_t)(0xc0 | byte >> 6));
        buffer_add_u8(out, byte >= 0x80 ? byte & 0xbf : byte);
    }
}

void ortet__write_hex(char *to, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[2 * i] = HEX_DIGITS[bytes[i] >> 4];
        to[2 * i + 1] = HEX_DIGITS[bytes[i] & 15];
    }
}
