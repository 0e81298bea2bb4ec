"""A service's database as a log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ulmc.features.nesting import flatten, only_amounts
from ulmc.logs.log import names_of
from ulmc.logs.outcomes import NothingFinal, Outcomes, outcomes_of
from ulmc.logs.roles import Roles
from ulmc.policies.loading import Policy
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.support.checks import Floats, Label
from ulmc.tables.items import Items
from ulmc.tables.notices import counted, logger
from ulmc.tables.reading import read_table

if TYPE_CHECKING:
    from ulmc.serving.history import History
    from ulmc.serving.service import Service

# The prefix keeps these columns apart from a context's keys, unless those are nested under "ulmc".
_ARM = "ulmc.arm"
_REWARD = "ulmc.reward"
_PROPENSITY = "ulmc.probability"
_TIME = "ulmc.time"
_SLATE = "ulmc.slate"
_SLOT = "ulmc.slot"
_ROLES = Roles(_ARM, _REWARD, _PROPENSITY, time=_TIME)


class ServiceLog:
    """A service's decisions in a period, whose rewards are final."""

    def __init__(self, service: "Service", given: Roles) -> None:
        for name, value in vars(given).items():
            if value is not None and name not in ("since", "until", "unit", "choice", "finds_time"):
                flag = name.replace("_", "-")
                logger.warning(
                    f"--{flag} has no effect on a service, whose decisions describe themselves"
                )
        self.service = service
        self.policy = service.policy
        self.period: tuple[Any, Any] = given.since, given.until
        self.roles = replace(_ROLES, unit=given.unit, choice=given.choice)
        self.has_items = isinstance(self.policy, SharedThompsonSampling)

    def read(self, policies: Sequence[Policy] = (), slates: bool = True) -> Outcomes:
        """Read the decisions, to score these policies on them.

        Without `slates`, a slate gives only its top slot, since a lower slot's probability holds
        only given the slots above it.
        """
        if any(self.service._has_taught(policy, *self.period) for policy in policies):
            raise ValueError(
                "the policy was trained on decisions of this service, so its score there would be "
                "too good: fit it --until a time, and evaluate it --since then"
            )
        history = self._history
        usable = self._usable(slates)
        decisions = history.own[usable]
        arms = history.keys[usable]
        offers = history.offers[usable].tolist()
        items = None
        if self.has_items and len({*map(type, arms)}) > 1:
            # A table's column of ids has one type, and 7 and "7" are one item.
            arms = arms.map(str)
            offers = list(map(_with_text_names, offers))
        if self.has_items:  # The items are the candidates that were ever chosen.
            chosen = history.candidates[usable].assign(**{_ARM: arms})[~arms.duplicated()]
            if len(chosen) > len(decisions) / 2 and not history.by_id[usable].all():
                raise ValueError(
                    "the service's candidates hardly ever repeat, so no other choice can be judged"
                )
            items = Items(chosen, _ARM)
        columns = {
            # A table skips a row whose arm is blank, but a service's arm may be "".
            _ARM: arms if items else arms.map(repr),
            _REWARD: decisions["reward"],
            _PROPENSITY: decisions["probability"],
            _TIME: decisions["time"],
        }
        roles = self.roles
        if decisions["slot"].any():
            columns[_SLATE] = decisions["slate"].fillna(decisions["id"])
            columns[_SLOT] = decisions["slot"]
            roles = replace(roles, slate=_SLATE, slot=_SLOT)
        contexts = _merge_nested_keys(history.contexts[usable])
        frame = pd.concat([contexts, pd.DataFrame(columns)], axis=1)
        table = read_table(frame, [*roles.wanted, *names_of(*policies)], "the service's log")
        table.has_typos = False  # The learner takes any word among numbers for a level.
        outcomes = outcomes_of(table, roles, lambda *_: arms.to_numpy(object))
        return replace(
            outcomes,
            late_shares=self._late_shares(outcomes.arms),
            items=items,
            offers=offers,
            is_holdout=decisions["holdout"].to_numpy(),
        )

    def _late_shares(self, arms: Sequence[Label]) -> Floats:
        """Return the share of each arm's rewards that came after the wait, and so do not count."""
        history = self._history
        rewards = history.own["reward"]
        default = self.service.settings["default_reward"]
        has_counted = rewards.notna() & (rewards != default)
        is_lost = history.is_late & ~has_counted & (history.own["late_reward"] != default)
        names = history.keys.map(str if self.has_items else repr)
        shares = is_lost[history.is_final & (is_lost | has_counted)].groupby(names).mean()
        return np.array([shares.get(str(x) if self.has_items else repr(x), 0.0) for x in arms])

    @cached_property
    def _history(self) -> "History":
        return self.service._history(*self.period)

    def _usable(self, slates: bool) -> pd.Series:
        history = self._history
        # Decisions that are still waiting are left out, or early rewards would be over-represented.
        usable = history.is_final & history.own["reward"].notna()
        if not slates:
            usable &= history.own["slot"] == 0
        if not usable.any():
            period = "" if self.period == (None, None) else " in that period"
            raise NothingFinal(
                f"none of the service's {len(usable):,} decisions{period} has its final reward yet"
            )
        if not usable.all():
            left = counted(int((~usable).sum()), "decision")
            logger.warning(
                f"left out {left}: waiting, refused, without a reward, or low on a slate"
            )
        if late := int(history.is_late[usable].sum()):
            logger.warning(
                f"warning: {counted(late, 'decision')} had a reward after the wait, which does not "
                "count, so arms that pay slowly look worse than they are"
            )
        return usable


def _with_text_names(offer: dict[str, Any]) -> dict[str, Any]:
    renamed: dict[str, Any] = {
        name: [[str(arm), number] for arm, number in offer[name]]
        for name in ("probabilities", "values", "costs")
        if name in offer
    }
    if "eligible" in offer:
        renamed["eligible"] = list(map(str, offer["eligible"]))
    return offer | renamed


def _merge_nested_keys(contexts: pd.DataFrame) -> pd.DataFrame:
    """Give one column to {"a": {"b": 1}} and {"a.b": 1}, which are the same feature."""
    dotted = {name for name in contexts if "." in str(name)}
    if not any(str(name).partition(".")[0] in contexts for name in dotted):
        return contexts

    def keeps(name: Any, record: Any) -> dict[Any, Any]:
        amounts = only_amounts(name, record).items()
        return {key: amount for key, amount in amounts if f"{name}.{key}" not in dotted}

    # Missing cells are dropped. NaN is the value that does not equal itself.
    rows = (
        {name: cell for name, cell in row.items() if cell is not None and cell == cell}
        for row in contexts.to_dict("records")
    )
    return pd.DataFrame([flatten(row, keeps) for row in rows], contexts.index)
