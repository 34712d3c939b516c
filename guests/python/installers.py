"""pip and venv, fitted to the sandbox. The code that the edits call is in lib/_ortetlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import edits, sources
from builder.cache import files_under, step
from builder.edits import Edit, after, before, replace

from . import config
from .bytecode import Compiler

PIP = [
    Edit(
        "the sandbox's defaults",
        "The indexes are those that the host has granted, and nothing is cached among the files.",
        {
            "cli/base_command.py": [
                after(
                    "        options, args = self.parse_args(args)\n",
                    "        installer.adjust(self.name, options)\n",
                )
            ]
        },
    ),
    Edit(
        "HTTP through the host",
        "The host connects and checks certificates, and the guest has no TLS library.",
        {
            "network/session.py": [
                before(
                    "    def update_index_urls(",
                    "    def get_adapter(self, url):\n"
                    '        if url.lower().startswith(("http://", "https://")):\n'
                    "            return installer.HostAdapter()\n"
                    "        return super().get_adapter(url)\n\n",
                ),
                replace("= user_agent()", '= f"pip/{__version__}"'),
            ],
            "cli/index_command.py": [replace("= _create_truststore_ssl_context()", "= None")],
            "cli/main.py": [
                after(
                    "def _main(args: list[str] | None, *, cli: bool) -> int:\n",
                    '    warnings.filterwarnings("ignore", "urllib3 v2 only supports OpenSSL")\n',
                )
            ],
            "utils/compat.py": [after("def has_tls() -> bool:\n", "    return True\n")],
        },
    ),
    Edit(
        "wheels for WebAssembly",
        "The guest answers as Linux does, but loads other wheels, and only those the host saw.",
        {
            "utils/compatibility_tags.py": [
                replace(
                    "    return supported\n",
                    "    return supported if platforms else installer.tags(supported)\n",
                )
            ],
            "operations/install/wheel.py": [
                after(
                    "                record=record,\n            )\n",
                    "            installer.keep_libraries(z.namelist(), scheme)\n",
                )
            ],
        },
    ),
    Edit(
        "projects that are built in",
        "No other version of one could work, so the guest's always counts as installed.",
        {
            "index/package_finder.py": [
                before(
                    "        if project_name in self._all_candidates:\n",
                    "        if installer.is_fixed(project_name):\n            return []\n",
                )
            ],
            "resolution/resolvelib/factory.py": [
                replace(
                    "self._installed_dists = {}",
                    "self._installed_dists = installer.fixed_distributions()",
                ),
                replace(
                    "            if self._force_reinstall:\n",
                    "            if self._force_reinstall and not installer.is_fixed(name):\n",
                ),
                before(
                    "        # Check if only final releases are allowed for this package\n",
                    "        installer.explain_fixed(req.project_name)\n",
                ),
            ],
            "operations/install/wheel.py": [
                before(
                    "    with ZipFile(wheel_path, allowZip64=True) as z:\n",
                    "    installer.refuse_fixed(name)\n",
                )
            ],
            "metadata/importlib/_envs.py": [
                replace(
                    "yield from finder.find(location)",
                    "yield from installer.visible(location, finder.find(location))",
                )
            ],
        },
    ),
    Edit(
        "read-only packages",
        "Those of the guest and of `packages` cannot be removed. What is installed comes first.",
        {
            "utils/misc.py": [
                replace(
                    "    if not running_under_virtualenv():\n        return True\n",
                    "    if not running_under_virtualenv():\n"
                    '        return not path.startswith(("/opt/python/", "/opt/packages"))\n',
                )
            ],
            "build_env/virtual.py": [
                replace("= site.getsitepackages()", '= [*site.getsitepackages(), "/opt/packages"]')
            ],
        },
    ),
]

VENV = [
    Edit(
        "an interpreter that is no file",
        "There is nothing to link to or copy. A file that names the guest runs it.",
        {
            "venv/__init__.py": [
                replace("copier(context.executable, path)", "write_command(path)"),
                after("import types\n", "from _ortetlib.environments import write_command\n"),
            ]
        },
    )
]


def _edited(files: Mapping[str, Path], changes: Sequence[Edit], top: str) -> dict[str, bytes]:
    contents = {name: path.read_bytes() for name, path in files.items()}
    for name in edits.files(changes):
        text = edits.apply(changes, name, contents[top + name].decode())
        # At the end, since no line may come before one that imports from __future__.
        text += "\nfrom _ortetlib import installer\n" if " installer." in text else ""
        contents[top + name] = text.encode()
    return contents


@step
def _layer(
    out: Path, compiler: Compiler, pip: Path, library: Path, changes: Sequence[Sequence[Edit]]
) -> None:
    venv = {
        f"venv/{name}": path
        for name, path in files_under(library / "venv").items()
        if not name.startswith("scripts/nt/")
    }
    files = {
        f"site-packages/{n}": c
        for n, c in _edited(files_under(pip), changes[0], "pip/_internal/").items()
    }
    files |= _edited(venv, changes[1], "")
    compiler.install(out, {f"{config.LIBRARY}/{name}": text for name, text in files.items()})


def layer(compiler: Compiler, source: Path) -> Path:
    return _layer(compiler, sources.unpack("pip"), source / "Lib", [PIP, VENV])


def pip_license() -> Path:
    """Those of the libraries that it bundles are beside it, in the pack's files."""
    return min(sources.unpack("pip").glob("*.dist-info/licenses/LICENSE.txt"))
