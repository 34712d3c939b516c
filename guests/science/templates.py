"""Fills in the header templates of autoconf and CMake, in place of running either."""

import re
from collections.abc import Mapping
from pathlib import Path


def fill(template: Path, out: Path, settings: Mapping[str, str]) -> None:
    """What `settings` does not name is left undefined, or is 0."""
    text = re.sub(
        r"#cmakedefine (\w+)(.*)",
        lambda line: f"#define {line[1]}{line[2]}" if line[1] in settings else "",
        template.read_text(),
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(re.sub(r"@(\w+)@", lambda name: settings.get(name[1], "0"), text))


def enabled(prefix: str, names: str, suffix: str = "") -> dict[str, str]:
    return {f"{prefix}{name}{suffix}": "1" for name in names.split()}
