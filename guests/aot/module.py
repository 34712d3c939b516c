"""What a module declares, and the bare form of it that wasm2c is given."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from builder import BuildError
from builder.wasm import HEADER_SIZE, Reader, leb, sized

CUSTOM, TYPE, IMPORT, FUNCTION, TABLE, MEMORY, GLOBAL, EXPORT, START, ELEMENT, CODE = range(11)
TAG = 13
LETTERS = {0x7F: "i", 0x7E: "I", 0x7D: "f", 0x7C: "F", 0x7B: "v", 0x69: "x"}
END = 0x0B
MOST_PAGES = 65536
START_EXPORT = "ortet.start"  # as in src/engine/prepare.h


@dataclass(frozen=True)
class Global:
    letter: str
    is_mutable: bool
    bits: int


def refuse(reason: str) -> BuildError:
    return BuildError(f"the module cannot be precompiled: {reason}")


def _letters(source: Reader) -> str:
    codes = source.sized()
    if not set(codes) <= LETTERS.keys():
        raise refuse("it passes references")
    return "".join(LETTERS[code] for code in codes)


def _constant(source: Reader) -> int:
    """The bits of a constant expression."""
    opcode = source.leb()
    start = source.at
    if opcode in (0x41, 0x42):
        number = source.leb()
        width = 7 * (source.at - start)
        bits = (number - (number >> (width - 1) << width)) % (
            1 << 32 if opcode == 0x41 else 1 << 64
        )
    elif opcode in (0x43, 0x44):
        source.at += 4 if opcode == 0x43 else 8
        bits = int.from_bytes(source.data[start : source.at], "little")
    else:
        raise refuse("it starts a global or a segment from something other than a number")
    if source.leb() != END:
        raise refuse("it has an extended constant expression")
    return bits


def _limits(source: Reader) -> tuple[int, int | None]:
    flags = source.leb()
    if flags > 1:
        raise refuse("it has a shared or a 64-bit memory or table")
    return source.leb(), source.leb() if flags else None


class Module:
    """wasm2c validates the code. The sections that it is not shown are checked here."""

    def __init__(self, binary: bytes) -> None:
        self._header = binary[:HEADER_SIZE]
        self._sections = list(Reader(binary, HEADER_SIZE).sections())
        self.types = [self._type(each) for each in self._entries(TYPE)]
        imports = [self._import(each) for each in self._entries(IMPORT)]
        self.imports = [(module, name) for module, name, _ in imports]
        self._type_numbers = [number for _, _, number in imports]
        self._type_numbers += [each.leb() for each in self._entries(FUNCTION)]
        self.functions = [self.types[number] for number in self._type_numbers]
        self.globals = [
            Global(LETTERS[each.leb()], bool(each.leb()), _constant(each))
            for each in self._entries(GLOBAL)
        ]
        self.tags = [self.types[(each.leb(), each.leb())[1]] for each in self._entries(TAG)]
        memories = [_limits(each) for each in self._entries(MEMORY)]
        if len(memories) != 1:
            raise refuse("it must define exactly one memory")
        self.least_pages, most = memories[0]
        self.most_pages = MOST_PAGES if most is None else most
        self.table = self._table()
        self.exports = self._exports()

    def _entries(self, kind: int) -> Iterator[Reader]:
        """A section's reader, once for each of its entries."""
        source = Reader(dict(self._sections).get(kind, b"\0"))
        return itertools.repeat(source, source.leb())

    @staticmethod
    def _type(source: Reader) -> str:
        if source.leb() != 0x60:
            raise refuse("it has GC types")
        return f"{_letters(source)}:{_letters(source)}"

    @staticmethod
    def _import(source: Reader) -> tuple[bytes, bytes, int]:
        module, name = source.sized(), source.sized()
        if source.leb():
            raise refuse("it imports something other than a function")
        return module, name, source.leb()

    def _table(self) -> list[int | None]:
        sizes = [(each.leb(), _limits(each)[0])[1] for each in self._entries(TABLE)]
        if len(sizes) > 1:
            raise refuse("it has several tables")
        table: list[int | None] = [None] * sum(sizes)
        for each in self._entries(ELEMENT):
            form = each.leb()
            if form not in (0, 2) or (form and each.leb()):
                raise refuse("it has an element segment that is not a plain list of functions")
            first = _constant(each)
            each.at += 1 if form else 0  # the kind of its elements
            functions = [each.leb() for _ in range(each.leb())]
            if first + len(functions) > len(table):
                raise refuse("it has an element segment outside its table")
            table[first : first + len(functions)] = functions
        return table

    def _exports(self) -> dict[bytes, int]:
        entries = [(each.sized(), each.leb(), each.leb()) for each in self._entries(EXPORT)]
        found = {name: number for name, kind, number in entries if not kind}
        if start := dict(self._sections).get(START):
            found[START_EXPORT.encode()] = Reader(start).leb()
        return found

    def function_names(self) -> dict[int, bytes]:
        for kind, body in self._sections:
            source = Reader(body)
            if kind == CUSTOM and source.sized() == b"name":
                names = Reader(dict(source.sections()).get(1, b"\0"))
                return {names.leb(): names.sized() for _ in range(names.leb())}
        return {}

    def bare(self) -> bytes:
        """With no names, exports or segments, so that wasm2c calls everything by its number."""
        count = len(self.imports)
        imports = leb(count) + b"".join(
            sized(b"h") + sized(b"%d" % number) + b"\0" + leb(self._type_numbers[number])
            for number in range(count)
        )
        return self._header + b"".join(
            leb(kind) + sized(imports if kind == IMPORT else body)
            for kind, body in self._sections
            if kind in (TYPE, IMPORT, FUNCTION, TABLE, MEMORY, GLOBAL, CODE, TAG)
        )
