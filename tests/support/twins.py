"""One problem for the sparse chain and for the dense sampler, under the same priors."""

import numpy as np
from scipy import sparse
from scipy.special import expit

import ulmc

PRIORS = {"prior_sd": 1.0, "intercept_sd": 2.0}
MODELS = {
    "logistic": ulmc.Logistic(**PRIORS),
    "poisson": ulmc.Poisson(**PRIORS),
    "linear": ulmc.Linear(noise_sd=1, **PRIORS),
}


def errors(family, draws=1000):
    """Return the largest errors of a mean, in sds, and of an sd, of coefficients and of η."""
    rng = np.random.default_rng(0)
    X = (rng.random((400, 30)) < 0.1) * rng.uniform(0.5, 1.5, (400, 30))
    X[:, 1] = X[:, 0] * rng.uniform(0.9, 1.1, 400)  # which a diagonal cannot tell apart
    eta = X @ rng.normal(0, 0.7, 30) - 1
    y = {
        "logistic": rng.random(400) < expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
        "linear": rng.normal(eta),
    }[family]
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((400, 10**5))])
    views = np.hstack([np.eye(31), np.insert(X[:10], 0, 1, axis=1).T])
    ours, dense = (
        ulmc.sample(MODELS[family], rows, y, draws=draws, seed=0).draws.reshape(-1, 31) @ views
        for rows in (wide, X)
    )
    sds = dense.std(axis=0)
    return np.abs((ours.mean(0) - dense.mean(0)) / sds).max(), np.abs(ours.std(0) / sds - 1).max()
