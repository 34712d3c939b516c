"""`ortet-serve` in a process of its own, on a free port of loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from support import PATIENCE

COMMAND = [sys.executable, "-m", "ortet.serve"]
KEY, OTHER_KEY = "e2b_" + "a1" * 20, "e2b_" + "b2" * 20


def until(condition):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


class Served:
    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file
        self.printed = ""
        while not (found := re.search(r"Listening on (http://(.*))\n", self.printed)):
            line = process.stdout.readline()
            assert line, f"it did not start: {self.log}"
            self.printed += line
        self.url, self.address = found.groups()

    @property
    def log(self):
        return self._log_file.read_text()

    def events(self, name=None):
        lines = map(json.loads, self.log.split("\n")[:-1])
        return [line for line in lines if name in (None, line["event"])]

    def connect(self):
        return http.client.HTTPConnection(self.address, timeout=PATIENCE)

    def request(self, method, path, body=None, key=KEY, headers=None):
        """Gives the status, and the body, parsed if it is JSON."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        headers |= {"X-API-Key": key} if key else {}
        with contextlib.closing(self.connect()) as connection:
            connection.request(
                method, path, json.dumps(body) if type(body) is dict else body, headers
            )
            response = connection.getresponse()
            data = response.read().decode()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(data) if is_json else data

    def samples(self, name):
        families = text_string_to_metric_families(self.request("GET", "/metrics", key=None)[1])
        return [each for family in families for each in family.samples if each.name == name]

    def metric(self, name, **labels):
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def workers(self):
        return [int(each.labels["pid"]) for each in self.samples("ortet_worker_memory_bytes")]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def serve(*options, keys=(KEY, OTHER_KEY), workers=2, env=None):
    with tempfile.TemporaryDirectory() as folder:
        words = [*COMMAND, "--port=0", f"--workers={workers}", f"--saved={folder}/saved"]
        words += [*(f"--api-key={key}" for key in keys), *map(str, options)]
        log_file = Path(folder, "log")
        with log_file.open("w") as log:
            process = subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | (env or {})
            )
        with process:
            try:
                served = Served(process, log_file)
                yield served
                if process.poll() is None:
                    assert served.stop() == 0, served.log
                assert not served.events("fault"), served.events("fault")[0]["error"]
            finally:
                process.kill()
