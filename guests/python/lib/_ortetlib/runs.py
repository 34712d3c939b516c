"""What makes a run begin and end like a process."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from threading import _shutdown as shut_threads_down  # type: ignore[attr-defined]
from typing import Any, NoReturn

import _ortet

from . import imports, main_file, streams
from .concurrency import loop, scheduler
from .environments import OWN_PACKAGES
from .host import calls
from .system import machine

DEFAULT_NAME = "/home/user/main.py"

# How long the threads of a run that failed may go on. They may be waiting for what it never did.
_GRACE = 1.0

_package_paths: list[str] = []
_exit_handlers: list[tuple[Callable[..., object], tuple[Any, ...], dict[str, Any]]] = []


class ImmediateExit(SystemExit):
    """Stands for os._exit(); no code sees it."""


def configure(
    name: str | None, args: list[str] | None, env: dict[str, str] | None, paths: list[str] | None
) -> None:
    if env is not None:
        os.environ.clear()
        os.environ.update(env)
        machine.follow_environment()
    if paths is not None:
        set_package_paths(paths)
    name = name or DEFAULT_NAME
    sys.argv[:] = [os.path.basename(name) if name is DEFAULT_NAME else name, *(args or ())]
    main_file.set_name(name, is_given=name is not DEFAULT_NAME)


def set_package_paths(paths: list[str]) -> None:
    """They come after the standard library and what pip installed, and before the guest's own."""
    sys.path[:] = [path for path in sys.path if path not in _package_paths]
    at = sys.path.index(OWN_PACKAGES) if OWN_PACKAGES in sys.path else len(sys.path)
    sys.path[at:at] = _package_paths[:] = paths
    for path in paths:
        sys.path_importer_cache.pop(path, None)
        imports.prefer(path)


def translate_cell(code: bytes) -> tuple[bytes, bytes] | None:
    """Most syntax errors are no cell's, and need not cost the import of a translator."""
    first = next((line for line in code.splitlines() if line.strip()[:1] not in b"#"), b"")
    if b"%" not in code and b"!" not in code and not first[:1].isspace():
        return None
    from .cells import translate_run

    return translate_run(code)


def at_end_of_run(function: Callable[[], object]) -> None:
    """Calls it once, after the program's own exit handlers. A command has no such end."""
    if _ortet.is_resident() and (function, (), {}) not in _exit_handlers:
        _exit_handlers.insert(0, (function, (), {}))
        _ortet.tidy_later()


def _run_exit_handlers() -> None:
    while _exit_handlers:
        function, args, kwargs = _exit_handlers.pop()
        try:
            function(*args, **kwargs)
        except SystemExit:
            pass
        except Exception as error:
            print(f"Exception ignored in atexit callback {function!r}:", file=sys.stderr)
            traceback.print_exception(error)


def wind_down(error: BaseException | None) -> None:
    """The part of a run's end that runs the user's code, and so can be stopped."""
    try:
        if not _ortet.is_resident():
            shut_threads_down()
            atexit._run_exitfuncs()
        elif not isinstance(error, ImmediateExit):
            if error is None or isinstance(error, SystemExit):
                scheduler.drain()
            else:
                scheduler.drain(_GRACE)
            if not _ortet.is_stopped():
                _run_exit_handlers()
    finally:
        if _ortet.is_stopped():
            loop.interrupt_tasks()
            scheduler.interrupt_threads()
        if not isinstance(error, ImmediateExit):
            scheduler.release_stacks(error is not None)


def tidy() -> None:
    _exit_handlers.clear()
    calls.drop_open_calls()
    scheduler.end_run()
    streams.restore()
    main_file.withdraw()


def _adapt_atexit() -> None:
    """The program's own handlers run when its run ends. Those of libraries guard things that last
    between runs, and never run."""
    register: Any = atexit.register
    unregister, clear, run = atexit.unregister, atexit._clear, atexit._run_exitfuncs

    @wraps(register)
    def register_for_run(func: Any, /, *args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1).f_globals.get("__name__") != "__main__" or not callable(func):
            return register(func, *args, **kwargs)
        _exit_handlers.append((func, args, kwargs))
        _ortet.tidy_later()
        return func

    @wraps(unregister)
    def unregister_everywhere(func: Any, /) -> None:
        _exit_handlers[:] = [handler for handler in _exit_handlers if handler[0] != func]
        unregister(func)

    @wraps(clear)
    def clear_all() -> None:
        _exit_handlers.clear()
        clear()

    @wraps(run)
    def run_all() -> None:
        _run_exit_handlers()
        run()

    vars(atexit).update(
        register=register_for_run,
        unregister=unregister_everywhere,
        _clear=clear_all,
        _run_exitfuncs=run_all,
    )


def _adapt_exit() -> None:
    end_process = os._exit

    @wraps(end_process)
    def exit_run(status: int) -> NoReturn:
        if _ortet.is_resident():
            scheduler.exit_now(ImmediateExit(status & 0xFF))
        with suppress(OSError):
            _ortet.sync_mappings()
        end_process(status)

    exit_run.__module__ = "os"
    vars(os)["_exit"] = exit_run


def install() -> None:
    _adapt_atexit()
    _adapt_exit()
