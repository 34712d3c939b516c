"""The shell beside bashkit and this machine's bash. Prints a table; `make bench` runs it."""

import subprocess
import sys
from collections.abc import Callable
from typing import Any

import bashkit
import ortet
from measure import Figures, expect, timed
from run import duration, table, wall_and_cpu

TOP_TEN = "99997 99987 99979 99978 99977 99976 99975 99974 99973 99972"
LOOP = "s=0; for ((i=0;i<3000;i++)); do s=$((s+i)); done; echo $s"

# The title, the code and its output.
WHOLE_SCRIPTS = [
    ("`seq`, `grep`, `sort`, `head`", "seq 1 100000 | grep 7 | sort -r | head", TOP_TEN),
    ("awk sums 100,000 lines", "seq 1 100000 | awk '{s+=$1%7} END{print s}'", "300000"),
    ("arithmetic loop of 3,000", LOOP, "4498500"),
]

# The title, the step, and how often a run repeats it.
STEPS = [
    ("`$(echo a)`", "x=$(echo a)", 100),
    ("starting `/bin/true`", "/bin/true", 100),
    ("`echo a` piped to `cat`", "echo a | cat > /dev/null", 100),
    ("`python3 -c 1`", "python3 -c 1", 5),
]

Shell = Callable[[str], str]


def native_bash() -> Shell:
    """One that stays, as Ortet's does. Its python3 is the system's, with no version manager."""
    env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    bash = subprocess.Popen(["bash"], env=env, text=True, **pipes)

    def run(code: str) -> str:
        assert bash.stdin and bash.stdout
        print(f"{code}\necho end of run", file=bash.stdin, flush=True)
        return "".join(iter(bash.stdout.readline, "end of run\n"))

    return run


def figures_of(shell: Shell, code: str, output: str, repeats: int = 1) -> Figures:
    expect(shell(code).split(), output.split())
    return {name: value / repeats for name, value in timed(lambda: shell(code)).items()}


def main() -> None:
    box, native = ortet.Sandbox(), native_bash()

    def ours(code: str) -> str:
        return box.shell(code).check().stdout

    def theirs(code: str) -> str:  # A session refuses its 1,001st call.
        session = bashkit.Bash(profile=bashkit.ExecutionProfile.Interactive)
        return str(session.execute_sync(code).stdout)

    rows = []
    for title, code, output in WHOLE_SCRIPTS:
        print(f"measuring the shell: {title}", file=sys.stderr, flush=True)
        mine, peer, real = (figures_of(shell, code, output) for shell in (ours, theirs, native))
        ratio = peer["wall"] / mine["wall"]
        speed = f"{ratio:.2f}x bashkit"
        rows.append([title, wall_and_cpu(mine), wall_and_cpu(peer), duration(real["wall"]), speed])
    for title, step, repeats in STEPS:
        print(f"measuring the shell: {title}", file=sys.stderr, flush=True)
        code = f"for ((i=0;i<{repeats};i++)); do {step} || break; done; echo $i"
        mine, real = (figures_of(shell, code, str(repeats), repeats) for shell in (ours, native))
        ratio = real["wall"] / mine["wall"]
        speed = f"{ratio:.1f}x native"
        rows.append([title, wall_and_cpu(mine), "", duration(real["wall"]), speed])
    head = ["job", "Ortet, wall / CPU", "bashkit, wall / CPU", "native bash", "speed"]
    print("### The shell, beside bashkit and native bash\n\n" + table(head, rows))


if __name__ == "__main__":
    main()
