"""What a tool sends back: JSON of a bounded size, and pictures."""

import base64
import json
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from .. import _core
from ._operations import Outcome

_MOST_LISTED = 50


def clean(text: str) -> str:
    """A lone surrogate has no UTF-8, and would end the connection."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def picture(data: bytes) -> ImageContent | None:
    """None unless it is of a kind and size that models take."""
    if not (kind := _core.picture_type(data)):
        return None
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

    def text(self, text: str, what: str, most: int = 0) -> str:
        shown, cut = _core.shorten(clean(text), most or self.most)
        if cut:
            self.notices.append(f"{what} was cut: {cut} of its {len(text)} characters are left out")
        return shown

    def first(self, items: list[Any], what: str, most: int = _MOST_LISTED) -> list[Any]:
        if len(items) > most:
            self.notices.append(f"only the first {most} of {len(items)} {what} are listed")
        return items[:most]


def reply_of_run(outcome: Outcome, sandbox: str, trim: Trimmer) -> CallToolResult:
    fields = {"sandbox": sandbox, **json.loads(outcome.summary)}
    fields["notices"] = trim.notices + fields["notices"]
    return reply(fields, *filter(None, map(picture, outcome.pictures)), is_error=not fields["ok"])
