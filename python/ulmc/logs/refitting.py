"""`fit` on a service's URL. The decisions are learned as they were stored, and not as a table."""

import time
from dataclasses import asdict
from typing import Any

from ulmc.features.spelling import fold_name, listing
from ulmc.logs.served import ServiceLog
from ulmc.models import Model
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy, untrained
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support.times import HalfLife
from ulmc.tables.features import ColumnSelection
from ulmc.tables.notices import counted, logger
from ulmc.tables.rewards import model_named

_SKIP_REASONS = {
    "skipped": "without a reward",
    "arm_removed": "of arms that the policy does not have",
    "refused": "that the policy refuses",
}


def learn_decisions(policy: Policy, source: ServiceLog, choice: ColumnSelection) -> None:
    from ulmc.serving.replay import replay  # loads SQLAlchemy

    if choice.categorical is not None or choice.text is not None:
        raise ValueError(
            "a service's values keep their kinds: fit its log() to read them otherwise"
        )
    key_filter = _KeyFilter(choice)
    service = source.service
    settings = service._follower.settings
    counts = replay(service._database, settings, policy, source.period, time.time(), key_filter)
    for outcome, reason in _SKIP_REASONS.items():
        if outcome in counts:
            logger.warning(f"skipped {counted(counts[outcome], 'decision')} {reason}")
    if "learned" not in counts:
        raise ValueError("the service has no decision with a final reward to learn in that period")
    if key_filter.unseen:
        raise ValueError(
            f"no context of the service has the key {listing(key_filter.unseen.values())}"
        )
    logger.info(f"learned from {counted(counts['learned'], 'decision')}")


def blank_like(
    served: Policy, model: Model | str | None, half_life: HalfLife | None, seed: int
) -> Policy:
    """Return an untrained policy like a service's, but for the model and half-life, if given."""
    from ulmc.serving.item_features import read_items_alike  # loads SQLAlchemy

    policy = untrained(served)
    if model is not None:
        model = model_named(model, engine_of(served).model) if isinstance(model, str) else model
        if isinstance(served, ThompsonSampling):
            policy = ThompsonSampling(served.arms, model)
        else:
            policy = SharedThompsonSampling(model)
        engine_of(policy).configure(**asdict(engine_of(served).settings))
    policy.reseed(seed)
    read_items_alike(policy, served)
    policy.half_life = half_life or served.half_life
    return policy


class _KeyFilter:
    """Keeps only the chosen keys of a context. A nested key is named as in "user.city"."""

    def __init__(self, choice: ColumnSelection) -> None:
        asked, ignored, _, _ = choice.listed()
        self._takes_all = choice.features is None
        self._asked = set(map(fold_name, asked))
        self._ignored = set(map(fold_name, ignored))
        # The names that were given, and that no context has had so far.
        self.unseen = {fold_name(name): name for name in (*asked, *ignored)}

    def __call__(self, context: Any) -> Any:
        return self._kept(context, "", self._takes_all) if isinstance(context, dict) else context

    def _kept(self, cells: dict[Any, Any], prefix: str, is_asked: bool) -> dict[Any, Any]:
        kept = {}
        for key, value in cells.items():
            name = fold_name(f"{prefix}{key}")
            self.unseen.pop(name, None)
            is_kept = is_asked or name in self._asked
            if isinstance(value, dict):
                value = self._kept(value, f"{prefix}{key}.", is_kept)
                is_kept = is_kept or bool(value)
            if is_kept and name not in self._ignored:
                kept[key] = value
        return kept
