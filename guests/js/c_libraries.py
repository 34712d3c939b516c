"""The C libraries behind node's zlib, crypto and http, and V8's Math."""

from pathlib import Path

from builder import sources, words, zig
from builder.cache import step

HERE = Path(__file__).parent

ZLIB = words("adler32 crc32 deflate inffast inflate inftrees trees zutil")
MBEDTLS = words("""aes asn1parse asn1write base64 bignum bignum_core chacha20 chachapoly cipher
cipher_wrap constant_time des ecdsa ecp ecp_curves gcm md md5 oid pem pk pk_ecc pk_wrap pkcs5
pkparse pkwrite platform_util poly1305 ripemd160 rsa rsa_alt_helpers sha1 sha256 sha3 sha512""")

# The libraries whose headers each of our files includes.
USES = {
    "compression.c": ["zlib", "brotli-with-encoder"],
    "crypto.c": ["mbedtls", "scrypt"],
    "keys.c": ["mbedtls"],
    "http.c": ["llhttp"],
}


# What ieee754.cc needs of V8's other headers, which do not know WebAssembly as a machine.
V8_BASE = """\
#pragma once
#include <bit>
#include <cstdint>
#define V8_BASE_EXPORT
#define V8_INLINE inline
#define V8_WARN_UNUSED_RESULT
namespace v8::base {
using std::bit_cast;
inline double Divide(double a, double b) { return a / b; }
template <class T> T NegateWithWraparound(T a) { return 0U - a; }
template <class T> T SubWithWraparound(T a, T b) { return 0U + a - b; }
}
"""


@step
def _v8_base(out: Path) -> None:
    (out / "src/base").mkdir(parents=True)
    (out / "src/base/base-export.h").write_text(V8_BASE)
    for name in "build_config.h", "macros.h", "overflowing-math.h":
        (out / "src/base" / name).touch()


def _math(cc: zig.Toolchain) -> Path:
    v8 = sources.unpack("v8-math") / "deps/v8"
    flags = ["-std=c++20", "-O2", "-w", "-fno-exceptions", f"-I{_v8_base()}", f"-I{v8}"]
    return cc.compile(v8 / "src/base/ieee754.cc", [*flags, "-fvisibility=hidden"])


def _headers(name: str) -> list[str]:
    tree = sources.unpack(name)
    patterns = "include", "c/include", "vendor/llhttp/include", "*/lib/crypto", "*/libcperciva/util"
    folders = [folder for pattern in patterns for folder in tree.glob(pattern)] or [tree]
    config = [f"-I{HERE / 'src'}", '-DMBEDTLS_CONFIG_FILE="crypto_config.h"']
    return [*(f"-I{folder}" for folder in folders), *(config if name == "mbedtls" else [])]


def headers_for(file: str) -> list[str]:
    return [flag for name in USES.get(file, ()) for flag in _headers(name)]


def objects(cc: zig.Toolchain) -> list[Path]:
    tree = {name: sources.unpack(name) for names in USES.values() for name in names}
    parts = {
        "zlib": ([tree["zlib"] / f"{name}.c" for name in ZLIB], ["-O2"]),
        "brotli-with-encoder": (list(tree["brotli-with-encoder"].glob("c/*/*.c")), ["-Oz"]),
        "mbedtls": ([tree["mbedtls"] / f"library/{name}.c" for name in MBEDTLS], ["-O2"]),
        "scrypt": (list(tree["scrypt"].glob("*/lib/crypto/*.c")), ["-O2"]),
        # With __wasm__, llhttp expects its callbacks to be imports.
        "llhttp": (
            list(tree["llhttp"].glob("vendor/llhttp/src/*.c")),
            ["-Os", "-U__wasm__", "-U__wasm_simd128__"],
        ),
    }
    flags = {
        file: [*own, "-DNDEBUG", "-w", "-fvisibility=hidden", *_headers(name)]
        for name, (files, own) in parts.items()
        for file in files
    }
    made = cc.compile_all(flags, flags.__getitem__, label="compiling node's C libraries")
    return [*made, _math(cc)]


def licenses() -> dict[str, Path]:
    return {
        "zlib": sources.unpack("zlib") / "LICENSE",
        "brotli": sources.unpack("brotli-with-encoder") / "LICENSE",
        "mbedtls": sources.unpack("mbedtls") / "LICENSE",
        "scrypt": next(sources.unpack("scrypt").glob("*/COPYRIGHT")),
        "llhttp": sources.unpack("llhttp") / "vendor/llhttp/LICENSE",
        **{n: sources.unpack("v8-math") / f"deps/v8/LICENSE.{n}" for n in ("v8", "fdlibm")},
    }
