"""Calls between the front process and a worker, with both ends in this process."""

import asyncio
import contextlib
import itertools
import socket
import types

import ortet
import pytest
from ortet.serve._errors import WorkerLost
from ortet.serve._link import Link
from test_mcp import on_a_loop


@contextlib.asynccontextmanager
async def linked():
    far = types.SimpleNamespace(made=0, ended=asyncio.Event())
    links = Link(), Link(far)
    for link, end in zip(links, socket.socketpair(), strict=True):
        await asyncio.get_running_loop().connect_accepted_socket(lambda link=link: link, end)
    with contextlib.closing(links[0]), contextlib.closing(links[1]):
        yield links


async def echo(far, value):
    if isinstance(value, Exception):
        raise value
    return value


async def count(far):
    try:
        for far.made in itertools.count(1):
            yield far.made
    finally:
        far.ended.set()


async def wait_for_ever(far):
    try:
        await asyncio.Future()
    finally:
        far.ended.set()


@on_a_loop
async def test_values_of_any_size_and_errors_come_back():
    values = [b"x" * size for size in (0, 20 << 20, 1, 70_000)]
    async with linked() as (near, _):
        assert await asyncio.gather(*(near.call(echo, each) for each in values)) == values
        with pytest.raises(ortet.LimitError, match="^full$"):
            await near.call(echo, ortet.LimitError("full"))
        with pytest.raises(RuntimeError, match="(?s)in echo.*KeyError"):
            await near.call(echo, KeyError())


@on_a_loop
async def test_a_stream_waits_for_its_consumer_and_ends_with_it():
    async with linked() as (near, far):
        async with near.stream(count) as items:
            assert [await anext(items) for _ in range(100)] == [*range(1, 101)]
            for _ in range(10):
                await near.call(echo, None)
            assert 100 < far.context.made <= 116
        await far.context.ended.wait()


@on_a_loop
async def test_cancelling_reaches_the_function():
    async with linked() as (near, far):
        call = asyncio.create_task(near.call(wait_for_ever))
        await asyncio.sleep(0)
        call.cancel()
        await far.context.ended.wait()
        assert near.load == 0


@on_a_loop
async def test_the_end_of_the_link_fails_calls_and_streams():
    async with linked() as (near, far), near.stream(count) as items:
        call = asyncio.create_task(near.call(wait_for_ever))
        await anext(items)
        far.close()
        for failing in call, near.call(echo, 1):
            with pytest.raises(WorkerLost):
                await failing
        with pytest.raises(WorkerLost):
            [each async for each in items]
