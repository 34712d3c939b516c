"""What fits pip to the sandbox. guests/python/installers.py has the edits by which pip calls it."""

import io
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import _ortet

from . import environments
from .host import calls
from .process import children

_NATIVE = "/opt/python/lib/native"
_ATTEMPTS = 3
_HOW_TO_ALLOW = (
    "This sandbox has no package index, so pip cannot fetch anything. Its host can allow that with "
    "Sandbox(registries=True) or the option --registries, or can prepare packages with `ortet "
    "install --target DIR NAME` and give them with packages=[DIR] or --package DIR."
)

_log = logging.getLogger("pip._internal.sandbox")


def _pip(module: str) -> Any:
    return import_module(f"pip.{module}")


@cache
def _warn(message: str) -> None:
    _log.warning("%s", message)


@cache
def _indexes() -> list[str]:
    return calls.finish_call(_ortet.start_call({"kind": "registries"}))["pypi"]  # type: ignore[no-any-return]


def _words_of(name: str) -> list[str]:
    with open(f"{_NATIVE}/{name}") as file:
        return file.read().split()


# ---- Options.


def _choose_indexes(options: Any) -> None:
    granted = [] if options.no_index else _indexes()
    if granted and options.index_url == _pip("_internal.models.index").PyPI.simple_url:
        options.index_url = granted[0]
        options.extra_index_urls += [
            url for url in granted[1:] if url not in options.extra_index_urls
        ]
    options.trusted_hosts += [urlsplit(url).netloc for url in granted if url.startswith("http:")]


def _provide_interpreter() -> None:
    """A script's first line must name a file, and only the shell's pack brings /usr/bin."""
    if not os.path.exists(sys.executable):
        sys.executable = f"{environments.PREFIX}/bin/python3"
        os.makedirs(os.path.dirname(sys.executable), exist_ok=True)
        environments.write_command(sys.executable)


def adjust(command: str, options: Any) -> None:
    if command in ("cache", "config"):
        return
    os.environ.setdefault("PATH", children.DEFAULT_PATH)
    # A cache would be saved with the sandbox, and the host must see each page that names a file.
    options.cache_dir = None
    options.disable_pip_version_check = options.no_input = True
    if getattr(options, "progress_bar", None) == "auto":
        options.progress_bar = "off"
    if hasattr(options, "no_index") and (command != "list" or options.outdated or options.uptodate):
        _choose_indexes(options)
    if command in ("install", "uninstall"):
        options.root_user_action = "ignore"
    if command == "install":
        options.compile = False  # the host keeps bytecode
        options.use_user_site = False  # there is only one user
        _provide_interpreter()


# ---- HTTP.


class HostAdapter:
    """A transport for `requests`. The host follows redirects, and adds the credentials."""

    def send(self, request: Any, **options: object) -> Any:
        requests = _pip("_vendor.requests")
        answer = self._answer(request)
        response = requests.Response()
        response.request, response.connection = request, self
        response.status_code, response.reason = answer["status"], answer["reason"]
        response.url = answer.get("url", request.url)
        response.headers.update(answer.get("headers", ()))
        response.raw = io.BytesIO(answer.get("body", b""))
        return response

    def _answer(self, request: Any) -> dict[str, Any]:
        """pip passes over a page that it cannot get in silence, so the cause is told here."""
        message = {"kind": "http", "method": request.method, "url": request.url.partition("#")[0]}
        message |= {"headers": list(request.headers.items()), "body": request.body}
        try:
            for attempt in range(_ATTEMPTS):
                time.sleep(attempt / 4)
                answer: dict[str, Any] = calls.finish_call(_ortet.start_call(message))
                if answer["status"] < 500:
                    break
        except calls.HTTPDenied as error:
            _warn(str(error) if _indexes() else _HOW_TO_ALLOW)
            return {"status": 403, "reason": "Not allowed in this sandbox"}
        except calls.ToolError as error:
            _warn(str(error))
            return {"status": 502, "reason": "Failed on the sandbox's host"}
        if answer["status"] >= 400 and answer["status"] != 404:
            _warn(f"{urlsplit(request.url).netloc} answered {answer['status']} {answer['reason']}")
        return answer

    def close(self) -> None:
        pass


# ---- What can be installed.


def tags(usual: list[Any]) -> list[Any]:
    """Those of the wheels that the guest can load, and then the pure ones."""
    tag = _pip("_vendor.packaging.tags").Tag
    native = [tag(*name.split("-")) for name in _words_of("tags")]
    return native + [each for each in usual if each.platform == "any"]


@cache
def _fixed() -> frozenset[str]:
    return frozenset(name.lower().replace("_", "-") for name in ("pip", *_words_of("built-in")))


def is_fixed(project: str) -> bool:
    """Whether it is part of the interpreter, or pip itself, so that no other version could work."""
    return _pip("_vendor.packaging.utils").canonicalize_name(project) in _fixed()


def fixed_distributions() -> dict[str, Any]:
    own = _pip("_internal.metadata").get_environment([environments.OWN_PACKAGES])
    return {d.canonical_name: d for d in own.iter_all_distributions() if is_fixed(d.canonical_name)}


def explain_fixed(project: str) -> None:
    if is_fixed(project):
        own = fixed_distributions()[_pip("_vendor.packaging.utils").canonicalize_name(project)]
        _warn(f"{project} {own.version} is built into this sandbox, and cannot be replaced")


def refuse_fixed(project: str) -> None:
    if is_fixed(project):
        explain_fixed(project)
        raise _pip("_internal.exceptions").InstallationError(f"Cannot install {project}")


def visible(location: str, distributions: Iterable[Any]) -> Iterator[Any]:
    """A virtual environment can import all of the guest's own packages, but pip takes it to start
    with only those that it could not install."""
    is_hidden = location == environments.OWN_PACKAGES and sys.prefix != sys.base_prefix
    is_hidden = is_hidden and environments.site_folder(environments.PREFIX) not in sys.path
    return (each for each in distributions if not is_hidden or is_fixed(each.canonical_name))


def keep_libraries(names: Iterable[str], scheme: Any) -> None:
    """The host offers a wheel's libraries only to the sandbox that fetched it. One that has been
    opened goes with the sandbox's forks and saved copies too."""
    for name in names:
        top, _, rest = name.partition("/")
        inner = rest.partition("/")[2] if top.endswith(".data") else name
        path = os.path.join(scheme.platlib, inner)
        if (name.endswith(".so") or ".so." in name) and os.path.isfile(path):
            try:
                _ortet.keep_library(path)
            except (ImportError, OSError):
                if "/given/" not in os.getcwd() + "/":
                    _warn(
                        f"{inner} will not load: the sandbox's host did not fetch it from an index"
                    )


# ---- `ortet install`.


def install_for_host() -> None:
    """The target is mounted where pip installs, and each folder that was named is in /given."""
    os.makedirs("/given/0", exist_ok=True)
    os.chdir("/given/0")  # which paths in a file of requirements start from
    del sys.path[0]
    status = _pip("_internal.cli.main").main(["install", *sys.argv[1:]])
    folder = environments.site_folder(environments.PREFIX)
    for name in () if status else os.listdir(folder):
        if name.endswith(".dist-info") and _is_editable(f"{folder}/{name}"):
            sys.exit(f"ERROR: {name} is editable, and would point into this sandbox; leave out -e")
    sys.exit(status)


def _is_editable(metadata: str) -> bool:
    try:
        with open(f"{metadata}/direct_url.json", "rb") as file:
            return b'"editable": true' in file.read()
    except FileNotFoundError:
        return False
