/* RSA and elliptic curves, for lib/crypto/keys.js. What Mbed TLS refuses gives undefined. */
#include <mbedtls/pk.h>
#include <unistd.h>

#include "guest.h"

/* Enough for the DER of a key of MBEDTLS_MPI_MAX_SIZE. */
#define MAX_OUTPUT 8192

static int draw(void *unused, unsigned char *out, size_t size) {
    for (size_t at = 0; at < size; at += 256)
        if (getentropy(out + at, size - at < 256 ? size - at : 256) != 0)
            return -1;
    return engine_stop ? -1 : 0;
}

static void release_key(void *resource) {
    mbedtls_pk_free(resource);
}

static JSValue or_nothing(JSContext *ctx, int status, JSValue result) {
    if (status >= 0)
        return result;
    JS_FreeValue(ctx, result);
    return engine_stop ? engine_throw_stop(ctx) : JS_UNDEFINED;
}

static JSValue output(JSContext *ctx, int status, const uint8_t *data, size_t size) {
    return or_nothing(ctx, status,
                      status < 0 ? JS_UNDEFINED : JS_NewUint8ArrayCopy(ctx, data, size));
}

/* (DER or PEM with a NUL, isPrivate, passphrase) */
NATIVE(parse_key) {
    byte_range in = bytes_argument(ctx, argv[0]), phrase = bytes_argument(ctx, argv[2]);
    JSValue owner;
    mbedtls_pk_context *key = new_resource(ctx, &owner, sizeof *key, release_key);
    if (!key)
        return JS_EXCEPTION;
    int status = JS_ToBool(ctx, argv[1]) ? mbedtls_pk_parse_key(key, in.data, in.size, phrase.data,
                                                                phrase.size, draw, NULL)
                                         : mbedtls_pk_parse_public_key(key, in.data, in.size);
    return or_nothing(ctx, status, owner);
}

/* (key, isPrivate): the DER of PKCS #1 or SEC 1, or of the public key's information. */
NATIVE(write_key) {
    mbedtls_pk_context *key = resource_of(ctx, argv[0], release_key);
    if (!key)
        return JS_EXCEPTION;
    uint8_t der[MAX_OUTPUT];
    int size = (JS_ToBool(ctx, argv[1]) ? mbedtls_pk_write_key_der
                                        : mbedtls_pk_write_pubkey_der)(key, der, sizeof der);
    return output(ctx, size, der + sizeof der - (size < 0 ? 0 : size), (size_t)size);
}

/* (bits, exponent) for RSA, or (TLS's number of a curve). */
NATIVE(generate_key) {
    int32_t first = number_argument(ctx, argv[0]), exponent = number_argument(ctx, argv[1]);
    const mbedtls_ecp_curve_info *curve = mbedtls_ecp_curve_info_from_tls_id((uint16_t)first);
    JSValue owner;
    mbedtls_pk_context *key = new_resource(ctx, &owner, sizeof *key, release_key);
    if (!key)
        return JS_EXCEPTION;
    int status = mbedtls_pk_setup(
        key, mbedtls_pk_info_from_type(exponent ? MBEDTLS_PK_RSA : MBEDTLS_PK_ECKEY));
    if (status == 0 && exponent)
        status = mbedtls_rsa_gen_key(mbedtls_pk_rsa(*key), draw, NULL, (unsigned)first, exponent);
    else if (status == 0)
        status = curve ? mbedtls_ecp_gen_key(curve->grp_id, mbedtls_pk_ec(*key), draw, NULL) : -1;
    return or_nothing(ctx, status, owner);
}

/* The RSA key in `key`, set for PSS and OAEP with that digest, or with none for version 1.5. */
static mbedtls_rsa_context *padded(mbedtls_pk_context *key, mbedtls_md_type_t digest) {
    mbedtls_rsa_context *rsa = mbedtls_pk_rsa(*key);
    int padding = digest ? MBEDTLS_RSA_PKCS_V21 : MBEDTLS_RSA_PKCS_V15;
    return rsa && mbedtls_rsa_set_padding(rsa, padding, digest) == 0 ? rsa : NULL;
}

/* (key, digest's number, hash, size of PSS's salt or undefined, signature or undefined): makes the
 * signature, or verifies it and gives an empty array. */
NATIVE(sign) {
    int32_t type = number_argument(ctx, argv[1]), salt = number_argument(ctx, argv[3]);
    byte_range hash = bytes_argument(ctx, argv[2]), given = bytes_argument(ctx, argv[4]);
    mbedtls_pk_context *key = resource_of(ctx, argv[0], release_key);
    if (!key)
        return JS_EXCEPTION;
    bool is_pss = !JS_IsUndefined(argv[3]), verifies = !JS_IsUndefined(argv[4]);
    mbedtls_rsa_context *rsa = padded(key, is_pss ? type : MBEDTLS_MD_NONE);
    uint8_t made[MAX_OUTPUT];
    size_t size = mbedtls_pk_get_len(key);
    int status = -1;
    if (!is_pss && verifies)
        status = mbedtls_pk_verify(key, type, hash.data, hash.size, given.data, given.size);
    else if (!is_pss)
        status =
            mbedtls_pk_sign(key, type, hash.data, hash.size, made, sizeof made, &size, draw, NULL);
    else if (rsa && verifies && given.size == size)
        status = mbedtls_rsa_rsassa_pss_verify_ext(rsa, type, hash.size, hash.data, type, salt,
                                                   given.data);
    else if (rsa && !verifies)
        status = mbedtls_rsa_rsassa_pss_sign_ext(rsa, draw, NULL, type, hash.size, hash.data, salt,
                                                 made);
    return output(ctx, status, made, verifies ? 0 : size);
}

/* (key, encrypts, input, OAEP's digest or 0, label) */
NATIVE(rsa_cipher) {
    int32_t type = number_argument(ctx, argv[3]);
    byte_range in = bytes_argument(ctx, argv[2]), label = bytes_argument(ctx, argv[4]);
    mbedtls_pk_context *key = resource_of(ctx, argv[0], release_key);
    if (!key)
        return JS_EXCEPTION;
    mbedtls_rsa_context *rsa = padded(key, type);
    uint8_t made[MAX_OUTPUT];
    size_t size = mbedtls_pk_get_len(key);
    int status = -1;
    if (rsa && JS_ToBool(ctx, argv[1]))
        status = type ? mbedtls_rsa_rsaes_oaep_encrypt(rsa, draw, NULL, label.data, label.size,
                                                       in.size, in.data, made)
                      : mbedtls_rsa_pkcs1_encrypt(rsa, draw, NULL, in.size, in.data, made);
    else if (rsa && in.size == size)
        status = mbedtls_rsa_rsaes_oaep_decrypt(rsa, draw, NULL, label.data, label.size, &size,
                                                in.data, made, sizeof made);
    return output(ctx, status, made, size);
}

/* (private key, public key): ECDH's shared point, uncompressed. */
NATIVE(agree) {
    mbedtls_pk_context *ours = resource_of(ctx, argv[0], release_key);
    mbedtls_pk_context *theirs = resource_of(ctx, argv[1], release_key);
    if (!theirs)
        return JS_EXCEPTION;
    mbedtls_ecp_keypair *a = mbedtls_pk_ec(*ours), *b = mbedtls_pk_ec(*theirs);
    if (!a || !b)
        return JS_UNDEFINED;
    mbedtls_ecp_point shared;
    mbedtls_ecp_point_init(&shared);
    uint8_t made[MBEDTLS_ECP_MAX_PT_LEN];
    size_t size = 0;
    int status = mbedtls_ecp_mul(&a->MBEDTLS_PRIVATE(grp), &shared, &a->MBEDTLS_PRIVATE(d),
                                 &b->MBEDTLS_PRIVATE(Q), draw, NULL);
    if (status == 0)
        status =
            mbedtls_ecp_point_write_binary(&a->MBEDTLS_PRIVATE(grp), &shared,
                                           MBEDTLS_ECP_PF_UNCOMPRESSED, &size, made, sizeof made);
    mbedtls_ecp_point_free(&shared);
    return output(ctx, status, made, size);
}

int add_keys(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("parseKey", 3, parse_key),       JS_CFUNC_DEF("writeKey", 2, write_key),
        JS_CFUNC_DEF("generateKey", 2, generate_key), JS_CFUNC_DEF("sign", 5, sign),
        JS_CFUNC_DEF("rsaCipher", 5, rsa_cipher),     JS_CFUNC_DEF("agree", 2, agree),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
