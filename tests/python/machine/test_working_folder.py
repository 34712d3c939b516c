"""Python's working directory and the paths that start from it, beside Linux's answers."""

import subprocess
import sys

import pytest

SETUP = """
import os, shutil
home = os.getcwd()
os.makedirs("a/b")
os.symlink("a/b", "link")
open("file", "w").close()
def where():
    print(os.getcwd().removeprefix(home), sorted(os.listdir()))
def attempt(call, *args):
    try:
        call(*args)
    except OSError as error:
        print(error.strerror)
"""
PROGRAMS = {
    "dots and slashes": "for path in 'a/b', '..', './b//', '../../a/.': os.chdir(path); where()",
    "a link": "os.chdir('link'); where(); os.chdir('..'); where()",
    "leaving a folder to remove it": "os.chdir('a/b'); os.chdir('..'); shutil.rmtree('b'); where()",
    "the root": "os.chdir('/tmp/../..'); print(os.getcwd(), os.path.samefile('tmp', '/tmp'))",
    "failures": "for path in '', 'file', 'file/..', 'none/..': attempt(os.chdir, path); where()",
    "the empty path": """
print(os.path.exists(""), os.path.isdir(""), os.path.lexists(""), os.access("", os.F_OK))
for call in os.stat, os.listdir, os.rmdir, os.remove, os.mkdir, os.utime, shutil.rmtree, open:
    attempt(call, "")
attempt(os.rename, "", "moved")
""",
    "Unix sockets": """
from socket import *
server, client = socket(AF_UNIX, SOCK_DGRAM), socket(AF_UNIX, SOCK_DGRAM)
os.chdir("a/b"); server.bind("s"); where()
os.chdir(".."); client.sendto(b"sent", "b/s"); print(server.recv(9))
os.chdir(".."); client.connect("link/s"); print(client.getpeername())
""",
    "closed descriptors": "os.closerange(3, 99); os.mkfifo('p'); open('new', 'w').close(); where()",
    "descriptor 3": "os.dup2(os.open('file', os.O_WRONLY), 3); os.write(3, b'x'); where()",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_on_linux(box, tmp_path, name):
    code = SETUP + PROGRAMS[name]
    native = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert box.python(code).check().stdout == native
