"""Builds and feeds the compiled object that holds posteriors and chains."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ulmc import _core
from ulmc.features.rows import Beside, Rows
from ulmc.models.base import Spec
from ulmc.support import checks, notices
from ulmc.support.backend import core
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput

_SCALARS = (float, bool, np.bool_, np.integer, np.floating)
_HUGE_INT = 2**1000  # A smaller integer cannot overflow a float.


Part: TypeAlias = Literal["rewards", "usage", "both"]  # what a batch is to teach


def make_core(
    runs: list[tuple[Spec, int]], features: int, seed: int, options: dict[str, Any]
) -> _core.Policy:
    """Return a compiled policy. Each of `runs` is a model and how many consecutive arms have it."""
    arms = sum(count for _, count in runs)
    first_spec, _ = runs[0]
    callbacks = {"notice": notices.outlying_reward, "set_aside": notices.reward_set_aside}
    settings = first_spec.describe(features, arms) | options | callbacks
    policy = core.policy(settings, seed)
    for spec, count in runs:
        policy.add_arms(spec.describe(features, count), count)
    return policy


def checked_reward(spec: Spec, reward: Any) -> float | Floats:
    if isinstance(reward, _SCALARS) or (type(reward) is int and abs(reward) < _HUGE_INT):
        return float(reward)
    if reward is None:
        raise TypeError("the reward must be a number, not None")
    values = checks.floats("the reward", reward)
    if values.ndim > spec.vector_rewards:
        raise ValueError(f"the reward has shape {values.shape}, which this model cannot take")
    return values


def checked_slots(slots: Any, count: int) -> Floats:
    found = checks.finite("slots", slots, ndim=1)
    if len(found) != count:
        raise ValueError(f"there are {len(found)} slots for {count} rows")
    is_bad = (found < 0) | (found % 1 != 0)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise BadInput(f"a slot must be a whole number from 0, not {found[row]:g}", row)
    return found


def check_batch_size(rows: int, features: int) -> None:
    """Refuse rows that would not fit in memory: the caller's, and the core's copy."""
    checks.fits_in_memory(f"{rows:,} rows of {features:,} features", 16.0 * rows * (features + 6))


def feed(
    target: _core.Policy,
    spec: Spec,
    arms: Any,
    rewards: Any,
    contexts: Rows | Beside,
    weights: Any,
    times: Floats | None = None,
    slots: Floats | None = None,
    usages: list[list[float]] | None = None,
    part: Part = "both",
) -> None:
    """Give a core a batch, after checking that its columns have one length."""
    count, features = contexts.shape
    check_batch_size(count, features)
    rewards = checks.floats("rewards", rewards)
    weights = np.ones(count) if weights is None else checks.floats("weights", weights)
    has_vectors = spec.vector_rewards and (features > 1 or rewards.ndim == 2)
    reward_ndim = 2 if has_vectors else 1
    for name, values, ndim in (("rewards", rewards, reward_ndim), ("weights", weights, 1)):
        if values.ndim != ndim and values.size + count > 0:
            raise ValueError(f"{name} must have {ndim} dimension(s), not shape {values.shape}")
    times = np.zeros(count) if times is None else times
    columns = {"arms": arms, "rewards": rewards, "weights": weights, "times": times}
    for name, values in columns.items():
        if len(values) != count:
            raise ValueError(
                f"the lengths differ, so row {min(len(values), count)} is incomplete: "
                f"{count} rows of features, but {len(values)} {name}"
            )
    if count:
        taught = part != "usage", part != "rewards"
        target.update_many(arms, rewards, contexts, weights, times, slots, usages, *taught)
