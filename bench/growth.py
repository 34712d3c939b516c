"""Measures how cost grows when a job is ten times as large, and prints Markdown.

A figure is the least CPU time of the whole job in a new sandbox. Each answer is checked.
"""

import time
from collections.abc import Callable

import ortet
from measure import expect
from run import duration, table

ROUNDS = 3
LANGUAGES = ("python", "js", "bash")

Job = Callable[[str, int], None]


def answer(language: str, code: str, tools: list[Callable[..., object]] | None = None) -> str:
    with ortet.Sandbox(tools=tools or []) as box:
        return box.run(code, language).check().stdout


def code(language: str, lines: int) -> None:
    line, end = {
        "python": ("v{0} = f'{{{0} + 1}}'\n", "print(v{})"),
        "js": ("var v{0} = {0} + 1\n", "console.log(v{})"),
        "bash": ("v{0}=$(({0} + 1))\n", "echo $v{}"),
    }[language]
    source = "".join(map(line.format, range(lines))) + end.format(lines - 1)
    expect(answer(language, source), f"{lines}\n")


def output(language: str, lines: int) -> None:
    source = {
        "python": "for n in range(%d): print('line', n)",
        "js": "for (let n = 0; n < %d; n++) console.log('line', n)",
        "bash": "for ((n = 0; n < %d; n++)); do echo line $n; done",
    }[language]
    expect(answer(language, source % lines).count("\n"), lines)


def files(language: str, count: int) -> None:
    source = {
        "python": "import os; print(len(os.listdir('many')))",
        "js": "console.log(require('fs').readdirSync('many').length)",
        "bash": "ls many | wc -l",
    }[language]
    with ortet.Sandbox() as box:
        for number in range(count):
            box.files.write(f"many/{number}.txt", b"content")
        with ortet.Snapshot.from_bytes(box.snapshot().to_bytes()).fork() as copy:
            expect(copy.run(source, language).check().stdout, f"{count}\n")


def payload(language: str, count: int) -> None:
    records = [{"id": number, "name": f"user{number}"} for number in range(count)]

    def give() -> object:
        return records

    def take(rows: list[object]) -> int:
        return len(rows)

    source = {
        "python": "print(tools.take(rows=tools.give()))",
        "js": "console.log(await tools.take({rows: await tools.give()}))",
        "bash": "tool give | jq -c '{rows: .}' | tool take --json -",
    }[language]
    expect(answer(language, source, [give, take]), f"{count}\n")


JOBS: list[tuple[str, Job, int]] = [
    ("lines of code", code, 1000),
    ("lines of output", output, 10_000),
    ("files, written, saved, loaded and listed", files, 1000),
    ("records from a tool and to another", payload, 10_000),
]


def least_time(job: Job, language: str, size: int) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        job(language, size)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    rows = []
    for title, job, size in JOBS:
        row = [f"{size:,} {title}"]
        for language in LANGUAGES:
            usual, large = (least_time(job, language, each) for each in (size, 10 * size))
            row.append(f"{duration(usual)}, then {large / usual:.1f}x")
        rows.append(row)
    print("### The cost of a job, then of one ten times as large\n")
    print(table(["job", *LANGUAGES], rows))


if __name__ == "__main__":
    main()
