"""The names in `ortet.__all__`, with their members and parameters."""

import dis
import functools
import inspect
import re
import types

import ortet
from support import ROOT

# Only Ortet makes these, so their constructors are private.
MADE_BY_ORTET = "Failure Files Instance InstanceSnapshot Replayed Result Snapshot".split()

PROTOCOLS = {
    f"__{name}__"
    for name in "init call enter exit aenter aexit iter next len getitem contains".split()
}


@functools.cache
def _stub():
    """_types.pyi, which has the keywords behind each `**options: Unpack[...]`."""
    module = types.ModuleType("ortet._types")
    module.__package__ = "ortet"
    exec((ROOT / "python/ortet/_types.pyi").read_text(), vars(module))
    return module


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return "optional" if " at 0x" in repr(value) else f"default {value!r}"


def function_entries(name, function, is_method=False):
    kind = "async function" if inspect.iscoroutinefunction(function) else "function"
    yield name, kind
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    for place, each in enumerate(parameters, 1):
        if each.kind is each.VAR_POSITIONAL:
            yield f"{name}(*)", f"any arguments from {place}"
        elif each.kind is each.POSITIONAL_ONLY:
            yield f"{name}({place})", f"argument {place}, {_default(each.default)}"
        elif each.kind is not each.VAR_KEYWORD:
            how = "keyword" if each.kind is each.KEYWORD_ONLY else f"argument {place}"
            yield f"{name}({each.name})", f"{how}, {_default(each.default)}"
        elif named := re.search(r"Unpack\[(\w+)\]", str(each.annotation)):
            for keyword in getattr(_stub(), named[1]).__annotations__:
                yield f"{name}({keyword})", "keyword, optional"
        else:
            yield f"{name}(**)", "further keywords"


def _attributes(cls):
    yield from vars(cls).get("__annotations__", ())
    if inspect.isfunction(init := vars(cls).get("__init__")):
        yield from (op.argval for op in dis.get_instructions(init) if op.opname == "STORE_ATTR")


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "ortet"


def _is_promised(base, cls):
    if _is_ours(base):
        return base.__name__ in ortet.__all__
    is_built_in = base.__module__ == "builtins" and base not in (Exception, BaseException)
    return is_built_in or base in cls.__bases__


def _class(name, cls):
    yield name, "class"
    members = {}
    for base in reversed(cls.__mro__[:-1]):
        if _is_ours(base):
            members |= dict.fromkeys(_attributes(base)) | dict(vars(base))
        if base is not cls and _is_promised(base, cls):
            yield f"{name} is {base.__name__}", "subclass"
    if name.removeprefix("ortet.") in MADE_BY_ORTET:
        members.pop("__init__", None)
    for member, value in members.items():
        if member in PROTOCOLS or not member.startswith("_"):
            if isinstance(value, classmethod | staticmethod):
                yield from function_entries(f"{name}.{member}", getattr(cls, member))
            elif inspect.isfunction(value):
                yield from function_entries(f"{name}.{member}", value, is_method=True)
            else:
                yield f"{name}.{member}", "attribute"


def names_of(module):
    for each in module.__all__:
        name, value = f"{module.__name__}.{each}", getattr(module, each)
        if inspect.isclass(value):
            yield from _class(name, value)
        elif inspect.isroutine(value):
            yield from function_entries(name, value)
        else:
            yield name, "value"


def entries():
    yield "ortet.__version__", type(ortet.__version__).__name__
    yield from names_of(ortet)
    # Stored pickles name this function, private as it is.
    yield from function_entries("ortet._sandbox._unpickle", ortet._sandbox._unpickle)
