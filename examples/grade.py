"""Grades programs against tests, as a judge or an RL trainer does.

Each test runs in a fork of its own, on its own input. The limit is on CPU time, so a busy machine
changes no verdict, and the expected answers stay here, where no program can read them.
"""

import ortet

# The task: read n, and print how many primes lie below it.
TESTS = {"10\n": "4", "2\n": "0", "1000000\n": "78498"}

PROGRAMS = {
    "sieve": """
n = int(input())
is_prime = bytearray([1]) * n
for i in range(2, int(n**0.5) + 1):
    is_prime[i * i :: i] = bytes(len(range(i * i, n, i)))
print(sum(is_prime[2:]))
""",
    "counts one": """
n = int(input())
is_prime = bytearray([1]) * n
for i in range(2, int(n**0.5) + 1):
    is_prime[i * i :: i] = bytes(len(range(i * i, n, i)))
print(sum(is_prime[1:]))
""",
    "trial division": """
n = int(input())
print(sum(all(k % d for d in range(2, k)) for k in range(2, n)))
""",
    "whole table": """
n = int(input())
products = bytearray(n * 1000)
print(sum(all(k % d for d in range(2, k)) for k in range(2, n)))
""",
}

VERDICTS = {"timeout": "too slow", "memory": "too large"}


def verdict(result: ortet.Result, expected: str) -> str:
    if result.error:
        return VERDICTS.get(result.error.kind, "crashed")
    return "passed" if result.stdout.split() == expected.split() else "wrong"


def main() -> None:
    with ortet.Sandbox(limits=ortet.Limits(cpu=1, memory=64 << 20), seed=1) as box:
        base = box.snapshot()
    for name, program in PROGRAMS.items():
        results = base.map([{"code": program, "stdin": given} for given in TESTS])
        verdicts = ", ".join(map(verdict, results, TESTS.values()))
        print(f"{name}: {verdicts} ({sum(result.stats.cpu for result in results):.2f} s of CPU)")


if __name__ == "__main__":
    main()
