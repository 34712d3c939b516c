"""An MCP server of the 2025 protocol, with no SDK, that does what each call's arguments tell it.

As a program it serves standard input, and takes its pages of tools from $PAGES. It notes each call
in the file `ledger`.
"""

import http.server
import itertools
import json
import os
import sys
import threading
from pathlib import Path


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


class Script:
    def __init__(self, pages):
        self.pages = pages  # by the JSON of their cursor

    def answer(self, asked):
        """The messages to send. None ends the connection."""
        params = asked.get("params") or {}
        reply = {"jsonrpc": "2.0", "id": asked.get("id")}
        page = self.pages.get(json.dumps(params.get("cursor")))
        if "id" not in asked:
            return []
        if asked["method"] == "initialize":
            hello = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "s", "version": "1"}}
            return [reply | {"result": hello | {"capabilities": {"tools": {"listChanged": True}}}}]
        if asked["method"] == "tools/list" and page:
            return [reply | {"result": page}]
        if asked["method"] != "tools/call":
            return [reply | {"error": {"code": -32601, "message": "no such thing"}}]
        with open("ledger", "a") as ledger:
            print(params["name"], file=ledger)
        told = params["arguments"]
        if "die" in told:
            return None
        if "fail" in told:
            return [reply | {"error": {"code": -32000, "message": Path(told["fail"]).read_text()}}]
        if "result_in" in told:
            return [reply | {"result": json.loads(Path(told["result_in"]).read_text())}]
        echo = {"content": [], "structuredContent": {"tool": params["name"], "got": told}}
        messages = [reply | {"result": told.get("result", echo)}]
        if "become" in told:
            self.pages = {"null": {"tools": told["become"]}}
            messages.insert(0, {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        return messages


class OverHttp(http.server.ThreadingHTTPServer):
    """Streamable HTTP on loopback, at any path but /down."""

    def __init__(self, *tools):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = Script({"null": {"tools": tools}})
        self.sessions, self.numbers = set(), itertools.count(1)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *words):
        pass

    def send(self, status, messages=(), session=None):
        data = "".join(f"data: {json.dumps(each)}\n\n" for each in messages).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(data)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send(503 if self.path.startswith("/down") else 405)

    do_DELETE = do_GET

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if self.path.startswith("/down"):
            return self.send(503)
        if asked["method"] == "initialize":
            self.server.sessions.add(session := f"s{next(self.server.numbers)}")
        if session not in self.server.sessions:
            return self.send(404 if session else 400)
        if (messages := self.server.script.answer(asked)) is not None:
            self.send(200 if messages else 202, messages, session)


if __name__ == "__main__":
    Path("pid").write_text(str(os.getpid()))
    script = Script(json.loads(os.environ["PAGES"]))
    for line in sys.stdin:
        if (messages := script.answer(json.loads(line))) is None:
            break
        for message in messages:
            print(json.dumps(message), flush=True)
