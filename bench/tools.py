"""A round trip to a host's Python function: tools.py JOB PRODUCT LANGUAGE. Prints JSON."""

import json
import sys
from collections.abc import Callable

from measure import Figures, expect, timed
from products import Monty

CALLS = 1000
POLICY = {
    "tools": {"inc": {"args": {"properties": {"n": {"maximum": CALLS}}}, "max_calls": 1 << 40}}
}

# What defines a loop of calls, what runs it, and a run that makes one call.
CODE = {
    "python": (
        f"def calls():\n n = 0\n for _ in range({CALLS}): n = inc(n)\n return n",
        "calls()",
        "inc(0)",
    ),
    "js": (
        f"async function calls() {{ let n = 0; for (let i = 0; i < {CALLS}; i++) n = await inc(n);"
        " return n }",
        "await calls()",
        "await inc(0)",
    ),
}


def inc(n: int) -> int:
    return n + 1


def in_ortet(language: str) -> Callable[[str], object]:
    import ortet

    box = ortet.Sandbox(tools=[inc], policy=POLICY)
    box.run("inc = tools.inc", language).check()
    return lambda code: box.run(code, language).value


def in_monty(language: str) -> Callable[[str], object]:
    product = Monty(language)
    limits = {"max_feed_duration_secs": 30, "max_memory": 512 << 20, "max_suspensions": 1 << 40}
    session = product.pool.checkout(limits=limits).__enter__()
    return lambda code: session.feed_run(code, external_lookup={"inc": inc})


def main(job: str, product: str, language: str) -> Figures:
    value = {"ortet": in_ortet, "pydantic-monty": in_monty}[product](language)
    define, loop, single = CODE[language]
    value(define)
    code, calls = {"loop": (loop, CALLS), "single": (single, 1)}[job]
    figures = timed(lambda: expect(value(code), calls))
    return {name: seconds / calls for name, seconds in figures.items()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
