"""Thrift's compact protocol, as far as the footers that arro3 writes use it."""

from io import BytesIO
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, _SET, _MAP, STRUCT = range(1, 13)

# The type and the value of each field, by its number. A list is its items' type and its items.
Struct = dict[int, tuple[int, Any]]


def items(fields: Struct, number: int) -> list[Any]:
    return fields[number][1][1]  # type: ignore[no-any-return]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def _read_varint(stream: BytesIO) -> int:
    (byte,) = stream.read(1)
    return byte if byte < 128 else byte & 127 | _read_varint(stream) << 7


def _read(stream: BytesIO, kind: int) -> Any:
    if kind in (I16, I32, I64):
        zigzag = _read_varint(stream)
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind == BINARY:
        return stream.read(_read_varint(stream))
    if kind == LIST:
        count, kind = divmod(stream.read(1)[0], 16)
        count = _read_varint(stream) if count == 15 else count
        return kind, [_read(stream, kind) for _ in range(count)]
    if kind == STRUCT:
        fields, number = {}, 0
        while head := stream.read(1)[0]:
            step, kind = divmod(head, 16)
            number = number + step if step else _read(stream, I16)
            fields[number] = kind, _read(stream, kind)
        return fields
    return stream.read({TRUE: 0, FALSE: 0, BYTE: 1, DOUBLE: 8}[kind])


def decode(content: bytes) -> Struct:
    return _read(BytesIO(content), STRUCT)  # type: ignore[no-any-return]


def encode(value: Any, kind: int = STRUCT) -> bytes:
    if kind in (I16, I32, I64):
        return varint(value << 1 ^ value >> 63)
    if kind == BINARY:
        return varint(len(value)) + bytes(value)
    if kind == LIST:
        kind, members = value
        head = bytes([min(len(members), 15) << 4 | kind])
        head += varint(len(members)) if len(members) >= 15 else b""
        return head + b"".join(encode(each, kind) for each in members)
    if kind == STRUCT:
        parts: list[bytes] = []
        last = 0
        for number, (kind, member) in sorted(value.items()):
            is_near = number - last < 16
            head = (
                bytes([number - last << 4 | kind])
                if is_near
                else bytes([kind]) + encode(number, I16)
            )
            parts += head, encode(member, kind)
            last = number
        return b"".join(parts) + b"\0"
    return bytes(value)
