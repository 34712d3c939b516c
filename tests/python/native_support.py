"""Wheels for the tests of packages, and the native libraries that go into them."""

import functools
import sys
import zipfile

from support import DATA, ROOT
from wasmtime import wat2wasm

sys.path.insert(0, str(ROOT / "guests"))
from builder import cache, side, zig  # noqa: E402

from python import recipe  # noqa: E402

TAGS = "cp314-cp314-pyemscripten_2026_0_wasm32"
SUFFIX = ".cpython-314-wasm32-emscripten.so"


def wheel(folder, name="greet", version="1.0", files=None, tags="py3-none-any"):
    path = folder / f"{name}-{version}-{tags}.whl"
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}/__init__.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/entry_points.txt": f"[plugins]\nfirst = {name}:VERSION\n",
        **(files or {}),
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return path


def write(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return root


def value(box, code):
    return box.python(code).check().value


def _built(source, output, flags, more=(), own_abi=True):
    cc = zig.toolchain()
    code = cc.compile(DATA / "native" / source, [*flags, "-O1", f"-I{recipe.headers()}"])

    def link(out):
        side.link(cc, out / output, [code, *more], own_abi=own_abi)

    key = cache.key_of(code, more, own_abi, DATA.parents[2] / "guests/builder/side.py")
    return cache.cached("test-library", key, link) / output


@functools.cache
def libraries():
    """The files of the package `native`. Only `counter` and its helper have the guest's own ABI."""
    helper = _built("helper.c", "libhelper.so", side.FLAGS)
    needs = [helper, "-rpath", "$ORIGIN/../native.libs"]
    legacy = [flag.replace("legacy-eh=false", "legacy-eh=true") for flag in side.CXX_FLAGS]
    files = {
        "native.libs/libhelper.so": helper,
        "native/counter.so": _built("counter.c", "counter.so", side.FLAGS + side.SETJMP, needs),
        f"native/thrower{SUFFIX}": _built("thrower.cpp", "thrower.so", legacy, own_abi=False),
        "native/slots.abi3.so": _built("slots.c", "slots.so", side.FLAGS, own_abi=False),
    }
    return {name: path.read_bytes() for name, path in files.items()}


def side_module(fields, dylink=""):
    return bytes(wat2wasm(f"(module (@dylink.0 (mem-info (memory 16 2)) {dylink}) {fields})"))
