"""Fills the gaps of a WASI build where that is possible, and says why where it is not."""

import re
import time
from typing import Any


def adapt_hashlib(hashlib: Any) -> None:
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
        inner.update(bytes(byte ^ 0x36 for byte in key))
        outer.update(bytes(byte ^ 0x5C for byte in key))

        blocks = []
        for number in range(1, (dklen - 1) // inner.digest_size + 2):
            message, block = salt + number.to_bytes(4), 0
            for _ in range(iterations):
                first, second = inner.copy(), outer.copy()
                first.update(message)
                second.update(first.digest())
                message = second.digest()
                block ^= int.from_bytes(message)
            blocks.append(block.to_bytes(inner.digest_size))
        return b"".join(blocks)[:dklen]

    hashlib.pbkdf2_hmac = pbkdf2_hmac
    hashlib.__all__ += ("pbkdf2_hmac",)


def adapt_logging(logging: Any) -> None:
    class FirstRecord:
        """Stands for the time of the import, which for the golden image is no real time."""

        def __rsub__(self, now: int) -> int:
            logging._startTime = time.time_ns()
            return 0

    logging._startTime = FirstRecord()


_DIRECTIVE = re.compile(r"%([-_0^#]*)([0-9]{0,3})[EO]?(.?)", re.DOTALL)
_KNOWN_DIRECTIVES = frozenset("aAbBcCdDeFgGhHIjmMnprRsStTuUVwWxXyYzZ%")
_GLIBC_DIRECTIVES = {"k": "%_H", "l": "%_I", "P": "%p"}


def strftime_in_pieces(format: str, moment: Any = None) -> str:
    """time.strftime() with glibc's flags, widths and further directives."""
    moment = time.localtime() if moment is None else moment

    def expand(directive: re.Match[str]) -> str:
        flags, width, letter = directive.groups()
        if letter not in _KNOWN_DIRECTIVES and letter not in _GLIBC_DIRECTIVES:
            return directive[0]
        text = time.strftime(_GLIBC_DIRECTIVES.get(letter, "%" + letter), moment)
        if letter == "P" or ("#" in flags and letter in "pZ"):
            text = text.lower()
        elif "^" in flags or ("#" in flags and letter in "aAbBh"):
            text = text.upper()
        size, padding = len(text), " "
        if text.strip().isdigit():
            padding = " " if letter in "ekls" else "0"
            text = str(int(text))
        if style := flags.replace("^", "").replace("#", "")[-1:]:
            padding = "0" if style == "0" else " "
        return text.rjust(max(0 if style == "-" else size, int(width or 0)), padding)

    return _DIRECTIVE.sub(expand, format)
