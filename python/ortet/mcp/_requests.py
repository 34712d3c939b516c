"""The tools' arguments. A class's docstring and fields are what the model reads."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Id = Annotated[str, Field(description="The id of a sandbox, from an earlier result.")]
IdOrNew = Annotated[
    str | None, Field(description="The id from an earlier result. Leave it out for a new sandbox.")
]
Name = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 ._-]{0,99}$", description="Such as 'sales-2026'.")
]
GuestPath = Annotated[str, Field(description="In the sandbox; relative to /home/user.")]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Run(Request):
    """Run code in a sandbox, and get its output, its last expression's value and its plots.

    Pass the result's `sandbox` to the next call to keep variables and files.
    """

    code: str
    language: str = Field("python", description="python, js, ts or shell, if it is installed.")
    sandbox: IdOrNew = None
    stdin: str = ""
    timeout: float | None = Field(None, gt=0, description="Seconds; at most the sandbox's limit.")


class Fork(Request):
    """Copy a sandbox, with its variables and files, and get the copy's id. It takes microseconds.

    Fork before a risky step, or once for each of several things to try.
    """

    sandbox: Id


class ReadFile(Request):
    """Read a sandbox's file: text as text, a picture as an image, and anything else in base64."""

    sandbox: Id
    path: GuestPath
    offset: int = Field(0, ge=0, description="In bytes; the `next_offset` of a long file.")


class WriteFile(Request):
    """Create or replace a file in a sandbox, and make its folders."""

    path: GuestPath
    content: str
    encoding: Literal["text", "base64"] = "text"
    sandbox: IdOrNew = None


class ListFiles(Request):
    """List the paths in a sandbox that match a pattern."""

    sandbox: Id
    pattern: str = Field("**", description="With *, ?, [...] and **; relative to /home/user.")


class Save(Request):
    """Save a sandbox under a name. It then outlasts its id and this server."""

    sandbox: Id
    name: Name
    overwrite: bool = False


class Load(Request):
    """Get a new sandbox in the state that was saved under a name."""

    name: Name


class Check(Request):
    """Type-check TypeScript without running it. Give one of `code`, `files` and `sandbox`."""

    code: str | None = Field(None, description="One file, which is named entry.ts.")
    files: dict[str, str] | None = Field(None, description="Names with their contents.")
    sandbox: str | None = Field(None, description="Check the project in its /home/user.")
    entry: list[str] | None = Field(None, description="Default: all the project's files.")


class Close(Request):
    """Free a sandbox that is no longer needed, and stop its run if there is one."""

    sandbox: Id
