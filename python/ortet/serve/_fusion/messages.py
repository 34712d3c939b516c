"""The request and the answer of /run_code, field for field as SandboxFusion has them."""

import codecs
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from ...mcp._upstream.config import explain
from .._errors import Refusal


class Job(BaseModel):
    """Other fields are ignored, as they are there. So is `compile_timeout`, for these languages."""

    code: str
    language: str
    stdin: str | None = None
    run_timeout: float = Field(10, gt=0)
    memory_limit_MB: int = -1  # Above 0, it is a limit.
    files: dict[str, str | None] = Field(default_factory=dict)  # in Base64
    fetch_files: list[str] = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)  # for pytest


def read_job(body: bytes) -> Job:
    try:
        return Job.model_validate_json(body.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise Refusal(422, explain(error)) from None


def answer(status: str, message: str, run: dict[str, Any] | None, files: dict[str, str]) -> bytes:
    return to_json(
        {
            "status": status,
            "message": message,
            "compile_result": None,
            "run_result": run,
            "executor_pod_name": None,
            "files": files,
        }
    )


def sandbox_error(message: str) -> bytes:
    """No verdict on the code: the fault is the request's or the server's."""
    return answer("SandboxError", message.encode(errors="replace").decode(), None, {})
