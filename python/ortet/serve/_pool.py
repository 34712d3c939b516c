"""The worker processes, as the front process sees them. One that ends is replaced."""

import asyncio
import collections
import contextlib
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .. import Error, Store
from .._grants.policy import has_budgets
from ..mcp import _host as shared
from ..mcp._toolbox import Toolbox
from . import _host
from ._errors import Refusal, WorkerLost
from ._link import Link
from ._log import log
from ._tenants import Tenant

_PING_SECONDS = 5
_HUNG_SECONDS = 60  # A worker's loop only passes work on, so it is never busy for this long.
_WAIT_SECONDS = 30  # for a replacement
_RETRY_SECONDS = 1

# With our own path, and not the working folder, where any file could pass for a module.
_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; import ortet.serve._worker as w; w.main()"


class Worker(Link):
    """One process. Its replacement is another object."""

    pid: int

    @property
    def is_alive(self) -> bool:
        return not self.closed.is_set()


class Pool:
    def __init__(
        self,
        count: int,
        options: dict[str, Any],
        store: Store | None,
        toolbox: Toolbox,
        draining: asyncio.Event,
    ) -> None:
        self.count = count
        self.draining = draining
        self.on_lost: list[Callable[[Worker], None]] = []
        self.losses = 0
        self.tool_calls: dict[str, collections.Counter[str]] = {}  # by tenant, and then by tool
        self._options = options
        self._store = store
        self._toolbox = toolbox
        self._has_budgets = has_budgets(options["policy"] or {})
        self._slots: list[Worker | None] = [None] * count
        self._turn = 0
        self._filled = asyncio.Event()
        self._keepers: list[asyncio.Task[None]] = []
        toolbox.on_change.append(self._regrant)

    @property
    def live(self) -> list[Worker]:
        return [worker for worker in self._slots if worker and worker.is_alive]

    async def start(self) -> None:
        first = [asyncio.get_running_loop().create_future() for _ in self._slots]
        self._keepers = [asyncio.create_task(self._keep(*each)) for each in enumerate(first)]
        for outcome in await asyncio.gather(*first):
            if outcome:
                raise Error(f"a worker did not start: {outcome}")

    async def stop(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    def _least_busy(self, tenant: Tenant) -> Worker | None:
        if self._has_budgets:  # A budget is exact within one process, so each key keeps to one.
            worker = self._slots[tenant.number % self.count]
            return worker if worker and worker.is_alive else None
        if not (live := self.live):
            return None
        self._turn = (self._turn + 1) % len(live)
        return min(live[self._turn :] + live[: self._turn], key=lambda worker: worker.load)

    async def choose(self, tenant: Tenant) -> Worker:
        """The worker for a new sandbox."""
        while not (worker := self._least_busy(tenant)):
            self._filled.clear()
            try:
                await asyncio.wait_for(self._filled.wait(), _WAIT_SECONDS)
            except asyncio.TimeoutError:
                raise Refusal(503, "no worker is running; the server's log says why") from None
        return worker

    async def call_tool(self, tenant: str, name: str, arguments: dict[str, Any]) -> Any:
        """Counted here, so that a worker's replacement begins with the budgets that were left."""
        self.tool_calls.setdefault(tenant, collections.Counter())[name] += 1
        try:
            return await self._toolbox.call(name, arguments)
        except (TypeError, ValueError) as error:  # Arguments that JSON cannot hold are no fault.
            raise shared.ToolError(str(error)) from None

    async def _regrant(self) -> None:
        for worker in self.live:
            worker.notify(shared.grant, self._toolbox.listings)

    async def _keep(self, slot: int, first: asyncio.Future[Exception | None]) -> None:
        while True:
            try:
                await self._live_once(slot, first)
            except Exception as error:
                if not first.done():
                    return first.set_result(error)
                log("worker did not start", level="error", error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)

    async def _live_once(self, slot: int, first: asyncio.Future[Exception | None]) -> None:
        loop = asyncio.get_running_loop()
        worker = Worker(self)
        ours, theirs = socket.socketpair()
        with theirs:
            await loop.connect_accepted_socket(lambda: worker, ours)
            try:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *sys.path),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the front process, which drains.
                )
            except BaseException:
                worker.close()
                raise
        worker.pid = process.pid
        try:
            spent = self.tool_calls if self._has_budgets else {}
            await worker.call(_host.begin, self._options, self._store, spent)
            worker.notify(shared.grant, self._toolbox.listings)
            self._slots[slot] = worker
            self._filled.set()
            log("worker started", pid=worker.pid)
            if not first.done():
                first.set_result(None)
            await self._watch(worker)
        finally:
            worker.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        self.losses += 1
        log("worker lost", level="error", pid=worker.pid, status=process.returncode)

    async def _watch(self, worker: Worker) -> None:
        """Returns when the worker has ended or hangs, and its sandboxes are written off."""
        while worker.is_alive:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(worker.closed.wait(), _PING_SECONDS)
            try:
                await asyncio.wait_for(worker.call(_host.ping), _HUNG_SECONDS)
            except (WorkerLost, asyncio.TimeoutError):
                worker.close()
                await worker.closed.wait()
        for forget in self.on_lost:
            forget(worker)
