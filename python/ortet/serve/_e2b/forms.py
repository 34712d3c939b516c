"""Reading requests. A field that we do not know is refused, since it may ask for something."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request

from .._errors import Refusal

Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Environment = dict[Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")], Text]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, populate_by_name=True)


Kind = TypeVar("Kind", bound=Form)


def lacking(what: str) -> Refusal:
    return Refusal(501, f"ortet-serve has no {what}")


def _refusal(error: ValidationError) -> Refusal:
    first = error.errors(include_input=False)[0]
    place = ".".join(map(str, first["loc"]))[:200] or "the request"
    if first["type"] == "extra_forbidden":
        return Refusal(400, f"ortet-serve has no option {place}")
    return Refusal(400, f"{place}: {first['msg']}")


def parse(data: bytes, kind: type[Kind]) -> Kind:
    try:
        return kind.model_validate_json(data or b"{}")
    except ValidationError as error:
        raise _refusal(error) from None


async def body_of(request: Request, kind: type[Kind]) -> Kind:
    return parse(await request.body(), kind)


def query_of(request: Request, kind: type[Kind]) -> Kind:
    query = request.query_params
    fields = {name: query[name] for name in query if name != "api_key"}
    if "state" in fields:
        fields["state"] = ",".join(query.getlist("state"))
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise _refusal(error) from None
