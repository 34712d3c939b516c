"""One step past each fixed limit that the host's own calls can reach is refused, by name."""

import functools

import ortet
import pytest
from support import runtime_for

MIB = 1 << 20


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


def narrow_again_and_again(box, folder):
    for _ in range(65):
        box = box.fork(narrow={"tools": {"*": {}}})


def deep_schema(box, folder):
    schema = functools.reduce(lambda inner, _: {"not": inner}, range(65), {})
    ortet.Sandbox(runtime=runtime_for("js"), policy={"tools": {"*": {"args": schema}}})


CASES = {
    "code": (lambda box, _: box.js(" " * (64 * MIB + 1)), "64 MiB"),
    "value": (lambda box, _: box.js("1", inputs={"x": bytes(128 * MIB + 1)}), "128 MiB"),
    "nesting": (lambda box, _: box.js("1", inputs={"x": nested(201)}), "200"),
    "env": (lambda box, _: box.fork(env={"A": "a" * MIB}), "1 MiB"),
    "path": (lambda box, _: box.files.write("a/" * 2048, "x"), "too long"),
    "name": (lambda box, _: box.files.write("a" * 256, "x"), "too long"),
    "mounts": (
        lambda box, folder: box.fork(mounts=[ortet.Mount(folder, f"/m{n}") for n in range(49)]),
        "at most 48",
    ),
    "narrowing": (narrow_again_and_again, "64"),
    "schema": (deep_schema, "64"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fixed_limit_refuses_and_the_sandbox_goes_on(name, tmp_path):
    action, cause = CASES[name]
    with ortet.Sandbox(runtime=runtime_for("js")) as box:
        box.js("var kept = 7")
        with pytest.raises((ortet.Error, ValueError, OSError), match=cause):
            action(box, tmp_path)
        assert box.js("kept").value == 7
