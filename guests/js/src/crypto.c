/* Digests, ciphers and the derivation of keys, for lib/crypto/. Digests go by Mbed TLS's numbers,
 * and ciphers by its names. */
#include <stddef.h>
#include <stdint.h>

#include <crypto_scrypt_smix.h>
#include <mbedtls/cipher.h>
#include <mbedtls/md.h>
#include <mbedtls/pkcs5.h>
#include <mbedtls/sha256.h>

#include "../../quick_abi.h"
#include "guest.h"

/* The host has the processor's instructions for it. */
int mbedtls_internal_sha256_process(mbedtls_sha256_context *ctx, const unsigned char data[64]) {
    ortet_sha256(ctx->MBEDTLS_PRIVATE(state), data, 1);
    return 0;
}

static JSValue checked(JSContext *ctx, int status, JSValue result) {
    if (status == 0 && !JS_HasException(ctx))
        return result;
    JS_FreeValue(ctx, result);
    return JS_HasException(ctx) ? JS_EXCEPTION
                                : JS_ThrowPlainError(ctx, "Mbed TLS error -0x%04x", -status);
}

typedef struct digest {
    mbedtls_md_context_t state;
    bool has_key;
} digest;

static void release_digest(void *resource) {
    mbedtls_md_free(&((digest *)resource)->state);
}

/* (name): its number, or 0. */
NATIVE(find_digest) {
    const char *name = JS_ToCString(ctx, argv[0]);
    if (!name)
        return JS_EXCEPTION;
    mbedtls_md_type_t type = mbedtls_md_get_type(mbedtls_md_info_from_string(name));
    JS_FreeCString(ctx, name);
    return JS_NewInt32(ctx, type);
}

/* (number, key for HMAC, digest to copy): the last two are optional. */
NATIVE(new_digest) {
    const mbedtls_md_info_t *info = mbedtls_md_info_from_type(number_argument(ctx, argv[0]));
    digest *source = JS_IsUndefined(argv[2]) ? NULL : resource_of(ctx, argv[2], release_digest);
    byte_range key = bytes_argument(ctx, argv[1]);
    JSValue owner;
    digest *hash = new_resource(ctx, &owner, sizeof *hash, release_digest);
    if (!hash)
        return JS_EXCEPTION;
    hash->has_key = !JS_IsUndefined(argv[1]);
    int status = mbedtls_md_setup(&hash->state, info, hash->has_key);
    if (status == 0)
        status = source          ? mbedtls_md_clone(&hash->state, &source->state)
                 : hash->has_key ? mbedtls_md_hmac_starts(&hash->state, key.data, key.size)
                                 : mbedtls_md_starts(&hash->state);
    return checked(ctx, status, owner);
}

NATIVE(update_digest) {
    byte_range in = bytes_argument(ctx, argv[1]);
    digest *hash = resource_of(ctx, argv[0], release_digest);
    return checked(ctx, hash ? mbedtls_md_update(&hash->state, in.data, in.size) : 0, JS_UNDEFINED);
}

NATIVE(finish_digest) {
    digest *hash = resource_of(ctx, argv[0], release_digest);
    if (!hash)
        return JS_EXCEPTION;
    uint8_t sum[MBEDTLS_MD_MAX_SIZE] = {0};
    int status = (hash->has_key ? mbedtls_md_hmac_finish : mbedtls_md_finish)(&hash->state, sum);
    size_t size = mbedtls_md_get_size(mbedtls_md_info_from_ctx(&hash->state));
    return checked(ctx, status, JS_NewUint8ArrayCopy(ctx, sum, size));
}

/* (digest's number, password, salt, rounds, output) */
NATIVE(pbkdf2) {
    int32_t type = number_argument(ctx, argv[0]), rounds = number_argument(ctx, argv[3]);
    byte_range password = bytes_argument(ctx, argv[1]), salt = bytes_argument(ctx, argv[2]);
    byte_range out = bytes_argument(ctx, argv[4]);
    int status = mbedtls_pkcs5_pbkdf2_hmac_ext(type, password.data, password.size, salt.data,
                                               salt.size, (unsigned)rounds, out.size, out.data);
    return checked(ctx, status, JS_DupValue(ctx, argv[4]));
}

/* (block, cost): scrypt's mixing of one block, in place. */
NATIVE(scrypt_mix) {
    uint64_t cost = (uint32_t)number_argument(ctx, argv[1]);
    byte_range block = bytes_argument(ctx, argv[0]);
    uint64_t size = (cost + 2) * block.size + 64;
    uint8_t *room =
        JS_HasException(ctx) ? NULL : js_malloc(ctx, size < INT32_MAX ? size : INT32_MAX);
    if (!room)
        return JS_EXCEPTION;
    crypto_scrypt_smix(block.data, block.size / 128, cost, room, room + cost * block.size);
    js_free(ctx, room);
    return JS_UNDEFINED;
}

static void release_cipher(void *resource) {
    mbedtls_cipher_free(resource);
}

/* (name, encrypts, key, iv, associated data). It neither pads nor keeps part of a block. */
NATIVE(new_cipher) {
    const char *name = JS_ToCString(ctx, argv[0]);
    const mbedtls_cipher_info_t *info = mbedtls_cipher_info_from_string(name);
    JS_FreeCString(ctx, name);
    byte_range key = bytes_argument(ctx, argv[2]), iv = bytes_argument(ctx, argv[3]);
    byte_range associated = bytes_argument(ctx, argv[4]);
    JSValue owner;
    mbedtls_cipher_context_t *cipher = new_resource(ctx, &owner, sizeof *cipher, release_cipher);
    if (!cipher)
        return JS_EXCEPTION;
    mbedtls_cipher_mode_t mode = mbedtls_cipher_info_get_mode(info);
    int status = mbedtls_cipher_setup(cipher, info);
    if (status == 0)
        status = mbedtls_cipher_setkey(cipher, key.data, 8 * (int)key.size,
                                       JS_ToBool(ctx, argv[1]) ? MBEDTLS_ENCRYPT : MBEDTLS_DECRYPT);
    if (status == 0 && mode == MBEDTLS_MODE_CBC)
        status = mbedtls_cipher_set_padding_mode(cipher, MBEDTLS_PADDING_NONE);
    if (status == 0 && iv.size > 0)
        status = mbedtls_cipher_set_iv(cipher, iv.data, iv.size);
    if (status == 0 && (mode == MBEDTLS_MODE_GCM || mode == MBEDTLS_MODE_CHACHAPOLY))
        status = mbedtls_cipher_update_ad(cipher, associated.data, associated.size);
    return checked(ctx, status, owner);
}

/* (cipher, input): the output, of the same size. */
NATIVE(update_cipher) {
    byte_range in = bytes_argument(ctx, argv[1]);
    mbedtls_cipher_context_t *cipher = resource_of(ctx, argv[0], release_cipher);
    JSValue result = cipher ? JS_NewUint8ArrayCopy(ctx, in.data, in.size) : JS_EXCEPTION;
    byte_range out = bytes_argument(ctx, result);
    if (!cipher || JS_HasException(ctx))
        return checked(ctx, 0, result);
    bool by_blocks = mbedtls_cipher_get_cipher_mode(cipher) == MBEDTLS_MODE_ECB;
    size_t step = by_blocks ? mbedtls_cipher_get_block_size(cipher) : in.size, made;
    int status = 0;
    for (size_t at = 0; step > 0 && at + step <= in.size && !status; at += step)
        status = mbedtls_cipher_update(cipher, in.data + at, step, out.data + at, &made);
    return checked(ctx, status, result);
}

/* (cipher, tag): writes the tag when encrypting, and else checks it. Returns whether it could. */
NATIVE(finish_cipher) {
    byte_range tag = bytes_argument(ctx, argv[1]);
    mbedtls_cipher_context_t *cipher = resource_of(ctx, argv[0], release_cipher);
    if (!cipher)
        return JS_EXCEPTION;
    return JS_NewBool(ctx, (mbedtls_cipher_get_operation(cipher) == MBEDTLS_ENCRYPT
                                ? mbedtls_cipher_write_tag(cipher, tag.data, tag.size)
                                : mbedtls_cipher_check_tag(cipher, tag.data, tag.size)) == 0);
}

int add_crypto(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("findDigest", 1, find_digest),
        JS_CFUNC_DEF("newDigest", 3, new_digest),
        JS_CFUNC_DEF("updateDigest", 2, update_digest),
        JS_CFUNC_DEF("finishDigest", 1, finish_digest),
        JS_CFUNC_DEF("pbkdf2", 5, pbkdf2),
        JS_CFUNC_DEF("scryptMix", 2, scrypt_mix),
        JS_CFUNC_DEF("newCipher", 5, new_cipher),
        JS_CFUNC_DEF("updateCipher", 2, update_cipher),
        JS_CFUNC_DEF("finishCipher", 2, finish_cipher),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
