"""`await tools.f()`: a call that is about to be awaited becomes a coroutine, as with `.aio`.

Where that cannot be foreseen, the call is made at once, and `await` (see src/answers.c) and asyncio
take its answer for a coroutine that has finished.
"""

import ast
import opcode
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import islice
from types import FrameType
from typing import Any

import _ortet

from ..host import calls

# These take coroutines: gather in every position, the others in the first.
_TAKERS = ("as_completed", "create_task", "ensure_future", "gather", "shield", "wait_for")
_MENTIONS_A_TAKER = re.compile("|".join(_TAKERS))

# The size in bytes of each instruction that does nothing but call. CALL_FUNCTION_EX also iterates.
_CALL_SIZES = {
    opcode.opmap[name]: 2 + 2 * opcode._inline_cache_entries.get(name, 0)  # type: ignore[attr-defined]
    for name in ("CALL", "CALL_KW")
}
_AWAIT = opcode.opmap["GET_AWAITABLE"]

# From where a call ends to its callee, and the functions that its result goes to.
_Handovers = dict[tuple[int | None, int | None], tuple[ast.expr, list[ast.expr]]]

_latest: tuple[list[str], _Handovers] = ([], {})


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """The expressions whose values reach whoever is given this one, alone or in a collection."""
    match node:
        case ast.Starred(value=inner) | ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner):
            yield from _parts(inner)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            for item in items:
                yield from _parts(item)
        case _:
            yield node


def _find_handovers(tree: ast.AST) -> _Handovers:
    takers: dict[ast.expr, list[ast.expr]] = {}
    stored: dict[str, list[ast.expr]] = {}
    uses: dict[str, list[ast.expr]] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name in _TAKERS:
                for argument in node.args if name == "gather" else node.args[:1]:
                    takers.update(dict.fromkeys(_parts(argument), [node.func]))
            case ast.Call(func=ast.Attribute(ast.Name(id=name) as owner, "append"), args=[value]):
                stored.setdefault(name, []).append(value)
                takers[owner] = []
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                stored.setdefault(name, []).append(value)
            case ast.Name(id=name, ctx=ast.Load()):
                uses.setdefault(name, []).append(node)
    # A variable hands on what it holds, unless the code has any other use for it.
    for name, values in stored.items():
        if all(use in takers for use in uses.get(name, ())):
            reached = [taker for use in uses.get(name, ()) for taker in takers[use]]
            takers.update((part, reached) for value in values for part in _parts(value))
    return {
        (node.end_lineno, node.end_col_offset): (node.func, reached)
        for node, reached in takers.items()
        if reached and isinstance(node, ast.Call)
    }


def _handovers_in(frame: FrameType) -> _Handovers:
    global _latest
    import linecache

    lines = linecache.getlines(frame.f_code.co_filename)
    if lines is not _latest[0]:
        _latest = lines, {}
        if _MENTIONS_A_TAKER.search(text := "".join(lines)):
            # The compiler has given its warnings already, and the file may have changed since.
            with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, RecursionError):
                _latest = lines, _find_handovers(ast.parse(text))
    return _latest[1]


def _owner_of(function: ast.expr, frame: FrameType) -> object:
    """The value of the variable in `name`, `name.member` or `name[key]`."""
    node = function.value if isinstance(function, ast.Attribute | ast.Subscript) else function
    if not isinstance(node, ast.Name):
        return None
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    return next((scope[node.id] for scope in scopes if node.id in scope), None)


def _is_asyncios(function: ast.expr, frame: FrameType) -> bool:
    import asyncio

    owner = _owner_of(function, frame)
    if isinstance(function, ast.Name):
        return owner is getattr(asyncio, function.id)
    return owner is asyncio or isinstance(owner, asyncio.TaskGroup | asyncio.AbstractEventLoop)


def _will_be_awaited(tool: object, frame: FrameType) -> bool:
    code, at = frame.f_code.co_code, frame.f_lasti
    if code[at] in _CALL_SIZES and code[at + _CALL_SIZES[code[at]]] == _AWAIT:
        return True
    if not (handovers := _handovers_in(frame)):
        return False
    _, line, _, column = next(islice(frame.f_code.co_positions(), at // 2, None))
    if (line, column) not in handovers:
        return False
    callee, takers = handovers[line, column]
    owner = _owner_of(callee, frame)
    is_own_call = owner is tool or (
        owner is sys.modules.get("tools") and getattr(callee, "attr", None) in (None, tool.__name__)  # type: ignore[attr-defined]
    )
    return is_own_call and all(_is_asyncios(taker, frame) for taker in takers)


async def _call(tool: _ortet.Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return await calls.await_call(tool._start(*args, **kwargs))


def call_if_awaited(tool: _ortet.Tool, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """The call as a coroutine, or None if it is to be made now."""
    caller = sys._getframe().f_back
    if caller is None or not _will_be_awaited(tool, caller):
        return None
    call = _call(tool, args, dict(kwargs or ()))
    call.__qualname__ = f"tools.{tool.__name__}"  # type: ignore[attr-defined]
    return call


# ---- Answers that have come already.


async def _finished(value: object) -> object:
    return value


def give_at_once(value: object) -> Any:
    return _finished(value).__await__()


def awaitable(value: Any) -> Any:
    return _finished(value) if _ortet.is_answer(value) else value


def adapt_tasks(asyncio: Any) -> None:
    tasks = asyncio.tasks
    ensure, gather, in_any_order, wait = (
        tasks.ensure_future,
        tasks.gather,
        tasks.as_completed,
        tasks.wait,
    )

    def futures(values: Iterable[Any]) -> Any:
        if not isinstance(values, list | tuple | set):
            return values
        return [ensure(_finished(v)) if _ortet.is_answer(v) else v for v in values]

    @wraps(ensure)
    def ensure_any(coro_or_future: Any, *, loop: Any = None) -> Any:
        return ensure(awaitable(coro_or_future), loop=loop)

    @wraps(gather)
    def gather_any(*coros_or_futures: Any, return_exceptions: bool = False) -> Any:
        return gather(*map(awaitable, coros_or_futures), return_exceptions=return_exceptions)

    @wraps(in_any_order)
    def any_as_completed(fs: Any, *, timeout: float | None = None) -> Any:
        return in_any_order(futures(fs), timeout=timeout)

    @wraps(wait)
    async def wait_for_any(fs: Any, **how: Any) -> Any:
        return await wait(futures(fs), **how)

    for module in asyncio, tasks:
        vars(module).update(
            ensure_future=ensure_any,
            gather=gather_any,
            as_completed=any_as_completed,
            wait=wait_for_any,
        )
