"""Gives a module's object file the isolation that a shared library would have.

Every symbol becomes local, except its init function, which takes the module's whole name. Its
static constructors wait for that function, as they may call Python.
"""

from collections.abc import Mapping

from builder import BuildError, wasm

# From WebAssembly's conventions for object files.
WEAK, LOCAL, HIDDEN, UNDEFINED, EXPORTED, EXPLICIT_NAME = 1, 2, 4, 0x10, 0x20, 0x40
DATA_SYMBOL, SECTION_SYMBOL, TAG_SYMBOL = 1, 3, 4
CONSTRUCTORS, COMDATS, SYMBOL_TABLE = 6, 7, 8


def _rewrite_symbols(table: bytes, renamed: Mapping[int | bytes, str]) -> bytes:
    """`renamed` holds, by number or by name, the symbols that stay visible."""
    reader = wasm.Reader(table)
    count = reader.leb()
    parts, missing = [wasm.leb(count)], dict(renamed)
    for number in range(count):
        kind, flags = reader.leb(), reader.leb()
        is_data, defined = kind == DATA_SYMBOL, not flags & UNDEFINED
        index = b"" if is_data else wasm.leb(reader.leb())
        named = kind != SECTION_SYMBOL and (is_data or defined or flags & EXPLICIT_NAME)
        name = reader.sized() if named else b""
        place = [wasm.leb(reader.leb()) for _ in range(3 if is_data and defined else 0)]
        if defined and kind != TAG_SYMBOL:  # thrower and catcher must share their tag
            flags &= ~(WEAK | LOCAL | HIDDEN | EXPORTED)
            new_name = missing.pop(number, None) or missing.pop(name, None)
            name, flags = (new_name.encode(), flags) if new_name else (name, flags | LOCAL)
        parts += [wasm.leb(kind), wasm.leb(flags), index, wasm.sized(name) if named else b""]
        parts += place
    if missing:
        raise BuildError(f"no object defines {next(iter(missing))!r}")
    return b"".join(parts)


def _init_function(name: str, constructors: list[str], inner: str) -> str:
    declarations = "".join(f"void {each}(void);\n" for each in constructors)
    calls = "".join(f"{each}(); " for each in constructors)
    body = f"static int done; if (!done) {{ done = 1; {calls}}} return {inner}();"
    return f"{declarations}void *{inner}(void);\nvoid *{name}(void) {{ {body} }}\n"


def isolate(data: bytes, module: str) -> tuple[bytes, str]:
    """Returns the object, and C source to link with it if it has constructors."""
    init, source = f"PyInit_{module.replace('.', '_')}", ""
    parts = [data[: wasm.HEADER_SIZE]]
    for kind, body in wasm.Reader(data, wasm.HEADER_SIZE).sections():
        reader = wasm.Reader(body)
        if kind == wasm.CUSTOM_SECTION and reader.sized() == b"linking":
            body = wasm.sized(b"linking") + wasm.leb(reader.leb())
            linking = dict(reader.sections())
            linking.pop(COMDATS, None)
            listed = wasm.Reader(linking.pop(CONSTRUCTORS, b"\0"))
            pairs = [(listed.leb(), listed.leb()) for _ in range(listed.leb())]
            order = [symbol for _, symbol in sorted(pairs, key=lambda pair: pair[0])]
            renamed: dict[int | bytes, str] = {symbol: f"{init}_{symbol}" for symbol in order}
            inner = f"{init}_itself" if order else init
            if order:
                source = _init_function(init, list(renamed.values()), inner)
            renamed[f"PyInit_{module.rpartition('.')[2]}".encode()] = inner
            linking[SYMBOL_TABLE] = _rewrite_symbols(linking[SYMBOL_TABLE], renamed)
            body += b"".join(wasm.leb(part) + wasm.sized(text) for part, text in linking.items())
        parts += [wasm.leb(kind), wasm.sized(body)]
    return b"".join(parts), source
