"""A user's likelihood of the linear predictor, wrapped as a checked loss for the core."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ulmc.models.base import CODE, Spec
from ulmc.models.glm import Regression
from ulmc.models.parametric import call
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput

LikelihoodFunction: TypeAlias = Callable[[Floats, Floats], Any]

# Results are clipped to this, so that their sums stay finite. Far from the mode, an overflow only
# means "very large".
_HUGE = 1e100
_BATCH = 256  # rewards that are checked in one call


def _evaluate(name: str, function: Callable[..., Any], eta: Floats, *y: Floats) -> Floats:
    values = call(name, function, eta.shape, eta.copy(), *y)
    if np.isnan(values).any():
        at = np.isnan(values).argmax()
        reward = f" and y={y[0][at]:g}" if y else ""
        raise ValueError(f"{name} returned NaN at eta={eta[at]:g}{reward}")
    return np.minimum(np.maximum(values, -_HUGE), _HUGE)


@dataclass(frozen=True)
class CustomModel(Regression):
    """Your own likelihood of the linear predictor η, which must be smooth and log-concave in η.

    Each callable takes arrays `(eta, y)` of one length and returns an array of that length: the log
    likelihood of each reward, and its derivatives in η. `second_derivative` defaults to finite
    differences. `mean(eta)` is the mean reward, which must increase with η and defaults to η.
    Priors as for `Logistic`.

    >>> import ulmc
    >>> import numpy as np
    >>> waiting_times = ulmc.CustomModel(
    ...     log_likelihood=lambda eta, y: -eta - y * np.exp(-eta),
    ...     derivative=lambda eta, y: y * np.exp(-eta) - 1,
    ...     mean=np.exp,
    ... )
    >>> policy = ulmc.ThompsonSampling(["queue"], waiting_times)
    >>> policy.update_many(["queue"] * 1000, [1, 5] * 500)
    >>> round(policy.expected_rewards()["queue"], 1)
    3.0
    """

    log_likelihood: LikelihoodFunction = field(metadata=CODE)
    derivative: LikelihoodFunction = field(metadata=CODE)
    second_derivative: LikelihoodFunction | None = field(default=None, metadata=CODE)
    mean: Callable[[Floats], Any] | None = field(default=None, kw_only=True, metadata=CODE)
    _FAMILY = "CustomModel"

    def _spec(self) -> Spec:
        spec = super()._spec()
        for name in ("loss", "slope", "curvature", "mean_rewards", "try_rewards", "level"):
            spec.settings[name] = getattr(self, f"_{name}")
        for name in ("log_likelihood", "derivative", "second_derivative", "mean"):
            spec.common[name] = getattr(self, name)
        return spec

    def _loss(self, eta: Floats, y: Floats) -> Floats:
        return -_evaluate("log_likelihood", self.log_likelihood, eta, y)

    def _slope(self, eta: Floats, y: Floats) -> Floats:
        return -_evaluate("derivative", self.derivative, eta, y)

    def _curvature(self, eta: Floats, y: Floats) -> Floats:
        if self.second_derivative is None:
            step = 1e-5 * (1 + np.abs(eta))
            slopes = self._slope(np.concatenate([eta + step, eta - step]), np.tile(y, 2))
            above, below = slopes.reshape(2, -1)
            values = (above - below) / (2 * step)
            tolerance = 1e-6 * (1 + np.abs(above))
        else:
            values = -_evaluate("second_derivative", self.second_derivative, eta, y)
            tolerance = np.full_like(values, 1e-9)
        if (values < -tolerance).any():
            at = (values + tolerance).argmin()
            raise ValueError(
                f"the likelihood is not log-concave: its second derivative is {-values[at]:g} "
                f"at eta={eta[at]:g} and y={y[at]:g}"
            )
        return np.asarray(np.maximum(values, 0))

    def _mean_rewards(self, eta: Floats) -> Floats:
        return eta if self.mean is None else _evaluate("mean", self.mean, eta)

    def _try_rewards(self, y: Floats) -> None:
        """Refuse a reward that the callables cannot take, before any posterior learns from it."""
        for first in range(0, len(y), _BATCH):
            try:
                self._try(y[first : first + _BATCH])
            except ValueError:
                # Find the row at fault.
                for row in range(first, min(len(y), first + _BATCH)):
                    try:
                        self._try(y[row : row + 1])
                    except ValueError as error:
                        raise BadInput(str(error), row if len(y) > 1 else None) from error
                raise

    def _try(self, y: Floats) -> None:
        eta = np.zeros_like(y)
        if self._loss(eta, y).max() >= _HUGE:
            raise ValueError(f"the reward {y[0]:g} is impossible: its log_likelihood is -inf")
        self._slope(eta, y)
        self._curvature(eta, y)

    def _level(self, y: Floats) -> float:
        """Return the constant η that best explains `y`: the root of the loss's derivative."""

        def total_slope(eta: float) -> float:
            # The second term is a weak prior, for rewards that are all at one end of their range.
            return float(self._slope(np.full_like(y, eta), y).sum() + 0.5 * np.tanh(eta))

        if len(y) == 0:
            return 0.0
        direction = -1.0 if total_slope(0.0) > 0 else 1.0
        # Double the interval until it holds the root, and then bisect.
        near, far = 0.0, direction
        while total_slope(far) * direction < 0 and abs(far) < checks.LARGEST:
            near, far = far, 2 * far
        while abs(far - near) > max(0.01, 1e-9 * abs(far)):
            middle = (near + far) / 2
            near, far = (middle, far) if total_slope(middle) * direction < 0 else (near, middle)
        return (near + far) / 2
