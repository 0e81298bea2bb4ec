"""Learning each decision exactly once.

Decisions whose wait is over are closed, which freezes their rewards. They are learned in memory,
outside any transaction. One transaction then publishes the next version and marks them with it, and
does so only if no other learner has published since. A learner that is killed, or comes second,
leaves them closed for the next.
"""

import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from ulmc.features.plain import from_plain
from ulmc.policies.loading import unpack
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving.database import Database
from ulmc.serving.schema import CLOSED, WAITING, decisions, policies
from ulmc.support.errors import BadInput

T = TypeVar("T")

_BATCH = 5000  # decisions; with more, workers wait for SQLite's lock
# A checkpoint is written once there is a new decision for this many of its bytes. Until then, a new
# learner replays them. So writing costs in proportion to the decisions, and not to all the history.
_BYTES_A_DECISION = 4000


def version_of(name: str, *more: Any) -> Any:
    return sa.select(policies.c.version, *more).where(policies.c.name == name)


class Learner:
    def __init__(self, database: Database, settings: Any, like: Any) -> None:
        self._database, self._settings, self._like = database, settings, like
        # A published version, and the whole policy. Threads need no lock: like processes, all but
        # one of them lose when they publish.
        self._kept: dict[str, tuple[int, Any]] = {}

    def learn(self) -> int:
        """Return how many decisions were learned, of those whose wait was over at the start."""
        due = decisions.c.batch == WAITING, decisions.c.time <= time.time() - self._settings.wait
        oldest = sa.select(decisions.c.id).where(*due).order_by(decisions.c.time).limit(_BATCH)
        # Two learners that lock the same rows in another order would wait for each other.
        close = decisions.update().where(
            decisions.c.id.in_(oldest.with_for_update(skip_locked=True))
        )
        learned = 0
        while True:
            closed = self._database.change(close.values(batch=CLOSED))
            version = self._version()
            rows = self._decisions(decisions.c.batch == CLOSED)
            if not rows and not closed:
                return learned
            if rows and (policy := self._take(version)):
                outcomes = self._teach(policy, rows)
                if self._publish(version, policy, outcomes):
                    learned += list(outcomes.values()).count("learned")
                    if max(closed, len(rows)) < _BATCH:
                        return learned

    def edit(self, change: Callable[[Any], T]) -> T:
        """Publish a change to the policy, with a checkpoint, since it cannot be replayed."""
        while True:
            if policy := self._take(version := self._version()):
                result = change(policy)
                if self._publish(version, policy, {}):
                    return result

    def _version(self) -> int:
        return int(self._database.rows(version_of("published"))[0].version)

    def _decisions(self, *conditions: Any) -> list[Any]:
        query = decisions.select().where(*conditions).order_by(decisions.c.time).limit(_BATCH)
        return self._database.rows(query)

    def _take(self, version: int) -> Any:
        """Return the whole policy at this version, or None if that is already out of date."""
        state = self._kept.pop("state", None)  # it is about to change
        if state is None or state[0] < self._database.rows(version_of("checkpoint"))[0].version:
            ((saved, data),) = self._database.rows(version_of("checkpoint", policies.c.data))
            state = saved, unpack(data, self._like)
        for batch in range(state[0] + 1, version + 1):
            self._teach(
                state[1],
                self._decisions(decisions.c.batch == batch, decisions.c.outcome == "learned"),
            )
        return state[1] if state[0] <= version else None

    def _teach(self, policy: Any, rows: Sequence[Any]) -> dict[str, str]:
        """Return each decision's outcome."""
        is_shared = isinstance(policy, SharedThompsonSampling)
        outcomes, lessons, arms = {}, [], set(() if is_shared else policy.arms)
        for row in rows:
            reward = self._settings.default_reward if row.reward is None else row.reward
            try:
                played = from_plain(json.loads(row.candidate if is_shared else row.arm))
                if reward is None or not (is_shared or played in arms):
                    outcomes[row.id] = "skipped" if reward is None else "arm_removed"
                else:
                    lessons.append(
                        (row.id, played, reward, from_plain(json.loads(row.context)), row.time)
                    )
            except (ValueError, TypeError, LookupError):
                outcomes[row.id] = "refused"
        return outcomes | _learn_what_is_sound(policy, lessons)

    def _publish(self, version: int, policy: Any, outcomes: dict[str, str]) -> bool:
        ((saved, size),) = self._database.rows(
            version_of("checkpoint", sa.func.length(policies.c.data))
        )
        ((unsaved,),) = self._database.rows(
            sa.select(sa.func.count()).where(decisions.c.batch > saved)
        )
        is_due = not outcomes or (unsaved + len(outcomes)) * _BYTES_A_DECISION >= size
        slim, whole = policy._pack(whole=is_due)
        write = policies.update().values(version=version + 1)
        with self._database.transaction() as connection:
            newest = write.where(policies.c.name == "published", policies.c.version == version)
            if not connection.execute(newest.values(data=slim)).rowcount:
                return False
            if whole:
                connection.execute(write.where(policies.c.name == "checkpoint").values(data=whole))
            for outcome in set(outcomes.values()):
                ids = [key for key, found in outcomes.items() if found == outcome]
                mark = decisions.update().where(decisions.c.id.in_(ids))
                connection.execute(mark.values(batch=version + 1, outcome=outcome))
        self._kept["state"] = version + 1, policy
        return True


def _learn_what_is_sound(policy: Any, lessons: list[Any]) -> dict[str, str]:
    """A policy refuses a batch whole, so drop the row that it names, or else halve the batch."""
    # A fault in the user's functions is no row's, and must not use the decisions up.
    refusals = BadInput if policy._spec.holds_code else (ValueError, TypeError, ArithmeticError)
    outcomes: dict[str, str] = {}
    while lessons:
        ids, played, rewards, contexts, times = map(list, zip(*lessons, strict=True))
        try:
            given = None if all(context is None for context in contexts) else contexts
            policy.update_many(played, rewards, contexts=given, times=times)
            return outcomes | dict.fromkeys(ids, "learned")
        except refusals as error:
            row = 0 if len(lessons) == 1 else getattr(error, "row", None)
            if row is None:
                half = len(lessons) // 2
                outcomes |= _learn_what_is_sound(policy, lessons[:half])
                return outcomes | _learn_what_is_sound(policy, lessons[half:])
            logging.getLogger("ulmc").warning(
                f"refused decision {ids[row]}: {getattr(error, 'reason', error)}"
            )
            outcomes[lessons.pop(row)[0]] = "refused"
    return outcomes
