"""Strings, words, embeddings and catalogues, beside Vowpal Wabbit (SquareCB, -q sa).

Both libraries start from the same raw values, so the times include making features of them.
"""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from vowpalwabbit import Workspace

import ulmc
from common import Rows, command_line, cpu_seconds, print_table, use_one_core, verdict
from labelled import ROUNDS, count_mistakes, read_games, ulmc_player
from support import shop, twins

SEEDS = 3
WABBIT = "--cb_explore_adf --squarecb -q sa --quiet"


def as_text(features: dict[str, Any]) -> str:
    """Return Vowpal Wabbit's form of raw values."""
    parts = []
    for name, value in features.items():
        if isinstance(value, str):
            parts.append(f"{name}={value}")
        elif isinstance(value, list):
            parts += value
        elif isinstance(value, np.ndarray):
            parts += [f"{index}:{x:.6g}" for index, x in enumerate(value.tolist())]
        else:
            parts.append(f"{name}:{value:.6g}")
    return " ".join(parts)


def play_ulmc(read: Callable[[int], Any], labels: Any, order: Any, seed: int) -> int:
    policy, mistakes = ulmc.ThompsonSampling(max(labels) + 1, ulmc.Logistic(), seed=seed), 0
    for row in order:
        context = read(row)
        arm = policy.decide(context).arm
        policy.update(arm, float(arm == labels[row]), context)
        mistakes += arm != labels[row]
    return mistakes


def play_wabbit(read: Callable[[int], Any], labels: Any, order: Any, seed: int) -> int:
    workspace, choices, mistakes = Workspace(WABBIT), random.Random(seed).choices, 0
    arms = range(max(labels) + 1)
    actions = [f"|a arm{arm}" for arm in arms]
    for row in order:
        lines = [f"shared |s {as_text(read(row))}", *actions]
        chances = workspace.predict(lines)
        [arm] = choices(arms, chances)
        lines[arm + 1] = f"0:{-float(arm == labels[row])}:{chances[arm]} {actions[arm]}"
        workspace.learn(lines)
        mistakes += arm != labels[row]
    return mistakes


def contest(name: str, read: Callable[[int], Any], classes: Any, most: float, share: float) -> Any:
    labels = pd.factorize(np.asarray(classes), sort=True)[0].tolist()
    found = np.zeros((SEEDS, 2, 2))
    for seed in range(SEEDS):
        order = np.random.default_rng(seed).permutation(len(labels))[:ROUNDS].tolist()
        for side, play in enumerate((play_ulmc, play_wabbit)):
            start = time.process_time()
            mistakes = play(read, labels, order, seed)
            found[seed, side] = mistakes, (time.process_time() - start) / len(order) * 1e6
    (ours, theirs), (our_time, their_time) = found[..., 0].mean(0), found[..., 1].min(0)
    return [
        *(name, f"{ours:.0f}", f"{theirs:.0f}", f"{most:.0f}", verdict(ours <= most)),
        *(f"{our_time:.1f}", f"{their_time:.1f}", f"{their_time / our_time:.1f}"),
        verdict(our_time <= share * their_time),
    ]


def labelled(folder: Path) -> Rows:
    stories = pd.read_csv(folder / "reuters_r8.csv.gz")
    texts = stories["text"].tolist()
    yield contest("words", lambda row: {"words": texts[row].split()}, stories["label"], 450, 1 / 5)
    saved = np.load(folder / "reuters_r8_minilm.npz")
    vectors = saved["X"].astype(float)
    yield contest("embeddings", lambda row: {"story": vectors[row]}, saved["label"], 420, 1 / 10)
    for table in ("mushroom", "adult", "covertype"):
        frame = pd.read_csv(folder / f"{table}.csv.gz", keep_default_na=False)
        classes, records = frame.pop("label"), frame.to_dict("records")
        games = read_games(folder, table, SEEDS)
        one_hot = np.mean([count_mistakes(ulmc_player(g, logged=True), g) for g in games])
        yield contest(table, records.__getitem__, classes, 1.1 * one_hot, 1 / 3)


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
    parser = command_line(__doc__, ["labelled", *parts])
    parser.add_argument("data", type=Path, help="the folder of the labelled tables")
    args = parser.parse_args()
    use_one_core()
    if "labelled" in args.only:
        header = [
            "Data",
            "Mistakes",
            "Peer's",
            "Limit",
            "Met",
            "µs",
            "Peer's",
            "Times faster",
            "Met",
        ]
        print_table(header, labelled(args.data))
    rows = (row for name in args.only if name in parts for row in parts[name]())
    print_table(["Work", "Result", "Met"], rows)


if __name__ == "__main__":
    main()
