"""Edits that make CPython answer as it does on 64-bit Linux. What they call is in src/width/.

No header of CPython's changes, since native wheels are built for 32 bits.
"""

from pathlib import Path

from builder.edits import Change, Edit, after, append, before, replace

SOURCES = Path(__file__).parent / "src/width"


def _int64(declaration: str, times: int = 1) -> Change:
    """Widens the type that a declaration starts with."""
    kind, _, rest = declaration.partition(" ")
    return replace(declaration, f"{'uint64_t' if 'uhash' in kind else 'int64_t'} {rest}", times)


def _from_int64(argument: str, times: int = 1) -> Change:
    return replace(f"PyLong_FromSsize_t({argument}", f"PyLong_FromLongLong({argument}", times)


def _as_size(argument: str, times: int = 1) -> Change:
    return replace(f"PyLong_AsSsize_t({argument})", f"ortet_as_size({argument})", times)


def _index_as_bound(argument: str) -> Change:
    call = f"({argument}, PyExc_OverflowError)"
    return replace(f"PyNumber_AsSsize_t{call}", f"ortet_index_as_bound{call}")


def _no_memory(message: str, indent: int, times: int = 1) -> Change:
    rest = f',\n{" " * indent}"{message}"'
    return replace(f"PyExc_OverflowError{rest}", f"PyExc_MemoryError{rest}", times)


MAXSIZE = Edit(
    "maxsize",
    "Programs use sys.maxsize as infinity.",
    {
        "Python/sysmodule.c": [
            replace("PyLong_FromSsize_t(PY_SSIZE_T_MAX)", "PyLong_FromLongLong(INT64_MAX)")
        ]
    },
)

# Each size that these take is a limit, a place or an amount to allocate, unless VALUES says not.
_TAKE_BOUNDS = """
    Objects/bytearrayobject.c Objects/bytesobject.c Objects/listobject.c Objects/unicodeobject.c
    Python/_warnings.c Modules/_bz2module.c Modules/_collectionsmodule.c Modules/_elementtree.c
    Modules/_io/bufferedio.c Modules/_io/iobase.c Modules/_io/textio.c Modules/_lzmamodule.c
    Modules/_sre/sre.c Modules/_struct.c Modules/arraymodule.c Modules/cjkcodecs/multibytecodec.c
    Modules/posixmodule.c Modules/zlibmodule.c
"""

BOUNDS = Edit(
    "bounds",
    "A limit or a place may be any number that fits 64 bits.",
    {
        name: [after('#include "Python.h"', "\n#define PyLong_AsSsize_t ortet_as_bound\n")]
        for name in _TAKE_BOUNDS.split()
    }
    | {
        "Python/modsupport.c": [_index_as_bound("obj")],
        "Objects/abstract.c": [
            replace(
                "    if (!err) {\n",
                "    int overflow;\n"
                "    PyLong_AsLongLongAndOverflow(value, &overflow);\n"
                "    if (!err || (err == PyExc_IndexError && !overflow)) {\n",
            )
        ],
        "Modules/_io/bytesio.c": [replace("PyLong_AsSsize_t(arg)", "ortet_as_bound(arg)")],
    },
)


def _truncate_to_any_size(kind: str) -> dict[str, list[Change]]:
    call = f"    return_value = _io_{kind}_truncate_impl(self, size);\n"
    whole = (
        "    if (return_value && size == PY_SSIZE_T_MAX && nargs && args[0] != Py_None)\n"
        "        Py_SETREF(return_value, PyNumber_Index(args[0]));\n"
    )
    header = f"clinic/{kind.lower()}.c.h"
    # Only an edited source is copied, and so finds the edited header beside it.
    return {
        f"Modules/_io/{header}": [after(call, whole)],
        f"Modules/_io/{kind.lower()}.c": [append("\n")],
    }


TRUNCATING = Edit(
    "truncating",
    "truncate() returns the size that it was given, however large.",
    _truncate_to_any_size("BytesIO") | _truncate_to_any_size("StringIO"),
)

AMOUNTS = Edit(
    "amounts",
    "An object that 64 bits could describe fails only for lack of memory.",
    {
        "Objects/abstract.c": [_index_as_bound("n")],
        "Objects/typeobject.c": [_index_as_bound("o")],
        "Objects/bytearrayobject.c": [_index_as_bound("arg")],
        "Objects/bytesobject.c": [
            _index_as_bound("x"),
            _no_memory("byte string is too large", 24),
            _no_memory("repeated bytes are too long", 12, 2),
        ],
        "Objects/unicodeobject.c": [_no_memory("repeated string is too long", 24)],
    },
)

_READ_IN_PIECES = """\
        res = _bufferedreader_read_generic(self, Py_MIN(n, LARGE_READ));
        for (Py_ssize_t asked = LARGE_READ; res && res != Py_None && asked < n &&
                                            PyBytes_GET_SIZE(res) == asked;) {
            Py_ssize_t more = Py_MIN(n - asked, LARGE_READ);
            PyObject *piece = _bufferedreader_read_generic(self, more);
            if (piece != Py_None)
                PyBytes_ConcatAndDel(&res, piece);
            asked += more;
        }
"""

READS = Edit(
    "large reads",
    "read(n) with a huge n is a way to say all. It must not allocate n bytes.",
    {
        "Modules/_io/bufferedio.c": [
            replace("        res = _bufferedreader_read_generic(self, n);\n", _READ_IN_PIECES),
            before(
                "    res = PyBytes_FromStringAndSize(NULL, n);\n    if (res == NULL)\n        ret",
                "    n = Py_MIN(n, LARGE_READ);\n",
            ),
        ],
        "Modules/_io/textio.c": [
            replace("1.0) * size_hint)", "1.0) * Py_MIN(size_hint, LARGE_READ))")
        ],
        "Modules/_io/fileio.c": [
            before(
                "    bytes = PyBytes_FromStringAndSize(NULL, size);\n",
                "    size = ortet_read_size(self->fd, size);\n",
            )
        ],
        "Modules/posixmodule.c": [
            before(
                "    buffer = PyBytes_FromStringAndSize((char *)NULL, length);\n",
                "    length = ortet_read_size(fd, length);\n",
                2,
            )
        ],
    },
)

_ROTATE = """\
        if (n == PY_SSIZE_T_MAX || n == PY_SSIZE_T_MIN)
            n = PyLong_AsLongLong(args[0]) % Py_MAX(Py_SIZE(deque), 1);
"""

VALUES = Edit(
    "values",
    "These sizes are counted down or can be read back, so they need all their bits.",
    {
        "Modules/_collectionsmodule.c": [
            before("    Py_ssize_t maxlen;          /*", "    int64_t given_maxlen;\n"),
            after(
                "new_deque->maxlen = old_deque->maxlen;\n",
                "        new_deque->given_maxlen = old_deque->given_maxlen;\n",
            ),
            replace('(Py_TYPE(deque)), "Oi",', '(Py_TYPE(deque)), "OL",'),
            replace("deque, old_deque->maxlen, NULL", "deque, old_deque->given_maxlen, NULL"),
            replace(
                'n)NN", Py_TYPE(deque), deque->maxlen', 'L)NN", Py_TYPE(deque), deque->given_maxlen'
            ),
            replace("maxlen=%zd", "maxlen=%lld"),
            replace("deque)->maxlen);", "deque)->given_maxlen);"),
            _int64("Py_ssize_t maxlen = -1;"),
            _as_size("maxlenobj"),
            replace(
                "deque->maxlen = maxlen;",
                "deque->maxlen = ortet_clamp(deque->given_maxlen = maxlen);",
            ),
            replace("Ssize_t(deque->maxlen)", "LongLong(deque->given_maxlen)"),
        ],
        "Modules/clinic/_collectionsmodule.c.h": [after("        n = ival;\n", _ROTATE)],
        "Modules/_csv.c": [
            _int64("Py_ssize_t field_limit", 2),
            replace("field limit (%zd)", "field limit (%lld)"),
            _int64("Py_ssize_t old_limit"),
            _int64("Py_ssize_t new_limit_value"),
            _as_size("new_limit"),
            _from_int64("old_limit"),
        ],
        "Modules/_functoolsmodule.c": [
            _int64("Py_ssize_t maxsize;", 2),
            replace(
                "PyNumber_AsSsize_t(maxsize_O, PyExc_OverflowError)", "PyLong_AsLongLong(maxsize_O)"
            ),
            replace('"nnnn"', '"nnLn"'),
        ],
        "Modules/itertoolsmodule.c": [
            # islice
            replace(
                "Py_ssize_t next;\n    Py_ssize_t stop;\n    Py_ssize_t step;\n    Py_ssize_t cnt;",
                "int64_t next, stop, step, cnt;",
            ),
            _int64("Py_ssize_t start=0, stop=-1"),
            *(
                replace(
                    f"PyNumber_AsSsize_t({a}, PyExc_OverflowError)", f"PyLong_AsLongLong({a})", n
                )
                for a, n in (("a1", 2), ("a2", 1), ("a3", 1))
            ),
            _int64("Py_ssize_t stop = lz->stop;"),
            _int64("Py_ssize_t oldnext;"),
            replace("(size_t)lz->step", "(uint64_t)lz->step"),
            _from_int64("lz->stop"),
            replace('"O(OnNn)n"', '"O(OLNL)L"'),
            replace(
                "Py_ssize_t cnt = PyLong_AsSsize_t(state)", "int64_t cnt = ortet_as_size(state)"
            ),
            # repeat
            replace("*element;\n    Py_ssize_t cnt;", "*element;\n    int64_t cnt;"),
            _int64("Py_ssize_t cnt = -1, n_args;"),
            replace('"O|n:repeat"', '"O|L:repeat"'),
            replace('"%s(%R, %zd)"', '"%s(%R, %lld)"'),
            replace("PyLong_FromSize_t(ro->cnt)", "PyLong_FromLongLong(ro->cnt)"),
            replace('"O(On)", Py_TYPE(ro)', '"O(OL)", Py_TYPE(ro)'),
        ],
    },
)

_LENGTH_SLOT = """\
static Py_ssize_t
slot_sq_length(PyObject *self)
{
    return ortet_narrow_length(ortet_length_by_method(self));
}

const lenfunc ortet_length_slot = slot_sq_length;

int64_t
ortet_length_by_method(PyObject *self)
"""
_RANGE_LENGTH = """\
    return ortet_narrow_length(ortet_range_length((PyObject *)r));
}

int64_t
ortet_range_length(PyObject *r)
{
    return ortet_as_size(((rangeobject *)r)->length);
"""
_LENGTH_HINT = """\
PyObject_LengthHint(PyObject *o, Py_ssize_t defaultvalue)
{
    return ortet_clamp(ortet_length_hint(o, defaultvalue));
}

int64_t
ortet_length_hint(PyObject *o, int64_t defaultvalue)
{
    PyObject *hint, *result;
    int64_t res;
"""
_RETURN_RESULT = "    if (res == -1 && PyErr_Occurred())\n        return NULL;\n    return "
_CHECK_AND_CALL = "\n\n    if (!check_num_args(args, 0))\n        return NULL;\n    res = "


def _wide_wrapper(kind: str, slot: str, call: str) -> Change:
    """For what __len__ and __hash__ of a built-in type call."""
    return replace(
        f"({slot})wrapped;\n    {kind} res;{_CHECK_AND_CALL}(*func)(self);\n"
        f"{_RETURN_RESULT}PyLong_FromSsize_t(",
        f"({slot})wrapped;\n    int64_t res;{_CHECK_AND_CALL}{call}(func, self);\n"
        f"{_RETURN_RESULT}PyLong_FromLongLong(",
    )


LENGTHS = Edit(
    "lengths",
    "A range, or a class with __len__, may be longer than anything in memory.",
    {
        "Objects/typeobject.c": [
            replace("static Py_ssize_t\nslot_sq_length(PyObject *self)\n", _LENGTH_SLOT),
            replace("stack, 1);\n    Py_ssize_t len;", "stack, 1);\n    int64_t len;"),
            replace(
                "len = PyNumber_AsSsize_t(res, PyExc_OverflowError)", "len = ortet_as_size(res)"
            ),
            _wide_wrapper("Py_ssize_t", "lenfunc", "ortet_call_length"),
        ],
        "Objects/rangeobject.c": [
            replace("    return PyLong_AsSsize_t(r->length);\n", _RANGE_LENGTH)
        ],
        "Objects/object.c": [
            replace(
                "IsTrue(PyObject *v)\n{\n    Py_ssize_t", "IsTrue(PyObject *v)\n{\n    int64_t"
            ),
            *(
                replace(f"(*Py_TYPE(v)->{slot})(v)", f"ortet_call_length(Py_TYPE(v)->{slot}, v)")
                for slot in ("tp_as_mapping->mp_length", "tp_as_sequence->sq_length")
            ),
        ],
        "Objects/abstract.c": [
            replace(
                "PyObject_LengthHint(PyObject *o, Py_ssize_t defaultvalue)\n{\n"
                "    PyObject *hint, *result;\n    Py_ssize_t res;\n",
                _LENGTH_HINT,
            ),
            replace("res = PyObject_Length(o);", "res = ortet_length(o);"),
            replace("res = PyLong_AsSsize_t(result);", "res = ortet_as_size(result);"),
        ],
        "Python/bltinmodule.c": [
            replace(
                "Py_ssize_t res;\n\n    res = PyObject_Size(obj);",
                "int64_t res = ortet_length(obj);",
            ),
            _from_int64("res)"),
        ],
        "Python/ceval.c": [],  # includes the next
        "Python/generated_cases.c.h": [
            replace("Py_ssize_t len_i = PyObject_Length(", "int64_t len_i = ortet_length(", 2),
            _from_int64("len_i", 2),
        ],
        "Objects/enumobject.c": [
            _int64("Py_ssize_t      index;"),
            _int64("Py_ssize_t n;"),
            _int64("Py_ssize_t n = "),
            _int64("Py_ssize_t index = ", 2),
            _int64("Py_ssize_t position, seqsize;"),
            replace("PySequence_Size(", "ortet_length(", 3),
            replace("PySequence_GetItem(", "ortet_item("),
            _from_int64("(seqsize"),
            replace('"O(O)n", Py_TYPE(ro)', '"O(O)L", Py_TYPE(ro)'),
            _as_size("state"),
        ],
        "Modules/_operator.c": [
            replace("Py_ssize_t\n_operator_length_hint", "int64_t\n_operator_length_hint"),
            _int64("Py_ssize_t default_value"),
            replace("PyObject_LengthHint(", "ortet_length_hint("),
        ],
        "Modules/clinic/_operator.c.h": [
            replace("Py_ssize_t\n_operator_length_hint", "int64_t\n_operator_length_hint"),
            _int64("Py_ssize_t default_value", 2),
            replace("= 0;\n    Py_ssize_t _return_value", "= 0;\n    int64_t _return_value"),
            _int64("Py_ssize_t ival"),
            _as_size("iobj"),
            _from_int64("_return_value", 3),
        ],
    },
)

BISECT = Edit(
    "bisect",
    "A binary search for an answer goes over a long range.",
    {
        "Modules/_bisectmodule.c": [
            replace("Py_ssize_t", "int64_t", 30),
            replace("PySequence_Size(", "ortet_length(", 2),
            replace("((size_t)lo + hi)", "((uint64_t)lo + hi)", 2),
            replace(
                "sq_item(list, mid)",
                "mid > PY_SSIZE_T_MAX ? ortet_item(list, mid) : sq_item(list, mid)",
                2,
            ),
            replace('"nO"', '"LO"', 2),
        ],
        "Modules/clinic/_bisectmodule.c.h": [
            replace("static Py_ssize_t", "static int64_t", 2),
            *(_int64(f"Py_ssize_t {name}", 8) for name in ("lo", "hi")),
            _int64("Py_ssize_t ival", 4),
            _int64("Py_ssize_t _return_value", 2),
            _as_size("iobj", 4),
            replace("_Py_convert_optional_to_ssize_t(args", "ortet_convert_optional_size(args", 4),
            _from_int64("_return_value", 2),
        ],
    },
)


def _try_wide_iterator(label: str, owner: str, backwards: str) -> Change:
    fields = ", ".join(f"{owner}->{name}" for name in ("start", "step", "length"))
    return after(
        label,
        f"    it = (void *)ortet_iterate_range({fields}, {backwards});\n"
        "    if (it || PyErr_Occurred())\n        return (PyObject *)it;\n",
    )


FAST_PATHS = Edit(
    "fast paths",
    "They end where C's long does. In sum(), that also decides how floats are rounded.",
    {
        "Python/bltinmodule.c": [
            _int64("Py_ssize_t i_result"),
            _int64("Py_ssize_t b;"),
            _int64("long value;"),
            replace("AsLongAndOverflow(result,", "AsLongLongAndOverflow(result,"),
            replace("AsLongAndOverflow(item,", "AsLongLongAndOverflow(item,", 2),
            replace("PY_SSIZE_T_MAX - i_result", "INT64_MAX - i_result"),
            replace("PY_SSIZE_T_MIN - i_result", "INT64_MIN - i_result"),
            _from_int64("i_result", 2),
        ],
        "Objects/rangeobject.c": [
            _try_wide_iterator("\n  long_range:\n", "r", "false"),
            _try_wide_iterator("\nlong_range:\n", "range", "true"),
        ],
    },
)

_STRUCT_ROWS = {
    "l": "sizeof(long),   LONG_ALIGN,     nu_long,        np_long",
    "L": "sizeof(long),   LONG_ALIGN,     nu_ulong,       np_ulong",
    "n": "sizeof(size_t), SIZE_T_ALIGN,   nu_ssize_t,     np_ssize_t",
    "N": "sizeof(size_t), SIZE_T_ALIGN,   nu_size_t,      np_size_t",
    "P": "sizeof(void *), VOID_P_ALIGN,   nu_void_p,      np_void_p",
}
_SIZED_FORMAT = """\
/* These formats have 8 bytes in Python, and 4 in a buffer of a native wheel's. */
static const char *
sized_format(const char *format, Py_ssize_t itemsize)
{
    switch (*format) {
    case 'l': case 'n': return itemsize == 8 ? "q" : "i";
    case 'L': case 'N': case 'P': return itemsize == 8 ? "Q" : "I";
    default: return format;
    }
}

"""

C_TYPES = Edit(
    "C types",
    "long, size_t and pointers have 8 bytes in what programs pack and unpack.",
    {
        "Modules/_struct.c": [
            replace(row, "8, 8, nu_{0}longlong, np_{0}longlong".format("u" * code.isupper()))
            for code, row in _STRUCT_ROWS.items()
        ],
        "Modules/arraymodule.c": [
            replace(
                "(long), l_getitem, l_setitem, l_comp", "(int64_t), q_getitem, q_setitem, q_comp"
            ),
            replace(
                "(long), LL_getitem, LL_setitem, LL_comp",
                "(int64_t), QQ_getitem, QQ_setitem, QQ_comp",
            ),
            replace("intsize = sizeof(long);", "intsize = sizeof(int64_t);", 2),
        ],
        "Objects/memoryobject.c": [
            *(
                replace(f"size = sizeof({name}); break;", "size = 8; break;")
                for name in ("long", "Py_ssize_t", "void *")
            ),
            before("static inline const char *\nadjust_fmt", _SIZED_FORMAT),
            replace(
                "'\\0')\n        return fmt;", "'\\0')\n return sized_format(fmt, view->itemsize);"
            ),
            after(
                "        wfmt = '_';\n",
                "    vfmt = *sized_format(&vfmt, vv->itemsize);\n"
                "    wfmt = *sized_format(&wfmt, ww->itemsize);\n",
            ),
        ],
    },
)

_DECIMAL = "Modules/_decimal"

DECIMAL = Edit(
    "decimal",
    "Precisions and exponents go up to 10**18 in libmpdec's form for 64 bits.",
    {
        f"{_DECIMAL}/libmpdec/mpdecimal.h": [
            replace(
                "MPD_SIZE_MAX SIZE_MAX\ntypedef size_t",
                "MPD_SIZE_MAX UINT64_MAX\ntypedef uint64_t",
                2,
            )
        ],
        # Every allocation's size goes through this.
        f"{_DECIMAL}/libmpdec/typearith.h": [
            replace("*overflow = (mpd_size_t)hi;", "*overflow = hi || lo > SIZE_MAX / 2;")
        ],
        f"{_DECIMAL}/libmpdec/io.c": [replace("(size_t)(ctx->prec", "(mpd_size_t)(ctx->prec", 2)],
        f"{_DECIMAL}/_decimal.c": [
            replace("PyLong_AsSsize_t(", "ortet_as_size(", 13),
            _from_int64("", 7),
            replace(
                "prec=%zd, rounding=%s, Emin=%zd, Emax=%zd",
                "prec=%lld, rounding=%s, Emin=%lld, Emax=%lld",
            ),
            replace('"O(nsnniiOO)"', '"O(LsLLiiOO)"'),
            replace("(CONFIG_64) && _PyHASH_BITS == 61", "(CONFIG_64)"),
            replace("Py_hash_t\n_dec_hash", "int64_t\n_dec_hash"),
            _int64("Py_hash_t hash;"),
            _int64("Py_hash_t result;"),
            replace("return self->hash;", "return ortet_tell_hash(self->hash);"),
        ],
    },
)


def _split_hash(head: str, arguments: str, wide: str, fold: str = "ortet_fold_hash") -> Change:
    """Gives a function's body the name `wide`, and leaves one that folds its result."""
    parameters = head[head.index("(") :]
    return replace(
        f"\n{head}\n{{\n",
        f"\n{head}\n{{\n    return {fold}({wide}({arguments}));\n}}\n\n"
        f"int64_t\n{wide}{parameters}\n{{\n",
    )


_WIDE_ARITHMETIC = """
#undef _PyHASH_BITS
#define _PyHASH_BITS WIDE_HASH_BITS
#undef _PyHASH_MODULUS
#define _PyHASH_MODULUS WIDE_HASH_MODULUS
"""
_IN_64_BITS = after('#include "Python.h"', _WIDE_ARITHMETIC)

HASHES = Edit(
    "hashes",
    "hash() has 64 bits, and the same value as on Linux for numbers and what is made of them.",
    {
        "Objects/longobject.c": [
            _IN_64_BITS,
            _split_hash("long_hash(PyLongObject *v)", "v", "ortet_int_hash"),
            replace("Py_uhash_t", "uint64_t", 6),
            replace("return (Py_hash_t)x;", "return x;"),
        ],
        "Python/pyhash.c": [
            _IN_64_BITS,
            _split_hash(
                "_Py_HashDouble(PyObject *inst, double v)",
                "inst, v",
                "ortet_double_hash",
                "ortet_tell_hash",
            ),
            _int64("Py_uhash_t x, y;"),
            replace(
                "if (x == (Py_uhash_t)-1)\n        x = (Py_uhash_t)-2;\n    return (Py_hash_t)x;",
                "return x == UINT64_MAX ? -2 : x;",
            ),
        ],
        "Objects/complexobject.c": [
            replace("Py_uhash_t", "uint64_t", 7),
            replace("_Py_HashDouble(", "ortet_double_hash(", 2),
            replace("(Py_hash_t)combined", "ortet_tell_hash(combined)"),
        ],
        "Objects/tupleobject.c": [
            _split_hash("tuplehash(PyTupleObject *v)", "v", "ortet_tuple_hash"),
            replace("#if SIZEOF_PY_UHASH_T > 4", "#if 1"),
            replace("Py_uhash_t", "uint64_t", 10),
            replace("PyObject_Hash(", "ortet_hash("),
        ],
        "Objects/object.c": [
            replace("return 0xFCA86420;", "return ortet_tell_hash(0xFCA86420);"),
            after(
                "\nPyObject_Hash(PyObject *v)\n{\n",
                "    if (ortet_hash_tap.is_on)\n        return ortet_hash_overheard(v);\n",
            ),
        ],
        "Objects/typeobject.c": [
            _split_hash("slot_tp_hash(PyObject *self)", "self", "ortet_hash_by_method"),
            _int64("Py_ssize_t h;"),
            replace("h = PyLong_AsSsize_t(res);", "h = ortet_as_size(res);"),
            replace("PyLong_Type.tp_hash(res)", "ortet_int_hash((PyLongObject *)res)"),
            _wide_wrapper("Py_hash_t", "hashfunc", "ortet_call_hash"),
            append("\nconst hashfunc ortet_hash_slot = slot_tp_hash;\n"),
        ],
        "Python/bltinmodule.c": [
            replace("Py_hash_t x;\n\n    x = PyObject_Hash(obj);", "int64_t x = ortet_hash(obj);"),
            _from_int64("x)"),
        ],
        "Python/sysmodule.c": [
            replace("8 * sizeof(Py_hash_t)", "64"),
            replace("FromSsize_t(_PyHASH_MODULUS)", "FromLongLong(WIDE_HASH_MODULUS)"),
        ],
        # A float is a seed by its hash.
        "Modules/_randommodule.c": [
            replace("Py_hash_t hash = PyObject_Hash(", "int64_t hash = ortet_hash("),
            replace("FromSize_t((size_t)hash)", "FromUnsignedLongLong(hash)"),
        ],
    },
)

# Others read only `used`. The object keeps its size, as a wheel's subclass lays its own fields
# after it, so the small table moves to a block of its own.
_WIDE_SETS = """\
typedef struct __attribute__((packed, aligned(4))) {
    PyObject *key;
    int64_t hash;
} wide_entry;

typedef struct {
    PyObject_HEAD
    Py_ssize_t fill, used, mask;
    wide_entry *table, *smalltable;
    Py_ssize_t finger;
    PyObject *weakreflist;
    int64_t hash;
} wide_set;

enum { SET_SIZE = sizeof(PySetObject), SMALL_TABLE_SIZE = PySet_MINSIZE * sizeof(wide_entry) };
static_assert(sizeof(wide_set) <= SET_SIZE, "fits");
static_assert(offsetof(wide_set, used) == offsetof(PySetObject, used), "is read in place");
#define setentry wide_entry
#define PySetObject wide_set
"""
_WIDE_SET_HASHES = """
#define Py_hash_t int64_t
#define Py_uhash_t uint64_t
#define PyObject_Hash ortet_hash
#define _PyObject_HashFast ortet_hash
"""
_NEW_SET = """\
    setentry *small = PyMem_Calloc(1, SMALL_TABLE_SIZE);
    so = (PySetObject *)(small ? type->tp_alloc(type, 0) : PyErr_NoMemory());
    if (so)
        so->smalltable = small;
    else
        PyMem_Free(small);
"""
_NEXT_KEY = "    while (_PyDict_Next(other, &pos, &key, &value, &hash)) {\n"
_ADD_KEY = """\
    while (_PyDict_Next(other, &pos, &key, &value, NULL)) {
        int failed = set_add_key(so, Py_NewRef(key));
        Py_DECREF(key);
        if (failed) {
"""
_DISCARD_KEY = """\
    while (_PyDict_Next(other, &pos, &key, &value, NULL)) {
        hash = ortet_hash(Py_NewRef(key));
        int rv = hash == -1 ? -1 : set_discard_entry(so, key, hash);
"""

SETS = Edit(
    "sets",
    "A set's order follows from all 64 bits of its hashes, and programs print sets.",
    {
        "Objects/setobject.c": [
            replace("sizeof(PySetObject),", "SET_SIZE,", 2),
            before('#include "pycore_setobject.h"', f"#include <stddef.h>\n{_WIDE_SETS}"),
            after('#include "clinic/setobject.c.h"', _WIDE_SET_HASHES),
            replace("size_t perturb", "uint64_t perturb", 3),
            replace("sizeof(so->smalltable)", "SMALL_TABLE_SIZE"),
            replace("    so = (PySetObject *)type->tp_alloc(type, 0);\n", _NEW_SET),
            before("    Py_TYPE(so)->tp_free(so);\n", "    PyMem_Free(so->smalltable);\n"),
            replace(
                "_PyObject_SIZE(Py_TYPE(so))", "_PyObject_SIZE(Py_TYPE(so)) + SMALL_TABLE_SIZE"
            ),
            _split_hash("frozenset_hash(PyObject *self)", "self", "ortet_frozenset_hash"),
            replace("Py_hash_t\nfrozenset_hash(", "Py_ssize_t\nfrozenset_hash("),
            # Dicts, and whoever walks a set, have folded hashes.
            replace(_NEXT_KEY + "        if (set_add_entry(so, key, hash)) {\n", _ADD_KEY),
            replace(
                _NEXT_KEY + "        Py_INCREF(key);\n"
                "        int rv = set_discard_entry(so, key, hash);\n",
                _DISCARD_KEY,
            ),
            replace("KnownHash(other, key, hash)", "KnownHash(other, key, ortet_fold_hash(hash))"),
            replace("Py_hash_t *hash)", "Py_ssize_t *hash)", 2),
            replace("*hash = entry->hash;", "*hash = ortet_fold_hash(entry->hash);", 2),
        ]
    },
)

_OWN = [
    MAXSIZE,
    BOUNDS,
    TRUNCATING,
    AMOUNTS,
    READS,
    VALUES,
    LENGTHS,
    BISECT,
    FAST_PATHS,
    C_TYPES,
    DECIMAL,
    HASHES,
    SETS,
]


def _include(name: str) -> Change:
    python = "<Python.h>" if name.endswith("_decimal.c") else '"Python.h"'
    header = "../" * name.count("/") + "Objects/width.h"
    return after(f"#include {python}", f'\n#include "{header}"\n')


_EDITED = {name for edit in _OWN for name in edit.changes if name.endswith(".c")}
_HEADER = Edit(
    "width.h",
    "It declares what the other edits call. This comes last, so that the line goes first.",
    {name: [_include(name)] for name in sorted(_EDITED) if "libmpdec" not in name},
)

EDITS = [*_OWN, _HEADER]
