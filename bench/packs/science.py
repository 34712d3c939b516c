"""Measures the science guest beside native numpy and pandas on one thread, and prints Markdown.

Both sides run the same source text on the same data, in turn. A figure is the least CPU time of a
call over all batches, taken outside the sandbox. Each answer is checked against the native one.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import math  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

import ortet  # noqa: E402

BUILD = Path(os.environ.get("ORTET_BUILD", Path(__file__).resolve().parents[2] / "build"))
BATCHES = 7
BATCH_SECONDS = 0.15  # long beside the checkpoint that follows a run

SETUP = """
import io, numpy as np, pandas as pd
random = np.random.default_rng(0)
a, b = random.random((2, 1_000_000))
small, large = random.random((2, 256, 256)), random.random((2, 1024, 1024))
system = random.random((512, 512)) + 512 * np.eye(512)
rows = 100_000
frame = pd.DataFrame({
    "id": np.arange(rows),
    "city": random.choice([f"city {n}" for n in range(100)], rows),
    "units": random.integers(0, 1000, rows),
    "price": (100 * random.random(rows)).round(2),
})
text = frame.to_csv(index=False).encode()

def digest(result):
    if isinstance(result, pd.DataFrame):
        result = result.select_dtypes("number")
    values = np.asarray(result, float).ravel()
    return float(values @ np.sqrt(np.arange(1, values.size + 1)))
"""

# Each job's title and expression.
JOBS = [
    ("matmul, 256x256 f64", "small[0] @ small[1]"),
    ("matmul, 1024x1024 f64", "large[0] @ large[1]"),
    ("`linalg.solve`, 512x512", "np.linalg.solve(system, a[:512])"),
    ("`linalg.inv`, 512x512", "np.linalg.inv(system)"),
    ("sum, 1M f64", "a.sum()"),
    ("min, 1M f64", "a.min()"),
    ("max, 1M f64", "a.max()"),
    ("`a < b`, 1M f64", "a < b"),
    ("`a + b`, 1M f64", "a + b"),
    ("`a * 2.5`, 1M f64", "a * 2.5"),
    ("`a / b`, 1M f64", "a / b"),
    ("exp, 1M f64", "np.exp(a)"),
    ("sort, 100k f64", "np.sort(a[:100_000])"),
    ("`read_csv`, 100k rows", "pd.read_csv(io.BytesIO(text))"),
    ("`groupby`, 100k rows", "frame.groupby('city')[['units', 'price']].mean()"),
]


def least_times(*sides: Callable[[int], object]) -> list[float]:
    """Seconds for one repetition of each side, whose batches alternate."""

    def batch(side: Callable[[int], object], count: int) -> float:
        start = time.process_time()
        side(count)
        return (time.process_time() - start) / count

    counts = [math.ceil(BATCH_SECONDS / min(batch(side, 2), batch(side, 2))) for side in sides]
    rounds = [list(map(batch, sides, counts)) for _ in range(BATCHES)]
    return [min(times) for times in zip(*rounds, strict=True)]


def race(box: ortet.Sandbox, native: dict[str, Any], title: str, code: str) -> str:
    print(f"measuring {title}", file=sys.stderr, flush=True)
    expected, found = eval(f"digest({code})", native), box.python(f"digest({code})").check().value
    if not isinstance(found, float) or not math.isclose(found, expected, rel_tol=1e-9):
        sys.exit(f"{title}: wrong answer, {found!r} in place of {expected!r}")
    loop = "for _ in range({}): " + code
    ours, theirs = least_times(
        lambda count: box.python(loop.format(count)).check(),
        lambda count: exec(loop.format(count), native),
    )
    return f"| {title} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.2f}x |"


def imports(runtime: ortet.Runtime) -> str:
    def new_sandboxes(code: str) -> Callable[[int], None]:
        def repeat(count: int) -> None:
            for _ in range(count):
                with ortet.Sandbox(runtime=runtime) as box:
                    if box.python(code).value != 2:
                        sys.exit(f"{code}: wrong answer")

        return repeat

    both, bare = least_times(new_sandboxes("import numpy, pandas; 1+1"), new_sandboxes("1+1"))
    return (
        f"A new sandbox that imports numpy and pandas takes {both * 1e6:.0f} µs, and one that "
        f"imports nothing {bare * 1e6:.0f} µs: {both / bare:.2f}x."
    )


def main() -> None:
    runtime = ortet.Runtime(guests=[BUILD / "share/ortet/guests/science"])
    native: dict[str, Any] = {}
    exec(SETUP, native)
    with ortet.Sandbox(runtime=runtime, limits=ortet.Limits(timeout=300)) as box:
        box.python(SETUP).check()
        rows = [race(box, native, *job) for job in JOBS]
    versions = f"numpy {native['np'].__version__} and pandas {native['pd'].__version__}"
    print(f"### Science, beside native {versions} on one thread\n")
    print("| job | Ortet, ms | native, ms | share of native speed |")
    print("| --- " * 4 + "|", *rows, "", imports(runtime), sep="\n")


if __name__ == "__main__":
    main()
