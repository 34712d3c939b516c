"""Running the `ortet` program."""

import signal
import subprocess

from support import BUILD

ORTET = BUILD / "bin/ortet"


def cli(*args, input=""):
    done = subprocess.run([ORTET, *args], input=input.encode(), capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def start(*args):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [ORTET, *args],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
