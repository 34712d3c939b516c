/* UTF-8, and small pieces of wording. */
#ifndef ORTET_BASE_TEXT_H
#define ORTET_BASE_TEXT_H

#include "base/buffer.h"

#define HEX_DIGITS "0123456789abcdef"

/* -1 if `digit` is none. */
static inline int hex_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* The C library's own forms of these follow the host's locale. */
static inline char ascii_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

static inline char ascii_upper(char letter) {
    return (char)(letter >= 'a' && letter <= 'z' ? letter - ('a' - 'A') : letter);
}

static inline bool ascii_is_alnum_or(char letter, const char *others) {
    char lower = ascii_lower(letter);
    return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') ||
           (letter && strchr(others, letter));
}

static inline bool ascii_is_control(char letter) {
    return (uint8_t)letter < ' ' || letter == 0x7f;
}

/* Whether each byte is a letter, a digit or one of `others`. That holds of an empty text. */
static inline bool span_is_alnum_or(ortet_span text, const char *others) {
    for (size_t i = 0; i < text.length; i++)
        if (!ascii_is_alnum_or(text.data[i], others))
            return false;
    return true;
}

static inline bool span_is_among(ortet_span text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_equals(text, words[i]))
            return true;
    return false;
}

static inline ortet_span span_take(ortet_span *rest, size_t length) {
    ortet_span taken = {rest->data, length};
    *rest = (ortet_span){rest->data + length, rest->length - length};
    return taken;
}

/* Takes a line, and gives it without its newline. */
static inline ortet_span span_take_line(ortet_span *rest) {
    const char *end = memchr(rest->data, '\n', rest->length);
    ortet_span line = span_take(rest, end ? (size_t)(end - rest->data) : rest->length);
    (void)span_take(rest, end != NULL);
    return line;
}

/* Takes what comes before the first of `stops`, which stays in `rest`. */
static inline ortet_span span_take_until(ortet_span *rest, const char *stops) {
    size_t length = 0;
    while (length < rest->length && !(rest->data[length] && strchr(stops, rest->data[length])))
        length++;
    return span_take(rest, length);
}

/* Takes `prefix`, which is in lower case, if `rest` starts with it in either case. */
static inline bool span_skip(ortet_span *rest, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++)
        if (length == rest->length || ascii_lower(rest->data[length]) != prefix[length])
            return false;
    (void)span_take(rest, length);
    return true;
}

/* Whether `text` is `lower` in either case. */
static inline bool span_is_word(ortet_span text, const char *lower) {
    return span_skip(&text, lower) && !text.length;
}

/* Whether `text` ends with `end` in either case. */
static inline bool span_ends_with(ortet_span text, const char *end) {
    size_t length = strlen(end);
    for (size_t i = 0; i < length && length <= text.length; i++)
        if (ascii_lower(text.data[text.length - length + i]) != ascii_lower(end[i]))
            return false;
    return length <= text.length;
}

/* Drops `end`, if `text` ends with just those bytes. */
static inline bool span_drop_end(ortet_span *text, const char *end) {
    size_t length = strlen(end);
    bool has_it =
        text->length >= length && !memcmp(text->data + text->length - length, end, length);
    text->length -= has_it ? length : 0;
    return has_it;
}

static inline bool span_holds(ortet_span text, const char *part) {
    return memmem(text.data, text.length, part, strlen(part));
}

static inline void span_skip_any(ortet_span *rest, const char *bytes) {
    while (rest->length && rest->data[0] && strchr(bytes, rest->data[0]))
        (void)span_take(rest, 1);
}

static inline ortet_span span_trim(ortet_span text, const char *blanks) {
    span_skip_any(&text, blanks);
    while (text.length && text.data[text.length - 1] && strchr(blanks, text.data[text.length - 1]))
        text.length--;
    return text;
}

static inline bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* What follows the last slash. */
static inline ortet_span base_name(ortet_span path) {
    const char *slash = memrchr(path.data, '/', path.length);
    return slash ? (ortet_span){slash + 1, (size_t)(path.data + path.length - slash) - 1} : path;
}

/* What precedes it; empty if there is none. */
static inline ortet_span folder_name(ortet_span path) {
    size_t length = path.length - base_name(path).length;
    return (ortet_span){path.data, length - (length > 0)};
}

/* The byte that "%XX" at the start of `text` stands for, or -1. */
static inline int escaped_byte(const char *text, size_t length) {
    if (length < 3 || text[0] != '%' || hex_value(text[1]) < 0 || hex_value(text[2]) < 0)
        return -1;
    return hex_value(text[1]) * 16 + hex_value(text[2]);
}

/* Adds `text` with "%XX" for each byte that is no letter, no digit and not in `kept`. */
void ortet__add_escaped(buffer *out, ortet_span text, const char *kept);

/* Adds `text` with each "%XX" undone, but for those of the bytes in `kept`. */
void ortet__add_unescaped(buffer *out, ortet_span text, ortet_span kept);

/* Adds text of XML or HTML with numeric references and XML's five entities undone. `text` lies in
 * a document that a NUL ends. */
void ortet__add_markup_text(buffer *out, ortet_span text);

/* Two digits for each byte, and no NUL. */
void ortet__write_hex(char *to, const uint8_t *bytes, size_t count);

/* The length of the character that starts `text`, or 0 if it is malformed. */
size_t ortet__utf8_step(ortet_span text, bool allow_surrogates);

/* The code point of a well-formed character of several bytes. */
static inline uint32_t utf8_code(ortet_span character) {
    uint32_t code = (uint8_t)character.data[0] & 0x7fU >> character.length;
    for (size_t i = 1; i < character.length; i++)
        code = code << 6 | ((uint8_t)character.data[i] & 0x3fU);
    return code;
}

/* How many bytes from the start are well formed. */
size_t ortet__utf8_prefix(ortet_span text, bool allow_surrogates);

/* The longest start of `text` within `limit` bytes that splits no character. */
ortet_span ortet__utf8_cut(ortet_span text, size_t limit);

/* Adds `text` with U+FFFD for each NUL and each byte that is no UTF-8. */
void ortet__add_repaired(buffer *out, ortet_span text);

/* Adds each byte as the character of that number. */
void ortet__add_latin1(buffer *out, ortet_span bytes);

void ortet__add_base64(buffer *out, ortet_span data);

ortet_span ortet__without_bom(ortet_span text);

/* For qsort over an array of C strings. */
int ortet__compare_strings(const void *a, const void *b);

typedef struct size_text {
    char text[32];
} size_text;

/* "64 MiB", or bytes where no unit is exact. */
size_text ortet__size_text(uint64_t bytes);

#endif
