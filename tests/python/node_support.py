"""A Node project that has the built package among its dependencies."""

import shutil
import sys

from support import BUILD, ROOT, run

NODE = BUILD / "env/node/bin/node"


def install_tools():
    run([sys.executable, ROOT / "tools/toolenv.py", "node", BUILD / "env/node"])


def add_packages(project):
    """Gives it the pinned packages, the build's `ortet`, and the files of tests/node."""
    install_tools()
    modules = project / "node_modules"
    # A copy, since it must find `ai` from where it lies.
    shutil.copytree(BUILD / "node", modules / "ortet", ignore=lambda *_: ["native", "CMakeFiles"])
    (modules / "ortet/native").symlink_to(BUILD / "node/native")
    for package in (BUILD / "env/node/node_modules").glob("[!.]*"):
        (modules / package.name).symlink_to(package)
    shutil.copytree(ROOT / "tests/node", project, dirs_exist_ok=True)
    return project
