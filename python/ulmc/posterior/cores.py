"""Builds and feeds the compiled object that holds posteriors and chains."""

from typing import Any

import numpy as np

from ulmc.models import GaussianLocation, Model
from ulmc.samplers import Sampler, sampler_settings
from ulmc.support import checks
from ulmc.support.backend import core
from ulmc.support.checks import Floats


def make_core(
    model: Model, sampler: Sampler, features: int, arms: int, shared: bool = False, **settings: Any
) -> Any:
    kind = core.SharedThompson if shared else core.RegressionThompson
    if isinstance(model, GaussianLocation):
        kind = core.LocationThompson
    return kind(model._describe(features, arms) | sampler_settings(sampler) | settings, arms)


def check_batch_size(rows: int, features: int) -> None:
    """Refuse rows that would not fit in memory: the caller's, and the core's copy."""
    checks.fits_in_memory(f"{rows:,} rows of {features:,} features", 16.0 * rows * (features + 6))


def feed(
    target: Any, arms: Any, rewards: Any, contexts: Floats, weights: Any, model: Model
) -> None:
    """Give a core a batch, after checking that its columns have one length."""
    count, features = contexts.shape
    check_batch_size(count, features)
    rewards = checks.floats("rewards", rewards)
    weights = np.ones(count) if weights is None else checks.floats("weights", weights)
    vectors = isinstance(model, GaussianLocation) and (features > 1 or rewards.ndim == 2)
    for name, values, ndim in (("rewards", rewards, 1 + vectors), ("weights", weights, 1)):
        if values.ndim != ndim and values.size + count > 0:
            raise ValueError(f"{name} must have {ndim} dimension(s), not shape {values.shape}")
    for name, values in (("arms", arms), ("rewards", rewards), ("weights", weights)):
        if len(values) != count:
            raise ValueError(
                f"the lengths differ, so row {min(len(values), count)} is incomplete: "
                f"{count} rows of features, but {len(values)} {name}"
            )
    if count:
        target.update_many(arms, rewards, contexts, weights)
