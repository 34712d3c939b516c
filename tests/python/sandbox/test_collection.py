"""What a sandbox is given lives as long as anything can use it, and no longer, even in a cycle."""

import asyncio
import gc
import weakref

import ortet
import pytest
from support import runtime_for
from wasm_support import PATIENT, ask, store_guest, wat


class Host:
    """A file source, a store and a tool."""

    def stat(self, path):
        return ortet.FileInfo(4, is_dir=not path)

    def list(self, path):
        return ["a"]

    def read(self, path, offset, size):
        return b"file"[offset:]

    def get(self, key):
        return b"value"

    def put(self, key, data):
        pass

    def fail(self):
        self.error = KeyError()  # Its traceback leads to the run.
        raise self.error


def mounts(host):
    return [ortet.Mount(host, "/m")]


def after_a_failed_tool(host):
    box = ortet.Sandbox(tools=[host.fail], store=host)
    assert box.js("await tools.fail()", inputs={"x": [1]}).error.type == "KeyError"


def with_import(host):
    return wat('(import "env" "f" (func))').start(imports={"env": {"f": host.fail}})


def start(**options):
    return store_guest().start(PATIENT, **options)


HOLDERS = {
    "source": lambda host: ortet.Sandbox(mounts=mounts(host)),
    "files": lambda host: ortet.Sandbox(mounts=mounts(host)).files,
    "snapshot": lambda host: ortet.Sandbox(mounts=mounts(host), store=host).snapshot(),
    "fork": lambda host: ortet.Sandbox(store=host).fork(mounts=mounts(host)).fork(),
    "store": lambda host: ortet.CallbackStore(host.get),
    "grant": lambda host: ortet.Sandbox(store=ortet.CallbackStore(host.get).grant("")),
    "tool": lambda host: ortet.Sandbox(tools=[host.fail], steps=[host.get], approve=host.get),
    "run": after_a_failed_tool,
    "import": with_import,
    "instance": lambda host: start(store=host, mounts=mounts(host), on_output=host.put),
    "instance's snapshot": lambda host: start(store=host).snapshot(),
}


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_a_host_that_refers_to_what_it_serves_is_collected(make):
    host = Host()
    host.served = make(host)
    gone = weakref.ref(host)
    del host
    gc.collect()
    assert gone() is None


def test_forks_keep_what_they_inherit_and_let_go_of_what_they_replace():
    code = "[require('fs').readFileSync('/m/a', 'utf8'), (await store.get('k')).length]"
    source, store = Host(), Host()
    alive = weakref.WeakSet([source, store])
    granted = ortet.CallbackStore(store.get).grant("")
    box = ortet.Sandbox(mounts=mounts(source), store=granted).snapshot().fork()
    instance = start(store=granted, mounts=mounts(source)).fork()
    del source, store, granted
    for left, options in (2, {}), (1, {"mounts": mounts(Host())}), (0, {"store": Host()}):
        box, instance = box.fork(**options), instance.fork(**options)
        gc.collect()
        assert len(alive) == left
        assert box.js(code).check().value == ["file", 5]
        assert (instance.files.read("/m/a"), ask(instance, "get", "k")) == (b"file", b"value")


def test_a_finalizer_in_a_cycle_can_still_use_its_store():
    class Saver(Host):
        def __del__(self):
            seen.append(self.store.get("k"))

    seen, saver = [], Saver()
    saver.store = ortet.CallbackStore(saver.get)
    del saver
    gc.collect()
    assert seen == [b"value"]


def test_a_lost_run_ends_before_its_source_is_taken_apart():
    class Source(Host):
        def read(self, path, offset, size):
            self.seen.append(path)
            return super().read(path, offset, size)

    code = "import time\ntry: time.sleep(3600)\nfinally: open('/m/a').read()"
    source = Source()
    source.seen = seen = []
    box = ortet.Sandbox(mounts=mounts(source), runtime=runtime_for("python"))
    source.run = box._request(code, "python", 7200)[0].__enter__()
    while not source.run.step(1):
        pass
    del source, box
    gc.collect()
    assert "a" in seen


def test_arun_leaves_no_cycle_that_keeps_its_sandbox():
    runtime = ortet.Runtime()
    tools = [ortet.Tool(lambda: 1, "one", inline=True)]

    async def main():
        return await ortet.Sandbox(tools=tools, runtime=runtime).arun("await tools.one()", "js")

    gc.disable()
    try:
        assert asyncio.run(main()).value == 1
        assert ortet.live_sandboxes(runtime) == 0
    finally:
        gc.enable()
