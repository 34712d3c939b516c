"""The functions of `hashlib` that derive keys. On Linux they are OpenSSL's."""

import hashlib
from operator import index
from typing import Any

import _ortet

_MOST_MEMORY = 2**31 - 1
_USUAL_MEMORY = 32 << 20


def pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    """Password based key derivation function 2 (RFC 8018) with HMAC as its function."""
    inner, outer = hashlib.new(hash_name), hashlib.new(hash_name)
    key, salt = bytes(memoryview(password)), bytes(memoryview(salt))
    dklen = inner.digest_size if dklen is None else dklen
    if iterations < 1:
        raise ValueError("iteration value must be greater than 0.")
    if dklen < 1:
        raise ValueError("key length must be greater than 0.")
    if len(key) > inner.block_size:
        key = hashlib.new(hash_name, key).digest()
    key = key.ljust(inner.block_size, b"\0")
    inner_key, outer_key = (bytes(byte ^ pad for byte in key) for pad in (0x36, 0x5C))
    inner.update(inner_key)
    outer.update(outer_key)

    def authenticate(message: bytes) -> bytes:
        first, second = inner.copy(), outer.copy()
        first.update(message)
        second.update(first.digest())
        return second.digest()

    blocks = []
    for number in range(1, (dklen - 1) // inner.digest_size + 2):
        message = authenticate(salt + number.to_bytes(4))
        if inner.name in ("sha256", "sha512"):
            blocks.append(_ortet.pbkdf2_chain(inner_key, outer_key, message, iterations))
            continue
        block = int.from_bytes(message)
        for _ in range(iterations - 1):
            message = authenticate(message)
            block ^= int.from_bytes(message)
        blocks.append(block.to_bytes(inner.digest_size))
    return b"".join(blocks)[:dklen]


def scrypt(
    password: bytes,
    *,
    salt: Any = None,
    n: Any = None,
    r: Any = None,
    p: Any = None,
    maxmem: int = 0,
    dklen: int = 64,
) -> bytes:
    """scrypt password-based key derivation function (RFC 7914)."""
    if salt is None:
        raise TypeError("salt is required")
    for name, value in ("n", n), ("r", r), ("p", p):
        if not isinstance(value, int) or value < 0:
            raise TypeError(f"{name} is required and must be an unsigned int")
    if n < 2 or n & (n - 1):
        raise ValueError("n must be a power of 2.")
    if not 0 <= index(maxmem) <= _MOST_MEMORY:
        raise ValueError(f"maxmem must be positive and smaller than {_MOST_MEMORY}")
    if not 0 < index(dklen) <= _MOST_MEMORY:
        raise ValueError(f"dklen must be greater than 0 and smaller than {_MOST_MEMORY}")
    size = 128 * r
    if not r or not p or n >> 16 * r:
        raise ValueError("Invalid parameter combination for n, r, p, maxmem.")
    if size * (n + 2 + p) > (maxmem or _USUAL_MEMORY):
        raise ValueError("[digital envelope routines] memory limit exceeded")
    blocks = pbkdf2_hmac("sha256", password, salt, 1, p * size)
    mixed = [_ortet.scrypt_mix(blocks[at : at + size], n) for at in range(0, len(blocks), size)]
    return pbkdf2_hmac("sha256", password, b"".join(mixed), 1, dklen)


def adapt_hashlib(module: Any) -> None:
    module.pbkdf2_hmac, module.scrypt = pbkdf2_hmac, scrypt
    module.__all__ += ("pbkdf2_hmac", "scrypt")
