"""The rates that the paper proves, measured."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd

from ulmc.models import GaussianLocation
from ulmc.policies.thompson import ThompsonSampling
from ulmc.reproduction import paper
from ulmc.reproduction.moments import squared_distances
from ulmc.reproduction.panels import Panel, Runner
from ulmc.samplers import ULMC
from ulmc.support.streams import generator

_DIMENSIONS = (10, 30, 100, 300, 1000)
_STEPS = np.unique(np.geomspace(1, 1e7, 800).round())


def rates(runner: Runner) -> list[Panel]:
    """The proved rates

    Each slope is fitted on log-log axes. The radius is the root mean square distance of the paper's
    sampler from the true parameter. W2 is whitened, on Gaussians of curvatures 1/κ to 1; the
    gradients are those that bring it to 0.5 from one sd away at κ = 100, and the claims for them
    are upper bounds. Regret is on arms 0.5 apart; growth like √rounds would have a slope near 4.
    """
    seeds = range(runner.seeds(12))
    by_n = [("d = 10", n, s, _radius(n, 10, s)) for n, s in product((30, 300, 3000, 30000), seeds)]
    by_d = [("n = 300", d, s, _radius(300, d, s)) for d, s in product(_DIMENSIONS, seeds)]
    return [
        _panel("Concentration in n", by_n, "n", "radius", {"d = 10": -0.5}),
        _panel("Concentration in d", by_d, "d", "radius", {"n = 300": 0.5}),
        *_contraction(seeds),
        _gradients(seeds),
        _logarithmic_regret(runner),
    ]


def _frame(rows: Iterable[tuple[str, float, int, float]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["curve", "x", "seed", "value"])


def _panel(
    title: str,
    rows: Iterable[tuple[str, float, int, float]],
    xlabel: str,
    ylabel: str,
    claims: dict[str, float],
) -> Panel:
    return Panel(title, _frame(rows), xlabel, ylabel, "xy", claims)


def _radius(observations: int, dimension: int, seed: int) -> float:
    rng = generator(seed, f"concentration {observations}")
    truth = rng.standard_normal(dimension)
    sampler = ULMC(integrator="exponential", gradient="full", precondition=False)
    policy = ThompsonSampling(
        1, GaussianLocation(), arm_features=np.ones((1, dimension)), sampler=sampler, seed=seed
    )
    policy.update_many([0] * observations, truth + rng.standard_normal((observations, dimension)))
    errors = policy.posterior(0, draws=200).draws - truth
    return float(np.sqrt((errors**2).sum(axis=-1).mean()))


def _contraction(seeds: range) -> list[Panel]:
    step_size, times = 0.25, np.linspace(0, 16, 33)
    distances, speeds = [], []
    for kappa, seed in product((3, 10, 30, 100, 300), seeds):
        # Starting far out keeps the distance above the step's bias throughout.
        start = 1e4 * generator(seed, "contraction").standard_normal(10)
        steps = (times * kappa / step_size).round()
        curvatures = np.geomspace(1 / kappa, 1, 10)
        w2 = np.sqrt(
            10 * squared_distances("exponential", step_size, curvatures, steps, start, seed)
        )
        distances += [(f"κ = {kappa}", *row) for row in zip(times, [seed] * 33, w2, strict=True)]
        speed = -np.polyfit(step_size * steps[16:], np.log(w2[16:]), 1)[0]
        speeds.append(("underdamped", kappa, seed, speed))
    return [
        Panel("Contraction", _frame(distances), "time / κ", "W2", "y"),
        _panel(
            "Rate of contraction",
            speeds,
            "κ",
            "decay of log W2 a unit of time",
            {"underdamped": -1},
        ),
    ]


def _gradients(seeds: range) -> Panel:
    curvatures, tried = np.geomspace(0.01, 1, 10), np.geomspace(0.01, 2, 24)
    theory = {"underdamped": ("exponential", 0.5), "overdamped": ("lmc", 1.0)}
    tuned = {"underdamped": "exponential", "overdamped": "lmc", "ubu": "ubu", "baoab": "baoab"}

    def path(integrator: str, step_size: float, seed: int) -> np.ndarray:
        return squared_distances(integrator, step_size, curvatures, _STEPS, np.ones(10), seed)

    def fewest(path: np.ndarray, dimension: int) -> float:
        return float(_STEPS[dimension * path <= 0.5**2].min(initial=np.inf))

    rows = []
    for seed in seeds:
        for (name, (integrator, power)), d in product(theory.items(), _DIMENSIONS):
            rows.append((name, d, seed, fewest(path(integrator, d**-power, seed), d)))
        for name, integrator in tuned.items():
            best = np.min([path(integrator, step_size, seed) for step_size in tried], axis=0)
            rows += [(f"{name}, tuned", d, seed, fewest(best, d)) for d in _DIMENSIONS]
    claims = {name + how: power for name, (_, power) in theory.items() for how in ("", ", tuned")}
    return _panel("Gradients needed", rows, "d", "gradients", claims)


def _logarithmic_regret(runner: Runner) -> Panel:
    policies = paper.EXACT | {"underdamped": paper.underdamped()}
    values = runner.regret(
        "rates", paper.STANDARD | {"gap": 0.5}, policies, seeds=48, rounds=40_000
    )
    values["x"] = np.log(values["x"])
    return Panel("Logarithmic regret", values, "log(rounds)", claims=dict.fromkeys(policies, 1.0))
