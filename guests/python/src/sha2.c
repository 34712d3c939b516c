/* SHA-256's blocks, which the host compresses, and the loop of PBKDF2 (RFC 8018) for SHA-256 and
 * SHA-512. derivation.py does the rest. */
#include "runtime.h"

#include "../../quick_abi.h"

/* CPython's, from a header that it does not install. */
void Hacl_Hash_SHA2_sha256_init(uint32_t *state);
void Hacl_Hash_SHA2_sha256_finish(uint32_t *state, uint8_t *digest);
void Hacl_Hash_SHA2_sha512_init(uint64_t *state);
void Hacl_Hash_SHA2_sha512_update_nblocks(uint32_t length, uint8_t *blocks, uint64_t *state);
void Hacl_Hash_SHA2_sha512_finish(uint64_t *state, uint8_t *digest);

enum { NARROW_DIGEST = 32, WIDE_DIGEST = 64 }; /* a block is twice as long */

/* See tuning.py. */
void sha256_by_host(uint32_t *state, const uint8_t *blocks, uint32_t count) {
    ortet_sha256_all(state, blocks, count);
}

typedef union hash_state {
    uint32_t narrow[8];
    uint64_t wide[8];
} hash_state;

static void add_block(hash_state *state, uint8_t *block, bool is_wide) {
    if (is_wide)
        Hacl_Hash_SHA2_sha512_update_nblocks(2 * WIDE_DIGEST, block, state->wide);
    else
        ortet_sha256(state->narrow, block, 1);
}

static hash_state keyed_state(uint8_t *key, bool is_wide) {
    hash_state state = {0};
    if (is_wide)
        Hacl_Hash_SHA2_sha512_init(state.wide);
    else
        Hacl_Hash_SHA2_sha256_init(state.narrow);
    add_block(&state, key, is_wide);
    return state;
}

/* `block` is a digest and its padding. The digest of the key and that one takes its place. */
static void hash_again(uint8_t *block, hash_state state, bool is_wide) {
    add_block(&state, block, is_wide);
    if (is_wide)
        Hacl_Hash_SHA2_sha512_finish(state.wide, block);
    else
        Hacl_Hash_SHA2_sha256_finish(state.narrow, block);
}

static PyObject *pbkdf2_chain(PyObject *Py_UNUSED(module), PyObject *arguments) {
    uint8_t *inner_key, *outer_key, *first;
    Py_ssize_t inner_size, outer_size, size;
    long long iterations;
    if (!PyArg_ParseTuple(arguments, "y#y#y#L", &inner_key, &inner_size, &outer_key, &outer_size,
                          &first, &size, &iterations))
        return NULL;
    bool is_wide = size == WIDE_DIGEST;
    if ((!is_wide && size != NARROW_DIGEST) || inner_size != 2 * size || outer_size != 2 * size)
        return PyErr_Format(PyExc_ValueError, "pbkdf2_chain() takes two blocks and a digest");
    hash_state inner = keyed_state(inner_key, is_wide), outer = keyed_state(outer_key, is_wide);
    uint8_t block[2 * WIDE_DIGEST] = {0}, sum[WIDE_DIGEST] = {0};
    memcpy(block, first, (size_t)size);
    memcpy(sum, first, (size_t)size);
    block[size] = 0x80;
    block[2 * size - 2] = (uint8_t)(3 * size * 8 / 256); /* the length of both, in bits */
    for (long long done = 1; done < iterations; done++) {
        if (done % 4096 == 0 && PyErr_CheckSignals() < 0)
            return NULL;
        hash_again(block, inner, is_wide);
        hash_again(block, outer, is_wide);
        for (size_t i = 0; i < sizeof sum; i++)
            sum[i] ^= block[i];
    }
    return PyBytes_FromStringAndSize((char *)sum, size);
}

PyMethodDef sha2_functions[] = {
    {"pbkdf2_chain", pbkdf2_chain, METH_VARARGS,
     "(inner key, outer key, first digest, iterations): one block of PBKDF2."},
    {0},
};
