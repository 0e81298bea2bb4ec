"""What momentum gains on a posterior that is much steeper in some directions than in others."""

from math import ceil
from typing import Literal

import numpy as np
import pandas as pd

from ulmc.models import Linear
from ulmc.models.base import spec_of
from ulmc.posterior.cores import feed, make_core
from ulmc.posterior.diagnostics import effective_size
from ulmc.reproduction.panels import Panel, Runner
from ulmc.samplers import LMC, ULMC, sampler_settings

_CONDITION_NUMBERS = (10, 100, 1000, 10_000)
_TRIED_FRICTIONS = (0.25, 0.5, 1, 2, 4)  # each over √κ
_DIMENSION = 5


def conditioning(runner: Runner) -> list[Panel]:
    """Momentum and the condition number

    The posterior is a Gaussian in five dimensions, with curvatures from 1 to κ. No sampler has a
    preconditioner, and each takes the library's own step. The underdamped ones use ubu. A value
    is the effective draws of the worst coefficient, or of its square, for 1,000 gradients.
    "Tuned" is the best of five frictions, chosen on the same seeds.
    """
    draws = max(runner.rounds(2000), 100)
    rows = []
    for kappa in _CONDITION_NUMBERS:
        # The steps between draws only have to keep the draws few.
        slow, quick = ceil(kappa / 2 * runner.rounds(2000) / draws), ceil(kappa**0.5)
        samplers: dict[str, list[ULMC | LMC]] = {
            "overdamped": [LMC(precondition=False, steps=slow)],
            "friction 2": [underdamped(2, slow)],
            'friction "auto"': [underdamped("auto", quick)],
            "friction tuned": [underdamped(each / kappa**0.5, quick) for each in _TRIED_FRICTIONS],
        }
        seeds = range(runner.seeds(4))
        for name, tried in samplers.items():
            found = [[efficiency(each, kappa, draws, seed) for seed in seeds] for each in tried]
            best = max(found, key=sum)
            rows += [(name, kappa, seed, 1000 * best[seed]) for seed in seeds]
    values = pd.DataFrame(rows, columns=["curve", "x", "seed", "value"])
    claims = {"overdamped": -1, "friction 2": -1, 'friction "auto"': -0.5, "friction tuned": -0.5}
    return [Panel("Momentum", values, "κ", "effective draws in 1,000 gradients", "xy", claims)]


def underdamped(friction: float | Literal["auto"], steps: int) -> ULMC:
    return ULMC(integrator="ubu", precondition=False, friction=friction, steps=steps)


def efficiency(sampler: ULMC | LMC, kappa: float, draws: int, seed: int) -> float:
    """Return the effective draws a gradient, of the worst coefficient or of its square."""
    spec = spec_of(Linear(prior_sd=1e3, noise_sd=1, intercept=False))
    features = np.diag(np.geomspace(1, kappa, _DIMENSION) ** 0.5)
    core = make_core([(spec, 1)], _DIMENSION, 0, sampler_settings(sampler) | {"is_policy": False})
    feed(core, spec, np.zeros(_DIMENSION, np.int64), np.zeros(_DIMENSION), features, None)
    chain = core.chain(0, seed, None).draw(draws, 1, None).reshape(1, draws, _DIMENSION)
    least = min(effective_size(chain).min(), effective_size(chain**2).min())
    return float(least / (draws * (sampler.steps or 1)))
