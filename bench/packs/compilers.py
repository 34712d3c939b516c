"""Checks and bundles, beside the same tsgo as a WASI command on plain wasmtime. Prints Markdown.

The command is compiled beforehand, so each of its checks is one new instance. Both sides get the
same folder and tsconfig.json, and must report the same error.
"""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ortet
import wasmtime

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "guests"))
from builder import cache
from typescript import recipe

OPTIONS = {"target": "es2022", "types": [], "skipLibCheck": True, "noEmit": True}
AT_ONCE = 8

MODULE = """\
import {{ type Item{before}, total{before} }} from "./m{before}";
export interface Item{n} extends Item{before} {{ price{n}: number; tags{n}?: readonly string[] }}
export type Event{n} = {{ kind: "add"; item: Item{n} }} | {{ kind: "drop"; id: string }};
export class Store{n}<T extends Item{n}> {{
  private items = new Map<string, T>();
  add(item: T): this {{ this.items.set(item.id, item); return this; }}
  pick<K extends keyof T>(key: K): T[K][] {{ return [...this.items.values()].map((i) => i[key]); }}
  async load(ids: string[], get: (id: string) => Promise<T>): Promise<number> {{
    for (const item of await Promise.all(ids.map(get))) this.add(item);
    return this.items.size;
  }}
}}
export function describe{n}(event: Event{n}): string {{
  switch (event.kind) {{
    case "add": return `${{event.item.id}}: ${{event.item.tags{n}?.join(", ") ?? "none"}}`;
    case "drop": return event.id.toUpperCase();
  }}
}}
export function total{n}(items: Item{n}[]): number {{
  return items.filter((i) => i.price{n} > 0).reduce((n, i) => n + i.price{n}, total{before}(items));
}}
"""


def project(count: int) -> dict[str, str]:
    """`count` files, with one type error."""
    files = {
        "m0.ts": "export interface Item0 { id: string }\nexport const total0 = (_: {}) => 0;\n"
    }
    files |= {f"m{n}.ts": MODULE.format(n=n, before=n // 2) for n in range(1, count - 1)}
    exports = "".join(f'export * from "./m{n}";\n' for n in range(count - 1))
    files["entry.ts"] = f"export const wrong: string = 1;\n{exports}"
    return {**files, "tsconfig.json": json.dumps({"compilerOptions": OPTIONS})}


def timed(operation: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Median wall seconds and mean CPU seconds, those of other threads included."""
    operation()
    walls, cpu = [], time.process_time()
    for _ in range(repeats):
        start = time.perf_counter()
        operation()
        walls.append(time.perf_counter() - start)
    return statistics.median(walls), (time.process_time() - cpu) / repeats


def check(files: Path | ortet.ProjectSource) -> None:
    found = [str(each) for each in ortet.check(files)]
    if len(found) != 1 or not found[0].startswith("entry.ts:1:14 error TS2322"):
        sys.exit(f"Ortet reported {found}")


class Command:
    def __init__(self) -> None:
        self.engine, wasm = wasmtime.Engine(), recipe.command()

        def compile_into(out: Path) -> None:
            (out / "code").write_bytes(wasmtime.Module.from_file(self.engine, wasm).serialize())

        key = cache.key_of(wasm, version("wasmtime"))
        code = cache.cached("bench-tsgo", key, compile_into) / "code"
        self.module = wasmtime.Module.deserialize_file(self.engine, str(code))
        self.linker = wasmtime.Linker(self.engine)
        self.linker.define_wasi()

    def check(self, folder: Path) -> None:
        wasi, store = wasmtime.WasiConfig(), wasmtime.Store(self.engine)
        wasi.argv = ["tsgo", "--project", "/", "--singleThreaded", "--pretty", "false"]
        wasi.preopen_dir(str(folder), "/")
        wasi.stdout_file = str(folder / "output")
        store.set_wasi(wasi)
        with store, contextlib.suppress(wasmtime.ExitTrap):
            start: Any = self.linker.instantiate(store, self.module).exports(store)["_start"]
            start(store)
        said = (folder / "output").read_text()
        if not re.fullmatch(r"entry.ts\(1,14\): error TS2322.*\n", said):
            sys.exit(f"the command reported {said!r}")


def pss() -> int:
    (kibibytes,) = re.findall(r"^Pss: +(\d+)", Path("/proc/self/smaps_rollup").read_text(), re.M)
    return int(kibibytes) << 10


def added_memory(count: int) -> int:
    """The most that the process grows by, from before the compiler is loaded. Each read of the
    entry waits for the others, so all the checks are under way together."""
    files, together = project(count), threading.Barrier(AT_ONCE)

    class Source(ortet.ProjectSource):
        def read(self, path: str) -> str:
            if path == "entry.ts":
                together.wait()
            return files[path]

        def file_exists(self, path: str) -> bool:
            return path in files

        def folder_exists(self, path: str) -> bool:
            return False

        def entries(self, path: str) -> list[str]:
            return list(files)

    before = peak = pss()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for _ in range(5 if count == 2 else 1):
            checks = [pool.submit(check, Source()) for _ in range(AT_ONCE)]
            while not all(each.done() for each in checks):
                peak = max(peak, pss())
            for each in checks:
                each.result()
    return peak - before


def show(times: tuple[float, float]) -> str:
    return " / ".join(f"{seconds * 1e3:,.1f} ms" for seconds in times)


def row(command: Command, count: int, repeats: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in project(count).items():
            (folder / file).write_text(text)
        ours = timed(lambda: check(folder), repeats)
        theirs = timed(lambda: command.check(folder), min(repeats, 7))
        bundled = timed(
            lambda: ortet.bundle(folder, "entry.ts").ok or sys.exit("no bundle"), repeats
        )
    probe = subprocess.run(
        [sys.executable, __file__, str(count)], check=True, stdout=subprocess.PIPE
    )
    wall, cpu, megabytes = theirs[0] / ours[0], theirs[1] / ours[1], int(probe.stdout) / 1e6
    faster, memory = f"{wall:.1f}x / {cpu:.1f}x", f"{megabytes:.0f} MB"
    return f"| {count} | {show(ours)} | {show(theirs)} | {faster} | {memory} | {show(bundled)} |"


def main() -> None:
    if len(sys.argv) > 1:
        print(added_memory(int(sys.argv[1])))
        return
    command = Command()
    print("### TypeScript\n")
    print(
        "| files | check, wall / CPU | tsgo as a command | times faster "
        f"| {AT_ONCE} at once add, PSS | bundle |\n|{' --- |' * 6}"
    )
    print(row(command, 2, 31), row(command, 200, 3), sep="\n")
    with ortet.Sandbox() as box:
        plain = timed(lambda: box.ts("const n: number = 1; n").check(), 31)
        checked = timed(lambda: box.ts("const m: number = n; m", check=True).check(), 31)
    print(f"\nA one-line run of `ts` takes {show(plain)}, and {show(checked)} with `check=True`.")


if __name__ == "__main__":
    main()
