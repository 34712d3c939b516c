"""Rich outputs, by the methods that Jupyter has made usual."""

import binascii
import json
import sys
from collections.abc import Mapping
from typing import Any

import _ortet

_METHODS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
}
_BINARY = ("image/png", "image/jpeg")


def _ask(value: object, method: str, **options: None) -> Any:
    if not hasattr(type(value), method):
        return None
    try:
        data = getattr(value, method)(**options)
    except NotImplementedError:
        return None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        print(f"{type(value).__name__}.{method}() failed: {cause}", file=sys.stderr)
        return None
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data  # drop the metadata


def _for_the_host(kind: str, data: Any) -> str | bytes:
    if kind in _BINARY:
        return binascii.a2b_base64(data) if isinstance(data, str) else bytes(data)
    if isinstance(data, bytes | bytearray | memoryview):
        is_text = kind.startswith("text/") or kind.endswith(("+xml", "json"))
        return bytes(data).decode(errors="replace") if is_text else bytes(data)
    if isinstance(data, str):
        return data
    return json.dumps(data, default=str) if kind.endswith("json") else str(data)


def _rich_forms(value: object) -> dict[str, Any]:
    forms = dict(_ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for method, kind in _METHODS.items():
        if kind not in forms:
            forms[kind] = _ask(value, method)
    return {kind: data for kind, data in forms.items() if data is not None}


def _send(forms: Mapping[str, Any]) -> None:
    _ortet.display({str(kind): _for_the_host(kind, data) for kind, data in forms.items()})


def show(value: object, text: str) -> None:
    """Displays a run's last expression, if it has more to show than its text."""
    if forms := _rich_forms(value):
        _send({"text/plain": text, **forms})


def display(*values: Any, raw: bool = False) -> None:
    """Add each value to the run's displays, as text and in any rich form that it has.

    With raw=True, each value is itself a dict from MIME type to data.
    """
    for value in values:
        forms = dict(value) if raw else _rich_forms(value)
        if "text/plain" not in forms:
            forms = {"text/plain": f"<{', '.join(forms)}>" if raw else repr(value), **forms}
        _send(forms)
