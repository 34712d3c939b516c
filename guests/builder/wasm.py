"""Just enough of the WebAssembly binary format to move sections about."""

from collections.abc import Iterator

HEADER_SIZE = 8
CUSTOM_SECTION = 0
EXPORT_SECTION = 7


def leb(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def sized(data: bytes) -> bytes:
    return leb(len(data)) + data


class Reader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    def leb(self) -> int:
        number = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return number

    def sized(self) -> bytes:
        size = self.leb()
        self.at += size
        return self.data[self.at - size : self.at]

    def sections(self) -> Iterator[tuple[int, bytes]]:
        while self.at < len(self.data):
            yield self.leb(), self.sized()


def without_debug_info(module: bytes) -> bytes:
    """Drops DWARF, which holds build paths, and keeps the function names for backtraces."""
    return module[:HEADER_SIZE] + b"".join(
        leb(kind) + sized(body)
        for kind, body in Reader(module, HEADER_SIZE).sections()
        if kind != CUSTOM_SECTION or not Reader(body).sized().startswith(b".debug_")
    )


def export_names(module: bytes) -> list[str]:
    exports = Reader(dict(Reader(module, HEADER_SIZE).sections())[EXPORT_SECTION])
    entries = [(exports.sized(), exports.leb(), exports.leb()) for _ in range(exports.leb())]
    return [name.decode() for name, _, _ in entries]
