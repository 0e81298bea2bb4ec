"""From the body of an HTTP request to the arguments of a Service's call.

Each body is stated once, as a model that both validates it and describes it in /openapi.json. The
policy checks what is inside an object or an array, as it does for a caller in Python.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, RootModel, ValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from ulmc.features.spelling import listing
from ulmc.serving.bounds import MOST_SLOTS
from ulmc.support.checks import Label

MOST_BYTES = 10**6
MOST_ITEM_BYTES = 10**8  # of a catalogue
DEEPEST = 32

_Row = dict[str, object] | list[float | bool]
_Amounts = dict[str, float] | list[float]
_Names = list[str | int | float]
_AMOUNTS = "A number for each arm or stored item, by its name; or for each candidate, in order"
_CHOICES = "arms, stored items' ids, or candidates' positions"


class Decide(BaseModel, strict=True, extra="forbid"):
    context: _Row | None = Field(None, description="The features, by name")
    id: str | int | None = Field(None, description="A second call with it returns the first answer")
    eligible: _Names | None = Field(None, description=f"What to choose among: {_CHOICES}")
    exclude: _Names | None = Field(None, description="For a shared policy: what not to choose")
    values: _Amounts | None = Field(None, description=_AMOUNTS)
    costs: _Amounts | None = Field(None, description=_AMOUNTS)
    candidates: list[_Row] | None = Field(
        None, description="For a shared policy: their features, in place of the stored items"
    )


class Slate(Decide):
    k: int = Field(ge=1, le=MOST_SLOTS, description="How many to choose")


class Reward(BaseModel, strict=True, extra="forbid"):
    """It needs a `value`, a `usage`, or both."""

    id: str | int
    value: float | int | bool | None = Field(None, description="Needed unless there is `usage`")
    usage: dict[str, float | bool | None] | None = Field(
        None, description="What it used of each limit"
    )


class Items(RootModel[list[dict[str, object]]]):
    """The whole catalogue. Each item has an `id`, and any features."""

    root: list[dict[str, object]] = Field(min_length=1)


async def read_body(request: Request, model: type[BaseModel]) -> dict[str, Any]:
    """Return the body's fields, without those that are null. An empty body has none."""
    body = _parse(await bytes_of(request, MOST_BYTES) or b"{}")
    if not isinstance(body, dict):
        raise ValueError(f"the body must be a JSON object, not {body!r:.60}")
    try:
        model.model_validate(body)
    except ValidationError as error:
        # A misspelt field explains why another is missing. Otherwise name the deepest fault.
        worst = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        raise ValueError(_cause(worst, model, body)) from None
    return {name: value for name, value in body.items() if value is not None}


def parse_items(body: bytes) -> list[Any]:
    """Return the list in a catalogue's body. The service checks each item, and names a bad one."""
    # A hook in Python lets other threads run during a long parse.
    items = _parse(body, object_hook=lambda item: item)
    if not isinstance(items, list):
        raise ValueError(f"the body must be a JSON array of items, not {items!r:.60}")
    return items


def _cause(problem: ErrorDetails, model: type[BaseModel], body: dict[Any, Any]) -> str:
    """Return what pydantic found wrong with a body, in JSON's words and not in Python's."""
    # A field's name that is not valid Unicode has no location, and is itself the input.
    name, *_ = problem["loc"] or [problem["input"]]
    if problem["type"] == "missing":
        return f"the body lacks the field {name!r}"
    if name not in model.model_fields:
        return f"the body has the field {name!r:.60}; it takes {listing(model.model_fields)}"
    field = model.model_json_schema()["properties"][name]
    if problem["type"] in ("greater_than_equal", "less_than_equal"):
        return (
            f"{name} must be from {field['minimum']} to {field['maximum']}, not {body[name]!r:.60}"
        )
    if problem["input"] is not body[name]:
        return f"{name} cannot hold {json.dumps(problem['input']):.60}: see /openapi.json"
    kinds = [each["type"] for each in field.get("anyOf", [field]) if each["type"] != "null"]
    wanted = " or ".join(kinds).replace("number or integer", "number")
    return f"{name} must be a JSON {wanted}, not {problem['input']!r:.60}"


def with_labels(fields: dict[str, Any], arms: Sequence[Label]) -> dict[str, Any]:
    """Return the fields with each arm as the policy labels it. A JSON key turns 5 into "5"."""
    if not fields.keys() & {"eligible", "values", "costs"}:
        return fields
    known = set(arms)
    found = dict(fields)
    if "eligible" in fields:
        found["eligible"] = [_label_among(known, arm) for arm in fields["eligible"]]
    for name in ("values", "costs"):
        amounts = fields.get(name)
        if isinstance(amounts, dict):
            found[name] = {_label_among(known, arm): x for arm, x in amounts.items()}
    return found


def _label_among(arms: set[Label], given: object) -> object:
    """Return the arm that is the same text or the same number, or else what was given."""
    if isinstance(given, bool) or not isinstance(given, str | int | float) or given in arms:
        return given
    for convert in (str, int, float) if isinstance(given, str) else (str,):
        with suppress(ValueError):
            if convert(given) in arms:
                return convert(given)
    return given


async def bytes_of(request: Request, most: int) -> bytes:
    too_long = HTTPException(413, f"the body is longer than {most:,} bytes")
    announced = int(request.headers.get("content-length", 0))
    if announced > most:
        raise too_long
    body = bytearray()
    cut_off = ValueError("the body was cut off")
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_long
    except ClientDisconnect:
        raise cut_off from None
    if len(body) < announced:
        raise cut_off
    return bytes(body)


def _parse(body: bytes, object_hook: Callable[[Any], Any] | None = None) -> object:
    """Parse JSON. Pydantic's parser would refuse a byte order mark, or half of a surrogate pair."""
    too_deep = ValueError(f"the body is nested more than {DEEPEST} deep")
    try:
        parsed = json.loads(body, object_hook=object_hook)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    # Counting brackets is quick, and rules out most bodies.
    if body.count(b"{") + body.count(b"[") > DEEPEST and _is_too_deep(parsed):
        raise too_deep
    return parsed


def _is_too_deep(parsed: object) -> bool:
    values = [parsed]
    for _ in range(DEEPEST):
        values = [
            inner
            for outer in values
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(value, dict | list) for value in values)
