"""The examples on the pages of the manual that need the extras; see tests/python/manual.py.

ray.md is in test_ray.py, which has a cluster.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from http_mock import Mock, response
from manual import examples_of
from mcp import Client, StdioServerParameters
from test_mcp import SHOP

SALES = "city,units\nOslo,3\n"


def orders(customer: str) -> list[int]:
    return [120, 80]


def put_on_the_path(page, name):
    page.write({f"bin/ortet-{name}": f'#!/bin/sh\nexec "{sys.executable}" -m ortet.{name} "$@"\n'})
    Path(f"bin/ortet-{name}").chmod(0o755)
    page.patch.setenv("PATH", str(Path("bin").resolve()), prepend=os.pathsep)


def value_from(server, code, **env):
    async def ask():
        async with Client(StdioServerParameters(**server, env={**os.environ, **env})) as client:
            return (await client.call_tool("run", {"code": code})).structured_content["value"]

    return asyncio.run(ask())


def test_readme():
    with examples_of("README.md") as page:
        # `make test-packaging` runs the demo, and pip.
        assert "examples/demo.py" in page.dry_make("Ortet", {"pip install .": ":"})
        output = page.python("Ortet", failures=["exception", "timeout"])
        assert output.split() == ["200", "exception", "timeout"]
        assert page.shell("Ortet") == "42\n"
        put_on_the_path(page, "mcp")
        assert value_from(page.json("Ortet")["mcpServers"]["ortet"], "6 * 7") == 42


def test_mcp():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ortet")
    with examples_of("mcp.md") as page:
        put_on_the_path(page, "mcp")
        page.write({"data/sales.csv": SALES})
        server = page.json("The MCP server")["mcpServers"]["ortet"]
        env = {"HOME": os.getcwd(), "XDG_CACHE_HOME": str(cache.parent)}
        assert value_from(server, "open('/data/sales.csv').read()", **env) == SALES

        servers = {"mcpServers": {"shop": {"command": sys.executable, "args": [SHOP]}}}
        page.write({"mcp.json": json.dumps(servers), "policy.json": '{"tools": {"*orders": {}}}'})
        server = {"command": "sh", "args": ["-c", page.text("Other servers as tools", "sh")]}
        assert value_from(server, "tools.shop_orders('ada')['o-1']") == 120


def test_serving():
    with examples_of("serving.md") as page:
        put_on_the_path(page, "serve")
        words = [*page.text("Serving over HTTP", "sh").split(), "--port=0", "--workers=1"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                key, url = (process.stdout.readline().split()[-1] for _ in range(2))
                page.patch.setenv("KEY", key)
                page.patch.setenv("no_proxy", "127.0.0.1")
                here = {"http://127.0.0.1:8080": url}
                answer = json.loads(page.shell("Serving over HTTP", here))
                answer["run_result"]["execution_time"] = 0.0003
                assert answer == page.json("Serving over HTTP")
                entry = json.loads(page.text("MCP", "json", {**here, "KEY": key}))
                Path("mcp.json").write_text(json.dumps(entry))
                client = {"command": "ortet-mcp", "args": ["--servers", "mcp.json"]}
                put_on_the_path(page, "mcp")
                assert value_from(client, "tools.ortet_run(code='6 * 7')['value']") == 42
            finally:
                process.terminate()


def run_smolagents(page):
    import smolagents
    from test_smolagents import Scripted, price

    model = Scripted("final_answer(open('sales.csv').read().split()[1])")
    page.python("smolagents", CodeAgent=smolagents.CodeAgent, search=price, model=model, data=SALES)
    assert page["agent"].memory.steps[-1].action_output == "Oslo,3"


def run_pydantic_ai(page):
    from pydantic_ai import Agent, RunContext
    from test_pydantic_ai import FunctionModel, scripted

    page.python("Pydantic AI", Agent=Agent, RunContext=RunContext, model=FunctionModel(scripted))
    assert asyncio.run(page["agent"].run("cat sales.csv")).output == SALES


def run_deep_agents(page):
    from test_deepagents import AIMessage, Scripted, calling, create_deep_agent

    page.write({"project/a.py": "wrong\n"})
    turns = [calling(("execute", {"command": "echo right > project/a.py"})), AIMessage("Done.")]
    model = Scripted(messages=iter(turns))
    diff = page.python("Deep Agents", create_deep_agent=create_deep_agent, model=model)
    assert "-wrong\n+right\n" in diff


def run_openai_agents(page):
    from test_openai_agents import Agent, code, outputs_of

    page.python("OpenAI Agents SDK", Agent=Agent, orders=orders)
    (answer,) = outputs_of(page["agent"].tools, [code(1, "sum(tools.orders('c1'))")])
    assert answer.output == "200"


def run_inspect_ai(page):
    import test_inspect_ai as tests

    names = {
        name: getattr(tests, name) for name in ("Task", "use_tools", "bash", "python", "generate")
    }
    samples = [tests.Sample("Go.")]
    page.python("Inspect AI", samples=samples, **names)
    call = ("bash", {"command": "{ cat sales.csv; tool orders c1; } > answer.txt"})
    [answer] = tests.scores(tests.evaluate(Path.cwd(), page["task"].sandbox, samples, call))
    assert answer.replace(" ", "") == f"{SALES}[120,80]\n"


def test_frameworks():
    with examples_of("frameworks.md") as page, Mock() as endpoint:
        for each in run_smolagents, run_pydantic_ai, run_deep_agents, run_openai_agents:
            each(page)
        run_inspect_ai(page)

        reply = {"choices": [{"message": {"content": "print(1234 * 5678)"}}]}
        endpoint.routes["/v1/chat/completions"] = response(json.dumps(reply).encode())
        page.patch.setenv("no_proxy", "127.0.0.1")
        scripted = {"llama-server": ":", "http://127.0.0.1:8080": endpoint.url}
        assert "solved 1 of 6" in page.shell("A real model", scripted)
