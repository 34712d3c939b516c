"""What a tool sends back: JSON of a bounded size, and pictures."""

import base64
import json
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from .. import Call, Result

# The kinds of picture that models take.
PICTURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/gif": b"GIF8"}
MOST_PICTURE_BYTES = 3 << 20
_MOST_PICTURES = 16
_MOST_LISTED = 50
_MOST_DEPTH = 50


class _TooLarge(Exception):
    pass


def clean(text: str) -> str:
    """A lone surrogate has no UTF-8, and would end the connection."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def picture(data: bytes, kind: str) -> ImageContent:
    return ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=kind)


def reply(fields: dict[str, Any], *more: ContentBlock, is_error: bool = False) -> CallToolResult:
    text = TextContent(type="text", text=json.dumps(fields, ensure_ascii=False))
    return CallToolResult(content=[text, *more], structured_content=fields, is_error=is_error)


def refusal(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=clean(message))], is_error=True)


class Trimmer:
    """Makes the parts of one reply fit, and notes what it leaves out."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.notices: list[str] = []
        self._room = 0

    def text(self, text: str, what: str, most: int = 0) -> str:
        """Keeps the end too, which is where a failure is told."""
        half = (most or self.most) // 2
        cut = len(text) - 2 * half
        if cut <= 1:
            return clean(text)
        self.notices.append(f"{what} was cut: {cut} of its {len(text)} characters are left out")
        return clean(f"{text[:half]}\n[... {cut} characters cut ...]\n{text[len(text) - half :]}")

    def value(self, value: Any, what: str, most: int = 0) -> Any:
        self._room = most or self.most
        try:
            return self._as_json(value, 0)
        except _TooLarge:
            self.notices.append(f"{what} is too large or deep to send, and is null here")
            return None

    def _as_json(self, value: Any, depth: int) -> Any:
        if isinstance(value, Decimal | Fraction):  # as among a call's arguments
            value = str(value)
        is_long = isinstance(value, int) and value.bit_length() > 1000
        self._room -= 2 + (len(value) if isinstance(value, str | bytes) else 0)
        if self._room < 0 or depth > _MOST_DEPTH or is_long:
            raise _TooLarge
        if isinstance(value, list):
            return [self._as_json(item, depth + 1) for item in value]
        if isinstance(value, dict):
            pairs = ([self._as_json(part, depth + 1) for part in pair] for pair in value.items())
            return {key if isinstance(key, str) else json.dumps(key): item for key, item in pairs}
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if isinstance(value, float) and not math.isfinite(value):
            return None
        return clean(value) if isinstance(value, str) else value

    def first(self, items: list[Any], what: str, most: int = _MOST_LISTED) -> list[Any]:
        if len(items) > most:
            self.notices.append(f"only the first {most} of {len(items)} {what} are listed")
        return items[:most]


def _calls(calls: list[Call], what: str, trim: Trimmer) -> list[dict[str, Any]]:
    shown = trim.first(calls, what)
    share = trim.most // (len(shown) or 1) + 100
    return [
        {
            "id": call.id,
            "tool": trim.text(call.tool, "a tool's name", 300),
            "args": trim.value(call.args, f"the arguments of call {call.id}", share),
            "status": call.status,
            "error": call.error_message and trim.text(call.error_message, "a call's error", share),
        }
        for call in shown
    ]


def _displays(result: Result, pictures: list[ImageContent], trim: Trimmer) -> list[dict[str, str]]:
    shown = trim.first(result.displays, "displays")
    summaries = []
    for display in shown:
        summary = {}
        for kind, data in trim.first(list(display.items()), "forms of a display", 10):
            told = f"<{len(data)} bytes, not sent>"
            if kind in PICTURES and isinstance(data, bytes) and data.startswith(PICTURES[kind]):
                if len(pictures) < _MOST_PICTURES and len(data) <= MOST_PICTURE_BYTES:
                    pictures.append(picture(data, kind))
                    told = f"<image {len(pictures)} of this result>"
            elif isinstance(data, str) and (kind == "text/plain" or "text/plain" not in display):
                told = trim.text(data, "a display", trim.most // len(shown) + 100)
            summary[clean(kind[:100])] = told
        summaries.append(summary)
    return summaries


def reply_of_run(result: Result, sandbox: str, trim: Trimmer) -> CallToolResult:
    pictures: list[ImageContent] = []
    error, stats = result.error, result.stats
    if result.truncated:
        trim.notices.append("output past the sandbox's limit was dropped")
    if result.rolled_back:
        trim.notices.append("the sandbox is back in its state before this run")
    before = len(trim.notices)
    stdout, stderr = trim.text(result.stdout, "stdout"), trim.text(result.stderr, "stderr")
    fields = {
        "sandbox": sandbox,
        "ok": result.ok,
        "stdout": stdout,
        "stderr": stderr,
        "truncated": result.truncated or len(trim.notices) > before,
        "value": trim.value(result.plain, "value"),
        "text": result.text and trim.text(result.text, "text"),
        "exit_code": result.exit_code,
        "error": error
        and {
            "kind": error.kind,
            "type": trim.text(error.type, "the error's type", 300),
            "message": trim.text(error.message, "the error's message"),
            "traceback": trim.text(error.traceback, "the traceback"),
            "line": error.line,
        },
        "rolled_back": result.rolled_back,
        "displays": _displays(result, pictures, trim),
        "calls": _calls(result.calls, "calls", trim),
        "denied": _calls(result.denied, "denied calls", trim),
        "pending": [],
        "stats": {
            "duration": round(stats.duration, 6),
            "peak_memory": stats.peak_memory,
            "tool_calls": stats.tool_calls,
            "fuel": stats.fuel,
        },
        "notices": trim.notices,
    }
    return reply(fields, *pictures, is_error=not result.ok)
