"""A policy served from a database, after Agarwal and others, "Making Contextual Decisions with Low
Technical Debt" (2016): workers decide and log, rewards are joined by id, and one model learns.
"""

import datetime
import json
import os
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

try:
    import sqlalchemy as sa
except ImportError as error:
    raise ImportError(
        'a Service needs SQLAlchemy: install ulmc with the extra "service"'
    ) from error

from ulmc.features.plain import to_plain
from ulmc.policies.base import ThompsonBase
from ulmc.policies.catalogue import row_of
from ulmc.policies.loading import unpack
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving import schema
from ulmc.serving.database import Database
from ulmc.serving.learner import Learner, version_of
from ulmc.serving.schema import WAITING, decisions, policies
from ulmc.support import checks
from ulmc.support.checks import Label

_POLL_SECONDS = 1.0
_ID = re.compile("[0-9a-f]{32}")
_INSERT = decisions.insert()
_THIS = decisions.c.id == sa.bindparam("key")
_IN_TIME = decisions.c.batch == WAITING, decisions.c.time >= sa.bindparam("earliest")
_REWARD = decisions.update().where(_THIS, *_IN_TIME).values(reward=sa.bindparam("value"))
_LATE = decisions.update().where(_THIS).values(late_rewards=decisions.c.late_rewards + 1)


class Record(NamedTuple):
    """A stored decision. Report its reward under its `id`."""

    id: str
    arm: Label
    probability: float


class _Published(NamedTuple):
    version: int
    data: bytes
    policy: Any


class Service:
    """Decisions from any number of processes, with rewards that come late, twice or never.

    url: an SQLAlchemy URL of SQLite or PostgreSQL, such as "sqlite:///service.db".
    policy: the policy to start from. It is copied.
    wait: the seconds after a decision in which its reward may be reported.
    default_reward: what a decision without one has earned. With None, it is not learned.

    The last three start an empty database. One that has a policy keeps its own three. If the
    database cannot be used, a call raises ConnectionError.
    """

    def __init__(
        self,
        url: Any,
        policy: Any = None,
        *,
        wait: float = 600.0,
        default_reward: float | None = 0.0,
    ) -> None:
        start = None if policy is None else _starter(policy, wait, default_reward)
        self._database, self._like = Database(url), policy
        self._published, self._checked = _Published(-1, b"", policy), 0.0
        try:
            absent = start is None and self._database.is_missing_file
            self._settings: Any = None if absent else self._database.settings(start)
            if self._settings is None:
                raise ValueError(
                    f"{self._database} has no policy yet: start it with Service(url, policy)"
                )
            if (found := self._settings.schema_version) > schema.VERSION:
                raise ValueError(
                    f"the schema of {self._database}, version {found}, is newer than this ulmc's, "
                    f"{schema.VERSION}: upgrade ulmc"
                )
            self._learner = Learner(self._database, self._settings, policy)
            self._refresh()
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<Service: {self._database}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def policy(self) -> Any:
        """A copy of the newest published policy, which has few of the stored rows."""
        self._refresh()
        policy = unpack(self._published.data, self._like)
        policy.reseed()
        return policy

    def decide(self, context_or_candidates: Any = None, **options: Any) -> Record:
        """Decide as the policy does, with the same options, and store the decision."""
        return self._choose(context_or_candidates, options, slate=False)[0]

    def slate(self, context_or_candidates: Any = None, *, k: int, **options: Any) -> list[Record]:
        """Return `k` different choices. Each has an id, and a reward, of its own."""
        return self._choose(context_or_candidates, options | {"k": k}, slate=True)

    def reward(self, id: str, value: float) -> bool:
        """Report a decision's reward, in place of any earlier one. Return False if it is late."""
        value = _checked_reward("the reward", value, self._policy)
        if isinstance(id, str) and _ID.fullmatch(id):
            earliest = time.time() - self._settings.wait
            if self._database.change(_REWARD, {"key": id, "value": value, "earliest": earliest}):
                return True
            if self._database.change(_LATE, {"key": id}):
                return False
        raise ValueError(f"there is no decision with the id {id!r:.60}")

    def learn(self) -> int:
        """Learn each decision whose wait is over, publish the policy, and return how many."""
        learned = self._learner.learn()
        self._checked = 0
        return learned

    def add_arm(self, label: Label, **options: Any) -> None:
        """Add an arm as the policy does, for every worker."""
        self._edit_arms(lambda policy: policy.add_arm(label, **options))

    def remove_arm(self, label: Label) -> None:
        """Remove an arm for every worker. `learn` passes over decisions whose arm is gone."""
        self._edit_arms(lambda policy: policy.remove_arm(label))

    def log(self) -> Any:
        """Return a data frame with each decision's id, time, arm, probability, reward and features.

        The reward is NaN if there is none yet, or if none came and there is no default.
        """
        return self._history().frame()

    def counts(self) -> dict[str, int]:
        """Return what became of the stored decisions, and the number of rewards that were late."""
        totals = sa.select(
            decisions.c.outcome, sa.func.count(), sa.func.sum(decisions.c.late_rewards)
        )
        found = self._database.rows(totals.group_by(decisions.c.outcome))
        counts = dict.fromkeys(["waiting", "learned", "skipped", "arm_removed", "refused"], 0)
        counts |= {outcome or "waiting": count for outcome, count, _ in found}
        return counts | {"late_rewards": sum(int(late) for *_, late in found)}

    def prune(self, older_than: datetime.timedelta | float) -> int:
        """Delete the decisions of this age or more that `learn` is done with. Return how many."""
        old = decisions.c.time <= time.time() - _seconds("older_than", older_than)
        self._edit(lambda policy: None)  # no learner needs to replay what a checkpoint holds
        ((saved,),) = self._database.rows(version_of("checkpoint"))
        done = decisions.c.batch.between(WAITING + 1, saved)
        some = sa.select(decisions.c.id).where(done, old).limit(5000)
        deleted = 0
        while count := self._database.change(decisions.delete().where(decisions.c.id.in_(some))):
            deleted += count
        return deleted

    def _history(self) -> Any:
        from ulmc.serving.history import read_history  # loads pandas

        return read_history(self._database, self._settings)

    @property
    def _policy(self) -> Any:
        return self._published.policy

    def _refresh(self) -> None:
        self._checked = time.monotonic()  # first, so that other threads do not wait as well
        newer = policies.c.version > self._published.version
        for version, data in self._database.rows(
            version_of("published", policies.c.data).where(newer)
        ):
            policy = unpack(data, self._like)
            policy.reseed()
            if version > self._published.version:
                self._published = _Published(version, data, policy)

    def _edit(self, change: Any) -> None:
        self._learner.edit(change)
        self._refresh()

    def _edit_arms(self, change: Any) -> None:
        if isinstance(self._policy, SharedThompsonSampling):
            raise ValueError("a shared policy has no arms: pass other candidates instead")
        self._edit(change)

    def _choose(self, asked: Any, options: dict[str, Any], slate: bool) -> list[Record]:
        def choose(policy: Any) -> Any:
            return policy.slate(asked, **options) if slate else [policy.decide(asked, **options)]

        is_shared = isinstance(self._policy, SharedThompsonSampling)
        if asked is None:
            asked = options.pop("candidates" if is_shared else "context", None)
        if isinstance(options.get("eligible"), Iterator):
            options["eligible"] = list(options["eligible"])
        if time.monotonic() - self._checked > _POLL_SECONDS:
            self._refresh()
        if not self._policy._has_features:
            self._edit(choose)  # so that the first row fixes them for every worker
        chosen, now = choose(self._policy), time.time()
        context = json.dumps(to_plain(options.get("context") if is_shared else asked))
        # Ids that rise with the time keep the index's writes in one place.
        records = [Record(f"{int(now * 1e3):012x}{os.urandom(10).hex()}", *each) for each in chosen]
        rows = [
            {
                "id": record.id,
                "time": now,
                "arm": json.dumps(record.arm),
                "probability": record.probability,
                "slot": slot,
                "context": context,
                "candidate": json.dumps(to_plain(row_of(asked, record.arm))) if is_shared else None,
            }
            for slot, record in enumerate(records)
        ]
        self._database.change(_INSERT, rows)
        return records


def history_at(url: str) -> tuple[Any, Any]:
    """Return a service's `History` and its policy."""
    with Service(url) as service:
        return service._history(), service.policy


def _seconds(name: str, value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    return checks.number(name, seconds, low=0)


def _checked_reward(name: str, value: Any, policy: ThompsonBase) -> float:
    low, high = policy._spec.rewards
    is_flag = type(value).__name__ == "bool"  # NumPy's too
    return checks.number(
        name, checks.amount(name, int(value) if is_flag else value), low=low, high=high
    )


def _starter(policy: Any, wait: Any, default_reward: Any) -> Any:
    """Check the arguments, and return what stores them in an empty database."""
    if not isinstance(policy, ThompsonBase):
        raise TypeError(f"policy must be a Thompson sampling policy, not {type(policy).__name__}")
    if (spec := policy._spec).vector_rewards:
        raise ValueError(f"a {spec.family} policy observes vectors, which a service does not store")
    settings = {"id": 1, "schema_version": schema.VERSION, "wait": _seconds("wait", wait)}
    if default_reward is not None:
        settings["default_reward"] = _checked_reward("default_reward", default_reward, policy)

    def start() -> list[tuple[Any, Any]]:
        packed = zip(("published", "checkpoint"), policy._pack(whole=True), strict=True)
        rows = [{"name": name, "version": 0, "data": data} for name, data in packed]
        return [(schema.settings, settings), (policies, rows)]

    return start
