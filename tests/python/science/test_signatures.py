"""Audits every C callback that Python can reach in the science guest, which holds the python guest.

A function that is declared with the wrong parameters works natively, but calling it through a
pointer traps in WebAssembly. The guest lists each pointer with the call that Python will make of
it, and the module's table says what the function really takes.
"""

import sys

import ortet
from support import GUESTS, ROOT, runtime_for

sys.path.insert(0, str(ROOT / "guests"))
from builder import wasm  # noqa: E402

TYPES, IMPORTS, FUNCTIONS, ELEMENTS = 1, 2, 3, 9
I32 = b"\x7f"

COLLECT = '''
import gc, importlib, sys, types
import numpy as np

for name in sys.builtin_module_names:
    importlib.import_module(name)

np._core._multiarray_umath._get_sfloat_dtype()  # a type that is made on first use

def words(address, count):
    """Reads the guest's own memory."""
    interface = {"data": (address, True), "shape": (count,), "typestr": "<u4", "version": 3}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface)).tolist()

# Slots by their word in the structure: the number of parameters, negative without a result.
TYPE = {6: -1, 8: 2, 9: 3, 11: 1, 15: 1, 16: 3, 17: 1, 18: 2, 19: 3, 23: 3, 24: 1, 25: 3, 27: 1,
        28: 1, 34: 3, 35: 3, 37: 3, 38: 2, 39: 3, 40: -1, 41: 1, 49: -1, 50: 4}
NUMBER = {slot: 2 for slot in range(36) if slot != 17} | {5: 3, 23: 3}
NUMBER |= dict.fromkeys((6, 7, 8, 9, 10, 16, 18, 33), 1)
TABLES = {10: {0: 1, 1: 1, 2: 1}, 12: NUMBER, 13: {0: 1, 1: 2, 2: 2, 3: 2, 5: 3, 7: 2, 8: 2, 9: 2},
          14: {0: 1, 1: 2, 2: 3}, 20: {0: 3, 1: -2}}
calls = {}

def note(name, pointer, parameters):
    if pointer:
        calls.setdefault((pointer, parameters), name)

def note_method(name, definition):
    _, function, flags = words(definition, 3)
    # METH_KEYWORDS, METH_FASTCALL and METH_METHOD each add a parameter.
    note(name, function, 2 + (flags & 0x282).bit_count())

def note_member(name, member):
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    if isinstance(member, types.BuiltinFunctionType) or "cython_func" in type(member).__name__:
        note_method(name, words(id(member), 3)[2])
    elif isinstance(member, types.MethodDescriptorType | types.ClassMethodDescriptorType):
        note_method(name, words(id(member), 6)[5])
    elif isinstance(member, types.GetSetDescriptorType):
        _, getter, setter = words(words(id(member), 6)[5], 3)
        note(name, getter, 2)
        note(name, setter, 3)

classes, waiting = set(), [object]
while waiting:
    if (each := waiting.pop()) not in classes:
        classes.add(each)
        waiting += type.__subclasses__(each)
for each in classes:
    slots = words(id(each), 51)
    for index, parameters in TYPE.items():
        note(f"{each} slot {index}", slots[index], parameters)
    for table, members in TABLES.items():
        for index, parameters in members.items() if slots[table] else ():
            note(f"{each} slot {table}.{index}", words(slots[table], index + 1)[index], parameters)
for owner in [*classes, *(m for m in sys.modules.values() if isinstance(m, types.ModuleType))]:
    for name, member in list(vars(owner).items()):
        note_member(f"{owner!r}.{name}", member)
[[name, pointer, parameters] for (pointer, parameters), name in calls.items()]
'''


def table_signatures(module):
    """The parameter and result types of each function pointer."""
    sections = {kind: wasm.Reader(body) for kind, body in wasm.Reader(module, 8).sections()}
    reader = sections[TYPES]
    types = [(reader.leb(), reader.sized(), reader.sized())[1:] for _ in range(reader.leb())]
    reader = sections[IMPORTS]  # all are functions
    functions = [
        (reader.sized(), reader.sized(), reader.leb(), reader.leb())[3] for _ in range(reader.leb())
    ]
    reader = sections[FUNCTIONS]
    functions += [reader.leb() for _ in range(reader.leb())]
    reader = sections[ELEMENTS]
    assert [reader.leb() for _ in range(5)] == [1, 0, 0x41, 1, 0x0B], "one segment, at index 1"
    return [None] + [types[functions[reader.leb()]] for _ in range(reader.leb())]


def test_every_callback_takes_what_python_passes():
    with ortet.Sandbox(runtime=runtime_for("science")) as box:
        calls = box.python(COLLECT, timeout=300).check().value
    table = table_signatures((GUESTS / "science/guest.wasm").read_bytes())
    wrong = [
        f"{name} takes {len(table[pointer][0])} parameters and is called with {parameters}"
        for name, pointer, parameters in calls
        if table[pointer] != (I32 * abs(parameters), I32 * (parameters > 0))
    ]
    assert wrong == []
    assert len(calls) > 7000
    for package in "numpy", "pandas", "PIL", "kiwisolver", "sqlite3":
        assert any(package in name for name, _, _ in calls)
