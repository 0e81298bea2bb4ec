"""Measure ParametricModel: its accuracy, its regret, its cost, and its draws a gradient."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import ulmc
from common import Floats, command_line, mean_and_error, print_table, use_one_core, verdict
from support import parametric
from support.exact import Moments

PROBLEMS = {
    "dose and response": parametric.dose_response,
    "Student-t": parametric.student,
    "demand": parametric.demand,
}


def accuracy() -> None:
    def row(name: str, rows: int) -> list[str]:
        model, X, y, *_ = problem = PROBLEMS[name](rows)
        exact, policy = (
            problem.reference(3000 if rows < 1000 else 800),
            ulmc.ThompsonSampling(1, model, seed=0),
        )
        for context, reward in zip(X, y, strict=True):
            policy.update(0, reward, context)
        runs = [ulmc.sample(model, X, y, seed=0), policy.posterior(0, draws=4000)]
        runs.append(ulmc.sample(model, X, y, sampler=ulmc.Laplace(), seed=0))
        return [
            f"{name}, {rows:,} rows",
            *("{:.2f}, {:.0%}".format(*exact.errors(run.draws)) for run in runs),
        ]

    cases = [(name, rows) for name in PROBLEMS for rows in (20, 2000)]
    print_table(
        ["Posterior", "sample", "A policy, row by row", "Laplace"], (row(*case) for case in cases)
    )


def regret() -> None:
    def regrets(model: Any, **options: Any) -> Floats:
        found = []
        for seed in range(12):
            bandit = ulmc.LinearBandit(np.random.default_rng(seed).normal(size=(5, 5)))
            policy = ulmc.ThompsonSampling(5, model, seed=seed, **options)
            found.append(ulmc.simulate(bandit, policy, 1500, seed=seed).regret[-1])
        return np.array(found)

    linear = ulmc.Linear(prior_sd=1, noise_sd=1, intercept=False)
    runs = {
        "exact": regrets(linear, sampler=ulmc.Exact(), explore=1),
        "by hand, explore=1": regrets(parametric.gaussian(5), explore=1),
        "by hand, defaults": regrets(parametric.gaussian(5)),
    }
    rows = (
        [name, mean_and_error(each), verdict(each.mean() < 1.2 * runs["exact"].mean())]
        for name, each in runs.items()
    )
    print_table(["Thompson sampling", "Regret", "Within 20%"], rows)


def cost() -> None:
    """A third more rows than there were includes one refit."""

    def row(history: int) -> list[str]:
        X = np.random.default_rng(0).normal(size=(history + history // 3, 5))
        y = X.sum(axis=1) + np.random.default_rng(1).normal(size=len(X))
        policy = ulmc.ThompsonSampling(1, parametric.gaussian(5), explore=1, seed=0)
        policy.update_many([0] * history, y[:history], X[:history])
        times = [time.process_time()]
        for context, reward in zip(X[history:], y[history:], strict=True):
            policy.update(policy.select(context), reward, context)
            times.append(time.process_time())
        return [
            f"{history:,}",
            f"{np.diff(times).mean() * 1e6:.0f}",
            f"{np.diff(times).max() * 1e3:.0f}",
        ]

    print_table(["Rows seen", "A round, µs", "The slowest, ms"], map(row, (3000, 30_000, 100_000)))


def draws_a_gradient(model: Any, X: Floats, y: Floats, exact: Moments, sampler: Any) -> float:
    """Return the least effective sample size a gradient, or 0 if the draws are over 10% off."""
    seen: list[Floats] = []
    watching = replace(model, mean=lambda theta, X: seen.append(theta) or np.zeros(len(X)))
    policy = ulmc.ThompsonSampling(1, watching, sampler=sampler, explore=1, seed=0)
    policy.update_many([0] * len(y), y, X)
    try:
        policy.select_many(np.zeros((12_000, X.shape[1])))
    except FloatingPointError:
        return 0
    draws = np.array(seen[1::2][500:])  # each decision scores the centre, then a draw
    size = ulmc.Posterior(draws[None], ("",) * model.dimension).summary()["ess"].min()
    return size / (len(draws) * sampler.steps) if max(exact.errors(draws)) < 0.1 else 0


def efficiency() -> None:
    def row(name: str, measure: Callable[[Any], float], **kinds: Callable[..., Any]) -> list[str]:
        cells = [name]
        for kind in kinds.values():
            best = max(
                (measure(kind(step_size=h)), h) for h in (0.1, 0.2, 0.3, 0.45, 0.7, 1, 1.4, 1.9)
            )
            cells.append("{:.2g} at h = {:g}".format(*best))
        return cells

    def fitted(name: str) -> list[str]:
        model, X, y, *_ = problem = PROBLEMS[name](100)
        measure = partial(draws_a_gradient, model, X, y, problem.reference())
        common = {"gradient": "full", "steps": 2}
        return row(
            name, measure, under=partial(ulmc.ULMC, **common), over=partial(ulmc.LMC, **common)
        )

    warnings.filterwarnings("ignore", "step_size")
    rows = map(fitted, ["dose and response", "Student-t"])
    print_table(["Effective draws a gradient", "Underdamped", "Overdamped"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, regret, cost, efficiency)}
    args = command_line(__doc__, parts).parse_args()
    use_one_core()
    for name in args.only:
        parts[name]()


if __name__ == "__main__":
    main()
