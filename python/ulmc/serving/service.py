"""A policy served from a database, after Agarwal and others, "Making Contextual Decisions with Low
Technical Debt" (2016): workers decide and log, rewards are joined by id, and one model learns.
"""

import datetime
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

from ulmc.features.spelling import listing
from ulmc.policies.base import engine_of
from ulmc.policies.limits import Usage
from ulmc.policies.loading import Policy
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.serving import bounds, choosing, first_requests, migration, records, schema
from ulmc.serving.database import WHOLE_TABLE, Database
from ulmc.serving.follower import Follower, Published
from ulmc.serving.learner import Learner
from ulmc.serving.records import Record as Record  # pickles name it here
from ulmc.serving.replay import was_fitted
from ulmc.serving.schema import decisions
from ulmc.serving.settings import (
    SERVICE_NAMES,
    described,
    in_seconds,
    policy_settings,
    seconds_of,
    warn_of_differences,
    warn_of_lost_control,
)
from ulmc.serving.starting import ItemSource, require_servable, starter, warn_of_other_items
from ulmc.serving.status import status_of
from ulmc.serving.uploads import STORED, Upload
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.times import Time
from ulmc.support.types import Batch, Row

if TYPE_CHECKING:
    import pandas as pd

    from ulmc.serving.history import History


class _LeftOut:
    """The default of an argument that was not passed, for settings of which None is a value."""

    def __repr__(self) -> str:
        return "<as stored>"


_LEFT_OUT: Any = _LeftOut()


class Service:
    """Decisions from any number of processes, with rewards that come late, twice or never.

    url: an SQLAlchemy URL of SQLite or PostgreSQL, such as "sqlite:///service.db".
    policy: the policy to start from. It is copied.
    items: a shared policy's catalogue: a path, a data frame or a list of dicts, with an `id` column
        or the one that the policy was fitted with. Decisions without candidates choose among them.
    wait: the seconds after a decision in which its reward may be reported; 600 by default.
    default_reward: what a decision without one has earned. None skips the decision. It is 0 by
        default, or None if the policy minimises.
    rewards: whether the "last" of a decision's rewards counts, as by default, or their "sum".
    floor: the share of probability that is spread evenly, unless a call gives another.
    control, holdout: that share of the decisions gets the control arm, where it is eligible.
    keep: the age at which `learn` deletes a learned decision. By default it keeps them all.
    durable: whether a call returns only once the disk has what it stored, as by default.

    An existing database keeps its stored policy, items and settings. Change them with `configure`
    and `publish`. If the database cannot be used, a call raises ConnectionError.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["coat", "hat"], ulmc.Logistic())
    >>> with ulmc.Service("sqlite:///offers.db", policy) as service:
    ...     decision = service.decide({"city": "Oslo"}, id="visit-17")
    ...     service.reward("visit-17", 1)
    True
    """

    def __init__(
        self,
        url: str | sa.URL,
        policy: Policy | None = None,
        *,
        items: ItemSource | None = None,
        wait: float | datetime.timedelta = _LEFT_OUT,
        default_reward: float | None = _LEFT_OUT,
        rewards: str = _LEFT_OUT,
        floor: float | None = _LEFT_OUT,
        control: Label | None = _LEFT_OUT,
        holdout: float = _LEFT_OUT,
        keep: float | datetime.timedelta | None = _LEFT_OUT,
        durable: bool = _LEFT_OUT,
    ) -> None:
        values = wait, default_reward, rewards, floor, control, holdout, keep, durable
        passed = zip(SERVICE_NAMES, values, strict=True)
        given = in_seconds({name: value for name, value in passed if value is not _LEFT_OUT})
        self._has_decided = False
        self._database = Database(url)
        try:
            start = None if policy is None else starter(policy, given, items)
            existed = migration.prepare(self._database, start)
            self._follower = Follower(self._database, policy)
            if existed and items is not None:
                warn_of_other_items(items, self._follower.published)
        except BaseException:
            self._database.close()
            raise
        self._learner = Learner(self._database, self._follower)
        if existed:
            given |= {} if policy is None else described(policy)
            warn_of_differences(given, asdict(self._follower.settings) | described(self._policy))

    def __repr__(self) -> str:
        return f"<Service: {self._database}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close this process's connections. The database keeps everything."""
        self._follower.wait_for_loader()
        self._database.close()

    @property
    def policy(self) -> Policy:
        """A copy of the newest published policy. It has few rows, and none that is waiting."""
        self._follower.refresh()
        policy = self._follower.settled_policy()
        engine_of(policy).take_over(engine_of(self._policy))
        return policy

    @property
    def settings(self) -> dict[str, Any]:
        """All that `configure` takes but the items, as it is now."""
        self._follower.refresh()
        return asdict(self._follower.settings) | policy_settings(self._policy)

    def decide(
        self,
        context_or_candidates: Row | Batch | None = None,
        *,
        id: str | int | None = None,
        **options: Any,
    ) -> Record:
        """Decide as the policy does, with the same options, and store the decision.

        Without candidates, a shared policy chooses among the stored items. The `arm` is then an
        item's id, `eligible` and `exclude` hold ids, and `values` and `costs` map ids to numbers.

        A second call with the same `id` returns the stored decision, and stores nothing.
        """
        (record,) = self._choose(context_or_candidates, options, id, None)
        self._database.sync()
        return record

    def slate(
        self,
        context_or_candidates: Row | Batch | None = None,
        *,
        k: int,
        id: str | int | None = None,
        **options: Any,
    ) -> list[Record]:
        """Return `k` different choices. Each has a separate reward and id: ID/0, ID/1, ..."""
        found = self._choose(context_or_candidates, options, id, checks.count("k", k))
        self._database.sync()
        return found

    def reward(self, id: str | int, value: float | None = None, *, usage: Usage = None) -> bool:
        """Report a decision's reward, its `usage` of the limits, or both.

        Return False if that comes too late to count. A late reward is still stored.
        """
        is_counted = self._reward(id, value, usage)
        self._database.sync()
        return is_counted

    def learn(self) -> int:
        """Learn each decision whose wait is over, publish the policy, and return how many."""
        learned = self._learner.learn()
        if self._has_decided:
            self._follower.follow_own_learner()
        return learned

    def add_arm(self, label: Label, **options: Any) -> None:
        """Add an arm as the policy does, for every worker."""
        self._edit(lambda policy: _with_arms(policy).add_arm(label, **options))

    def remove_arm(self, label: Label) -> None:
        """Remove an arm for every worker. `learn` skips the decisions whose arm is gone."""
        self._edit(lambda policy: _with_arms(policy).remove_arm(label))
        warn_of_lost_control(self._follower.settings, self._policy)

    def configure(self, *, items: ItemSource | None = _LEFT_OUT, **settings: Any) -> None:
        """Change some of the `settings` for every worker. If one is refused, none changes.

        `items` replaces the whole catalogue, and None removes it.
        """
        names = self.settings
        if unknown := [name for name in settings if name not in names]:
            raise TypeError(
                f"there is no setting {unknown[0]!r}; there are {listing([*names, 'items'])}"
            )
        # What is left in `settings` after this belongs to the policy.
        of_service = {name: settings.pop(name) for name in SERVICE_NAMES if name in settings}
        row = (
            replace(self._follower.settings, **of_service)
            .checked(self._policy, of_service)
            .to_row()
        )
        updates = []
        if of_service:
            updates.append(
                schema.settings.update().values({name: row[name] for name in of_service})
            )

        def assign(policy: Policy) -> None:
            for name, value in settings.items():
                setattr(policy, name, value)

        upload = None if items is _LEFT_OUT else Upload(self._database, items)
        # A learner that replays batches goes by the wait, so a new one needs a checkpoint.
        if settings or "wait" in of_service or upload:
            self._edit(assign, *updates, upload=upload)
        elif updates:
            self._database.change(updates[0])
            self._database.sync()
            self._follower.refresh()

    def publish(self, policy: Policy) -> None:
        """Replace the policy for every worker. The log stays, and waiting decisions teach it.

        A policy that cannot read the stored items is refused.
        """
        self._publish(policy, STORED)

    def _publish(self, policy: Policy, items: object) -> None:
        require_servable(policy)
        self._follower.refresh()
        is_shared = isinstance(self._policy, SharedThompsonSampling)
        if isinstance(policy, SharedThompsonSampling) != is_shared:
            kinds = "a shared policy" if is_shared else "a policy with arms"
            raise ValueError(f"the service's decisions can only teach {kinds}, so publish one")
        # This raises if the default reward does not suit the new policy.
        self._follower.settings.checked(policy, changed=())
        self._learner.replace(policy, was_fitted(policy), Upload(self._database, items))
        self._follower.like = policy
        self._follower.refresh()
        warn_of_lost_control(self._follower.settings, self._policy)

    def status(self) -> dict[str, Any]:
        """Return how the service is doing. Its `problems` are sentences, and none if it is well."""
        return status_of(self._database)

    def log(self, *, since: Time | None = None, until: Time | None = None) -> "pd.DataFrame":
        """Return a data frame with each decision's id, time, arm, probability, reward and features.

        It has the decisions from `since` on, and before `until`. The reward is NaN if there is none
        yet, or if none came and there is no default. docs/serving.md lists the further columns.
        """
        return self._history(since, until).frame()

    def counts(self) -> dict[str, int]:
        """Return what became of the stored decisions, and the number of rewards that were late."""
        totals = sa.select(
            decisions.c.outcome, sa.func.count(), sa.func.sum(decisions.c.late_rewards)
        )
        found = self._database.rows(totals.group_by(decisions.c.outcome), patience=WHOLE_TABLE)
        counts = dict.fromkeys(["waiting", "learned", "skipped", "arm_removed", "refused"], 0)
        counts |= {outcome or "waiting": count for outcome, count, _ in found}
        return counts | {"late_rewards": sum(int(late) for *_, late in found)}

    def prune(self, older_than: datetime.timedelta | float) -> int:
        """Delete the decisions of this age or more that `learn` is done with. Return how many."""
        return self._learner.prune(time.time() - seconds_of("older_than", older_than))

    def _copy(self) -> "Service":
        """Return a service in memory, with this one's policy and settings and no decisions."""
        twin = Service("sqlite://", self.policy)
        twin._database.change(schema.settings.update().values(self._follower.settings.to_row()))
        return twin

    def _history(self, since: Time | None = None, until: Time | None = None) -> "History":
        from ulmc.serving.history import read_history  # loads pandas

        self._follower.refresh()
        return read_history(self._database, self._follower.settings, since, until)

    def _has_taught(self, policy: Policy, since: Time | None, until: Time | None) -> bool:
        """Return whether a policy was fitted on decisions of this period."""
        within = sa.select(decisions.c.id).where(
            was_fitted(policy), *records.in_period(since, until)
        )
        return bool(self._database.rows(within.limit(1)))

    @property
    def _policy(self) -> Policy:
        return self._follower.published.policy

    def _edit(
        self,
        change: Callable[[Policy], object],
        *statements: sa.Executable,
        upload: Upload | None = None,
    ) -> None:
        """Publish the policy that `change` has altered in place, and run the `statements` too."""
        self._learner.edit(change, *statements, upload=upload)
        self._follower.refresh()

    def _reward(self, id: str | int, value: float | None = None, usage: Usage = None) -> bool:
        """As `reward`, but leave it to the caller to sync."""
        self._follower.poll()
        settings = self._follower.settings
        return records.add_reward(self._database, settings, self._policy, id, value, usage)

    def _choose(
        self, asked: Any, options: dict[str, Any], given_id: Any, slots: int | None
    ) -> list[Record]:
        """Make and store one decision, or a slate of `slots`. A known id gets the stored answer.

        It is left to the caller to sync.
        """
        if slots is not None:
            checks.count("k", slots, high=bounds.MOST_SLOTS)
        key = records.new_id() if given_id is None else records.checked_id(given_id)
        if given_id is not None:
            stored = records.find(self._database, key, slots)
            if stored:
                return stored
        self._follower.poll()
        is_shared = isinstance(self._policy, SharedThompsonSampling)
        if is_shared and isinstance(asked, Mapping) and "context" not in options:
            options["context"] = asked  # One row is a context, as it is for a policy with arms.
            asked = None
        if asked is None:
            asked = options.pop("candidates" if is_shared else "context", None)
        for name in ("eligible", "exclude"):
            if isinstance(options.get(name), Iterator):
                options[name] = list(options[name])
        by_id = is_shared and asked is None
        self._has_decided = True
        if by_id and self._follower.published.items is None:
            self._follower.refresh()  # Another process may have just stored the first catalogue.
        context = options.get("context") if is_shared else asked

        def choose(policy: Policy | None = None) -> choosing.Chosen:
            """Ask the published policy, or another one that reads the same catalogue."""
            published = self._follower.published
            given: tuple[Any, dict[str, Any], list[Label] | None] = asked, options, None
            if by_id:
                given = _from_catalogue(published, options)
            settings = self._follower.settings
            return choosing.choose(policy or published.policy, settings, context, *given, slots)

        if not engine_of(self._policy).has_features:
            # The first row lays out the features, which has to happen once for all the workers.
            self._edit(lambda policy: first_requests.lay_out(policy, choose))
        try:
            chosen = choose()
        except ValueError:
            if not first_requests.is_tentative(self._database, self._policy):
                raise
            self._learner.start_afresh(choose)
            self._follower.refresh()
            chosen = choose()
        return records.store(self._database, key, chosen, slots is not None, by_id)


def _from_catalogue(
    published: Published, options: dict[str, Any]
) -> tuple[Any, dict[str, Any], list[Label]]:
    """Return the stored items as candidates, the options by position, and the items' ids."""
    items = published.items
    if items is None:
        raise ValueError(
            "the service's policy is a shared one, and needs candidates or stored items"
        )
    return published.catalogue, items.by_position(options), items.ids


def _with_arms(policy: Policy) -> ThompsonSampling:
    if isinstance(policy, SharedThompsonSampling):
        raise ValueError("a shared policy has no arms: pass other candidates instead")
    return policy
