"""Making a decision, and recording what it was chosen from.

That record, the decision's `offer`, is a JSON object. An arm is named by its label, a stored item
by its id, and any other candidate by `candidate_key`.

    probabilities  pairs of an arm and its probability, with the holdout included. If there are
                   very many, only the likeliest, the chosen one and the control are listed.
    more           how many eligible arms those pairs leave out; absent if none
    eligible       the eligible arms, if the caller gave them. For a shared policy, always the
                   eligible candidates, unless there are very many.
    values, costs  pairs of an arm and its number, if they were given, unless there are very many
                   candidates
    unstored       the names of the options that were given for very many candidates; absent if none
    holdout        the share of such decisions that the holdout got; absent if none
    slots          the length of its slate; absent if it is on none
    prices         each limit's price in that worker; absent if there are no limits

A slate's top slot holds all of it. A lower slot holds only its own `probabilities` and `more`.
"""

import json
import random
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.plain import to_plain
from ulmc.policies.base import engine_of
from ulmc.policies.catalogue import row_of
from ulmc.policies.loading import Policy
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving import bounds
from ulmc.serving.settings import ServiceSettings
from ulmc.support import checks
from ulmc.support.checks import Floats, Label

_MOST_PROBABILITIES = 32  # An offer lists all the probabilities of up to this many choices.
_LIKELIEST_LISTED = 8  # Of more choices, it lists this many of the likeliest.
_MOST_CANDIDATES = 100  # It lists the eligible candidates only if there are at most this many.
_BY_CANDIDATE = "eligible", "exclude", "values", "costs"  # the options that grow with them

# Draws use the system's entropy, so that neither a seed nor a fork makes two workers choose alike.
_random = random.SystemRandom()


class Choice(NamedTuple):
    arm: Any  # a label, a stored item's id, or any other candidate's row
    candidate: str | None  # as it is stored
    probability: float
    is_holdout: bool
    offer: dict[str, Any]


class Chosen(NamedTuple):
    context: str  # as it is stored
    choices: list[Choice]


def choose(
    policy: Policy,
    settings: ServiceSettings,
    context: Any,
    asked: Any,
    options: dict[str, Any],
    ids: Sequence[Label] | None,
    slots: int | None,
) -> Chosen:
    """Return one choice or, for a slate, a different choice for each of its `slots`.

    `asked` is the context or, for a shared policy, the candidates. Stored items have `ids`.
    """
    if options.get("floor") is None:
        options = options | {"floor": settings.floor}
    engine = engine_of(policy)
    # These are taken now, since a first request lays out new ones.
    encodings = engine.context_features.named, engine.item_features.named
    _refuse_first_array(policy, context)
    drawing = _Drawing(settings, _Names(policy, asked, ids))
    engine.offer(asked, options, slots or 1, drawing.draw)
    stored = json.dumps(to_plain(context))
    bounds.check_size(encodings, stored, [choice.candidate for choice in drawing.choices])
    offer = _offer(drawing.names, drawing.eligible, options)
    if slots is not None:
        offer["slots"] = slots
    if policy.limits:
        spending = engine.spending()
        offer["prices"] = {name: statement["price"] for name, statement in spending.items()}
    if drawing.holdout:
        offer["holdout"] = drawing.holdout
    top, *lower = drawing.choices
    return Chosen(stored, [top._replace(offer=offer | top.offer), *lower])


def _refuse_first_array(policy: Policy, context: Any) -> None:
    """A shared policy's first context, if it were an array, would rule out all named ones."""
    engine = engine_of(policy)
    is_first = (
        isinstance(policy, SharedThompsonSampling) and engine.has_features and not engine.is_crossed
    )
    if is_first and isinstance(context, list | tuple | np.ndarray) and len(context):
        raise ValueError("this policy has had no context so far, so a context must have names")


class _Drawing:
    """Draws a slate's choices from the policy's probabilities, one slot after another."""

    def __init__(self, settings: ServiceSettings, names: "_Names") -> None:
        self.names = names
        self.eligible: Sequence[Any] = ()
        self.holdout = 0.0  # its share of such decisions
        self.choices: list[Choice] = []
        self._settings = settings
        self._control: list[int] = []  # its index, if it is eligible
        self._taken: list[int] = []
        self._is_holdout = False

    def draw(self, eligible: Sequence[Any], chances: Floats) -> int:
        totals = chances.cumsum()
        index = int(totals.searchsorted(_random.random() * totals[-1], side="right"))
        if not self.choices:
            self._begin(eligible)
        if not self.choices and self.holdout:
            # The logged probabilities are those of the mixture of the holdout and the policy.
            index = self._control[0] if self._is_holdout else index
            chances = (1 - self.holdout) * chances
            chances[self._control] += self.holdout
        probability = min(float(chances[index]), 1.0)
        listed = self._listed(chances, index)
        arm, candidate = self.names.stored(eligible[index])
        self.choices.append(Choice(arm, candidate, probability, self._is_holdout, listed))
        self._taken.append(index)
        return index

    def _begin(self, eligible: Sequence[Any]) -> None:
        self.eligible = eligible
        control = self._settings.control
        if control is not None and control in eligible:
            self._control = [eligible.index(control)]
            self.holdout = self._settings.holdout
            self._is_holdout = self.holdout > 0 and _random.random() < self.holdout

    def _listed(self, chances: Floats, chosen: int) -> dict[str, Any]:
        """Return an offer's `probabilities` and `more`."""
        left = len(chances) - len(self._taken)
        kept = set(range(len(chances)) if left <= _MOST_PROBABILITIES else _likeliest(chances))
        listed = sorted(kept.union([chosen], self._control).difference(self._taken))
        pairs = [[self.names[self.eligible[index]], float(chances[index])] for index in listed]
        return {"probabilities": pairs} | ({"more": left - len(pairs)} if left > len(pairs) else {})


def _likeliest(chances: Floats) -> list[int]:
    """Most of a large catalogue ties at the floor, which would make `argpartition` slow."""
    left = chances.copy()
    indices = []
    for _ in range(_LIKELIEST_LISTED):
        indices.append(int(left.argmax()))
        left[indices[-1]] = -1
    return indices


def candidate_key(stored: str) -> str:
    """Return a short name for a candidate, given as it is stored."""
    return blake2b(stored.encode(), digest_size=8).hexdigest()


def _stored_candidate(candidates: Any, row: int) -> str:
    """Return a candidate as the JSON text that the database stores."""
    plain = to_plain(row_of(candidates, row))
    if isinstance(plain, dict) and "named" in plain:
        # Sorted keys give a candidate the same text, whatever order they came in.
        plain["named"].sort(key=lambda pair: str(pair[0]))
    return json.dumps(plain)


class _Names(dict[Any, Any]):
    """Maps a choice to its name in an offer: an arm to its label, and a row to its id or key."""

    def __init__(self, policy: Policy, candidates: Any, ids: Sequence[Label] | None) -> None:
        self.is_shared = isinstance(policy, SharedThompsonSampling)
        self._candidates = candidates
        self._ids = ids

    def stored(self, arm: Any) -> tuple[Any, str | None]:
        """Return a decision's `arm` and `candidate`, which teaches even if its item is removed."""
        candidate = _stored_candidate(self._candidates, arm) if self.is_shared else None
        return arm if self._ids is None else self._ids[arm], candidate

    def __missing__(self, arm: Any) -> Any:
        if not self.is_shared:
            return arm
        if self._ids is not None:
            return self._ids[arm]
        self[arm] = candidate_key(_stored_candidate(self._candidates, arm))
        return self[arm]


def _offer(names: _Names, eligible: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return an offer's `eligible`, `values` and `costs`. The policy has checked them already."""
    offer: dict[str, Any] = {}
    if names.is_shared and len(eligible) > _MOST_CANDIDATES:
        unstored = [name for name in _BY_CANDIDATE if _has_entries(options.get(name))]
        return {"unstored": unstored} if unstored else {}
    if names.is_shared or options.get("eligible") is not None:
        offer["eligible"] = [names[arm] for arm in eligible]
    for name in ("values", "costs"):
        given = options.get(name)
        if given is None:
            continue
        amounts = dict(enumerate(checks.floats(name, given)) if names.is_shared else given.items())
        offer[name] = [[names[arm], float(amounts[arm])] for arm in eligible if arm in amounts]
    return offer


def _has_entries(option: Iterable[Any] | None) -> bool:
    return option is not None and any(True for _ in option)
