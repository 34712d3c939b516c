"""`ortet-mcp --servers`, before servers that change, forget, die and talk too much."""

import asyncio
import base64
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import ortet
import pytest
import scripted_server
from ortet.mcp._upstream.config import Entry, read_servers
from ortet.mcp._upstream.keys import Keys
from scripted_server import OverHttp, tool
from support import PATIENCE
from test_mcp import SHOP, connect, on_a_loop

PICTURE = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def program(*tools, pages=None, **more):
    pages = {
        json.dumps(cursor): page for cursor, page in (pages or {None: {"tools": tools}}).items()
    }
    env = {"PAGES": json.dumps(pages), **more.pop("env", {})}
    args = [scripted_server.__file__, *more.pop("args", ())]
    return {"command": sys.executable, "args": args, "env": env, **more}


def serving(servers, policy=None, **how):
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    Path("policy.json").write_text(json.dumps(policy or {}))
    return connect("--servers", "mcp.json", "--policy", "policy.json", **how)


async def guide_of(mcp):
    return (await mcp.client.list_tools()).tools[0].description


async def names_in(mcp, box=None):
    return await mcp.value("sorted(n for n in dir(tools) if n[0].islower() and '_' in n)", box)


def text(words):
    return {"type": "text", "text": words}


def calls():
    return Path("ledger").read_text().split()


@on_a_loop
async def test_arguments_are_sent_as_given():
    blob = {"type": "string", "contentEncoding": "base64"}
    put = tool("put", data=blob, more={}, state={"type": "string", "default": "open"})
    async with serving({"s": program(put)}) as mcp:
        sent = await mcp.value(r"tools.s_put(b'abcd', more=[{'a': b'\xfb\xff'}])['got']")
        assert sent == {"data": "YWJjZA==", "more": [{"a": "+/8="}]}
        code = "(await tools.s_put({data: new Uint8Array([255])})).got"
        assert await mcp.value(code, language="js") == {"data": "/w=="}
        assert "JSON" in await mcp.refused("run", code="tools.s_put(more=float('nan'))")
        await mcp.refused("run", code="tools.s_put(more='\\ud800')")
        assert await mcp.value("tools.s_put()['got']") == {}
    assert calls() == ["put"] * 3


@on_a_loop
async def test_bytes_fit_each_way_of_asking_for_base64():
    zod = {"contentEncoding": "base64", "pattern": "^[0-9a-zA-Z+/=]*$", "minLength": 4}
    ways = {"zod": zod, "pydantic": {"format": "base64"}, "openapi": {"format": "byte"}}
    fields = {name: {"anyOf": [{"type": "string", **way}]} for name, way in ways.items()}
    async with serving({"s": program(tool("put", **fields))}) as mcp:
        for data in b"\xff\0", "/wA=":
            sent = await mcp.value(f"tools.s_put(**{dict.fromkeys(ways, data)})['got']")
            assert sent == dict.fromkeys(ways, "/wA=")


@on_a_loop
async def test_answers_arrive_whole():
    async def given(*content, **more):
        return await mcp.value(f"repr(tools.s_do(result={ {'content': [*content], **more} }))")

    picture = {**PICTURE, "data": b"\x89PNG"}
    async with serving({"s": program(tool("do"))}) as mcp:
        assert await given(text(' {"a": [1, null]}')) == repr({"a": [1, None]})
        assert await given(text("[1]"), text("b"), PICTURE) == repr([[1], "b", picture])
        for words in "1.10", "null", '"a"', "[1] and more", "[NaN]", "[1e999]":
            assert await given(text(words)) == repr(words)
        both = await given(text('{"w": 1}'), PICTURE, structuredContent={"w": 1})
        assert both == repr({"w": 1, "_content": [picture]})
        both = await given(PICTURE, structuredContent={"_content": 1})
        assert both == repr([{"_content": 1}, picture])
        failure = {"content": [], "structuredContent": {"code": 7}, "isError": True}
        told = json.loads(await mcp.refused("run", code=f"tools.s_do(result={failure})"))
        assert (told["error"]["type"], told["error"]["message"]) == ("ToolError", '{"code": 7}')


@on_a_loop
async def test_every_page_is_read():
    def page(name, cursor=None):
        return {"tools": [tool(name)], "nextCursor": cursor}

    servers = {
        "on": program(pages={None: page("a", ""), "": page("b", "2"), "2": page("c")}),
        "refusing": program(pages={None: page("a", "")}),
        "looping": program(pages={None: page("a", "2"), "2": page("b", ""), "": page("a", "2")}),
    }
    async with serving(servers) as mcp:
        names = "looping_a looping_b on_a on_b on_c refusing_a"
        assert await names_in(mcp) == names.split()
        assert "Not available" not in await guide_of(mcp)


@on_a_loop
async def test_two_tools_with_one_spelling():
    first = program(tool("get-item"), tool("get_item"), tool("b_c"), tool("x-y"), tool("x-y"))
    async with serving({"a": first, "a_b": program(tool("c"), tool("d"))}) as mcp:
        assert await names_in(mcp) == ["a_b_c", "a_b_d", "a_get_item", "a_x_y"]
        code = "[f()['tool'] for f in (tools.a_get_item, tools.a_b_c)]"
        assert await mcp.value(code) == ["get_item", "b_c"]
        guide = await guide_of(mcp)
        assert "'get-item' of 'a' is left out" in guide and "'c' of 'a_b' is left out" in guide
        await mcp.value(f"tools.a_x_y(become={[tool('x_y'), tool('x-y')]})")
        assert await mcp.value("tools.a_x_y()['tool']") == "x-y"


@on_a_loop
async def test_a_changed_list_reaches_every_sandbox_and_renews_no_budget():
    server = program(tool("set"), tool("pay"), tool("old"), disabledTools=["drop"])
    limit = {"args": {"properties": {"amount": {"maximum": 5}}}}
    policy = {"tools": {"*": {}, "s_pay": {"max_calls": 2}, "s_refund": limit}}
    async with serving({"s": server}, policy, mode="legacy") as mcp:
        assert "s_old" in await guide_of(mcp)
        box = await mcp.new("x = 1; tools.s_pay()")
        assert await names_in(mcp, box) == ["s_old", "s_pay", "s_set"]
        later = [tool("set"), tool("pay"), tool("late"), tool("drop"), tool("refund", cents={})]
        later[-1]["inputSchema"]["additionalProperties"] = False
        await mcp.value(f"tools.s_set(become={later})")
        [news] = (await mcp.ok("run", code="", sandbox=box))["notices"]
        assert "\n+def s_late(" in news and "\n-def s_old(" in news
        assert not (await mcp.ok("run", code="", sandbox=box))["notices"]
        for each in box, None:
            assert await names_in(mcp, each) == ["s_late", "s_pay", "s_set"]
        assert await mcp.value("x, tools.s_late()['tool'], tools.s_pay()['tool']", box) == [
            1,
            "late",
            "pay",
        ]
        assert "max_calls" in await mcp.refused("run", code="tools.s_pay()")
        guide = await guide_of(mcp)
        assert "s_late" in guide and "s_old" not in guide and "'refund' of 's' is left out" in guide


@on_a_loop
async def test_a_changed_list_in_the_2026_protocol():
    shop = {"command": sys.executable, "args": [SHOP]}
    async with serving({"shop": shop}) as mcp:
        await guide_of(mcp)
        async with mcp.client.listen(tools_list_changed=True) as changes:
            await mcp.value("tools.shop_open_outlet()")
            await asyncio.wait_for(anext(changes), PATIENCE)
        assert await mcp.value("tools.shop_outlet_orders('ada')['o-1']") == 120


@on_a_loop
async def test_a_dead_server_starts_again_and_no_call_is_sent_twice():
    async with serving({"s": program(tool("do"), tool("pay"))}) as mcp:
        await mcp.value(f"tools.s_do(become={[tool('pay')]})")
        assert "may have run" in await mcp.refused("run", code="tools.s_pay(die=1)")
        code = "(await Promise.all([1, 2, 3].map(n => tools.s_pay({n})))).map(each => each.got.n)"
        assert await mcp.value(code, language="js") == [1, 2, 3]
        assert await names_in(mcp) == ["s_do", "s_pay"]

        os.kill(pid := int(Path("pid").read_text()), signal.SIGKILL)
        while Path(f"/proc/{pid}").exists():
            await asyncio.sleep(0.01)
        assert await mcp.value("tools.s_do()['tool']") == "do"
    assert calls() == ["do", "pay", "pay", "pay", "pay", "do"]


@on_a_loop
async def test_a_forgotten_session_is_renewed_and_a_cut_call_is_not_repeated():
    with OverHttp(tool("pay")) as server:
        async with serving({"s": {"url": server.url}}) as mcp:
            await mcp.value("tools.s_pay()")
            server.sessions.clear()
            code = "(await Promise.all([1, 2, 3].map(n => tools.s_pay({n})))).map(r => r.got.n)"
            assert await mcp.value(code, language="js") == [1, 2, 3]
            assert "may have run" in await mcp.refused("run", code="tools.s_pay(die=1)")

            large = {**PICTURE, "data": base64.b64encode(bytes(1 << 20)).decode()}
            Path("large").write_text(json.dumps({"content": [large]}))
            assert await mcp.value("len(tools.s_pay(result_in='large')['data'])") == 1 << 20
            assert server.sessions == {"s2"}
    assert calls() == ["pay"] * 6


@contextlib.asynccontextmanager
async def shop_on(port, transport):
    with subprocess.Popen([sys.executable, SHOP, str(port), transport]) as shop:
        try:
            while shop.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                await asyncio.sleep(0.05)
            yield
        finally:
            shop.kill()


@pytest.mark.parametrize(("transport", "path"), [("sse", "sse"), ("streamable-http", "mcp")])
@on_a_loop
async def test_a_server_by_url_is_found_again_after_a_deploy(transport, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    entry = {"type": transport, "url": f"http://127.0.0.1:{port}/{path}?key=hush-1234"}
    code = "tools.shop_orders('ada')['o-1']"
    async with contextlib.AsyncExitStack() as stack:
        async with shop_on(port, transport):
            mcp = await stack.enter_async_context(serving({"shop": entry}))
            assert await mcp.value(code) == 120
        told = await mcp.refused("run", code=code)
        assert "ToolError" in told and "hush" not in told
        async with shop_on(port, transport):
            assert await mcp.value(code) == 120


@on_a_loop
async def test_no_key_reaches_the_model(monkeypatch):
    monkeypatch.setenv("FILLED", "hush-filled")
    monkeypatch.setenv("FROM_A_FILE", "hush-file\n")
    said = (
        "no: hush-filled hush-file hush-query hush-path hush-arg hush-flag hush-env, in production"
    )
    Path("said").write_text(said)
    Path("failure").write_text(json.dumps({"content": [text(said)], "isError": True}))
    Path("answer").write_text(
        json.dumps({"content": [text('{"hush-env": "hush-flag-production"}')]})
    )
    env = {"API_KEY": "hush-env", "MODE": "production"}
    with OverHttp({**tool("do"), "description": "Uses hush-file."}) as server:
        down = f"{server.url}/down/hush-path?k=hush-query"
        servers = {
            "sse": {"type": "sse", "url": down},
            "http": {"url": down + "&key=${FILLED}"},
            "header": {"url": server.url, "headers": {"X": "hush\nin two lines"}},
            "absent": {"command": "./hush"},
            "far": {"url": server.url, "headers": {"Authorization": "Bearer ${FROM_A_FILE}"}},
            "near": program(tool("do"), args=["hush-arg", "--token=hush-flag"], env=env),
        }
        async with serving(servers) as mcp:
            guide = await guide_of(mcp)
            assert "hush" not in guide and guide.count("Not available") == 4
            assert "Uses ***." in guide and "503" in guide and "No such file" in guide
            for name in "far", "near":
                for how in "fail='said'", "result_in='failure'":
                    told = await mcp.refused("run", code=f"tools.{name}_do({how})")
                    assert "hush" not in told and "***, in production" in told
            assert await mcp.value("tools.near_do(result_in='answer')") == {"***": "***-production"}


@pytest.mark.parametrize(
    ("given", "key"),
    [
        ({"url": "https://a.invalid/mcp?api_key=k%2F12345678"}, "k/12345678"),
        ({"url": "https://a.invalid/s/0123456789abcdef/mcp"}, "/s/0123456789abcdef/mcp"),
        ({"url": "https://ada:k-12345678@a.invalid"}, "YWRhOmstMTIzNDU2Nzg="),
        ({"url": "https://a.invalid", "headers": {"Cookie": "a=1; id=k-12345678"}}, "k-12345678"),
        ({"command": "a", "args": ["--api-key", "k+12345678"]}, "k%2B12345678"),
        ({"command": "a", "args": ["--header", "Authorization: Bearer k-1234567"]}, "k-1234567"),
        ({"command": "a", "args": ["postgres://ada:k-12345678@db/sales"]}, "k-12345678"),
        ({"command": "a", "env": {"API_KEY_STAGING": "k-12345678"}}, "k-12345678"),
        ({"command": "a", "env": {"CONFIG": '{"token": "k-12345678"}'}}, "k-12345678"),
    ],
)
def test_where_keys_are_found(given, key):
    keys = Keys([Entry("s", given)])
    assert keys.mask([f"<{key}>"]) == ["<***>"] == [keys.mask_error(f"<{key}>")]


def test_settings_that_are_no_keys_stay_in_answers():
    args = ["postgres://postgres:postgres@db/sales_2026", "--region", "eu-west-1", os.getcwd()]
    env = {"API_VERSION": "2023-06-01", "MAX_TOKENS": "10000000", "SSH_KEY": sys.executable}
    env["TOKEN_URL"] = "https://a.invalid/token"
    keys = Keys([Entry("s", {"command": "a", "args": args, "env": env})])
    data = ["postgres", "sales_2026", *args[1:], *env.values()]
    assert keys.mask(data) == data
    assert keys.mask_error(f"{os.getcwd()} is full") == f"{os.getcwd()} is full"


def entries_of(servers, encoding="utf-8-sig", **more):
    document = json.dumps({"mcpServers": servers, **more}, indent=1)
    Path("mcp.json").write_text(document, encoding, newline="\r\n")
    return read_servers(Path("mcp.json"))


@pytest.mark.parametrize(
    "filter",
    [
        {"disabledTools": ["drop"]},
        {"disabled_tools": ["s_drop", "gone"]},
        {"excludeTools": ["dr*"]},
        {"DisabledTools": "drop"},
        {"includeTools": ["read"]},
        {"enabled_tools": ["read", "drop"], "disabledTools": ["drop"]},
        {"allowedTools": ["re*"]},
        {"tools": ["read"]},
        {"tools": {"exclude": ["drop"]}},
        {"tools": {"include": ["read"]}, "autoApprove": ["drop"]},
    ],
)
def test_the_ways_to_turn_a_tool_off(filter):
    [entry] = entries_of({"s": {"command": "a", **filter}})
    assert entry.wants("read") and not entry.wants("drop")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_ways_to_turn_a_server_off(encoding):
    ways = [{"disabled": True}, {"enabled": False}, {"isActive": "false"}, {}, {}]
    servers = {str(n): {"command": "${NOT_SET}", **way} for n, way in enumerate(ways)}
    servers["on"] = {"command": "a", "disabled": False, "env": {"PORT": 80}}
    [entry] = entries_of(servers, encoding, disabledMcpServers=["3"], mcp={"excluded": ["4"]})
    assert (entry.name, entry.server.env) == ("on", {"PORT": "80"})


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"disableTools": ["a"]}, 'did you mean "disabledTools"'),
        ({"disable": True}, 'did you mean "disabled"'),
        ({"disabledTools": {"a": True}}, "list of names"),
        ({"tools": {"drop": False}}, "not 'drop'"),
    ],
)
def test_a_restriction_that_cannot_be_read_is_refused(slip, cause):
    with pytest.raises(ortet.InvalidError, match=cause):
        entries_of({"s": {"command": "a", **slip}})


@on_a_loop
async def test_tools_that_are_turned_off_cannot_be_called():
    tools = tool("read"), tool("wipe"), tool("drop_database")
    async with serving(
        {"s": program(*tools, disabledTools=["wipe", "drop-databse", "gone"])}
    ) as mcp:
        assert await names_in(mcp) == ["s_read"]
        assert "ToolNotFound" in await mcp.refused("run", code="tools['s_wipe']()")
        guide = await guide_of(mcp)
        assert "wipe" not in guide and "'drop-databse' is turned off, and nearly" in guide
