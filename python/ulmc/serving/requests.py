"""From the body of an HTTP request to the arguments of a Service's call."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from ulmc.features.spelling import listing
from ulmc.support.checks import Label

MOST_BYTES = 10**6
DEEPEST = 32

_AMOUNTS = {
    "description": "A number for each arm, by its label; or for each candidate, in order",
    "type": ["object", "array"],
}
_ID = {"type": ["string", "integer"]}
# Each body is stated once, as JSON Schema, for the checks here and for /openapi.json.
DECIDE: dict[str, Any] = {
    "properties": {
        "context": {"description": "The features, by name", "type": ["object", "array"]},
        "id": _ID | {"description": "Your name for the decision. A second call returns the first."},
        "eligible": {"description": "The arms to choose among", "type": ["array"]},
        "values": _AMOUNTS,
        "costs": _AMOUNTS,
        "candidates": {
            "description": "For a shared policy: each one's features",
            "type": ["array"],
        },
    },
    "required": [],
}
SLATE = {"properties": DECIDE["properties"] | {"k": {"type": ["integer"]}}, "required": ["k"]}
REWARD = {
    "properties": {
        "id": _ID,
        "value": {"description": "Needed unless there is `usage`", "type": ["number", "boolean"]},
        "usage": {"description": "What the decision used of each limit", "type": ["object"]},
    },
    "required": ["id"],
}

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}


async def read_body(request: Request, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the body's fields, without those that are null. An empty body has none."""
    body = _parse(await _bytes_of(request) or b"{}")
    if not isinstance(body, dict):
        raise ValueError(f"the body must be a JSON object, not {body!r:.60}")
    known = schema["properties"]
    if unknown := [name for name in body if name not in known]:
        raise ValueError(f"the body has the field {unknown[0]!r:.60}; it takes {listing(known)}")
    fields = {name: value for name, value in body.items() if value is not None}
    if absent := [name for name in schema["required"] if name not in fields]:
        raise ValueError(f"the body lacks the field {absent[0]!r}")
    for name, value in fields.items():
        allowed = known[name]["type"]
        kind = _TYPES.get(type(value), "number")
        if kind not in allowed and not (kind == "integer" and "number" in allowed):
            raise ValueError(f"{name} must be a JSON {' or '.join(allowed)}, not {value!r:.60}")
    return fields


def with_labels(fields: dict[str, Any], arms: Sequence[Label]) -> dict[str, Any]:
    """Return the fields with each arm as the policy labels it. A JSON key turns 5 into "5"."""
    if not fields.keys() & {"eligible", "values", "costs"}:
        return fields
    known = set(arms)
    found = dict(fields)
    if "eligible" in fields:
        found["eligible"] = [label_among(known, arm) for arm in fields["eligible"]]
    for name in ("values", "costs"):
        amounts = fields.get(name)
        if isinstance(amounts, dict):
            found[name] = {label_among(known, arm): x for arm, x in amounts.items()}
    return found


def label_among(arms: set[Label], given: Any) -> Any:
    """Return the arm that is the same text or the same number, or else what was given."""
    if type(given) not in (str, int, float) or given in arms:
        return given
    for convert in (str, int, float) if isinstance(given, str) else (str,):
        with suppress(ValueError):
            if convert(given) in arms:
                return convert(given)
    return given


async def _bytes_of(request: Request) -> bytes:
    too_long = HTTPException(413, f"the body is longer than {MOST_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_long
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise too_long
    except ClientDisconnect:
        raise ValueError("the body was cut off") from None
    return body


def _parse(body: bytes) -> Any:
    too_deep = ValueError(f"the body is nested more than {DEEPEST} deep")
    try:
        parsed = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    # Counting brackets is quick, and rules out most bodies.
    if body.count(b"{") + body.count(b"[") > DEEPEST and _is_too_deep(parsed):
        raise too_deep
    return parsed


def _is_too_deep(parsed: Any) -> bool:
    values = [parsed]
    for _ in range(DEEPEST):
        values = [
            inner
            for outer in values
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(value, dict | list) for value in values)
