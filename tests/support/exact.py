"""Reference posteriors that share no code with the library: closed forms, grids and HMC."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

Floats: TypeAlias = NDArray[np.float64]


class Moments(NamedTuple):
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, draws: Floats, weights: Floats | None = None) -> "Moments":
        points = draws.reshape(-1, draws.shape[-1])
        covariance = np.cov(points, rowvar=False, aweights=weights, ddof=0)
        return cls(np.average(points, axis=0, weights=weights), np.atleast_2d(covariance))

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def errors(self, draws: Floats, rows: Floats | None = None) -> tuple[float, float]:
        """Return the largest error of a mean, in sds, and the largest relative error of an sd.

        They cover each coefficient and, to see correlations, the linear predictor of each row.
        """
        directions = np.eye(len(self.mean))
        if rows is not None:
            directions = np.vstack([directions, rows])
        values = draws.reshape(-1, len(self.mean)) @ directions.T
        sd = np.sqrt(((directions @ self.covariance) * directions).sum(axis=1))
        shift = (values.mean(axis=0) - directions @ self.mean) / sd
        return float(np.abs(shift).max()), float(np.abs(values.std(axis=0) / sd - 1).max())


def with_intercept(X: Floats) -> Floats:
    return np.column_stack([np.ones(len(X)), X])


def linear_moments(
    Z: Floats, y: Floats, noise_sd: float, prior_sd: ArrayLike, prior_mean: ArrayLike = 0.0
) -> Moments:
    prior_precision = np.ones(Z.shape[1]) / np.square(prior_sd)
    covariance = np.linalg.inv(np.diag(prior_precision) + Z.T @ Z / noise_sd**2)
    pull = prior_precision * np.asarray(prior_mean) + Z.T @ y / noise_sd**2
    return Moments(covariance @ pull, np.asarray(covariance, float))


class Family(NamedTuple):
    """The log likelihood is y η - cumulant(η); `mean` and `variance` are its derivatives."""

    cumulant: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]


FAMILIES = {
    "Logistic": Family(lambda eta: np.logaddexp(0, eta), expit, lambda e: expit(e) * expit(-e)),
    "Poisson": Family(np.exp, np.exp, np.exp),
}


def grid_moments(
    log_density: Callable[[Floats], Floats], low: ArrayLike, high: ArrayLike
) -> Moments:
    """Integrate a density of one or two dimensions over a box that holds nearly all of it."""
    axes = np.linspace(np.atleast_1d(low), np.atleast_1d(high), 201).T
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    heights = log_density(points)
    return Moments.of(points, np.exp(heights - heights.max()))


@dataclass(frozen=True)
class Regression:
    """A posterior with an intercept, and the prior N(0, prior_sd²) on every coefficient."""

    family: str
    X: Floats
    y: Floats
    prior_sd: float

    @property
    def Z(self) -> Floats:
        return with_intercept(self.X)

    def log_density(self, theta: Floats) -> Floats:
        eta = theta @ self.Z.T
        likelihood = eta @ self.y - FAMILIES[self.family].cumulant(eta).sum(axis=-1)
        return np.asarray(likelihood - (theta**2).sum(axis=-1) / (2 * self.prior_sd**2))

    def gradient(self, theta: Floats) -> Floats:
        Z = self.Z
        return (self.y - FAMILIES[self.family].mean(theta @ Z.T)) @ Z - theta / self.prior_sd**2

    @np.errstate(over="ignore")
    def laplace(self) -> Moments:
        """Find the mode by Newton's method with backtracking."""
        Z = self.Z
        theta = np.zeros(Z.shape[1])
        while True:
            curvature = FAMILIES[self.family].variance(Z @ theta)
            covariance = np.linalg.inv(
                (Z.T * curvature) @ Z + np.eye(len(theta)) / self.prior_sd**2
            )
            step = covariance @ self.gradient(theta)
            if step @ self.gradient(theta) < 1e-8:
                return Moments(theta, np.asarray(covariance, float))
            while not self.log_density(theta + step) >= self.log_density(theta):
                step /= 2
            theta = theta + step

    @np.errstate(over="ignore", invalid="ignore")
    def hamiltonian(self, draws: int, chains: int = 32, leaps: int = 12) -> Moments:
        """Run Hamiltonian Monte Carlo with a Metropolis test, after tuning it in windows."""
        rng = np.random.default_rng(0)
        (mode, metric), step = self.laplace(), 0.3
        theta = np.tile(mode, (chains, 1))
        for length in (15, 15, 30, 40, draws):
            root, kept, accepted = np.linalg.cholesky(metric), [], []
            for _ in range(length):
                # Steps of many sizes get away from walls, and avoid periodic paths.
                h = step * rng.uniform(0.1, 1.5, (chains, 1))
                start = rng.standard_normal(theta.shape)
                point, momentum = theta, start
                for _ in range(leaps):
                    point = point + h / 2 * momentum @ root.T
                    momentum = momentum + h * self.gradient(point) @ root
                    point = point + h / 2 * momentum @ root.T
                gain = self.log_density(point) - self.log_density(theta)
                gain += (start**2 - momentum**2).sum(axis=1) / 2
                accepted.append(np.log(rng.random(chains)) < gain)
                theta = np.where(accepted[-1][:, None], point, theta)
                kept.append(theta)
            fit = Moments.of(np.array(kept))
            metric = 0.1 * metric + 0.9 * fit.covariance
            step = min(0.4, step * np.exp(2 * (np.mean(accepted) - 0.75)))
        error = np.mean(kept, axis=0).std(axis=0, ddof=1) / fit.sd / np.sqrt(chains)
        assert error.max() < 4 / np.sqrt(draws * chains), "the reference's chains disagree"
        return fit
