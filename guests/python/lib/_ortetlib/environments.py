"""Where pip installs: /usr/local, or a virtual environment. The guest's own files are read-only."""

import os
import site
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import imports

PREFIX = "/usr/local"
GIVEN_PACKAGES = "/opt/packages"
PIP_COMMANDS = ("pip", "pip3", "pip3.13")
# The whole of an executable file that runs Python; see guests/process_abi.h.
_COMMAND = b"\x7fortet python\n"
# setuptools must get as far as finding no compiler, for a package to do without its extension.
_TOOLS = {"CXX": "clang++", "CCSHARED": "-fPIC", "AR": "ar", "ARFLAGS": "rcs"}
_TOOLS |= {"LDSHARED": "clang -shared", "LDCXXSHARED": "clang++ -shared"}


def site_folder(prefix: str) -> str:
    return f"{prefix}/lib/python3.13/site-packages"


OWN_PACKAGES = site_folder(imports.READ_ONLY_PREFIX.rstrip("/"))
INSTALLED = site_folder(PREFIX)

_read_path_files: set[str] = set()


def _read_new_path_files(folder: str, names: list[str] | set[str]) -> None:
    for name in sorted([name for name in names if name.endswith(".pth")]):
        path = f"{folder}/{name}"
        if path not in _read_path_files and not name.startswith("."):
            _read_path_files.add(path)
            site.addpackage(folder, name, None)


class InstalledFinder(imports.FreshFinder):
    """For a folder that need not exist yet. An interpreter outlives what pip does, so it reads each
    .pth file when it first sees it."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        if names := vars(self)["_path_cache"]:
            _read_new_path_files(self.path, names)
        return spec


def _finder_for_installed(path: str) -> InstalledFinder:
    if path != INSTALLED:
        raise ImportError("it is another folder", path=path)
    finder = InstalledFinder(path)
    vars(finder)["_loaders"] = vars(imports._fresh_finder("/"))["_loaders"]
    return finder


def install() -> None:
    """Call once sys.path is final."""
    sys.prefix = sys.exec_prefix = sys.base_prefix = sys.base_exec_prefix = PREFIX
    site.PREFIXES.insert(0, PREFIX)
    for name, module in sys.modules.items():
        if name.startswith("_sysconfigdata"):
            module.build_time_vars.update(_TOOLS)
    sys.path.insert(sys.path.index(OWN_PACKAGES), INSTALLED)
    sys.path_hooks.insert(0, _finder_for_installed)
    sys.path_importer_cache[INSTALLED] = _finder_for_installed(INSTALLED)


def write_command(path: str) -> None:
    """Makes an executable file that runs Python, or pip if it has such a name."""
    with suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "wb") as file:
        file.write(_COMMAND)
    os.chmod(path, 0o755)


def _find_command(name: str) -> str | None:
    """None for the system's own."""
    if "/" in name:
        return os.path.abspath(name)
    for folder in os.environ.get("PATH", "/bin").split(":"):
        if folder in ("/usr/bin", "/bin"):
            break
        if os.access(path := os.path.join(folder, name), os.X_OK):
            return os.path.abspath(path)
    return None


def enter(command: str) -> None:
    """Takes up the virtual environment that the command lies in, if there is one."""
    path = _find_command(command)
    if not path or path.startswith(("/usr/bin/", "/bin/")):
        return
    folder, name = os.path.split(path)
    prefix = os.path.dirname(folder)
    try:
        with open(f"{prefix}/pyvenv.cfg", encoding="utf-8", errors="replace") as file:
            settings = file.read().lower().replace(" ", "").split()
    except OSError:
        return
    sys.executable = f"{folder}/python3" if name in PIP_COMMANDS else path
    sys.prefix = sys.exec_prefix = prefix
    site.PREFIXES.insert(0, prefix)
    sys.path.insert(sys.path.index(INSTALLED), site_folder(prefix))
    if "include-system-site-packages=true" not in settings:
        site.PREFIXES.remove(PREFIX)
        sys.path[:] = [each for each in sys.path if each not in (INSTALLED, GIVEN_PACKAGES)]


def run_site(leading: list[str]) -> list[str]:
    """Does what `site` would as a command starts. `leading` is the folders of PYTHONPATH. Returns
    the folders that this, or pip, has filled."""
    before = set(sys.path)
    filled = []
    for folder in map(site_folder, site.PREFIXES):
        if folder != OWN_PACKAGES and os.access(folder, os.F_OK):
            filled.append(folder)
            _read_new_path_files(folder, os.listdir(folder))
    if any(os.access(f"{folder}/sitecustomize.py", os.F_OK) for folder in leading + filled):
        site.execsitecustomize()
    return [folder for folder in sys.path if folder in filled or folder not in before]
