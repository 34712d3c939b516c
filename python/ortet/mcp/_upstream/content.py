"""Between a guest's values and the JSON of another server's tool."""

import base64
import json
import math
from typing import Any

import mcp_types as types
from pydantic_core import to_jsonable_python

# The key of structured content under which guests find the pictures and files that came with it.
ATTACHED = "_content"


def _stand_in(value: object) -> Any:
    # Pydantic writes bytes as text, or in the alphabet for URLs.
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return list(value) if isinstance(value, set | frozenset) else to_jsonable_python(value)


def as_json(arguments: dict[str, Any]) -> Any:
    """Raises for NaN, which the SDK would send as null, and for text that has no UTF-8."""
    text = json.dumps(arguments, default=_stand_in, allow_nan=False, ensure_ascii=False)
    return json.loads(text.encode())


def taking_bytes(schema: Any) -> Any:
    """The schema, with bytes allowed wherever it asks for Base64 in any of the usual ways.

    Its pattern and lengths there describe the text, not the bytes, so they are left to the server.
    """
    if isinstance(schema, list):
        return list(map(taking_bytes, schema))
    if not isinstance(schema, dict):
        return schema
    is_base64 = schema.get("contentEncoding", schema.get("format")) in ("base64", "byte")
    if is_base64 and "type" in schema:
        of_text = "pattern", "minLength", "maxLength"
        return {k: v for k, v in schema.items() if k not in of_text} | {"contentEncoding": "base64"}
    return {key: taking_bytes(part) for key, part in schema.items()}


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _parsed(text: str) -> Any:
    """Only an object or an array is taken for JSON: "1.10" and "null" may well be meant as text."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        return text


def _part_of(block: types.ContentBlock) -> Any:
    if isinstance(block, types.TextContent):
        return _parsed(block.text)
    part = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(block, types.ImageContent | types.AudioContent):
        part["data"] = base64.b64decode(block.data)
    return part


def value_of(result: types.CallToolResult) -> Any:
    structured = result.structured_content
    if structured is None:
        parts = list(map(_part_of, result.content))
        return parts[0] if len(parts) == 1 else parts or None
    # The text beside structured content says the same again, for clients that read only text.
    attached = [
        _part_of(each) for each in result.content if not isinstance(each, types.TextContent)
    ]
    if not attached:
        return structured
    if isinstance(structured, dict) and ATTACHED not in structured:
        return {**structured, ATTACHED: attached}
    return [structured, *attached]


def failure_of(result: types.CallToolResult) -> str:
    texts = [each.text for each in result.content if isinstance(each, types.TextContent)]
    if not texts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(texts)
