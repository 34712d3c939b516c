"""PyPI's own wheels for WebAssembly, and libraries that rest on them, from guests/sources.lock."""

import json
import shutil
import sys
import textwrap

import ortet
import pytest
from http_mock import Mock, response
from support import GUESTS, ROOT, runtime_for

sys.path.insert(0, str(ROOT / "guests"))
from builder import lock, sources  # noqa: E402

pytestmark = pytest.mark.full  # Compiling them takes half a minute.

LIMITS = ortet.Limits(timeout=580)
PYDANTIC = "pydantic-2 pydantic-core annotated-types typing-inspection typing-extensions"
HTTPX2 = "httpx2 httpcore2 truststore anyio h11 idna"

ORDER = """
    import datetime, pydantic

    class Order(pydantic.BaseModel):
        day: datetime.date
        units: list[pydantic.PositiveInt]

    orders = [Order(day="2025-03-01", units=["2", 2**40])]
"""
ADD = """
    orders.append(Order.model_validate_json('{"day": "2026-01-31", "units": [3]}'))
    [order.model_dump_json() for order in orders]
"""
ADDED = ['{"day":"2025-03-01","units":[2,1099511627776]}', '{"day":"2026-01-31","units":[3]}']


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")

    def named(names):
        return [
            shutil.copy(sources.download(n), folder / lock.source(n).pypi) for n in names.split()
        ]

    return named


def sandbox(packages, pack="python", **options):
    return ortet.Sandbox(runtime=runtime_for(pack), packages=packages, limits=LIMITS, **options)


def value(box, code, **options):
    return box.python(textwrap.dedent(code), **options).check().value


def test_pydantic_forks_saves_rolls_back_and_replays(wheels, tmp_path):
    with sandbox(wheels(PYDANTIC), record=tmp_path / "journal") as box:
        value(box, ORDER)
        error = box.python("Order(day='2025-02-30', units=[0])").error
        assert "2 validation errors" in error.message and "greater than 0" in error.message
        assert box.python("orders.clear(); import os; os.abort()").rolled_back
        snapshot = box.snapshot()
        assert [each.value for each in snapshot.map([textwrap.dedent(ADD)] * 3)] == [ADDED] * 3
        assert value(box, ADD) == ADDED
    elsewhere = ortet.Runtime(guests=[GUESTS / "python"])
    loaded = ortet.Snapshot.from_bytes(snapshot.to_bytes(), runtime=elsewhere)
    with loaded.fork(packages=wheels(PYDANTIC)) as fork:
        assert value(fork, ADD) == ADDED
    assert ortet.replay(tmp_path / "journal", runtime=elsewhere)[-1].value == ADDED


def test_jsonschema(wheels):
    with sandbox(
        wheels("jsonschema jsonschema-specifications referencing rpds-py attrs typing-extensions")
    ) as box:
        code = """
            import jsonschema
            schema = {"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
            validator = jsonschema.Draft202012Validator(schema)
            [error.message for error in validator.iter_errors([1, "x"])]
        """
        assert value(box, code) == ["'x' is not of type 'integer'"]


def test_msgspec(wheels):
    with sandbox(wheels("msgspec")) as box:
        code = """
            import msgspec, typing

            class Point(typing.NamedTuple):
                x: int
                y: float

            class Shape(msgspec.Struct, frozen=True):
                points: tuple[Point, ...]
                name: str | None = None

            shape = msgspec.json.decode(b'{"points": [[1099511627776, 2]]}', type=Shape)
            again = msgspec.msgpack.decode(msgspec.msgpack.encode(shape), type=Shape)
            repr(again), again in {shape}
        """
        assert value(box, code) == [
            "Shape(points=(Point(x=1099511627776, y=2.0),), name=None)",
            True,
        ]
        error = box.python("msgspec.json.decode(b'{\"points\": 1}', type=Shape)").error
        assert error.message == "Expected `array`, got `int` - at `$.points`"


def test_openai_through_the_gate(wheels):
    message = {"role": "assistant", "content": '{"city": "Zürich", "days": 3}'}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    answer = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }
    with Mock() as mock:
        body = json.dumps(answer).encode()
        mock.routes["/v1/chat/completions"] = response(
            body, headers=["Content-Type: application/json"]
        )
        packages = wheels(f"openai jiter sniffio {HTTPX2} {PYDANTIC}")
        with sandbox(packages, policy={"http": {"allow": [mock.url]}}) as box:
            code = """
                import openai, pydantic

                class Trip(pydantic.BaseModel):
                    city: str
                    days: int

                said = [{"role": "user", "content": "Where?"}]
                ask = dict(model="m", messages=said, response_format=Trip)
                server = dict(base_url=url, api_key="key")
                plain = openai.OpenAI(**server).chat.completions.parse(**ask)
                awaited = await openai.AsyncOpenAI(**server).chat.completions.parse(**ask)
                [repr(each.choices[0].message.parsed) for each in (plain, awaited)]
            """
            found = value(box, code, inputs={"url": f"{mock.url}/v1"})
    assert found == ["Trip(city='Zürich', days=3)"] * 2
    schema = json.loads(mock.requests[0].body)["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["city", "days"]


def test_fastapi(wheels):
    packages = f"fastapi starlette annotated-doc opentelemetry-api {HTTPX2} {PYDANTIC}"
    with sandbox(wheels(packages)) as box:
        value(box, ORDER)
        code = """
            from fastapi import FastAPI
            from fastapi.testclient import TestClient

            app = FastAPI()

            @app.post("/orders/{number}")
            def total(number: int, order: Order):
                return {"number": number, "total": sum(order.units)}

            client = TestClient(app)
            good = client.post("/orders/7", json={"day": "2025-03-01", "units": [2, 3]})
            bad = client.post("/orders/x", json={"day": "2025-03-01", "units": []})
            good.json(), bad.status_code, list(client.get("/openapi.json").json()["paths"])
        """
        assert value(box, code) == [{"number": 7, "total": 5}, 422, ["/orders/{number}"]]


def test_files_and_dlopen_through_emscriptens_libc(wheels):
    with sandbox(wheels("apsw")) as box:
        code = """
            import apsw, sqlite3, time
            own = apsw.Connection("shop.db")
            own.enable_load_extension(True)
            own.load_extension("/opt/packages/apsw/sqlite_extra_binaries/fileio.so")
            own.execute("create table t(x); insert into t values (unixepoch())")
            (stamp,) = sqlite3.connect("shop.db").execute("select x from t").fetchone()
            abs(stamp - time.time()) < 600, list(own.execute("select name, mode from fsdir('.')"))
        """
        assert value(box, code) == [True, [[".", 0o40755], ["./shop.db", 0o100644]]]


def test_pybind11_against_emscriptens_cxx_runtime(wheels):
    with sandbox(wheels("contourpy-wheel")) as box:
        code = """
            import importlib.util, glob
            (path,) = glob.glob("/opt/packages/contourpy/_contourpy.*.so")
            spec = importlib.util.spec_from_file_location("_contourpy", path)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            repr(module.LineType(101)), module.max_threads()
        """
        assert value(box, code) == ["<LineType.Separate: 101>", 1]
        assert box.python("module.LineType('x')").error.type in ("TypeError", "ValueError")
