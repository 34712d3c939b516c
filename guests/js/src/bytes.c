/* Text codecs and digests over a Uint8Array. */
#include <md5.h>
#include <sha1.h>
#include <sha2.h>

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

#define DIGEST(algorithm, context_type)                              \
    NATIVE(digest_##algorithm) {                                     \
        size_t size = 0;                                             \
        const uint8_t *data = JS_GetUint8Array(ctx, &size, argv[0]); \
        if (!data && JS_HasException(ctx))                           \
            return JS_EXCEPTION;                                     \
        context_type state;                                          \
        uint8_t digest[algorithm##_DIGEST_LENGTH];                   \
        algorithm##Init(&state);                                     \
        algorithm##Update(&state, data, size);                       \
        algorithm##Final(digest, &state);                            \
        return JS_NewUint8ArrayCopy(ctx, digest, sizeof digest);     \
    }

DIGEST(MD5, MD5_CTX)
DIGEST(SHA1, SHA1_CTX)
DIGEST(SHA256, SHA2_CTX)
DIGEST(SHA384, SHA2_CTX)
DIGEST(SHA512, SHA2_CTX)

int add_bytes(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("encodeUtf8", 1, encode_utf8), JS_CFUNC_DEF("decodeUtf8", 2, decode_utf8),
        JS_CFUNC_DEF("md5", 1, digest_MD5),         JS_CFUNC_DEF("sha1", 1, digest_SHA1),
        JS_CFUNC_DEF("sha256", 1, digest_SHA256),   JS_CFUNC_DEF("sha384", 1, digest_SHA384),
        JS_CFUNC_DEF("sha512", 1, digest_SHA512),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
