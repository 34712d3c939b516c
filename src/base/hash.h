/* SHA-256 for identity, and XXH3 and CRC-32 for noticing damage. */
#ifndef ORTET_BASE_HASH_H
#define ORTET_BASE_HASH_H

#include <string.h>

#include "ortet.h"

typedef struct digest {
    uint8_t bytes[32];
} digest;

static inline bool digest_equals(digest a, digest b) {
    return !memcmp(&a, &b, sizeof a);
}

static inline ortet_span digest_span(const digest *self) {
    return (ortet_span){(const char *)self->bytes, sizeof self->bytes};
}

typedef struct digest_text {
    char text[65];
} digest_text;

/* The digest of the parts, one after another. */
digest ortet__sha256(const ortet_span *parts, size_t count);
digest_text ortet__digest_text(digest value);

/* Adds `count` blocks of 64 bytes to the state of a digest in progress. */
void ortet__sha256_blocks(uint32_t state[8], const uint8_t *blocks, size_t count);

/* Reads 64 hex digits of either case. */
bool ortet__digest_parse(digest *out, ortet_span text);

uint64_t ortet__checksum(const void *data, size_t length, uint64_t seed);

/* The same of all that `next` gives, which ends with an empty piece. */
uint64_t ortet__checksum_pieces(ortet_span (*next)(void *user), void *user, uint64_t seed);

/* Goes on from `sum`, which is 0 at first. */
uint32_t ortet__crc32(uint32_t sum, ortet_span data);

/* XXH3 in 128 bits, high byte first: for telling states apart, not for resisting a forger. */
typedef struct fingerprint {
    uint8_t bytes[16];
} fingerprint;

fingerprint ortet__fingerprint(ortet_span data);

/* HMAC with SHA-256. */
digest ortet__authenticate(ortet_span key, ortet_span data);

#endif
