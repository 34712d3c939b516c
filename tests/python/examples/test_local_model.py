"""examples/local_model.py against a scripted endpoint on loopback."""

import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
from support import ROOT, run

REPLIES = [
    "Sure!\n```python\nprint(1234 * 5678)\n```\nThat is all.",
    "```python\nprint(total)\n```",
    "```python\nprint('The sum is', sum(n * n for n in range(21)))",
    "'sandbox'[::-1]",
    "```python\nprint(125)\n```",
    "The answer is 25.",
    "```python\nx = 42\n```",
    "```\nprint(max(map(int, open('numbers.txt'))))\n```",
    "```python\nimport os; os.remove('sales.csv'); print(-165)\n```",
    "```python\nprint(len(open('sales.csv').read()))\n```",
]


@pytest.fixture
def endpoint():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                return self.send_error(404)
            reply = {"choices": [{"message": {"content": REPLIES[len(asked)]}}]}
            asked.append((self.headers["Authorization"], body["messages"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_it_reports_what_the_model_achieved(endpoint):
    url, asked = endpoint
    command = [sys.executable, ROOT / "examples/local_model.py", "--model=script", "--attempts=2"]
    env = {**os.environ, "MODEL_API_KEY": "k", "no_proxy": "127.0.0.1"}
    *lines, summary = run([*command, f"{url}/v1"], env=env).splitlines()
    assert [line.strip() for line in lines[1::2]] == [
        "solved",
        "NameError, solved",
        "solved",
        "wrong answer, SyntaxError",
        "no output, solved",
        "wrong answer, wrong answer",
    ]
    assert summary == "script solved 4 of 6 tasks, 2 at the first attempt."
    assert asked[2][0] == "Bearer k" and "'total' is not defined" in asked[2][1][-1]["content"]

    failed = subprocess.run([*command, url], env=env, capture_output=True, text=True)
    assert failed.returncode == 1 and "gave no chat completion: HTTP Error 404" in failed.stderr
