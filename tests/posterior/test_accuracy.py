"""The default sampler against independent references, on posteriors that are hard to draw from."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit

import ulmc
from support import hard
from support.exact import Moments, Regression, grid_moments, linear_moments, with_intercept


@cache
def reference(name):
    """Its own error is about 0.02 sd in a mean and 1.5% in an sd."""
    case = hard.CASES[name]
    return case.hamiltonian(draws=200) if case.X.size else grid_moments(case.log_density, -60, 0)


def errors(name, draws):
    return reference(name).errors(draws, hard.CASES[name].Z[:10])


@pytest.mark.parametrize("family", ["Logistic", "Poisson"])
def test_the_reference_agrees_with_quadrature(family):
    case = Regression(family, np.linspace(-1, 2, 20)[:, None], np.zeros(20), prior_sd=5)
    grid = grid_moments(case.log_density, [-30, -25], [5, 25])
    found = case.hamiltonian(draws=1000)
    assert found.mean == pytest.approx(grid.mean, abs=0.03 * grid.sd.min())
    assert found.sd == pytest.approx(grid.sd, rel=0.03)


@pytest.mark.parametrize("name", hard.CASES)
def test_sample_on_a_hard_posterior(name):
    mean_error, sd_error = errors(name, hard.sampled(hard.CASES[name]))
    assert mean_error < 0.12
    assert sd_error < 0.10


@pytest.mark.parametrize("row_by_row", [False, True])
@pytest.mark.parametrize("name", hard.CASES)
def test_a_policys_chain_on_a_hard_posterior(name, row_by_row):
    mean_error, sd_error = errors(name, hard.from_policy(hard.CASES[name], row_by_row=row_by_row))
    assert mean_error < 0.25
    assert sd_error < 0.20


@pytest.mark.parametrize("name", hard.CASES)
def test_laplace_is_the_gaussian_at_the_mode_and_that_is_not_enough(name):
    case = hard.CASES[name]
    draws = hard.sampled(case, ulmc.Laplace())
    assert max(case.laplace().errors(draws, case.Z[:10])) < 0.07
    # Large counts are hard for another reason: Newton's first step overshoots.
    assert errors(name, draws)[0] > 0.25 or "3,000" in name


def badly_scaled(rng, rows):
    """Nearly collinear columns, far from zero, whose sizes span seven orders of magnitude."""
    standard = rng.normal(size=(rows, 1)) + 0.01 * rng.normal(size=(rows, 3))
    return standard, (standard + np.array([300, 0, -20])) * [1, 1e-4, 1e3]


@pytest.mark.parametrize("family", ["Linear", "Logistic"])
def test_conditioning_and_flat_priors_do_not_matter(family):
    rng = np.random.default_rng(0)
    standard, X = badly_scaled(rng, 1500)
    flat, eta = {"prior_sd": 1e10, "intercept_sd": 1e10}, standard[:, 0]
    if family == "Linear":
        model, y = ulmc.Linear(noise_sd=1, **flat), rng.normal(eta)
        exact = linear_moments(with_intercept(standard), y, 1, prior_sd=1e10)
    else:
        model, y = ulmc.Logistic(**flat), (rng.random(len(X)) < expit(eta)) * 1.0
        exact = Regression(family, standard, y, prior_sd=1e10).hamiltonian(draws=200)
    draws = ulmc.sample(model, X, y, draws=2000, seed=0).draws
    to_standard = np.linalg.lstsq(with_intercept(standard), with_intercept(X))[0]
    mean_error, sd_error = exact.errors(draws @ to_standard.T, with_intercept(standard)[:10])
    assert mean_error < 0.1
    assert sd_error < 0.06


@pytest.mark.parametrize("family", ["Logistic", "Poisson", "Linear"])
def test_a_weight_counts_as_that_many_rows_with_that_mean(family):
    counts, sums, levels = np.array([200, 40, 3]), np.array([3, 0, 1]), np.array([[-1.0], [0], [2]])
    X = np.repeat(levels, counts, axis=0)
    y = np.concatenate([np.arange(n) < k for n, k in zip(counts, sums, strict=True)]) * 1.0
    prior = {"prior_sd": 3, "intercept_sd": 3}
    if family == "Linear":
        model, exact = ulmc.Linear(noise_sd=2, **prior), linear_moments(with_intercept(X), y, 2, 3)
    else:
        model = getattr(ulmc, family)(**prior)
        exact = grid_moments(Regression(family, X, y, 3).log_density, [-9, -4], [0, 4])
    draws = ulmc.sample(model, levels, sums / counts, weights=counts, draws=2000, seed=0).draws
    assert max(exact.errors(draws)) < 0.06


@pytest.mark.parametrize(
    ("prior", "mean", "sd"),
    [
        ({"prior_mean": [1, -2], "intercept_sd": 3}, [0, 1, -2], [3, 1, 1]),
        ({"prior_sd": [0.1, 5], "intercept_mean": -4}, [-4, 0, 0], [1, 0.1, 5]),
        ({"prior_mean": 2, "prior_sd": 0.5, "intercept": False}, [2, 2], [0.5, 0.5]),
    ],
)
def test_an_explicit_prior_is_on_the_features_as_passed(prior, mean, sd):
    rng = np.random.default_rng(0)
    X, y = rng.normal([5, -1], [0.3, 2], size=(6, 2)), rng.normal(size=6)
    Z = with_intercept(X)[:, -len(mean) :]
    draws = ulmc.sample(ulmc.Linear(noise_sd=2, **prior), X, y, draws=2000, seed=0).draws
    assert max(linear_moments(Z, y, 2, sd, mean).errors(draws, Z)) < 0.06


@pytest.mark.parametrize("family", [ulmc.Logistic, ulmc.Poisson, ulmc.Linear])
def test_the_default_prior_gives_the_same_predictions_in_any_units(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(15, 3)), rng.integers(2, size=15)

    def predictions(X):
        return ulmc.sample(family(), X, y, draws=2000, seed=0).draws @ with_intercept(X).T

    assert max(Moments.of(predictions(X)).errors(predictions(X * [1e3, 1e-3, 7] + 500))) < 0.1


@pytest.mark.parametrize(("level", "noise"), [(0, 1), (4, 0.01), (-1e6, 300)])
def test_linear_learns_the_level_and_the_noise(level, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = level + noise * (X @ [10, -5, 0] + rng.normal(size=2000))
    exact = linear_moments(with_intercept(X), y, noise, prior_sd=1e12)
    mean_error, sd_error = exact.errors(ulmc.sample(ulmc.Linear(), X, y, seed=0).draws)
    assert mean_error < 0.15
    assert sd_error < 0.1
