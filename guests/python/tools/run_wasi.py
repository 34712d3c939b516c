"""Runs the build's own WASI commands, with the wasmtime package on the import path.

run_wasi.py compile MODULE.wasm OUT.cwasm
run_wasi.py run MODULE.cwasm INPUT OUTPUT [ARGUMENT...]
"""

import importlib
import sys
from pathlib import Path


def main(action: str, module_file: str, *rest: str) -> int:
    wasmtime = importlib.import_module("wasmtime")
    config = wasmtime.Config()
    config.max_wasm_stack = 2 << 20
    config.parallel_compilation = True
    config.cranelift_opt_level = "none"  # these commands run for less time than they compile
    engine = wasmtime.Engine(config)
    if action == "compile":
        Path(rest[0]).write_bytes(wasmtime.Module.from_file(engine, module_file).serialize())
        return 0
    module = wasmtime.Module.deserialize_file(engine, module_file)
    wasi = wasmtime.WasiConfig()
    wasi.stdin_file, wasi.stdout_file, wasi.argv = rest[0], rest[1], ["tool", *rest[2:]]
    wasi.inherit_stderr()
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(wasi)
    linker.define_wasi()
    linker.define_unknown_imports_as_traps(module)
    try:
        linker.instantiate(store, module).exports(store)["_start"](store)
    except wasmtime.ExitTrap as ended:
        return int(ended.code)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
