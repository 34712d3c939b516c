"""Results as Jupyter shows them."""

import base64
import pickle
import subprocess
from html.parser import HTMLParser

import ortet
import pytest
from support import run_host

MARKUP = "\"'></pre></iframe><script>console.log('ra' + 'n!')</script><img src=x onerror=alert(1)>"
EVERYWHERE = """
import sys
class Page:
    def _repr_html_(self): return "<b>bold</b>" + markup
class Drawing:
    def _repr_svg_(self): return "<svg xmlns='http://www.w3.org/2000/svg'>" + markup
class Notes:
    def _repr_markdown_(self): return markup
print(markup); print(markup, file=sys.stderr)
display(Page()); display(Drawing()); display(Notes())
tools.echo(markup)
try: tools[markup]()
except Exception: pass
raise ValueError(markup)
"""


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.setdefault(tag, []).append(dict(attributes))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def marked_up():
    with ortet.Sandbox(tools={"echo": lambda text: text}) as box:
        return box.python(EVERYWHERE, inputs={"markup": MARKUP})


def test_guest_text_stays_text_and_guest_html_is_fenced(marked_up):
    page = Parsed(marked_up._repr_html_())
    assert page.tags.keys() == {"div", "pre", "iframe", "img", "details", "summary"}
    assert page.text.count(MARKUP) >= 4
    (frame,), (picture,) = page.tags["iframe"], page.tags["img"]
    assert frame["sandbox"] == "" and frame["srcdoc"].endswith("<b>bold</b>" + MARKUP)
    kind, data = picture["src"].split(",")
    assert kind == "data:image/svg+xml;base64" and base64.b64decode(data).endswith(MARKUP.encode())
    assert pickle.loads(pickle.dumps(marked_up))._repr_html_() == marked_up._repr_html_()


@pytest.mark.browser
def test_a_browser_runs_none_of_it(marked_up, tmp_path):
    control = "<script>console.log('own' + ' script')</script>"
    (tmp_path / "page.html").write_text(control + marked_up._repr_html_())
    flags = "--headless --no-sandbox --disable-background-networking --enable-logging=stderr"
    command = ["chromium", *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "own script" in log and "Blocked script execution" in log and "ran!" not in log


def test_value_notes_and_long_output():
    grants = {"tools": {"pay": lambda amount: 0}, "policy": {"tools": {"pay": {"approve": True}}}}
    with ortet.Sandbox(**grants) as box:
        long = Parsed(box.python("print('a' * 99_999 + 'z'); 6 * 7")._repr_html_()).text
        assert len(long) < 21_000 and "characters cut" in long and "az\n\n42\nok, " in long
        assert "Waiting for approval: 1" in box.python("tools.pay(3)")._repr_html_()


def test_it_is_imported_on_first_use():
    script = "import ortet, sys; ortet.Sandbox().js('1'); print('ortet._display' in sys.modules)"
    assert run_host(script) == "False\n"
