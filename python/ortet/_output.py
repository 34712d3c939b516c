from __future__ import annotations

import codecs

from ._errors import InvalidTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._types import OnOutput


class Output:
    """Hands a run's output to `on_output` as text, though a chunk may end inside a character."""

    def __init__(self, on_output: OnOutput) -> None:
        if not callable(on_output):
            raise InvalidTypeError(f"on_output must be callable, not {on_output!r}")
        self._on_output = on_output
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}

    def feed(self, stream: str, data: bytes, final: bool = False) -> object:
        """Returns what the callback returned, which arun awaits if it can."""
        text = self._decoders[stream].decode(data, final)
        return self._on_output(stream, text) if text else None

    def finish(self) -> Iterator[object]:
        for stream in self._decoders:
            yield self.feed(stream, b"", final=True)
