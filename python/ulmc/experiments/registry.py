"""The policies that `run` and grids know by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

from ulmc.experiments import imports, user_code
from ulmc.experiments.problems import Problem
from ulmc.policies.baselines import UCB, EpsilonGreedy, Uniform
from ulmc.policies.thompson import ThompsonSampling
from ulmc.samplers import LMC, ULMC, Exact, Laplace
from ulmc.simulation import Policy

_SAMPLERS: dict[str, Callable[..., Any]] = {
    "ulmc": ULMC,
    "paper": partial(ULMC, integrator="exponential", gradient="full", precondition=False),
    "lmc": LMC,
    "exact": Exact,
    "laplace": Laplace,
}
_BASELINES: dict[str, Callable[..., Policy]] = {
    "ucb": UCB,
    "epsilon-greedy": EpsilonGreedy,
    "uniform": Uniform,
}
_POLICY_KEYS = ("temperature", "explore", "smoothing", "drift", "half_life", "max_history")
_PRIOR_KEYS = ("prior_mean", "prior_sd")

KINDS = _SAMPLERS | _BASELINES


def keys(kind: str) -> list[str]:
    """Return the settings that a kind of policy takes."""
    named = [key for key in signature(KINDS[kind]).parameters if key not in ("arms", "seed")]
    return named if kind in _BASELINES else [*named, *_POLICY_KEYS, *_PRIOR_KEYS, "model"]


def build(problem: Problem, seed: int, /, kind: str, **settings: Any) -> Policy:
    """Return a fresh policy for `problem`. `kind` is one of `KINDS`, or an import path."""
    arms = problem.environment.arms
    if kind in _BASELINES:
        return _BASELINES[kind](arms, seed=seed, **settings)
    model = user_code.model(settings.get("model"), lambda: problem.model)
    if imports.is_path(kind):
        return user_code.policy(kind, arms, model, seed, settings, problem.options)
    settings.pop("model", None)
    options = {key: settings.pop(key) for key in _POLICY_KEYS if key in settings}
    prior = {key: settings.pop(key) for key in _PRIOR_KEYS if key in settings}
    return ThompsonSampling(
        arms,
        replace(model, **prior),
        sampler=_SAMPLERS[kind](**settings),
        seed=seed,
        **(problem.options | options),
    )
