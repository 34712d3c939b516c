"""An agent fixes a small repository: it tries three patches, each in a fork, and keeps the best.

The repository is an overlay mount, so nothing reaches the real folder until one patch has passed.
"""

import tempfile
from pathlib import Path

import ortet

REPOSITORY = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
""",
    "test_stats.py": """\
import unittest
from stats import median

class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([9, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 9, 2]), 3)
""",
}

RUN_TESTS = "python3 -B -m unittest 2>&1 | grep -E '^(FAIL|ERROR|OK)'"

PATCH = """\
--- a/stats.py
+++ b/stats.py
@@ -2,2 +2,2 @@
     ordered = sorted(values)
-    return ordered[len(ordered) // 2]
+    return {}
"""

SCRIPTED_REPLIES = [
    "sum(ordered) / len(ordered)",
    "ordered[(len(ordered) - 1) // 2]",
    "(ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2",
]


def ask_model(prompt: str, attempt: int) -> str:
    return PATCH.format(SCRIPTED_REPLIES[attempt])  # MODEL CALL: send `prompt`, return its patch


def fix(folder: Path) -> None:
    with ortet.Sandbox(mounts=[ortet.Mount(folder, "/repo", mode="overlay")]) as box:
        # The working directory and the option last, and every fork inherits them.
        box.shell("cd /repo; set -o pipefail").check()
        prompt = box.shell(f"grep -rn median --include='*.py' .; {RUN_TESTS}").stdout
        print(f"The model is shown:\n{prompt}")
        for attempt in range(3):
            with box.fork() as trial:
                result = trial.shell(f"patch -sp1 && {RUN_TESTS}", stdin=ask_model(prompt, attempt))
                print(f"Patch {attempt + 1}: {result.stdout.splitlines()[-1]}")
                if result.ok:
                    print(trial.files.diff("/repo"))
                    trial.files.apply("/repo")
                    return
    raise SystemExit("No patch passed the tests.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in REPOSITORY.items():
            (folder / name).write_text(text)
        fix(folder)
        print(f"stats.py on the host is now:\n{(folder / 'stats.py').read_text()}", end="")


if __name__ == "__main__":
    main()
