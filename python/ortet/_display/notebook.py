"""A result as HTML for a notebook, whose page may act as its user. All of a result is hostile."""

from __future__ import annotations

import base64
import html
from typing import TYPE_CHECKING

from .._core import shorten

if TYPE_CHECKING:
    from .._result import Call, Result

_MOST_TEXT = 20_000
_MOST_ITEMS = 50
# As the source of an <img>, an SVG runs no script and loads nothing.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_TEXTS = ("text/markdown", "text/plain", "text/latex", "application/json")
_FRAME_HEAD = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
    "<style>body{font:13px system-ui}table{border-collapse:collapse;border:0}"
    "td,th{padding:3px 8px;border:0;border-bottom:1px solid #ddd;text-align:right}</style>"
)
_ERROR = "background:rgba(255,0,0,.1)"
_ASIDE = "opacity:.7;font-size:85%"


def _as_bytes(data: str | bytes) -> bytes:
    """A lone surrogate could not be saved in a notebook."""
    return data.encode(errors="replace") if isinstance(data, str) else data


def _as_text(data: str | bytes) -> str:
    return _as_bytes(data).decode(errors="replace")


def _block(text: str | bytes | None, style: str = "") -> str:
    """Notebooks typeset text between dollar signs anywhere but in a <pre>."""
    if not text:
        return ""
    shown = html.escape(shorten(_as_text(text), _MOST_TEXT)[0])
    return f'<pre style="margin:.3em 0;white-space:pre-wrap;{style}">\n{shown}</pre>'


def _display(forms: dict[str, str | bytes]) -> str:
    for kind in _PICTURES:
        if kind in forms:
            data = base64.b64encode(_as_bytes(forms[kind])).decode()
            source = f"data:{kind};base64,{data}"
            return f'<img alt="A picture from the run" style="max-width:100%" src="{source}">'
    if "text/html" in forms:
        page = _as_text(forms["text/html"])
        # With no script in it, a frame cannot tell its height.
        height = min(max(4 + 1.6 * page.count("<tr"), 8), 30)
        style = f"width:100%;height:{height:.0f}em;border:0;background:#fff;resize:vertical"
        return (
            f'<iframe sandbox="" title="HTML from the run" style="{style}" '
            f'srcdoc="{html.escape(_FRAME_HEAD + page)}"></iframe>'
        )
    return next((_block(forms[kind]) for kind in _TEXTS if kind in forms), "")


def _calls(title: str, calls: list[Call], is_open: bool) -> str:
    if not calls:
        return ""
    lines = [
        f"{call.status}: {call.tool} {shorten(repr(call.args), 300)[0]} {call.error_message or ''}"
        for call in calls[:_MOST_ITEMS]
    ]
    listed = _block("\n".join(lines + ["..."] * (len(calls) > _MOST_ITEMS)))
    summary = f"<summary>{title}: {len(calls):,}</summary>"
    return f'<details{" open" * is_open} style="font-size:85%">{summary}{listed}</details>'


def result_html(result: Result) -> str:
    displays = result.displays
    ending = "ok" if result.ok else "paused" if result.pending else f"status {result.exit_code}"
    notes = [ending, f"{result.stats.duration * 1e3:,.1f} ms"]
    notes += ["rolled back"] * result.rolled_back + ["output was cut"] * result.truncated
    if len(displays) > _MOST_ITEMS:
        notes.append(f"{len(displays) - _MOST_ITEMS:,} more displays are not shown")
    # A last expression with a rich form is the last display too.
    is_shown = 0 < len(displays) <= _MOST_ITEMS and displays[-1].get("text/plain") == result.text
    parts = [
        _block(result.stdout),
        _block(result.stderr, _ERROR),
        *map(_display, displays[:_MOST_ITEMS]),
        _block(None if is_shown else result.text),
        _block(str(result.error or ""), _ERROR),
        _calls("Calls", result.calls, False),
        _calls("Denied", result.denied, True),
        _calls("Waiting for approval", result.pending, True),
        _block(", ".join(notes), _ASIDE),
    ]
    return f"<div>{''.join(parts)}</div>"
