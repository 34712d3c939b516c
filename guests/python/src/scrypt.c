/* The memory-hard part of scrypt (RFC 7914). derivation.py does the rest. */
#include "runtime.h"

enum { WORDS = 16 }; /* in a block of Salsa20 */

#define STEP(a, b, c, bits) (x[a] ^= __builtin_rotateleft32(x[b] + x[c], bits))
#define QUARTER(a, b, c, d) \
    (STEP(b, a, d, 7), STEP(c, b, a, 9), STEP(d, c, b, 13), STEP(a, d, c, 18))

/* Salsa20/8 of the two blocks' exclusive or. */
static void scramble(uint32_t *out, const uint32_t *one, const uint32_t *other) {
    uint32_t start[WORDS], x[WORDS];
    for (int i = 0; i < WORDS; i++)
        x[i] = start[i] = one[i] ^ other[i];
    for (int round = 0; round < 8; round += 2) {
        QUARTER(0, 4, 8, 12), QUARTER(5, 9, 13, 1), QUARTER(10, 14, 2, 6), QUARTER(15, 3, 7, 11);
        QUARTER(0, 1, 2, 3), QUARTER(5, 6, 7, 4), QUARTER(10, 11, 8, 9), QUARTER(15, 12, 13, 14);
    }
    for (int i = 0; i < WORDS; i++)
        out[i] = x[i] + start[i];
}

/* scryptBlockMix: the even results fill the first half of `out`, and the odd ones the second. */
static void mix_blocks(uint32_t *out, const uint32_t *in, size_t words) {
    const uint32_t *last = in + words - WORDS;
    for (size_t i = 0; i < words / WORDS; i++) {
        uint32_t *to = out + i / 2 * WORDS + i % 2 * (words / 2);
        scramble(to, last, in + i * WORDS);
        last = to;
    }
}

/* scryptROMix. `table` starts with the input, and has `cost` + 2 rows; row `cost` gets the result.
 */
static int mix(uint32_t *table, size_t words, size_t cost) {
    uint32_t *state = table + cost * words, *mixed = state + words;
    for (size_t i = 0; i < 2 * cost; i++) {
        if (i % 256 == 0 && PyErr_CheckSignals() < 0)
            return -1;
        if (i < cost) {
            mix_blocks(table + (i + 1) * words, table + i * words, words);
            continue;
        }
        const uint32_t *row = table + (state[words - WORDS] & (cost - 1)) * words;
        for (size_t at = 0; at < words; at++)
            mixed[at] = state[at] ^ row[at];
        mix_blocks(state, mixed, words);
    }
    return 0;
}

static PyObject *scrypt_mix(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *block;
    Py_ssize_t size, cost;
    if (!PyArg_ParseTuple(arguments, "y#n", &block, &size, &cost))
        return NULL;
    if (size <= 0 || size % 128 || cost < 2)
        return PyErr_Format(PyExc_ValueError, "scrypt_mix() takes whole blocks and a cost");
    uint32_t *table = PyMem_RawCalloc((size_t)cost + 2, (size_t)size);
    if (!table)
        return PyErr_NoMemory();
    memcpy(table, block, (size_t)size);
    size_t words = (size_t)size / sizeof *table;
    PyObject *result =
        mix(table, words, (size_t)cost) < 0
            ? NULL
            : PyBytes_FromStringAndSize((char *)(table + words * (size_t)cost), size);
    PyMem_RawFree(table);
    return result;
}

PyMethodDef scrypt_functions[] = {
    {"scrypt_mix", scrypt_mix, METH_VARARGS, "(block, cost): scryptROMix."},
    {0},
};
