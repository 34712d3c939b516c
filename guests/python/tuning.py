"""Edits of CPython for speed alone. Each saves some ordinary program a tenth of its time."""

from builder.edits import Edit, after, before, replace

# A source in memory stays there, from `tok->end` on, so two offsets will do in place of a copy.
# They count down, as the lengths that they stand for do.
_BRACE = """
    if (!tok->fp && !tok->readline) {
        tokenizer_mode *mode = TOK_GET_MODE(tok);
        if (cur == '{') {
            mode->last_expr_size = PY_SSIZE_T_MAX - (tok->cur - tok->end);
            mode->last_expr_end = -1;
        } else if (cur != ':' || mode->last_expr_end == -1) {
            mode->last_expr_end = PY_SSIZE_T_MAX - (tok->start - tok->end);
        }
        return 1;
    }
"""

_EXPRESSION = """
    const char *expression = tok->fp || tok->readline
        ? tok_mode->last_expr_buffer : tok->end + (PY_SSIZE_T_MAX - tok_mode->last_expr_size);
"""

_COUNT_LETTER = """
        if (len2 == 1) {
            const Py_UCS1 *letters = buf1, wanted = *(const Py_UCS1 *)buf2;
            for (result = 0; end - start >= 16; start += 16) {
                v128_t some = wasm_v128_load(letters + start);
                v128_t same = wasm_i8x16_eq(some, wasm_u8x16_splat(wanted));
                result += __builtin_popcount(wasm_i8x16_bitmask(same));
            }
            while (start < end) result += letters[start++] == wanted;
            break;
        }
"""

EDITS = [
    Edit(
        "direct allocation",
        "src/heap.c has its own allocators, which reach the nursery with no call through a "
        "pointer.",
        {
            "Objects/obmalloc.c": [
                replace(f"\n{name}(", f"\n__attribute__((weak)) {name}(")
                for name in ("PyObject_Malloc", "PyObject_Free", "PyMem_Malloc", "PyMem_Free")
            ]
        },
    ),
    Edit(
        "f-strings without copies",
        'For the sake of f"{x=}", each brace of an f-string copies all the rest of the source.',
        {
            "Parser/lexer/lexer.c": [
                before("    Py_ssize_t size = strlen(tok->cur);\n", _BRACE),
                replace("tok_mode->last_expr_buffer[i]", "expression[i]", 6),
                replace(
                    "tok_mode->last_expr_buffer,\n            tok_mode->last_expr_size -",
                    "expression, tok_mode->last_expr_size -",
                ),
                before("    int hash_detected = 0;\n", _EXPRESSION),
            ]
        },
    ),
    Edit(
        "quick comparisons",
        "Common types can be ordered with no call through a pointer.",
        {
            "Objects/object.c": [
                before('#include "pycore_brc.h"', '#include "shortcuts.h"\n'),
                after(
                    "\nPyObject_RichCompare(PyObject *v, PyObject *w, int op)\n{\n",
                    "int order = order_of(v, w);\n"
                    "if (order) return satisfies(order, op) ? Py_True : Py_False;\n",
                ),
                before(
                    "    res = PyObject_RichCompare(v, w, op);\n",
                    "int order = order_of(v, w);\nif (order) return satisfies(order, op);\n",
                ),
            ]
        },
    ),
    Edit(
        "ASCII categories",
        "Unicode's tables take up to four calls for each letter.",
        {
            "Modules/_sre/sre.c": [
                replace(
                    "(ch) Py_UNICODE_ISDECIMAL(ch)",
                    "(ch) (ch < 128 ? Py_ISDIGIT(ch) != 0 : Py_UNICODE_ISDECIMAL(ch))",
                ),
                replace(
                    "(ch) Py_UNICODE_ISALNUM(ch)",
                    "(ch) (ch < 128 ? Py_ISALNUM(ch) != 0 : Py_UNICODE_ISALNUM(ch))",
                ),
            ]
        },
    ),
    Edit(
        "counting one character",
        "As for the lines of a text. CPython's loop takes one at a time.",
        {
            "Objects/unicodeobject.c": [
                after('#include "Python.h"\n', "#include <wasm_simd128.h>\n"),
                before("        result = ucs1lib_count(\n", _COUNT_LETTER),
            ]
        },
    ),
    Edit(
        "SHA-256 by the host",
        "Processors have instructions for it, which WebAssembly lacks. See src/sha2.c.",
        {
            "Modules/_hacl/Hacl_Hash_SHA2.c": [
                before(
                    "static inline void sha256_update(",
                    "void sha256_by_host(uint32_t *, const uint8_t *, uint32_t);\n",
                ),
                after(
                    "void sha256_update(uint8_t *b, uint32_t *hash)\n{\n",
                    "return sha256_by_host(hash, b, 1);\n",
                ),
                after(
                    "sha256_update_nblocks(uint32_t len, uint8_t *b, uint32_t *st)\n{\n",
                    "return sha256_by_host(st, b, len / 64);\n",
                ),
            ]
        },
    ),
]
