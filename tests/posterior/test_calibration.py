"""Simulation-based calibration: a parameter drawn from the prior ranks uniformly among draws."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import chisquare

import ulmc
from support.exact import with_intercept

REPEATS, PRIOR_SD, LEVEL = 500, 1.0, 1e-3
FAMILIES = {
    "logistic": (ulmc.Logistic, {}, lambda rng, eta: rng.random(len(eta)) < expit(eta)),
    "poisson": (ulmc.Poisson, {}, lambda rng, eta: rng.poisson(np.exp(eta))),
    "linear": (ulmc.Linear, {"noise_sd": 0.5}, lambda rng, eta: rng.normal(eta, 0.5)),
}


def uniformity(family, noise_scale):
    """Return the least p-value of the coefficients' ranks, with Bonferroni's correction.

    Langevin dynamics whose noise is scaled by c draw from the posterior to the power 1/c². That is
    the posterior with every weight divided by c² and the prior's sd multiplied by c.
    """
    model_class, options, observe = FAMILIES[family]
    sd = PRIOR_SD * noise_scale
    model, weights = model_class(prior_sd=sd, intercept_sd=sd, **options), [noise_scale**-2] * 12
    rng, ranks = np.random.default_rng(0), []
    for seed in range(REPEATS):
        truth, X = rng.normal(0, PRIOR_SD, size=3), rng.normal(size=(12, 2))
        y = observe(rng, with_intercept(X) @ truth)
        draws = ulmc.sample(model, X, y, weights=weights, draws=117, chains=1, seed=seed).draws
        ranks.append((draws[0, ::3] < truth).sum(axis=0))
    counts = [np.bincount(column // 4, minlength=10) for column in np.transpose(ranks)]
    return len(counts) * chisquare(counts, axis=1).pvalue.min()


@pytest.mark.parametrize("family", FAMILIES)
def test_ranks_are_uniform(family):
    assert uniformity(family, noise_scale=1.0) > LEVEL


@pytest.mark.parametrize("family", FAMILIES)
def test_ranks_are_not_uniform_with_too_much_noise(family):
    assert uniformity(family, noise_scale=1.3) < LEVEL
