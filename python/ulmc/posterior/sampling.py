"""Sampling one posterior, with chains on threads."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ulmc import _core
from ulmc.models import Model
from ulmc.models.base import Spec, spec_of
from ulmc.posterior.cores import check_batch_size, feed, make_core
from ulmc.posterior.draws import Posterior, check_draws, collect
from ulmc.samplers import Sampler, resolve_sampler, sampler_settings
from ulmc.support import checks
from ulmc.support.checks import Floats


def sample(
    model: Model,
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    draws: int = 1000,
    chains: int = 4,
    sampler: Sampler | None = None,
    seed: int | None = None,
) -> Posterior:
    """Draw from the posterior of `model`, given features `X` (rows, features) and rewards `y`.

    `X` may be a data frame, whose columns then name the coefficients, or None for no features.
    For `GaussianLocation`, `X` is None and `y` has one observed vector a row. A weight w counts as
    w observations with that mean. Warm-up and thinning are automatic, and a RuntimeWarning says so
    if the chains still mix poorly.
    """
    spec = spec_of(model)
    options = sampler_settings(resolve_sampler(sampler, spec)) | {"refuse_outliers": False}
    chains = checks.count("chains", chains, high=4096)
    seed = checks.seed(seed)
    rows, rewards = _data(spec, X, y)
    names = spec.names(rows.shape[1], [*map(str, getattr(X, "columns", ()))])
    draws = check_draws(draws, chains, len(names))
    fitted = make_core([(spec, 1)], rows.shape[1], 0, options)
    feed(fitted, spec, np.zeros(len(rows), np.int64), rewards, rows, weights)
    # Threads that call Python only fight over its lock.
    threads = 1 if spec.holds_code else min(chains, checks.usable_cores())
    return _run_chains(fitted, draws, chains, names, seed, threads)


def _data(spec: Spec, X: Any, y: Any) -> tuple[Floats, Floats]:
    rewards = checks.floats("y", y)
    if spec.vector_rewards:
        if X is not None:
            raise ValueError(f"{spec.family} takes X=None, and the observed vectors as y")
        rewards = checks.finite("y", rewards, ndim=(1, 2))
        return np.zeros(rewards.shape if rewards.ndim == 2 else (len(rewards), 1)), rewards
    rewards = checks.finite("y", rewards, ndim=1)
    if X is None:
        return np.empty((len(rewards), 0)), rewards
    if len(getattr(X, "shape", ())) == 2:
        spec.describe(X.shape[1], 1)
        check_batch_size(*X.shape)
    return checks.finite("X", X, ndim=2), rewards


def _run_chains(
    fitted: _core.Policy, draws: int, chains: int, names: Sequence[str], seed: int, threads: int
) -> Posterior:
    from concurrent.futures import ThreadPoolExecutor

    seeds = np.random.SeedSequence(seed).generate_state(chains, np.uint64).tolist()
    cancel = _core.Cancel()
    with ThreadPoolExecutor(threads) as pool:

        def each_chain(work: Callable[[int], Any]) -> list[Any]:
            return list(pool.map(work, range(chains)))

        def run(count: int, thinning: int) -> Floats:
            return np.stack(each_chain(lambda i: started[i].draw(count, thinning, cancel)))

        try:
            started = each_chain(lambda i: fitted.chain(0, seeds[i], cancel))
            return collect(run, draws, chains, names)
        finally:
            cancel.request()  # after Ctrl-C or one chain's error, the others must stop too
