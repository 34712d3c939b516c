#include "base/hash.h"

#include <sha2.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

digest ortet__sha256(const ortet_span *parts, size_t count) {
    SHA2_CTX state;
    SHA256Init(&state);
    for (size_t i = 0; i < count; i++)
        SHA256Update(&state, (const uint8_t *)parts[i].data, parts[i].length);
    digest result;
    SHA256Final(result.bytes, &state);
    return result;
}

digest_text ortet__digest_text(digest value) {
    digest_text result = {{0}};
    ortet__write_hex(result.text, value.bytes, sizeof value.bytes);
    return result;
}

bool ortet__digest_parse(digest *out, ortet_span text) {
    if (text.length != 2 * sizeof out->bytes)
        return false;
    for (size_t i = 0; i < sizeof out->bytes; i++) {
        int high = hex_value(text.data[2 * i]), low = hex_value(text.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        out->bytes[i] = (uint8_t)(high * 16 + low);
    }
    return true;
}

uint64_t ortet__checksum(const void *data, size_t length, uint64_t seed) {
    return XXH3_64bits_withSeed(data, length, seed);
}

uint64_t ortet__checksum_pieces(ortet_span (*next)(void *user), void *user, uint64_t seed) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    (void)XXH3_64bits_reset_withSeed(&state, seed);
    for (ortet_span piece; (piece = next(user)).length;)
        (void)XXH3_64bits_update(&state, piece.data, piece.length);
    return XXH3_64bits_digest(&state);
}

fingerprint ortet__fingerprint(ortet_span data) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(data.data, data.length));
    fingerprint result;
    memcpy(result.bytes, canonical.digest, sizeof result.bytes);
    return result;
}

static digest keyed_hash(ortet_span key, char pad, ortet_span data) {
    char block[SHA256_BLOCK_LENGTH];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = (char)((i < key.length ? key.data[i] : 0) ^ pad);
    return ortet__sha256((ortet_span[]){{block, sizeof block}, data}, 2);
}

digest ortet__authenticate(ortet_span key, ortet_span data) {
    digest shortened;
    if (key.length > SHA256_BLOCK_LENGTH) {
        shortened = ortet__sha256(&key, 1);
        key = digest_span(&shortened);
    }
    digest inner = keyed_hash(key, 0x36, data);
    return keyed_hash(key, 0x5c, digest_span(&inner));
}
