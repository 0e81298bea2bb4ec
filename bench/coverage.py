"""Count how often the 95% intervals of `evaluate` cover the true value, over simulated logs.

Each should in 92% to 98% of them. The true value of "ulmc" is the mean over its folds' policies.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import ulmc
from common import Floats, command_line, print_table
from support.logs import ARMS, LOGGING, RATES, ROLES, click_log, daily_totals, true_value
from ulmc.evaluation import scorer
from ulmc.evaluation.estimators import ESTIMATORS


class Case(NamedTuple):
    rows: int
    rates: Floats = RATES
    logging: Floats = LOGGING
    # What a click pays, with a mean of 1.
    amounts: Callable[[np.random.Generator, int], Floats] = lambda _, rows: np.ones(rows)
    days: int = 0  # if any, the log has a row of totals for each day, segment and arm


def _log_normal(sd: float) -> Callable[[np.random.Generator, int], Floats]:
    return lambda rng, rows: rng.lognormal(-(sd**2) / 2, sd, rows)


CASES = {
    "clicks": Case(2000),
    "small log": Case(200),
    "rare clicks": Case(5000, RATES / 40),
    "equal arms": Case(2000, np.full((2, 3), 0.3)),
    "best arms seldom logged": Case(2000, logging=np.array([[0.02, 0.2, 0.78], [0.78, 0.2, 0.02]])),
    "rewards near 1": Case(500, np.where(RATES > 0.5, 0.995, RATES)),
    "log-normal, σ = 1": Case(2000, amounts=_log_normal(1)),
    "log-normal, σ = 2": Case(2000, amounts=_log_normal(2)),
    "Pareto, shape 1.5": Case(2000, amounts=lambda rng, rows: (1 + rng.pareto(1.5, rows)) / 3),
    "daily rates": Case(20_000, days=7),
    "daily revenue": Case(20_000, amounts=_log_normal(1), days=7),
}


def covered(case: Case, policy: ulmc.ThompsonSampling, seed: int) -> Iterator[tuple[str, str]]:
    """Yield the policies and estimators whose intervals cover the truth on one log."""
    log = click_log(case.rows, seed, case.rates, case.logging)
    log["click"] *= case.amounts(np.random.default_rng([seed, 1]), case.rows)
    roles: dict[str, Any] = {**ROLES, "seed": seed}
    if case.days:
        log, roles["weight"] = daily_totals(log, case.days), "n"
    truths = {"logging": (case.rates * case.logging).sum() / 2, "uniform": case.rates.mean()}
    truths |= {"policy": true_value(policy, case.rates), "ulmc": 0.0}
    cross_fit = scorer.cross_fit

    def watched(dealt: Any, *args: Any) -> Iterator[Any]:
        for fitted, batch in cross_fit(dealt, *args):
            share = np.average(np.isin(dealt.sampled, batch), weights=dealt.counts)
            truths["ulmc"] += true_value(fitted, case.rates) * share
            yield fitted, batch

    given = ulmc.evaluate(log, **roles, policy=policy, policies={}).estimates
    with mock.patch.object(scorer, "cross_fit", watched):
        ours = ulmc.evaluate(log, **roles, policies={}).estimates
    for key, row in [*given.iterrows(), *ours.loc[["ulmc"]].iterrows()]:
        if row.low <= truths[key[0]] <= row.high:
            yield key


def main() -> None:
    parser = command_line(__doc__, CASES)
    parser.add_argument("--logs", type=int, default=500, help="how many logs for each case")
    args = parser.parse_args()
    logs = args.logs
    logging.getLogger("ulmc").setLevel(logging.ERROR)
    policy = ulmc.fit(click_log(60, seed=logs), **ROLES)
    names = ["uniform", "policy", "ulmc"]

    def row(name: str, case: Case) -> list[str]:
        counts = Counter(key for seed in range(logs) for key in covered(case, policy, seed))
        shares = (" / ".join(f"{counts[n, e] / logs:.1%}" for e in ESTIMATORS) for n in names)
        return [name, f"{case.rows:,}", f"{counts['logging', 'ips'] / logs:.1%}", *shares]

    print(f"Coverage over {logs} logs of {len(ARMS)} arms, as {' / '.join(ESTIMATORS)}\n")
    print_table(["Case", "Rows", "logging", *names], (row(n, CASES[n]) for n in args.only))


if __name__ == "__main__":
    main()
