"""Storing decisions under their ids, and joining rewards to them."""

import json
import numbers
import os
import re
import time
import uuid
from datetime import datetime
from random import SystemRandom
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.limits import Usage, checked_usage
from ulmc.policies.loading import Policy
from ulmc.serving.choosing import Chosen
from ulmc.serving.database import Database
from ulmc.serving.schema import WAITING, decisions
from ulmc.serving.settings import ServiceSettings, checked_reward
from ulmc.support import checks, times
from ulmc.support.checks import Label

_LONGEST_ID = 256
_NAIVE_TIME = re.compile(r"[\d-]+[Tt ][\d:.,]+")
_uniform = SystemRandom().random

_HAS_ID = decisions.c.id == sa.bindparam("key")
_FIND = sa.select(decisions.c.arm, decisions.c.probability, decisions.c.offer).where(_HAS_ID)
_IS_IN_TIME = decisions.c.batch == WAITING, decisions.c.time >= sa.bindparam("earliest")
_REWARD = decisions.update().where(_HAS_ID, *_IS_IN_TIME).values(reward_time=sa.bindparam("now"))
_SET = _REWARD.values(reward=sa.bindparam("value"))
_ADD = _REWARD.values(reward=sa.func.coalesce(decisions.c.reward, 0.0) + sa.bindparam("value"))
_TOTAL = sa.select(decisions.c.reward).where(_HAS_ID)
# This changes nothing. It locks the row, and its row count says whether the report is in time.
_LOCK = decisions.update().where(_HAS_ID, *_IS_IN_TIME).values(usage=decisions.c.usage)
_USAGE = sa.select(decisions.c.usage).where(_HAS_ID)
_LATE = decisions.update().where(_HAS_ID).values(late_time=sa.bindparam("now"))
_LATE = _LATE.values(late_rewards=decisions.c.late_rewards + 1)
_SET_LATE = _LATE.values(late_reward=sa.bindparam("value"))
_LATE_SUM = sa.func.coalesce(decisions.c.late_reward, 0.0) + sa.bindparam("value")
_ADD_LATE = _LATE.values(late_reward=_LATE_SUM)


class Record(NamedTuple):
    """A stored decision. Report its reward under its `id`."""

    id: str
    arm: Label
    probability: float


class UnknownDecision(ValueError):
    def __init__(self, key: Any) -> None:
        super().__init__(f"there is no decision with the id {key!r:.60}")


def new_id() -> str:
    """Return a random id that starts with the time, so that inserts go to the end of the index."""
    return f"{int(time.time() * 1e3):012x}{os.urandom(10).hex()}"


def checked_id(given: Any) -> str:
    """Return a caller's id as text, so that 7 and "7" are the same id."""
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral | uuid.UUID):
        raise TypeError(f"an id must be text or a whole number, not {given!r:.60}")
    key = str.__str__(given) if isinstance(given, str) else str(given)
    if not (_can_be_stored(key) and 0 < len(key) <= _LONGEST_ID):
        raise ValueError(f"an id must have 1 to {_LONGEST_ID} valid characters, not {key!r:.60}")
    return key


def find(database: Database, key: str, slots: int | None) -> list[Record]:
    """Return the decision with this id, or an empty list if there is none.

    If `slots` is not None, return the whole stored slate, whatever its length.
    """
    found: list[Record] = []
    length = 1  # until a slate's first row gives its true length
    with database.reading() as connection:
        while len(found) < length:
            record_id = key if slots is None else f"{key}/{len(found)}"
            row = connection.execute(_FIND, {"key": record_id}).first()
            if row is None:
                break
            found.append(Record(record_id, json.loads(row.arm), row.probability))
            if slots is not None and len(found) == 1:
                length = json.loads(row.offer or "{}").get("slots", 0)
    # A length of 0 means that "a/0" is the id of a single decision, and not a slot of a slate "a".
    return found if length else []


def store(
    database: Database, key: str, chosen: Chosen, is_slate: bool, by_id: bool
) -> list[Record]:
    """Store the choices. If another worker was first with this id, return its choices instead."""
    choices = chosen.choices
    common = {"time": time.time(), "slate": key if is_slate else None, "by_id": by_id}
    rows = [
        common
        | {
            "id": f"{key}/{slot}" if is_slate else key,
            "arm": json.dumps(choice.arm),
            "probability": choice.probability,
            "slot": slot,
            "context": "" if slot else chosen.context,
            "draw": _uniform(),
            "candidate": choice.candidate,
            "holdout": choice.is_holdout,
            "offer": json.dumps(choice.offer),
        }
        for slot, choice in enumerate(choices)
    ]
    try:
        database.insert(decisions, rows)
    except sa.exc.IntegrityError:
        if stored := find(database, key, len(rows) if is_slate else None):
            return stored
        raise ValueError(f"another decision has the id of a slot of {key!r}") from None
    return [
        Record(str(row["id"]), choice.arm, choice.probability)
        for row, choice in zip(rows, choices, strict=True)
    ]


def add_reward(
    database: Database,
    settings: ServiceSettings,
    policy: Policy,
    given_id: Any,
    value: Any,
    usage: Usage,
) -> bool:
    """Store a decision's reward, its usage or both. Return whether the report came in time.

    If rewards are summed, only their total has to be in the model's range.
    """
    is_summed = settings.rewards == "sum"
    used = checked_usage(usage, engine_of(policy).limits.names)
    # A report with neither counts as a reward of None, which the checks refuse.
    has_reward = value is not None or usage is None
    if has_reward:
        name = "the reward"
        value = (
            checks.amount_or_flag(name, value) if is_summed else checked_reward(name, value, policy)
        )
    key = str(given_id) if isinstance(given_id, numbers.Integral | uuid.UUID) else given_id
    if not (isinstance(key, str) and _can_be_stored(key)):
        raise UnknownDecision(given_id)
    now = time.time()
    this = {"key": str.__str__(key)}  # A subclass of str becomes a plain str.
    in_time = this | {"earliest": now - settings.wait}
    with database.writing() as connection:
        if has_reward:
            statement = _ADD if is_summed else _SET
            changed = connection.execute(statement, in_time | {"value": value, "now": now})
        else:
            changed = connection.execute(_LOCK, in_time)
        if changed.rowcount:
            if has_reward and is_summed:
                # This raises if the total is out of range, which rolls the addition back.
                checked_reward("the sum of the rewards", connection.scalar(_TOTAL, this), policy)
            if used:
                _add_usage(connection, this, used, is_summed)
            return True
        # The report is late if the decision exists at all.
        if has_reward:
            statement = _ADD_LATE if is_summed else _SET_LATE
            connection.execute(statement, this | {"value": value, "now": now})
        if connection.execute(_TOTAL, this).first():
            return False
    raise UnknownDecision(given_id)


def _add_usage(
    connection: sa.Connection, this: dict[str, str], used: dict[str, float], is_summed: bool
) -> None:
    """Merge a report into the stored usage. The caller must have locked the decision's row."""
    stored = json.loads(connection.scalar(_USAGE, this) or "{}")
    for name, amount in used.items():
        earlier = stored.get(name, 0) if is_summed else 0
        stored[name] = checks.amount(f"the usage of {name!r}", earlier + amount)
    connection.execute(decisions.update().where(_HAS_ID).values(usage=json.dumps(stored)), this)


def in_period(since: Any, until: Any) -> list[Any]:
    """Return the conditions for the decisions from `since` on, and before `until`."""
    conditions = []
    if since is not None:
        conditions.append(decisions.c.time >= _bound("since", since))
    if until is not None:
        conditions.append(decisions.c.time < _bound("until", until))
    return conditions


def _bound(name: str, value: Any) -> float:
    """Refuse a time of day that has no zone, if it matters. It may be copied from the log."""
    seconds = times.bound(name, value)
    if isinstance(value, str):
        is_naive = _NAIVE_TIME.fullmatch(value.strip()) is not None
    else:
        is_moment = isinstance(value, datetime | np.datetime64)
        is_naive = is_moment and getattr(value, "tzinfo", None) is None
    if is_naive and time.localtime(seconds).tm_gmtoff:
        raise ValueError(
            f"{name} has no time zone, and the log's times are in UTC while this host's are not: "
            "give it one, as in 2025-01-31T12:00Z"
        )
    return seconds


def _can_be_stored(key: str) -> bool:
    """PostgreSQL's text holds no zero byte, and no database's holds half of a surrogate pair."""
    return "\0" not in key and key == key.encode(errors="replace").decode()
