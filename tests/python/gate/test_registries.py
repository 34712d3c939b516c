"""What a grant of registries lets through the gate, and where its credentials go."""

# ruff: noqa: F811  (fixtures are imported by name)

import json

import ortet
import pytest
from http_mock import Mock, make_certificate, redirect, response
from index_server import BASIC, PASSWORD, USER, home, index  # noqa: F401

ASK = """
import urllib.request
def ask(url, method="GET", data=None, **headers):
    try:
        request = urllib.request.Request(url, data, headers, method=method)
        with urllib.request.urlopen(request) as answer:
            return answer.read().decode("latin-1")
    except urllib.error.HTTPError as error:
        return error.code
    except OSError as error:
        return "denied" if "not allowed" in str(error) else str(error)
[ask(*each) if isinstance(each, list) else ask(each) for each in requests]
"""
GRANTED = (
    "import _ortet, _ortetlib.host.calls as c\n"
    "c.finish_call(_ortet.start_call({'kind': 'registries'}))"
)
HTML, JSON = ["Content-Type: text/html; charset=utf-8"], ["Content-Type: application/json"]


def ask(box, *requests):
    """All in one run."""
    return box.python(ASK, inputs={"requests": list(requests)}).check().value


def test_the_grant_is_of_get_and_head_below_the_index(open_box, index):
    box, inside = open_box(registries={"pypi": index.url}), f"{index.url}/anything"
    assert ask(box, inside, [inside, "HEAD"]) == ["hello", ""]
    refused = [
        *([inside, method] for method in ("POST", "PUT", "DELETE", "OPTIONS")),
        [inside, "GET", b"body"],
        f"{inside}?next=elsewhere",
        f"{index.url}r/",
        f"{index.url}/../admin",
        f"{index.files.url}/files/base-1.0-py3-none-any.whl",
    ]
    assert ask(box, *refused) == ["denied"] * len(refused)
    override = "ask(requests[0], **{'X-HTTP-Method-Override': 'DELETE'})"
    assert box.python(override, inputs={"requests": [inside]}).value == "denied"
    assert len(index.pages.requests) == 2 and not index.files.requests


@pytest.mark.parametrize("speaks_json", [False, True])
def test_a_page_opens_only_the_files_that_it_lists(open_box, index, speaks_json):
    index.speaks_json = speaks_json
    box = open_box(registries={"pypi": index.url})
    listed = f"{index.files.url}/files/base-1.0-py3-none-any.whl"
    others = [f"{listed}?a=1", [listed, "PUT"], listed.replace("base", "greet"), index.files.url]
    _, wheel, metadata, *rest = ask(
        box, f"{index.url}/base/", listed, f"{listed}.metadata", *others
    )
    assert wheel.startswith("PK") and metadata == "hello" and rest == ["denied"] * 4
    assert ask(box, listed) == ["denied"]  # in another run


def test_links_are_read_as_an_installer_reads_them(open_box, index):
    there = index.files.url
    page = f"""<!DOCTYPE html><base href="{there}/in/"><A class=x
        HREF = '{there}/signed?a=1&amp;b=&#x32;#sha256=0'>x</A> <a href=bare.whl>
        <a title="> href='{there}/title'" href="../cpu+1.whl">
        {there}/text <img src="{there}/img">"""
    index.pages.routes["/simple/odd/"] = response(page.encode(), headers=HTML)
    paths = ["signed?a=1&b=2", "in/bare.whl", "cpu%2B1.whl", "title", "text", "img"]
    box = open_box(registries={"pypi": index.url})
    answers = ask(box, f"{index.url}/odd/", *(f"{there}/{path}" for path in paths))
    assert answers[1:] == ["hello"] * 3 + ["denied"] * 3


def test_what_a_publisher_wrote_opens_nothing(open_box, index):
    there = index.files.url
    version = {"homepage": f"{there}/home", "dist": {"tarball": f"{there}/a.tgz"}}
    document = {"url": f"{there}/home", "versions": {"1.0.0": version}}
    anchor = response(f'<a href="{there}/home">'.encode(), headers=HTML)
    index.pages.routes |= {
        "/npm/@scope%2Fa": response(json.dumps(document).encode(), headers=JSON),
        "/npm/readme": anchor,
        "/simple/a/docs/index.html": anchor,
    }
    box = open_box(registries={"pypi": index.url, "npm": f"{index.pages.url}/npm"})
    pages = [index.pages.url + path for path in list(index.pages.routes)[-3:]]
    assert ask(box, *pages, f"{there}/a.tgz", f"{there}/home")[3:] == ["hello", "denied"]


def test_credentials_go_to_the_index_alone_and_are_never_stored(open_box, index, tmp_path):
    index.needs_login = True
    index.pages.routes["/simple/moved"] = redirect(f"{index.files.url}/signed?key=1")
    index.pages.routes["/simple/echo"] = response(f"{BASIC} {PASSWORD}".encode())
    logs = {"record": tmp_path / "journal", "audit": tmp_path / "audit"}
    policy = {"http": {"allow": [f"POST {index.pages.url}/*"]}}
    box = open_box(registries={"pypi": index.url_with_login}, policy=policy, **logs)
    wheel = f"{index.files.url}/files/base-1.0-py3-none-any.whl"
    asked = [f"{index.url}/base/", wheel, f"{index.url}/moved", f"{index.url}/echo"]
    page, _, moved, echo, _ = ask(box, *asked, [f"{index.url}/upload", "POST", b"x"])
    assert "base-2.0" in page and moved == "hello" and set(echo) == set("* ")
    assert [each.values("authorization") for each in index.pages.requests] == [[BASIC]] * 3 + [[]]
    assert [each.values("authorization") for each in index.files.requests] == [[], []]

    told = box.describe() + repr(box.python(GRANTED).value)
    assert index.url in told
    box.close()
    kept = told.encode() + b"".join(path.read_bytes() for path in logs.values())
    assert not any(each.encode() in kept for each in (PASSWORD, BASIC[6:], f"{USER}:"))


def test_a_secret_serves_as_a_token(open_box, index):
    secrets = {index.pages.url: {"Authorization": "Bearer a-long-token"}}
    ask(open_box(registries={"npm": index.url}, secrets=secrets), f"{index.url}/a")
    assert index.pages.requests[0].values("authorization") == ["Bearer a-long-token"]


def test_forks_inherit_the_grant_and_can_lose_it(open_box, index, runtime):
    box, page = open_box(registries={"pypi": index.url}), f"{index.url}/a"
    assert ask(box.fork(), page) == ask(box.fork(narrow={"tools": {}}), page) == ["hello"]
    assert ask(box.fork(registries=False), page) == ["denied"]
    narrowed = box.fork(narrow={"http": {"allow": [page]}})
    assert ask(narrowed, page, f"{index.url}/b") == ["hello", "denied"]
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    assert ask(loaded.fork(), page) == ["denied"]


def test_describe_tells_the_model(open_box, index):
    assert "no package can be installed" in open_box().describe()
    told = open_box(registries={"pypi": index.url}).describe()
    assert f"pip can read {index.url}/" in told and "no package can be" not in told


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("http://u:hush@127.0.0.1/", "must be true, or a map"),
        ({"pip": "http://127.0.0.1/"}, '"pypi" and "npm"'),
        ({"pypi": 3}, "takes a URL"),
        ({"pypi": "ftp://u:hush@127.0.0.1/"}, "for pypi is refused"),
        ({"npm": "http://u:hush@127.0.0.1/?a"}, "has a query"),
        ({"npm": ""}, "for npm is refused"),
    ],
)
def test_a_wrong_grant_is_refused_without_its_password(open_box, given, cause):
    with pytest.raises(ortet.InvalidError, match=cause) as raised:
        open_box(registries=given)
    assert "hush" not in str(raised.value)


def granted(open_box, registries=True):
    return open_box(registries=registries).python(GRANTED).check().value


def test_the_hosts_pip_settings(open_box, index, home, monkeypatch):
    here = index.pages.url
    (home / ".config/pip").mkdir(parents=True)
    (home / ".config/pip/pip.conf").write_bytes(
        f"\ufeff[install]\r\nIndex_URL : {here}/first\r\n\r\n[freeze]\r\nindex-url = {here}/no\r\n"
        f"[global]\r\n; index-url = {here}/no\r\nindex-url = {here}/no\r\n"
        f"extra-index-url =\r\n    {here}/second\r\n    {here}/third/\r\ntimeout = 5\r\n".encode()
    )
    assert granted(open_box)["pypi"] == [f"{here}/{n}/" for n in ("first", "second", "third")]

    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    (home / ".netrc").write_text(
        f'machine x login a password b\nmachine 127.0.0.1\n login {USER}\n password "{PASSWORD}"\n'
    )
    index.needs_login = True
    assert "base-1.0" in ask(open_box(registries=True), f"{index.url}/base/")[0]
    assert ask(open_box(registries={"pypi": index.url}), f"{index.url}/base/") == [401]

    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert granted(open_box)["pypi"] == []


def test_pips_settings_are_not_passed_over_for_the_public_index(open_box, home, monkeypatch):
    url, file = "http://127.0.0.1:9/own/", home / "shared/pip/pip.conf"
    file.parent.mkdir(parents=True)
    file.write_text(f"[global]\nindex-url = {url}\n")
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{home}/absent:{home}/shared")
    assert granted(open_box)["pypi"] == [url]

    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    file.write_text(f"[global]  # for every command\nindex-url = {url}\n")
    assert granted(open_box)["pypi"] == [url]
    file.write_text("[global]\nno-index = y\n")
    assert granted(open_box)["pypi"] == []


@pytest.mark.parametrize(
    "first, second, wanted",
    [
        ("", "[DEFAULT]\nindex-url = {}a/\n[global]", "a"),
        ("", "[global]\nindex-url = {0}a/\n[DEFAULT]\nindex-url = {0}b/", "a"),
        ("", "[global]\nindex-url = {0}a/\n[DEFAULT]\nindex-url = {0}b/\n[install]", "b"),
        ("[DEFAULT]\nindex-url = {0}b/\n[global]\nindex-url = {0}a/", "[install]", "a"),
        ("[global]\nindex-url = {}a/", "[DEFAULT]\nindex-url = {}b/", "a"),
        ("[global]\nindex-url = {}a/", "[install]\nindex-url =", "a"),
    ],
)
def test_pips_sections_combine_as_in_pip(open_box, home, first, second, wanted):
    for folder, text in (".pip", first), (".config/pip", second):
        (home / folder).mkdir(parents=True)
        (home / folder / "pip.conf").write_text(text.format("http://127.0.0.1:9/"))
    assert granted(open_box)["pypi"] == [f"http://127.0.0.1:9/{wanted}/"]


@pytest.mark.parametrize("installer, name", [("pip", ".pip/pip.conf"), ("npm", ".npmrc")])
def test_settings_in_utf_16_are_refused(open_box, home, installer, name):
    (home / ".pip").mkdir()
    (home / name).write_text("[global]\n", "utf-16")
    with pytest.raises(ortet.InvalidError, match=f"settings for {installer} are not UTF-8"):
        open_box(registries=True)


def test_the_hosts_npm_settings(open_box, home, monkeypatch):
    certificate = make_certificate(home, "IP:127.0.0.1")
    monkeypatch.setenv("A_TOKEN", "a-long-token")
    with Mock(certificate) as server:
        scope = server.url.removeprefix("https:")
        (home / ".npmrc").write_text(
            f"registry = {server.url}/npm/\ncafile={certificate[0]}\n{scope}/:_authToken=shorter\n"
            f"{scope}/npm/:_authToken=${{A_TOKEN}}\n{scope}/npm/other/:_authToken=longer\n"
        )
        assert granted(open_box, {"npm": True}) == {"pypi": [], "npm": [f"{server.url}/npm/"]}
        assert ask(open_box(registries={"npm": True}), f"{server.url}/npm/a") == ["hello"]
        assert server.requests[0].values("authorization") == ["Bearer a-long-token"]
