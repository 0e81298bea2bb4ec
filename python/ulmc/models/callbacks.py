"""A user's likelihood as the compiled core calls it: a loss to minimise, with checked results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ulmc.support import checks
from ulmc.support.checks import Floats

LikelihoodFunction: TypeAlias = Callable[[Floats, Floats], Any]

# An overflow far from the mode means "very large", and sums of these stay finite.
_HUGE = 1e100
_BATCH = 256


def _call(name: str, function: Callable[..., Any], eta: Floats, *y: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = checks.floats(f"the result of {name}", function(eta.copy(), *y))
    if values.shape != eta.shape:
        raise ValueError(f"{name} must return shape {eta.shape}, like eta, not {values.shape}")
    if np.isnan(values).any():
        at = np.isnan(values).argmax()
        reward = f" and y={y[0][at]:g}" if y else ""
        raise ValueError(f"{name} returned NaN at eta={eta[at]:g}{reward}")
    return np.minimum(np.maximum(values, -_HUGE), _HUGE)


@dataclass(frozen=True)
class CallbackLikelihood:
    log_likelihood: LikelihoodFunction
    derivative: LikelihoodFunction
    second_derivative: LikelihoodFunction | None
    mean: Callable[[Floats], Any] | None

    def loss(self, eta: Floats, y: Floats) -> Floats:
        return -_call("log_likelihood", self.log_likelihood, eta, y)

    def slope(self, eta: Floats, y: Floats) -> Floats:
        return -_call("derivative", self.derivative, eta, y)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        if self.second_derivative is None:
            step = 1e-5 * (1 + np.abs(eta))
            slopes = self.slope(np.concatenate([eta + step, eta - step]), np.tile(y, 2))
            above, below = slopes.reshape(2, -1)
            values, rounding = (above - below) / (2 * step), 1e-6 * (1 + np.abs(above))
        else:
            values = -_call("second_derivative", self.second_derivative, eta, y)
            rounding = np.full_like(values, 1e-9)
        if (values < -rounding).any():
            at = (values + rounding).argmin()
            raise ValueError(
                f"the likelihood is not log-concave: its second derivative is {-values[at]:g} "
                f"at eta={eta[at]:g} and y={y[at]:g}"
            )
        return np.asarray(np.maximum(values, 0))

    def mean_reward(self, eta: float) -> float:
        return eta if self.mean is None else float(_call("mean", self.mean, np.array([eta]))[0])

    def try_rewards(self, y: Floats) -> None:
        """Refuse a reward that the callables cannot take, before any posterior meets it."""
        for first in range(0, len(y), _BATCH):
            try:
                self._try(y[first : first + _BATCH])
            except ValueError:
                for row in range(first, min(len(y), first + _BATCH)):
                    try:
                        self._try(y[row : row + 1])
                    except ValueError as error:
                        error.args = (f"row {row}: " * (len(y) > 1) + str(error),)
                        raise error from None
                raise

    def _try(self, y: Floats) -> None:
        eta = np.zeros_like(y)
        if self.loss(eta, y).max() >= _HUGE:
            raise ValueError(f"the reward {y[0]:g} is impossible: its log_likelihood is -inf")
        self.slope(eta, y)
        self.curvature(eta, y)

    def level(self, y: Floats) -> float:
        """Return the η that best explains all of `y`, by bisection."""

        def pull(eta: float) -> float:
            # The second term is a weak prior, for rewards that are all at one end of their range.
            return float(self.slope(np.full_like(y, eta), y).sum() + 0.5 * np.tanh(eta))

        if len(y) == 0:
            return 0.0
        side = -1.0 if pull(0.0) > 0 else 1.0
        near, far = 0.0, side
        while pull(far) * side < 0 and abs(far) < checks.LARGEST:
            near, far = far, 2 * far
        while abs(far - near) > max(0.01, 1e-9 * abs(far)):
            middle = (near + far) / 2
            near, far = (middle, far) if pull(middle) * side < 0 else (near, middle)
        return (near + far) / 2
