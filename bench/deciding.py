"""Measure `decide`: its time at awkward sizes, its regret, and what a floor does."""

import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

import ulmc
from common import Floats, Rows, command_line, mean_and_error, print_table, use_one_core, verdict
from labelled import TABLES, count_mistakes, read_games, ulmc_player
from support import bandits
from support.policies import repeated

RNG = np.random.default_rng(0)


def _timed(what: str, call: Callable[[int], object], rounds: int, limit: float) -> list[str]:
    times = [time.process_time()]
    for index in range(rounds):
        call(index)
        times.append(time.process_time())
    spent = np.diff(times) * 1e3
    return [
        what,
        f"{spent.mean():.3f}",
        f"{spent.max():.1f}",
        verdict(spent.mean() < limit and spent.max() < 20),
    ]


def _rounds(
    policy: ulmc.ThompsonSampling, d: int, eligible: Any = (None,)
) -> Callable[[int], None]:
    contexts = RNG.normal(size=(6000, d))
    clicks = RNG.random((6000, 1)) < expit(
        contexts @ RNG.normal(size=(d, len(policy.arms))) / (d or 1) ** 0.5 - 1
    )

    def play(index: int) -> None:
        arm: Any = policy.decide(contexts[index], eligible=eligible[index % len(eligible)]).arm
        policy.update(arm, float(clicks[index, arm]), contexts[index])

    return play


def _times() -> Rows:
    make = partial(ulmc.ThompsonSampling, model=ulmc.Logistic(), seed=0)
    for explore in (None, 1):
        policy = make(1000, explore=explore)
        policy.select(np.zeros(20))  # allocates the arms
        yield _timed(f"1,000 arms, 20 features, explore={explore}", _rounds(policy, 20), 3000, 1)

    shared, candidates = (
        ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0),
        RNG.normal(size=(2000, 32)),
    )
    chances = expit(candidates @ RNG.normal(size=32) / 8 - 2)

    def choose(index: int) -> None:
        row = index % 1000 + int(shared.decide(candidates[index % 1000 :][:1000]).arm)
        shared.update(candidates[row], RNG.random() < chances[row])

    yield _timed("A shared policy, 1,000 candidates, 32 features", choose, 3000, 0.5)
    for sizes in ((3,), (20,), (3, 20)):
        play = _rounds(make(20), 0, [range(size) for size in sizes])
        yield _timed(f"Plain arms, {' and '.join(map(str, sizes))} of 20 eligible", play, 6000, 1)

    policy = make(10, explore=1)
    yield _timed("10 arms, 30 features, explore=1", _rounds(policy, 30), 5000, 1)
    loaded = [copy.deepcopy(policy) for _ in range(5)]
    yield _timed(
        "The same, first call after a load", lambda i: loaded[i].decide(np.ones(30)), 5, 20
    )


def _deciding(policy: ulmc.ThompsonSampling, floor: float | None = None, log: Any = None) -> Any:
    def select(context: Any) -> Any:
        decision = policy.decide(context, floor=floor)
        if log is not None:
            log.append(decision.probability)
        return decision.arm

    return SimpleNamespace(select=select, update=policy.update)


def _shared_regret(seed: int, logged: bool) -> float:
    rng, policy = (
        np.random.default_rng(seed),
        ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=seed),
    )
    slopes, total = rng.normal(size=10) / 3, 0.0
    for candidates, luck in zip(rng.normal(size=(2000, 50, 10)), rng.random(2000), strict=True):
        row: Any = policy.decide(candidates).arm if logged else policy.select(candidates)
        means = expit(candidates @ slopes - 2)
        policy.update(candidates[row], luck < means[row])
        total += means.max() - means[row]
    return total


def _regrets(folder: Path) -> Rows:
    def row(name: str, measure: Callable[[int, bool], float], seeds: int) -> list[str]:
        selected, decided = (
            np.array([measure(seed, logged) for seed in range(seeds)]) for logged in (False, True)
        )
        ratio = decided.mean() / selected.mean()
        return [
            name,
            mean_and_error(selected),
            mean_and_error(decided),
            f"{ratio:.2f}",
            verdict(ratio < 1.1),
        ]

    def simulated(
        problem: Callable[[int], bandits.Bandit], seed: int, logged: bool, **options: Any
    ) -> float:
        bandit = problem(seed)
        policy = ulmc.ThompsonSampling(bandit.means.shape[1], ulmc.Logistic(), seed=seed, **options)
        return float(bandit.regret(_deciding(policy) if logged else policy, seed).sum())

    def mistakes(games: Any, seed: int, logged: bool) -> float:
        return count_mistakes(ulmc_player(games[seed], logged=logged), games[seed])

    for table in TABLES:
        yield row(table, partial(mistakes, read_games(folder, table, 10)), 10)
    many = np.random.default_rng(0).beta(4, 76, 200)
    for name, means, seeds in (
        ("Five", bandits.SPREAD, 60),
        ("Five rare", bandits.RARE, 40),
        ("200", many, 8),
    ):
        yield row(
            f"{name} Bernoulli arms",
            partial(simulated, partial(bandits.segmented, means, 5000)),
            seeds,
        )
    yield row(
        "Five logistic arms, explore=1",
        partial(simulated, partial(bandits.logistic, 3000), explore=1),
        20,
    )
    yield row("A shared policy, 50 candidates", _shared_regret, 30)


def _agreement() -> Rows:
    def gap(arms: int, d: int, rounds: int, explore: float | None, seed: int) -> float:
        policy = ulmc.ThompsonSampling(arms, ulmc.Logistic(), explore=explore, seed=seed)
        play = _rounds(policy, d)
        for index in range(rounds):
            play(index)
        closest = min(RNG.normal(size=(10, d)), key=lambda x: max(policy.probabilities(x).values()))
        chosen = repeated(policy, partial(policy.select, closest), 10_000)
        counts = np.bincount(chosen, minlength=arms)
        return float(np.abs(counts / 10_000 - [*policy.probabilities(closest).values()]).max())

    for case in ((3, 3, 100), (5, 0, 5000), (50, 0, 1000), (10, 30, 2000)):
        gaps = ([gap(*case, explore, seed) for seed in range(8)] for explore in (None, 1))
        yield [
            "{} arms, {} features, {:,} rounds".format(*case),
            *(f"{np.mean(each):.3f}" for each in gaps),
        ]


def _floors() -> Rows:
    """The other policy is the uniform one, whose weight on a row is 1 / (5 × its propensity)."""

    def run(floor: float, seed: int) -> tuple[float, float]:
        policy, log = ulmc.ThompsonSampling(5, ulmc.Logistic(), seed=seed), list[float]()
        regret = bandits.logistic(20_000, seed).regret(_deciding(policy, floor, log), seed)
        weights: Floats = 1 / np.array(log)
        return regret.sum(), weights.sum() ** 2 / (weights**2).sum()

    for floor in (0.001, 0.01, 0.05, 0.2):
        regret, size = np.mean([run(floor, seed) for seed in range(10)], axis=0)
        yield [floor, f"{regret:,.0f}", f"{size:,.0f}"]


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "time": lambda: print_table(
            ["decide and update", "Mean, ms", "Slowest, ms", "Met"], _times()
        ),
        "regret": lambda: print_table(
            ["Problem", "select", "decide", "Ratio", "Within 10%"], _regrets(args.data)
        ),
        "agreement": lambda: print_table(["Largest gap", "Default", "explore=1"], _agreement()),
        "floor": lambda: print_table(["floor", "Regret", "Effective sample size"], _floors()),
    }
    parser = command_line(__doc__, parts)
    parser.add_argument("data", type=Path, help="the folder of the labelled tables")
    args = parser.parse_args()
    use_one_core()
    for name in args.only:
        parts[name]()


if __name__ == "__main__":
    main()
