"""Draws the tables of docs/performance.md as docs/images/benchmark.png, in a sandbox."""

import json
import re
from pathlib import Path

import ortet

DOCS = Path(__file__).resolve().parents[1] / "docs"

DRAW = """
import json, matplotlib.pyplot as plt
faster, slower = json.load(open("rows.json"))
KINDS = {"python": ("Python", "#2a6f97"), "science": ("pandas, matplotlib", "#61a5c2"),
         "pytest": ("pytest suites", "#6a4c93"), "js": ("JavaScript", "#e0a030"),
         "shell": ("shell", "#7a8b69")}
figure, panels = plt.subplots(1, 2, figsize=(12, 9), layout="constrained")

def draw(axes, rows, title, unit, room):
    kinds, names, ratios, notes = zip(*rows)
    bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], 0.75, left=1,
                     color=[KINDS[kind][1] for kind in kinds])
    for place, (ratio, note) in enumerate(zip(ratios, notes)):
        axes.annotate(f"{ratio:.3g}x {note}", (max(ratio, 1), place), (4, 0),
                      textcoords="offset points", va="center", size=8)
    axes.set_yticks(range(len(rows)), names, size=8)
    for label in axes.get_yticklabels():
        label.set_weight("bold" if "mean" in label.get_text() else "normal")
    axes.set(xscale="log", title=title, xlabel=unit, ylim=(len(rows) - 0.4, -0.6),
             xlim=(min(1, 0.9 * min(ratios)), room * max(ratios)))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.spines[["top", "right", "left"]].set_visible(False)
    return dict(zip(kinds, bars))

shown = draw(panels[0], faster, "Sandboxes, beside the peers", "times faster (more is better)", 30)
shown |= draw(panels[1], slower, "Everyday code, beside native",
              "times as long (less is better)", 4)
figure.legend(shown.values(), [KINDS[kind][0] for kind in shown], loc="outside lower center",
              ncols=len(shown), frameon=False)
figure.savefig("chart.png", dpi=100)
"""

Bar = tuple[str, str, float, str]  # its kind, its name, the ratio of wall time, and a note


def rows_under(page: str, heading: str) -> list[list[str]]:
    text = page.split(f"\n### {heading}")[1].partition("\n#")[0]
    lines = [re.sub("[`*]", "", line) for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def ratio(cell: str) -> float:
    return float(cell.partition("x")[0])


def bars(page: str) -> tuple[list[Bar], list[Bar]]:
    faster = [
        (pack, job, ratio(times), peer)
        for job, pack, _, peer, _, times in rows_under(page, "Beside the peers")
        if pack != "science"
    ]
    faster += [
        ("python", f"a fork that {job}", ratio(times), "os.fork()")
        for job, *_, times in rows_under(page, "Forks, beside")
    ]
    slower = [
        (pack, name, ratio(times), rival and f"(Pyodide {ratio(rival):.3g}x)")
        for pack, name, _, _, times, rival in rows_under(page, "Everyday programs, beside")
    ]
    slower += [
        ("pytest", name, ratio(times), "") for name, *_, times in rows_under(page, "Real pytest")
    ]
    return faster, slower


def main() -> None:
    rows = bars((DOCS / "performance.md").read_text())
    with ortet.Sandbox(files={"rows.json": json.dumps(rows)}) as box:
        box.python(DRAW).check()
        (DOCS / "images/benchmark.png").write_bytes(box.files.read("chart.png"))


if __name__ == "__main__":
    main()
