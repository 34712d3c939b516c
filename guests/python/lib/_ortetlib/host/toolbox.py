"""The `tools` module."""

from types import ModuleType
from typing import Any

import _ortet

from . import calls

_ERRORS = {kind.__name__: kind for kind in calls.GATE_ERRORS}


def _listing() -> dict[str, dict[str, str]]:
    """Asked for each time, since a fork may have other tools."""
    entries = calls.finish_call(_ortet.start_call({"kind": "tools"}))
    return {entry["name"]: entry for entry in entries}


def _help_for(entry: dict[str, str]) -> str:
    signature = entry.get("signature") or "(...)"
    if signature.startswith("("):
        signature = entry["name"] + signature
    return f"{signature}\n\n{entry.get('description') or ''}".rstrip()


class _ToolHelp:
    def __get__(self, tool: Any, kind: type | None = None) -> str | None:
        entry = tool and _listing().get(tool.__name__)
        return _help_for(entry) if entry else None


class Tool(_ortet.Tool):
    __module__ = "tools"
    __doc__ = _ToolHelp()

    async def aio(self, /, *args: Any, **kwargs: Any) -> Any:
        """The same call as a coroutine, so that several can overlap."""
        return await calls.await_call(self._start(*args, **kwargs))

    def __get__(self, instance: object, kind: type | None = None) -> "Tool":
        return self  # with this, help() takes it for a function

    def __reduce__(self) -> Any:
        return Tool, (self.__name__,)

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"


class Toolbox(ModuleType):
    """The host's tools. Call one as tools.name(...), or await tools.name.aio(...)."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return list(_listing())
        if name.startswith("_"):
            raise AttributeError(f"module 'tools' has no attribute {name!r}")
        # Only the host knows whether the tool exists, and it is asked when the call is made. Names
        # like those of exceptions are taken for them, so that `except tools.OutOfStock` works.
        is_error = name[0].isupper() and name not in _listing()
        member = calls.error_class(name) if is_error else Tool(name)
        setattr(self, name, member)
        return member

    def __getitem__(self, name: str) -> Tool:
        return Tool(name)

    def __contains__(self, name: object) -> bool:
        return name in _listing()

    def __iter__(self) -> Any:
        return iter(_listing())

    def __dir__(self) -> list[str]:
        return [*_listing(), *_ERRORS]

    def __repr__(self) -> str:
        return f"<tools: {', '.join(_listing()) or 'none'}>"


def make_module() -> Toolbox:
    from importlib.machinery import ModuleSpec

    tools = Toolbox("tools", Toolbox.__doc__)
    tools.__spec__ = ModuleSpec("tools", None)
    vars(tools).update(_ERRORS, Tool=Tool)
    return tools
