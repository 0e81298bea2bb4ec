"""Effective sample size and R-hat of draws shaped (chains, draws, coefficients).

Both split each chain in two, so that a drifting chain shows, as in Bayesian Data Analysis (Gelman
et al., third edition, sections 11.4 and 11.5).
"""

import numpy as np

from ulmc.support.checks import Floats

FEWEST_DRAWS = 8


def _halves(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the centred half chains, the variance within them, and the overall variance."""
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]]) - draws.mean(axis=(0, 1))
    size = np.abs(halves).max(axis=(0, 1))
    halves /= np.where(size > 0, size, 1)
    means = halves.mean(axis=1, keepdims=True)
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), 1e-30)
    return halves - means, within, within * (length - 1) / length + means.var(axis=0, ddof=1)[0]


def r_hat(draws: Floats) -> Floats:
    _, within, overall = _halves(draws)
    return np.asarray(np.sqrt(overall / within))


def effective_size(draws: Floats) -> Floats:
    halves, within, overall = _halves(draws)
    chains, length, _ = halves.shape
    power = np.mean(np.abs(np.fft.rfft(halves, 2 * length, axis=1)) ** 2, axis=0)
    covariance = np.fft.irfft(power, axis=0)[: length // 2 * 2] / length
    correlation = 1 - (within - covariance) / overall
    correlation[0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling, until noise takes over.
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0), axis=0)
    size = chains * length / np.maximum(2 * pairs.sum(axis=0) - 1, 0.5)
    return np.where(halves.any(axis=(0, 1)), size, 1.0)  # a chain that never moved
