"""The compilers: tsgo and esbuild, unpatched, in one Go reactor. src/go.sum pins them."""

import os
import re
import shutil
from pathlib import Path

from builder import cache, conda, jobs, pack
from builder.cache import step

HERE = Path(__file__).parent
TSGO = "github.com/microsoft/typescript-go"
ESBUILD = "github.com/evanw/esbuild"

SETTINGS = {
    "GOOS": "wasip1",
    "GOARCH": "wasm",
    "GOTOOLCHAIN": "go1.26.8",  # any Go from 1.21 fetches this one, and checks it
    "GOFLAGS": "-mod=readonly -trimpath -buildvcs=false",
    "GOWORK": "off",
    "GOWASM": "",
    "GOEXPERIMENT": "",
    "CGO_ENABLED": "0",
}


def _go(*words: str | Path, folder: Path = HERE / "src") -> str:
    # Go's compiler spends much of its time collecting, unless it may use more memory.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    share = max(memory // (2 * jobs.COUNT), 2 << 30)
    tuning = {"GOCACHE": str(cache.ROOT / "go"), "GOGC": "400", "GOMEMLIMIT": str(share)}
    go = shutil.which("go") or conda.install("go") / "go/bin/go"
    return jobs.run([go, *words], cwd=folder, env={**SETTINGS, **tuning}).strip()


@step
def _module(out: Path, source: Path) -> None:
    jobs.say("the typescript pack takes minutes the first time")
    flags = ["-p", str(jobs.COUNT), "-buildmode=c-shared", "-ldflags=-s -w"]
    _go("build", *flags, "-o", out / "guest.wasm", ".", folder=source)

    owners = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
    linked = _go("list", "-deps", "-f", owners, ".", folder=source).splitlines()
    (out / "licenses").mkdir()
    for line in {*filter(None, linked)}:
        module, folder = line.split(" ", 1)
        for file in Path(folder).iterdir():
            if file.name.startswith(("LICENSE", "NOTICE")):
                name = f"{module.split('/', 1)[1].replace('/', '-')}-{file.stem.lower()}"
                shutil.copyfile(file, out / "licenses" / name)
    # Distributions move Go's own licence. That of golang.org/x is the same.
    shutil.copyfile(out / "licenses/x-sync-license", out / "licenses/go")


@step
def _command(out: Path, pins: list[Path]) -> None:
    for file in pins:
        shutil.copyfile(file, out / file.name)
    # The command needs modules that go.sum lacks. tsgo's own go.sum pins those.
    theirs = Path(_go("list", "-m", "-f", "{{.Dir}}", TSGO, folder=out))
    with (out / "go.sum").open("a") as sums:
        sums.write((theirs / "go.sum").read_text())
    _go("build", "-mod=mod", "-ldflags=-s -w", "-o", "tsgo.wasm", f"{TSGO}/cmd/tsgo", folder=out)


def command() -> Path:
    """The same tsgo as a plain WASI command, which the benchmark compares with."""
    build()
    return _command([HERE / "src/go.mod", HERE / "src/go.sum"]) / "tsgo.wasm"


def build() -> Path:
    made = _module(HERE / "src")
    (esbuild,) = re.findall(rf"{ESBUILD} v(\S+)", (HERE / "src/go.mod").read_text())
    return pack.assemble(
        {
            "name": "typescript",
            "description": f"tsgo (TypeScript 7.0) and esbuild {esbuild}",
            "license": "Apache-2.0 AND MIT AND BSD-2-Clause AND BSD-3-Clause",
            "checkers": ["tsgo"],
            "bundlers": ["esbuild"],
            "translates": ["ts"],
        },
        made / "guest.wasm",
        licenses={file.name: file for file in sorted((made / "licenses").iterdir())},
    )
