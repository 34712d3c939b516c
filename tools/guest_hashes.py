#!/usr/bin/env python3
"""Compares the packs that guests/hashes.txt names with their builds.

guest_hashes.py BUILD [--record [PACK...]] records them instead, along with any further packs.
"""

import difflib
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

RECORD = Path(__file__).resolve().parent.parent / "guests/hashes.txt"

# A stored image also holds hints for the pool, which depend on the kernel. The hash of the image
# itself ends the summary of src/runtime/golden.c, before the trailer of src/engine/cache.c.
TRAILER_BYTES, HASH_BYTES = 72, 32


def hash_of(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def golden_hashes(ortet: Path, pack: Path) -> list[bytes]:
    """Of the pack's language and of each of its programs."""
    with tempfile.TemporaryDirectory() as scratch:
        for entry in pack.iterdir():
            Path(scratch, entry.name).symlink_to(entry)
        subprocess.run([ortet, "guests", "prepare", "--in-place", scratch], check=True)
        images = [file.read_bytes() for file in Path(scratch).glob("*.image")]
    return sorted(image[:-TRAILER_BYTES][-HASH_BYTES:] for image in images)


def describe(build: Path, packs: set[str]) -> Iterator[str]:
    for name in sorted(packs):
        pack = build / "share/ortet/guests" / name
        # No stored state depends on native code, which a profile may change.
        for entry in sorted({*pack.iterdir()} - {*pack.glob("guest.so*")}):
            files = sorted(filter(Path.is_file, entry.rglob("*"))) if entry.is_dir() else [entry]
            yield f"{hash_of(map(Path.read_bytes, files))} {name}/{entry.name}\n"
        images = golden_hashes(build / "bin/ortet", pack)
        yield f"{hash_of(images)} {name}/ golden images: {len(images)}\n"


def main() -> int:
    recorded = RECORD.read_text().splitlines(keepends=True)
    packs = {line.split()[1].partition("/")[0] for line in recorded} | {*sys.argv[3:]}
    found = list(describe(Path(sys.argv[1]).resolve(), packs))
    if sys.argv[2:3] == ["--record"]:
        RECORD.write_text("".join(found))
        return 0
    if found and found == recorded:
        print(f"these packs have their recorded hashes: {', '.join(sorted(packs))}")
        return 0
    sys.stdout.writelines(difflib.unified_diff(recorded, found, "recorded", "built", n=0))
    print("If you changed these guests, run `make record-guests`. If not, their build varies.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
