"""The paper's environment."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ulmc.environments.blocks import block_rows
from ulmc.environments.protocol import Outcome, Round
from ulmc.support import checks
from ulmc.support.checks import Floats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class GaussianBandit:
    """Arm a shows a vector y ~ N(parameters[a], diag(noise_sd²)) and pays ⟨arm_features[a], y⟩.

    `parameters` and `arm_features` are both (arms, d); `noise_sd` is a number, or d of them.

    >>> import ulmc
    >>> environment = ulmc.GaussianBandit([[0, 0], [1, 1]], arm_features=[[1, 1], [1, 1]])
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Linear(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 50)
    True
    """

    def __init__(
        self, parameters: ArrayLike, arm_features: ArrayLike, *, noise_sd: ArrayLike = 1.0
    ) -> None:
        self._parameters = checks.finite("parameters", parameters, ndim=2).copy()
        self._features = checks.finite("arm_features", arm_features, ndim=2).copy()
        self._noise_sd = checks.finite("noise_sd", noise_sd, ndim=(0, 1)).copy()
        shape = self._parameters.shape
        if self._features.shape != shape or 0 in shape:
            raise ValueError(
                "parameters and arm_features must have one shape, (arms, d), and not be empty, "
                f"but have shapes {shape} and {self._features.shape}"
            )
        if self._noise_sd.size not in (1, shape[1]) or self._noise_sd.min() <= 0:
            raise ValueError(f"noise_sd must be one positive number or {shape[1]} of them")
        self.arms = checks.labels(shape[0])

    def rounds(self, rng: np.random.Generator) -> Iterator[Round]:
        """Yield rounds without end; see `Environment`."""
        means = (self._parameters * self._features).sum(axis=1)
        gaps = (means.max() - means).tolist()
        arms = list(zip(self._parameters, self._features, gaps, strict=True))

        def pull(noise: Floats, arm: int) -> Outcome:
            parameter, features, gap = arms[arm]
            observation = parameter + noise
            return observation, features.dot(observation), gap

        # Only one arm is seen in a round, so one noise vector serves them all.
        width = self._parameters.shape[1]
        while True:
            for noise in rng.standard_normal((block_rows(width), width)) * self._noise_sd:
                yield None, partial(pull, noise)
