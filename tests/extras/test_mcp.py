"""`ortet-mcp` in a process of its own, with the SDK's client and with raw lines."""

import asyncio
import base64
import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import mcp_types
import pytest
from http_mock import Mock
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from support import ENDLESS, PATIENCE, run_host

COMMAND = [sys.executable, "-m", "ortet.mcp"]
SHOP = str(Path(__file__).with_name("shop_server.py"))

both_eras = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


class Session:
    def __init__(self, client):
        self.client = client

    async def ok(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def new(self, code):
        return (await self.ok("run", code=code))["sandbox"]

    async def value(self, code, sandbox=None, **more):
        return (await self.ok("run", code=code, sandbox=sandbox, **more))["value"]


@contextlib.asynccontextmanager
async def connect(*options, **how):
    words = [*COMMAND[1:], "--saved", "saved", *options]
    server = StdioServerParameters(command=COMMAND[0], args=words, env=dict(os.environ))
    async with Client(server, **how) as client:
        yield Session(client)


def test_import_ortet_loads_no_extra():
    loaded = run_host("import ortet, sys; print(*sys.modules)").split()
    assert not [name for name in loaded if "mcp" in name or name.startswith("pydantic")]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@on_a_loop
async def test_run_and_fork(mode):
    async with connect(mode=mode) as mcp:
        assert (mcp.client.protocol_version >= "2026") == (mode == "auto")
        tools = {tool.name: tool for tool in (await mcp.client.list_tools()).tools}
        assert "60 minutes" in tools["run"].description and "Python" in tools["run"].description
        assert tools["run"].input_schema["required"] == ["code"]

        first = await mcp.ok("run", code="x = 6; print('hi'); x * 7")
        assert [first[key] for key in ("ok", "value", "text", "stdout")] == [True, 42, "42", "hi\n"]
        box = first["sandbox"]
        branch = (await mcp.ok("fork", sandbox=box))["sandbox"]
        assert await mcp.value("x += 1; x", branch) == 7
        assert await mcp.value("x", box) == 6
        assert await mcp.value("[1, 2].length", box, language="js") == 2
        assert "NameError" in await mcp.refused("run", code="x")
        counts = await asyncio.gather(*(mcp.value("x += 1; x", box) for _ in range(5)))
        assert sorted(counts) == [7, 8, 9, 10, 11]


@on_a_loop
async def test_failures_are_tool_errors_and_the_sandbox_lives_on():
    async with connect("--timeout", "1s") as mcp:
        box = await mcp.new("x = 1")
        for code, kind in ("1 / 0", "exception"), (ENDLESS["python"], "timeout"):
            told = await mcp.refused("run", code=f"print('a')\n{code}", timeout=999)
            fields = json.loads(told)
            assert (fields["error"]["kind"], fields["stdout"]) == (kind, "a\n")
        assert "back in its state" in await mcp.refused(
            "run", code="x = 2; import os; os.abort()", sandbox=box
        )
        assert await mcp.value("x", box) == 1
        assert "code" in await mcp.refused("run")
        assert "sandbox_id" in await mcp.refused("run", code="1", sandbox_id=box)
        assert "cobol" in await mcp.refused("run", code="1", language="cobol")
        assert "no sandbox 'nope'" in await mcp.refused("fork", sandbox="nope")
        with pytest.raises(MCPError, match="no tool"):
            await mcp.client.call_tool("frob", {})


@on_a_loop
async def test_any_output_and_value_can_be_sent():
    async with connect("--max-chars", "1000") as mcp:
        code = """import os
print('{"jsonrpc": "2.0", "id": 1, "result": {}}', flush=True); os.write(1, b'\\xff\\x1b')
{1: b'hi', None: [float('nan'), 2**70, '\\ud800']}"""
        fields = await mcp.ok("run", code=code)
        assert fields["value"] == {"1": "aGk=", "null": [None, 2**70, "\ufffd"]}
        assert fields["stdout"].endswith("}\n\ufffd\x1b") and not fields["truncated"]

        fields = await mcp.ok("run", code="print('a' + 'b' * 10**6 + 'c'); list(range(10**5))")
        assert fields["truncated"] and fields["value"] is None and len(json.dumps(fields)) < 3500
        assert fields["stdout"].startswith("ab") and fields["stdout"].endswith("bc\n")
        assert "999003 characters cut" in fields["stdout"] and len(fields["notices"]) == 3
        for code in "10**5000", "x = []\nfor _ in range(150): x = [x]\nx":
            assert await mcp.value(code) is None


@on_a_loop
async def test_plots_are_images():
    async with connect() as mcp:
        code = "import matplotlib.pyplot as plt; plt.plot([1, 3]); plt.savefig('a.png'); plt.show()"
        result = await mcp.client.call_tool("run", {"code": code})
        box = result.structured_content["sandbox"]
        file = await mcp.client.call_tool("read_file", {"sandbox": box, "path": "a.png"})
    for _, image in result.content, file.content:
        assert image.mime_type == "image/png" and base64.b64decode(image.data)[:4] == b"\x89PNG"


@on_a_loop
async def test_files():
    async with connect("--max-chars", "5") as mcp:
        box = (await mcp.ok("write_file", path="d/text", content="héé, wörld"))["sandbox"]
        await mcp.ok("write_file", sandbox=box, path="bytes", content="/wA=", encoding="base64")
        assert await mcp.value("open('bytes', 'rb').read()[0]", box) == 255
        assert (await mcp.ok("read_file", sandbox=box, path="bytes"))["content"] == "/wA="
        text, part = "", {"next_offset": 0}
        while "next_offset" in part:
            part = await mcp.ok("read_file", sandbox=box, path="d/text", offset=part["next_offset"])
            text += part["content"]
        assert text == "héé, wörld"
        assert (await mcp.ok("list_files", sandbox=box))["paths"] == ["bytes", "d", "d/text"]
        assert "No such file" in await mcp.refused("read_file", sandbox=box, path=__file__)
        assert "base64" in await mcp.refused("write_file", path="a", content="!", encoding="base64")


@on_a_loop
async def test_a_registry_may_be_granted():
    with Mock() as index:
        async with connect("--registry", f"pypi={index.url}/simple") as mcp:
            box = await mcp.new("from urllib.request import urlopen")
            assert await mcp.value(f"urlopen('{index.url}/simple/a/').status", box) == 200


@on_a_loop
async def test_a_saved_sandbox_outlasts_the_server():
    Path("data").mkdir()
    Path("data/file").write_text("mounted")
    async with connect("--mount", "data:/data") as mcp:
        box = await mcp.new("x = 42")
        await mcp.ok("save", sandbox=box, name="work")
        assert "exists" in await mcp.refused("save", sandbox=box, name="work")
        assert "name" in await mcp.refused("save", sandbox=box, name="../escape")
    async with connect("--mount", "data:/data") as mcp:
        assert "saved are: work" in await mcp.refused("load", name="other")
        box = (await mcp.ok("load", name="work"))["sandbox"]
        assert await mcp.value("x, open('/data/file').read()", box) == [42, "mounted"]


@on_a_loop
async def test_check():
    async with connect() as mcp:
        source = "let a = 1;\nlet b: string = a;"
        box = (await mcp.ok("write_file", path="entry.ts", content=source))["sandbox"]
        for project in {"code": source}, {"files": {"entry.ts": source}}, {"sandbox": box}:
            [found] = (await mcp.ok("check", **project))["diagnostics"]
            assert (found["file"], found["line"], found["code"]) == ("entry.ts", 2, "TS2322")
        assert (await mcp.ok("check", code="let a = 1;"))["ok"]
        assert "one of" in await mcp.refused("check")


@on_a_loop
async def test_ids_are_capped_and_expire():
    async with connect("--max-sandboxes", "2") as mcp:
        kept = await mcp.new("x = 1")
        await mcp.value("x", kept)
        once, again = await mcp.new("1"), await mcp.new("1")
        assert "no sandbox" in await mcp.refused("run", code="1", sandbox=once)
        await mcp.value("1", again)
        assert "cap of 2" in await mcp.refused("run", code="1")
        await mcp.ok("close", sandbox=again)
        assert await mcp.value("x", (await mcp.ok("fork", sandbox=kept))["sandbox"]) == 1
    async with connect("--idle", "100ms") as mcp:
        box = await mcp.new("import time; time.sleep(0.3)")
        await asyncio.sleep(0.3)
        assert "expires after 0.1 seconds" in await mcp.refused("run", code="1", sandbox=box)


@both_eras
@on_a_loop
async def test_cancelling_stops_the_guest(mode):
    Path("out").mkdir()
    async with connect("--timeout", "60min", "--mount", "out:/out:RW", mode=mode) as mcp:
        box = await mcp.new("x = 1")
        code = "open('/out/started', 'w').close()\n" + ENDLESS["python"]
        endless = asyncio.create_task(mcp.value(code, box))
        while not Path("out/started").exists() and not endless.done():
            await asyncio.sleep(0.01)
        assert await mcp.value("2") == 2
        endless.cancel()
        assert await asyncio.wait_for(mcp.value("x", box), PATIENCE) == 1


def test_the_oldest_protocol_by_raw_lines_and_an_exit_in_the_middle_of_a_run():
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "--timeout", "1h"], stdin=pipe, stdout=pipe) as server:

        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        send(id=1, method="initialize", params=hello)
        assert json.loads(server.stdout.readline())["result"]["protocolVersion"] == "2024-11-05"
        send(method="notifications/initialized")
        for id, code in (2, ENDLESS["python"]), (3, "6 * 7"):
            send(id=id, method="tools/call", params={"name": "run", "arguments": {"code": code}})
        answer = json.loads(server.stdout.readline())
        assert (answer["id"], answer["result"]["structuredContent"]["value"]) == (3, 42)
        server.stdin.close()
        assert server.wait(PATIENCE) == 0


def with_shop(policy, encoding="utf-8", **more):
    shop = {"command": sys.executable, "args": [SHOP], "env": {"LEDGER": "${PWD_:-.}/ledger"}}
    servers = json.dumps({"mcpServers": {"shop": shop, **more}}, indent=1)
    Path("mcp.json").write_text(servers, encoding, newline="\r\n")
    Path("policy.json").write_text(json.dumps({"tools": policy}))
    Path("ledger").touch()
    return "--servers", "mcp.json", "--policy", "policy.json"


@on_a_loop
async def test_other_servers_are_tools_under_the_policy():
    limit = {"args": {"properties": {"amount": {"maximum": 500}}}, "max_calls": 2}
    options = with_shop(
        {"shop_orders": {}, "shop_refund": limit},
        "utf-8-sig",
        broken={"command": "./no-such-program"},
        off={"command": "${NOT_SET}", "disabled": True},
        itself={"command": "ortet-mcp", "args": ["--servers", "mcp.json"]},
    )
    async with connect(*options) as mcp:
        guide = (await mcp.client.list_tools()).tools[0].description
        assert "def shop_orders(customer: str)" in guide and "at most 500" in guide
        assert guide.count("Not available") == 1 and "'broken' failed" in guide
        code = "(await Promise.all([tools.shop_orders({customer: 'ada'})]))[0]"
        assert await mcp.value(code, language="js") == {"o-1": 120, "o-2": 900}
        assert "no customer bob" in await mcp.refused("run", code="tools.shop_orders('bob')")
        assert "at most 500" in await mcp.refused("run", code="tools.shop_refund('o-2', 900)")

        # Neither a new sandbox nor one that was saved earlier has a budget of its own.
        await mcp.ok("save", sandbox=await mcp.new(""), name="early")
        refund = "tools.shop_refund('o-1', 120)"
        assert [await mcp.value(refund), await mcp.value(refund)] == ["refunded"] * 2
        for box in None, (await mcp.ok("load", name="early"))["sandbox"]:
            assert "max_calls" in await mcp.refused("run", code=refund, sandbox=box)
    assert Path("ledger").read_text() == "o-1 120\n" * 2


@on_a_loop
async def test_a_server_by_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, SHOP, str(port)]) as shop:
        try:
            while shop.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            servers = {"mcpServers": {"far-shop": {"url": f"http://127.0.0.1:{port}/mcp"}}}
            Path("mcp.json").write_text(json.dumps(servers))
            async with connect("--servers", "mcp.json") as mcp:
                assert await mcp.value("tools.far_shop_orders('ada')['o-1']") == 120
        finally:
            shop.kill()


@both_eras
@on_a_loop
async def test_approvals_go_to_the_user(mode):
    async def user(context, params):
        questions.append(params.message)
        return mcp_types.ElicitResult(action="accept" if "120" in params.message else "decline")

    questions = []
    options = with_shop({"shop_refund": {"approve": True}})
    code = "print(tools.shop_refund('o-1', 120)); tools.shop_refund('o-2', 900)"
    async with connect(*options, mode=mode, elicitation_callback=user) as mcp:
        fields = json.loads(await mcp.refused("run", code=code))
        assert (fields["stdout"], fields["error"]["type"]) == ("refunded\n", "ToolDenied")
        assert len(questions) == 2 and "shop_refund" in questions[0]
    async with connect(*options, mode=mode) as mcp:
        assert "ToolDenied" in await mcp.refused("run", code=code)
    assert Path("ledger").read_text() == "o-1 120\n"


@pytest.mark.parametrize(
    ("option", "contents", "cause"),
    [
        ("--servers", "{", "line 1"),
        ("--servers", "[]", "mcpServers"),
        ("--servers", '{"mcpServers": {"a": {}}}', "'a': give either"),
        ("--servers", '{"mcpServers": {"a": {"command": "x", "args": 5}}}', "args"),
        ("--servers", '{"mcpServers": {"a": {"command": "${NOT_SET}"}}}', "NOT_SET"),
        ("--policy", '{"tool": {}}', "tool"),
        ("--timeout", "", "500ms"),
    ],
)
def test_a_wrong_call_ends_at_once(option, contents, cause):
    Path("file").write_text(contents)
    done = subprocess.run([*COMMAND, option, "file"], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
