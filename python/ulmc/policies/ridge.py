"""Online ridge regressions, one an arm, for the baseline policies."""

import numpy as np

from ulmc.support import checks
from ulmc.support.checks import Floats


class RidgeArms:
    """Regressions with a flat prior on the intercept, and a penalty scaled to each feature.

    Features and rewards are measured from the first ones seen. A feature has "moved" in a row where
    it differs from its first value. Its penalty is its mean square over those rows: about twice the
    variance of a continuous feature, and 1 for an indicator however rare. An arm takes up the
    latest penalties whenever its number of updates reaches a power of two.
    """

    def __init__(self, arms: int, features: Floats, reward: float) -> None:
        size = len(features) + 1
        checks.fits_in_memory(f"{arms:,} arms of {size - 1:,} features", 16 * arms * size**2)
        self.updates = np.zeros(arms, dtype=int)
        self.total_weight = 0.0
        self.reward_variance = 0.0
        self._reward_mean = 0.0
        self._origin = features.copy()
        self._reward_origin = reward
        self._squares = np.zeros(size)  # each feature's sum of squares
        self._moves = np.zeros(size)  # the number of rows in which each feature moved
        # For each arm: XᵀWX and its penalised inverse, then XᵀWy and the coefficients.
        self._gram, self._inverse = np.zeros((2, arms, size, size))
        self._moments, self._coefficients = np.zeros((2, arms, size))

    def predict(self, features: Floats, radius: float = 0.0) -> Floats:
        """Return each arm's estimate, less the first reward, plus `radius` standard errors.

        The standard errors are those for noise of variance 1.
        """
        row = self._row(features)
        estimates: Floats = self._coefficients.dot(row)
        if radius:
            # Rounding can leave a tiny variance negative.
            estimates += radius * np.sqrt(abs((self._inverse @ row).dot(row)))
        return estimates

    def add(self, arm: int, features: Floats, reward: float, weight: float) -> None:
        """Add an observation to one arm, in O(d²)."""
        row = self._row(features)
        reward = reward - self._reward_origin
        self._pool(row, reward, weight)
        self._gram[arm] += weight * row[:, None] * row
        self._moments[arm] += weight * reward * row
        self.updates[arm] += 1
        inverse = self._inverse[arm]
        if int(self.updates[arm]).bit_count() == 1:  # a power of two
            inverse[:] = self._invert(self._gram[arm])
        else:
            # This is the Sherman-Morrison update.
            gain = inverse.dot(row)
            inverse -= gain[:, None] * (gain / (1 / weight + abs(gain.dot(row))))
        self._coefficients[arm] = inverse.dot(self._moments[arm])

    def _row(self, features: Floats) -> Floats:
        row = np.empty(len(features) + 1)
        row[0] = 1  # the intercept
        row[1:] = features - self._origin
        return row

    def _pool(self, row: Floats, reward: float, weight: float) -> None:
        """Update what all the arms share: the rewards' mean and variance, and the penalties."""
        self.total_weight += weight
        fraction = weight / self.total_weight
        deviation = reward - self._reward_mean
        self._reward_mean += fraction * deviation
        self.reward_variance = (1 - fraction) * (self.reward_variance + fraction * deviation**2)
        squares = row * row
        moved = squares > checks.LARGEST**-2
        # A feature has no scale, and no part in any regression, until it first moves.
        is_first_move = moved > self._moves
        for feature in is_first_move.nonzero()[0]:
            self._inverse[:, feature, feature] = 1 / squares[feature]
        self._squares += squares
        self._moves += moved

    def _invert(self, gram: Floats) -> Floats:
        """Return the inverse of `gram` plus the penalties, with zeros for unmoved features."""
        has_moved = self._moves > 0
        penalty = self._squares / np.maximum(self._moves, 1)
        penalty[0] = 0
        precision = gram + np.diag(penalty)
        scale = has_moved / np.sqrt(np.where(has_moved, precision.diagonal(), 1))
        scales = np.outer(scale, scale)
        # The small shift keeps the matrix invertible despite huge weights and unmoved features.
        inverse: Floats = np.linalg.inv(precision * scales + 1e-12 * np.eye(len(gram))) * scales
        return inverse
