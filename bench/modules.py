"""Plain modules from Python, beside the wasmtime package. Prints a Markdown table."""

from collections.abc import Callable

import ortet
import wasmtime
from measure import expect, timed
from run import table

Operation = Callable[[], object]

# A call is about as short as the loop that times it.
REPEATS = 100

MODULE = """(module
    (import "env" "double" (func $double (param i32) (result i32)))
    (memory (export "memory") 17) (data (i32.const 1048576) "some text")
    (func (export "add") (param i32 i32) (result i32)
        (i32.store (i32.const 1048572) (i32.add (local.get 0) (local.get 1)))
        (i32.load (i32.const 1048572)))
    (func (export "relay") (param i32 i32) (result i32)
        (call $double (i32.add (local.get 0) (local.get 1)))))"""


def double(number: int) -> int:
    return 2 * number


def with_ortet() -> list[Operation]:
    module, imports = ortet.Module(MODULE), {"env": {"double": double}}
    live = module.start(imports=imports)

    def calls(name: str, wanted: int) -> None:
        for _ in range(REPEATS):
            answer = live.call(name, 2, 40)
        expect(answer, wanted)

    def fresh() -> None:
        with module.start(imports=imports) as instance:
            expect(instance.call("add", 2, 40), 42)

    return [lambda: calls("add", 42), lambda: calls("relay", 84), fresh]


def with_wasmtime() -> list[Operation]:
    """At its best: linked ahead of time, and with each export looked up once."""
    engine, i32 = wasmtime.Engine(), wasmtime.ValType.i32()
    linker = wasmtime.Linker(engine)
    linker.define_func("env", "double", wasmtime.FuncType([i32], [i32]), double)
    linked = linker.instantiate_pre(wasmtime.Module(engine, MODULE))
    live = wasmtime.Store(engine)
    exports = linked.instantiate(live).exports(live)

    def calls(name: str, wanted: int) -> None:
        function = exports[name]
        for _ in range(REPEATS):
            answer = function(live, 2, 40)
        expect(answer, wanted)

    def fresh() -> None:
        with wasmtime.Store(engine) as store:
            expect(linked.instantiate(store).exports(store)["add"](store, 2, 40), 42)

    return [lambda: calls("add", 42), lambda: calls("relay", 84), fresh]


def main() -> None:
    jobs = [
        ("a call", REPEATS),
        ("a call that calls an import", REPEATS),
        ("new instance, call, close", 1),
    ]
    rows = []
    for (title, count), *operations in zip(jobs, with_ortet(), with_wasmtime(), strict=True):
        ours, theirs = map(timed, operations)
        wall, cpu = theirs["wall"] / ours["wall"], theirs["cpu"] / ours["cpu"]
        times = [
            f"{each['wall'] / count * 1e6:.3g} / {each['cpu'] / count * 1e6:.3g} µs"
            for each in (ours, theirs)
        ]
        rows.append([title, *times, f"{wall:.1f}x / {cpu:.1f}x"])
    print(table(["job", "Ortet, wall / CPU", "wasmtime package", "times faster"], rows))


if __name__ == "__main__":
    main()
