"""Laying out an untrained policy's features from a request, so that an odd one locks nobody out.

The first request says whether contexts have names, and how long an array is. That layout is
tentative until a few decisions have suited it. Until then, a request that does not suit it starts
the policy afresh, and the decisions so far are learned again.
"""

from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.engine import VERY_MANY
from ulmc.policies.loading import Policy, untrained
from ulmc.serving import lessons
from ulmc.serving.database import Database
from ulmc.serving.schema import CLOSED, WAITING, decisions

_ENOUGH = 5  # requests that settle a layout
_LOOKED_AT = 20  # of the newest requests
# The key, in a policy's notes, of how many more requests it must learn. It is absent if none.
_UNPROVEN = "unproven"

LEARN_AGAIN = (
    decisions.update().where(decisions.c.batch > WAITING).values(batch=CLOSED, outcome=None)
)


def lay_out(policy: Policy, ask: Callable[[Policy], object]) -> None:
    """Give a policy its first request, unless another worker has. `ask` may refuse it."""
    engine = engine_of(policy)
    if engine.has_features:
        return
    engine.notes[_UNPROVEN] = _ENOUGH
    ask(policy)
    engine.open_to_strangers(trusts_present_keys=False)
    engine.waiting_elsewhere = VERY_MANY  # until it is first taught


def started_afresh(policy: Policy, ask: Callable[[Policy], object]) -> Policy | None:
    """Return an untrained policy that is laid out for a request, or None if this one must stay."""
    from ulmc.serving.item_features import read_items_alike  # loads pandas

    if _UNPROVEN not in engine_of(policy).notes:
        return None
    blank = untrained(policy)
    read_items_alike(blank, policy)
    lay_out(blank, ask)
    return blank


def settle(policy: Policy) -> None:
    engine_of(policy).notes.pop(_UNPROVEN, None)


def count_learned(policy: Policy, requests: int) -> None:
    notes = engine_of(policy).notes
    if (left := notes.pop(_UNPROVEN, 0) - requests) > 0:
        notes[_UNPROVEN] = left


def is_tentative(database: Database, policy: Policy) -> bool:
    if _UNPROVEN not in engine_of(policy).notes:
        return False
    newest = lessons.select().filter_by(slot=0).order_by(sa.desc(decisions.c.time))
    decoder = lessons.Decoder(database, policy)
    suited = 0
    for row in database.rows(newest.limit(_LOOKED_AT)):
        with suppress(*lessons.UNREADABLE):
            lesson = decoder.lesson(row)
            suited += lesson is None or lessons.predicted(policy, lesson) is not None
    return suited < _ENOUGH
