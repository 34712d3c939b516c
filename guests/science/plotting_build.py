"""Builds matplotlib and what it needs: Pillow, contourpy, kiwisolver, FreeType, Qhull, libjpeg."""

import re
from collections.abc import Mapping
from pathlib import Path

from builder import words, zig
from builder.cache import step
from builder.edits import Change, Edit, after, before, replace

from python import config

from . import extension

SINGLE_THREAD = Path(__file__).parent / "src/single_thread.h"

FREETYPE_FILES = words("""
    base/ftsystem base/ftinit base/ftdebug base/ftbase base/ftbbox base/ftglyph base/ftbitmap
    base/ftmm base/ftstroke base/fttype1 base/ftfstype autofit/autofit cff/cff gzip/ftgzip
    psaux/psaux pshinter/pshinter psnames/psnames raster/raster sfnt/sfnt smooth/smooth
    truetype/truetype type1/type1
""")
FREETYPE_MODULES = {
    "FT_Module_Class": "autofit_module psaux_module psnames_module pshinter_module sfnt_module",
    "FT_Driver_ClassRec": "tt_driver t1_driver cff_driver",
    "FT_Renderer_Class": "ft_smooth_renderer ft_raster1_renderer",
}

JPEG_SETTINGS = {
    **{"JPEG_LIB_VERSION": "62", "LIBJPEG_TURBO_VERSION_NUMBER": "2001005", "BITS_IN_JSAMPLE": "8"},
    **{
        "VERSION": "2.1.5",
        "CMAKE_PROJECT_NAME": "libjpeg-turbo",
        "INLINE": "inline",
        "SIZE_T": "4",
    },
}
# Programs, the TurboJPEG interface, arithmetic coding, and files that others include.
JPEG_UNUSED = words("*ext.c *565.c *-tj.c *arith.c jaricom.c jstdhuff.c jcstest.c jpegtran.c")

MATPLOTLIB_MODULES = {
    "backends._backend_agg": "_backend_agg.cpp _backend_agg_wrapper.cpp",
    "_c_internal_utils": "_c_internal_utils.cpp",
    "ft2font": "ft2font.cpp ft2font_wrapper.cpp",
    "_image": "_image_wrapper.cpp py_converters.cpp",
    "_path": "_path_wrapper.cpp",
    "_qhull": "_qhull_wrapper.cpp",
    "_tri": "tri/_tri.cpp tri/_tri_wrapper.cpp",
}
AGG_USERS = ("backends._backend_agg", "_image", "_path")
AGG_FILES = words("""
    bezier_arc curves image_filters trans_affine vcgen_contour vcgen_dash vcgen_stroke
    vpgen_segmentator
""")

FONTS = "matplotlib/mpl-data/fonts/ttf"
CJK_FONT = "wqy-microhei.ttc"
_CJK_PATH = f'str(cbook._get_data_path("fonts/ttf/{CJK_FONT}"))'

MATPLOTLIB_EDITS = [
    Edit(
        "Chinese, Japanese and Korean",
        "The font comes last in every search, as styles and themes replace the list of families.",
        {
            "matplotlib/font_manager.py": [
                before(
                    "        return fpaths\n",
                    '        if fontext == "ttf" and directory is None:\n'
                    f"            fpaths = list(dict.fromkeys([*fpaths, {_CJK_PATH}]))\n",
                )
            ],
            "matplotlib/_mathtext.py": [
                before(
                    '                _log.warning("Font %r does not have a glyph',
                    f"                font = self._get_font({_CJK_PATH})\n"
                    "                if font.get_char_index(uniindex):\n"
                    "                    return font, uniindex, False\n",
                )
            ],
        },
    ),
    Edit(
        "Agg by default",
        "There is no screen.",
        {"matplotlib/mpl-data/matplotlibrc": [replace("##backend: Agg", "#backend: Agg")]},
    ),
    Edit(
        "NaT with a unit",
        "This numpy deprecates a NaT without a unit.",
        {"matplotlib/dates.py": [replace("np.datetime64('NaT')", "np.datetime64('NaT', 's')")]},
    ),
    Edit(
        "bundled fonts only",
        "The fonts are listed once, into the golden image, and there are none but "
        "matplotlib's own.",
        {
            "matplotlib/font_manager.py": [
                replace("        timer.start()\n", ""),
                replace("\n                             *findSystemFonts(fontext=fontext)]", "]"),
                replace("fontManager = _load_fontmanager()", "fontManager = FontManager()"),
            ]
        },
    ),
]

PILLOW_FONTS = Edit(
    "fonts by name",
    "The system's fonts are matplotlib's.",
    {
        "PIL/ImageFont.py": [
            replace(
                "        dirs = []\n",
                f'        dirs = ["{config.PREFIX}/{config.SITE_PACKAGES}/{FONTS}"]\n',
            )
        ]
    },
)


def _one_more_parameter(prefix: str, names: str, parameter: str) -> list[Change]:
    heads = [f"\n{prefix}{name}({parameter}" for name in names.split()]
    return [after(head, ", void *unused") for head in heads]


def _clear_returns_zero(head: str, last_line: str) -> list[Change]:
    return [
        replace(f"void{head}", f"int{head}"),
        replace(f"{last_line}\n}}", f"{last_line}\n    return 0;\n}}"),
    ]


KIWISOLVER_CALLBACKS = Edit(
    "kiwisolver's callbacks",
    "A call through a pointer of the wrong type traps. The tests audit every callback.",
    {
        "variable.cpp": [
            *_clear_returns_zero("\nVariable_clear", "Py_CLEAR( self->context );"),
            *_one_more_parameter("Variable_", "name context value", " Variable* self"),
        ],
        "term.cpp": [
            *_clear_returns_zero("\nTerm_clear", "Py_CLEAR( self->variable );"),
            *_one_more_parameter("Term_", "variable coefficient value", " Term* self"),
        ],
        "expression.cpp": [
            *_clear_returns_zero("\nExpression_clear", "Py_CLEAR( self->terms );"),
            *_one_more_parameter("Expression_", "terms constant value", " Expression* self"),
        ],
        "constraint.cpp": [
            *_clear_returns_zero(" Constraint_clear", "Py_CLEAR(self->expression);"),
            *_one_more_parameter(
                "Constraint_", "expression op strength violated", "Constraint *self"
            ),
        ],
        "solver.cpp": _one_more_parameter(
            "Solver_", "updateVariables reset dump dumps", " Solver* self"
        ),
        "strength.cpp": _one_more_parameter(
            "strength_", "weak medium strong required", " strength* self"
        ),
    },
)
PILLOW_CALLBACKS = Edit(
    "Pillow's callbacks",
    "A call through a pointer of the wrong type traps. The tests audit every callback.",
    {
        "_imaging.c": _one_more_parameter(
            "ExportArrow", "SchemaPyCapsule ArrayPyCapsule", "ImagingObject *self"
        )
    },
)


@step
def freetype(out: Path, cc: zig.Toolchain, source: Path, zlib: Path) -> None:
    lines = [
        f"FT_USE_MODULE({kind}, {name}_class)\n"
        for kind, names in FREETYPE_MODULES.items()
        for name in names.split()
    ]
    (out / "modules.h").write_text("".join(lines))
    flags = ["-Os", "-w", *extension.SETJMP, f"-I{source}/include", f"-I{zlib}", f"-I{out}"]
    flags += ["-DFT2_BUILD_LIBRARY", "-DFT_CONFIG_OPTION_SYSTEM_ZLIB"]
    flags += ["-DFT_CONFIG_MODULES_H=<modules.h>"]
    files = [source / f"src/{name}.c" for name in FREETYPE_FILES]
    cc.archive(out / "lib.a", cc.compile_all(files, flags))


@step
def qhull(out: Path, cc: zig.Toolchain, source: Path) -> None:
    flags = ["-Os", "-w", "-D_WASI_EMULATED_PROCESS_CLOCKS", *extension.SETJMP]
    cc.archive(out / "lib.a", cc.compile_all(source.glob("src/libqhull_r/*.c"), flags))


@step
def jpeg(out: Path, cc: zig.Toolchain, source: Path) -> None:
    for template in source.glob("*.h.in"):
        text = template.read_text().replace("#cmakedefine MEM_SRCDST", "#define MEM_SRCDST")
        text = re.sub(r"#cmakedefine.*|@(\w+)@", lambda m: JPEG_SETTINGS.get(m[1], ""), text)
        (out / template.stem).write_text(text)
    files = [file for file in source.glob("j*.c") if not any(map(file.match, JPEG_UNUSED))]
    cc.archive(out / "lib.a", cc.compile_all(files, ["-Os", "-w", f"-I{out}"]))


def _cxx_flags(*folders: Path) -> list[str]:
    return ["-std=c++17", *extension.EXCEPTIONS, *(f"-I{folder}" for folder in folders)]


@step
def matplotlib(out: Path, target: extension.Target, trees: Mapping[str, Path]) -> None:
    source, agg = trees["matplotlib"] / "src", trees["matplotlib"] / "extern/agg24-svn"
    modules = {}
    for name, files in MATPLOTLIB_MODULES.items():
        shared = [agg / f"src/agg_{file}.cpp" for file in AGG_FILES] if name in AGG_USERS else []
        modules[f"matplotlib.{name}"] = [*(source / file for file in files.split()), *shared]
    flags = _cxx_flags(
        trees["pybind11"] / "pybind11/include",
        agg / "include",
        trees["freetype"] / "include",
        trees["qhull"] / "src",
    )
    flags += ["-Os", '-DFREETYPE_BUILD_TYPE="system"', "-DMPL_DEVNULL=/dev/null"]
    flags += ["-include", str(SINGLE_THREAD)]
    flags += ["-D__wasm_exception_handling__"]  # two libraries' headers include setjmp.h
    # It puts an unsigned int in a list of ssize_t, which is no wider here.
    own = {"_backend_agg_wrapper.cpp": ["-Wno-c++11-narrowing"]}
    target.build(out, modules, lambda file: flags + own.get(file.name, []), "compiling matplotlib")


@step
def contourpy(
    out: Path, target: extension.Target, source: Path, pybind11: Path, version: str
) -> None:
    for name in "thread", "condition_variable":
        (out / name).write_text(SINGLE_THREAD.read_text())
    flags = [
        *_cxx_flags(out, pybind11 / "pybind11/include"),
        "-Os",
        f"-DCONTOURPY_VERSION={version}",
    ]
    # As one file, pybind11 is parsed once.
    parts = sorted(file.name for file in source.glob("src/*.cpp"))
    lines = ["#include <thread>\n", *(f"#include <{name}>\n" for name in parts)]
    (out / "all.cpp").write_text("".join(lines))
    target.build(
        out, {"contourpy._contourpy": [out / "all.cpp"]}, lambda _: [*flags, f"-I{source}/src"]
    )


@step
def kiwisolver(out: Path, target: extension.Target, source: Path, cppy: Path) -> None:
    flags = _cxx_flags(source, source / "py/src", cppy / "cppy/include")
    flags += ["-Os", "-include", str(SINGLE_THREAD)]
    files = extension.with_changes(out, source.glob("py/src/*.cpp"), [KIWISOLVER_CALLBACKS])
    target.build(out, {"kiwisolver._cext": files}, lambda _: flags)


@step
def pillow(
    out: Path, target: extension.Target, source: Path, folders: list[Path], version: str
) -> None:
    root = source / "src"
    own = [root / f"{name}.c" for name in words("_imaging decode encode map display outline path")]
    own = extension.with_changes(out, own, [PILLOW_CALLBACKS])
    mode = root / "libImaging/Mode.c"
    modules = {
        "PIL._imaging": [*own, *root.glob("libImaging/*.c")],
        **{
            f"PIL._imaging{name}": [root / f"_imaging{name}.c", mode]
            for name in ("ft", "math", "morph")
        },
        "PIL._webp": [root / "_webp.c", mode],
    }
    flags = [
        "-Os",
        *extension.SETJMP,
        "-DHAVE_LIBZ",
        "-DHAVE_LIBJPEG",
        "-DHAVE_LIBTIFF",
        f'-DPILLOW_VERSION="{version}"',
    ]
    flags += [f"-I{folder}" for folder in (root, *folders)]
    target.build(out, modules, lambda _: flags, "compiling Pillow")


def python_files(trees: Mapping[str, Path], version: str) -> dict[str, dict[str, bytes]]:
    """By project. `version` is matplotlib's."""
    lib = trees["matplotlib"] / "lib"
    font = trees["wqy-microhei"] / f"usr/share/fonts/truetype/wqy/{CJK_FONT}"
    return {
        "matplotlib": {
            **extension.package_files(lib, "matplotlib", MATPLOTLIB_EDITS),
            **extension.package_files(lib, "mpl_toolkits"),
            "pylab.py": (lib / "pylab.py").read_bytes(),
            "matplotlib/_version.py": f'version = "{version}"\n'.encode(),
            f"{FONTS}/{CJK_FONT}": font.read_bytes(),
        },
        "pillow": extension.package_files(trees["pillow"] / "src", "PIL", [PILLOW_FONTS]),
        "contourpy": extension.package_files(trees["contourpy"] / "lib", "contourpy"),
        "kiwisolver": extension.package_files(trees["kiwisolver"] / "py", "kiwisolver"),
    }
