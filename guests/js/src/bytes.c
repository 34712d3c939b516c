/* Text codecs and searches over a Uint8Array. */
#include "guest.h"

#define REPLACEMENT 0xfffd

const char *to_valid_utf8(JSContext *ctx, size_t *length, JSValueConst string) {
    const char *text = JS_ToCStringLen(ctx, length, string);
    if (!text)
        return NULL;
    /* Text that is not all ASCII is a copy of our own, and both forms take three bytes. */
    char *end = (char *)text + *length;
    for (char *at = (char *)text; (at = memchr(at, 0xed, (size_t)(end - at))) != NULL; at += 3)
        if ((uint8_t)at[1] >= 0xa0)
            memcpy(at, (const uint8_t[]){0xef, 0xbf, 0xbd}, 3);
    return text;
}

NATIVE(encode_utf8) {
    size_t length;
    const char *text = to_valid_utf8(ctx, &length, argv[0]);
    JSValue bytes = text ? JS_NewUint8ArrayCopy(ctx, (const uint8_t *)text, length) : JS_EXCEPTION;
    JS_FreeCString(ctx, text);
    return bytes;
}

/* Reads one character as the Encoding standard does: a bad sequence gives -1, and ends before the
 * first byte that cannot continue it. */
static int32_t next_character(const uint8_t **at, const uint8_t *end) {
    int32_t lead = *(*at)++;
    if (lead < 0x80)
        return lead;
    if (lead < 0xc2 || lead > 0xf4)
        return -1;
    int missing = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    int lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    int32_t character = lead & (0x3f >> missing);
    for (; missing > 0; missing--, lowest = 0x80, highest = 0xbf) {
        if (*at == end || **at < lowest || **at > highest)
            return -1;
        character = character << 6 | (*(*at)++ & 0x3f);
    }
    return character;
}

static JSValue decode_with_replacement(JSContext *ctx, const uint8_t *at, const uint8_t *end) {
    uint16_t *units = js_malloc(ctx, (size_t)(end - at) * sizeof *units);
    if (!units)
        return JS_EXCEPTION;
    size_t count = 0;
    while (at < end) {
        int32_t character = next_character(&at, end);
        if (character > 0xffff) {
            units[count++] = (uint16_t)(0xd7c0 + (character >> 10));
            character = 0xdc00 | (character & 0x3ff);
        }
        units[count++] = character < 0 ? REPLACEMENT : (uint16_t)character;
    }
    JSValue string = JS_NewStringUTF16(ctx, units, count);
    js_free(ctx, units);
    return string;
}

/* (bytes, fatal): the string, or undefined if `fatal` and the bytes are not UTF-8. */
NATIVE(decode_utf8) {
    size_t size = 0;
    const uint8_t *data = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!data)
        return JS_HasException(ctx) ? JS_EXCEPTION : JS_NewString(ctx, "");
    for (const uint8_t *at = data, *end = data + size; at < end;)
        if (next_character(&at, end) < 0)
            return JS_ToBool(ctx, argv[1]) ? JS_UNDEFINED : decode_with_replacement(ctx, data, end);
    return JS_NewStringLen(ctx, (const char *)data, size);
}

NATIVE(utf8_length) {
    size_t length;
    const char *text = JS_ToCStringLen(ctx, &length, argv[0]);
    JS_FreeCString(ctx, text);
    return text ? JS_NewUint32(ctx, length) : JS_EXCEPTION;
}

/* (string, bytes): writes as many whole characters as fit, and returns their size. */
NATIVE(write_utf8) {
    size_t length;
    const char *text = to_valid_utf8(ctx, &length, argv[0]);
    byte_range to = bytes_argument(ctx, argv[1]);
    if (text && length > to.size)
        for (length = to.size; length > 0 && (text[length] & 0xc0) == 0x80;)
            length--;
    if (text && length > 0)
        memcpy(to.data, text, length);
    JS_FreeCString(ctx, text);
    return JS_HasException(ctx) ? JS_EXCEPTION : JS_NewUint32(ctx, length);
}

/* (string, bytes, width): writes code units of 1 or 2 bytes while they fit. Returns their size. */
NATIVE(write_units) {
    size_t count = 0, width = number_argument(ctx, argv[2]) == 2 ? 2 : 1;
    const uint16_t *units = JS_ToCStringLenUTF16(ctx, &count, argv[0]);
    byte_range to = bytes_argument(ctx, argv[1]);
    if (count > to.size / width)
        count = to.size / width;
    for (size_t i = 0; i < count; i++) {
        to.data[i * width] = (uint8_t)units[i];
        if (width == 2)
            to.data[2 * i + 1] = (uint8_t)(units[i] >> 8);
    }
    if (units)
        JS_FreeCStringUTF16(ctx, units);
    return JS_HasException(ctx) ? JS_EXCEPTION : JS_NewUint32(ctx, count * width);
}

/* (bytes, bits): the string of code units of 7, 8 or 16 bits. */
NATIVE(decode_units) {
    int32_t bits = number_argument(ctx, argv[1]);
    byte_range from = bytes_argument(ctx, argv[0]);
    char *text = JS_HasException(ctx) ? NULL : js_malloc(ctx, 2 * from.size + 1);
    if (!text)
        return JS_EXCEPTION;
    /* By way of UTF-8, since that gives a string with a byte for each character if it can. */
    size_t length = 0;
    for (size_t i = 0; i < (bits == 16 ? from.size / 2 : from.size); i++) {
        uint32_t unit = bits == 16 ? from.data[2 * i] | from.data[2 * i + 1] << 8
                                   : from.data[i] & ((1u << bits) - 1);
        if (unit >= 0x800)
            text[length++] = (char)(0xe0 | unit >> 12);
        if (unit >= 0x80)
            text[length++] = (char)(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
        text[length++] = (char)(unit >= 0x80 ? 0x80 | (unit & 0x3f) : unit);
    }
    JSValue string = JS_NewStringLen(ctx, text, length);
    js_free(ctx, text);
    return string;
}

NATIVE(compare) {
    byte_range a = bytes_argument(ctx, argv[0]), b = bytes_argument(ctx, argv[1]);
    if (JS_HasException(ctx))
        return JS_EXCEPTION;
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return JS_NewInt32(ctx,
                       order ? (order > 0) - (order < 0) : (a.size > b.size) - (a.size < b.size));
}

/* (bytes, wanted, start, isForward): the nearest place of `wanted`, which is not empty, or -1. */
NATIVE(find_bytes) {
    size_t start = (uint32_t)number_argument(ctx, argv[2]);
    byte_range all = bytes_argument(ctx, argv[0]), wanted = bytes_argument(ctx, argv[1]);
    if (JS_HasException(ctx))
        return JS_EXCEPTION;
    if (wanted.size == 0 || wanted.size > all.size || start > all.size)
        return JS_NewInt32(ctx, -1);
    if (JS_ToBool(ctx, argv[3])) {
        uint8_t *found = memmem(all.data + start, all.size - start, wanted.data, wanted.size);
        return JS_NewInt32(ctx, found ? found - all.data : -1);
    }
    int32_t at = (int32_t)(start < all.size - wanted.size ? start : all.size - wanted.size);
    while (at >= 0 && memcmp(all.data + at, wanted.data, wanted.size) != 0)
        at--;
    return JS_NewInt32(ctx, at);
}

int add_bytes(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("encodeUtf8", 1, encode_utf8),   JS_CFUNC_DEF("decodeUtf8", 2, decode_utf8),
        JS_CFUNC_DEF("utf8Length", 1, utf8_length),   JS_CFUNC_DEF("writeUtf8", 2, write_utf8),
        JS_CFUNC_DEF("writeUnits", 3, write_units),   JS_CFUNC_DEF("compare", 2, compare),
        JS_CFUNC_DEF("decodeUnits", 2, decode_units), JS_CFUNC_DEF("findBytes", 4, find_bytes),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
