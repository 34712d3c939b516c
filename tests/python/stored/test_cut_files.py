"""Another program cuts short the files that a host has in use. Each host is a process of its own,
since a mapping of such a file would kill it."""

import shutil

import pytest
from support import GUESTS, run_host

CUT = """
import os, pathlib, sys
import ortet

top = pathlib.Path(sys.argv[1])
def cut(folder):
    files = [path for path in (top / folder).rglob("*") if path.is_file() and path.stat().st_size]
    assert files
    for path in files:
        os.truncate(path, 0)
"""


def test_the_cache(tmp_path, rpn_guest):
    script = """
def start():
    runtime = ortet.Runtime(guests=[sys.argv[2]], cache_dir=top / "cache")
    functions = "".join(f'(func (export "f{n}") (result i32) i32.const {n})' for n in range(1500))
    module = ortet.Module(f"(module {functions})", runtime=runtime)
    box = ortet.Sandbox(runtime=runtime)
    box.run("6 =x", "rpn").check()
    return runtime, box, module

cold, warm = start(), start()
assert len(list((top / "cache").glob("*.code"))) == 2
cut("cache")
for runtime, box, module in cold, warm, start():
    print(box.fork().run("x 7 *", "rpn").value, module.start().call("f1499"))
"""
    assert run_host(CUT + script, tmp_path, rpn_guest).split() == ["42", "1499"] * 3


def test_a_pin_and_a_snapshot(tmp_path, rpn_guest):
    script = """
with ortet.Sandbox(runtime=ortet.Runtime(guests=[sys.argv[2]], pin_dir=top / "pins")) as box:
    box.run("6 =x", "rpn").check()
    box.snapshot().save(top / "saved")
loaded = ortet.Snapshot.load(top / "saved", runtime=ortet.Runtime(pin_dir=top / "pins"))
cut(".")
print(loaded.fork().run("x 7 *", "rpn").value, len(loaded.to_bytes(portable=True)) > 0)
"""
    assert run_host(CUT + script, tmp_path, rpn_guest) == "42 True\n"


@pytest.mark.parametrize(("first", "answer"), [("import colorsys", "100"), ("1", "refused")])
def test_the_folder_of_a_guest(tmp_path, first, answer):
    shutil.copytree(GUESTS / "python", tmp_path / "guest")
    script = """
runtime = ortet.Runtime(guests=[top / "guest"], pin_dir=top / "pins")
runtime.prepare("python")  # so that the cache has it, and the next runtime reads no file
box = ortet.Sandbox(runtime=ortet.Runtime(guests=[top / "guest"], pin_dir=top / "pins"))
box.python(sys.argv[2]).check()
cut("guest")
result = box.python("import sched, wave, zipapp, tabnanny; 100")
print(result.value if result.ok else "refused")
try:
    box.snapshot().to_bytes(portable=True)
except ortet.Error:
    print("not embedded")
"""
    assert run_host(CUT + script, tmp_path, first) == f"{answer}\nnot embedded\n"
