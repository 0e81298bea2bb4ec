"""Storing decisions under their ids, and joining rewards to them."""

import json
import numbers
import os
import time
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.features.plain import to_plain
from ulmc.policies.usages import Usage, checked_usage
from ulmc.serving.choosing import Choice, stored_candidate
from ulmc.serving.database import Database
from ulmc.serving.schema import WAITING, decisions
from ulmc.serving.settings import ServiceSettings, checked_reward
from ulmc.support import checks, times
from ulmc.support.checks import Label

_LONGEST_ID = 256

_THIS = decisions.c.id == sa.bindparam("key")
_FIND = sa.select(decisions.c.arm, decisions.c.probability, decisions.c.offer).where(_THIS)
_IS_IN_TIME = decisions.c.batch == WAITING, decisions.c.time >= sa.bindparam("earliest")
_REWARD = decisions.update().where(_THIS, *_IS_IN_TIME).values(reward_time=sa.bindparam("now"))
_SET = _REWARD.values(reward=sa.bindparam("value"))
_ADD = _REWARD.values(reward=sa.func.coalesce(decisions.c.reward, 0.0) + sa.bindparam("value"))
_TOTAL = sa.select(decisions.c.reward).where(_THIS)
_LOCK = decisions.update().where(_THIS, *_IS_IN_TIME).values(usage=decisions.c.usage)
_USAGE = sa.select(decisions.c.usage).where(_THIS)
_MORE_LATE = decisions.c.late_rewards + sa.bindparam("late")
_LATE = decisions.update().where(_THIS).values(late_rewards=_MORE_LATE)


class Record(NamedTuple):
    """A stored decision. Report its reward under its `id`."""

    id: str
    arm: Label
    probability: float


class UnknownDecision(ValueError):
    def __init__(self, key: Any) -> None:
        super().__init__(f"there is no decision with the id {key!r:.60}")


def new_id() -> str:
    """Ids that rise with the time keep the index's writes in one place."""
    return f"{int(time.time() * 1e3):012x}{os.urandom(10).hex()}"


def checked_id(given: Any) -> str:
    """Return a caller's id as text, so that 7 and "7" are one."""
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral | uuid.UUID):
        raise TypeError(f"an id must be text or a whole number, not {given!r:.60}")
    key = str.__str__(given) if isinstance(given, str) else str(given)
    if not (_can_be_stored(key) and 0 < len(key) <= _LONGEST_ID):
        raise ValueError(f"an id must have 1 to {_LONGEST_ID} valid characters, not {key!r:.60}")
    return key


def find(database: Database, key: str, slots: int | None) -> list[Record]:
    """Return the stored decision or, with `slots`, the whole stored slate. It may be none."""
    found: list[Record] = []
    length = 1
    with database.reading() as connection:
        while len(found) < length:
            own = key if slots is None else f"{key}/{len(found)}"
            if (row := connection.execute(_FIND, {"key": own}).first()) is None:
                break
            found.append(Record(own, json.loads(row.arm), row.probability))
            if slots is not None:
                length = json.loads(row.offer or "{}").get("slots", 0)
    # The decision "a/0" is no slate "a".
    return found if length else []


def store(
    database: Database,
    key: str,
    choices: Sequence[Choice],
    context: Any,
    candidates: Any,
    is_slate: bool,
) -> list[Record]:
    """Store the choices. If another worker was first with this id, return its choices instead."""
    shared = {
        "time": time.time(),
        "context": json.dumps(to_plain(context)),
        "slate": key if is_slate else None,
    }
    rows = [
        shared
        | {
            "id": f"{key}/{slot}" if is_slate else key,
            "arm": json.dumps(choice.arm),
            "probability": choice.probability,
            "slot": slot,
            "candidate": None if candidates is None else stored_candidate(candidates, choice.arm),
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
    return [Record(str(row["id"]), *choice[:2]) for row, choice in zip(rows, choices, strict=True)]


def add_reward(
    database: Database,
    settings: ServiceSettings,
    policy: Any,
    given_id: Any,
    value: Any,
    usage: Usage,
) -> bool:
    """Return whether the reward came in time. Of summed ones, only the total has to be possible."""
    is_summed = settings.rewards == "sum"
    used = checked_usage(usage, policy._usage_names)
    is_reward = value is not None or usage is None
    if is_reward:
        name = "the reward"
        value = (
            checks.amount_or_flag(name, value) if is_summed else checked_reward(name, value, policy)
        )
    key = str(given_id) if isinstance(given_id, numbers.Integral | uuid.UUID) else given_id
    if not (isinstance(key, str) and _can_be_stored(key)):
        raise UnknownDecision(given_id)
    now = time.time()
    this = {"key": str.__str__(key)}
    in_time = this | {"earliest": now - settings.wait}
    with database.writing() as connection:
        if is_reward:
            statement = _ADD if is_summed else _SET
            changed = connection.execute(statement, in_time | {"value": value, "now": now})
        else:
            changed = connection.execute(_LOCK, in_time)
        if changed.rowcount:
            if is_reward and is_summed:  # an error here undoes the addition
                checked_reward("the sum of the rewards", connection.scalar(_TOTAL, this), policy)
            if used:
                _add_usage(connection, this, used, is_summed)
            return True
        if connection.execute(_LATE, this | {"late": int(is_reward)}).rowcount:
            return False
    raise UnknownDecision(given_id)


def _add_usage(
    connection: sa.Connection, this: dict[str, str], used: dict[str, float], is_summed: bool
) -> None:
    """The decision's row is locked already, so no other report can come between."""
    stored = json.loads(connection.scalar(_USAGE, this) or "{}")
    for name, amount in used.items():
        earlier = stored.get(name, 0) if is_summed else 0
        stored[name] = checks.amount(f"the usage of {name!r}", earlier + amount)
    connection.execute(decisions.update().where(_THIS).values(usage=json.dumps(stored)), this)


def in_period(since: Any, until: Any) -> list[Any]:
    """Return the conditions for the decisions from `since` on, and before `until`."""
    conditions = [] if since is None else [decisions.c.time >= times.bound("since", since)]
    return conditions + ([] if until is None else [decisions.c.time < times.bound("until", until)])


def _can_be_stored(key: str) -> bool:
    """PostgreSQL's text holds no zero byte, and no database's holds half of a surrogate pair."""
    return "\0" not in key and key == key.encode(errors="replace").decode()
