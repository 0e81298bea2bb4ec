"""The problems that `ulmc run` and sweeps know by name.

Each function in `KINDS` takes the seed first, and a `model` to use in place of its default.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ulmc import environments, models
from ulmc.environments import Environment
from ulmc.experiments import user_code
from ulmc.support import checks
from ulmc.support.streams import generator
from ulmc.tables.problems import labelled_table, recorded_rewards
from ulmc.tables.rewards import infer_model


@dataclass(frozen=True)
class Problem:
    """An environment, with the model and the options that Thompson sampling gets on it."""

    environment: Environment
    model: models.Model
    options: dict[str, Any] = field(default_factory=dict)


def gaussian(
    seed: int,
    *,
    arms: int = 10,
    dimension: int = 10,
    condition: float = 1.0,
    gap: float | None = None,
    model: Any = None,
) -> Problem:
    """The paper's kind of problem: parameters from the prior N(0, I), and features of length 1.

    The noise variances of the coordinates run geometrically from 1 to `condition`. With `gap`, the
    parameters are moved along their features until each arm's mean is `gap` above the one before.
    """
    parameters, features = _normals(seed, arms, dimension)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    if gap is not None:
        means = checks.positive("gap", gap) * (np.arange(arms) - (arms - 1) / 2)
        parameters += (means - (parameters * features).sum(axis=1))[:, None] * features
    noise_sd = np.geomspace(1, checks.number("condition", condition, low=1), dimension) ** 0.5
    return Problem(
        environments.GaussianBandit(parameters, features, noise_sd=noise_sd),
        user_code.model(model, lambda: models.GaussianLocation(noise_sd=noise_sd)),
        # These make it textbook Thompson sampling, with full draws from the true posterior.
        {"arm_features": features, "temperature": 1.0, "explore": 1.0},
    )


def bernoulli(seed: int, *, means: Sequence[float], model: Any = None) -> Problem:
    """Bernoulli arms of the given means."""
    return Problem(environments.BernoulliBandit(means), user_code.model(model, models.Logistic))


def _contextual(
    bandit: Callable[..., Environment],
    default_model: Callable[[], models.Model],
    seed: int,
    *,
    arms: int = 5,
    dimension: int = 5,
    model: Any = None,
) -> Problem:
    """Standard normal contexts, and coefficients that give the linear predictor variance 1."""
    normals, _ = _normals(seed, arms, dimension)
    coefficients = normals / dimension**0.5
    return Problem(bandit(coefficients), user_code.model(model, default_model))


def _normals(seed: int, arms: int, dimension: int) -> checks.Floats:
    """Return two arrays of standard normals, each with a row for each arm."""
    shape = 2, checks.count("arms", arms), checks.count("dimension", dimension)
    # That is two arrays of doubles, and the environment's copy of each.
    checks.fits_in_memory(f"{arms:,} arms of dimension {dimension:,}", 32 * arms * dimension)
    return generator(seed, "problem").standard_normal(shape)


def recorded(seed: int, *, file: Any, arm: str, reward: str, model: Any = None) -> Problem:
    """The rewards recorded in a table, resampled with replacement for each arm."""
    rewards = recorded_rewards(file, arm, reward)
    reward_model = user_code.model(
        model, lambda: infer_model(np.concatenate(list(rewards.values())))
    )
    return Problem(environments.RecordedBandit(rewards), reward_model)


def labelled(
    seed: int,
    *,
    file: Any,
    label: str,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    model: Any = None,
) -> Problem:
    """A labelled table as a contextual bandit."""
    contexts, labels = labelled_table(
        file, label, features=features, ignore=ignore, categorical=categorical
    )
    # The rewards are 0 or 1. Inferring the model from those tells the user which one was taken.
    reward_model = user_code.model(model, lambda: infer_model(np.array([0.0, 1.0])))
    return Problem(environments.LabelledBandit(contexts, labels), reward_model)


def imported(source: Any, seed: int, /, *, model: Any = None, **settings: Any) -> Problem:
    """A user's environment. The default model is `Linear`, which accepts any real reward."""
    return Problem(
        user_code.environment(source, seed, settings), user_code.model(model, models.Linear)
    )


KINDS: dict[str, Callable[..., Problem]] = {
    "gaussian": gaussian,
    "bernoulli": bernoulli,
    "linear": partial(_contextual, environments.LinearBandit, models.Linear),
    "logistic": partial(_contextual, environments.LogisticBandit, models.Logistic),
    "poisson": partial(_contextual, environments.PoissonBandit, models.Poisson),
    "recorded": recorded,
    "labelled": labelled,
}
