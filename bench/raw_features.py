"""Wide rows, many levels and catalogues. rounds.py times the usual rounds from raw values."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from vowpalwabbit import Workspace

import ulmc
from common import Rows, command_line, cpu_seconds, print_table, use_one_core, verdict
from labelled import ROUNDS
from rounds import WABBIT, as_text
from support import shop, twins

SEEDS = 3


def wide() -> Rows:
    rng, slowest = np.random.default_rng(0), 0.0
    policy = ulmc.ThompsonSampling(6, ulmc.Logistic(), seed=0)
    for context in rng.normal(size=(ROUNDS, 1536)):
        start = time.process_time()
        arm = policy.decide(context).arm
        middle = time.process_time()
        policy.update(arm, arm == context[:6].argmax(), context)
        slowest = max(slowest, middle - start, time.process_time() - middle)
    yield ["slowest call, 1,536 columns", f"{slowest * 1e3:.1f} ms", verdict(slowest < 0.02)]


def fitting() -> Rows:
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(100, size=(30_000, 10))).add_prefix("c").map("level {}".format)
    log = log.assign(arm=rng.integers(5, size=len(log)), reward=rng.random(len(log)) < 0.1)
    seconds = cpu_seconds(lambda: ulmc.fit(log, arm="arm", reward="reward"))
    yield ["fit, 30,000 rows, ten columns of 100 levels", f"{seconds:.2f} s", verdict(seconds < 3)]


def width() -> Rows:
    def play(rows: list[Any]) -> None:
        policy = ulmc.ThompsonSampling(5, ulmc.Logistic(), seed=0)
        for row in rows:
            arm = policy.decide(row).arm
            policy.update(arm, arm == row.indices[0] % 5, row)

    def seconds(features: int) -> float:
        rng = np.random.default_rng(0)
        columns = (np.sort(rng.choice(features, 30, replace=False)) for _ in range(ROUNDS))
        rows = [sparse.csr_array((np.ones(30), at, [0, 30]), (1, features)) for at in columns]
        return cpu_seconds(partial(play, rows), repeats=3)

    ratio = seconds(10**6) / seconds(10**3)
    yield [
        "30 of a million features, against 30 of 1,000",
        f"{ratio:.2f} times",
        verdict(ratio < 2),
    ]


def top_three() -> Rows:
    rounds, rng = 300, np.random.default_rng(0)
    items, users = [shop.item(rng, i) for i in range(1000)], [shop.user(rng) for _ in range(rounds)]
    policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    catalogue, workspace = policy.catalogue(items), Workspace(WABBIT)
    actions = [f"|a {as_text(item)}" for item in items]

    def ours() -> None:
        for user in users:
            for row, _ in policy.slate(catalogue, context=user, k=3):
                clicked = rng.random() < shop.chance(user, items[row])
                policy.update(catalogue[row], clicked, context=user)

    def theirs() -> None:
        for user in users:
            shared = f"shared |s {as_text(user)}"
            chances = np.array(workspace.predict([shared, *actions]))
            for row in rng.choice(len(items), 3, replace=False, p=chances / chances.sum()):
                cost = -float(rng.random() < shop.chance(user, items[row]))
                workspace.learn([shared, f"0:{cost}:{chances[row]} {actions[row]}"])

    mine, other = (cpu_seconds(work, repeats=3) / rounds * 1e3 for work in (ours, theirs))
    found = f"{mine:.2f} ms; Vowpal Wabbit {other:.2f} ms"
    yield ["top 3 of 1,000 items, and 3 updates", found, verdict(3 * mine <= other)]


def catalogue() -> Rows:
    shares = [
        shop.share_of_best(ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=seed), 20_000, seed)
        for seed in range(SEEDS)
    ]
    found = f"{np.mean(shares):.1%}, and {min(shares):.1%} at worst"
    yield ["share of the best, changing catalogue", found, verdict(min(shares) >= 0.9)]


def draws() -> Rows:
    for family in twins.MODELS:
        mean, sd = twins.errors(family, draws=5000)
        yield [f"sparse against dense draws, {family}", f"{mean:.2f} sd, {sd:.0%}", ""]


def main() -> None:
    parts = {part.__name__: part for part in (wide, fitting, width, top_three, catalogue, draws)}
    args = command_line(__doc__, parts).parse_args()
    use_one_core()
    rows = (row for name in args.only for row in parts[name]())
    print_table(["Work", "Result", "Met"], rows)


if __name__ == "__main__":
    main()
