"""A policy's draws follow the current posterior as rows arrive one at a time."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import ulmc
from support.exact import Regression, linear_moments, with_intercept

PRIOR = {"prior_sd": 1, "intercept_sd": 1}
MODELS = {
    "Linear": ulmc.Linear(noise_sd=1.5, **PRIOR),
    "Logistic": ulmc.Logistic(**PRIOR),
    "Poisson": ulmc.Poisson(**PRIOR),
}
DESIGNS = {
    "plain": lambda X: X[:, :3],
    "wide": lambda X: X / 3,
    "duplicated and constant": lambda X: np.column_stack([X[:, [0, 0, 1]], X[:, :2] * 0 + [2, 0]]),
}


@cache
def rows(family, design):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 25))
    eta = X[:, 0] - 0.5 * X[:, 1] - 0.5
    y = {
        "Linear": rng.normal(eta, 1.5),
        "Logistic": rng.random(len(X)) < expit(eta),
        "Poisson": rng.poisson(np.exp(eta)),
    }
    return DESIGNS[design](X), y[family] * 1.0


@cache
def exact(family, design, count):
    X, y = (array[:count] for array in rows(family, design))
    if family == "Linear":
        return linear_moments(with_intercept(X), y, 1.5, prior_sd=1)
    case = Regression(family, X, y, prior_sd=1)
    return case.laplace() if count == 10_000 else case.hamiltonian(draws=200)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", MODELS)
def test_the_chain_follows_the_posterior(family, design):
    X, y = rows(family, design)
    policy = ulmc.ThompsonSampling(1, MODELS[family], seed=0)
    policy.select(X[0])
    for start, count in [(0, 0), (0, 1), (1, 10), (10, 100), (100, 10_000)]:
        for row in range(start, count):
            policy.update(policy.select(X[row]), y[row], X[row])
        draws = policy.posterior(0, draws=4000).draws
        mean_error, sd_error = exact(family, design, count).errors(draws, with_intercept(X[:5]))
        assert mean_error < 0.2, f"after {count} rows"
        assert sd_error < 0.12, f"after {count} rows"


@pytest.mark.parametrize("family", MODELS)
def test_the_very_next_decision_uses_a_draw_from_the_new_posterior(family):
    """Over many seeds, a direction one sd above zero should beat zero 84% of the time."""
    X, y = rows(family, "plain")
    candidates, expected = {}, {}
    for count in (1, 10, 100):
        mean, covariance = exact(family, "plain", count)
        root = np.linalg.cholesky(covariance[1:, 1:])
        whitened = np.linalg.solve(root, mean[1:])
        length = np.linalg.norm(whitened)
        along, across = min(1, 1 / length), np.cross(whitened, [1, 1, 1])
        unit = along * whitened / length + np.sqrt(1 - along**2) * across / np.linalg.norm(across)
        candidates[count] = np.array([np.zeros(3), np.linalg.solve(root.T, unit)])
        expected[count] = norm.cdf(along * length)
    seeds, wins = 1500, dict.fromkeys(candidates, 0)
    for seed in range(seeds):
        policy = ulmc.SharedThompsonSampling(MODELS[family], temperature=1, explore=1, seed=seed)
        for row in range(100):
            policy.update(X[row], y[row])
            choice = policy.select(candidates.get(row + 1, X[:2]))
            if row + 1 in wins:
                wins[row + 1] += choice / seeds
    assert wins == pytest.approx(expected, abs=0.045)
