"""`ortet replay --html`. The tests marked `browser` need Chromium: `make test-browser`."""

import html.parser
import http.server
import shutil
import subprocess
import threading
from pathlib import Path

import ortet
import pytest
from command_line import cli
from support import PATIENCE

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

MARKUP = "</pre></code></a>\"'><b id=injected>&amp;"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def record(runtime, guest_html="<i>rich</i>"):
    def refund(amount: int, note: str = ""):
        return "done"

    policy = {"tools": {"refund": {"args": {"properties": {"amount": {"maximum": 500}}}}}}
    svg = f"<svg xmlns='http://www.w3.org/2000/svg' width='7' height='5'>{guest_html}</svg>"
    with ortet.Sandbox(record="j", tools=[refund], policy=policy, runtime=runtime) as box:
        box.python(f"text = {MARKUP!r}; print(text); tools.refund(5, text)").check()
        with box.fork() as branch:
            branch.python("tools.refund(900)")
            with branch.fork() as twig:
                twig.python("raise ValueError(text)")
        code = "display({'text/html': page}, {'image/svg+xml': svg}, raw=True)"
        box.python(code, inputs={"page": guest_html, "svg": svg}).check()


def test_the_page_has_the_tree_and_each_run(runtime):
    record(runtime)
    assert cli("replay", "j", "--html", "page.html") == (0, "", "ortet: wrote page.html\n")
    page = Page(Path("page.html").read_text())
    assert [(link["href"], link["style"]) for link in page.all("a")] == [
        ("#run-1", "--depth:0"),
        ("#run-2", "--depth:1"),
        ("#run-3", "--depth:2"),
        ("#run-4", "--depth:0"),
    ]
    assert [run["id"] for run in page.all("article")] == [f"run-{n}" for n in range(1, 5)]
    for part in f"\n{MARKUP}\n", f"ValueError: {MARKUP}", '{"amount":900', "Denied", "500", " ms":
        assert part in page.text
    assert [frame["srcdoc"].endswith("<i>rich</i>") for frame in page.all("iframe")] == [True]
    assert page.all("img")[0]["src"].startswith("data:image/svg+xml;base64,PHN2Zy")
    assert not any(attributes.get("id") == "injected" for _, attributes in page.tags)


def test_ways_of_naming_the_page(runtime):
    record(runtime)
    for words in ["--html", "a", "j"], ["j", "--html=b"]:
        assert cli("replay", *words)[0] == 0
    for words in ["j", "--html"], ["--html", "j"]:
        assert cli("replay", *words)[1] == Path("a").read_text() == Path("b").read_text()
    status, _, errors = cli("replay", "j", "--html", "./j")
    assert status == 2 and "overwrite" in errors and cli("replay", "j")[0] == 0


def test_a_deep_tree_and_long_output(runtime):
    box = ortet.Sandbox(record="j", runtime=runtime)
    box.js("console.log('é'.repeat(1e6))")
    for _ in range(600):
        with box:
            box = box.fork()
        box.js("1")
    box.close()
    source = cli("replay", "j", "--html")[1]
    assert len(Page(source).all("article")) == 601
    assert "Cut here, of 2000001 bytes" in source and len(source) < 1e6


def in_chromium(file):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium (Debian: chromium)"
    quiet = "--disable-background-networking --disable-component-update --disable-sync"
    options = f"--headless --no-sandbox --disable-gpu --disable-quic --no-first-run {quiet}"
    options += " --user-data-dir=profile --enable-logging=stderr --virtual-time-budget=2000"
    command = [program, *options.split(), "--dump-dom", Path(file).resolve().as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)
    return Page(done.stdout), done.stderr


@pytest.mark.browser
def test_guest_html_runs_no_script_and_loads_nothing(runtime):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.add(self.path)
            self.send_error(404)

    asked = set()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        guest_html = (
            "<script>console.log('script ' + 'ran')</script>"
            f"<img src='{url}/image' onerror=\"console.log('handler ' + 'ran')\"/>"
            f"<link rel='stylesheet' href='{url}/style'/><iframe src='{url}/frame'></iframe>"
        )
        record(runtime, guest_html + f"<meta http-equiv='refresh' content='0;url={url}/away'/>")
        assert cli("replay", "j", "--html", "page.html")[0] == 0
        page, log = in_chromium("page.html")
        assert len(page.all("article")) == 4 and f"ValueError: {MARKUP}" in page.text
        assert not any(attributes.get("id") == "injected" for _, attributes in page.tags)
        assert "script ran" not in log and "handler ran" not in log and not asked

        # The same HTML does all those things in a page of its own.
        Path("bare.html").write_text(guest_html)
        _, log = in_chromium("bare.html")
        server.shutdown()
    assert "script ran" in log and "handler ran" in log and {"/image", "/style", "/frame"} <= asked
