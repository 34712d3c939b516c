"""Runs training/LANGUAGE.txt, and prints the profile as JSON: train.py GUEST_FOLDER CPYTHON_TESTS.

The guest must be instrumented, and installed beside the library that `ortet` loads. A file has its
set-up, and then each program under `#### name`. None of them may be one that bench/ times.
"""

import itertools
import json
import sys
from pathlib import Path

import ortet

from .profile import Profile, read_counters

SMALL_RUNS = 3000

# Most are those on which CPython's makers train it.
CPYTHON_TESTS = """
    array base64 binascii binop bisect call class cmath codecs collections complex csv dataclasses
    descr dict enum exceptions float fstring functools generators json.test_decode json.test_dump
    long ordered_dict patma pprint property re set sort str strptime struct super userdict with
""".split()
RUN_TEST = """
sys.path.append("/cpython")
with contextlib.suppress(unittest.SkipTest):
    tests = unittest.defaultTestLoader.loadTestsFromName("test.test_{}")
    unittest.TextTestRunner(io.StringIO()).run(tests)
"""


def programs_for(language: str) -> list[list[str]]:
    """The runs of each. The first is the set-up."""
    text = (Path(__file__).parent / f"training/{language}.txt").read_text("utf-8")
    setup, *sections = text.split("\n#### ")
    small = [f"[{number} + 1, 'a']" for number in range(SMALL_RUNS)]
    own = [[each.partition("\n")[2]] * 2 for each in sections]
    upstream = [[RUN_TEST.format(name)] for name in CPYTHON_TESTS if language == "python"]
    return [[setup], small, *own, *upstream]


def balanced(readings: list[Profile]) -> Profile:
    """From the counters after each program, a profile in which all weigh about the same."""
    totals = [sum(sum(counts) for _, counts in each.values()) for each in readings]
    shares = [after - before for before, after in itertools.pairwise([0, *totals])]
    weights = [max(shares) // share for share in shares]
    profile = {label: (shape, [0] * len(counts)) for label, (shape, counts) in readings[-1].items()}
    # A reading includes the earlier ones.
    for reading, weight, later in zip(readings, weights, [*weights[1:], 0], strict=True):
        for label, (_, counts) in reading.items():
            for place, count in enumerate(counts):
                profile[label][1][place] += count * (weight - later)
    return profile


def main(folder: Path, tests: Path) -> None:
    language = json.loads((folder / "guest.json").read_bytes())["name"]
    mounts, readings = [ortet.Mount(tests, "/cpython/test")], []
    with ortet.Sandbox(limits=ortet.Limits(timeout=3600), mounts=mounts) as box:
        for runs in programs_for(language):
            for code in runs:
                box.run(code, language).check()
            readings.append(read_counters(folder / "guest.so"))
    json.dump(balanced(readings), sys.stdout)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
