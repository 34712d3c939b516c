"""Prints a repository's history and its top folder, as read by a Rust guest: log.py MODULE REPO.

The guest parses what may be hostile, and can reach only the keys under objects/. It reads loose
objects, so try it on a repository that was made with `git init`, not on a packed clone.
"""

import sys
from pathlib import Path

import ortet

ERRORS = {-1: "is not a loose object", -2: "could not be read", -3: "is garbage"}


def show(guest: ortet.Instance, name: str) -> str:
    address = guest.call("alloc", len(name))
    guest.write(address, name)
    answer = guest.call("show", address, len(name))
    if answer in ERRORS:
        sys.exit(f"{name} {ERRORS[answer]}")
    address, length = answer >> 32, answer & 0xFFFFFFFF
    text = guest.read(address, length).decode(errors="replace")
    guest.call("dealloc", address, length)
    return text.partition("\n")[2]  # the first line is the object's kind


def main(module: str, repository: str) -> None:
    folder = Path(repository, ".git")
    head = (folder / "HEAD").read_text().strip()
    if head.startswith("ref: "):
        head = (folder / head.removeprefix("ref: ")).read_text().strip()

    objects = ortet.DirStore(folder).grant(read="objects/")
    with ortet.Module(module).start(wasi=False, store=objects) as guest:
        trees = []
        commit: str | None = head
        while commit:
            headers, _, message = show(guest, commit).partition("\n\n")
            fields = dict(line.partition(" ")[::2] for line in reversed(headers.splitlines()))
            print(commit, message.partition("\n")[0])
            trees.append(fields["tree"])
            commit = fields.get("parent")
        print(show(guest, trees[0]), end="")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
