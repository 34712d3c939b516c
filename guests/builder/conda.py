"""Programs from conda-forge, unpacked without a conda client."""

import io
import os
import subprocess
import tarfile
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from . import BuildError, cache, jobs, lock, sources

# A package is a zip file around a tar.zst, and Python reads Zstandard only from 3.14 on.
_UNZSTD = """
#include <stdio.h>
#include "zstd.c"
int main(void) {
    static char from[1 << 17], to[1 << 17];
    ZSTD_DCtx *context = ZSTD_createDCtx();
    size_t left = 1;
    for (size_t length; (length = fread(from, 1, sizeof from, stdin));)
        for (ZSTD_inBuffer in = {from, length, 0}; in.pos < in.size;) {
            ZSTD_outBuffer out = {to, sizeof to, 0};
            left = ZSTD_decompressStream(context, &out, &in);
            if (ZSTD_isError(left) || fwrite(to, 1, out.pos, stdout) != out.pos)
                return 1;
        }
    return left || fflush(stdout);
}
"""


@cache.step
def _unzstd(out: Path, zstd: Path) -> None:
    (out / "main.c").write_text(_UNZSTD)
    compiler = os.environ.get("CC", "cc").split()
    flags = ["-O2", "-w", "-fwhole-program", f"-I{zstd}", "-pthread"]
    jobs.run([*compiler, *flags, "main.c", "-o", "unzstd"], cwd=out)


def _extract(source: lock.Source, out: Path) -> None:
    unzstd = _unzstd(sources.unpack("zstd") / "zstd") / "unzstd"
    with zipfile.ZipFile(io.BytesIO(sources.fetch(source))) as package:
        (name,) = (name for name in package.namelist() if name.startswith("pkg-"))
        packed = Path(package.extract(name, out))
    patterns = source.only.split() or ["*"]
    links = {}
    with (
        packed.open("rb") as file,
        subprocess.Popen([unzstd], stdin=file, stdout=subprocess.PIPE) as process,
        tarfile.open(fileobj=process.stdout, mode="r|", ignore_zeros=True) as archive,
    ):
        for member in archive:
            if member.name.startswith("/") or ".." in PurePosixPath(member.name).parts:
                raise BuildError(f"{source.name} holds a path outside itself: {member.name}")
            if not any(fnmatchcase(member.name, each) for each in patterns):
                continue
            path = out / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif member.isfile() and (content := archive.extractfile(member)):
                path.write_bytes(content.read())
                path.chmod(member.mode & 0o755)
    for path, target in links.items():  # last, so that nothing is written through one
        path.symlink_to(target)
    packed.unlink()
    if process.returncode:
        raise BuildError(f"cannot unpack {source.name}")


def install(*names: str) -> Path:
    """One prefix with the files of these entries of sources.lock. What else they depend on is
    taken from the system."""
    pinned = [lock.source(name) for name in names]

    def fill(out: Path) -> None:
        for source in pinned:
            _extract(source, out)

    key = cache.key_of([(source.sha256, source.only.split()) for source in pinned])
    return cache.cached(f"conda-{names[0]}", key, fill)
