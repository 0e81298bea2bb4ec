"""Independent random streams from one seed."""

from __future__ import annotations

import numpy as np

from ulmc.support import checks


def generator(seed: int | None, purpose: str) -> np.random.Generator:
    """Return a generator that shares no numbers with `default_rng(seed)` or another purpose's.

    People pass one seed to the problem, the policy and the simulation alike.
    """
    sequence = np.random.SeedSequence(checks.seed(seed), spawn_key=tuple(purpose.encode()))
    return np.random.Generator(np.random.SFC64(sequence))
