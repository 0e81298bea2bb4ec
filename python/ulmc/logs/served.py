"""A service's database as a log."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from ulmc.logs.description import Bound, Description
from ulmc.tables.notices import counted, logger

# These names cannot be those of a context's own keys, unless it is nested under "ulmc".
_ARM, _REWARD, _PROPENSITY, _TIME = "ulmc.arm", "ulmc.reward", "ulmc.probability", "ulmc.time"


class Served(NamedTuple):
    """The decisions whose rewards are final."""

    log: Any  # a data frame of the contexts and of the columns in `description`
    description: Description
    items: Any  # for a shared policy, a data frame of the candidates that were ever chosen
    own: Any  # the service's own columns, as History has them
    offers: list[dict[str, Any]]
    policy: Any
    settings: dict[str, Any]

    def refuse_trained(self, policies: Iterable[Any]) -> None:
        """A policy looks too good on decisions that it has learned from."""
        from ulmc.serving.replay import FITTED_SPAN

        ends = [key for policy in policies for key in policy._notes.get(FITTED_SPAN, ())]
        if self.own["id"].isin(ends).any():
            raise ValueError(
                "the policy was trained on decisions of this service, so its score there would be "
                "too good: fit it --until a time, and evaluate it --since then"
            )


def is_url(log: Any) -> bool:
    return isinstance(log, str) and bool(re.match(r"[a-z][a-z0-9+]+://", log))


def warn_of_unused(**options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        flag = given[0].replace("_", "-")
        logger.warning(f"--{flag} has no effect on a service, whose decisions describe themselves")


def read_service(url: str, since: Bound, until: Bound, unit: str | None = None) -> Served:
    from ulmc.serving.service import Service

    with Service(url) as service:
        return served_by(service, since, until, unit)


def served_by(
    service: Any, since: Bound = None, until: Bound = None, unit: str | None = None
) -> Served:
    history = service._history(since, until)
    # Rewards that come early would stand alone among the newest decisions. A lower slot's
    # probability holds only given the slots above it.
    usable = history.is_final & history.own["reward"].notna() & (history.own["slot"] == 0)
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
    log = pd.concat([history.contexts[usable], pd.DataFrame(columns)], axis=1)
    description = Description(_ARM, _REWARD, _PROPENSITY, time=_TIME, unit=unit)
    offers = history.offers[usable].tolist()
    return Served(
        log, description, items, own.assign(arm=arms), offers, service.policy, service.settings
    )


class NothingFinal(ValueError):
    """The service has no decision to judge yet."""
