"""Sampling one posterior, with chains on threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ulmc import _core
from ulmc.features import frames
from ulmc.features.columns import NumberColumn
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.naming import Coefficients
from ulmc.features.planning import Capacity
from ulmc.features.rows import Rows
from ulmc.models import Model
from ulmc.models.base import Spec, spec_of
from ulmc.posterior.cores import check_batch_size, feed, make_core
from ulmc.posterior.draws import Posterior, check_draws, collect
from ulmc.samplers import Sampler, resolve_sampler, sampler_settings
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.types import Batch


def sample(
    model: Model,
    X: Batch | None,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    draws: int = 1000,
    chains: int = 4,
    sampler: Sampler | None = None,
    seed: int | None = None,
) -> Posterior:
    """Draw from the posterior of `model`, given features `X` (rows, features) and rewards `y`.

    `X` may be a data frame or a list of dicts, whose raw features then name the coefficients, a
    sparse matrix, or None for no features.
    For `GaussianLocation`, `X` is None and `y` has one observed vector a row. A weight w counts as
    w observations with that mean. Warm-up and thinning are automatic, and a RuntimeWarning says so
    if the chains still mix poorly.

    >>> import ulmc
    >>> posterior = ulmc.sample(ulmc.Logistic(), [[-1], [1]] * 50, [0, 1, 1, 1, 0] * 20, seed=0)
    >>> posterior.names, posterior.draws.shape
    (('intercept', 'x0'), (4, 1000, 2))
    """
    spec = spec_of(model)
    spec.require_coefficients()
    options = sampler_settings(resolve_sampler(sampler, spec)) | {"is_policy": False}
    chains = checks.count("chains", chains, high=4096)
    seed = checks.seed(seed)
    features, rows, rewards = _data(spec, X, y)
    width = rows.shape[-1]
    check_draws(draws, chains, width)
    fitted = make_core([(spec, 1)], width, seed=0, options=options)
    feed(fitted, spec, np.zeros(len(rows), np.int64), rewards, rows, weights)
    coefficients = Coefficients(spec, features, Features(), fitted.sparse_names())
    draws = check_draws(draws, chains, len(coefficients.names))
    # Chains that call a user's Python function would only compete for the GIL.
    threads = 1 if spec.holds_code else min(chains, checks.usable_cores())
    return _run_chains(fitted, draws, chains, coefficients, seed, threads)


def _data(spec: Spec, X: Any, y: Any) -> tuple[Features, Rows, Floats]:
    """Return the description of the features, their encoded rows, and the rewards."""
    rewards = checks.floats("y", y)
    if spec.vector_rewards:
        if X is not None:
            raise ValueError(f"{spec.family} takes X=None, and the observed vectors as y")
        rewards = checks.finite("y", rewards, ndim=(1, 2))
        rows: Any = np.zeros(rewards.shape if rewards.ndim == 2 else (len(rewards), 1))
        return Features(rows.shape[1]), rows, rewards
    rewards = checks.finite("y", rewards, ndim=1)
    if X is None:
        return Features(0), np.empty((len(rewards), 0)), rewards
    capacity = Capacity(spec.family, spec.takes_sparse, arms=1, intercept=spec.intercept)
    if _is_raw(X):
        return *Features().read_rows(X, "X", lambda: capacity, learn=True), rewards
    if len(getattr(X, "shape", ())) == 2:
        # Refuse a table that is too large before it is converted.
        spec.describe(X.shape[1], arms=1)
        check_batch_size(*X.shape)
    rows = checks.finite("X", X, ndim=2)
    if frames.is_frame(X):
        return Features.of(Encoding(map(NumberColumn, X.columns), dense_only=True)), rows, rewards
    return Features(rows.shape[1]), rows, rewards


def _is_raw(X: Any) -> bool:
    """Return whether `X` needs encoding: it is sparse, or holds dicts or non-numeric columns."""
    if frames.is_frame(X):
        columns = frames.columns_of(X).values()
        return not all(isinstance(column, np.ndarray) for column in columns)
    first = X[0] if isinstance(X, list | tuple) and X else X
    is_sparse = hasattr(first, "tocsr")
    is_list_of_dicts = first is not X and hasattr(first, "keys")
    return is_sparse or is_list_of_dicts


def _run_chains(
    fitted: _core.Policy,
    draws: int,
    chains: int,
    coefficients: Coefficients,
    seed: int,
    threads: int,
) -> Posterior:
    from concurrent.futures import ThreadPoolExecutor

    from ulmc.support.futures import as_they_end

    seeds = np.random.SeedSequence(seed).generate_state(chains, np.uint64).tolist()
    cancel = _core.Cancel()
    with ThreadPoolExecutor(threads) as pool:

        def each_chain(work: Callable[[int], Any]) -> list[Any]:
            futures = [pool.submit(work, chain) for chain in range(chains)]
            for future in as_they_end(futures):
                future.result()  # This raises the first error at once.
            return [future.result() for future in futures]

        def run(count: int, thinning: int) -> Floats:
            by_chain = each_chain(lambda i: started[i].draw(count, thinning, cancel))
            return coefficients.of(np.stack(by_chain))

        try:
            started = each_chain(lambda i: fitted.chain(0, seeds[i], cancel))
            return collect(run, draws, started, coefficients.names)
        finally:
            cancel.request()  # after Ctrl-C or one chain's error, the others must stop too
            pool.shutdown(cancel_futures=True)
