"""node's own lib/, and the npm packages that lib/bindings/ uses in place of node's C++."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

from builder import edits, sources, words
from builder.cache import files_under, step
from builder.edits import Edit, after, replace

PACKAGES = words("""whatwg-url tr46 iconv-lite noble-hashes minimatch brace-expansion
balanced-match acorn cjs-module-lexer""")

# What lib/builtins/standins.js replaces, and what has no use here.
LEFT_OUT = words("""_tls_* async_hooks* cluster* console* dns* domain* http2* inspector* module*
process* repl* sea* timers* tls* trace_events* v8* wasi* worker_threads* internal/async_hooks*
internal/bootstrap/* internal/cluster/* internal/debugger/* internal/dns/* internal/http2/*
internal/inspector* internal/main/[!t]* internal/modules/* internal/policy/* internal/repl*
internal/process/[!w]* internal/timers* internal/tls/* internal/v8_prof* internal/worker*""")

EDITS = [
    Edit(
        "codes in stacks",
        "node puts an error's code into its stack from a callback of V8's.",
        {
            "internal/errors.js": [
                replace(
                    "class NodeError extends Base {",
                    "class NodeError extends internalBinding('errors').withCodeInStack(Base) {",
                    3,
                ),
                replace(
                    "Error.stackTraceLimit && ErrorCaptureStackTrace(error, wrappedFn);",
                    "// Stacks hold none of the library's frames.",
                ),
            ]
        },
    ),
    Edit(
        "source of an assertion",
        "node finds it through V8's call sites, and only in a file.",
        {
            "internal/assert/utils.js": [
                replace(
                    "message = getErrMessage(message, fn);",
                    "message = internalBinding('errors').describeFalsy();",
                )
            ]
        },
    ),
    Edit(
        "widths without ICU",
        "node's other way to measure text needs no tables.",
        {
            "internal/util/inspect.js": [
                replace("if (internalBinding('config').hasIntl) {", "if (false) {")
            ]
        },
    ),
    Edit(
        "no private symbols",
        "QuickJS has none, and any other would show when the buffer is printed.",
        {"internal/buffer.js": [replace("obj[untransferable_object_private_symbol] = true;", "")]},
    ),
    Edit(
        "crypto without OpenSSL",
        "lib/crypto/ stands in for it.",
        {"internal/util.js": [replace("= !process.versions.openssl;", "= false;")]},
    ),
    Edit(
        "windows-1252",
        "This release takes it for ISO-8859-1, which lacks the euro sign and the curly quotes.",
        {"internal/encoding.js": [replace("= enc === 'windows-1252';", "= false;")]},
    ),
    Edit(
        "clients through the gate",
        "A request goes to a server in the sandbox if one listens, and else to the host.",
        {
            "_http_agent.js": [
                replace("= net.createConnection;", "= internalBinding('gate').connect;")
            ],
            "_http_client.js": [
                replace("net.createConnection(opts)", "internalBinding('gate').connect(opts)")
            ],
            "https.js": [
                replace("tls.connect(options)", "internalBinding('gate').connectSecurely(options)")
            ],
        },
    ),
    Edit(
        "no cache of random numbers",
        "Each fork draws its own, so none may be drawn ahead of their use.",
        {
            "internal/crypto/random.js": [
                replace(
                    "const randomCache = new FastBuffer(6 * 1024);",
                    "const randomCache = new FastBuffer(6);",
                ),
                replace("return disableEntropyCache ?", "return true ?"),
            ]
        },
    ),
    Edit(
        "tests in each run",
        "Each run is a process to the test runner, which keeps one tree of tests for a process.",
        {
            "internal/test_runner/harness.js": [
                after(
                    "let reportersSetup;",
                    " internalBinding('errors').beforeEachRun(() => { globalRoot = undefined; });",
                )
            ]
        },
    ),
]

_COMMENT = re.compile(r"^[ \t]*(?://.*|/\*(?:[^*]|\*(?!/))*\*/[ \t]*)\n", re.MULTILINE)


def _macros(header: Path, pattern: str) -> dict[str, str]:
    found = re.findall(rf"^#\s*define\s+({pattern})\s+(\S.*)", header.read_text(), re.MULTILINE)
    return {name: value.partition("/*")[0].strip() for name, value in found}


def _numbers(macros: dict[str, str]) -> dict[str, int]:
    """Those that are a number, or the name of another."""
    values = {name: macros.get(value, value) for name, value in macros.items()}
    found = {name: re.fullmatch(r"\(?(-?\d+)\)?", value) for name, value in values.items()}
    return {name: int(match[1]) for name, match in found.items() if match}


def _error_numbers(node: Path, libc: Path) -> dict[str, object]:
    linux = _numbers(_macros(libc / "generic-musl/bits/errno.h", r"E\w+"))
    headers = "".join(path.read_text() for path in sorted(libc.glob("wasm-wasi-musl/wasi/*.h")))
    numbers = dict(re.findall(r"define (__WASI_ERRNO_\w+) \(UINT16_C\((\d+)\)\)", headers))
    wasi = _macros(libc / "wasm-wasi-musl/__errno_values.h", r"E\w+")
    own = _numbers(_macros(node / "deps/uv/include/uv/errno.h", r"UV__\w+"))
    listed = re.findall(r'XX\((\w+),\s*\\?\s*"(.*)"\)', (node / "deps/uv/include/uv.h").read_text())
    return {
        "linux": dict(sorted(linux.items())),
        "wasi": {numbers[macro]: name for name, macro in wasi.items() if macro in numbers},
        "uv": [
            [-linux[name] if name in linux else own[f"UV__{name}"], name, message]
            for name, message in listed
        ],
    }


def _compression(zlib: Path, brotli: Path) -> dict[str, int]:
    constants = _numbers(_macros(zlib / "zlib.h", r"Z_\w+"))
    for name in "encode.h", "decode.h":
        header = brotli / "c/include/brotli" / name
        constants |= _numbers(_macros(header, r"BROTLI_(?:MIN|MAX|DEFAULT|LARGE)_\w+"))
        members = re.findall(r"^  (BROTLI_\w+) = (\d+)", header.read_text(), re.MULTILINE)
        constants |= {member: int(value) for member, value in members}
    return constants


@step
def _collect(out: Path, trees: dict[str, Path], libc: Path) -> None:
    files = {
        f"node/{name}": _COMMENT.sub("", edits.apply(EDITS, name, path.read_text("utf-8")))
        for name, path in files_under(trees["node"] / "lib").items()
        if not any(fnmatchcase(name, pattern) for pattern in LEFT_OUT)
    }
    for package in PACKAGES:
        for name, path in files_under(trees[package]).items():
            if path.suffix in (".js", ".json"):
                files[f"packages/{package}/{name}"] = path.read_text("utf-8")
    files["errno.json"] = json.dumps(_error_numbers(trees["node"], libc))
    files["zlib.json"] = json.dumps(_compression(trees["zlib"], trees["brotli-with-encoder"]))
    for name, text in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text, "utf-8")


def collect(zig: Path) -> Path:
    names = ["node", "zlib", "brotli-with-encoder", *PACKAGES]
    return _collect({name: sources.unpack(name) for name in names}, zig / "lib/libc/include")


def licenses() -> dict[str, Path]:
    return {name: next(sources.unpack(name).glob("LICENSE*")) for name in ("node", *PACKAGES)}
