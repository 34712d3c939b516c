"""Deep Agents' own loop with a scripted model, and the backend's protocol."""

import asyncio
import base64
import re
import weakref

import ortet
import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.runtime import RunControl
from ortet.adapters.deepagents import OrtetBackend


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*calls):
    listed = [{"name": name, "args": args, "id": f"{name}-{id(args)}"} for name, args in calls]
    return AIMessage("", tool_calls=listed)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_loop(is_async):
    path = "/home/user/app/main.py"
    turns = [
        calling(("write_file", {"file_path": path, "content": "print(6 * 9)\n"})),
        calling(("edit_file", {"file_path": path, "old_string": "9", "new_string": "7"})),
        calling(
            ("execute", {"command": "python3 app/main.py | tee out; exit 3"}),
            ("read_file", {"file_path": path}),
            ("grep", {"pattern": "6 * 7"}),
            ("glob", {"pattern": "*.py"}),
            ("ls", {"path": "/home/user/app"}),
        ),
        AIMessage("Done."),
    ]
    backend = OrtetBackend()
    agent = create_deep_agent(Scripted(messages=iter(turns)), backend=backend)
    task = {"messages": [{"role": "user", "content": "Go."}]}
    messages = (asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task))["messages"]
    said = {each.name: each.text for each in messages if isinstance(each, ToolMessage)}
    assert "42" in said["execute"] and "3" in said["execute"]
    assert "print(6 * 7)" in said["read_file"]
    assert path in said["grep"] and path in said["glob"] and path in said["ls"]
    assert (messages[-1].text, backend.sandbox.files.read("out")) == ("Done.", b"42\n")


@pytest.fixture
def backend():
    files = {"a.py": "one\ntwo\none\n", "src/b.py": "one", ".hidden/c.txt": "", "p.png": b"\0one"}
    with ortet.Sandbox(files=files, limits=ortet.Limits(disk=1 << 20)) as box:
        box.python("import os; os.symlink('..', 'src/up'); os.symlink('no', 'src/dead')").check()
        yield OrtetBackend(box, max_output_length=1000)


def paths(entries):
    return [entry["path"].removeprefix("/home/user/") for entry in entries]


def test_searching(backend):
    assert paths(backend.ls("/home/user").entries) == [".hidden/", "a.py", "p.png", "src/"]
    assert paths(backend.glob("*.py").matches) == ["a.py", "src/b.py"]
    assert paths(backend.glob("*.py", "/").matches) == ["a.py", "src/b.py"]
    assert paths(backend.glob("/*.py").matches) == ["a.py"]
    assert paths(backend.grep("one").matches) == ["a.py", "a.py", "src/b.py"]
    assert paths(backend.grep("one", glob="src/**").matches) == ["src/b.py"]
    assert backend.grep("two", "a.py").matches == [
        {"path": "/home/user/a.py", "line": 2, "text": "two"}
    ]
    assert [backend.grep("one", max_count=most).truncated for most in (2, 3)] == [True, False]
    assert backend.glob("../*").error and backend.ls("/no").error and backend.grep("x", "/no").error


def test_reading_and_changing(backend):
    page = backend.read("a.py", offset=1, limit=1)
    assert (page.file_data["content"], page.next_offset, page.total_lines) == ("two\n", 2, 3)
    assert base64.b64decode(backend.read("p.png").file_data["content"]) == b"\0one"
    assert "2 times" in backend.edit("a.py", "one", "1").error
    assert backend.edit("a.py", "one", "1", replace_all=True).occurrences == 2

    backend.upload_files([("saved", b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\n")])
    assert backend.read("saved").file_data["content"] == "a\nb\n\ufffd\n"
    assert backend.edit("saved", "a\nb", "c\nd").occurrences == 1
    got = backend.download_files(["saved", "absent", "src", "a.py/x"])
    assert got[0].content == b"\xef\xbb\xbfc\r\nd\r\n\xe9\r\n"
    assert [each.error for each in got[:3]] == [None, "file_not_found", "is_directory"]

    assert "disk limit" in backend.write("big", "x" * (2 << 20)).error
    assert backend.delete("src").error is None and backend.read("src/b.py").error
    assert backend.delete("src").error and backend.delete("/home").error


def test_commands(backend):
    assert backend.execute("cd /tmp; x=1; echo out; echo err >&2").output == "out\nerr\n"
    assert backend.execute("echo $PWD$x").output == "/home/user\n"
    assert backend.execute("echo 'unclosed").exit_code == 2
    long = backend.execute("seq 9999")
    assert long.truncated and long.output.endswith("9999\n") and len(long.output) < 1100
    late = backend.execute("echo so far; sleep 600", timeout=3)
    assert late.exit_code == 124 and late.output.startswith("so far\n")


def note(name):
    return calling(("write_file", {"file_path": f"/home/user/{name}", "content": name}))


def delegation():
    return calling(("task", {"description": "Help.", "subagent_type": "general-purpose"}))


def converse(backend, *turns, history=(), is_async=False, **options):
    """The names in the working directory after these turns, and the messages."""
    turns = [*turns, calling(("ls", {"path": "/home/user"})), AIMessage("Done.")]
    agent = create_deep_agent(Scripted(messages=iter(turns)), backend=backend)
    task = {"messages": [*history, {"role": "user", "content": "Go."}]}
    state = (
        asyncio.run(agent.ainvoke(task, **options)) if is_async else agent.invoke(task, **options)
    )
    return re.findall(r"/home/user/(\w+)", state["messages"][-2].text), state["messages"]


@pytest.mark.parametrize("is_async", [False, True])
def test_each_thread_has_its_own_sandbox(is_async):
    def names(thread, *turns):
        config = {"configurable": {"thread_id": thread}}
        return converse(backend, *turns, is_async=is_async, config=config)[0]

    backend = OrtetBackend(max_conversations=2)
    backend.upload_files([("common", b"")])
    assert names("ann", note("a")) == ["a", "common"]
    with pytest.raises(ortet.InvalidError, match="thread_id"):
        backend.upload_files([("for_bob", b"")])
    backend.thread(2).upload_files([("b", b"")])
    assert names(2, delegation(), note("c"), AIMessage("Helped.")) == ["b", "c", "common"]
    assert names("ann") == ["a", "common"]
    with pytest.raises(ortet.InvalidError, match="thread_id"):
        backend.download_files(["a"])

    dropped = weakref.ref(backend.thread(2).sandbox)
    backend.thread("ann").sandbox.close()
    assert names("ann") == names("eve") == ["common"] and dropped() is None


def test_with_no_thread_a_conversation_is_known_by_its_messages():
    backend = OrtetBackend()
    names, history = converse(backend, delegation(), note("a"), AIMessage("Helped."))
    assert names == ["a"]
    assert converse(backend, note("b"), history=history)[0] == ["a", "b"]
    assert converse(backend, history=history)[0] == ["a"]
    assert converse(backend, control=(control := RunControl()))[0] == []
    with pytest.raises(ortet.InvalidError, match="RunControl"):
        converse(backend, control=control)
