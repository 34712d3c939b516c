"""A package index on loopback, whose files lie on another origin, as PyPI's do."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from http_mock import Mock, response
from support import ROOT

sys.path.insert(0, str(ROOT / "guests"))
from builder import sources  # noqa: E402

USER, PASSWORD = "reader", "a long p@ssword/7"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


def wheel(name, version="1.0", files=None, requires=(), scripts="", tags="py3-none-any"):
    """A file's name and contents."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    members = {
        **(files or {f"{name}/__init__.py": f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tags}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, contents in members.items():
            archive.writestr(path, contents)
    return f"{name}-{version}-{tags}.whl", data.getvalue()


def sdist(name, version, files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", data.getvalue()


def pinned(name):
    """The real wheel."""
    return sources.lock.source(name).pypi, sources.download(name).read_bytes()


class Index:
    def __init__(self, pages, files):
        self.pages, self.files = pages, files
        self.url = f"{pages.url}/simple"
        self.url_with_login = self.url.replace("//", f"//{USER}:a%20long%20p%40ssword%2F7@")
        self.needs_login, self.speaks_json, self.projects = False, False, {}

    def add(self, *named_files):
        for name, data in named_files:
            project = name.partition("-")[0].replace("_", "-").lower()
            self.projects.setdefault(project, {})[name] = hashlib.sha256(data).hexdigest()
            self.files.routes[f"/files/{name}"] = response(data)
            self.pages.routes[f"/simple/{project}/"] = self._page

    def _page(self, request):
        if self.needs_login and request.values("authorization") != [BASIC]:
            return response(status="401 Unauthorized")
        listed = self.projects[request.target.split("/")[2]]
        urls = {name: f"{self.files.url}/files/{name}" for name in listed}
        if self.speaks_json:
            files = [{"filename": n, "url": urls[n], "hashes": {"sha256": listed[n]}} for n in urls]
            kind = "application/vnd.pypi.simple.v1+json"
            page = json.dumps({"meta": {"api-version": "1.0"}, "files": files})
        else:
            kind = "text/html"
            page = "".join(f'<a href="{urls[n]}#sha256={listed[n]}">{n}</a>' for n in urls)
        return response(page.encode(), headers=[f"Content-Type: {kind}"])


@pytest.fixture
def index():
    """It has `greet`, which needs `base`."""
    with Mock() as pages, Mock() as files:
        made = Index(pages, files)
        greet = {"greet/__init__.py": "import base\ndef main(): print('hello', base.VERSION)\n"}
        made.add(wheel("base"), wheel("base", "2.0"))
        made.add(wheel("greet", files=greet, requires=["base"], scripts="greet = greet:main"))
        for name in "absent", "tzdata":
            pages.routes[f"/simple/{name}/"] = response(status="404 Not Found")
        yield made


@pytest.fixture
def home(monkeypatch, tmp_path):
    """A folder for the host's settings, in place of the user's."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_CONFIG_", "NETRC", "VIRTUAL_ENV", "XDG_CONFIG")):
            monkeypatch.delenv(name)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder
