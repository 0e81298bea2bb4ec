"""Simulate experiments: how often intervals cover, and how often a report names a winner."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

import ulmc
from common import Rows, command_line, print_table, use_one_core
from support import equal_arms, looks

BATCH, RUNS, LOOKED_RUNS = 2000, 200, 400


def experiment(model: Any, means: Sequence[float], floor: float, seed: int, days: int) -> Any:
    """Yield the policy after each batch of visitors."""
    rng, truth = np.random.default_rng(seed), np.array(means)
    policy = ulmc.ThompsonSampling(len(truth), model, seed=seed)
    for _ in range(days):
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


def _row(design: looks.Design) -> list[str]:
    winners, covered = 0, 0
    for seed in range(LOOKED_RUNS):
        log = looks.run(design, seed)
        found = looks.intervals(log)
        truth = looks.true_lifts(design, log)
        winners += looks.names_a_winner(found)
        covered += ((found[..., 1] <= truth) & (truth <= found[..., 2])).all()
    usual = vars(looks.Design())
    name = ", ".join(f"{key} {x}" for key, x in vars(design).items() if x != usual[key])
    return [name or "two flat arms", *(f"{n / LOOKED_RUNS:.1%}" for n in (winners, covered))]


def reports() -> Rows:
    """Thirty daily looks at `report`'s intervals, under our own policy's allocation."""
    yield _row(looks.Design(base="rising", factor=1.2))
    yield _row(looks.Design(base="rising", factor=1.2, floor=0.05))
    for arms in (2, 5):
        yield _row(looks.Design(arms, segments=True))
        yield _row(looks.Design(arms, returning=True))
    for revenue, floor, arms, base in product((False, True), (0.05, 0.3), (2, 5), looks.BASE_RATES):
        yield _row(looks.Design(arms, base, floor, revenue))


def personalised() -> Rows:
    """The same for a discount that helps the new fifth of the visitors, and harms on the whole."""
    for holdout, floor in product((0, 0.1), (None, 0.3)):
        runs = [looks.intervals(looks.personalised(seed, holdout, floor)) for seed in range(RUNS)]
        checks = [
            [
                (low > 0).any(),
                (high < 0).any(),
                ((low <= looks.DISCOUNT_LIFT) & (high >= looks.DISCOUNT_LIFT)).all(),
            ]
            for _, low, high in (found[0].T for found in runs)
        ]
        yield [holdout, floor or "default", *(f"{share:.1%}" for share in np.mean(checks, axis=0))]


def exports() -> Rows:
    """One look at each log, with no lift and with a true one."""

    def winners(make: Any, lift: float) -> list[Any]:
        logs = (make(np.random.default_rng(seed), lift) for seed in range(RUNS))
        return [ulmc.report(log, **options).winner for log, options in logs]

    for kind, make in equal_arms.REPORTED.items():
        false = RUNS - winners(make, 0).count(None)
        true = winners(make, 0.12).count("new")
        yield [kind, f"{false / RUNS:.1%}", f"{true / RUNS:.1%}"]


def evaluations() -> Rows:
    for kind in equal_arms.KINDS:
        false = sum(equal_arms.names_a_winner(kind, seed, 0) for seed in range(RUNS))
        yield [kind, f"{false / RUNS:.1%}"]


def main() -> None:
    parts = {
        "coverage": (["Model", "floor", "Means covered", "Lifts covered"], coverage),
        "reports": (["Design", "Some look has a winner", "Every look covers"], reports),
        "personalised": (
            ["Holdout", "floor", "The discount wins", "It loses", "Every look covers"],
            personalised,
        ),
        "exports": (["Log", "Equal arms get a winner", "A true lift is found"], exports),
        "evaluations": (["Log", "evaluate names a winner among equal arms"], evaluations),
    }
    args = command_line(__doc__, parts).parse_args()
    use_one_core()
    for name in args.only:
        header, rows = parts[name]
        print_table(header, rows())


if __name__ == "__main__":
    main()
