"""The libraries that the science pack has as files. They cost a sandbox nothing until imported."""

import re
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from builder import jobs, side, sources, words
from builder.cache import files_under, step
from python.bytecode import Compiler

from python import config

from . import cythonize, extension, lxml_build

# As sources.lock names them.
WHEELS = words("""
    python-dateutil cycler fonttools packaging pyparsing

    openpyxl et-xmlfile xlsxwriter xlrd python-docx python-pptx pypdf reportlab beautifulsoup4
    soupsieve seaborn tabulate jinja2 pytz sympy mpmath networkx arro3-core arro3-io
    requests urllib3 idna certifi charset-normalizer
    pydantic-2 pydantic-core annotated-types typing-extensions typing-inspection
    pytest pluggy iniconfig pygments
""")
# Projects that have no wheel for the guest, each with the folder that holds its packages.
SOURCE_PACKAGES = {
    "lxml": ("src", ["lxml"]),
    "regex": (".", ["regex"]),
    "pyyaml-source": ("lib", ["yaml", "_yaml"]),
    "markupsafe": ("src", ["markupsafe"]),
}
# What `describe()` names, by the name that is imported.
SHOWN = words("""
    seaborn openpyxl xlsxwriter xlrd docx pptx pypdf reportlab lxml bs4 yaml jinja2 tabulate regex
    pytz requests sympy networkx pydantic pytest
""")

LEFT_OUT = words("*.data/* */tests/* *.pyi *.pxi *.dist-info/sboms/*")


def _is_kept(name: str) -> bool:
    return not any(fnmatchcase(name, pattern) for pattern in LEFT_OUT)


def install(out: Path, compiler: Compiler, files: Mapping[str, bytes]) -> None:
    compiler.install(out, {f"{config.SITE_PACKAGES}/{name}": text for name, text in files.items()})


def metadata(source: Path, names: Sequence[str]) -> dict[str, bytes]:
    """The .dist-info folder of a source distribution, whose installed files are `names`."""
    about = (source / "PKG-INFO").read_bytes()
    project, version = (
        re.findall(rf"^{field}: (\S+)", about.decode(), re.MULTILINE)[0]
        for field in ("Name", "Version")
    )
    folder = f"{project.lower().replace('-', '_')}-{version}.dist-info"
    record = "".join(f"{name},,\n" for name in sorted([*names, f"{folder}/METADATA"]))
    return {f"{folder}/METADATA": about, f"{folder}/RECORD": record.encode()}


@step
def wheel(out: Path, name: str, compiler: Compiler, tree: Path) -> None:
    files = {each: path.read_bytes() for each, path in files_under(tree).items() if _is_kept(each)}
    (record,) = (each for each in files if re.fullmatch(r"[^/]*\.dist-info/RECORD", each))
    rows = files[record].decode().splitlines(keepends=True)
    files[record] = "".join(row for row in rows if row.partition(",")[0] in files).encode()
    install(out, compiler, files)


@step
def from_source(out: Path, name: str, compiler: Compiler, tree: Path, native: Path) -> None:
    folder, packages = SOURCE_PACKAGES[name]
    files = {
        each: content
        for package in packages
        for each, content in extension.package_files(tree / folder, package).items()
        if _is_kept(each)
    }
    for package in packages:
        files |= extension.package_files(native, package)
    install(out, compiler, files | metadata(tree, list(files)))


@step
def regex(out: Path, target: extension.Target, source: Path) -> None:
    objects = target.cc.compile_all(source.glob("src/*.c"), [*target.flags(), *side.FLAGS, "-O2"])
    side.link(target.cc, out / "regex/_regex.so", objects)


@step
def yaml(
    out: Path, target: extension.Target, source: Path, binding: Path, libyaml: Path, version: str
) -> None:
    flags = [*target.flags(), *side.FLAGS, "-Os", f"-I{libyaml}/include", f"-I{source}/yaml"]
    parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    flags += [f"-DYAML_VERSION_{part}={number}" for part, number in parts]
    flags += [f'-DYAML_VERSION_STRING="{version}"']
    files = [*libyaml.glob("src/*.c"), binding / "_yaml.c"]
    side.link(target.cc, out / "yaml/_yaml.so", target.cc.compile_all(files, flags))


def _yaml_binding(source: Path) -> Path:
    cython = cythonize.tool()
    declared = cythonize.declarations(cython, cythonize.declaration_files(source, "yaml"))
    text = (source / "yaml/_yaml.pyx").read_bytes()
    return cythonize.translate("yaml._yaml", cython, declared, text, [])


@step
def _merged(out: Path, folders: Sequence[Path]) -> None:
    for folder in folders:
        shutil.copytree(folder, out, dirs_exist_ok=True)


def libraries(target: extension.Target) -> Path:
    """The native parts of SOURCE_PACKAGES, each in the folder of its package."""
    names = [*SOURCE_PACKAGES, "libxml2", "libxslt", "libyaml"]
    trees = dict(zip(names, jobs.each(sources.unpack, names, width=4), strict=True))
    versions = sources.version("libxml2"), sources.version("libxslt")
    pyyaml = trees["pyyaml-source"]

    def lxml() -> Path:
        own = {name: trees[name] for name in ("lxml", "libxml2", "libxslt")}
        xml = lxml_build.xml_libraries(target.cc, trees["libxml2"], trees["libxslt"], versions)
        return lxml_build.lxml(target, own, xml)

    built = jobs.together(
        lxml,
        lambda: regex(target, trees["regex"]),
        lambda: yaml(
            target, pyyaml, _yaml_binding(pyyaml), trees["libyaml"], sources.version("libyaml")
        ),
    )
    return _merged(built)


def layers(compiler: Compiler, native: Path) -> list[Path]:
    def layer(name: str) -> Path:
        tree = sources.unpack(name)
        if name in SOURCE_PACKAGES:
            return from_source(name, compiler, tree, native)
        return wheel(name, compiler, tree)

    return jobs.each(layer, [*WHEELS, *SOURCE_PACKAGES], width=4)
