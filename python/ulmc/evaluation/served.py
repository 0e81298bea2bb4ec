"""A service's database as a log."""

import json
import re
from typing import Any

import pandas as pd

from ulmc.features.plain import to_plain
from ulmc.tables.notices import counted, logger

_ROLES = {"arm": "ulmc.arm", "reward": "ulmc.reward", "propensity": "ulmc.probability"}


def is_url(log: Any) -> bool:
    return isinstance(log, str) and bool(re.match(r"[a-z][a-z0-9+]+://", log))


def read_service(url: str) -> dict[str, Any]:
    """Return the log, the model and the other arguments that describe a service's decisions."""
    from ulmc.serving.service import Service

    with Service(url) as service:
        history, policy = service._history(), service.policy
    model = policy._model
    # Rewards that come early would stand alone among the newest decisions. A lower slot's
    # probability holds only given the slots above it.
    usable = history.is_final & history.own["reward"].notna() & (history.own["slot"] == 0)
    if not usable.any():
        raise ValueError(
            f"none of the service's {len(usable):,} decisions has its final reward yet"
        )
    if not usable.all():
        left = counted(int((~usable).sum()), "decision")
        logger.warning(f"left out {left}: waiting, refused, without a reward, or low on a slate")
    if late := int(history.is_late[usable].sum()):
        logger.warning(
            f"warning: {counted(late, 'decision')} had a reward after the wait, which does not "
            "count, so arms that pay slowly look worse than they are"
        )
    own, candidates = history.own[usable], history.candidates[usable]
    arms, items = own["arm"], None
    if len(candidates.columns):
        keys = [json.dumps(to_plain(row)) for row in candidates.to_dict("records")]
        arms = pd.Series(pd.factorize(pd.Index(keys))[0], own.index)
        items = candidates.assign(**{_ROLES["arm"]: arms})[~arms.duplicated()]
        if len(items) > len(own) / 2:
            raise ValueError(
                "the service's candidates hardly ever repeat, so no other choice can be judged"
            )
    roles = zip(_ROLES.values(), (arms, own["reward"], own["probability"]), strict=True)
    return {
        "log": history.contexts[usable].assign(**dict(roles)),
        "model": model,
        "items": items,
        "minimize": policy._minimizes,
    } | _ROLES
