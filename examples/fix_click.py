"""An agent works on a real project, click: it installs it, tests it, and commits a fix.

All of it happens in a sandbox that may read your package index. The bug is planted, so that the
example has one to fix. Each of three fixes is tried in a fork of the installed repository.
"""

import ortet

SET_UP = """
pip download -q --no-deps --no-binary click click==8.5.1
tar xf click-8.5.1.tar.gz && cd click-8.5.1 && pip install -q -e . pytest
git config --global user.name Agent && git config --global user.email agent@example.com
git init -q && echo .pytest_cache >> .git/info/exclude && git add . && git commit -qm 'Import click'
"""
FILE = "src/click/types.py"
RIGHT = "operator.ge if self.max_open else operator.gt"
WRONG = "operator.gt if self.max_open else operator.ge"

SCRIPTED_REPLIES = ["operator.gt", "operator.ge", RIGHT]


def ask_model(prompt: str, attempt: int) -> str:
    return SCRIPTED_REPLIES[attempt]  # MODEL CALL: send `prompt`, return what is to replace WRONG


def run_tests(box: ortet.Sandbox, folder: str) -> str:
    """pytest's counts."""
    return box.shell(f"pytest -q --tb=no {folder}").stdout.splitlines()[-1].partition(" in ")[0]


def edit(box: ortet.Sandbox, old: str, new: str) -> None:
    path = f"click-8.5.1/{FILE}"
    box.files.write(path, box.files.read(path).decode().replace(old, new))


def main() -> None:
    with ortet.Sandbox(registries=True, limits=ortet.Limits(timeout=600)) as box:
        box.shell(" && ".join(SET_UP.strip().splitlines())).check()
        print(f"As published: {run_tests(box, 'tests')}")

        edit(box, RIGHT, WRONG)
        box.shell("git commit -qam 'Plant a bug'").check()
        prompt = box.shell("git show; pytest -qx tests/test_types").stdout

        for attempt in range(3):
            with box.fork() as trial:
                edit(trial, WRONG, ask_model(prompt, attempt))
                counts = run_tests(trial, "tests/test_types")
                print(f"Fix {attempt + 1}: {counts}")
                if "failed" not in counts and "passed" in counts:
                    trial.shell("git commit -qam 'Check the top of a range'").check()
                    print(trial.shell("git log --format=%s; git status -s").check().stdout, end="")
                    return
    raise SystemExit("No fix passed the tests.")


if __name__ == "__main__":
    main()
