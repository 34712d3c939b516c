"""The command line of guests/build.py."""

import argparse
import importlib
import sys
from pathlib import Path

from . import GUESTS, BuildError, cache, host, jobs, pack


def pack_names() -> list[str]:
    return sorted(recipe.parent.name for recipe in GUESTS.glob("*/recipe.py"))


def _precompile(folder: Path, trainer: Path | None) -> None:
    importlib.import_module("aot.build").precompile(folder.resolve(), trainer)


def _build_packs(names: list[str], out: Path, precompiled: list[str], trainer: Path | None) -> None:
    for name in names:
        if name not in pack_names():
            raise BuildError(f"there is no pack {name!r}; the packs are {', '.join(pack_names())}")
    out.mkdir(parents=True, exist_ok=True)
    recipes = {name: importlib.import_module(f"{name}.recipe") for name in names}

    def build(name: str) -> None:
        made = recipes[name].build()
        pack.publish(made, out / name)
        if name in precompiled:
            _precompile(out / name, trainer)

    jobs.each(build, recipes, width=len(recipes))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Builds Ortet's guests from the sources pinned in sources.lock.",
        epilog=f"Work is kept in {cache.ROOT}, which is safe to delete between builds. "
        "Settings: ORTET_BUILD_CACHE (that folder), ORTET_BUILD_JOBS (programs run at once), "
        "ORTET_DEBIAN_MIRROR (in place of apt's), PIP_INDEX_URL.".replace("%", "%%"),
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="name the packs")
    build = commands.add_parser("build", help="build packs, each into OUT/PACK")
    build.add_argument("packs", nargs="+", metavar="PACK")
    build.add_argument("--out", type=Path, required=True)
    build.add_argument(
        "--precompile", nargs="*", default=[], metavar="PACK", help="those that get native code"
    )
    native = commands.add_parser("precompile", help="add native code to the guest in each FOLDER")
    native.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    for each in build, native:
        each.add_argument(
            "--train",
            type=Path,
            metavar="BUILD",
            help="train it, with this built library",
        )
    layout = commands.add_parser("host", help="lay out the host library's dependencies in OUT")
    layout.add_argument("--out", type=Path, required=True)
    layout.add_argument("--platform", help="such as linux-aarch64; by default this machine's")
    return parser


def main() -> int:
    options = _parser().parse_args()
    try:
        if options.command == "list":
            print(*pack_names(), sep="\n")
        elif options.command == "host":
            pack.publish(host.build(options.platform), options.out)
        elif options.command == "precompile":
            jobs.each(lambda folder: _precompile(folder, options.train), options.folders)
        else:
            _build_packs(options.packs, options.out, options.precompile, options.train)
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished steps are kept", file=sys.stderr)
        return 130
    return 0
