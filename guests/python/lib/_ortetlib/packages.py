"""Keeps what is imported true to the packages that were given, and says what is missing of them."""

import os
import sys
from collections.abc import Iterable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

_OWN_PACKAGES = "/opt/python/"
_LEFT_OUT = ".left-out"  # the host puts this, with the reason, in a native library's place
_NATIVE_SUFFIXES = (".so", ".pyd", _LEFT_OUT)
_METADATA = ".dist-info"

# Those of the packages that were last given.
_versions: dict[str, str] = {}


def _native_file(folder: str, module: str, names: Iterable[str] | None = None) -> str | None:
    """The library for a module that has not been found, if the folder has one."""
    start = module + "."
    try:
        names = os.listdir(folder) if names is None else names
    except OSError:
        return None
    found = (name for name in names if name.startswith(start) and name.endswith(_NATIVE_SUFFIXES))
    name = min(found, default=None)
    return name and os.path.join(folder, name)


def is_for_another_machine(spec: ModuleSpec) -> bool:
    """A package whose __init__ is such a library would pass for an empty folder of modules."""
    if spec.loader is None:
        return any(_native_file(each, "__init__") for each in spec.submodule_search_locations or ())
    if not isinstance(spec.loader, ExtensionFileLoader):
        return False
    with open(spec.loader.path, "rb", buffering=0) as file:
        return file.read(4) != b"\0asm"


def _why_not(file: str) -> str:
    if not file.endswith(_LEFT_OUT):
        return f"its native library {file} is built for another machine or version of Python"
    with open(file, errors="replace") as reason:
        return f"its native library {file.removesuffix(_LEFT_OUT)} was left out: {reason.read()}"


class LeftOutFinder:
    """Comes last. It names the library that an import has failed for want of."""

    @staticmethod
    def find_spec(
        name: str, path: Any = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # importlib.util.find_spec() must go on answering None.
        caller = sys._getframe(1).f_back
        if not caller or caller.f_code.co_name != "_find_and_load_unlocked":
            return None
        module = name.rpartition(".")[2]
        for finder in filter(None, map(_finder_of, sys.path if path is None else path)):
            names = getattr(finder, "_path_cache", ())
            file = names and _native_file(finder.path, module, names)
            if not file and module in names:
                file = _native_file(os.path.join(finder.path, module), "__init__")
            if file:
                # `from package import module` would put its own message in the place of this one.
                is_named = not _is_for_from_list(caller)
                message = f"No module named {name!r}: {_why_not(file)}"
                raise (ModuleNotFoundError if is_named else ImportError)(message, name=name)
        return None


def _finder_of(entry: object) -> Any:
    try:
        return sys.path_importer_cache.get(entry or os.getcwd()) if isinstance(entry, str) else None
    except OSError:
        return None


def _is_for_from_list(frame: Any) -> bool:
    while frame and frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        if frame.f_code.co_name == "_handle_fromlist":
            return True
        frame = frame.f_back
    return False


def _modules_of(metadata: str, project: str) -> set[str]:
    try:
        with open(f"{metadata}/RECORD", errors="replace") as rows:
            return {row.partition("/")[0].partition(".")[0] for row in rows} | {project}
    except OSError:
        return {project}


def replaced_modules(folder: str) -> set[str]:
    """Those that are loaded, and of which the folder has another version: the guest's own, and
    those of the packages that a parent had."""
    try:
        names = os.listdir(folder)
    except OSError:  # a stored sandbox has not been given its packages again
        return set()
    replaced = set()
    for name in names:
        if name.endswith(_METADATA):
            project, _, version = name.removesuffix(_METADATA).lower().partition("-")
            if _versions.setdefault(project, version) != version:
                _versions[project] = version
                replaced |= _modules_of(f"{folder}/{name}", project)
            continue
        module = name.removesuffix(".py")
        origin = getattr(sys.modules.get(module), "__file__", None) or ""
        if origin.startswith(_OWN_PACKAGES) and "/site-packages/" in origin:
            replaced.add(module)
    return replaced & sys.modules.keys()
