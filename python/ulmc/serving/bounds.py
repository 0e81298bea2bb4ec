"""The bounds on one request, which keep it from slowing down all later ones."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ulmc.features.encoding import Encoding
from ulmc.features.nesting import flatten, only_amounts
from ulmc.features.plain import from_plain

MOST_SLOTS = 250
MOST_NEW_KEYS = 1000  # Every later copy of the policy has a column for each.
MOST_CONTEXT_BYTES = 20 * 10**6  # of a context as JSON, times the slots, each of which learns it

_LEAST_KEY_BYTES = 5  # as in "k":1


def check_size(
    encodings: Iterable[Encoding | None], context: str, candidates: Sequence[str | None]
) -> None:
    """Refuse a decision that is too large to learn, given as it would be stored.

    `candidates` has one entry for each slot.
    """
    slots = len(candidates)
    if len(context) * slots > MOST_CONTEXT_BYTES:
        raise ValueError(
            f"the context has {len(context):,} bytes, but at most "
            f"{MOST_CONTEXT_BYTES // slots:,} are allowed with k = {slots}"
        )
    rows = [context, *filter(None, candidates)]
    if sum(map(len, rows)) <= MOST_NEW_KEYS * _LEAST_KEY_BYTES:
        return
    known = {key for encoding in filter(None, encodings) for key in encoding.names}
    new = {key for row in rows for key in _keys_of(from_plain(json.loads(row)))} - known
    if len(new) > MOST_NEW_KEYS:
        raise ValueError(
            f"a decision may bring {MOST_NEW_KEYS:,} new keys, but this one has {len(new):,}: pass "
            "names that come and go as a list of strings, or in a dict of numbers"
        )


def _keys_of(row: object) -> Iterable[Any]:
    return flatten(row, only_amounts) if isinstance(row, Mapping) else ()
