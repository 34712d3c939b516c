"""Which breaks `make interface` may record; see docs/compatibility.md."""

import re

from support import ROOT, run

RELEASE = "378070f"
NAMED_BY_PICKLES = "ortet._sandbox._unpickle"


def released_manual():
    return run(["git", "grep", "-h", "", RELEASE, "--", "README.md", "docs/*.md"], cwd=ROOT)


def _words(text):
    return re.findall(r"-*[A-Za-z_][\w-]*", text)


def _key_words(name):
    """What a reader would call an entry: its own name, after that of its owner."""
    return [word for word in _words(name) if word not in ("ortet", "__init__", "gives", "is")][-2:]


def _upgrade_steps(changelog):
    """For each of the next release's steps, the words that it has as code."""
    unreleased = changelog.partition("\n## Unreleased\n")[2].partition("\n## ")[0]
    steps = unreleased.partition("\n### Changes that may need action\n")[2].partition("\n### ")[0]
    return [set(_words(" ".join(re.findall(r"`(.*?)`", step)))) for step in steps.split("\n- ")]


def broken(names, changelog, manual):
    """Those of these changed names that are promised, and that no upgrade step covers."""
    steps, shown = _upgrade_steps(changelog), set(_words(manual))
    named = [name for name in names if any(step.issuperset(_key_words(name)) for step in steps)]
    members = tuple(name + joint for name in named for joint in ".( ")

    def is_allowed(name):
        if name.startswith(NAMED_BY_PICKLES):
            return False
        # The header, the commands' help and the MCP tools' schemas are their own documentation.
        is_promised = not name.startswith("ortet.") or shown.issuperset(
            word for word in _key_words(name) if not word.startswith("__")
        )
        return not is_promised or name in named or name.startswith(members)

    return [name for name in names if not is_allowed(name)]
