"""Gets a pinned file from a registry, by that registry's client or its settings on this machine."""

import base64
import functools
import html
import http.client
import os
import re
import shutil
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from . import BuildError
from .lock import Source

ATTEMPTS = 3

# No command prints the index that pip would use, so its own parser of options is asked.
PIP_INDEX = """
import sys
sys.path += sys.argv[1:]
from pip._internal.commands import create_command
print(create_command("install").parse_args([])[0].index_url)
"""


def _ask(*command: str, cwd: str | None = None) -> str:
    """A client's answer, or nothing if the client is missing or fails."""
    # pip hides itself from the builds that it starts, by way of PYTHONPATH.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, check=False)
    except OSError:
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def download(url: str) -> bytes:
    parts = urlsplit(url)
    account, _, host = parts.netloc.rpartition("@")
    shown = parts._replace(netloc=host, fragment="").geturl()
    request = urllib.request.Request(shown, headers={"User-Agent": "ortet-build"})
    if account:
        secret = base64.b64encode(unquote(account).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    context = ssl.create_default_context()
    if os.path.isfile(bundle := os.environ.get("PIP_CERT", "")):
        context.load_verify_locations(bundle)
    for attempt in range(ATTEMPTS):
        time.sleep(attempt)
        try:
            with urllib.request.urlopen(request, timeout=120, context=context) as response:
                return bytes(response.read())
        except (OSError, http.client.HTTPException) as error:
            cause = error
            if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                break
    raise BuildError(f"{shown}: {cause}")


@functools.cache
def _python_index() -> str:
    for variable in "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL":
        if os.environ.get(variable):
            return os.environ[variable]
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl")
    wheels = [str(wheel) for wheel in bundled]
    for python in sys.executable, f"{sys.base_prefix}/bin/python3", "python3":
        if index := _ask(python, "-c", PIP_INDEX, *wheels).strip():
            return index
    raise BuildError("found no pip to ask for its index: install pip, or set PIP_INDEX_URL")


def _from_pypi(file: str) -> bytes:
    # `pip download` would start a native build of an sdist just to read its metadata.
    project = re.sub(r"[_.]+", "-", re.split(r"-\d", file)[0]).lower()
    page = f"{_python_index().rstrip('/')}/{project}/"
    for link in re.findall(r'href="([^"]*)"', download(page).decode()):
        url = urljoin(page, html.unescape(link))
        if unquote(urlsplit(url).path).endswith(f"/{file}"):
            return download(url)
    raise BuildError(f"pip's index does not list {file}")


@functools.cache
def _debian_mirrors() -> list[str]:
    if chosen := os.environ.get("ORTET_DEBIAN_MIRROR"):
        return [chosen]
    listed = _ask("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    return [uri for uri in dict.fromkeys(listed.split()) if re.match(r"http.*/debian/?$", uri)]


def _from_debian(path: str) -> bytes:
    failure = BuildError("apt names no Debian mirror, and ORTET_DEBIAN_MIRROR is not set")
    for mirror in _debian_mirrors():
        try:
            return download(f"{mirror.rstrip('/')}/{path}")
        except BuildError as error:
            failure = error
    raise failure


def _from_cargo(crate: str) -> bytes:
    if not shutil.which("cargo"):
        raise BuildError("cargo is not installed")
    name, _, version = crate.partition("@")
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    with tempfile.TemporaryDirectory() as folder:
        # `info` gets the one crate. A cargo too old for it has to fetch the dependencies too.
        if not _ask("cargo", "info", crate, cwd=folder):
            Path(folder, "Cargo.toml").write_text(
                '[package]\nname = "fetch"\nversion = "0.0.0"\n[lib]\npath = "lib.rs"\n'
                f'[dependencies]\n{name} = {{ version = "={version}", default-features = false }}\n'
            )
            _ask("cargo", "fetch", cwd=folder)
    for file in home.glob(f"registry/cache/*/{name}-{version}.crate"):
        return file.read_bytes()
    raise BuildError(f"`cargo info {crate}` did not fetch the crate")


def _from_npm(public_registry: Callable[[], str], package: str) -> bytes:
    if not shutil.which("npm"):
        name, _, version = package.rpartition("@")
        registry = os.environ.get("NPM_CONFIG_REGISTRY") or public_registry()
        return download(f"{registry.rstrip('/')}/{name}/-/{name.rpartition('/')[2]}-{version}.tgz")
    with tempfile.TemporaryDirectory() as folder:
        _ask("npm", "pack", "--ignore-scripts", package, cwd=folder)
        for file in Path(folder).glob("*.tgz"):
            return file.read_bytes()
    raise BuildError(f"`npm pack {package}` failed")


def _from_conda_forge(path: str) -> bytes:
    settings = (
        os.environ.get("CONDA_CHANNEL_ALIAS")
        or _ask("micromamba", "config", "list", "--all", "channel_alias")
        or _ask("conda", "config", "--show", "channel_alias")
    )
    if not (server := re.search(r"https?://[^\s\"']+", settings)):
        raise BuildError("install micromamba or conda, or set CONDA_CHANNEL_ALIAS")
    return download(f"{server[0].rstrip('/')}/conda-forge/{path}")


def routes(source: Source, npm_registry: Callable[[], str]) -> Iterator[Callable[[], bytes]]:
    """The ways to get a source's exact bytes, best first."""
    for fetch, place in (
        (_from_pypi, source.pypi),
        (_from_debian, source.debian),
        (_from_cargo, source.crate),
        (functools.partial(_from_npm, npm_registry), source.npm),
        (_from_conda_forge, source.conda),
        (download, source.url),
    ):
        if place:
            yield functools.partial(fetch, place)
