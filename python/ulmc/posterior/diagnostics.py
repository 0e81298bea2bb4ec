"""Effective sample size and R-hat of draws shaped (chains, draws, coefficients).

Both split each chain in two, so that a drifting chain shows, as in Bayesian Data Analysis (Gelman
et al., third edition, sections 11.4 and 11.5). R-hat is the rank-normalised, folded one of Vehtari,
Gelman, Simpson, Carpenter and Bürkner (2021).
"""

import numpy as np

from ulmc.support.checks import Floats

FEWEST_DRAWS = 8


def _split(draws: Floats) -> Floats:
    length = draws.shape[1] // 2
    return np.concatenate([draws[:, :length], draws[:, -length:]])


def _variances(halves: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the centred half chains, the variance within them, and the overall variance."""
    length = halves.shape[1]
    halves = halves - halves.mean(axis=(0, 1))
    # Only ratios of variances are used, so each coefficient can be scaled to at most 1.
    largest = np.abs(halves).max(axis=(0, 1))
    halves /= np.where(largest > 0, largest, 1)
    means = halves.mean(axis=1, keepdims=True)
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), 1e-30)
    between = means.var(axis=0, ddof=1)[0]
    overall = within * (length - 1) / length + between
    return halves - means, within, overall


def _normal_scores(count: int) -> Floats:
    """Return Blom's score for each rank that ties can give: 1, 1.5, 2, ..., `count`."""
    from statistics import NormalDist  # here, as it would slow `import ulmc`

    # Φ⁻¹((rank - 3/8) / (count + 1/4)) up to the middle rank. The rest follow by symmetry.
    probabilities = (np.arange(2, count + 2) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, probabilities), float, count)
    return np.concatenate([lower, -lower[-2::-1]])


def _rank_normalise(halves: Floats, scores: Floats) -> Floats:
    """Replace each draw by the score of its rank among its coefficient's. Ties share their mean."""
    normalised = np.empty_like(halves)
    for index in range(halves.shape[2]):
        _, groups, sizes = np.unique(halves[:, :, index], return_inverse=True, return_counts=True)
        last = sizes.cumsum() - 1
        first = last - sizes + 1
        # The scores go in half ranks, so the mean of two ranks is at the sum of their indices.
        normalised[:, :, index] = scores[first + last][groups].reshape(halves.shape[:2])
    return normalised


def r_hat(draws: Floats) -> Floats:
    halves = _split(draws)
    scores = _normal_scores(halves.shape[0] * halves.shape[1])
    # Folding turns a difference in spread into one in location, which is all that R-hat sees.
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    ratios = []
    for values in (halves, folded):
        _, within, overall = _variances(_rank_normalise(values, scores))
        ratios.append(overall / within)
    return np.asarray(np.sqrt(np.max(ratios, axis=0)))


def effective_size(draws: Floats) -> Floats:
    halves, within, overall = _variances(_split(draws))
    chains, length, _ = halves.shape
    # The autocovariance at each lag, by a zero-padded FFT.
    power = np.mean(np.abs(np.fft.rfft(halves, 2 * length, axis=1)) ** 2, axis=0)
    covariance = np.fft.irfft(power, axis=0)[: length // 2 * 2] / length
    correlation = 1 - (within - covariance) / overall
    correlation[0] = 1
    # Geyer's initial monotone sequence: force the sums of pairs of lags to be positive and falling.
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0), axis=0)
    size = chains * length / np.maximum(2 * pairs.sum(axis=0) - 1, 0.5)
    has_moved = halves.any(axis=(0, 1))
    return np.where(has_moved, size, 1.0)
