"""Records these parts of the interface, unless that would break a promise: `make interface`."""

import sys

from support import ROOT

from . import HERE, breaks, built, promises, recorded, report_of_breaks

for part in sys.argv[1:]:
    now = built(part)
    if found := breaks(recorded(part), now):
        changelog = (ROOT / "CHANGELOG.md").read_text()
        if refused := promises.broken(found, changelog, promises.released_manual()):
            sys.exit(report_of_breaks([found[name] for name in refused]))
        print("Recorded as changed:", *found.values(), sep="\n  ")
    (HERE / f"{part}.txt").write_text("".join(f"{name}: {now[name]}\n" for name in sorted(now)))
