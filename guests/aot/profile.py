"""Profiles: how often each edge of each function was taken.

LLVM's own runtime and tool for them are not among zig's files. So the counters are read from the
instrumented object's memory, and written in the indexed format that clang reads.
"""

import bisect
import ctypes
import hashlib
import itertools
import struct
from collections.abc import Mapping
from pathlib import Path

from builder.wasm import Reader

# By a function's label: the hash of its control flow, and its counts.
Profile = dict[str, tuple[int, list[int]]]

_RECORD = "<QQq24xI12x"  # of the pinned LLVM: name, hash, place of the counters, their number
_MAGIC, _VERSION_7_OF_IR = 0x8169666F72706CFF, 7 | 1 << 56
_CUTOFFS = (10000, *range(100000, 1000000, 100000), 950000, 990000, 999000, 999900, 999990, 999999)


def _key(label: str) -> int:
    return int.from_bytes(hashlib.md5(label.encode(), usedforsecurity=False).digest()[:8], "little")


def _sections(elf: bytes) -> dict[bytes, tuple[int, int]]:
    """The address and size of each."""
    start, size, count, names = struct.unpack_from("<Q10xHHH", elf, 40)
    headers = [struct.unpack_from("<I12xQQQ", elf, start + size * n) for n in range(count)]
    return {
        elf[headers[names][2] + name :][:64].partition(b"\0")[0]: (address, length)
        for name, address, _, length in headers
    }


def read_counters(library: Path) -> Profile:
    """Of an instrumented object that this process has loaded.

    A function that never ran is left out. It is then optimised as usual, and not as cold.
    """
    module = ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(library)), "ortet_aot"))
    base = ctypes.c_size_t.from_address(module + 72).value  # its `code`
    sections = {name: (base + at, n) for name, (at, n) in _sections(library.read_bytes()).items()}
    source, labels = Reader(ctypes.string_at(*sections[b"__llvm_prf_names"])), []
    while source.at < len(source.data):
        size, _ = source.leb(), source.leb()
        labels += source.data[source.at : source.at + size].decode().split("\1")
        source.at += size
    by_key, profile = {_key(label): label for label in labels}, {}
    first, size = sections[b"__llvm_prf_data"]
    for at in range(first, first + size, struct.calcsize(_RECORD)):
        key, shape, offset, count = struct.unpack_from(_RECORD, ctypes.string_at(at, 64))
        counts = list(struct.unpack(f"<{count}Q", ctypes.string_at(at + offset, 8 * count)))
        if any(counts):
            profile[by_key[key]] = shape, counts
    return profile


def _words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _summary(profile: Profile) -> bytes:
    """For each cutoff, in millionths of all counts, the least count among those that make it up."""
    counts = sorted((n for _, each in profile.values() for n in each), reverse=True)
    totals = list(itertools.accumulate(counts))
    entries = []
    for cutoff in _CUTOFFS:
        last = bisect.bisect_left(totals, totals[-1] * cutoff // 1000000)
        entries += [cutoff, counts[last], last + 1]
    fields = len(profile), len(counts), counts[0], counts[0], counts[0], totals[-1]
    return _words(len(fields), len(_CUTOFFS), *fields, *entries)


def indexed(profile: Profile) -> bytes:
    """A header, a summary, the buckets of a hash table, and where each of them is."""
    room = 1 << len(profile).bit_length()
    buckets: Mapping[int, list[bytes]] = {number: [] for number in range(room)}
    for label, (shape, counts) in profile.items():
        data = _words(shape, len(counts), *counts, 8)  # the last is the size of no value profile
        item = _words(_key(label), len(label), len(data)) + label.encode() + data
        buckets[_key(label) % room].append(item)
    header_size, body, places = 40, bytearray(_summary(profile)), []
    for items in buckets.values():
        places.append(header_size + len(body) if items else 0)
        if items:
            body += struct.pack("<H", len(items)) + b"".join(items)
    body += bytes(-len(body) % 8)
    header = _words(_MAGIC, _VERSION_7_OF_IR, 0, 0, header_size + len(body))
    return header + bytes(body) + _words(room, len(profile), *places)
