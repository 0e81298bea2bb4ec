"""The paper's policy in NumPy, vectorised over the arms: a peer for the compiled loop."""

import numpy as np
from numpy.typing import NDArray

from common import Floats
from problems import BATCH, STEP_SIZE, STEPS

FRICTION = 2.0


def _subsets(rng: np.random.Generator, sizes: NDArray[np.int64], k: int) -> NDArray[np.int64]:
    """Draw k indices without replacement below each of `sizes`, by Floyd's algorithm."""
    tops = sizes[..., None] - k + np.arange(k)
    chosen = (rng.random(tops.shape) * (tops + 1)).astype(np.int64)
    for j in range(1, k):
        taken = (chosen[..., :j] == chosen[..., j, None]).any(axis=-1)
        chosen[..., j] = np.where(taken, tops[..., j], chosen[..., j])
    return chosen


def regret(parameters: Floats, features: Floats, rounds: int) -> float:
    """Play the Gaussian location bandit, with unit noise and prior, and return the regret."""
    rng = np.random.default_rng(0)
    arms, d = parameters.shape
    means = (parameters * features).sum(axis=1)
    decay = np.exp(-FRICTION * STEP_SIZE)
    drift = (1 - decay) / FRICTION
    push = (STEP_SIZE - drift) / FRICTION
    sd_v = np.sqrt(1 - decay**2)
    shared = (1 - decay) ** 2 / FRICTION / sd_v
    own = np.sqrt((2 * FRICTION * STEP_SIZE - 3 + 4 * decay - decay**2) / FRICTION**2 - shared**2)

    x, v = rng.standard_normal((2, arms, d))  # v is stored divided by √u
    history = np.zeros((arms, rounds + BATCH, d))
    counts = np.zeros(arms, np.int64)
    for _ in range(rounds):
        # An arm with fewer rows than a batch is padded with rows of zeros.
        rows = _subsets(rng, np.tile(np.maximum(counts, BATCH), (STEPS, 1)), BATCH)
        sums = history[np.arange(arms)[:, None], rows].sum(axis=2)
        sums *= np.maximum(counts / BATCH, 1)[:, None]
        curvature = counts[:, None] + 1.0
        root_u = curvature**-0.5
        for total, (z_v, z_x) in zip(sums, rng.standard_normal((STEPS, 2, arms, d)), strict=True):
            force = root_u * (curvature * x - total)
            x += root_u * (drift * v - push * force + shared * z_v + own * z_x)
            v = decay * v - drift * force + sd_v * z_v
        arm = np.argmax((x * features).sum(axis=1))
        history[arm, counts[arm]] = parameters[arm] + rng.standard_normal(d)
        counts[arm] += 1
    return float(counts @ (means.max() - means))
