"""Finding modules, and adapting some of them to the sandbox as they are imported."""

import sys
from importlib import import_module
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from types import ModuleType
from typing import Any

from . import packages

READ_ONLY_PREFIX = "/opt/python/"

# From a module's name to the function of this package that is called with it once it has loaded.
# An adapter's own module must not import what it adapts at its top level.
STANDARD_ADAPTERS = {
    "asyncio": "concurrency.loop.adapt_asyncio",
    "concurrent.futures._base": "concurrency.threads.adapt_futures",
    "concurrent.futures.process": "process.processes.adapt_executor",
    "concurrent.futures.thread": "concurrency.threads.adapt_thread_pool",
    "hashlib": "system.derivation.adapt_hashlib",
    "http.client": "host.web.adapt_http_client",
    "inspect": "sources.adapt_inspect",
    "linecache": "sources.adapt_linecache",
    "logging": "system.gaps.adapt_logging",
    "mimetypes": "system.machine.adapt_mimetypes",
    "multiprocessing.connection": "process.processes.adapt_connection",
    "multiprocessing.context": "process.processes.adapt_context",
    "multiprocessing.forkserver": "process.processes.adapt_forkserver",
    "multiprocessing.pool": "process.processes.adapt_pool",
    "multiprocessing.process": "process.processes.adapt_process",
    "multiprocessing.queues": "process.processes.adapt_queues",
    "multiprocessing.resource_tracker": "process.processes.adapt_resource_tracker",
    "multiprocessing.spawn": "process.processes.adapt_spawn",
    "multiprocessing.util": "process.processes.adapt_util",
    "platform": "system.machine.adapt_platform",
    "queue": "concurrency.threads.adapt_queue",
    "shutil": "process.children.adapt_shutil",
    "socket": "system.sockets.adapt_socket",
    "subprocess": "process.children.adapt_subprocess",
    "sysconfig": "system.machine.adapt_sysconfig",
    "threading": "concurrency.threads.adapt_threading",
    "traceback": "sources.adapt_traceback",
    "urllib.request": "host.web.adapt_urllib",
}
PACKAGE_ADAPTERS = {
    "PIL.Image": "viewers.adapt_pillow",
    "plotly.io._renderers": "viewers.adapt_plotly",
    "httpx._transports.default": "host.web_packages.adapt_httpx",
    "httpx2._transports.default": "host.web_packages.adapt_httpx",
    "joblib._multiprocessing_helpers": "process.processes.adapt_joblib",
    "urllib3.connection": "host.web_packages.adapt_urllib3",
    "urllib3.exceptions": "host.web_packages.adapt_urllib3_warnings",
}
# For these the function is called with the loader too, and has to run the module.
PACKAGE_LOADERS = {"dill._dill": "system.gaps.load_without_ctypes"}
PACKAGE_ADAPTERS |= PACKAGE_LOADERS

# In the golden image only to save time, so a file in the working directory takes their place.
preloaded: set[str] = set()


class AdaptingLoader:
    def __init__(self, loader: Any, adapter: str) -> None:
        self._loader = loader
        self._adapter = adapter

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        if module.__name__ in PACKAGE_LOADERS:
            self._adapt(module, self._loader)
        else:
            self._loader.exec_module(module)
            self._adapt(module)

    def _adapt(self, *arguments: Any) -> None:
        home, _, function = self._adapter.rpartition(".")
        getattr(import_module(f"{__package__}.{home}"), function)(*arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class AdaptingFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: ModuleType | None = None) -> Any:
        adapter = STANDARD_ADAPTERS.get(name) or PACKAGE_ADAPTERS.get(name)
        spec: Any = adapter and PathFinder.find_spec(name, path, target)
        if not adapter or not spec or not spec.origin:
            return None
        if name in PACKAGE_ADAPTERS or spec.origin.startswith(READ_ONLY_PREFIX):
            spec.loader = AdaptingLoader(spec.loader, adapter)
        return spec


class FreshFinder(FileFinder):
    """Lists its folder for each import: the folder's time may not tell of a new file."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        self._path_mtime = -1
        spec = super().find_spec(fullname, target)
        return None if spec and packages.is_for_another_machine(spec) else spec


# A library whose name does not say what it is built for must not hide a source file.
_fresh_finder = FreshFinder.path_hook(
    (ExtensionFileLoader, [suffix for suffix in EXTENSION_SUFFIXES if "wasm32" in suffix]),
    (SourceFileLoader, SOURCE_SUFFIXES),
    (SourcelessFileLoader, [".pyc"]),
    (ExtensionFileLoader, [suffix for suffix in EXTENSION_SUFFIXES if "wasm32" not in suffix]),
)


def _finder_for_writable(path: str) -> Any:
    if path.startswith(READ_ONLY_PREFIX):
        raise ImportError("the folder never changes", path=path)
    return _fresh_finder(path)


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), AdaptingFinder)
    sys.meta_path.append(packages.LeftOutFinder)
    sys.path_hooks.insert(0, _finder_for_writable)


def unload(name: str) -> None:
    preloaded.discard(name)
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] == name:
            del sys.modules[loaded]


def prefer(folder: str) -> None:
    """Makes the next import take the folder's version of each module that is loaded already."""
    for name in packages.replaced_modules(folder):
        unload(name)
