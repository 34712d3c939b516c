"""Steps: functions that fill a folder, and run once for each distinct input.

A step's key covers its arguments, its code, and the functions, classes and constants of recipes
that the code names. Files and folders count by content, never by place. So a step must not call
for a source or another step's result itself: it takes them as arguments.
"""

import ast
import dataclasses
import fcntl
import functools
import hashlib
import inspect
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Concatenate, ParamSpec

from . import GUESTS, jobs
from .edits import Edit

Arguments = ParamSpec("Arguments")

# Raise this when a change to the builder alters what steps produce.
FORMAT = 1
KEY_LENGTH = 20


def _root() -> Path:
    chosen = os.environ.get("ORTET_BUILD_CACHE")
    return (Path(chosen) if chosen else Path.home() / ".cache" / "ortet-build").resolve()


ROOT = _root()
STEPS = ROOT / "steps"


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def files_under(folder: Path) -> dict[str, Path]:
    """Every file by its relative name, in order, without the caches that Python leaves."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        prefix = os.path.relpath(parent, folder) + "/"
        for name in names:
            found[prefix.removeprefix("./") + name] = Path(parent, name)
    return dict(sorted(found.items()))


def _describe_path(path: Path) -> object:
    if path.is_relative_to(ROOT):
        return str(path.relative_to(ROOT))  # holds the key of whatever made it
    if path.is_dir():
        return [(name, file_sha256(file)) for name, file in files_under(path).items()]
    return (path.name, file_sha256(path) if path.exists() else None)


def _describe(value: object) -> object:
    if value is None or isinstance(value, (str, bytes, int, float)):
        return value
    if isinstance(value, Path):
        return _describe_path(value)
    if isinstance(value, (list, tuple)):
        return [_describe(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(repr(_describe(item)) for item in value)
    if isinstance(value, Mapping):
        return [(_describe(name), _describe(item)) for name, item in value.items()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return [_describe(getattr(value, name)) for name in fields]
    raise TypeError(f"a step cannot depend on a {type(value).__name__}")


def key_of(*values: object) -> str:
    return hashlib.sha256(ascii(_describe((FORMAT, values))).encode()).hexdigest()[:KEY_LENGTH]


@functools.cache
def _definitions(file: str) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    found = {}
    for node in ast.parse(Path(file).read_bytes()).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            if ast.get_docstring(node):
                del node.body[0]
            found[node.name] = node
    return found


def _in_recipe(file: str | None) -> bool:
    return bool(file) and Path(str(file)).parent.parent == GUESTS and not _in_builder(str(file))


def _in_builder(file: str) -> bool:
    return Path(file).parent == GUESTS / "builder"


def _named_values(node: ast.AST, scope: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and part.id in scope:
            yield part.id, scope[part.id]
        elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
            module = scope.get(part.value.id)
            if isinstance(module, ModuleType) and _in_recipe(getattr(module, "__file__", None)):
                yield f"{module.__name__}.{part.attr}", getattr(module, part.attr, None)


def _code_of(function: Callable[..., object], found: dict[str, object]) -> dict[str, object]:
    """Collects what a function's behaviour rests on. Comments and layout do not count."""
    name, file = f"{function.__module__}.{function.__name__}", inspect.getfile(function)
    if name in found:
        return found
    node = _definitions(file)[function.__name__]
    found[name] = ast.unparse(node)
    for used, value in _named_values(node, vars(sys.modules[function.__module__])):
        if isinstance(value, FunctionType):
            inner = inspect.unwrap(value)
            if inner.__code__.co_filename == file or _in_recipe(inner.__code__.co_filename):
                _code_of(inner, found)
        elif isinstance(value, type):
            if _in_recipe(getattr(sys.modules.get(value.__module__), "__file__", None)):
                _code_of(value, found)
        elif isinstance(value, (str, bytes, int, list, tuple, dict, set, frozenset, Path, Edit)):
            found[f"{function.__module__}.{used}"] = value
    return found


@functools.cache
def _code_key(function: Callable[..., object]) -> str:
    return key_of(sorted(_code_of(function, {}).items()))


@contextmanager
def locked(path: Path, label: str) -> Iterator[None]:
    """Excludes other threads and processes. The system lets go if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            jobs.say(f"{label}: waiting for another job that is making it")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(label: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for a key. It counts only once it is marked, so a cut-off fill is done again."""
    out = STEPS / f"{label}-{key}"
    mark = STEPS / f"{out.name}.done"
    if mark.exists() and out.is_dir():
        return out
    with locked(STEPS / f"{out.name}.lock", label):
        if not (mark.exists() and out.is_dir()):
            mark.unlink(missing_ok=True)
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            jobs.say(f"{label} ...")
            started = time.monotonic()
            fill(out)
            mark.touch()
            if (seconds := time.monotonic() - started) >= 2:
                jobs.say(f"{label}: done in {seconds:.0f} s")
    return out


def step(function: Callable[Concatenate[Path, Arguments], None]) -> Callable[Arguments, Path]:
    """Turns `f(out, *arguments)`, a function at the top of its file, into `f(*arguments) -> out`.

    A first argument that is a string joins the step's name. Nothing may change `out` afterwards.
    """

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Path:
        package, _, module = function.__module__.rpartition(".")
        words = [module if package == "builder" else package, function.__name__.strip("_")]
        if args and isinstance(args[0], str):
            words.append(args[0])
        key = key_of(_code_key(function), args, sorted(kwargs.items()))
        return cached("-".join(words), key, lambda out: function(out, *args, **kwargs))

    functools.update_wrapper(call, function)
    return call
