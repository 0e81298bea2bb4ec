"""Measure regret on repeated contexts, and with forgetting, bounded memory and minibatches."""

from functools import partial
from typing import Any

import numpy as np

import ulmc
from common import Floats, Rows, command_line, mean_and_error, print_table, resident_bytes, verdict
from support import bandits
from support.bandits import regrets

ARMS, MAX_HISTORY = 5, 500


def compared(problem: str, ours: Floats, baseline: str, theirs: Floats, limit: float) -> list[str]:
    ratio = ours.mean() / theirs.mean()
    measured = [mean_and_error(ours), baseline, mean_and_error(theirs)]
    return [problem, *measured, f"{ratio:.2f}", f"≤ {limit}", verdict(ratio <= limit)]


def bernoulli(seeds: int) -> Rows:
    for name, means, rounds in [
        ("means 0.5 to 0.3", bandits.SPREAD, 10_000),
        ("means 0.02 to 0.005", bandits.RARE, 30_000),
        ("five one-hot segments", bandits.ROTATED, 25_000),
    ]:
        ours = regrets(partial(bandits.segmented, means, rounds), seeds).sum(axis=1)
        theirs = bandits.beta_regret(means, rounds, seeds)
        yield compared(f"{name}, {rounds:,} rounds", ours, "Beta-Bernoulli", theirs, 1.2)


def forgetting(seeds: int) -> Rows:
    run = partial(regrets, lambda _: bandits.switching(10_000), seeds)
    ours, theirs = run(), run(drift=False)
    name = "best arm changes at 5,000 of 10,000"
    yield compared(name, ours.sum(axis=1), "`drift=False`", theirs.sum(axis=1), 1)


def _on_logistic_arms(seeds: int, **options: Any) -> Floats:
    return np.asarray(regrets(partial(bandits.logistic, 20_000), seeds, **options).sum(axis=1))


def history(seeds: int) -> Rows:
    ours, theirs = _on_logistic_arms(seeds, max_history=MAX_HISTORY), _on_logistic_arms(seeds)
    yield compared(f"`max_history={MAX_HISTORY}`, 20,000 rounds", ours, "the default", theirs, 1.1)


def minibatch(seeds: int) -> Rows:
    run = partial(_on_logistic_arms, max(2, seeds // 5), temperature=1, explore=1)
    ours = run(sampler=ulmc.ULMC(gradient="control_variate", batch_size=32))
    theirs = run(sampler=ulmc.ULMC(gradient="full"))
    yield compared("control variate, batch 32, 20,000 rounds", ours, "full gradients", theirs, 1.2)
    yield compared("default sampler, 20,000 rounds", run(), "full gradients", theirs, 1.2)


def print_memory() -> None:
    policy = ulmc.ThompsonSampling(ARMS, ulmc.Logistic(), max_history=MAX_HISTORY, seed=0)
    block, sizes = bandits.logistic(10_000, seed=0), {}
    for seed in range(100):
        block.regret(policy, seed)
        sizes[(seed + 1) * 10_000] = resident_bytes()
    print_table(
        [f"Updates, `max_history={MAX_HISTORY}`", "Memory of the process, MB"],
        ([f"{n:,}", f"{sizes[n] / 1e6:.1f}"] for n in (100_000, 300_000, 1_000_000)),
    )


def main() -> None:
    parts = {part.__name__: part for part in (bernoulli, forgetting, history, minibatch)}
    parser = command_line(__doc__, [*parts, "memory"])
    parser.add_argument("--seeds", type=int, default=100, help="minibatch uses a fifth of them")
    args = parser.parse_args()
    if "memory" in args.only:
        print_memory()
    if chosen := [parts[name] for name in args.only if name in parts]:
        print_table(
            ["Problem", "Regret", "Baseline", "Its regret", "Ratio", "Target", "Met"],
            (row for part in chosen for row in part(args.seeds)),
        )


if __name__ == "__main__":
    main()
