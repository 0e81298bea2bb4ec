"""A decision, with the record of what it was made of.

That record, the decision's `offer`, is a JSON object. An arm is named by its label, and a shared
policy's candidate by `candidate_key`.

    probabilities  pairs of an arm and its probability, with the holdout included. Of very many,
                   only the likeliest, the chosen one and the control.
    more           how many eligible arms those pairs leave out; absent if none
    eligible       the eligible arms, if the caller chose them; of a shared policy, always. Of very
                   many candidates, absent.
    values, costs  pairs of an arm and its number, if they were given
    holdout        the share of such decisions that the holdout got; absent if none
    slots          the length of its slate; absent if it is on none
    prices         each limit's price in that worker; absent if there are no limits
"""

import heapq
import json
import random
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from ulmc.features.plain import to_plain
from ulmc.policies.catalogue import row_of
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving.settings import ServiceSettings
from ulmc.support import checks

_MOST_PROBABILITIES = 32
_MOST_CANDIDATES = 100  # that are named one by one

# The system's own entropy: no seed of the user's, and no fork, makes two workers alike.
_random = random.SystemRandom()


class Choice(NamedTuple):
    arm: Any  # a label, or a candidate's row
    probability: float
    is_holdout: bool
    offer: dict[str, Any]


def choose(
    policy: Any, settings: ServiceSettings, asked: Any, options: dict[str, Any], slots: int | None
) -> list[Choice]:
    """Return one choice, or one for each of a slate's `slots`, among those that are left."""
    if options.get("floor") is None:
        options = options | {"floor": settings.floor}
    chances = policy._offer(asked, options)
    if slots is not None and slots > len(chances):
        raise ValueError(f"k is {slots}, but there are only {len(chances)} eligible choices")
    names = _Names(policy, asked)
    offer = _offer(names, list(chances), options) | ({} if slots is None else {"slots": slots})
    if policy.limits:
        offer["prices"] = policy._budget.price_list()
    holdout = settings.holdout if settings.control in chances else 0
    is_holdout = holdout > 0 and _random.random() < holdout
    choices: list[Choice] = []
    for slot in range(slots or 1):
        if slot > 0:
            left = [arm for arm in chances if arm != choices[-1].arm]
            chances = policy._offer(asked, options | {"eligible": left})
        (arm,) = _random.choices(list(chances), list(chances.values()))
        if slot == 0 and holdout:
            arm = settings.control if is_holdout else arm
            chances = {each: (1 - holdout) * chance for each, chance in chances.items()}
            chances[settings.control] += holdout
            offer["holdout"] = holdout
        listed = _probabilities(names, chances, {arm, settings.control})
        choices.append(Choice(arm, min(chances[arm], 1.0), is_holdout, offer | listed))
    return choices


def candidate_key(stored: str) -> str:
    """Return a short name for a candidate, given as it is stored."""
    return blake2b(stored.encode(), digest_size=8).hexdigest()


def stored_candidate(candidates: Any, row: int) -> str:
    plain = to_plain(row_of(candidates, row))
    if isinstance(plain, dict) and "named" in plain:  # the order of its keys is no part of it
        plain["named"].sort(key=lambda pair: str(pair[0]))
    return json.dumps(plain)


class _Names(dict[Any, Any]):
    """How an offer names each arm or candidate."""

    def __init__(self, policy: Any, candidates: Any) -> None:
        self.are_rows = isinstance(policy, SharedThompsonSampling)
        self._candidates = candidates

    def __missing__(self, arm: Any) -> Any:
        if not self.are_rows:
            return arm
        self[arm] = candidate_key(stored_candidate(self._candidates, arm))
        return self[arm]


def _offer(names: _Names, eligible: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The policy has checked the options already."""
    offer: dict[str, Any] = {}
    if names.are_rows and len(eligible) > _MOST_CANDIDATES:
        return offer
    if names.are_rows or options.get("eligible") is not None:
        offer["eligible"] = [names[arm] for arm in eligible]
    for name in ("values", "costs"):
        if (given := options.get(name)) is None:
            continue
        amounts = dict(enumerate(checks.floats(name, given)) if names.are_rows else given.items())
        offer[name] = [[names[arm], float(amounts[arm])] for arm in eligible if arm in amounts]
    return offer


def _probabilities(names: _Names, chances: dict[Any, float], kept: set[Any]) -> dict[str, Any]:
    if len(chances) <= _MOST_PROBABILITIES:
        return {"probabilities": [[names[arm], chance] for arm, chance in chances.items()]}
    kept |= set(heapq.nlargest(_MOST_PROBABILITIES // 4, chances, key=chances.__getitem__))
    pairs = [[names[arm], chance] for arm, chance in chances.items() if arm in kept]
    return {"probabilities": pairs, "more": len(chances) - len(pairs)}
