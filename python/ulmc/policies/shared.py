"""Thompson sampling with one posterior for all candidates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ulmc.models import Model
from ulmc.policies import answers, terms
from ulmc.policies.answers import Decision, Question, checked_floor
from ulmc.policies.base import Layout, ThompsonBase
from ulmc.policies.settings import Setting, Settings
from ulmc.policies.summary import summary
from ulmc.posterior.cores import feed
from ulmc.posterior.draws import Posterior
from ulmc.samplers import Sampler
from ulmc.support import checks


class SharedThompsonSampling(ThompsonBase):
    """A bandit policy with one posterior, and one draw a decision.

    Each candidate is a row of features, in an array, a data frame or a list of dicts, and the set
    may change every round. Results refer to candidates by row index. The settings are those of
    `ThompsonSampling`. `values` and `costs` hold a number for each candidate; in a batch, one such
    sequence for all the sets, or one for each.
    """

    _SHARED = True
    temperature = Setting[float | None]()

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
        settings = Settings(temperature, explore, False, half_life, max_history, seed)
        super().__init__(model, sampler, settings)
        if self._spec.vector_rewards:
            raise ValueError(f"SharedThompsonSampling cannot use {self._spec.family}: use Linear")

    def __repr__(self) -> str:
        return f"<SharedThompsonSampling: {self._model}>"

    @property
    def model(self) -> Model:
        return self._model

    def select(
        self,
        candidates: Any,
        *,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
    ) -> int:
        """Return the row to play. Successive calls continue one chain."""
        chosen: int = self._ask(answers.select, None, candidates, eligible, values, costs)
        return chosen

    def decide(
        self,
        candidates: Any,
        *,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
        floor: float | None = None,
    ) -> Decision:
        """Return a choice drawn from `probabilities`, with its probability, for logging."""
        return self._ask(answers.decide, checked_floor(floor), candidates, eligible, values, costs)

    def slate(
        self,
        candidates: Any,
        *,
        k: int,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return `k` different choices, each with its probability given the slots above it."""
        options = checks.count("k", k), checked_floor(floor)
        return self._ask(answers.slate, options, candidates, eligible, values, costs)

    def rank(
        self,
        candidates: Any,
        *,
        k: int | None = None,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
    ) -> list[int]:
        """Return the best `k` rows, or all, best first, by one draw as in `select`."""
        k = None if k is None else checks.count("k", k)
        return self._ask(answers.rank, k, candidates, eligible, values, costs)

    def select_many(
        self,
        candidate_sets: Iterable[Any],
        *,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
    ) -> list[int]:
        """Return what `select` would for each set of candidates in turn."""
        return self._ask_each(answers.select, None, candidate_sets, eligible, values, costs)

    def decide_many(
        self,
        candidate_sets: Iterable[Any],
        *,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return what `decide` would for each set of candidates in turn."""
        return self._ask_each(
            answers.decide, checked_floor(floor), candidate_sets, eligible, values, costs
        )

    def update(self, features: Any, reward: Any, *, weight: float = 1.0) -> None:
        """Learn from the reward of the candidate with these features.

        A weight w counts as w observations with that mean reward.
        """
        if type(weight) is not float:
            weight = checks.positive("weight", weight)
        reward = self._reward(reward)
        with self._lock:
            layout, row = self._row(features, "the features")
            layout.core.update(0, reward, row, weight)
            self._layout = layout

    def update_many(self, features: Any, rewards: Any, *, weights: Any = None) -> None:
        """Learn from a batch, such as a log. If any row is refused, none is learned."""
        with self._lock:
            layout, rows = self._rows(features, "features")
            feed(layout.core, self._spec, np.zeros(len(rows), np.int64), rewards, rows, weights)
            if len(rows):
                self._layout = layout

    def probabilities(
        self,
        candidates: Any,
        *,
        eligible: Iterable[int] | None = None,
        values: Any = None,
        costs: Any = None,
        floor: float | None = None,
    ) -> dict[int, float]:
        """Return how often `decide` picks each eligible row, which is about as often as `select`.

        The share `floor` is spread evenly. For the chance of being the best, see `summary`.
        """
        return self._ask(
            answers.probabilities,
            checked_floor(floor),
            candidates,
            eligible,
            values,
            costs,
            look=True,
        )

    def summary(
        self, candidates: Any, *, control: int | None = None, values: Any = None, costs: Any = None
    ) -> Any:
        """Return a data frame of what the posterior says of each row, whatever the exploration.

        Its columns are observations, mean, low, high, p_best and expected_loss, and with a
        `control` lift, lift_low and lift_high, the difference from that row. Intervals hold 95%.
        """
        return self._ask(summary, control, candidates, None, values, costs, look=True)

    def expected_rewards(self, candidates: Any) -> dict[int, float]:
        """Return each row's mean reward at the centre of the posterior."""
        return self._ask(answers.expected_rewards, None, candidates, None, None, None, look=True)

    def posterior(self, *, draws: int = 1000) -> Posterior:
        """Return draws from a copy of the policy's own chain, at temperature 1."""
        with self._lock:
            return self._posterior(0, draws)

    def _question(
        self, asked: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, Question]:
        layout, features = self._rows(asked, "candidates")
        if (count := len(features)) == 0:
            raise ValueError("there are no candidates")
        worth = (
            None if values is None and costs is None else terms.for_candidates(count, values, costs)
        )
        if eligible is None:
            return layout, (features, None, worth, range(count))
        rows = sorted({checks.count("eligible", row, low=0, high=count - 1) for row in eligible})
        if not rows:
            raise ValueError("eligible is empty: there is no candidate to choose")
        # The core would number a bad row among the eligible ones only.
        features = checks.finite("candidates", features, ndim=2)[rows]
        return layout, (features, None, None if worth is None else worth[:, rows], rows)

    def _questions(
        self, batch: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, list[Question]]:
        before, questions, sets = self._layout, [], list(batch)
        eligible = None if eligible is None else list(eligible)
        each = zip(
            sets,
            terms.for_sets("values", values, len(sets)),
            terms.for_sets("costs", costs, len(sets)),
            strict=True,
        )
        for index, (candidates, *own) in enumerate(each):
            try:
                self._layout, question = self._question(candidates, eligible, *own)
                checks.finite("candidates", question[0], ndim=2)
            except (ValueError, TypeError) as error:
                self._layout = before
                raise type(error)(f"set {index}: {error}") from None
            questions.append(question)
        return self._layout, questions
