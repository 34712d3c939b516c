"""Draws the peers' table of docs/performance.md as docs/images/benchmark.png, in a sandbox."""

import json
import re
from pathlib import Path

import ortet

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| ([^|]+) \| (python|js) \| [^|]+ \| (\S+) \| [^|]+ \| ([\d.]+)x /", re.M)

DRAW = """
import json, matplotlib.pyplot as plt
rows = json.load(open("rows.json"))
jobs = list(dict.fromkeys(job for job, *_ in rows))
figure, axes = plt.subplots(figsize=(8.5, 4.2), layout="constrained")
series = ("python", "Python", "#2a6f97", -0.2), ("js", "JavaScript", "#e0a030", 0.2)
for pack, name, colour, shift in series:
    own = [row for row in rows if row[1] == pack]
    places = [jobs.index(job) + shift for job, *_ in own]
    bars = axes.barh(places, [row[3] - 1 for row in own], 0.38, left=1, color=colour, label=name)
    axes.bar_label(bars, [f"{ratio:.3g}x {peer}" for *_, peer, ratio in own], padding=4, size=9)
axes.set_yticks(range(len(jobs)), jobs)
axes.invert_yaxis()
axes.set(xscale="log", xlim=(1, 12 * max(row[3] for row in rows)))
axes.xaxis.set_major_formatter("{x:g}x")
axes.set_xlabel("times faster than the peer, in wall time (log scale)")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="lower right")
figure.savefig("chart.png", dpi=110)
"""


def main() -> None:
    table = (DOCS / "performance.md").read_text().partition("### Beside the peers")[2]
    rows = [
        [job.replace("`", ""), pack, peer, float(ratio)]
        for job, pack, peer, ratio in ROW.findall(table.partition("###")[0])
    ]
    with ortet.Sandbox(files={"rows.json": json.dumps(rows)}) as box:
        box.python(DRAW).check()
        (DOCS / "images/benchmark.png").write_bytes(box.files.read("chart.png"))


if __name__ == "__main__":
    main()
