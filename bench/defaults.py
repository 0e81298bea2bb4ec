"""The default policy on revenue, bursty counts, useless features, wild values and new arms."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

import ulmc
from common import Rows, command_line, print_table, use_one_core, verdict
from labelled import TABLES, count_mistakes, read_games, ulmc_player
from support import scenarios


def regrets() -> Rows:
    for scenario, (baseline, limit) in scenarios.LIMITS.items():
        is_starved = scenario is scenarios.starved
        games = ((scenario(np.random.default_rng(s)), s) for s in range(100 if is_starved else 24))
        ours, theirs = np.array([(game.ours(s), baseline(game, s)) for game, s in games]).T
        ratio = ours.max() / theirs.max() if is_starved else ours.mean() / theirs.mean()
        mine, other = (f"{each.mean():,.0f}; {each.max():,.0f}" for each in (ours, theirs))
        yield [
            scenario.__name__,
            mine,
            baseline.__name__,
            other,
            f"{ratio:.2f}",
            verdict(ratio <= limit),
        ]


def samplers(folder: Path) -> Rows:
    games = [read_games(folder, table, 3) for table in TABLES]
    laplace = {"sampler": ulmc.Laplace()}
    for name, settings in {
        "default": {},
        "Laplace()": laplace,
        "explore=1": {"explore": 1},
        "explore=1, Laplace()": laplace | {"explore": 1},
    }.items():
        mistakes = [[count_mistakes(ulmc_player(g, **settings), g) for g in each] for each in games]
        plain = [
            scenarios.many_arms(np.random.default_rng(s)).ours(s, **settings) for s in range(24)
        ]
        yield [name, *np.mean(mistakes, axis=1).round().astype(int), round(np.mean(plain))]


def hillstrom(folder: Path) -> Rows:
    frame = pd.read_csv(folder / "hillstrom.csv.gz")
    spend, arms = frame.pop("spend").to_numpy(), pd.factorize(frame.pop("treatment"))[0]
    features = pd.get_dummies(frame.drop(columns=["visit", "conversion"])).to_numpy(float)
    by_arm = [np.flatnonzero(arms == arm) for arm in range(3)]

    def earned(seed: int, contexts: np.ndarray) -> float:
        """The row that is learned is drawn from those that got the chosen arm."""
        policy, rng, total = (
            ulmc.ThompsonSampling(3, ulmc.Linear(), seed=seed),
            np.random.default_rng(seed),
            0.0,
        )
        for shown, draw in zip(
            rng.integers(len(arms), size=60_000), rng.random(60_000), strict=True
        ):
            arm = policy.select(contexts[shown])
            row = by_arm[arm][int(draw * len(by_arm[arm]))]
            policy.update(arm, spend[row], contexts[row])
            total += means[arm]
        return total / 60_000

    means = [spend[rows].mean() for rows in by_arm]
    rich, plain = (np.mean([earned(s, c) for s in range(16)]) for c in (features, features[:, :0]))
    yield [
        "Spend a visitor: with features; without",
        f"{rich:.2f}; {plain:.2f}",
        verdict(rich >= 0.95 * plain),
    ]

    def names_a_winner(seed: int) -> bool:
        policy, rng = (
            ulmc.ThompsonSampling(3, ulmc.Linear(), seed=seed),
            np.random.default_rng(seed),
        )
        for _ in range(10):
            played = [each.arm for each in policy.decide_many(2000, floor=0.3)]
            policy.update_many(played, rng.choice(spend, 2000))
            if policy.summary()["p_best"].max() >= 0.95:
                return True
        return False

    yield [
        "Winners among three equal arms, at 0.95",
        f"{np.mean(list(map(names_a_winner, range(100)))):.0%}",
        "",
    ]


def others() -> Rows:
    for scenario in (scenarios.revenue, scenarios.bursty_counts):
        share = np.mean([scenarios.covered(scenario, seed) for seed in range(150)])
        yield [f"Means covered, {scenario.__name__}", f"{share:.1%}", verdict(share >= 0.92)]
    for alike in (0.0, 0.8):
        shares = [scenarios.share_of_a_new_arm(seed, alike) for seed in range(10)]
        found = f"{np.mean(shares):.0%}, from {min(shares):.0%} to {max(shares):.0%}"
        yield [
            f"A new arm's share, slopes {alike:.0%} alike",
            found,
            verdict(0.05 <= np.mean(shares) <= 0.5),
        ]
    for effect in (0.0, 0.3):
        ours, means = np.mean(
            [scenarios.held_out_losses(seed, effect) for seed in range(3)], axis=0
        )
        yield [
            f"Log loss of 200 arms, slopes of {effect}; of their means",
            f"{ours:.3f}; {means:.3f}",
            verdict(ours <= means),
        ]


def main() -> None:
    parser = command_line(__doc__, ["regrets", "samplers", "hillstrom", "others"])
    parser.add_argument("data", type=Path, help="the folder of the labelled tables and hillstrom")
    args = parser.parse_args()
    use_one_core()
    logging.getLogger("ulmc").setLevel(logging.ERROR)
    if "regrets" in args.only:
        print_table(
            ["Scenario", "Mean; worst", "Baseline", "Mean; worst", "Ratio", "Met"], regrets()
        )
    if "samplers" in args.only:
        print_table(["Setting", *TABLES, "200 plain arms"], samplers(args.data))
    if "hillstrom" in args.only:
        print_table(["hillstrom", "Result", "Met"], hillstrom(args.data))
    if "others" in args.only:
        print_table(["Measure", "Result", "Met"], others())


if __name__ == "__main__":
    main()
