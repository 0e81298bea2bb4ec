"""Learning each decision exactly once.

Decisions whose wait is over are closed, which freezes their rewards. They are learned in memory,
outside any transaction. One transaction then publishes the next version and marks them with it, and
does so only if no other learner has published since. A learner that is killed, or comes second,
leaves them closed for the next.

A version need not come with a file. Whoever loads an older file learns the later decisions again.
"""

import copy
import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.engine import VERY_MANY
from ulmc.policies.loading import Policy, unpack
from ulmc.policies.saving import packed
from ulmc.serving import first_requests, lessons, policy_files, schema
from ulmc.serving.database import Database
from ulmc.serving.follower import Follower
from ulmc.serving.policy_files import FILE_VERSION, heading
from ulmc.serving.schema import CLOCK_SLACK, CLOSED, WAITING, decisions, policies
from ulmc.serving.uploads import STORED, Upload

_BATCH = 5000  # decisions at once; a larger batch makes workers wait for SQLite's lock
# A file is due when the decisions since the last one, at this many bytes each, add up to its size.
# So the cost of writing grows with the new decisions, and not with the policy or its history.
_BYTES_A_DECISION = 4000
_FILES = ("published", "checkpoint")
# After a backup is restored the versions repeat. The stamp and the time tell them apart.
_NEWEST = heading("published", policies.c.time)


class _Cached(NamedTuple):
    """The whole policy that a learner last published, and what it was made of."""

    heading: tuple[Any, ...]
    policy: Policy
    checkpoint_stamp: str
    last_id: str | None  # of the decisions in its version's batch


class Learner:
    def __init__(self, database: Database, follower: Follower) -> None:
        self._database = database
        self._follower = follower
        # Only one thread can pop the key "state", so there is no lock. Threads that race are like
        # processes that do: only one succeeds in publishing.
        self._cache: dict[str, _Cached] = {}

    def learn(self) -> int:
        """Learn the decisions whose wait is over at the start of the call. Return how many."""
        (settings,) = self._database.rows(schema.settings.select())
        now = time.time()
        if (settings.learned_until or 0) > now + CLOCK_SLACK:
            self.edit(_reset_clock, schema.settings.update().values(learned_until=now))
        learned = self._learn_until(now - settings.wait, settings.default_reward)
        gap = now - (settings.learner_time or now)
        self._database.change(schema.settings.update().values(learner_time=now, learner_gap=gap))
        if settings.keep is not None:
            self.prune(now - settings.keep)
        return learned

    def edit(
        self,
        change: Callable[[Policy], object],
        *statements: sa.Executable,
        upload: Upload | None = None,
    ) -> None:
        """Let `change` alter the policy, and publish it with a checkpoint, as it has no replay.

        The `statements` run in the same transaction, which also stores the `upload`.
        """
        while True:
            version, policy = self._take_policy()
            engine = engine_of(policy)
            waiting = lessons.count(self._database, decisions.c.batch <= WAITING)
            engine.waiting_elsewhere = max(engine.waiting_elsewhere, waiting)
            change(policy)
            if self._publish(version, policy, statements, _FILES, upload):
                return

    def start_afresh(self, ask: Callable[[Policy], object]) -> None:
        """Replace a tentative layout with that of a request, unless `ask` refuses it."""
        upload = Upload(self._database, STORED)
        while True:
            version, policy = self._take_policy()
            blank = first_requests.started_afresh(policy, ask)
            again = [first_requests.LEARN_AGAIN]
            if blank is None or self._publish(version, blank, again, _FILES, upload):
                return

    def replace(self, policy: Policy, has_learned: sa.ColumnElement[bool], upload: Upload) -> None:
        """Publish a copy of another policy, with the catalogue that it is to read.

        `has_learned` is an SQL condition for the decisions that it already knows. Those are marked
        as learned, so that it is not taught them again.
        """
        while True:
            version = self._database.rows(_NEWEST)[0].version
            pending = decisions.update().where(decisions.c.batch <= WAITING, has_learned)
            default = sa.select(schema.settings.c.default_reward).scalar_subquery()
            reward = sa.func.coalesce(decisions.c.reward, default)
            mark = pending.values(batch=version + 1, outcome="learned", reward=reward)
            if self._publish(version, served_copy(policy), [mark], _FILES, upload):
                return

    def prune(self, latest: float) -> int:
        """Delete the learned decisions up to the time `latest`. Return how many."""
        database = self._database
        saved = sa.select(policies.c.version).filter_by(name="checkpoint").scalar_subquery()
        is_old = decisions.c.time <= latest
        if database.rows(
            sa.select(decisions.c.id).where(decisions.c.batch > saved, is_old).limit(1)
        ):
            self.edit(lambda policy: None)  # After this checkpoint, nobody will replay them.
        # A slate's top slot holds the context of the others, so it must be the last to go.
        other = decisions.alias()
        is_unfinished = sa.or_(other.c.batch <= WAITING, other.c.batch > saved)
        is_needed = sa.exists().where(
            other.c.time == decisions.c.time, other.c.slate == decisions.c.slate, is_unfinished
        )
        # The "+ 0" makes the database go by the index of times, and not through all that are done.
        is_done = (decisions.c.batch + 0).between(WAITING + 1, saved), ~is_needed
        order = decisions.c.time, decisions.c.slot.desc()
        some = sa.select(decisions.c.id).where(is_old, *is_done).order_by(*order).limit(_BATCH)
        deleted = 0
        while count := database.change(decisions.delete().where(decisions.c.id.in_(some))):
            deleted += count
            database.give_way()
        return deleted

    def _learn_until(self, latest: float, default_reward: float | None) -> int:
        """Learn the decisions up to the time `latest`, in batches. Return how many."""
        due = decisions.c.batch == WAITING, decisions.c.time <= latest
        oldest = sa.select(decisions.c.id).where(*due).order_by(decisions.c.time).limit(_BATCH)
        # Two learners that lock the same rows in another order would wait for each other.
        close = (
            decisions.update()
            .where(decisions.c.id.in_(oldest.with_for_update(skip_locked=True)))
            .values(batch=CLOSED, reward=sa.func.coalesce(decisions.c.reward, default_reward))
        )
        to_learn = lessons.select().filter_by(batch=CLOSED).order_by(decisions.c.time).limit(_BATCH)
        learned = 0
        while True:
            closed = self._database.change(close)
            read_at = self._database.rows(_NEWEST)[0]
            rows = self._database.rows(to_learn)
            if not rows and not closed:
                return learned
            if not rows:
                continue  # Another learner has learned the ones that were just closed.
            policy = self._policy_at(read_at)
            if policy is None:
                continue
            outcomes = lessons.teach_and_count(self._database, policy, rows)
            taught = [row for row in rows if outcomes[row.id] == "learned"]
            first_requests.count_learned(policy, sum(row.slot == 0 for row in taught))
            marks = _marks(outcomes, read_at.version + 1, rows[-1].time)
            if self._publish(read_at.version, policy, marks, self._files_due(len(rows))):
                learned += len(taught)
                if max(closed, len(rows)) < _BATCH:
                    return learned

    def _take_policy(self) -> tuple[int, Policy]:
        """Return the newest version, and its whole policy."""
        while True:
            newest = self._database.rows(_NEWEST)[0]
            if (policy := self._policy_at(newest)) is not None:
                return newest.version, policy

    def _policy_at(self, wanted: Any) -> Policy | None:
        """Return the whole policy with this heading, or None if that is already out of date."""
        # The policy leaves the cache, since the caller is about to change it.
        cached = self._cache.pop("state", None)
        if cached and cached.heading == tuple(wanted):
            return cached.policy
        if cached and cached.heading[0] < wanted.version and self._is_in_history(cached):
            reached, policy = cached.heading[0], cached.policy
        else:
            reached, _, data = policy_files.read(self._database, "checkpoint")
            policy = unpack(data, self._follower.like)
        # Each batch is taught by itself, so that every learner comes to the same policy.
        for batch in range(reached + 1, wanted.version + 1):
            lessons.teach_again(self._database, policy, batch, batch)
        return policy if reached <= wanted.version else None

    def _is_in_history(self, cached: _Cached) -> bool:
        """Return whether later batches can bring it up to date, as they cannot after a restore."""
        if self._database.rows(heading("checkpoint"))[0].stamp != cached.checkpoint_stamp:
            return False
        same = sa.select(decisions.c.id).filter_by(id=cached.last_id, batch=cached.heading[0])
        return cached.last_id is None or bool(self._database.rows(same))

    def _files_due(self, new_decisions: int) -> Sequence[str]:
        """Return the files to write. The published one is never older than the checkpoint."""
        since = sa.select(sa.func.count()).where(decisions.c.batch > FILE_VERSION.element)
        unsaved = since.correlate(policies).scalar_subquery() + new_decisions
        is_due = unsaved * _BYTES_A_DECISION >= policy_files.size()
        # Writing a file of one part takes less time than the workers would to learn the decisions.
        is_cheap = sa.and_(policies.c.name == "published", policies.c.parts == 0)
        query = sa.select(policies.c.name).where(policies.c.name.in_(_FILES), is_due | is_cheap)
        due = [row.name for row in self._database.rows(query)]
        return _FILES if "checkpoint" in due else due

    def _publish(
        self,
        version: int,
        policy: Policy,
        statements: Sequence[sa.Executable],
        files: Sequence[str],
        upload: Upload | None = None,
    ) -> bool:
        """Publish the policy as the next version, and run the `statements` in that transaction.

        Return False, and publish nothing, if another learner has published since `version`.
        """
        database = self._database
        if upload is not None:
            statements = [*statements, *upload.attach(policy, version)]
        data = {name: loadable_file(policy, name) for name in files}
        rows = {name: policy_files.stage(database, data[name], version + 1) for name in files}
        published = rows.get("published", {"version": version + 1, "time": time.time()})
        published |= spending_of(policy)
        published["file_version"] = None if files else FILE_VERSION.element
        last = sa.select(decisions.c.id).order_by(decisions.c.time.desc()).limit(1)
        with database.writing() as connection:
            newest = policies.update().filter_by(name="published", version=version)
            if not connection.execute(newest.values(published)).rowcount:
                return False
            if "checkpoint" in rows:
                saved = policies.update().filter_by(name="checkpoint")
                connection.execute(saved.values(rows["checkpoint"]))
            for statement in statements:
                connection.execute(statement)
            new_heading = tuple(connection.execute(_NEWEST).one())
            checkpoint = connection.execute(heading("checkpoint")).one()
            last_id = connection.scalar(last.filter_by(batch=version + 1))
        self._cache["state"] = _Cached(new_heading, policy, checkpoint.stamp, last_id)
        database.sync()
        if files:
            policy_files.drop_unused(database, version + 1, upload.stamps if upload else ())
        return True


def served_copy(policy: Policy) -> Policy:
    """Return a copy of a user's policy, which is to learn the decisions of many workers."""
    served = copy.deepcopy(policy)
    engine_of(served).waiting_elsewhere = VERY_MANY  # until it is first taught
    first_requests.settle(served)  # It may be a copy from a young service, which was trained since.
    engine_of(served).open_to_strangers(trusts_present_keys=True)
    return served


def loadable_file(policy: Policy, name: str) -> bytes:
    """Return the policy's "published" file, or its "checkpoint" file.

    It is loaded as a test, since a file that no worker can load would stop the service.
    """
    data = packed(engine_of(policy), with_rows=name == "checkpoint")
    try:
        unpack(data, policy)
    except ValueError as error:
        raise ValueError(f"the policy was not published, as it cannot be loaded: {error}") from None
    return data


def spending_of(policy: Policy) -> dict[str, str | None]:
    """Return the column from which `status` reads the limits, without loading the policy."""
    return {"spending": json.dumps(engine_of(policy).spending()) if policy.limits else None}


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


def _reset_clock(policy: Policy) -> None:
    """Reset the policy's clock, by removing its half-life and assigning it again.

    A policy that has seen a time in the future would otherwise take every new row for an old one.
    """
    logging.getLogger("ulmc").warning("warning: a clock has jumped: going on from the present")
    half_life = policy.half_life
    policy.half_life = None
    policy.half_life = half_life
