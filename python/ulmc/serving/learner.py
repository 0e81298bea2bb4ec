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
from typing import Any

import sqlalchemy as sa

from ulmc.features.plain import from_plain
from ulmc.policies.base import NO_REWARDS
from ulmc.policies.loading import unpack
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving import policy_files, schema
from ulmc.serving.database import Database
from ulmc.serving.follower import Follower
from ulmc.serving.policy_files import PART_BYTES, heading
from ulmc.serving.schema import CLOSED, WAITING, decisions, policies
from ulmc.support.errors import BadInput

# Hosts' clocks may differ by so many seconds. A time further ahead shows that one has jumped.
CLOCK_SLACK = 60.0

_BATCH = 5000  # decisions; with more, workers wait for SQLite's lock
# A checkpoint is written once there is a new decision for this many of its bytes. Until then, a new
# learner replays them. So writing costs in proportion to the decisions, and not to all the history.
_BYTES_A_DECISION = 4000

# Given the whole policy, returns the one to publish.
Change = Callable[[Any], Any]


class Learner:
    def __init__(self, database: Database, follower: Follower) -> None:
        self._database = database
        self._follower = follower
        # A published version, its stamp and the whole policy. Threads need no lock: like
        # processes, all but one of them lose when they publish.
        self._kept: dict[str, tuple[int, str, Any]] = {}

    def learn(self) -> int:
        """Return how many decisions were learned, of those whose wait was over at the start."""
        (settings,) = self._database.rows(schema.settings.select())
        now = time.time()
        if (settings.learned_until or 0) > now + CLOCK_SLACK:
            self.edit(_with_clock_reset, schema.settings.update().values(learned_until=now))
        learned = self._learn_until(now - settings.wait, settings.default_reward)
        gap = now - (settings.learner_time or now)
        self._database.change(schema.settings.update().values(learner_time=now, learner_gap=gap))
        return learned

    def edit(self, change: Change, *statements: Any) -> None:
        """Publish a change to the policy, with a checkpoint, since it cannot be replayed.

        The `statements` run in the same transaction.
        """
        while True:
            version, stamp = self._database.rows(heading("published"))[0]
            policy = self._take(version, stamp)
            if policy and self._publish(version, change(policy), statements, checkpoint=True):
                return

    def replace(self, policy: Any, has_learned: Any) -> None:
        """Publish another policy. It is not taught the decisions that meet `has_learned`."""
        while True:
            version = self._database.rows(heading("published"))[0].version
            pending = decisions.update().where(decisions.c.batch <= WAITING, has_learned)
            default = sa.select(schema.settings.c.default_reward).scalar_subquery()
            reward = sa.func.coalesce(decisions.c.reward, default)
            mark = pending.values(batch=version + 1, outcome="learned", reward=reward)
            if self._publish(version, policy, [mark], checkpoint=True):
                return

    def _learn_until(self, latest: float, default_reward: float | None) -> int:
        due = decisions.c.batch == WAITING, decisions.c.time <= latest
        oldest = sa.select(decisions.c.id).where(*due).order_by(decisions.c.time).limit(_BATCH)
        # Two learners that lock the same rows in another order would wait for each other.
        close = (
            decisions.update()
            .where(decisions.c.id.in_(oldest.with_for_update(skip_locked=True)))
            .values(batch=CLOSED, reward=sa.func.coalesce(decisions.c.reward, default_reward))
        )
        learned = 0
        while True:
            closed = self._database.change(close)
            version, stamp = self._database.rows(heading("published"))[0]
            rows = self._decisions(decisions.c.batch == CLOSED)
            if not rows and not closed:
                return learned
            if not rows or not (policy := self._take(version, stamp)):
                continue
            outcomes = teach(policy, rows)
            marks = _marks(outcomes, version + 1, rows[-1].time)
            if self._publish(version, policy, marks, self._is_checkpoint_due(len(rows))):
                learned += list(outcomes.values()).count("learned")
                if max(closed, len(rows)) < _BATCH:
                    return learned

    def _decisions(self, *conditions: Any) -> list[Any]:
        query = decisions.select().where(*conditions).order_by(decisions.c.time).limit(_BATCH)
        return self._database.rows(query)

    def _take(self, version: int, stamp: str) -> Any:
        """Return the whole policy at this version, or None if that is already out of date."""
        # It is taken out, since it is about to change.
        reached, own_stamp, policy = self._kept.pop("state", (-1, "", None))
        if (reached, own_stamp) == (version, stamp):
            return policy
        # A kept policy that is not behind the database is from before a backup was restored.
        if not self._database.rows(heading("checkpoint"))[0].version <= reached < version:
            reached, _, data = policy_files.read(self._database, "checkpoint")
            policy = unpack(data, self._follower.like)
        for batch in range(reached + 1, version + 1):
            was_taught = decisions.c.outcome.in_(["learned", "skipped"])
            teach(policy, self._decisions(decisions.c.batch == batch, was_taught))
        return policy if reached <= version else None

    def _is_checkpoint_due(self, new_decisions: int) -> bool:
        size = sa.func.length(policies.c.data) + sa.cast(policies.c.parts, sa.Double) * PART_BYTES
        ((saved, _, saved_bytes),) = self._database.rows(heading("checkpoint", size))
        since = sa.select(sa.func.count()).where(decisions.c.batch > saved)
        ((unsaved,),) = self._database.rows(since)
        return bool((unsaved + new_decisions) * _BYTES_A_DECISION >= saved_bytes)

    def _publish(
        self, version: int, policy: Any, statements: Sequence[Any], checkpoint: bool
    ) -> bool:
        """Return False, and change nothing, if another learner has published since `version`."""
        files = loadable_files(policy, checkpoint)
        heads = {
            name: policy_files.stage(self._database, data, version + 1)
            for name, data in files.items()
        }
        heads["published"] |= spending_of(policy)
        with self._database.writing() as connection:
            newest = policies.update().filter_by(name="published", version=version)
            if not connection.execute(newest.values(heads["published"])).rowcount:
                return False
            if checkpoint:
                saved = policies.update().filter_by(name="checkpoint")
                connection.execute(saved.values(heads["checkpoint"]))
            for statement in statements:
                connection.execute(statement)
        self._kept["state"] = version + 1, heads["published"]["stamp"], policy
        policy_files.drop_unused(self._database, version + 1)
        return True


def teach(
    policy: Any, rows: Sequence[Any], narrow: Callable[[Any], Any] = lambda context: context
) -> dict[str, str]:
    """Return each decision's outcome. The policy sees what `narrow` leaves of a context."""
    is_shared = isinstance(policy, SharedThompsonSampling)
    arms = set(() if is_shared else policy.arms)
    names, takes_slots = policy._usage_names, policy._takes_slots
    outcomes = {}
    lessons: list[Any] = []
    unrewarded: list[Any] = []
    for row in rows:
        try:
            played = from_plain(json.loads(row.candidate if is_shared else row.arm))
            is_known = is_shared or played in arms
            if row.reward is None or not is_known:
                outcomes[row.id] = "skipped" if row.reward is None else "arm_removed"
            if is_known and (row.reward is not None or names):
                context = narrow(from_plain(json.loads(row.context)))
                # A policy that was published since may lack a limit, or take no slots.
                used = json.loads(row.usage or "{}")
                usage = {name: used[name] for name in names if name in used}
                slot = row.slot if takes_slots else 0
                lesson = row.id, played, row.reward, context, row.time, usage, slot
                (unrewarded if row.reward is None else lessons).append(lesson)
        except (ValueError, TypeError, LookupError):
            outcomes[row.id] = "refused"
    if names:
        policy._budget.count += len(rows)  # the workers decided these in its name
    outcomes |= _learn_what_is_sound(policy, lessons)
    # A decision without a reward has used something all the same.
    return _learn_what_is_sound(policy, unrewarded) | outcomes


def loadable_files(policy: Any, checkpoint: bool) -> dict[str, bytes]:
    """Return a policy's files by name. One that no worker could load would stop the service."""
    slim, whole = policy._pack(whole=checkpoint)
    files = {"published": slim} | ({"checkpoint": whole} if checkpoint else {})
    for data in files.values():
        try:
            unpack(data, policy)
        except ValueError as error:
            raise ValueError(
                f"the policy was not published, as it cannot be loaded: {error}"
            ) from None
    return files


def spending_of(policy: Any) -> dict[str, str | None]:
    """Return the column from which `status` reads the limits, without loading the policy."""
    return {"spending": json.dumps(policy._budget.statement()) if policy.limits else None}


def _marks(outcomes: dict[str, str], version: int, latest: float) -> list[Any]:
    """Return the statements that record what became of a batch."""
    until = schema.settings.c.learned_until
    is_later = sa.or_(until.is_(None), until < latest)
    statements = [schema.settings.update().where(is_later).values(learned_until=latest)]
    for outcome in set(outcomes.values()):
        ids = [key for key, found in outcomes.items() if found == outcome]
        mark = decisions.update().where(decisions.c.id.in_(ids))
        statements.append(mark.values(batch=version, outcome=outcome))
    return statements


def _with_clock_reset(policy: Any) -> Any:
    """A policy that has seen a time in the future would take every new row for an ancient one."""
    logging.getLogger("ulmc").warning("warning: a clock has jumped: going on from the present")
    half_life = policy.half_life
    policy.half_life = None
    policy.half_life = half_life
    return policy


def _learn_what_is_sound(policy: Any, lessons: list[Any]) -> dict[str, str]:
    """A policy refuses a batch whole, so drop the row that it names, or else halve the batch."""
    # A fault in the user's functions is no row's, and must not use the decisions up.
    refusals = BadInput if policy._spec.holds_code else (ValueError, TypeError, ArithmeticError)
    outcomes: dict[str, str] = {}
    while lessons:
        ids, played, rewards, contexts, times, usages, slots = map(list, zip(*lessons, strict=True))
        # A subclass may take neither usages nor slots.
        more = {name: x for name, x in (("usages", usages), ("slots", slots)) if any(x)}
        try:
            given = None if all(context is None for context in contexts) else contexts
            known = NO_REWARDS if rewards[0] is None else rewards
            policy.update_many(played, known, contexts=given, times=times, **more)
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
