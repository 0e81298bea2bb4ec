"""Thompson sampling with one posterior for all candidates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ulmc.models import GaussianLocation, Model
from ulmc.policies.base import Decision, Layout, Settings, ThompsonBase
from ulmc.posterior.cores import feed
from ulmc.posterior.draws import Posterior
from ulmc.samplers import Sampler
from ulmc.support import checks
from ulmc.support.checks import Floats


class SharedThompsonSampling(ThompsonBase):
    """A bandit policy with one posterior, and one draw a decision.

    Each candidate is a row of features, in an array, a data frame or a list of dicts, and the set
    may change every round. Results refer to candidates by row index. The settings are those of
    `ThompsonSampling`.
    """

    _SHARED = True

    def __init__(
        self,
        model: Model,
        *,
        sampler: Sampler | None = None,
        temperature: float | None = None,
        explore: float | None = None,
        half_life: float | None = None,
        max_history: int | None = None,
        seed: int | None = None,
    ) -> None:
        if isinstance(model, GaussianLocation):
            raise ValueError("SharedThompsonSampling cannot use GaussianLocation: use Linear")
        settings = Settings(temperature, explore, False, half_life, max_history, seed)
        super().__init__(model, sampler, settings)

    def __repr__(self) -> str:
        return f"<SharedThompsonSampling: {self._model}>"

    def select(self, candidates: Any, *, eligible: Iterable[int] | None = None) -> int:
        """Return the row to play. Successive calls continue one chain."""
        index, rows = self._ask("select", candidates, eligible, keep=True)
        return rows[index]  # type: ignore[no-any-return]

    def decide(self, candidates: Any, *, eligible: Iterable[int] | None = None) -> Decision:
        """Return a row drawn from `probabilities`, with its probability, for logging."""
        (index, probability), rows = self._ask("decide", candidates, eligible, keep=True)
        return Decision(rows[index], probability)

    def rank(
        self, candidates: Any, *, k: int | None = None, eligible: Iterable[int] | None = None
    ) -> list[int]:
        """Return the best `k` rows, or all, best first, by one draw as in `select`."""
        k = None if k is None else checks.count("k", k)
        order, rows = self._ask("rank", candidates, eligible, keep=True)
        return [rows[index] for index in order[:k]]

    def select_many(
        self, candidate_sets: Iterable[Any], *, eligible: Iterable[int] | None = None
    ) -> list[int]:
        """Return what `select` would for each set of candidates in turn."""
        with self._lock:
            return [
                self.select(values, eligible=rows)
                for values, rows in self._checked(candidate_sets, eligible)
            ]

    def decide_many(
        self, candidate_sets: Iterable[Any], *, eligible: Iterable[int] | None = None
    ) -> list[Decision]:
        """Return what `decide` would for each set of candidates in turn."""
        with self._lock:
            return [
                self.decide(values, eligible=rows)
                for values, rows in self._checked(candidate_sets, eligible)
            ]

    def update(self, features: Any, reward: Any, *, weight: float = 1.0) -> None:
        """Learn from the reward of the candidate with these features.

        A weight w counts as w observations with that mean reward.
        """
        if type(weight) is not float:
            weight = checks.positive("weight", weight)
        reward = self._reward(reward)
        with self._lock:
            layout, row = self._row(features, "the features")
            self._require_features(layout).update(0, reward, row, weight)
            self._layout = layout

    def update_many(self, features: Any, rewards: Any, *, weights: Any = None) -> None:
        """Learn from a batch, such as a log. If any row is refused, none is learned."""
        with self._lock:
            layout, rows = self._rows(features, "features")
            core = self._require_features(layout) if len(rows) else None
            feed(core, np.zeros(len(rows), np.int64), rewards, rows, weights, self._model)
            if len(rows):
                self._layout = layout

    def probabilities(
        self, candidates: Any, *, eligible: Iterable[int] | None = None
    ) -> dict[int, float]:
        """Return how often `select` picks each eligible row in the long run; never zero."""
        chances, rows = self._ask("probabilities", candidates, eligible, keep=False)
        return dict(zip(rows, chances.tolist(), strict=True))

    def expected_rewards(self, candidates: Any) -> dict[int, float]:
        """Return each row's mean reward at the centre of the posterior."""
        rewards, _ = self._ask("expected_rewards", candidates, None, keep=False)
        return dict(enumerate(rewards.tolist()))

    def posterior(self, *, draws: int = 1000) -> Posterior:
        """Return draws from a copy of the policy's own chain, at temperature 1."""
        with self._lock:
            return self._posterior(0, draws)

    def _ask(
        self, method: str, candidates: Any, eligible: Iterable[int] | None, *, keep: bool
    ) -> tuple[Any, Any]:
        """Return the core's answer, and the row that each of its positions stands for."""
        with self._lock:
            layout, values, rows = self._candidates(candidates, eligible)
            answer = getattr(layout.core, method)(values if rows is None else values[rows], None)
            if keep:
                self._layout = layout
            return answer, rows or range(len(values))

    def _candidates(
        self, candidates: Any, eligible: Iterable[int] | None
    ) -> tuple[Layout, Floats, list[int] | None]:
        layout, values = self._rows(candidates, "candidates")
        if len(values) == 0:
            raise ValueError("there are no candidates")
        self._require_features(layout)
        if eligible is None:
            return layout, values, None
        rows = {checks.count("eligible", row, low=0, high=len(values) - 1) for row in eligible}
        if not rows:
            raise ValueError("eligible is empty: there is no candidate to choose")
        # The core would number a bad row among the eligible ones only.
        return layout, checks.finite("candidates", values, ndim=2), sorted(rows)

    def _checked(
        self, candidate_sets: Iterable[Any], eligible: Iterable[int] | None
    ) -> list[tuple[Floats, list[int] | None]]:
        """Return the sets as arrays with their eligible rows, or refuse them all."""
        before, sets = self._layout, []
        eligible = None if eligible is None else list(eligible)
        for index, candidates in enumerate(candidate_sets):
            try:
                self._layout, values, rows = self._candidates(candidates, eligible)
                sets.append((checks.finite("candidates", values, ndim=2), rows))
            except (ValueError, TypeError) as error:
                self._layout = before
                raise type(error)(f"set {index}: {error}") from None
        return sets

    @staticmethod
    def _require_features(layout: Layout) -> Any:
        if layout.width == 0:
            raise ValueError("a candidate needs at least one feature")
        return layout.core
