"""Builds lxml's two libraries, each with what it needs of libxml2 and libxslt."""

from collections.abc import Mapping
from pathlib import Path

from builder import jobs, side, words, zig
from builder.cache import step

from . import extension, templates

SYSTEM = templates.enabled(
    "HAVE_",
    """
    CTYPE_H ERRNO_H FCNTL_H FLOAT_H INTTYPES_H LIMITS_H LOCALE_H MATH_H STDARG_H STDINT_H STDLIB_H
    STRING_H STRINGS_H SYS_STAT_H SYS_TIME_H SYS_TYPES_H TIME_H UNISTD_H CLOCK_GETTIME GETTIMEOFDAY
    GMTIME GMTIME_R LOCALTIME LOCALTIME_R RAND RAND_R SNPRINTF SRAND STAT STRFTIME STRXFRM_L TIME
    VA_COPY VSNPRINTF
    """,
)
FEATURES = templates.enabled(
    "WITH_",
    """
    TREE OUTPUT PUSH READER PATTERN WRITER SAX1 VALID HTML C14N CATALOG XPATH XPTR XINCLUDE ICONV
    ISO8859X REGEXPS SCHEMAS SCHEMATRON PROFILER
    """,
)
XML_PROGRAMS = words("run* test* trio* xmlcatalog.c xmllint.c")


def _settings(version: str) -> dict[str, str]:
    major, minor, micro = map(int, version.split("."))
    own = {"VERSION": version, "LIBEXSLT_VERSION": version, "ICONV_CONST": ""}
    for name in "LIBXML", "LIBXSLT", "LIBEXSLT":
        own[f"{name}_VERSION_NUMBER"] = str(major * 10000 + minor * 100 + micro)
        own[f"{name}_VERSION_EXTRA"] = ""
    return {**SYSTEM, **FEATURES, **own}


@step
def xml_libraries(
    out: Path, cc: zig.Toolchain, xml: Path, xslt: Path, versions: tuple[str, str]
) -> None:
    """lib.a, and the generated headers."""
    for_xml, for_xslt = map(_settings, versions)
    templates.fill(xml / "config.h.cmake.in", out / "xml/config.h", for_xml)
    templates.fill(xml / "include/libxml/xmlversion.h.in", out / "libxml/xmlversion.h", for_xml)
    templates.fill(xslt / "config.h.cmake.in", out / "xslt/config.h", for_xslt)
    for name in "libxslt/xsltconfig.h", "libexslt/exsltconfig.h":
        templates.fill(xslt / f"{name}.in", out / name, for_xslt)

    def flags(file: Path) -> list[str]:
        own = out / ("xml" if file.parent == xml else "xslt")
        folders = (own, out, out / "libxslt", out / "libexslt", xml / "include", xslt)
        return [*side.FLAGS, "-Os", "-w", *(f"-I{folder}" for folder in folders)]

    files = [file for file in xml.glob("*.c") if not any(map(file.match, XML_PROGRAMS))]
    files += xslt.glob("lib*xslt/*.c")
    cc.archive(out / "lib.a", cc.compile_all(files, flags, "compiling libxml2 and libxslt"))


@step
def lxml(out: Path, target: extension.Target, trees: Mapping[str, Path], libraries: Path) -> None:
    """The source distribution has Cython's output."""
    root = trees["lxml"] / "src/lxml"
    folders = [root / "includes", libraries, libraries / "libxslt", libraries / "libexslt"]
    folders += [trees["libxml2"] / "include", trees["libxslt"]]
    flags = [*target.flags(), *side.FLAGS, "-Os", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
    flags += [f"-I{folder}" for folder in folders]

    def build(name: str) -> None:
        inputs = [target.cc.compile(root / f"{name}.c", flags), libraries / "lib.a"]
        side.link(target.cc, out / f"lxml/{name}.so", inputs)

    jobs.each(build, ["etree", "objectify"], label="compiling lxml")
