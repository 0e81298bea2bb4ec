"""Posteriors that are far from Gaussian, and the ways to draw from them through the library."""

from typing import Any

import numpy as np
from scipy.special import expit

import ulmc
from support.exact import Floats, Regression


def _data() -> dict[str, tuple[str, Floats, Floats]]:
    rng = np.random.default_rng(0)

    def features(rows: int, d: int) -> Floats:
        return rng.normal(size=(rows, d))

    def predictor(X: Floats, sd: float) -> Floats:
        eta = X @ rng.normal(size=X.shape[1])
        return np.asarray(eta * sd / eta.std())

    def clicks(X: Floats, sd: float, intercept: float = 0.0) -> tuple[str, Floats, Floats]:
        return "Logistic", X, (rng.random(len(X)) < expit(intercept + predictor(X, sd))) * 1.0

    correlated = features(500, 3) @ features(3, 30) / np.sqrt(3) + 0.3 * features(500, 30)
    sparse, outlier = features(30, 5), np.append(np.arange(1.0, 21), 3000)
    return {
        "few rows": clicks(features(20, 10), 2),
        "separable": clicks(features(500, 10), 1e9),
        "nearly separable": clicks(correlated, 15),
        "rare events": clicks(features(2000, 10), 1, intercept=-6.3),
        "no positives": ("Logistic", features(200, 5), np.zeros(200)),
        "2,000 zeros": ("Logistic", features(2000, 0), np.zeros(2000)),
        "sparse counts": ("Poisson", sparse, rng.poisson(np.exp(predictor(sparse, 1) - 2)) * 1.0),
        "all-zero counts": ("Poisson", features(50, 3), np.zeros(50)),
        "one count of 3,000": ("Poisson", features(21, 2), outlier),
    }


def cases(data: dict[str, tuple[str, Floats, Floats]]) -> dict[str, Regression]:
    """Put each (family, X, y) under a moderate and a wide prior."""
    return {
        f"{name}, prior sd {sd}": Regression(*rows, sd)
        for name, rows in data.items()
        for sd in (2, 10)
    }


CASES = cases(_data())


def model_of(case: Regression) -> Any:
    return getattr(ulmc, case.family)(prior_sd=case.prior_sd, intercept_sd=case.prior_sd)


def sampled(case: Regression, sampler: Any = None) -> Floats:
    return ulmc.sample(model_of(case), case.X, case.y, sampler=sampler, seed=0).draws


def from_policy(case: Regression, *, row_by_row: bool) -> Floats:
    """Draw from a policy's own chain, fed one batch or a decision and an update a row."""
    policy = ulmc.ThompsonSampling(1, model_of(case), seed=0)
    if row_by_row:
        for context, reward in zip(case.X, case.y, strict=True):
            policy.update(policy.select(context), reward, context)
    else:
        policy.update_many([0] * len(case.y), case.y, case.X)
    return policy.posterior(0, draws=2000).draws
