"""The scipy pack. What its programs print is what the same versions print natively."""

import functools
import json
import re
from pathlib import Path

import ortet
import pytest
from manual import examples_of
from support import BUILD, GUESTS, runtime_for

PACK = BUILD / "release/scipy"
LIMITS = ortet.Limits(timeout=600)
PROGRAMS = {
    name: (code, printed)
    for name, code, printed in re.findall(
        r"^#### (.*?)\n(.*?)^#### prints\n(.*?)(?=^#### |\Z)",
        Path(__file__).with_name("scipy-programs.txt").read_text(),
        re.DOTALL | re.MULTILINE,
    )
}


def sandbox(**options):
    return ortet.Sandbox(runtime=runtime_for(PACK), limits=LIMITS, **options)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_it_does_natively(name):
    code, printed = PROGRAMS[name]
    with sandbox() as box:
        result = box.python(code).check()
    assert (result.stdout, result.stderr) == (printed, "")


def test_every_extension_module_imports():
    code = """
        import importlib, pathlib, scipy.linalg._matfuncs_sqrtm  # it must precede its extension
        root = pathlib.Path(scipy.__file__).parents[1]
        tops = "scipy", "sklearn", "statsmodels"
        files = [file for top in tops for file in (root / top).rglob("*.*.so")]
        names = [str(file.relative_to(root)).partition(".")[0].replace("/", ".") for file in files]
        len([importlib.import_module(name) for name in names])
    """
    with sandbox() as box:
        assert box.python(code).check().value > 190


def test_a_fitted_model_forks_saves_rolls_back_and_replays(tmp_path):
    predict = "model.predict([[5, 3.5, 1.4, 0.2], [6.5, 3, 5.5, 2]]).tolist()"
    with sandbox(record=tmp_path / "journal") as box:
        box.python("from sklearn import datasets, svm").check()
        box.python("model = svm.SVC().fit(*datasets.load_iris(return_X_y=True))").check()
        assert box.python("del model; import os; os.abort()").rolled_back
        snapshot = box.snapshot()
        assert box.python(predict).value == [0, 2]
    elsewhere = ortet.Runtime(guests=[PACK])
    with ortet.Snapshot.from_bytes(snapshot.to_bytes(), runtime=elsewhere).fork() as fork:
        assert fork.python(predict).value == [0, 2]
    assert ortet.replay(tmp_path / "journal", runtime=elsewhere)[-1].value == [0, 2]


def test_it_adds_only_files_to_the_science_pack():
    ours, theirs = (json.loads((p / "guest.json").read_text()) for p in (PACK, GUESTS / "science"))
    assert ours["module_sha256"] == theirs["module_sha256"]
    with sandbox() as box:
        assert box.python("import sys; 'scipy' in sys.modules").value is False


def test_it_is_chosen_over_the_science_pack_and_described():
    runtime = ortet.Runtime(guests=[GUESTS / "science", PACK])
    with ortet.Sandbox(runtime=runtime, limits=LIMITS) as box:
        assert "scikit-learn" in box.describe()
        code = "import importlib.metadata as m, scipy; m.version('scipy') == scipy.__version__"
        assert box.python(code).check().value is True


def test_the_examples_of_the_docs(monkeypatch):
    monkeypatch.setattr(
        ortet, "Sandbox", functools.partial(ortet.Sandbox, runtime=runtime_for(PACK))
    )
    with examples_of("scipy.md") as page:
        page.python("scipy, scikit-learn and statsmodels")
        assert page.dry_make("The libraries' own tests").count("--suites scipy") == 2
