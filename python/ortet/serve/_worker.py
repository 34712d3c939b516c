"""A worker process. It answers calls on the socket whose descriptor is its first argument."""

import asyncio
import contextlib
import os
import signal
import socket
import sys

import uvloop

from ._host import is_draining
from ._link import Link

_SIGNAL_SECONDS = 0.5


async def _obey_sigterm(link: Link) -> None:
    """A service manager may signal all of a service's processes. The drain then needs this one."""
    signalled = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signalled.set)
    await signalled.wait()
    await asyncio.sleep(_SIGNAL_SECONDS)
    with contextlib.suppress(Exception):
        if await link.call(is_draining):
            return
    link.close()


async def _work(descriptor: int) -> None:
    link = Link()
    link.context = link
    loop = asyncio.get_running_loop()
    await loop.connect_accepted_socket(lambda: link, socket.socket(fileno=descriptor))
    watch = asyncio.create_task(_obey_sigterm(link))
    await link.closed.wait()
    watch.cancel()
    os._exit(0)  # Nobody is left to tell, so no run is worth waiting for.


def main() -> None:
    uvloop.run(_work(int(sys.argv[1])))
