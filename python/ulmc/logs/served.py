"""A service's database as a log."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeGuard

import pandas as pd

from ulmc.features.nesting import flatten, only_amounts
from ulmc.logs.description import Bound, Description
from ulmc.tables.notices import counted, logger

# The prefix keeps these columns apart from a context's keys, unless those are nested under "ulmc".
_ARM = "ulmc.arm"
_REWARD = "ulmc.reward"
_PROPENSITY = "ulmc.probability"
_TIME = "ulmc.time"
_SLATE = "ulmc.slate"
_SLOT = "ulmc.slot"


class Served(NamedTuple):
    """The decisions whose rewards are final."""

    log: Any  # a data frame of the contexts and of the columns in `description`
    description: Description
    items: Any  # for a shared policy, a data frame of the candidates that were ever chosen
    own: Any  # a data frame of what the service recorded of each decision, such as its arm and time
    offers: list[dict[str, Any]]
    policy: Any
    settings: dict[str, Any]
    has_taught: Callable[[Any], bool]  # whether a policy was fitted on some of these decisions

    def refuse_trained(self, policies: Iterable[Any]) -> None:
        """Refuse any policy that has learned from these decisions, as it would score too well."""
        if any(map(self.has_taught, policies)):
            raise ValueError(
                "the policy was trained on decisions of this service, so its score there would be "
                "too good: fit it --until a time, and evaluate it --since then"
            )


def is_url(log: object) -> TypeGuard[str]:
    return isinstance(log, str) and bool(re.match(r"[a-z][a-z0-9+]+://", log))


def warn_of_unused(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            flag = name.replace("_", "-")
            logger.warning(
                f"--{flag} has no effect on a service, whose decisions describe themselves"
            )


def served_by(
    service: Any, since: Bound, until: Bound, unit: str | None, slates: bool = False
) -> Served:
    """Return a service's final decisions in a period.

    With `slates`, the log has every slot of a slate. Otherwise it has only the top one, since a
    lower slot's probability holds only given the slots above it.
    """
    history = service._history(since, until)
    # Decisions that are still waiting are left out, or early rewards would be over-represented.
    usable = history.is_final & history.own["reward"].notna()
    if not slates:
        usable &= history.own["slot"] == 0
    if not usable.any():
        period = "" if since is None and until is None else " in that period"
        raise NothingFinal(
            f"none of the service's {len(usable):,} decisions{period} has its final reward yet"
        )
    if not usable.all():
        left = counted(int((~usable).sum()), "decision")
        logger.warning(f"left out {left}: waiting, refused, without a reward, or low on a slate")
    if late := int(history.is_late[usable].sum()):
        logger.warning(
            f"warning: {counted(late, 'decision')} had a reward after the wait, which does not "
            "count, so arms that pay slowly look worse than they are"
        )
    decisions = history.own[usable]
    arms = history.keys[usable]
    items = None
    if len(history.candidates.columns):
        items = history.candidates[usable].assign(**{_ARM: arms})[~arms.duplicated()]
        if len(items) > len(decisions) / 2:
            raise ValueError(
                "the service's candidates hardly ever repeat, so no other choice can be judged"
            )
    columns = {
        _ARM: arms,
        _REWARD: decisions["reward"],
        _PROPENSITY: decisions["probability"],
        _TIME: decisions["time"],
    }
    description = Description(_ARM, _REWARD, _PROPENSITY, time=_TIME, unit=unit)
    if decisions["slot"].any():
        columns |= {_SLATE: decisions["slate"].fillna(decisions["id"]), _SLOT: decisions["slot"]}
        description = replace(description, slate=_SLATE, slot=_SLOT)
    log = pd.concat([_merge_nested_keys(history.contexts[usable]), pd.DataFrame(columns)], axis=1)
    offers = history.offers[usable].tolist()
    has_taught = partial(service._has_taught, since=since, until=until)
    decisions = decisions.assign(arm=arms)
    return Served(
        log, description, items, decisions, offers, service.policy, service.settings, has_taught
    )


def _merge_nested_keys(contexts: Any) -> Any:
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


class NothingFinal(ValueError):
    """The service has no decision to judge yet."""
