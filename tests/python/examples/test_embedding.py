"""The examples that call the C library from other languages, built as their comments say."""

import os

import pytest
from support import BUILD, ROOT, run

pytestmark = pytest.mark.full  # They need c++ and Go.

EXAMPLES = ROOT / "examples"


@pytest.fixture
def flags():
    library = BUILD / "lib"
    return [f"-I{ROOT / 'include'}"], [f"-L{library}", f"-Wl,-rpath,{library}", "-lortet"]


def test_cpp(flags, tmp_path):
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    source, program = EXAMPLES / "embed.cpp", tmp_path / "embed"
    run(["c++", "-std=c++17", "-pthread", *warnings, source, *flags[0], *flags[1], "-o", program])
    assert run([program]).splitlines() == [
        "fork: 11",
        "fork: failed: not for sale",
        "fork: timed out",
        "parent: ['tea'], after 4 tool calls",
    ]


def test_go(flags, tmp_path):
    # The build tree has no ortet.pc that fits it, so the flags come from the environment.
    env = {
        "PKG_CONFIG": "true",
        "CGO_CFLAGS": " ".join(flags[0]),
        "CGO_LDFLAGS": " ".join(flags[1]),
    }
    env = {**os.environ, **env, "CGO_ENABLED": "1", "GOFLAGS": "-buildvcs=false"}
    run(["go", "build", "-o", tmp_path / "embed", "."], cwd=EXAMPLES / "go", env=env)
    assert run([tmp_path / "embed"]).splitlines() == [
        "fork: 11",
        "fork: failed: not for sale",
        "fork: failed: context deadline exceeded",
        "parent: ['tea']",
    ]
