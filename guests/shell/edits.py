"""Small changes to a package's sources, each checked against the text that it expects."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from builder import sources
from builder.cache import step


@dataclass
class Edits:
    """Each is a file, the old text, the new text and a count. Without old text, it appends."""

    changes: list[tuple[str, str, str, int]] = field(default_factory=list)

    def replace(self, file: str, old: str, new: str, count: int = 1) -> None:
        self.changes.append((file, old, new, count))

    def append(self, file: str, text: str) -> None:
        self.changes.append((file, "", text, 0))


@step
def edited(out: Path, name: str, trees: dict[str, Path], edits: Edits) -> None:
    """The C files of each tree under its name, as links. An edit goes to the first that has it."""

    def is_not_c(folder: str, names: list[str]) -> list[str]:
        kept = (".c", ".h", ".def", ".gperf", ".inc", ".generic", ".dist")
        return [n for n in names if not n.endswith(kept) and not Path(folder, n).is_dir()]

    for label, tree in trees.items():
        shutil.copytree(tree, out / label, ignore=is_not_c, copy_function=os.link)
    for file, old, new, count in edits.changes:
        path = next(out / label / file for label in trees if (out / label / file).exists())
        text = path.read_text("latin-1")
        path.unlink()
        path.write_text(
            sources.edit(text, file, (old, new, count)) if old else text + new, "latin-1"
        )
