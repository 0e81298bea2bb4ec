"""Online ridge regressions, one an arm, for the baseline policies."""

import numpy as np

from ulmc.support import checks
from ulmc.support.checks import Floats


class RidgeArms:
    """Regressions with a flat prior on the intercept, and a penalty that follows each feature.

    Features and rewards are measured from the first ones seen. A feature's penalty is its mean
    square over the rows in which it moved: about twice the variance of a continuous one, and 1 for
    an indicator however rare. An arm takes up the latest penalties whenever its updates double.
    """

    def __init__(self, arms: int, features: Floats, reward: float) -> None:
        size = len(features) + 1
        checks.fits_in_memory(f"{arms:,} arms of {size - 1:,} features", 16 * arms * size**2)
        self.updates = np.zeros(arms, dtype=int)
        self.total_weight = 0.0
        self.reward_variance = 0.0
        self._reward_mean = 0.0
        self._origin, self._reward_origin = features.copy(), reward
        self._squares, self._moves = np.zeros(size), np.zeros(size)
        self._gram, self._inverse = np.zeros((2, arms, size, size))
        self._moments, self._coefficients = np.zeros((2, arms, size))

    def predict(self, features: Floats, radius: float = 0.0) -> Floats:
        """Return each arm's estimate, less the first reward, plus `radius` unit standard errors."""
        row = self._row(features)
        estimates: Floats = self._coefficients.dot(row)
        if radius:
            # Rounding can leave a tiny variance negative.
            estimates += radius * np.sqrt(abs((self._inverse @ row).dot(row)))
        return estimates

    def add(self, arm: int, features: Floats, reward: float, weight: float) -> None:
        """Add an observation to one arm, in O(d²)."""
        row, reward = self._row(features), reward - self._reward_origin
        self._pool(row, reward, weight)
        self._gram[arm] += weight * row[:, None] * row
        self._moments[arm] += weight * reward * row
        self.updates[arm] += 1
        inverse = self._inverse[arm]
        if int(self.updates[arm]).bit_count() == 1:
            inverse[:] = self._invert(self._gram[arm])
        else:
            gain = inverse.dot(row)
            inverse -= gain[:, None] * (gain / (1 / weight + abs(gain.dot(row))))
        self._coefficients[arm] = inverse.dot(self._moments[arm])

    def _row(self, features: Floats) -> Floats:
        row = np.empty(len(features) + 1)
        row[0], row[1:] = 1, features - self._origin
        return row

    def _pool(self, row: Floats, reward: float, weight: float) -> None:
        self.total_weight += weight
        share, surprise = weight / self.total_weight, reward - self._reward_mean
        self._reward_mean += share * surprise
        self.reward_variance = (1 - share) * (self.reward_variance + share * surprise**2)
        squares = row * row
        moved = squares > checks.LARGEST**-2
        # A feature has no scale, and no part in any regression, until it first moves.
        for feature in (moved > self._moves).nonzero()[0]:
            self._inverse[:, feature, feature] = 1 / squares[feature]
        self._squares += squares
        self._moves += moved

    def _invert(self, gram: Floats) -> Floats:
        live = self._moves > 0
        penalty = self._squares / np.maximum(self._moves, 1)
        penalty[0] = 0
        precision = gram + np.diag(penalty)
        scale = live / np.sqrt(np.where(live, precision.diagonal(), 1))
        scales = np.outer(scale, scale)
        # The small shift keeps the matrix regular under huge weights and features that never moved.
        inverse: Floats = np.linalg.inv(precision * scales + 1e-12 * np.eye(len(gram))) * scales
        return inverse
