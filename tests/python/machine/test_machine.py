"""What a program finds of the machine: /proc, the temporary folders, and its input's size."""

import re
import uuid

import ortet
import pytest

MIB = 1 << 20
FIELDS = """
def fields(path):
    return {k: v.split() for k, _, v in (line.partition(':') for line in open(path))}
"""


def value_of(box, code, **options):
    return box.python(code, **options).check().value


def test_meminfo_follows_the_limit_and_what_is_taken(open_box):
    box = open_box(limits=ortet.Limits(memory=200 * MIB, timeout=60))
    code = "a = fields('/proc/meminfo'); x = bytes(50 << 20); a, fields('/proc/meminfo')"
    before, after = value_of(box, FIELDS + code)
    assert before["MemTotal"] == after["MemTotal"] == [str(200 * 1024), "kB"]
    assert int(before["MemAvailable"][0]) - int(after["MemAvailable"][0]) > 40 * 1024


def test_self_is_the_reader(box):
    code = """
import os, subprocess, sys
child = 'import os; print(os.getpid(), os.readlink("/proc/self"), open("/proc/self/stat").read())'
own = fields('/proc/self/status')
os.getpid(), own, subprocess.check_output([sys.executable, '-c', child], text=True).split()"""
    pid, status, child = value_of(box, FIELDS + code)
    assert (status["Pid"], status["Name"], status["State"][0]) == ([str(pid)], ["python3"], "R")
    assert int(status["VmRSS"][0]) > 1024
    assert child[0] == child[1] == child[2] != str(pid)
    assert child[3:6] == ["(python3)", "R", str(pid)]
    assert len(child[2:]) == 52


def test_a_process_is_listed_while_it_lives(box):
    code = """
import os, subprocess, sys
child = subprocess.Popen([sys.executable, '-c', 'input()'], stdin=subprocess.PIPE, env={'A': 'b'})
seen = [open(f'/proc/{child.pid}/{name}').read() for name in ('cmdline', 'environ')]
seen.append(str(child.pid) in os.listdir('/proc'))
child.communicate(b'\\n')
seen + [os.path.exists(f'/proc/{child.pid}')]"""
    assert value_of(box, code) == ["/usr/bin/python3\0-c\0input()\0", "A=b\0", True, False]


def test_descriptors_are_listed(box):
    code = """
import os
before = os.listdir('/proc/self/fd')
with open('x', 'w') as file:
    during = str(file.fileno()) in os.listdir('/proc/self/fd')
before, during, os.listdir('/proc/self/fd')"""
    assert value_of(box, code) == [["0", "1", "2"], True, ["0", "1", "2"]]


def test_the_files_of_the_machine(open_box, tmp_path):
    box = open_box(mounts=[ortet.Mount(tmp_path, "/my data")])
    names = "cpuinfo version uptime loadavg mounts stat sys/kernel/random/uuid".split()
    texts = value_of(box, f"{{name: open('/proc/' + name).read() for name in {names}}}")
    assert texts["cpuinfo"].count("processor\t:") == 1
    assert texts["version"].startswith("Linux version ")
    assert len([*map(float, texts["uptime"].split())]) == 2
    assert texts["loadavg"].split()[3] == "1/1"
    assert "ortet /my\\040data ortet ro 0 0\n" in texts["mounts"]
    assert "\nbtime " in texts["stat"]
    assert uuid.UUID(texts["sys/kernel/random/uuid"].strip()).version == 4


@pytest.mark.parametrize("code", ["open('/proc/uptime', 'w')", "os.mkdir('/proc/self/x')"])
def test_proc_cannot_be_changed(box, code):
    assert "Read-only file system" in box.python(f"import os; {code}").error.message


def test_proc_is_empty_between_runs_but_an_open_file_lasts(box, runtime):
    box.python("file = open('/proc/version')").check()
    assert box.files.list("/proc") == []
    saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with saved.fork() as again:
        assert value_of(again, "file.read(5), open('/proc/self/comm').read()") == [
            "Linux",
            "python3\n",
        ]


def test_each_opening_keeps_its_own_text(box):
    code = """
import os
path = '/proc/sys/kernel/random/uuid'
listed, first = os.stat(path), open(path)
os.path.samestat(listed, os.fstat(first.fileno())), open(path).read() != first.read()"""
    assert value_of(box, code) == [True, True]


def test_proc_can_be_read_when_the_disk_is_full(open_box):
    box = open_box(limits=ortet.Limits(disk=MIB, timeout=60))
    code = """
import contextlib
with contextlib.suppress(OSError), open('x', 'wb', 0) as file:
    while True: file.write(bytes(100))
open('/proc/self/comm').read()"""
    assert value_of(box, code) == "python3\n"


def test_what_proc_showed_is_replayed(runtime, tmp_path):
    names = "meminfo stat uptime self/stat self/status sys/kernel/random/uuid".split()
    with ortet.Sandbox(runtime=runtime, record=tmp_path / "journal") as box:
        shown = value_of(box, f"sum(range(10**6)); [open('/proc/' + n).read() for n in {names}]")
    assert [result.value for result in ortet.replay(tmp_path / "journal", runtime=runtime)] == [
        shown
    ]


@pytest.mark.parametrize("folder", ["/var/tmp", "/dev/shm"])
def test_temporary_folders(box, folder):
    code = f"import os, tempfile; os.remove(tempfile.mkstemp(dir={folder!r})[1])"
    assert value_of(box, f"{code}; os.stat({folder!r}).st_mode") == 0o41777


@pytest.mark.parametrize("folder", ["/proc/self/fd", "/dev/fd"])
def test_a_descriptor_has_a_path_with_no_shell_and_a_full_disk(open_box, folder):
    code = f"""
import contextlib, os
fd = os.open("a", os.O_WRONLY | os.O_CREAT); os.write(fd, b"one")
with contextlib.suppress(OSError):
    for name in range(9999): os.mkdir(str(name))
name < 9998, open(f"{folder}/{{fd}}").read()
"""
    assert value_of(open_box(limits=ortet.Limits(disk=64 << 10)), code) == [True, "one"]


def test_the_size_of_standard_input_is_what_is_left_of_it(box):
    code = "import os; os.read(0, 2), os.read(0, os.fstat(0).st_size), os.fstat(0).st_size"
    assert value_of(box, code, stdin="3\n1 2 3\n") == [b"3\n", b"1 2 3\n", 0]


@pytest.mark.full
def test_the_description_tells_how_to_keep_a_server(box):
    way = re.search(r"`server (.*?)`", box.describe())[1]
    box.shell(f"echo hello >page; python3 -m http.server 8000 {way}").check()
    assert box.shell("curl -s localhost:8000/page").stdout == "hello\n"
    assert "no network beyond localhost" in box.describe()


def test_threads_and_tasks_are_numbered_from_one(box):
    code = """
import asyncio, threading
threading.Thread().name, asyncio.current_task().get_name(), await asyncio.sleep(0)
"""
    assert value_of(box, code) == ["Thread-1", "Task-1", None]


def test_addresses_are_unsigned(box):
    assert value_of(box, "import socket; socket.INADDR_BROADCAST") == 2**32 - 1
