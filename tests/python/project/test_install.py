"""Ortet as users get it, used from outside the checkout and with an empty cache."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile

import ortet
import pytest
from manual import examples_of
from support import BUILD, PACKS, ROOT, run

CONSUMER = r"""
#include <ortet.h>
#include <stdio.h>

int main(void) {
    ortet_runtime *runtime;
    ortet_sandbox *box;
    ortet_result *result;
    ortet_error err;
    ortet_request request = {.size = sizeof request, .code = ortet_text("6 * 7")};
    if (ortet_runtime_new(&runtime, NULL, &err) || ortet_sandbox_new(&box, runtime, NULL, &err) ||
        ortet_run(&result, box, &request, &err))
        return fprintf(stderr, "%s\n", err.message), 1;
    puts(result->text.data);
}
"""

CONSUMER_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(consumer C)
add_executable(app main.c)
"""

SNIPPETS = {
    "python": "import pandas; print(pandas.Series([6, 7]).prod())",
    "js": "console.log(6 * 7)",
    "shell": "seq 7 | awk 'END { print 6 * $1 }'",
    "ts": "const n: number = 6; console.log(n * 7)",
}

MCP_CLIENT = """
import asyncio, os
from mcp import Client, StdioServerParameters

async def ask():
    async with Client(StdioServerParameters(command="ortet-mcp", env=dict(os.environ))) as client:
        print((await client.call_tool("run", {"code": "6 * 7"})).structured_content["value"])

asyncio.run(ask())
"""


@pytest.fixture
def outside(tmp_path):
    """Options that run a program as a user would."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"ORTET_CACHE_DIR": str(tmp_path / "cache"), "XDG_DATA_HOME": str(tmp_path / "data")}
    return {"cwd": tmp_path, "env": env}


def assert_nothing_was_compiled(tmp_path):
    assert [path for path in (tmp_path / "cache").rglob("*") if path.stat().st_size > 1 << 20] == []


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    folder = tmp_path_factory.mktemp("install")
    run(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


def test_a_prefix_serves_pkg_config_cmake_and_the_command(prefix, tmp_path, outside):
    (tmp_path / "main.c").write_text(CONSUMER)
    with examples_of("building.md") as page:
        page.shell("Installing", {"/opt/ortet": prefix}, **outside)
        project = CONSUMER_PROJECT + page.text("Installing", "cmake")
        assert re.match(r"42\n.*Attempt 3 gave", page.shell("Make targets"), re.DOTALL)
        page.text("The cache", "sh")  # Not run: it rewrites the pins from what PyPI has today.
    assert run(["./a.out"], **outside) == "42\n"

    (tmp_path / "CMakeLists.txt").write_text(project + "find_package(ortet 0.1 REQUIRED)")
    run(["cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"], **outside)
    run(["cmake", "--build", "out"], **outside)
    assert run(["out/app"], **outside) == "42\n"

    assert run([prefix / "bin/ortet", "run", "-l", "js", "-pc", "6 * 7"], **outside) == "42\n"
    assert str(prefix) in run([prefix / "bin/ortet", "guests"], **outside)
    assert_nothing_was_compiled(tmp_path)
    for notice in "licenses/LICENSE", "licenses/wasmtime.txt", "guests/js/licenses/quickjs.txt":
        assert (prefix / "share/ortet" / notice).is_file()

    # A pack that the installation lacks is built by its own copy of the builder.
    shutil.rmtree(prefix / "share/ortet/guests/js")
    assert "pack js" not in run([prefix / "bin/ortet", "guests"], **outside)
    run([prefix / "bin/ortet", "guests", "build", "js"], **outside)
    assert f"{tmp_path}/data/ortet/guests/js" in run([prefix / "bin/ortet", "guests"], **outside)
    assert run([prefix / "bin/ortet", "run", "-l", "js", "-pc", "6 * 7"], **outside) == "42\n"


@pytest.mark.parametrize(
    "packages", [".", "lib/python3.10/site-packages", "lib/python3.14/dist-packages", "nowhere"]
)
def test_the_launcher_finds_the_program_in_the_package(packages, tmp_path):
    for folder in "bin", f"{packages}/ortet":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / packages / "ortet/bin").symlink_to(BUILD / "bin")
    (tmp_path / "link").symlink_to(shutil.copy(BUILD / "cli/ortet", tmp_path / "bin"))
    done = subprocess.run([tmp_path / "link", "--version"], capture_output=True, text=True)
    if packages == "nowhere":
        assert done.returncode == 125 and f"no package ortet near {tmp_path}/bin" in done.stderr
    else:
        assert (done.stdout, done.stderr) == (f"ortet {ortet.__version__}\n", "")


@pytest.mark.packaging
def test_a_build_runs_on_an_external_wasmtime(tmp_path, outside):
    """The copy has another patch release's headers, and a mark by which to know its library."""
    root, build = tmp_path / "wasmtime", tmp_path / "build"
    shutil.copytree(BUILD / "host/include", root / "include")
    header = root / "include/wasmtime.h"
    text, count = re.subn(r'(WASMTIME_VERSION "\d+\.\d+)\.\d+', r"\1.99", header.read_text())
    header.write_text(text)
    library = (BUILD / "host/lib/libwasmtime.so").read_bytes()
    assert count == 1 and b"integer divide by zero" in library
    (root / "lib").mkdir()
    (root / "lib/libwasmtime.so").write_bytes(library.replace(b"divide by zero", b"DIVIDE BY ZERO"))

    options = [f"-DORTET_WASMTIME_ROOT={root}", f"-DPython_EXECUTABLE={sys.executable}"]
    options += ["-DORTET_PYTHON=OFF", "-DORTET_PACKS=js", "-DCMAKE_BUILD_TYPE=None"]
    run(["cmake", "-S", ROOT, "-B", build, "-GNinja", *options])
    run(["cmake", "--build", build])
    run(["cmake", "--install", build, "--prefix", tmp_path / "prefix"])
    shutil.rmtree(root)
    shutil.rmtree(build)

    command = tmp_path / "prefix/bin/ortet"
    assert run([command, "run", "-l", "js", "-pc", "6 * 7"], **outside) == "42\n"
    (tmp_path / "m.wat").write_text(
        '(module (func (export "_start") (drop (i32.div_u (i32.const 1) (i32.const 0)))))'
    )
    done = subprocess.run([command, "wasm", "m.wat"], capture_output=True, text=True, **outside)
    assert "integer DIVIDE BY ZERO" in done.stderr


def the_wheel():
    (wheel,) = (ROOT / "dist").glob("ortet-*.whl")
    return wheel


def pack_wheels():
    return sorted((ROOT / "dist").glob("ortet_*.whl"))


@pytest.mark.packaging
def test_the_wheel_is_abi3_typed_and_has_every_guest():
    assert "-cp310-abi3-" in the_wheel().name
    names = zipfile.ZipFile(the_wheel()).namelist()
    assert {"ortet/py.typed", "ortet/_core.pyi", "ortet/_core.abi3.so"} <= set(names)
    packs = {name.split("/")[-2] for name in names if name.endswith("/guest.json")}
    separate = {wheel.name.split("-")[0].split("_")[1] for wheel in pack_wheels()}
    assert (packs, separate) == ({"js", "python"}, set(PACKS) - packs)


@pytest.mark.packaging
def test_each_wheel_is_small_enough_for_an_index():
    assert max(wheel.stat().st_size for wheel in [the_wheel(), *pack_wheels()]) < 100_000_000


@pytest.mark.packaging
def test_auditwheel_agrees_with_the_tag():
    tag = f"manylinux_2_28_{platform.machine()}"
    assert {wheel.stem.split("-")[-1] for wheel in [the_wheel(), *pack_wheels()]} == {tag}
    report = json.loads(run([sys.executable, "-m", "auditwheel", "show", "--json", the_wheel()]))
    assert (report["overall_tag"], report["external_libs"]) == (tag, {})


@pytest.mark.packaging
def test_the_wheels_library_has_the_usual_symbols(tmp_path):
    library = zipfile.ZipFile(the_wheel()).extract("ortet/lib/libortet.so", tmp_path)

    def symbols(file, kind):
        return set(re.findall(r" [A-Za-z] (\w+)", run(["nm", "--dynamic", kind, file])))

    exported = symbols(BUILD / "lib/libortet.so", "--defined-only")
    assert symbols(library, "--defined-only") == exported
    assert {"memcmp", "memcpy", "memset", "strlen"} <= symbols(library, "--undefined-only")


@pytest.fixture
def bare(tmp_path):
    """Options that run a program with a new virtual environment, and nothing else, on its PATH."""
    run([sys.executable, "-m", "venv", tmp_path / "venv"])
    env = {"PATH": str(tmp_path / "venv/bin"), "HOME": str(tmp_path)}
    return {"cwd": tmp_path, "env": env | {"ORTET_CACHE_DIR": str(tmp_path / "cache")}}


def assert_the_main_job_runs(tmp_path, bare):
    shutil.copy(ROOT / "examples/demo.py", tmp_path)
    assert "Forking saved" in run(["python", "demo.py"], **bare)
    assert (tmp_path / "venv/bin/ortet").read_bytes().startswith(b"\x7fELF")
    for command in ["ortet"], ["python", "-m", "ortet"]:
        assert run([*command, "run", "-c", "print(6 * 7)"], **bare) == "42\n"
        assert str(tmp_path / "venv") in run([*command, "guests"], **bare)
    assert_nothing_was_compiled(tmp_path)


@pytest.mark.packaging
def test_the_wheels_need_no_compiler_and_no_index(tmp_path, bare):
    run(["pip", "install", "--no-index", the_wheel(), *pack_wheels()], **bare)
    for language, code in SNIPPETS.items():
        assert run(["ortet", "run", "-l", language, "-c", code], **bare) == "42\n"
        call = f"import ortet; print(ortet.Sandbox().run({code!r}, {language!r}).check().stdout)"
        assert run(["python", "-c", call], **bare).strip() == "42"

    refused = subprocess.run(["ortet-mcp"], input="", capture_output=True, text=True, **bare)
    assert refused.returncode == 1 and "needs the MCP SDK" in refused.stderr
    # The pinned SDK stands for the extra.
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "sdk.pth").write_text(str(*BUILD.glob("env/extras/lib/*/site-packages")))
    assert run(["python", "-c", MCP_CLIENT], **bare) == "42\n"
    (site / "sdk.pth").unlink()
    assert_the_main_job_runs(tmp_path, bare)


# pip builds both in the same way, so one of them can go without the optimiser's minutes.
SOURCES = {"git": [f"git+{ROOT.as_uri()}"], "folder": [ROOT, "-Ccmake.build-type=Debug"]}


@pytest.mark.packaging
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", SOURCES)
def test_an_install_from_source_runs_the_main_job(source, tmp_path, bare):
    # The install may use the shared cache. What it installed must not need one.
    installing = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run([tmp_path / "venv/bin/pip", "install", *SOURCES[source]], cwd=tmp_path, env=installing)
    assert_the_main_job_runs(tmp_path, bare)
