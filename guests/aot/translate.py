"""Fits wasm2c's C to guests/aot_abi.h.

Only the functions are kept, and the definitions of arithmetic. All that reaches memory, the table
or the host is defined anew, in prelude.h and in the glue that is written here. So an instruction
that neither defines does not compile.
"""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping

from .module import Module, refuse

C_TYPES = {"i": "u32", "I": "u64", "f": "f32", "F": "f64", "v": "v128", "x": "wasm_rt_exnref_t"}
SIZES = {"i": 4, "I": 8, "f": 4, "F": 8}
WASM2C_LETTERS = str.maketrans("iIfFvx", "ijfdox")
MOST_GLOBALS = 16  # as in aot_abi.h

# Each part costs the parsing of the headers, and the last to finish leaves the other cores idle.
PART_SIZE, HOT_PART_SIZE = 3 << 20, 8 << 20

_DROPPED = (
    "  uint8_t* const wasm_rt_local_memory_base = (&instance->w2c_M0)->data;\n",
    "  uint64_t wasm_rt_local_memory_size = (&instance->w2c_M0)->size;\n",
    "  (void)wasm_rt_local_memory_base;\n  (void)wasm_rt_local_memory_size;\n",
    "wasm_rt_local_memory_size = (&instance->w2c_M0)->size;",
    "wasm_rt_local_memory_base, wasm_rt_local_memory_size, ",
    "&instance->w2c_M0, ",
    "FUNC_EPILOGUE;",
    "_default32",
)
_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_VECTOR_NAMES = "#define v128_const simde_wasm_i8x16_const"
_FUNCTION = r"(?m)^\w[\w ]* w2c_g_f\d+\("
_CALL = r"w2c_g_f\d|w2c_h_|CALL_INDIRECT"


def _between(text: str, start: str, end: str) -> str:
    first = text.index(start)
    return text[first : text.index(end, first)]


def _clamp_switch(match: re.Match[str]) -> str:
    cases = match[2].count("case ")
    return (
        f"SWITCH({match[1]}, {cases}u) {{{match[2]}default: __builtin_unreachable(); case {cases}:"
    )


def _rewrite(code: str) -> str:
    for text in _DROPPED:
        code = code.replace(text, "")
    code = code.replace("instance->w2c_M0.pages", "MEMORY_PAGES").replace("instance->w2c_g", "G")
    code = code.replace("w2c_g* instance, ", "").replace("w2c_g* instance", "void")
    code = re.sub(r"\(instance(?:->w2c_h_instance)?(?:, |(?=\)))", "(", code)
    code = re.sub(r"\(instance->w2c_T0, [^(]*\(\*\)\([^)]*\), w2c_g_t", "(", code)
    code = re.sub(r", instance->w2c_T0\.data\[\w+\]\.module_instance", "", code)
    code = re.sub(r"\(u64\)\((\w+)\) \+ (\d{8,})u", r"far_address(\1, \2u)", code)
    code = re.sub(r"_lane(\d+)\(", r"_lane(\1, ", code)
    code = re.sub(
        r"var_([fd])(\d+) ([-+*/])= (\w+);",
        lambda m: f"FLOAT_{m[1].upper()}({_OPERATORS[m[3]]}, var_{m[1]}{m[2]}, {m[4]});",
        code,
    )
    code = re.sub(r"var_([fd])(\d+) = FM(IN|AX)\(", r"var_\1\2 = FM\3_\1(", code)
    code = code.replace("(f32)wasm_quiet(", "demote(").replace("(f64)wasm_quietf(", "promote(")
    return re.sub(r"switch \((\w+)\) \{([^{}]*?)default:", _clamp_switch, code)


def _functions(code: str) -> Iterator[str]:
    starts = [match.start() for match in re.finditer(_FUNCTION, code)]
    for start, end in zip(starts, [*starts[1:], len(code)], strict=True):
        head, _, body = code[start:end].partition("FUNC_PROLOGUE;")
        # A function that calls none adds one frame at most, for which the stack has room.
        yield head + ("CHECK_STACK;" if re.search(_CALL, body) else "") + body


def _string(text: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'


def _result(kind: str) -> str:
    letters = kind.partition(":")[2]
    if len(letters) > 1:
        return f"struct wasm_multi_{letters.translate(WASM2C_LETTERS)}"
    return C_TYPES.get(letters, "void")


def _declare(name: str, kind: str) -> str:
    parameters = [f"{C_TYPES[letter]} a{n}" for n, letter in enumerate(kind.partition(":")[0])]
    return f"{_result(kind)} {name}({', '.join(parameters) or 'void'})"


def _fields(letters: str) -> list[str]:
    return [f"{letter}{n}" for n, letter in enumerate(letters.translate(WASM2C_LETTERS))]


def _name(module: Module, number: int) -> str:
    return f"w2c_h_{number}" if number < len(module.imports) else f"w2c_g_f{number}"


def _type_number(module: Module, kind: str) -> int:
    return module.types.index(kind) + 1


def _table_room(module: Module) -> int:
    return 1 << len(module.table).bit_length()


def labels(module: Module) -> Iterator[str]:
    """Each function's symbol. A profile goes by these, so it fits other modules' functions too."""
    names, uses = module.function_names(), collections.Counter[str]()
    for number in range(len(module.functions)):
        name = re.sub(rb"\W", b"_", names.get(number, b""))[:60].decode()
        uses[name] += 1
        yield f"w.{name}.{uses[name]}"


def _declarations(module: Module) -> Iterator[str]:
    for results in sorted({kind.partition(":")[2] for kind in module.types}):
        if len(results) > 1:
            fields = zip(results, _fields(results), strict=True)
            members = "".join(f"{C_TYPES[letter]} {field};" for letter, field in fields)
            yield f"{_result(':' + results)} {{{members}}};"
    for number, kind in enumerate(module.types):
        yield f"typedef {_declare(f'type_{number}', kind)};"
        yield f"type_{number} elsewhere_{number};"
        yield f"enum {{ TYPE_{number} = {_type_number(module, kind)} }};"
    for number, (kind, label) in enumerate(zip(module.functions, labels(module), strict=True)):
        yield f'type_{module.types.index(kind)} {_name(module, number)} __asm__("{label}");'
    mutable = 0
    for number, each in enumerate(module.globals):
        if each.is_mutable:
            yield f"#define G{number} GLOBAL({C_TYPES[each.letter]}, {mutable})"
            mutable += 1
        else:
            yield f"#define G{number} CONSTANT({C_TYPES[each.letter]}, {each.bits}ull)"
    yield f"enum {{ TABLE_ROOM = {_table_room(module)} }};"
    yield "extern const ortet_aot_slot table[TABLE_ROOM];"
    yield f"extern const char tags[{len(module.tags) + 1}];"


def _import_stub(number: int, kind: str) -> str:
    parameters, _, results = kind.partition(":")
    if set(parameters) - set("iI") or results not in ("", "i"):
        raise refuse("it imports a function of a type that the host has none of")
    args = "".join(f"a{n}, " for n in range(len(parameters)))
    call = f"HOST->call_import({number}, (const u64[]){{{args}0}})"
    return f"{_declare(f'w2c_h_{number}', kind)} {{ {'return ' if results else ''}{call}; }}"


def _slot_stub(module: Module, number: int, kind: str) -> str:
    parameters, _, results = kind.partition(":")
    lines = [f"ortet_aot_value values[{len(kind)}] = {{0}};"]
    if "x" not in kind:  # the host refuses such a call
        lines += [f"PUT({n}, a{n});" for n in range(len(parameters))]
    lines.append(f"HOST->call_slot(CONTEXT->slot, name_{_type_number(module, kind)}, values);")
    if results:
        places = [f"r.{field}" for field in _fields(results)] if results[1:] else ["r"]
        lines.append(f"{_result(kind)} r = {{0}};")
        lines += [f"TAKE({n}, {place});" for n, place in enumerate(places) if "x" not in kind]
        lines.append("return r;")
    return f"{_declare(f'elsewhere_{number}', kind)} {{ {' '.join(lines)} }}"


def _glue(module: Module, sha256: str) -> Iterator[str]:
    def type_name(function: int) -> str:
        return f"name_{_type_number(module, module.functions[function])}"

    def address(function: int) -> str:
        return f"(void (*)(void)){_name(module, function)}"

    yield '#include "module.h"\n#include "runtime.h"'
    for kind in dict.fromkeys(module.types):
        yield f'static const char name_{_type_number(module, kind)}[] = "{kind}";'
    yield from (_import_stub(n, module.functions[n]) for n in range(len(module.imports)))
    yield from (_slot_stub(module, n, kind) for n, kind in enumerate(module.types))
    if any(len(kind) > len("iiii:") or set(kind) & set("vx") for kind in module.tags):
        raise refuse("it has an exception that carries more than four numbers")
    yield f"const char tags[{len(module.tags) + 1}];"
    yield "const ortet_aot_slot table[TABLE_ROOM] = {"
    for slot, function in enumerate(module.table):
        if function is not None:
            number = _type_number(module, module.functions[function])
            yield f"[{slot}] = {{{address(function)}, SLOT_TYPE({slot}, {number})}},"
    yield "};\nstatic const ortet_aot_import imports[] = {"
    for number, (home, name) in enumerate(module.imports):
        yield f"{{{_string(home)}, {_string(name)}, {type_name(number)}}},"
    yield "{0}};\nstatic const ortet_aot_export exports[] = {"
    for name, number in module.exports.items():
        yield f"{{{_string(name)}, {type_name(number)}, {address(number)}}},"
    mutable = [each for each in module.globals if each.is_mutable]
    if len(mutable) > MOST_GLOBALS:
        raise refuse(f"it has more than {MOST_GLOBALS} mutable globals")
    yield f"""{{0}}}};
__attribute__((visibility("default"))) const ortet_aot_module ortet_aot = {{
    ORTET_AOT_VERSION, "{sha256}", __ehdr_start, etext, {module.least_pages}, {module.most_pages},
    {len(module.imports)}, {len(module.exports)}, {len(module.table)}, {len(mutable)},
    imports, exports, table, {{{", ".join(f"{each.bits}ull" for each in mutable)}}},
    {{{", ".join(str(SIZES[each.letter]) for each in mutable)}}}}};"""


def _parts(functions: Iterable[str], size: int) -> Iterator[str]:
    part, room = [], size
    for function in functions:
        part.append(function)
        room -= len(function)
        if room <= 0:
            yield "".join(part)
            part, room = [], PART_SIZE
    yield "".join(part)


def translate(module: Module, sha256: str, text: str, heat: Mapping[str, int]) -> dict[str, str]:
    """C files by their names, from what wasm2c made of `module.bare()`.

    Functions whose labels have the most `heat` share a file, so that they can inline each other.
    """
    first = re.compile(_FUNCTION).search(text, text.rindex("wasm2c_g_get_func_type("))
    head, code = (text[: first.start()], text[first.start() :]) if first else (text, "")
    header = [
        '#include "prelude.h"',
        _between(head, "#define I32_CLZ(x) (", "#endif"),
        _between(head, "#define DIV_S(", "#define FMIN("),
        _between(head, "#define TRUNC_S(", "static float quiet_nanf("),
        _between(head, _VECTOR_NAMES, "#endif") if _VECTOR_NAMES in head else "",
        '#include "floats.h"',
        *_declarations(module),
    ]
    files = {"module.h": "\n".join(header) + "\n", "glue.c": "\n".join(_glue(module, sha256))}
    code = re.sub(r"&w2c_g_e(\d+)\w*", r"(tags + \1)", _rewrite(code))
    own_labels = list(labels(module))[len(module.imports) :]
    labelled = zip(own_labels, _functions(code), strict=True)
    functions = [function for _, function in sorted(labelled, key=lambda f: -heat.get(f[0], 0))]
    parts = _parts(functions, HOT_PART_SIZE if heat else PART_SIZE)
    return files | {f"part{n}.c": f'#include "module.h"\n{part}' for n, part in enumerate(parts)}
