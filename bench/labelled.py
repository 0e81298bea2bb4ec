"""Labelled tables as bandits: arms are classes, and the reward is 1 for the right one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import ulmc
from common import Floats

TABLES = ("mushroom", "shuttle", "magic", "adult", "pendigits", "covertype")
ROUNDS = 5000


@dataclass(frozen=True)
class Game:
    """The rows of one run, in the order in which they are played."""

    contexts: Floats
    labels: list[int]
    arms: int
    seed: int


# A player converts the rows to its library's format, then returns a function that decides on one
# row, learns the reward and returns it. Only that function is timed.
Round: TypeAlias = Callable[[int], float]
Player: TypeAlias = Callable[[Game], Round]


def standardised(columns: Floats) -> Floats:
    sd = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(sd > 0, sd, 1))


def read_games(
    folder: Path,
    table: str,
    seeds: int,
    units: Callable[[Floats], Floats] = standardised,
    rounds: int = ROUNDS,
) -> list[Game]:
    """Return a game for each seed, with numeric columns in `units` and the others one-hot."""
    frame = pd.read_csv(folder / f"{table}.csv.gz", keep_default_na=False)
    labels, classes = pd.factorize(frame.pop("label"), sort=True)
    numeric = frame.select_dtypes("number")
    one_hot = [pd.get_dummies(frame[name]) for name in frame if name not in numeric]
    contexts = np.hstack([units(numeric.to_numpy(float)), *one_hot])
    orders = [np.random.default_rng(seed).permutation(len(frame))[:rounds] for seed in range(seeds)]
    return [
        Game(contexts[order], labels[order].tolist(), len(classes), seed)
        for seed, order in enumerate(orders)
    ]


def count_mistakes(play: Round, game: Game) -> int:
    return sum(not play(row) for row in range(len(game.labels)))


def ulmc_player(
    game: Game, model: Any = None, payout: float = 1.0, logged: bool = False, **settings: Any
) -> Round:
    """The default policy, with `Logistic()` unless another model is given. If `logged`, it
    calls `decide` instead of `select`.
    """
    policy = ulmc.ThompsonSampling(game.arms, model or ulmc.Logistic(), seed=game.seed, **settings)
    contexts, labels = list(game.contexts), game.labels

    def play(row: int) -> float:
        arm = policy.decide(contexts[row]).arm if logged else policy.select(contexts[row])
        reward = payout if arm == labels[row] else 0.0
        policy.update(arm, reward, contexts[row])
        return reward

    return play
