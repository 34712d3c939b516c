"""MCP over streamable HTTP, with the SDK's client. test_mcp.py has the tools themselves."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path

import httpx2
import mcp_types
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from serving import KEY, OTHER_KEY, serve, until
from support import ENDLESS, PATIENCE
from test_mcp import Session, both_eras, on_a_loop, with_shop


@pytest.fixture(scope="module")
def served():
    with serve("--timeout=1h") as each:
        yield each


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.asynccontextmanager
async def connect(served, key=KEY, **how):
    headers = {"Authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False) as http,
        Client(streamable_http_client(f"{served.url}/mcp", http_client=http), **how) as client,
    ):
        yield Session(client)


def replace(served, pids):
    count = len(served.workers())
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    until(lambda: len({*served.workers()} - {*pids}) == count)


@both_eras
@on_a_loop
async def test_sandboxes_keep_their_state_between_connections(served, mode):
    async with connect(served, mode=mode) as mcp:
        assert "Python" in (await mcp.client.list_tools()).tools[0].description
        boxes = [await mcp.new(f"x = {n}") for n in range(4)]
        await mcp.ok("write_file", sandbox=boxes[0], path="a", content="é")
    async with connect(served, mode=mode) as mcp:
        assert [await mcp.value("x", box) for box in boxes] == [0, 1, 2, 3]
        branch = (await mcp.ok("fork", sandbox=boxes[0]))["sandbox"]
        assert (await mcp.ok("read_file", sandbox=branch, path="a"))["content"] == "é"
        assert (await mcp.ok("list_files", sandbox=branch))["paths"] == ["a"]
        assert "No such file" in await mcp.refused("read_file", sandbox=branch, path="b")
        found = await mcp.ok("check", code="const n: number = 'one'")
        assert [each["line"] for each in found["diagnostics"]] == [1]


@both_eras
@on_a_loop
async def test_progress_brings_output_while_the_run_goes_on_and_it_can_be_cancelled(served, mode):
    seen = asyncio.Queue()

    async def note(progress, total, message):
        seen.put_nowait((progress, message))

    async with connect(served, mode=mode) as mcp:
        box = await mcp.new("import time; x = 1")
        arguments = {"code": "print('early'); time.sleep(3000)", "sandbox": box}
        call = asyncio.create_task(mcp.client.call_tool("run", arguments, progress_callback=note))
        told = [await asyncio.wait_for(seen.get(), PATIENCE) for _ in range(3)]
        while told[-2][1] is None:  # until a notification has followed the output, in silence
            told.append(await asyncio.wait_for(seen.get(), PATIENCE))
        assert [message for _, message in told if message] == ["early\n"]
        assert all(a[0] < b[0] for a, b in zip(told, told[1:], strict=False))
        call.cancel()
        assert await asyncio.wait_for(mcp.value("x", box), PATIENCE) == 1


@on_a_loop
async def test_keys_are_kept_apart():
    with serve("--max-sandboxes=2") as shared:
        async with connect(shared) as mine, connect(shared, OTHER_KEY) as theirs:
            box = await mine.new("secret = 1")
            await mine.ok("save", sandbox=box, name="work")
            for tool in "fork", "list_files", "close":
                assert "no sandbox" in await theirs.refused(tool, sandbox=box)
            assert "saved are: none" in await theirs.refused("load", name="work")
            await mine.ok("fork", sandbox=box)
            assert "cap of 2" in await mine.refused("fork", sandbox=box)
            assert await theirs.value("1") == 1
            assert shared.metric("ortet_sandboxes") == 3


@on_a_loop
async def test_a_killed_worker_loses_its_sandboxes_but_none_that_was_saved():
    with serve("--timeout=1h") as mortal:
        async with connect(mortal) as mcp:
            boxes = [await mcp.new("x = 7") for _ in range(2)]
            for number, box in enumerate(boxes):
                await mcp.ok("save", sandbox=box, name=f"box {number}")
            runs = [
                asyncio.create_task(mcp.refused("run", code=ENDLESS["python"], sandbox=box))
                for box in boxes
            ]
            await asyncio.to_thread(until, lambda: mortal.metric("ortet_queue") == 2)
            replace(mortal, mortal.workers()[:1])
            [failed], [going] = await asyncio.wait(runs, return_when=asyncio.FIRST_COMPLETED)
            assert "worker process" in failed.result()
            going.cancel()
            assert await mcp.value("x", boxes[runs.index(going)]) == 7
            assert "was lost" in await mcp.refused("fork", sandbox=boxes[runs.index(failed)])
            assert mortal.metric("ortet_sandboxes") == 1
            for number in range(2):
                loaded = await mcp.ok("load", name=f"box {number}")
                assert await mcp.value("x", loaded["sandbox"]) == 7


@on_a_loop
async def test_replicas_share_what_is_saved_and_only_one_takes_a_name():
    with serve("--store=store", workers=1) as one, serve("--store=store", workers=1) as two:
        async with connect(one) as a, connect(two) as b:
            boxes = [await mcp.new(f"x = {n}") for n, mcp in enumerate((a, b))]
            saves = (
                mcp.client.call_tool("save", {"sandbox": box, "name": "work"})
                for mcp, box in zip((a, b), boxes, strict=True)
            )
            failures = [each.is_error for each in await asyncio.gather(*saves)]
            assert sorted(failures) == [False, True]
            for mcp in a, b:
                loaded = await mcp.ok("load", name="work")
                assert await mcp.value("x", loaded["sandbox"]) == failures.index(False)


@on_a_loop
async def test_tools_approvals_and_new_tools_reach_every_worker():
    questions = []

    async def agree(context, params):
        questions.append(params.message)
        return mcp_types.ElicitResult(action="accept", content={})

    refund = "tools.shop_refund('o-1', 120)"
    with serve(*with_shop({"shop_refund": {"approve": True}, "shop_o*": {}})) as shop:
        for mode in "2026-07-28", "legacy":
            async with connect(shop, mode=mode, elicitation_callback=agree) as mcp:
                assert await mcp.value(refund) == "refunded"
        assert len(questions) == 2
        _, answer = shop.request("POST", "/run_code", {"code": refund, "language": "python"})
        assert "ToolDenied" in answer["run_result"]["stderr"]
        assert Path("ledger").read_text() == "o-1 120\n" * 2

        async with connect(shop) as mcp:
            boxes = [await mcp.new("") for _ in range(2)]
            assert "no customer bob" in await mcp.refused("run", code="tools.shop_orders('bob')")
            await mcp.ok("run", code="tools.shop_open_outlet()")
            while "outlet_orders" not in (await mcp.client.list_tools()).tools[0].description:
                await asyncio.sleep(0.05)
            for box in boxes:
                assert await mcp.value("tools.shop_outlet_orders('ada')['o-1']", box) == 120


@on_a_loop
async def test_neither_another_worker_nor_a_new_one_renews_a_budget():
    refund = "tools.shop_refund('o-1', 120)"
    with serve(*with_shop({"shop_refund": {"max_calls": 3}})) as shop:
        async with connect(shop) as mcp, connect(shop, OTHER_KEY) as other:
            assert [await mcp.value(refund) for _ in range(2)] == ["refunded"] * 2
            replace(shop, shop.workers())
            results = [await mcp.client.call_tool("run", {"code": refund}) for _ in range(4)]
            assert [each.is_error for each in results] == [False, True, True, True]
            assert await other.value(refund) == "refunded"
        assert shop.metric("ortet_tool_calls_total") == 4


@both_eras
@on_a_loop
async def test_a_stream_of_notifications_does_not_hold_up_the_drain(mode):
    with serve("--drain=1h", workers=1) as ending:
        async with contextlib.AsyncExitStack() as stack:
            mcp = await stack.enter_async_context(connect(ending, mode=mode))
            if mode != "legacy":
                await stack.enter_async_context(mcp.client.listen(tools_list_changed=True))
            assert await mcp.value("1") == 1
            await asyncio.to_thread(until, lambda: ending.metric("ortet_queue") == 0)
            assert await asyncio.to_thread(ending.stop) == 0
        assert [each for each in ending.events() if each["level"] != "info"] == []
