"""Real libraries from PyPI, given to a sandbox as `packages`. guests/sources.lock pins them."""

import shutil
import sys
import textwrap
import zipfile

import ortet
import pytest
from support import ROOT, runtime_for

sys.path.insert(0, str(ROOT / "guests"))
from builder import lock, sources  # noqa: E402

pytestmark = pytest.mark.full  # They are slow, and some need the science pack.

LIMITS = ortet.Limits(timeout=580)  # compiling sympy takes long on a loaded machine


@pytest.fixture
def wheels(tmp_path):
    def named(*names):
        return [shutil.copy(sources.download(n), tmp_path / lock.source(n).pypi) for n in names]

    return named


def sandbox(packages, pack="python"):
    return ortet.Sandbox(runtime=runtime_for(pack), packages=packages, limits=LIMITS)


def value(box, code):
    return box.python(textwrap.dedent(code)).check().value


def test_sqlalchemy_on_sqlite(wheels):
    with sandbox(wheels("sqlalchemy", "typing-extensions"), "science") as box:
        value(
            box,
            """
            from sqlalchemy import create_engine, func, select
            from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

            class Base(DeclarativeBase):
                pass

            class Order(Base):
                __tablename__ = "orders"
                id: Mapped[int] = mapped_column(primary_key=True)
                amount: Mapped[int]

            engine = create_engine("sqlite:///shop.db")
            Base.metadata.create_all(engine)

            def total_after(amount):
                with Session(engine) as session, session.begin():
                    session.add(Order(amount=amount))
                    return session.scalar(select(func.sum(Order.amount)))

            total_after(2**40)
            """,
        )
        results = box.snapshot().map(["total_after(1)", "total_after(2)"])
        assert [result.check().value for result in results] == [2**40 + 1, 2**40 + 2]
        code = "import pandas; pandas.read_sql_table('orders', engine).to_dict('records')"
        assert value(box, code) == [{"id": 1, "amount": 2**40}]


def test_openpyxl_through_pandas(wheels, tmp_path):
    packages = wheels("openpyxl", "et-xmlfile")
    with sandbox(packages, "science") as writer, sandbox(packages, "science") as reader:
        value(
            writer,
            """
            import pandas as pd
            columns = {"city": ["Zürich"], "sales": [3 * 10**9], "day": [pd.Timestamp(2025, 3, 1)]}
            pd.DataFrame(columns).to_excel("a.xlsx", sheet_name="Q1", index=False)
            """,
        )
        (tmp_path / "a.xlsx").write_bytes(workbook := writer.files.read("a.xlsx"))
        with zipfile.ZipFile(tmp_path / "a.xlsx") as parts:
            assert b"<v>3000000000</v>" in parts.read("xl/worksheets/sheet1.xml")
        reader.files.write("a.xlsx", workbook)
        code = "import pandas; pandas.read_excel('a.xlsx', 'Q1').to_csv(index=False)"
        assert value(reader, code) == "city,sales,day\nZürich,3000000000,2025-03-01\n"


def test_pydantic_1(wheels):
    with sandbox(wheels("pydantic", "typing-extensions")) as box:
        code = """
            import datetime, pydantic

            class Order(pydantic.BaseModel):
                day: datetime.date
                units: list[pydantic.PositiveInt]

            Order(day="2025-03-01", units=["2"]).json()
        """
        assert value(box, code) == '{"day": "2025-03-01", "units": [2]}'
        error = box.python("Order(day='2025-03-01', units=[0])").error
        assert error.type.endswith("ValidationError") and "greater than 0" in error.message


def test_pyyaml_from_a_folder():
    with sandbox([sources.unpack("pyyaml")]) as box:
        code = "import yaml; yaml.safe_load('a: &x [1, 2.5, no]\\nb: *x'), yaml.dump({'k': ['v']})"
        assert value(box, code) == [{"a": [1, 2.5, False], "b": [1, 2.5, False]}, "k:\n- v\n"]


def test_sympy(wheels):
    with sandbox(wheels("sympy", "mpmath")) as box:
        code = """
            import sympy
            x = sympy.Symbol("x")
            found = sympy.solve(x**2 - 2), sympy.integrate(x * sympy.cos(x)), sympy.pi.evalf(30)
            list(map(str, found))
        """
        expected = ["[-sqrt(2), sqrt(2)]", "x*sin(x) + cos(x)", "3.14159265358979323846264338328"]
        assert value(box, code) == expected
        assert box.python("x / 2").displays[0]["text/latex"] == r"$\displaystyle \frac{x}{2}$"


def test_a_native_wheel_is_refused(wheels):
    (wheel,) = wheels("pyyaml")
    with pytest.raises(ortet.Error) as refusal:
        sandbox([wheel])
    assert wheel.name in str(refusal.value)
    assert "native code" in str(refusal.value)


def test_joblib_runs_its_jobs_in_turn(wheels):
    code = "from joblib import *; Parallel(n_jobs=2)(delayed(abs)(n) for n in (-1, -2))"
    with sandbox(wheels("joblib", "cloudpickle")) as box:
        result = box.python(code).check()
        assert (result.value, result.stderr) == ([1, 2], "")


def test_dill_does_without_ctypes(wheels):
    with sandbox(wheels("dill")) as box:
        assert value(box, "import dill, ctypes; dill.loads(dill.dumps(lambda n: n + 1))(1)") == 2
