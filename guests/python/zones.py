"""`TZ`, which WASI's C library ignores. The reader is the shell's, so the two agree."""

from pathlib import Path

from builder import edits, sources, zig
from builder.cache import step
from builder.edits import Edit, replace
from shell import musl

from . import config

FILE = "time/__tz.c"
HEADER = Path(__file__).parent / "libc/zones.h"
FOLDER = f"{config.PREFIX}/{config.SITE_PACKAGES}/tzdata/zoneinfo/"

EDITS = [
    Edit(
        "no private headers",
        "The rest of the C library is WASI's.",
        {
            FILE: [
                replace('#include "time_impl.h"\n', '#include "zones.h"\n'),
                replace("#include <sys/mman.h>\n", ""),
                replace('#include "libc.h"\n#include "lock.h"\n#include "fork_impl.h"\n', ""),
            ]
        },
    ),
    Edit(
        "Python's own zones",
        "/usr/share/zoneinfo comes with the shell, which may be absent.",
        {
            FILE: [
                replace(r"/usr/share/zoneinfo/\0/share/zoneinfo/\0/etc/zoneinfo/", FOLDER),
                replace(
                    "+25], *pathname=buf+24", f"+{len(FOLDER) + 1}], *pathname=buf+{len(FOLDER)}"
                ),
            ]
        },
    ),
    Edit(
        "any name for %Z",
        "Python hands strftime its own copy of the name, or none, and glibc takes both.",
        {
            FILE: [
                replace("if (p != __utc && ", "if (!p && p != __utc && "),
                replace('p = "";', "p = __tzname[__daylight && tm->tm_isdst > 0];"),
            ]
        },
    ),
]


@step
def _reader(out: Path, cc: zig.Toolchain, text: str, header: Path) -> None:
    (out / "zones.c").write_text(text)
    flags = ["-Os", "-w", "-std=c99", "-D_XOPEN_SOURCE=700", f"-I{header.parent}"]
    cc.combine(out / "zones.o", [cc.compile(out / "zones.c", flags)])


def reader(cc: zig.Toolchain) -> Path:
    text = (sources.unpack("musl") / "src" / FILE).read_text()
    return _reader(cc, edits.apply([*musl.EDITS, *EDITS], FILE, text), HEADER) / "zones.o"
