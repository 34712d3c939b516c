"""How a run waits for its transfers."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ortet
import pytest
from http_mock import response
from support import PATIENCE, Background


@pytest.mark.parametrize("client", ["httpx-async", "fetch"], indirect=True)
def test_requests_overlap_up_to_a_limit(client, open_box, mock):
    together = threading.Barrier(32, timeout=PATIENCE)

    def once_all_are_here(request):
        together.wait()
        return response(request.target.encode())

    mock.routes["/"] = once_all_are_here
    code = {
        "python": "await asyncio.gather(*(send_async('GET', url, None) for url in urls))",
        "js": "await Promise.all(urls.map((url) => send('GET', url)))",
    }[client.language]
    urls = [f"{mock.url}/?{number}" for number in range(96)]
    result = open_box(mock.url, base=client.base).run(code, client.language, inputs={"urls": urls})
    assert [body for *_, body in result.check().value] == [b"/?%d" % n for n in range(96)]
    assert mock.connections == 32


STALL = {"python": "urllib.request.urlopen({!r})", "js": "await fetch({!r})"}


@pytest.mark.parametrize("reply", [b"", response(b"whole")[:-1]], ids=["silent", "in the body"])
def test_a_stalled_server_can_be_interrupted(open_box, mock, language, reply):
    mock.routes["/"] = reply
    box = open_box(mock.url)
    box.python("import urllib.request").check()
    waiting = Background(box, STALL[language].format(mock.url), language)
    mock.arrivals.get(timeout=PATIENCE)
    box.interrupt()
    assert waiting.result().error.kind == "interrupted"
    mock.hang_ups.get(timeout=PATIENCE)
    assert box.run("6 * 7", language).value == 42


class CountingExecutor(ThreadPoolExecutor):
    steps = 0

    def submit(self, *job):
        self.steps += 1
        return super().submit(*job)


@pytest.mark.parametrize(
    "code", ["await (await fetch(url)).text()", "String((await store.get('key')).length)"]
)
def test_asyncio_sleeps_until_a_slow_server_answers(open_box, mock, code):
    def slowly(request):
        time.sleep(0.5)
        return response(b"1")

    mock.routes = {"/": slowly, "/bucket/key": slowly}
    store = ortet.S3Store(f"{mock.url}/bucket", access_key="id", secret_key="secret")
    box = open_box(mock.url, store=store)
    executor = CountingExecutor()

    async def main():
        asyncio.get_running_loop().set_default_executor(executor)
        await box.arun("fetch, store", "js")
        executor.steps = 0
        return await box.arun(code, "js", inputs={"url": mock.url})

    assert asyncio.run(main()).check().value == "1"
    assert executor.steps < 40  # Looking every 4 ms would take over 100.


def test_runs_that_wait_for_tools_take_no_descriptors(runtime):
    async def main():
        everyone, counts = asyncio.Semaphore(0), []
        go_on = asyncio.Event()

        async def wait():
            everyone.release()
            await go_on.wait()

        with ortet.Sandbox(
            runtime=runtime, tools=[wait], limits=ortet.Limits(timeout=PATIENCE)
        ) as box:
            box.js("1")
            counts.append(len(os.listdir("/proc/self/fd")))
            runs = [
                asyncio.create_task(box.fork().arun("await tools.wait()", "js")) for _ in range(50)
            ]
            for _ in runs:
                await everyone.acquire()
            counts.append(len(os.listdir("/proc/self/fd")))
            go_on.set()
            assert all(result.ok for result in await asyncio.gather(*runs))
        return counts

    before, waiting = asyncio.run(main())
    assert waiting - before < 25
