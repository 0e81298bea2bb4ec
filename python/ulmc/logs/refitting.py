"""`fit` on a service's URL. The decisions are learned as they were stored, and not as a table."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ulmc.features.spelling import fold_name
from ulmc.logs.description import Bound
from ulmc.policies.loading import Policy
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.tables.features import Choice
from ulmc.tables.notices import counted, logger
from ulmc.tables.rewards import model_named

_REASONS = {
    "skipped": "without a reward",
    "arm_removed": "of arms that the policy does not have",
    "refused": "that the policy refuses",
}


def fit_service(
    url: str,
    period: tuple[Bound, Bound],
    choice: Choice,
    learner: Policy | None,
    settings: Mapping[str, Any],
) -> Policy:
    """Without a `learner`, start from the service's arms and model, and from these `settings`."""
    from ulmc.serving.replay import replay
    from ulmc.serving.service import Service

    if choice.categorical is not None or choice.text is not None:
        raise ValueError(
            "a service's values keep their kinds: fit its log() to read them otherwise"
        )
    with Service(url) as service:
        policy = learner or _blank(service.policy, **settings)
        stored = service._follower.settings
        counts = replay(service._database, stored, policy, period, time.time(), _narrowing(choice))
    for outcome, reason in _REASONS.items():
        if outcome in counts:
            logger.warning(f"skipped {counted(counts[outcome], 'decision')} {reason}")
    if "learned" not in counts:
        raise ValueError("the service has no decision with a final reward to learn in that period")
    logger.info(f"learned from {counted(counts['learned'], 'decision')}")
    return policy


def _blank(served: Policy, model: Any, half_life: Any, minimize: bool, seed: int | None) -> Policy:
    policy = served._untaught()
    if model is not None:
        model = model_named(model, served._model) if isinstance(model, str) else model
        if isinstance(served, ThompsonSampling):
            policy = ThompsonSampling(served.arms, model)
        else:
            policy = SharedThompsonSampling(model)
        policy._change(**vars(served._settings))
    policy.reseed(seed)
    policy._change(minimize=minimize or served._minimizes, half_life=half_life or served.half_life)
    return policy


def _narrowing(choice: Choice) -> Callable[[Any], Any]:
    asked, ignored = ({*map(fold_name, names)} for names in choice.listed()[:2])

    def is_kept(key: Any) -> bool:
        name = fold_name(key)
        return name not in ignored and (choice.features is None or name in asked)

    def narrow(context: Any) -> Any:
        if not isinstance(context, dict):
            return context
        return {key: value for key, value in context.items() if is_kept(key)}

    return narrow
