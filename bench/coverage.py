"""Count how often the 95% intervals of `evaluate` cover the true value, over simulated logs.

Each should in 92% to 98% of them. The true value of "ulmc" is the mean over its folds' policies.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import ulmc
from common import Floats, command_line, print_table
from support.logs import ARMS, LOGGING, RATES, ROLES, click_log, true_value
from ulmc.evaluation import scoring
from ulmc.evaluation.estimators import ESTIMATORS


class Case(NamedTuple):
    rows: int
    rates: Floats = RATES
    logging: Floats = LOGGING
    # A click pays a log-normal amount of mean 1 and this sd of its logarithm.
    spread: float = 0.0


CASES = {
    "clicks": Case(2000),
    "small log": Case(200),
    "rare clicks": Case(5000, RATES / 40),
    "equal arms": Case(2000, np.full((2, 3), 0.3)),
    "best arms seldom logged": Case(2000, logging=np.array([[0.02, 0.2, 0.78], [0.78, 0.2, 0.02]])),
    "skewed revenue": Case(2000, spread=1.0),
}


def covered(case: Case, policy: ulmc.ThompsonSampling, seed: int) -> Iterator[tuple[str, str]]:
    """Yield the policies and estimators whose intervals cover the truth on one log."""
    log = click_log(case.rows, seed, case.rates, case.logging)
    amounts = np.random.default_rng([seed, 1]).normal(-(case.spread**2) / 2, case.spread, case.rows)
    log["click"] *= np.exp(amounts)
    truths = {"logging": (case.rates * case.logging).sum() / 2, "uniform": case.rates.mean()}
    truths |= {"policy": true_value(policy, case.rates), "ulmc": 0.0}
    cross_fit = scoring._cross_fit

    def watched(*args: Any) -> Iterator[Any]:
        for fitted, batch in cross_fit(*args):
            truths["ulmc"] += true_value(fitted, case.rates) * len(batch) / case.rows
            yield fitted, batch

    given = ulmc.evaluate(log, **ROLES, policy=policy, seed=seed).estimates
    with mock.patch.object(scoring, "_cross_fit", watched):
        ours = ulmc.evaluate(log, **ROLES, seed=seed).estimates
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
