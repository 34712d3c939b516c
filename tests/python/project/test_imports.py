"""The shape of the Python package: its imports, its folders, and the names that pickles hold."""

import ast
import graphlib
import importlib.util
import pickle
import sys

import ortet
import pytest
from support import ROOT, run

MOST_SOURCES = 20
OUTSIDE = ("ortet._core", "ortet._values")  # the extension, and a link to what the guest shares


def imports_in(node):
    """All that can run, in a function too. What only a type checker reads cannot."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_typing = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_typing else ast.iter_child_nodes(node):
        yield from imports_in(child)


def import_graph(top):
    files = {
        ".".join(path.relative_to(top.parent).with_suffix("").parts): path
        for path in top.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__"): name for name in files}
    graph = {}
    for module, name in modules.items():
        graph[module] = used = set()
        for node in imports_in(ast.parse(files[name].read_text())):
            if isinstance(node, ast.Import):
                used.update(alias.name for alias in node.names)
                continue
            source = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), name.rpartition(".")[0]
            )
            for alias in node.names:
                member = f"{source}.{alias.name}"
                used.add(member if member in modules or member in OUTSIDE else source)
        used &= modules.keys()
    return graph


def by_folder(graph):
    def folder(name):
        return ".".join(name.split(".")[:2])

    merged = {}
    for module, used in graph.items():
        merged.setdefault(folder(module), set()).update({*map(folder, used)} - {folder(module)})
    return merged


def test_neither_modules_nor_folders_import_each_other_in_a_circle():
    graph = import_graph(ROOT / "python/ortet")
    assert "ortet._grants.options" in graph["ortet._sandbox"]
    graphlib.TopologicalSorter(graph).prepare()
    graphlib.TopologicalSorter(by_folder(graph)).prepare()


def test_a_circle_that_hides_in_a_function_is_seen(tmp_path):
    (top := tmp_path / "package").mkdir()
    (top / "a.py").write_text("from .b import f")
    (top / "b.py").write_text("def f():\n    from . import a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(top)).prepare()


def test_no_folder_of_a_front_end_is_crowded():
    sources = [
        path
        for top in ("cli", "python")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".c", ".py")
    ]
    folders = [path.parent for path in sources]
    assert max(map(folders.count, folders)) <= MOST_SOURCES


def test_importing_it_loads_only_what_a_plain_run_needs():
    script = "import ortet, sys; print(*(m for m in sys.modules if m.startswith('ortet.')))"
    needed = "_core _errors _files _limits _record _result _runtime _sandbox".split()
    assert sorted(run([sys.executable, "-c", script]).split()) == [f"ortet.{m}" for m in needed]


# A class that loads on demand is pickled under its private module until a program names it.
PICKLED = {
    "_sandbox": "_unpickle",
    "_calls": "Verdict Deny",
    "_check": "Bundle Diagnostic",
    "_errors": """HostMemoryError HostOSError MissingFileError ExistingFileError IsFolderError
        NotFolderError FilePermissionError""",
    "_module": "Function",
    "_mounts": "FileInfo Mount _MappedFiles",
    "_replay": "Replayed",
    "_search": "Node",
}


@pytest.mark.parametrize("module", PICKLED)
def test_the_names_in_stored_pickles_still_load(module):
    for name in PICKLED[module].split():
        assert pickle.loads(f"cortet.{module}\n{name}\n.".encode()).__name__ == name


def test_wait_comes_out_of_a_stored_pickle_as_itself():
    assert pickle.loads(b"cortet._calls\nVerdict\n(Vwait\ntR.") is ortet.WAIT
