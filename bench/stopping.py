"""Simulate experiments: how often intervals cover, and how often a stopping rule errs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import ulmc
from common import Rows, command_line, print_table, use_one_core

BATCH, LOOKS, RUNS = 2000, 10, 200


def experiment(model: Any, means: Sequence[float], floor: float, seed: int, looks: int) -> Any:
    """Yield the policy after each batch of visitors."""
    rng, truth = np.random.default_rng(seed), np.array(means)
    policy = ulmc.ThompsonSampling(len(truth), model, seed=seed)
    for _ in range(looks):
        counts = rng.multinomial(BATCH, [*policy.probabilities(floor=floor).values()])
        arms = np.repeat(np.arange(len(truth)), counts)
        if isinstance(model, ulmc.Linear):
            policy.update_many(arms, rng.normal(truth[arms]))
        else:
            totals = (
                rng.binomial
                if isinstance(model, ulmc.Logistic)
                else lambda n, m: rng.poisson(n * m)
            )(counts, truth)
            played = counts.nonzero()[0]
            policy.update_many(played, totals[played] / counts[played], weights=counts[played])
        yield policy


def coverage() -> Rows:
    cases = [
        (ulmc.Logistic(), [0.05, 0.05, 0.06]),
        (ulmc.Poisson(), [2, 2, 2.1]),
        (ulmc.Linear(), [0, 0, 0.1]),
    ]
    for model, means in cases:
        for floor in (0.001, 0.3):
            hits = []
            for seed in range(RUNS):
                *_, policy = experiment(model, means, floor, seed, 3)
                table, lifts = policy.summary(control=0), np.subtract(means, means[0])
                hits.append(
                    [
                        ((table.low <= means) & (means <= table.high)).mean(),
                        ((table.lift_low <= lifts) & (lifts <= table.lift_high))[1:].mean(),
                    ]
                )
            yield [
                type(model).__name__,
                floor,
                *(f"{share:.1%}" for share in np.mean(hits, axis=0)),
            ]


def stopping() -> Rows:
    for means in (
        [0.05] * 2,
        [0.05] * 3,
        [0.05, 0.05, 0.055],
        [0.05, 0.05, 0.06],
        [0.05, 0.05, 0.07],
    ):
        stops: dict[float, list[bool]] = {0.95: [], 0.99: []}
        for seed in range(RUNS):
            pending = list(stops)
            for policy in experiment(ulmc.Logistic(), means, 0.3, seed, LOOKS):
                chances = policy.summary()["p_best"]
                while pending and chances.max() >= pending[0]:
                    stops[pending.pop(0)].append(means[chances.argmax()] > min(means))
                if not pending:
                    break
        cells = []
        for found in stops.values():
            right = sum(found)
            cells.append(f"{right / RUNS:.1%}, {(len(found) - right) / RUNS:.1%}")
        yield [", ".join(f"{mean:.1%}" for mean in means), *cells]


def main() -> None:
    parts = {
        "coverage": (["Model", "floor", "Means covered", "Lifts covered"], coverage),
        "stopping": (["Click rates", "At 0.95: right, wrong", "At 0.99: right, wrong"], stopping),
    }
    args = command_line(__doc__, parts).parse_args()
    use_one_core()
    for name in args.only:
        header, rows = parts[name]
        print_table(header, rows())


if __name__ == "__main__":
    main()
