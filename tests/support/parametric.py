"""Posteriors that are no regression, with log densities for a reference that needs no gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import ulmc
from support.exact import Floats, Moments


class Problem(NamedTuple):
    model: ulmc.ParametricModel
    X: Floats
    y: Floats
    truth: Floats
    log_likelihood: Callable[[Floats, Floats, Floats], Floats]  # of (parameters, chains, 1), X, y

    def log_density(self, theta: Floats) -> Floats:
        prior = (theta - self.model.prior_mean) / self.model.prior_sd
        fit = self.log_likelihood(theta.T[..., None], self.X, self.y)
        return np.asarray(fit.sum(axis=1) - (prior**2).sum(axis=1) / 2)

    def _spread(self) -> Floats:
        """A first guess at the covariance. It affects only how fast the reference mixes."""
        scores = self.model.gradient(self.truth, self.X, self.y)
        prior = np.eye(len(self.truth)) / np.square(self.model.prior_sd)
        return np.asarray(np.linalg.inv(scores.T @ scores + prior), float)

    def reference(self, steps: int = 1500, chains: int = 200) -> Moments:
        """Run random-walk Metropolis, with proposals shaped by earlier windows."""
        rng = np.random.default_rng(0)
        theta, covariance = np.tile(self.truth, (chains, 1)), self._spread()
        height = self.log_density(theta)
        for length in (steps // 8, steps // 8, steps // 4, steps):
            root, kept = np.linalg.cholesky(covariance * 5 / len(covariance)), []
            for _ in range(length):
                reach = rng.uniform(0.2, 1.4, (chains, 1))
                proposal = theta + reach * rng.standard_normal(theta.shape) @ root.T
                proposed = self.log_density(proposal)
                accepted = np.log(rng.random(chains)) < proposed - height
                theta = np.where(accepted[:, None], proposal, theta)
                height = np.where(accepted, proposed, height)
                kept.append(theta)
            covariance = Moments.of(np.array(kept)).covariance
        moments = Moments.of(np.array(kept))
        error = np.mean(kept, axis=0).std(axis=0) / moments.sd / np.sqrt(chains)
        assert error.max() < 0.03, "the reference's chains disagree"
        return moments


def dose_response(rows: int, seed: int = 0, noise: float = 0.1) -> Problem:
    """base + top · dose / (half + dose), where half is over a hundred times the others."""

    def mean(theta: Floats, X: Floats) -> Floats:
        return np.asarray(theta[0] + theta[1] * X[:, 0] / (np.abs(theta[2]) + X[:, 0]))

    def gradient(theta: Floats, X: Floats, y: Floats) -> Floats:
        total = np.abs(theta[2]) + X[:, 0]
        share = X[:, 0] / total
        slopes = np.ones_like(y), share, -theta[1] * share / total * np.sign(theta[2])
        return np.column_stack(slopes) * ((y - mean(theta, X)) / noise**2)[:, None]

    rng, truth = np.random.default_rng(seed), np.array([0.2, 0.8, 120])
    X = rng.choice([5.0, 25, 50, 100, 200, 400, 800], (rows, 1))
    model = ulmc.ParametricModel(3, gradient, mean, prior_mean=[0, 1, 200], prior_sd=[1, 1, 100])
    y = mean(truth, X) + noise * rng.normal(size=rows)
    return Problem(model, X, y, truth, lambda t, X, y: -(((y - mean(t, X)) / noise) ** 2) / 2)


def student(rows: int, seed: int = 0, freedom: float = 3) -> Problem:
    """A Student-t regression on height, weight and income as recorded, with a log scale."""

    def mean(theta: Floats, X: Floats) -> Floats:
        return np.asarray(theta[0] + theta[1] * X[:, 0] + theta[2] * X[:, 1] + theta[3] * X[:, 2])

    def gradient(theta: Floats, X: Floats, y: Floats) -> Floats:
        residual = y - mean(theta, X)
        pull = (freedom + 1) * residual / (freedom * np.exp(2 * theta[4]) + residual**2)
        return np.column_stack([pull, pull[:, None] * X, pull * residual - 1])

    def log_likelihood(theta: Floats, X: Floats, y: Floats) -> Floats:
        squares = ((y - mean(theta, X)) / np.exp(theta[4])) ** 2
        return np.asarray(-(freedom + 1) / 2 * np.log1p(squares / freedom) - theta[4])

    rng, truth = np.random.default_rng(seed), np.array([20, 0.5, -0.3, 1e-3, 0.7])
    mixing = np.array([[10, 12, 4000], [0, 4, 2000], [0, 0, 9000]])
    X = np.array([170, 70, 40_000]) + rng.normal(size=(rows, 3)) @ mixing
    y = mean(truth, X) + np.exp(truth[4]) * rng.standard_t(freedom, rows)
    model = ulmc.ParametricModel(5, gradient, mean, prior_sd=[100, 10, 10, 1, 2])
    return Problem(model, X, y, truth, log_likelihood)


def demand(rows: int, seed: int = 0) -> Problem:
    """The chance of buying falls with the price, around the median willingness to pay."""

    def odds(theta: Floats, X: Floats) -> Floats:
        return np.asarray(np.exp(theta[1]) * (theta[0] - np.log(X[:, 0])))

    def gradient(theta: Floats, X: Floats, y: Floats) -> Floats:
        eta = odds(theta, X)
        slopes = np.full_like(y, np.exp(theta[1])), eta
        return np.column_stack(slopes) * (y - expit(eta))[:, None]

    rng, truth = np.random.default_rng(seed), np.array([2.7, 1.0])
    X = rng.uniform(5, 40, (rows, 1))
    y = (rng.random(rows) < expit(odds(truth, X))) * 1.0
    model = ulmc.ParametricModel(
        2, gradient, lambda t, X: expit(odds(t, X)), prior_mean=[3, 0.5], prior_sd=[1, 0.7]
    )
    return Problem(model, X, y, truth, lambda t, X, y: y * odds(t, X) - np.logaddexp(0, odds(t, X)))


def counts(rows: int, seed: int = 0, unit: float = 1) -> Problem:
    """A Poisson regression on income, as recorded unless `unit` is given, with default priors."""
    rng, truth = np.random.default_rng(seed), np.array([0.2, 2e-5 * unit])
    X = np.column_stack([np.ones(rows), rng.normal(50_000, 15_000, rows) / unit])
    model = ulmc.ParametricModel(
        2, lambda t, X, y: X * (y - np.exp(X @ t))[:, None], lambda t, X: np.exp(X @ t)
    )

    def log_likelihood(theta: Floats, X: Floats, y: Floats) -> Floats:
        eta = theta[0] + theta[1] * X[:, 1]
        return np.asarray(y * eta - np.exp(eta))

    return Problem(model, X, rng.poisson(np.exp(X @ truth)) * 1.0, truth, log_likelihood)


def gaussian(dimension: int, noise: float = 1.0, **prior: float) -> ulmc.ParametricModel:
    """Linear regression without an intercept, by hand."""
    return ulmc.ParametricModel(
        dimension,
        lambda theta, X, y: X * ((y - X @ theta) / noise**2)[:, None],
        lambda theta, X: X @ theta,
        **prior,
    )
