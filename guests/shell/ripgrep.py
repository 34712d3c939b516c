"""ripgrep. Rust's library for Emscripten is its one for WebAssembly that expects Unix and musl, so
that is linked with our musl. src/rg_system.c bridges what differs between the two."""

import json
import os
import shutil
from pathlib import Path

from builder import edits, jobs, rust, sources, words
from builder.cache import step
from builder.edits import Edit, after, append, replace

from . import others

TARGET = "wasm32-unknown-emscripten"
FLAGS = ["-Ctarget-feature=+simd128", "-Crelocation-model=static", "-Clinker=true"]
# This library rules out panic=abort. Instead nothing catches, and a throw ends the program.
FLAGS += ["-Cllvm-args=-enable-emscripten-cxx-exceptions=0"]
CHOICES = ["--frozen", "--features=pcre2", f"--target={TARGET}"]

# The functions that src/rg_system.c stands in front of.
WRAPPED = words("__errno_location strerror_r stat lstat fstat")
LINK_OPTIONS = [f"--wrap={name}" for name in WRAPPED]

RUN_INPUT = """
fn has_input() -> bool {
    use std::{io::BufRead, os::unix::fs::{FileTypeExt, MetadataExt}};
    const RUN_INPUT: (u64, u64) = (66, 4); // as the kernel numbers it
    let Ok(found) = std::fs::metadata("/dev/stdin") else { return false };
    if (found.dev(), found.ino()) == RUN_INPUT {
        return !std::io::stdin().lock().fill_buf().is_ok_and(|ahead| ahead.is_empty());
    }
    found.is_file() || found.file_type().is_fifo() || found.file_type().is_socket()
}
"""

CHILD = """
#[derive(Debug)]
struct Child {
    pid: i32,
    errors: i32,
    stdout: Option<process::ChildStdout>,
    stderr: Option<process::ChildStderr>,
}

extern "C" {
    fn rg_spawn(words: *const u8, length: usize, output: &mut i32, errors: &mut i32) -> i32;
    fn rg_wait(pid: i32, errors: i32) -> i32;
}

impl Child {
    fn spawn(command: &process::Command) -> io::Result<Child> {
        use std::os::fd::{FromRawFd, OwnedFd};
        let mut words = vec![];
        for word in [command.get_program()].into_iter().chain(command.get_args()) {
            words.extend(word.as_encoded_bytes());
            words.push(0);
        }
        let (mut output, mut errors) = (-1, -1);
        let pid = unsafe { rg_spawn(words.as_ptr(), words.len(), &mut output, &mut errors) };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        let own = |fd| unsafe { OwnedFd::from_raw_fd(fd) };
        Ok(Child { pid, errors, stdout: Some(own(output).into()), stderr: Some(own(errors).into()) })
    }

    fn wait(&self) -> io::Result<process::ExitStatus> {
        Ok(std::os::unix::process::ExitStatusExt::from_raw(unsafe { rg_wait(self.pid, self.errors) }))
    }
}
"""  # noqa: E501

SPAWN = """command
            .stdout(process::Stdio::piped())
            .stderr(process::Stdio::piped())
            .spawn()?"""

EDITS = [
    Edit(
        "one thread",
        "There are no others. It also leaves the parallel search out of the module.",
        {
            "crates/core/flags/hiargs.rs": [
                replace("if low.sort.is_some() || paths.is_one_file {", "if true {")
            ],
            "crates/core/main.rs": [replace("if args.threads() == 1 =>", "if true =>", 2)],
        },
    ),
    Edit(
        "the run's input",
        "It is a pipe even if the run has none, and then `rg WORD` is to search the folder. "
        "Nor can this library duplicate a descriptor, as ripgrep's own test does.",
        {
            "crates/core/flags/hiargs.rs": [
                replace(
                    "grep::cli::is_readable_stdin()",
                    "matches!(low.mode, Mode::Search(_)) && has_input()",
                ),
                append(RUN_INPUT),
            ]
        },
    ),
    Edit(
        "children",
        "Rust's library starts them with fork, and reads their errors on a thread.",
        {
            "vendor/grep-cli/src/process.rs": [
                replace(SPAWN, "Child::spawn(command)?"),
                replace("if self.async_stderr {", "if false {"),
                replace("child: process::Child,", "child: Child,"),
                append(CHILD),
            ]
        },
    ),
    Edit(
        "our PCRE2",
        "The crate would compile its own copy.",
        {"vendor/pcre2-sys/Cargo.toml": [after("[package]\n", "build = false\n")]},
    ),
    Edit(
        "no revision",
        "The build would ask git, and find whatever repository the cache lies in.",
        {"build.rs": [replace("    set_git_revision_hash();\n", "")]},
    ),
]


@step
def _crates(out: Path, source: Path, tools: rust.Toolchain) -> None:
    """Those of its Cargo.lock, which has the sha256 of each."""
    tools.cargo("vendor", "--locked", out, cwd=source)
    for sums in out.glob("*/.cargo-checksum.json"):  # which would forbid the edits
        sums.write_text(json.dumps(json.loads(sums.read_text()) | {"files": {}}))


@step
def _ripgrep(out: Path, source: Path, crates: Path, tools: rust.Toolchain) -> None:
    tree = out / "tree"
    shutil.copytree(source, tree, copy_function=os.link)
    shutil.copytree(crates, tree / "vendor", copy_function=os.link)
    for name in edits.files(EDITS):
        text = edits.apply(EDITS, name, (tree / name).read_text("utf-8"))
        (tree / name).unlink()
        (tree / name).write_text(text, "utf-8")
    settings = ['source.crates-io.replace-with="here"', 'source.here.directory="vendor"']
    settings += ['profile.release-lto.panic="unwind"']
    choices = [*CHOICES, *(f"--config={setting}" for setting in settings)]
    tools.cargo(
        *("rustc", *choices, "--bin=rg", "--profile=release-lto", f"--jobs={jobs.COUNT}"),
        *("--", f"--emit=obj={out}/rg.o"),
        cwd=tree,
        flags=[*FLAGS, f"--remap-path-prefix={tree}="],
    )
    listed = tools.cargo("tree", *choices, "--edges=normal", "--prefix=none", cwd=tree)
    with (out / "licenses").open("wb") as notices:
        for crate in sorted({line.split()[0] for line in listed.splitlines()}):
            folder = tree if crate == "ripgrep" else tree / "vendor" / crate
            for file in sorted(folder.glob("LICENSE*")):
                notices.write(f"==== {crate}: {file.name}\n\n".encode() + file.read_bytes() + b"\n")
    shutil.rmtree(tree)


def _built() -> Path:
    source, tools = sources.unpack("ripgrep"), rust.toolchain()
    return _ripgrep(source, _crates(source, tools), tools)


def licenses() -> Path:
    return _built() / "licenses"


def program() -> list[Path]:
    return [_built() / "rg.o", *others.own("rg_system"), *others.pcre2()]
