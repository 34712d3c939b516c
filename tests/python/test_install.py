"""Ortet as users get it, used from outside the checkout and with an empty cache."""

import os
import shutil
import sys
import zipfile

import pytest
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
find_package(ortet 0.1 REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer ortet::ortet)
"""

PACK_SNIPPETS = {
    "ortet_shell": ("shell", "seq 7 | awk 'END { print 6 * $1 }'"),
    "ortet_typescript": ("ts", "const n: number = 6; console.log(n * 7)"),
}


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
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_PROJECT)
    outside["env"] |= {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run(["pkg-config", "--cflags", "--libs", "ortet"], **outside).split()
    run(["cc", "main.c", *flags, f"-Wl,-rpath,{prefix}/lib"], **outside)
    assert run(["./a.out"], **outside) == "42\n"

    run(["cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"], **outside)
    run(["cmake", "--build", "out"], **outside)
    assert run(["out/consumer"], **outside) == "42\n"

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
    separate = {wheel.name.split("-")[0].removeprefix("ortet_") for wheel in pack_wheels()}
    assert separate == {"shell", "typescript"} & set(PACKS)
    assert packs == set(PACKS) - separate - ({"python"} if "science" in PACKS else set())


@pytest.mark.packaging
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "folder", "git"])
def test_pip_install_runs_the_main_job(source, tmp_path, outside):
    requirement = {"wheel": the_wheel(), "folder": ROOT, "git": f"git+{ROOT.as_uri()}"}[source]
    scripts = tmp_path / "venv/bin"
    run([sys.executable, "-m", "venv", scripts.parent])
    # The install may use the shared cache. What it installed must not need one.
    installing = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    packs = pack_wheels() if source == "wheel" else []
    run([scripts / "pip", "install", requirement, *packs], cwd=tmp_path, env=installing)
    for wheel in packs:
        language, code = PACK_SNIPPETS[wheel.name.split("-")[0]]
        assert run([scripts / "ortet", "run", "-l", language, "-c", code], **outside) == "42\n"

    shutil.copy(ROOT / "examples/demo.py", tmp_path)
    assert "Forking saved" in run([scripts / "python", "demo.py"], **outside)
    assert (scripts / "ortet").read_bytes().startswith(b"\x7fELF")
    for command in [scripts / "ortet"], [scripts / "python", "-m", "ortet"]:
        assert run([*command, "run", "-c", "print(6 * 7)"], **outside) == "42\n"
        assert str(scripts.parent) in run([*command, "guests"], **outside)
    assert_nothing_was_compiled(tmp_path)
