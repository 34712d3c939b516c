"""A package's sources with its edits made."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from builder import edits
from builder.cache import step


@step
def edited(out: Path, name: str, trees: dict[str, Path], changes: Sequence[edits.Edit]) -> None:
    """The C files of each tree under its name, as links. An edit goes to the first that has it."""

    def is_not_c(folder: str, names: list[str]) -> list[str]:
        kept = (".c", ".h", ".def", ".gperf", ".inc", ".generic", ".dist")
        return [n for n in names if not n.endswith(kept) and not Path(folder, n).is_dir()]

    for label, tree in trees.items():
        shutil.copytree(tree, out / label, ignore=is_not_c, copy_function=os.link)
    for file in edits.files(changes):
        path = next(out / label / file for label in trees if (out / label / file).exists())
        text = path.read_text("latin-1")
        path.unlink()
        path.write_text(edits.apply(changes, file, text), "latin-1")
