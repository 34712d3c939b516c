"""Edits of CPython for speed alone. What they call is in src/shortcuts.h."""

from builder.edits import Change, Edit, after, before, replace


def _shortcuts_before(header: str) -> Change:
    return before(f'#include "{header}"', '#include "shortcuts.h"\n')


# Four handlers ask whether they came from an instrumented opcode. With that a constant, the opcode
# dies at the dispatch, and is no longer kept in memory on the way to it. The bytecode compiler
# links no sprint.c, and gets the weak definitions.
_DISPATCH = """
#undef TARGET
#define TARGET(op) case op: TARGET_##op: opcode = op < MIN_INSTRUMENTED_OPCODE ? 0 : op;
#undef DISPATCH
#define DISPATCH() { NEXTOPARG(); goto dispatch_opcode; }
#undef DISPATCH_GOTO
#define DISPATCH_GOTO() { opcode += OPCODES; goto dispatch_opcode; }
__attribute__((weak)) const bool ortet_starts_sprint[2 * OPCODES];
__attribute__((weak))
uint64_t ortet_sprint(_PyInterpreterFrame *frame, _Py_CODEUNIT *at, PyObject **top)
{ return sprint_end(at, top); }
"""

_SPRINT = """
        if (ortet_starts_sprint[opcode]) {
            uint64_t end = ortet_sprint(frame, next_instr, stack_pointer);
            next_instr = (_Py_CODEUNIT *)(uintptr_t)end;
            stack_pointer = (PyObject **)(uintptr_t)(end >> 32);
            frame = tstate->current_frame;
            NEXTOPARG();
        }
        switch (opcode % OPCODES)
"""

_ASCII_SIZE = """\
    for (i = 0, output_size = 2; i < input_chars; i++) {
        Py_UCS4 c = PyUnicode_READ(kind, input, i);
        Py_ssize_t d;
        if (S_CHAR"""

_PLAIN_JSON = """
    if (kind == PyUnicode_1BYTE_KIND) {
        const Py_UCS1 *letters = input;
        for (i = skip_plain_json(pystr, 0); i < input_chars && S_CHAR(letters[i]); i++) {}
        if (i == input_chars) {
            if (!(rval = PyUnicode_New(input_chars + 2, 127))) return NULL;
            output = PyUnicode_1BYTE_DATA(rval);
            output[0] = output[input_chars + 1] = '"';
            memcpy(output + 1, letters, input_chars);
            return rval;
        }
    }
"""

_SIMPLE_SETS = """
static inline __attribute__((always_inline))
int SRE(charset)(SRE_STATE *state, const SRE_CODE *set, SRE_CODE ch) {
    if (set[0] == SRE_OP_CATEGORY && set[2] == SRE_OP_FAILURE)
        return set[1] == SRE_CATEGORY_UNI_WORD ? SRE_UNI_IS_WORD(ch) : sre_category(set[1], ch);
    if (set[0] == SRE_OP_CHARSET && set[1 + 256 / SRE_CODE_BITS] == SRE_OP_FAILURE)
        return ch < 256 && (set[1 + ch / SRE_CODE_BITS] >> ch % SRE_CODE_BITS & 1);
    return SRE(any_set)(state, set, ch);
}
"""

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
        "sprints",
        "Runs of common instructions go faster in the small loop of src/sprint.c than in the "
        "evaluator.",
        {
            "Python/ceval.c": [
                _shortcuts_before("pycore_abstract.h"),
                after('#include "ceval_macros.h"\n', _DISPATCH),
                replace("uint8_t opcode;    /* Current", "unsigned opcode; /* Current"),
                replace(
                    "    dispatch_opcode:\n        switch (opcode)\n",
                    "    dispatch_opcode:" + _SPRINT,
                ),
            ]
        },
    ),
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
        "reused integers",
        "Arithmetic makes and drops an integer at nearly every step.",
        {
            "Objects/longobject.c": [
                _shortcuts_before("pycore_bitutils.h"),
                replace("v = PyObject_Malloc(sizeof(PyLongObject));", "v = new_int_block();"),
                before("    Py_TYPE(self)->tp_free(self);\n", "    if (!keep_dead_int(self))\n"),
            ]
        },
    ),
    Edit(
        "quick comparisons",
        "Common types can be ordered with no call through a pointer.",
        {
            "Objects/object.c": [
                _shortcuts_before("pycore_brc.h"),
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
        "plain JSON strings",
        "Most strings need no escapes, and can be scanned and copied in bulk.",
        {
            "Modules/_json.c": [
                _shortcuts_before("pycore_ceval.h"),
                before(_ASCII_SIZE, _PLAIN_JSON),
                replace(
                    "for (next = end; next < len;",
                    "for (next = skip_plain_json(pystr, end); next < len;",
                ),
            ]
        },
    ),
    Edit(
        "simple sets",
        "Most sets in patterns are one category, or one bitmap.",
        {
            "Modules/_sre/sre_lib.h": [
                replace("LOCAL(int)\nSRE(charset)(", "LOCAL(int)\nSRE(any_set)("),
                before("LOCAL(int)\nSRE(charset_loc_ignore)(", _SIMPLE_SETS),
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
