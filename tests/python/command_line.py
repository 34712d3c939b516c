"""Running the `ortet` program."""

import re
import signal
import subprocess

from support import BUILD

ORTET = BUILD / "bin/ortet"


def cli(*args, input=""):
    done = subprocess.run([ORTET, *args], input=input.encode(), capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def commands():
    listing = cli("--help")[1].partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def start(*args):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [ORTET, *args],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
