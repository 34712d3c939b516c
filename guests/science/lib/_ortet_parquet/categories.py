"""Writes the columns of categoricals into a Parquet file that has nulls in their places.

A reader takes the categories from a column's dictionary page, and whether they are ordered from the
Arrow schema in the footer. arro3 would write only those that occur, in the order in which they do,
and never as ordered. The numbers of fields are those of parquet.thrift and of Arrow's Schema.fbs.
"""

import base64
import struct
from typing import Any

import numpy as np

from . import thrift
from .thrift import I32, I64, LIST, STRUCT, Struct

_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_UNCOMPRESSED = 0
_PAGE_ROWS = 1 << 16
_IPC_PREFIX = 8  # a marker and the length of the message


def _bit_packed(values: Any, width: int) -> bytes:
    """One run of Parquet's hybrid encoding."""
    padded = np.zeros(-(-len(values) // 8) * 8, "<u4")
    padded[: len(values)] = values
    bits = np.unpackbits(padded.view("u1").reshape(-1, 4), axis=1, count=width, bitorder="little")
    return thrift.varint(len(padded) // 8 << 1 | 1) + bytes(np.packbits(bits, bitorder="little"))


def _page(kind: int, header_field: int, header: list[int], body: bytes) -> bytes:
    own = {number: (I32, value) for number, value in enumerate(header, 1)}
    sizes = {2: (I32, len(body)), 3: (I32, len(body))}
    return thrift.encode({1: (I32, kind), **sizes, header_field: (STRUCT, own)}) + body


def _data_page(codes: Any, width: int) -> bytes:
    levels = _bit_packed(codes >= 0, 1)
    body = struct.pack("<I", len(levels)) + levels
    body += bytes([width]) + _bit_packed(codes[codes >= 0], width)
    return _page(_DATA_PAGE, 5, [len(codes), _RLE_DICTIONARY, _RLE, _RLE], body)


def _append_chunk(file: bytearray, old: Struct, values: Any) -> Struct:
    """Returns the ColumnChunk, without the statistics and page indexes of the nulls."""
    texts = [text.encode() for text in values.categories]
    start = len(file)
    plain = b"".join(struct.pack("<I", len(text)) + text for text in texts)
    file += _page(_DICTIONARY_PAGE, 7, [len(texts), _PLAIN], plain)
    data_start, width = len(file), max(1, (len(texts) - 1).bit_length())
    for at in range(0, len(values), _PAGE_ROWS):
        file += _data_page(values.codes[at : at + _PAGE_ROWS], width)
    size = (I64, len(file) - start)
    about = {number: old[3][1][number] for number in (1, 3, 5)}  # type, path, number of values
    about |= {2: (LIST, (I32, [_PLAIN, _RLE, _RLE_DICTIONARY])), 4: (I32, _UNCOMPRESSED)}
    about |= {6: size, 7: size, 9: (I64, data_start), 11: (I64, start)}
    return {2: (I64, 0), 3: (STRUCT, about)}


def _mark_ordered(message: bytearray, column: int) -> None:
    """Gives a field a new DictionaryEncoding, at the end, as a FlatBuffer only points forward."""

    def number(kind: str, at: int) -> int:
        return int(struct.unpack_from(f"<{kind}", message, at)[0])

    def follow(at: int) -> int:
        return at + number("I", at)

    def member(table: int, index: int) -> int:
        return table + number("H", table - number("i", table) + 4 + 2 * index)

    schema = follow(member(follow(_IPC_PREFIX), 2))
    field = follow(follow(member(schema, 1)) + 4 + 4 * column)
    pointer = member(field, 4)
    message += bytes(-len(message) % 8)
    struct.pack_into("<I", message, pointer, len(message) + 16 - pointer)
    # Two tables, each after its layout: an id that no other field has, the type of the indices
    # and isOrdered; then that type, which is 32 bits with a sign.
    message += struct.pack("<5H6x", 10, 24, 8, 4, 16)
    message += struct.pack("<iIq?7x", 16, 28, 1 << 32 | column, True)
    message += struct.pack("<4H", 8, 12, 4, 8) + struct.pack("<ii?7x", 8, 32, True)
    struct.pack_into("<I", message, 4, len(message) - _IPC_PREFIX)


def restore(content: bytes, columns: dict[tuple[int, str], Any]) -> bytes:
    """`columns` has the categoricals, by the place and the name of their fields."""
    if not columns:
        return content
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer, file = thrift.decode(content[start:]), bytearray(content[:start])
    by_path = {(name.encode(),): values for (_, name), values in columns.items()}
    first = 0
    for group in thrift.items(footer, 4):
        end, chunks = first + group[3][1], thrift.items(group, 1)
        for at, chunk in enumerate(chunks):
            if (path := tuple(thrift.items(chunk[3][1], 3))) in by_path:
                chunks[at] = _append_chunk(file, chunk, by_path[path][first:end])
        for total, part in (2, 6), (6, 7):  # the sizes before and after compression
            group[total] = I64, sum(chunk[3][1][part][1] for chunk in chunks)
        first = end
    (entry,) = (each for each in thrift.items(footer, 5) if each[1][1] == b"ARROW:schema")
    message = bytearray(base64.b64decode(entry[2][1]))
    for (at, _), values in columns.items():
        if values.ordered:
            _mark_ordered(message, at)
    entry[2] = thrift.BINARY, base64.b64encode(message)
    encoded = thrift.encode(footer)
    return b"".join([file, encoded, struct.pack("<I", len(encoded)), content[-4:]])
