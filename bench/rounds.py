"""The time of `decide` plus `update`, beside Vowpal Wabbit (SquareCB, -q sa).

Both libraries start from the same dicts, so the times include making features of them. Arrays are
turned into Vowpal Wabbit's text before the clock starts. A label pays 1 for the right arm and 0
otherwise. A noisy reward is a click, with a chance of 0.3 for the right arm and 0.1 otherwise.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from vowpalwabbit import Workspace

import ulmc
from common import Rows, command_line, print_table, use_one_core, verdict
from labelled import ROUNDS, TABLES, read_games

WABBIT = "--cb_explore_adf --squarecb -q sa --quiet"
# The sides take turns of this many rounds, so that a busy moment slows both.
TURN = 500


@dataclass(frozen=True)
class Work:
    """Some contexts, the right arm for each, and how many times faster we aim to be."""

    name: str
    contexts: Sequence[Any]
    labels: Sequence[int]
    aim: float
    costs: dict[int, float] | None = None
    selects: bool = False  # whether to call `select` in place of `decide`

    @property
    def arms(self) -> int:
        return max(self.labels) + 1


@dataclass(frozen=True)
class Run:
    """The rounds of one seed: the contexts, their right arms, and what each arm would pay."""

    contexts: list[Any]
    labels: list[int]
    rewards: list[list[float]]
    seed: int


def run_of(work: Work, noisy: bool, seed: int) -> Run:
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(work.labels))[:ROUNDS]
    labels = np.asarray(work.labels)[order]
    rewards = labels[:, None] == np.arange(work.arms)
    if noisy:
        rewards = rng.random(rewards.shape) < np.where(rewards, 0.3, 0.1)
    contexts = [work.contexts[row] for row in order]
    return Run(contexts, labels.tolist(), rewards.astype(float).tolist(), seed)


def as_text(features: dict[str, Any]) -> str:
    """Return Vowpal Wabbit's form of raw values."""
    parts = []
    for name, value in features.items():
        if isinstance(value, str):
            parts.append(f"{name}={value}")
        elif isinstance(value, list):
            parts += value
        elif isinstance(value, np.ndarray):
            parts += [f"{index}:{x:.6g}" for index, x in enumerate(value.tolist()) if x]
        else:
            parts.append(f"{name}:{value:.6g}")
    return " ".join(parts)


def play_ulmc(work: Work, run: Run) -> Iterator[Any]:
    """Yield once when it is ready, and then the arm of each round."""
    policy = ulmc.ThompsonSampling(work.arms, ulmc.Logistic(), seed=run.seed)
    costs = work.costs
    yield None
    for context, rewards in zip(run.contexts, run.rewards, strict=True):
        if work.selects:
            arm = policy.select(context, costs=costs)
        else:
            arm, _ = policy.decide(context, costs=costs)
        policy.update(arm, rewards[arm], context)
        yield arm


def play_wabbit(work: Work, run: Run) -> Iterator[Any]:
    """It has no place for known costs, so it learns each reward less its cost."""
    workspace = Workspace(WABBIT)
    choices = random.Random(run.seed).choices
    arms = range(work.arms)
    actions = [f"|a arm{arm}" for arm in arms]
    costs = work.costs or dict.fromkeys(arms, 0.0)
    are_dicts = isinstance(run.contexts[0], dict)
    contexts = run.contexts if are_dicts else [as_text({"x": row}) for row in run.contexts]
    yield None
    for context, rewards in zip(contexts, run.rewards, strict=True):
        lines = [f"shared |s {as_text(context) if are_dicts else context}", *actions]
        chances = workspace.predict(lines)
        [arm] = choices(arms, chances)
        lines[arm + 1] = f"0:{costs[arm] - rewards[arm]}:{chances[arm]} {actions[arm]}"
        workspace.learn(lines)
        yield arm


def contest(work: Work, noisy: bool, seeds: int) -> tuple[Any, Any]:
    """Return both sides' mean mistakes, and their microseconds a round."""
    mistakes = np.zeros((seeds, 2))
    seconds = np.zeros((seeds, 2))
    for seed in range(seeds):
        run = run_of(work, noisy, seed)
        players = [play_ulmc(work, run), play_wabbit(work, run)]
        for player in players:
            next(player)
        for first in range(0, len(run.labels), TURN):
            for side, player in enumerate(players):
                start = time.thread_time()
                played = list(islice(player, TURN))
                seconds[seed, side] += time.thread_time() - start
                mistakes[seed, side] += np.not_equal(played, run.labels[first : first + TURN]).sum()
    return mistakes.mean(axis=0), seconds.mean(axis=0) / len(run.labels) * 1e6


def codes(classes: Any) -> list[int]:
    return list(pd.factorize(np.asarray(classes), sort=True)[0].tolist())


def strings(_: Path) -> Iterator[Work]:
    """Three arms. The right one follows from a city, and from whether an age is over 60."""
    rng = np.random.default_rng(0)
    for levels in (2, 40, 900):
        cities = rng.integers(levels, size=ROUNDS).tolist()
        ages = rng.integers(18, 70, size=ROUNDS).tolist()
        pairs = list(zip(cities, ages, strict=True))
        contexts = [{"city": f"city{city}", "age": age} for city, age in pairs]
        labels = [2 if age > 60 else city % 2 for city, age in pairs]
        name = f"{levels} levels and a number"
        yield Work(name, contexts, labels, 5)
        yield Work(f"{name}, with costs", contexts, labels, 5, {0: 0.01, 1: 0.02, 2: 0.03})


def dicts(folder: Path) -> Iterator[Work]:
    for table in ("mushroom", "adult", "covertype"):
        frame = pd.read_csv(folder / f"{table}.csv.gz", keep_default_na=False)
        labels = codes(frame.pop("label"))
        yield Work(f"{table} as dicts", frame.to_dict("records"), labels, 5)


def words(folder: Path) -> Iterator[Work]:
    stories = pd.read_csv(folder / "reuters_r8.csv.gz")
    contexts = [{"words": text.split()} for text in stories["text"]]
    yield Work("Reuters R8 as words", contexts, codes(stories["label"]), 6)


def embeddings(folder: Path) -> Iterator[Work]:
    saved = np.load(folder / "reuters_r8_minilm.npz")
    contexts = [{"story": vector} for vector in saved["X"].astype(float)]
    labels = codes(saved["label"])
    yield Work("Reuters R8 as embeddings", contexts, labels, 10)
    yield Work("Reuters R8 as embeddings, with select", contexts, labels, 8, selects=True)


def arrays(folder: Path) -> Iterator[Work]:
    for table in TABLES:
        [game] = read_games(folder, table, 1, rounds=10**9)
        yield Work(f"{table} as arrays", list(game.contexts), game.labels, 5)


PARTS: dict[str, Callable[[Path], Iterator[Work]]] = {
    part.__name__: part for part in (strings, dicts, words, embeddings, arrays)
}


def rows(folder: Path, parts: list[str], noisy: bool, seeds: int) -> Rows:
    ratios: dict[str, list[float]] = {part: [] for part in PARTS}
    for part in parts:
        for work in PARTS[part](folder):
            mistakes, (ours, theirs) = contest(work, noisy, seeds)
            ratio = theirs / ours
            ratios[part].append(ratio)
            times = f"{ours:.1f}", f"{theirs:.1f}", f"{ratio:.1f}"
            yield [work.name, *(f"{x:,.0f}" for x in mistakes), *times, verdict(ratio >= work.aim)]
    if both := ratios["strings"] + ratios["dicts"]:
        mean = np.exp(np.log(both).mean())
        yield ["strings and dicts, geometric mean", *[""] * 4, f"{mean:.1f}", verdict(mean >= 8)]
    if ratios["arrays"]:
        mean = np.mean(ratios["arrays"])
        yield ["arrays, mean", *[""] * 4, f"{mean:.1f}", verdict(mean >= 10)]


def main() -> None:
    parser = command_line(__doc__, PARTS)
    parser.add_argument("data", type=Path, help="the folder of the labelled tables")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    use_one_core()
    for noisy, title in enumerate(("Labels", "Noisy rewards")):
        header = [title, "Mistakes", "Peer's", "µs", "Peer's", "Times faster", "Aim met"]
        print_table(header, rows(args.data, args.only, bool(noisy), args.seeds))


if __name__ == "__main__":
    main()
