"""Made-up problems with scalar rewards: Bernoulli arms, and generalised linear ones."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ulmc.environments.blocks import Block, BlockBandit, block_rows
from ulmc.support import checks
from ulmc.support.checks import Floats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class BernoulliBandit(BlockBandit):
    """Arm a pays 1 with probability `means[a]`, else 0. `means` is a sequence or a dict.

    >>> import ulmc
    >>> environment = ulmc.BernoulliBandit({"red": 0.1, "blue": 0.9})
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Logistic(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 20)
    True
    """

    def __init__(self, means: ArrayLike | Mapping[Any, float]) -> None:
        values = list(means.values()) if isinstance(means, Mapping) else means
        self._means = checks.finite("means", values, ndim=1).copy()
        if not self._means.size or self._means.min() < 0 or self._means.max() > 1:
            raise ValueError(f"means must be one or more probabilities in [0, 1], not {means!r}")
        self.arms = checks.labels(means if isinstance(means, Mapping) else len(self._means))

    def _blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        shape = block_rows(len(self.arms)), len(self.arms)
        while True:
            yield None, (rng.random(shape) < self._means).astype(float), self._means


class _ContextualBandit(BlockBandit):
    def __init__(
        self,
        coefficients: ArrayLike,
        *,
        intercepts: ArrayLike = 0.0,
        contexts: ArrayLike | None = None,
    ) -> None:
        self._coefficients = checks.finite("coefficients", coefficients, ndim=2).copy()
        self._intercepts = checks.finite("intercepts", intercepts, ndim=(0, 1)).copy()
        count, width = self._coefficients.shape
        if not count or not width:
            raise ValueError(f"coefficients must be (arms, d) and not empty, not {count, width}")
        if self._intercepts.size not in (1, count):
            raise ValueError(f"intercepts has {self._intercepts.size} values for {count} arms")
        self._contexts = None
        if contexts is not None:
            self._contexts = checks.finite("contexts", contexts, ndim=2).copy()
            if not len(self._contexts) or self._contexts.shape[1] != width:
                raise ValueError(
                    f"contexts must be rows of {width} features, not {self._contexts.shape}"
                )
        self.arms = checks.labels(count)

    @abstractmethod
    def _draw(self, rng: np.random.Generator, eta: Floats) -> tuple[Floats, Floats]:
        """Return rewards and their means at the linear predictors `eta`."""

    def _blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        rows = block_rows(max(self._coefficients.shape))
        while True:
            if self._contexts is None:
                contexts = rng.standard_normal((rows, self._coefficients.shape[1]))
            else:
                contexts = rng.choice(self._contexts, rows)
            yield contexts, *self._draw(rng, contexts @ self._coefficients.T + self._intercepts)


class LinearBandit(_ContextualBandit):
    """Arm a pays η = intercepts[a] + ⟨coefficients[a], context⟩ plus Gaussian noise.

    `coefficients` is (arms, d). Each context is standard normal, or a random row of `contexts`.

    >>> import ulmc
    >>> environment = ulmc.LinearBandit([[1.0], [-1.0]])
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Linear(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 50)
    True
    """

    def __init__(
        self,
        coefficients: ArrayLike,
        *,
        intercepts: ArrayLike = 0.0,
        contexts: ArrayLike | None = None,
        noise_sd: float = 1.0,
    ) -> None:
        super().__init__(coefficients, intercepts=intercepts, contexts=contexts)
        self._noise_sd = checks.positive("noise_sd", noise_sd)

    def _draw(self, rng: np.random.Generator, eta: Floats) -> tuple[Floats, Floats]:
        return eta + self._noise_sd * rng.standard_normal(eta.shape), eta


class LogisticBandit(_ContextualBandit):
    """As `LinearBandit`, but an arm pays 1 with probability 1 / (1 + exp(-η)), else 0.

    >>> import ulmc
    >>> environment = ulmc.LogisticBandit([[2.0], [-2.0]])
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Logistic(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 30)
    True
    """

    def _draw(self, rng: np.random.Generator, eta: Floats) -> tuple[Floats, Floats]:
        means = np.exp(-np.logaddexp(0, -eta))
        return (rng.random(eta.shape) < means).astype(float), means


class PoissonBandit(_ContextualBandit):
    """As `LinearBandit`, but an arm pays a Poisson count of mean exp(η).

    >>> import ulmc
    >>> environment = ulmc.PoissonBandit([[0.5], [-0.5]])
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Poisson(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 50)
    True
    """

    def _draw(self, rng: np.random.Generator, eta: Floats) -> tuple[Floats, Floats]:
        if eta.max() > 40:
            raise ValueError(f"the coefficients give a mean count of exp({eta.max():g}): too large")
        means = np.exp(eta)
        return rng.poisson(means).astype(float), means
