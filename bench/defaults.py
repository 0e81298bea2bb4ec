"""The default model on random problems, on hard ones, on real streams and over a long run."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ulmc
from common import Floats, Rows, command_line, print_table, use_one_core
from labelled import TABLES, count_mistakes, read_games, ulmc_player
from support import league

SEEDS = range(120, 360)  # the tests play those below


def random_problems(_: Path) -> None:
    kinds = [*league.REWARDS, *league.CHANGES]
    rows = []
    settings: dict[str, Any]
    for settings in ({}, {"drift": False}, {"explore": 1}):
        scores = {seed: league.draw(seed).score(seed, **settings) for seed in SEEDS}
        groups = [SEEDS, *(league.seeds_of(kind, SEEDS) for kind in kinds)]
        means = (league.typical([scores[seed] for seed in group]) for group in groups)
        rows.append([settings or "default", *(f"{mean:.3f}" for mean in means)])
    print_table(["Setting", "all", *kinds], rows)
    covered = [league.draw(seed).coverage(seed) for seed in league.seeds_of("steady", SEEDS)]
    print(f"Steady means inside their 95% intervals: {np.mean(covered):.1%}\n")


def feedback(_: Path) -> None:
    rows = []
    for change in ("steady", "reversal"):
        seeds = league.seeds_of(change, SEEDS)
        scores = (
            league.typical([league.draw(seed).score_under(kind, seed) for seed in seeds])
            for kind in league.FEEDBACK
        )
        rows.append([change, *(f"{score:.3f}" for score in scores)])
    print_table(["Arms", *league.FEEDBACK], rows)
    cost = league.cost_of_a_typo(league.seeds_of("steady", SEEDS))
    print(f"The score with a typo, over that without: {cost:.2f}\n")


def _plain_arms(seed: int, rates: Floats, batch: int) -> league.Problem:
    means = np.tile(rates, (15_000, 1))
    paid = np.random.default_rng(seed).binomial(1, means)
    return league.Problem(ulmc.Logistic(), means, paid, batch=batch)


def _beta_regret(problem: league.Problem, seed: int) -> float:
    """Beta-Bernoulli Thompson sampling, which learns in the same batches."""
    rng, played = np.random.default_rng([seed, 2]), []
    counts = np.ones((2, problem.means.shape[1]))
    for paid in np.split(problem.paid, len(problem.paid) // problem.batch):
        arms = rng.beta(*counts, paid.shape).argmax(axis=1)
        np.add.at(counts, (1 - paid[range(len(paid)), arms], arms), 1)
        played += arms.tolist()
    return float(problem.regret(played))


def _wheel(seed: int, rim: float) -> league.Problem:
    """Riquelme, Tucker and Snoek (2018): beyond the rim, one arm for each quadrant pays 50."""
    rng = np.random.default_rng(seed)
    points = np.sqrt(rng.random(2000)) * np.exp(2j * np.pi * rng.random(2000))
    means = np.tile([1.2, 1, 1, 1, 1], (2000, 1))
    lucky = np.flatnonzero(abs(points) > rim)
    means[lucky, 1 + (points[lucky].real > 0) + 2 * (points[lucky].imag > 0)] = 50
    contexts = np.c_[points.real, points.imag]
    return league.Problem(ulmc.Linear(), means, rng.normal(means, 0.01), contexts)


def _hard_problems() -> Rows:
    five = [_plain_arms(s, np.array([0.02, 0.02, 0.03, 0.03, 0.05]), 100) for s in range(100)]
    many = [_plain_arms(s, np.random.default_rng(s).beta(4, 76, 200), 1) for s in range(12)]
    for name, problems in (("Five arms, batches of 100", five), ("200 arms", many)):
        ours = [problem.play(seed)[1] for seed, problem in enumerate(problems)]
        beta = [_beta_regret(problem, seed) for seed, problem in enumerate(problems)]
        yield [name, *(f"{np.mean(each):.0f}; {max(each):.0f}" for each in (ours, beta))]
    for rim in (0.5, 0.95):
        shares = [_wheel(seed, rim).score(seed) for seed in range(48)]
        yield [f"The wheel, rim {rim}", f"{np.mean(shares):.2f}; {max(shares):.2f} of random", ""]


def hard_problems(_: Path) -> None:
    print_table(["Problem", "Mean; worst regret", "Beta-Bernoulli's"], _hard_problems())


def stream(folder: Path) -> None:
    frame = pd.read_csv(folder / "elec2.csv.gz")
    right = np.eye(2)[frame.pop("class").astype(int)]
    problem = league.Problem(ulmc.Logistic(), right, right, frame.to_numpy(float))
    rows = (
        [drift, f"{problem.play(0, drift=drift)[1] / len(right):.1%}"] for drift in (None, False)
    )
    print_table(["drift", "Mistakes on elec2"], rows)


def long_run(_: Path) -> None:
    rates, rng = np.array([0.04, 0.045, 0.049, 0.05]), np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(len(rates), ulmc.Logistic(), seed=0)
    plays, rows = np.zeros(len(rates), int), []
    for rounds in (10**4, 9 * 10**4, 9 * 10**5, 9 * 10**6):
        for luck in rng.random(rounds).tolist():
            arm = int(policy.select())
            policy.update(arm, float(luck < rates[arm]))
            plays[arm] += 1
        rows.append([plays.sum(), plays.tolist(), f"{plays @ (rates.max() - rates):.0f}"])
    print_table(["Rounds", f"Plays of {rates.tolist()}", "Regret"], rows)


def samplers(folder: Path) -> None:
    games = [read_games(folder, table, 3) for table in TABLES]
    laplace = {"sampler": ulmc.Laplace()}
    rows = []
    for name, settings in {
        "default": {},
        "Laplace()": laplace,
        "explore=1": {"explore": 1},
        "explore=1, Laplace()": laplace | {"explore": 1},
    }.items():
        mistakes = [[count_mistakes(ulmc_player(g, **settings), g) for g in each] for each in games]
        rows.append([name, *np.mean(mistakes, axis=1).round().astype(int)])
    print_table(["Setting", *TABLES], rows)


def main() -> None:
    each = (random_problems, feedback, hard_problems, stream, long_run, samplers)
    parts = {part.__name__: part for part in each}
    parser = command_line(__doc__, parts)
    parser.add_argument("data", type=Path, help="the folder of the labelled tables and elec2")
    args = parser.parse_args()
    use_one_core()
    logging.getLogger("ulmc").setLevel(logging.ERROR)
    for name in args.only:
        parts[name](args.data)


if __name__ == "__main__":
    main()
