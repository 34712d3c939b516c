"""Modules that several test files use."""

import functools
import sys

import ortet
from support import DATA, PATIENCE, ROOT

# A loaded machine can take 5 s over anything.
PATIENT = ortet.Limits(timeout=PATIENCE)


def wat(body, **options):
    return ortet.Module(f"(module {body})", **options)


@functools.cache
def built_from_c(name):
    """The WASI command of data/NAME.c, built by clang against wasi-libc."""
    sys.path.insert(0, str(ROOT / "guests"))
    from builder import cache, zig

    cc = zig.toolchain()
    code = cc.compile(DATA / f"{name}.c", ["-O2"])

    def link(out):
        cc.link(out / f"{name}.wasm", [code], stack=1 << 16, reactor=False)

    return cache.cached(f"test-{name}", cache.key_of(code), link) / f"{name}.wasm"


def store_guest(module="ortet", alloc="(global.get $top)"):
    """Exports the store's imports as they are. Its memory below 1,024 is for the host."""
    allocator = f"""(func (export "alloc") (param i32) (result i32) {alloc}
        (global.set $top (i32.add (global.get $top) (local.get 0))))"""
    return wat(f"""
        (import "{module}" "get" (func $get (param i32 i32) (result i64)))
        (import "{module}" "put" (func $put (param i32 i32 i32 i32) (result i32)))
        (import "{module}" "list" (func $list (param i32 i32) (result i64)))
        (memory 4)
        (global $top (mut i32) (i32.const 1024))
        (export "get" (func $get)) (export "put" (func $put)) (export "list" (func $list))
        {allocator if alloc else ""}""")


def ask(instance, verb, key, value=None):
    """Calls a store_guest. A result is bytes, or the negative number that came in their place."""
    key = key.encode() if isinstance(key, str) else key
    instance.write(0, key + (value or b""))
    if verb == "put":
        return instance.call("put", 0, len(key), len(key), len(value))
    answer = instance.call(verb, 0, len(key))
    return answer if answer < 0 else instance.read(answer >> 32, answer & 0xFFFFFFFF)


ODD_KEYS = [
    *("a", "a/b", "a/b/c", "a//b", "a/./b", "a/../b", "../up", "/lead", "trail/", "/", ".", ".."),
    *("with space", " edge ", "plus+sign", "100%", "%2F", "q?x=1&y=2#f", "<tag>&amp;'\"", "a=b;c"),
    *(
        "é/日本/😀",
        "tab\there",
        "new\nline",
        "back\\slash",
        "a\\..\\b",
        "*",
        "~",
        "~ortet",
        "..~ortet",
    ),
    *(".ortet-keys/x", "x.0123456789abcdef.tmp", "n" * 240, "/".join(["deep"] * 100)),
]


def check_back_end(store, keys=ODD_KEYS):
    """What every back end must do."""
    assert (store.get("absent"), store.list()) == (None, [])
    for key in keys:
        store.put(key, key.encode() + b"\0\xff")
    assert {key: store.get(key) for key in keys} == {k: k.encode() + b"\0\xff" for k in keys}
    for prefix in "", "a", "a/", "a/.", "a//", ".", "..", "/", "é/", "with ", "%", "deep/de", "zz":
        wanted = sorted((key for key in keys if key.startswith(prefix)), key=str.encode)
        assert store.list(prefix) == wanted, prefix
    assert store.get("a/b/c/d") is store.get("deep") is store.get("b") is None
    big = bytes(range(256)) * 12_000
    for value in b"", big, b"short":
        store.put("value", value)
        assert store.get("value") == value
    for key in *keys, "value":
        assert not store.put_if(key, b"no", None) and not store.put_if(key, b"no", b"other")
        assert store.put_if(key, b"", store.get(key)) and not store.put_if(key, b"no", None)
        assert store.put_if(key, "text", b"") and store.get(key) == b"text"
        store.delete(key)
        store.delete(key)
        assert store.get(key) is None and not store.put_if(key, b"no", b"")
        assert store.put_if(key, b"anew", None)
        store.delete(key)
    assert store.list() == []


def add_to_counter(store, times):
    for _ in range(times):
        while not store.put_if("counter", str(int((old := store.get("counter")) or 0) + 1), old):
            pass
