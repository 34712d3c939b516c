"""The header's functions, types and constants, as the compiler lays them out."""

import re
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast, c_generator
from support import ROOT, run

HEADER = ROOT / "include/ortet.h"
STANDARD_TYPES = "bool size_t int64_t uint32_t uint64_t".split()

# Callers get these by pointer alone, so they may grow although they have no `size`.
MADE_BY_THE_LIBRARY = {
    f"ortet_{name}"
    for name in "call diagnostic failure function guest_info replayed report result".split()
}

# Macros whose value is no promise.
CHANGING = {"ORTET_API", "ORTET_H", "ORTET_VERSION", "ORTET_STATUSES"}


def _declarations(header):
    own = re.sub(r"#include .*", "", header)
    text = run(["cc", "-E", "-P", "-undef", "-nostdinc", "-xc", "-"], input=own)
    standard = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    return CParser().parse(standard + text).ext[len(STANDARD_TYPES) :]


def _type_of(declaration):
    """With no names, since a parameter may be renamed."""

    def forget_names(node):
        if isinstance(node, c_ast.Decl):
            node.name = None
        elif isinstance(node, c_ast.TypeDecl):
            node.declname = None
        for child in node:
            forget_names(child)

    forget_names(declaration.type)
    return c_generator.CGenerator().visit(c_ast.Typename(None, [], None, declaration.type))


def _fields(struct, prefix=""):
    for field in struct.decls:
        if getattr(inner := field.type.type, "decls", None):
            yield from _fields(inner, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, _type_of(field)


def _patterns(header):
    """Each name, its description, and the C expression for the %lld in that."""
    for node in _declarations(header):
        name, inner = node.name, node.type.type
        if isinstance(node, c_ast.Decl):
            yield f"{name}()", _type_of(node), 0
        elif not isinstance(node.type, c_ast.TypeDecl):
            yield name, f"typedef {_type_of(node)}", 0
        elif isinstance(inner, c_ast.Enum):
            yield name, "enum of %lld bytes", f"sizeof({name})"
            yield from ((each.name, f"%lld, in {name}", each.name) for each in inner.values)
        elif inner.decls:
            fields = list(_fields(inner))
            grows = fields[0][0] == "size" or name in MADE_BY_THE_LIBRARY
            yield name, "struct of %lld bytes" + ", may grow" * grows, f"sizeof({name})"
            for field, kind in fields:
                yield f"{name}.{field}", f"offset %lld, {kind}", f"offsetof({name}, {field})"
        else:
            yield name, "opaque struct", 0
    for name in set(re.findall(r"^#define (\w+)", header, re.MULTILINE)):
        if name in CHANGING:
            yield name, "macro", 0
        elif f"#undef {name}\n" not in header:
            yield name, "macro for %lld", name


def entries(header=None):
    header = header or HEADER.read_text()
    prints = "".join(
        f'printf("{name}: {text}\\n", (long long)({number}));\n'
        for name, text, number in _patterns(header)
    )
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "layout")
        source = f"{header}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
        run(["cc", "-w", "-xc", "-", "-o", program], input=source)
        return [line.split(": ", 1) for line in run([program]).splitlines()]
