"""Random nests of try, catch, delegate and rethrow do as specified once they are converted."""

import random

from native_support import libraries, side_module, value, write

TAGS = ("$cxx", "$jump")
HEAD = """
(import "env" "__cpp_exception" (tag $cxx (param i32)))
(import "env" "__c_longjmp" (tag $jump (param i32)))
(global $trace (mut i32) (i32.const 0))
(func $mark (param i32)
  (global.set $trace (i32.add (i32.mul (global.get $trace) (i32.const 31)) (local.get 0))))
"""


class Thrown(Exception):
    """`lands` is the depth of the block in which a delegated exception is thrown again."""

    def __init__(self, tag, payload, lands=None):
        self.tag, self.payload, self.lands = tag, payload, lands


class Branch(Exception):
    pass


def steps(chance, around, exit):
    """`around` says of each open block, the function first, whether it is a handler. `exit` is
    "delegate" or "try_table", of which a function may have only one."""
    return [step(chance, around, exit) for _ in range(chance.randint(1, 3))]


def step(chance, around, exit):
    kinds = ["mark", "mark", "throw", "br"] + ["rethrow"] * any(around)
    nests = ["try", "try", "try", exit, exit, "block"] * (len(around) < 6)
    kind, number = chance.choice(kinds + nests), chance.randrange(1, 1000)
    if kind in ("mark", "throw"):
        return kind, chance.choice(TAGS), number
    if kind in ("br", "rethrow"):
        return kind, chance.choice([i for i, each in enumerate(around) if each or kind == "br"])
    body = steps(chance, [*around, False], exit)
    if kind == "try":
        tags = chance.sample(TAGS, chance.randint(0, 2)) + [None] * chance.randint(0, 1)
        return kind, body, [(tag, steps(chance, [*around, True], exit)) for tag in tags]
    return kind, body, chance.randrange(len(around))


def text(program, depth=1):
    return " ".join(text_of(depth, *each) for each in program)


def text_of(depth, kind, first, second=None):
    if kind in ("mark", "throw"):
        return f"i32.const {second} " + ("call $mark" if kind == "mark" else f"throw {first}")
    if kind in ("br", "rethrow"):
        return f"{kind} {depth - 1 - first}"
    body = text(first, depth + 1)
    if kind == "try":
        heads = {None: "catch_all"} | {tag: f"catch {tag} call $mark" for tag in TAGS}
        return f"try {body} {' '.join(f'{heads[t]} {text(h, depth + 1)}' for t, h in second)} end"
    label = depth - 1 - second
    return {
        "block": f"block {body} end",
        "delegate": f"try {body} delegate {label}",
        "try_table": f"try_table (catch_all {label}) {body} end",
    }[kind]


class Model:
    trace = 0

    def mark(self, number):
        self.trace = (self.trace * 31 + number) % 2**32

    def block(self, program, caught):
        """`caught` has, for each open block up to this one, what it is handling."""
        depth = len(caught) - 1
        try:
            for each in program:
                self.step(caught, *each)
        except Branch as branch:
            if branch.args[0] != depth:
                raise
        except Thrown as thrown:
            thrown.lands = None if thrown.lands == depth else thrown.lands
            raise

    def step(self, caught, kind, first, second=None):
        if kind == "mark":
            return self.mark(second)
        if kind == "throw":
            raise Thrown(first, second)
        if kind == "rethrow":
            raise Thrown(caught[first].tag, caught[first].payload)
        if kind == "br":
            raise Branch(first)
        try:
            return self.block(first, [*caught, None])
        except Thrown as thrown:
            if thrown.lands is not None or kind == "block":
                raise
            if kind == "try_table":
                raise Branch(second) from None
            if kind == "delegate":
                raise Thrown(thrown.tag, thrown.payload, second) from None
            for tag, handler in second:
                if tag:
                    if tag != thrown.tag:
                        continue
                    self.mark(thrown.payload)
                return self.block(handler, [*caught, thrown])
            raise

    def run(self, program):
        try:
            self.block(program, [None])
        except Thrown:
            self.mark(1000)
        return self.trace


def test_random_nests(open_box, tmp_path):
    chance = random.Random(1)
    programs = [
        steps(chance, [False], exit) for exit in ["delegate", "delegate", "try_table"] * 130
    ]
    functions = [
        f"""(func $f{i} {text(program)})
        (func (export "f{i}") (result i32) i32.const 0 global.set $trace
          try call $f{i} catch_all i32.const 1000 call $mark end global.get $trace)"""
        for i, program in enumerate(programs)
    ]
    files = {**libraries(), "nests.so": side_module(HEAD + "".join(functions))}
    code = f"""from native import counter
[counter.call("/opt/packages/nests.so", f"f{{i}}") % 2**32 for i in range({len(programs)})]"""
    wanted = [Model().run(program) for program in programs]
    assert len(set(wanted)) > 200
    assert value(open_box(packages=[write(tmp_path, files)]), code) == wanted
