"""How far a chain on a Gaussian is from its target, after any number of steps.

There a step is linear, (x, v) -> A (x, v) + noise of covariance Q, so A and Q give the chain's law
at every step without running it. Both are measured on `integrate`.
"""

from typing import Any

import numpy as np

from ulmc.posterior.integration import Quadratic, integrate
from ulmc.support.checks import Floats

_NOISE_DRAWS = 20_000


def squared_distances(
    integrator: str, step_size: float, curvatures: Floats, steps: Floats, start: Floats, seed: int
) -> Floats:
    """Return the whitened W2² per coordinate after each number of `steps`: inf if it diverges.

    The chain starts at rest, `start` sds from the mode. "lmc" is the overdamped step.
    """
    transition, noise = _one_step(integrator, step_size, curvatures, seed)
    rates, basis = np.linalg.eig(transition)
    if abs(rates).max() >= 1:
        return np.full(len(steps), np.inf)
    # In A's eigenbasis the powers of A, and the sum over steps of A Q Aᵀ, have closed forms.
    inverse, position = np.linalg.inv(basis), basis[:, 0]
    powers = rates ** steps[:, None, None]
    mean = start * (position * powers * inverse[..., 0]).sum(axis=-1).real
    growth = (1 - _outer(powers)) / (1 - _outer(rates))
    terms = _outer(position) * (inverse @ noise @ inverse.swapaxes(1, 2)) * growth
    sd = np.sqrt(abs(terms.sum(axis=(-2, -1))) * curvatures)
    distances: Floats = (mean**2 + (sd - 1) ** 2).mean(axis=1)
    return distances


def _one_step(
    integrator: Any, step_size: float, curvatures: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Return A and Q, a pair of matrices for each curvature."""
    if integrator == "lmc":
        transition = (1 - step_size * curvatures)[:, None, None]
        return transition, np.full_like(transition, 2 * step_size)

    def step(x: Floats, v: Floats, temperature: float) -> Floats:
        moved = integrate(
            Quadratic(curvatures),
            x,
            v,
            step_size=step_size,
            temperature=temperature,
            integrator=integrator,
            seed=seed,
        )
        return np.transpose(moved, (2, 0, 1))

    units = np.eye(2)[:, :, None] * np.ones(len(curvatures))
    origin = np.zeros((_NOISE_DRAWS, len(curvatures)))
    kicks = step(origin, origin, 1)
    return step(units[0], units[1], 0), kicks @ kicks.swapaxes(1, 2) / _NOISE_DRAWS


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]
