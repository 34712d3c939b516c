"""Records additions to these parts of the interface, and nothing that breaks: `make interface`."""

import sys

from . import HERE, built, recorded, report_of_breaks

for part in sys.argv[1:]:
    now = built(part)
    if refusal := report_of_breaks(recorded(part), now):
        sys.exit(refusal)
    (HERE / f"{part}.txt").write_text("".join(f"{name}: {now[name]}\n" for name in sorted(now)))
