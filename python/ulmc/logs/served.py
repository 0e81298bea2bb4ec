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

# These names cannot be those of a context's own keys, unless it is nested under "ulmc".
_ARM, _REWARD, _PROPENSITY, _TIME = "ulmc.arm", "ulmc.reward", "ulmc.probability", "ulmc.time"
_SLATE, _SLOT = "ulmc.slate", "ulmc.slot"


class Served(NamedTuple):
    """The decisions whose rewards are final."""

    log: Any  # a data frame of the contexts and of the columns in `description`
    description: Description
    items: Any  # for a shared policy, a data frame of the candidates that were ever chosen
    own: Any  # the service's own columns, as History has them
    offers: list[dict[str, Any]]
    policy: Any
    settings: dict[str, Any]
    has_taught: Callable[[Any], bool]  # whether a policy was fitted on some of these decisions

    def refuse_trained(self, policies: Iterable[Any]) -> None:
        """A policy looks too good on decisions that it has learned from."""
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
    """With `slates`, a service that has made some gives every slot. Otherwise it gives the top."""
    history = service._history(since, until)
    # Rewards that come early would stand alone among the newest decisions. A lower slot's
    # probability holds only given the slots above it.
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
    own = history.own[usable]
    arms = history.keys[usable]
    items = None
    if len(history.candidates.columns):
        items = history.candidates[usable].assign(**{_ARM: arms})[~arms.duplicated()]
        if len(items) > len(own) / 2:
            raise ValueError(
                "the service's candidates hardly ever repeat, so no other choice can be judged"
            )
    columns = {
        _ARM: arms,
        _REWARD: own["reward"],
        _PROPENSITY: own["probability"],
        _TIME: own["time"],
    }
    description = Description(_ARM, _REWARD, _PROPENSITY, time=_TIME, unit=unit)
    if own["slot"].any():
        columns |= {_SLATE: own["slate"].fillna(own["id"]), _SLOT: own["slot"]}
        description = replace(description, slate=_SLATE, slot=_SLOT)
    log = pd.concat([_spelled_once(history.contexts[usable]), pd.DataFrame(columns)], axis=1)
    offers = history.offers[usable].tolist()
    has_taught = partial(service._has_taught, since=since, until=until)
    own = own.assign(arm=arms)
    return Served(
        log, description, items, own, offers, service.policy, service.settings, has_taught
    )


def _spelled_once(contexts: Any) -> Any:
    """One caller may send {"a": {"b": 1}} and another {"a.b": 1}, which are one feature."""
    dotted = {name for name in contexts if "." in str(name)}
    if not any(str(name).partition(".")[0] in contexts for name in dotted):
        return contexts

    def keeps(name: Any, record: Any) -> dict[Any, Any]:
        amounts = only_amounts(name, record).items()
        return {key: amount for key, amount in amounts if f"{name}.{key}" not in dotted}

    rows = (
        {name: cell for name, cell in row.items() if cell is not None and cell == cell}
        for row in contexts.to_dict("records")
    )
    return pd.DataFrame([flatten(row, keeps) for row in rows], contexts.index)


class NothingFinal(ValueError):
    """The service has no decision to judge yet."""
