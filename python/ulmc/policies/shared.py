"""Thompson sampling with one posterior for all candidates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ulmc.features.columns import Column
from ulmc.features.inputs import Features
from ulmc.features.rows import Rows, after_contexts, beside_context, dense_part
from ulmc.models import Model
from ulmc.policies import answers, terms
from ulmc.policies.answers import Decision, Question, checked_floor
from ulmc.policies.base import Offer, ThompsonBase
from ulmc.policies.catalogue import Catalogue, Encoded
from ulmc.policies.layout import NO_CONTEXT, Layout, is_array
from ulmc.policies.settings import Setting, Settings
from ulmc.policies.summary import summary
from ulmc.policies.usages import Usage, Usages
from ulmc.posterior.draws import Posterior
from ulmc.samplers import Sampler
from ulmc.support import checks
from ulmc.support.times import HalfLife, Time
from ulmc.support.types import Batch, Row

if TYPE_CHECKING:
    import pandas as pd


class SharedThompsonSampling(ThompsonBase):
    """A bandit policy with one posterior, and one draw a decision.

    Each candidate is a row of features, in an array, a data frame or a list of dicts, and the set
    may change every round. A `context` describes the user: the policy crosses its features with the
    candidates'. Results refer to candidates by row index. The settings are those of
    `ThompsonSampling`. `values` and `costs` hold a number for each candidate; in a batch, one such
    sequence for all the sets, or one for each.

    >>> import ulmc
    >>> policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    >>> items = [{"genre": "folk"}, {"genre": "jazz"}]
    >>> for _ in range(200):
    ...     row, probability = policy.decide(items, context={"city": "Oslo"})
    ...     policy.update(items[row], row == 1, context={"city": "Oslo"})
    >>> policy.select(items, context={"city": "Oslo"})
    1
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
        drift: bool | None = None,
        half_life: HalfLife | None = None,
        max_history: int | None = None,
        limits: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> None:
        settings = Settings(temperature, explore, False, half_life, max_history, seed, drift=drift)
        super().__init__(model, sampler, settings)
        if self._spec.vector_rewards:
            raise ValueError(f"SharedThompsonSampling cannot use {self._spec.family}: use Linear")
        self.limits = limits

    def __repr__(self) -> str:
        return f"<SharedThompsonSampling: {self._model}{', minimizing' * self._minimizes}>"

    @property
    def model(self) -> Model:
        return self._model

    def catalogue(self, candidates: Batch) -> Catalogue:
        """Return the candidates encoded once, to pass in their place. Index it for `update`."""
        catalogue = Catalogue(candidates)
        self._teach(self._enlist, catalogue)
        return catalogue

    def select(
        self,
        candidates: Batch,
        *,
        context: Row | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> int:
        """Return the row to play. Successive calls continue one chain."""
        chosen: int = self._ask(
            answers.select, None, (candidates, context), eligible, values, costs
        )
        return chosen

    def decide(
        self,
        candidates: Batch,
        *,
        context: Row | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        floor: float | None = None,
    ) -> Decision:
        """Return a choice drawn from `probabilities`, with its probability, for logging."""
        return self._ask(
            answers.decide, checked_floor(floor), (candidates, context), eligible, values, costs
        )

    def slate(
        self,
        candidates: Batch,
        *,
        k: int,
        context: Row | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return `k` different choices, each with its probability given the slots above it."""
        options = checks.count("k", k), checked_floor(floor)
        return self._ask(answers.slate, options, (candidates, context), eligible, values, costs)

    def rank(
        self,
        candidates: Batch,
        *,
        k: int | None = None,
        context: Row | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> list[int]:
        """Return the best `k` rows, or all, best first, by one draw as in `select`."""
        k = None if k is None else checks.count("k", k)
        return self._ask(answers.rank, k, (candidates, context), eligible, values, costs)

    def select_many(
        self,
        candidate_sets: Iterable[Batch],
        *,
        contexts: Batch | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> list[int]:
        """Return what `select` would for each set of candidates in turn."""
        return self._ask_each(
            answers.select, None, (candidate_sets, contexts), eligible, values, costs
        )

    def decide_many(
        self,
        candidate_sets: Iterable[Batch],
        *,
        contexts: Batch | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        floor: float | None = None,
    ) -> list[Decision]:
        """Return what `decide` would for each set of candidates in turn."""
        return self._ask_each(
            answers.decide,
            checked_floor(floor),
            (candidate_sets, contexts),
            eligible,
            values,
            costs,
        )

    def update(
        self,
        features: Row,
        reward: ArrayLike,
        *,
        context: Row | None = None,
        weight: float = 1.0,
        time: Time | None = None,
        usage: Usage = None,
        slot: int | None = None,
    ) -> None:
        """Learn from the reward of the candidate with these features.

        A weight w counts as w observations with that mean reward. `time` is when it happened, now
        by default, for a `half_life` that is a timedelta: a datetime or Unix seconds. `usage` is
        what the decision used of each limit, and `slot` where on a slate it was shown, from 0.
        """
        if type(weight) is not float:
            weight = checks.positive("weight", weight)
        reward = self._reward(reward)
        with self._lock:
            layout = self._layout
            seconds = 0.0 if time is None and self._duration is None else self._seconds(time)
            is_bare = context is None and usage is None and slot is None
            if is_bare and is_array(features, layout.shape):
                layout.core.update(0, reward, None, features, weight, seconds)
            else:
                more = {"weight": weight, "seconds": seconds, "usage": usage, "slot": slot}
                self._teach(self._learn_one, features, reward, context, more)

    def update_many(
        self,
        features: Batch,
        rewards: ArrayLike,
        *,
        contexts: Batch | None = None,
        weights: ArrayLike | None = None,
        times: Iterable[Time] | None = None,
        usages: Usages = None,
        slots: ArrayLike | None = None,
    ) -> None:
        """Learn from a batch, such as a log. If any row is refused, none is learned.

        The rows are one moment and have no order, unless `half_life` counts updates.
        """
        more = {"weights": weights, "times": times, "usages": usages, "slots": slots}
        self._teach(self._learn_many, features, rewards, contexts, more)

    def probabilities(
        self,
        candidates: Batch,
        *,
        context: Row | None = None,
        eligible: Iterable[int] | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        floor: float | None = None,
    ) -> dict[int, float]:
        """Return how often `decide` picks each eligible row, which is about as often as `select`.

        The share `floor` is spread evenly. For the chance of being the best, see `summary`.
        """
        return self._ask(
            answers.probabilities,
            checked_floor(floor),
            (candidates, context),
            eligible,
            values,
            costs,
            look=True,
        )

    def summary(
        self,
        candidates: Batch,
        *,
        context: Row | None = None,
        control: int | None = None,
        values: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> "pd.DataFrame":
        """Return a data frame of what the posterior says of each row, whatever the exploration.

        Its columns are observations, mean, low, high, p_best and expected_loss, and with a
        `control` lift, lift_low and lift_high, the difference from that row. Intervals hold 95%.
        """
        return self._ask(
            summary,
            (control, self._minimizes),
            (candidates, context),
            None,
            values,
            costs,
            look=True,
        )

    def expected_rewards(
        self, candidates: Batch, *, context: Row | None = None
    ) -> dict[int, float]:
        """Return each row's mean reward at the centre of the posterior."""
        return self._ask(
            answers.expected_rewards, None, (candidates, context), None, None, None, look=True
        )

    def posterior(self, *, draws: int = 1000) -> Posterior:
        """Return draws from a copy of the policy's own chain, at temperature 1."""
        with self._lock:
            return self._posterior(0, draws)

    def _enlist(self, catalogue: Catalogue) -> Layout:
        own, rows = self._layout.own.read_rows(catalogue.items, "candidates", self._capacity, True)
        catalogue.encoded = Encoded(own, _generation(own), rows)
        return self._layout if self._layout.core is not None else self._layout._replace(own=own)

    def _candidates(self, given: Any) -> tuple[Features, Rows]:
        own = self._layout.own
        if not isinstance(given, Catalogue):
            return own.read_rows(given, "candidates", self._capacity, False)
        # Another policy, such as a copy, numbers the levels in its own way.
        while (encoded := given.encoded) is None or encoded[:2] != (own, _generation(own)):
            self._teach(self._enlist, given)
            own = self._layout.own
        return encoded.features, encoded.rows

    def _context(
        self, own: Features, given: Any, learn: bool, many: bool = False
    ) -> tuple[Layout, Rows | None]:
        layout = self._layout
        if _is_absent(given, many):
            if not layout.is_crossed:
                return self._layout_for(own), None
            if layout.context.named is None:
                raise ValueError("this policy has learned with a context, but none was given")
            if many:
                given = [{}] * len(given)
        if not self._spec.takes_sparse:
            raise ValueError(
                f"this {self._spec.family} model cannot cross a context with its candidates: that "
                "needs Logistic, Poisson, Linear or Revenue, with scalar priors"
            )
        read = layout.context.read_rows if many else layout.context.read_row
        context, rows = read(given, "contexts" if many else "the context", self._capacity, learn)
        return self._layout_for(own, context), rows

    def _learn_one(self, features: Any, reward: Any, context: Any, more: dict[str, Any]) -> Layout:
        own, row = self._layout.own.read_row(features, "the features", self._capacity, True)
        layout, user = self._context(own, context, True)
        row = row if user is None else after_contexts(user, row)
        return self._learn_row(layout, 0, row, reward, **more)

    def _learn_many(
        self, features: Any, rewards: Any, contexts: Any, more: dict[str, Any]
    ) -> Layout:
        own, rows = self._layout.own.read_rows(features, "features", self._capacity, True)
        contexts = [None] * len(rows) if contexts is None else contexts
        layout, users = self._context(own, contexts, True, many=True)
        if users is not None:
            if len(users) != len(rows):
                raise ValueError(f"there are {len(users)} contexts for {len(rows)} rows")
            rows = after_contexts(users, rows)
        return self._learn_rows(layout, np.zeros(len(rows), np.int64), rows, rewards, **more)

    def _question(
        self, asked: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, Question]:
        own, features = self._candidates(asked[0])
        if (count := len(features)) == 0:
            raise ValueError("there are no candidates")
        layout, user = self._context(own, asked[1], False)
        if user is not None:
            features = beside_context(user, features)
        worth = terms.for_candidates(count, values, costs, self._minimizes)
        if eligible is None:
            return layout, (features, None, worth, range(count))
        rows = sorted({checks.count("eligible", row, low=0, high=count - 1) for row in eligible})
        if not rows:
            raise ValueError("eligible is empty: there is no candidate to choose")
        # The core would number a bad row among the eligible ones only.
        checks.finite("candidates", dense_part(features), ndim=2)
        return layout, (features[rows], None, None if worth is None else worth[:, rows], rows)

    def _questions(
        self, batch: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, list[Question]]:
        before, questions, sets = self._layout, [], list(batch[0])
        contexts = _each_row(batch[1], len(sets))
        eligible = None if eligible is None else list(eligible)
        each = zip(
            zip(sets, contexts, strict=True),
            terms.for_sets("values", values, len(sets)),
            terms.for_sets("costs", costs, len(sets)),
            strict=True,
        )
        for index, (candidates, *own) in enumerate(each):
            try:
                self._layout, question = self._question(candidates, eligible, *own)
                checks.finite("candidates", dense_part(question[0]), ndim=2)
            except (ValueError, TypeError) as error:
                self._layout = before
                raise type(error)(f"set {index}: {error}") from None
            questions.append(question)
        return self._layout, questions

    @property
    def _context_features(self) -> Features:
        return self._layout.context

    def _adopt(self, columns: Sequence[Column], items: Sequence[Column] = ()) -> None:
        layout = self._layout
        own = self._planned(items) if layout.own.width is None else layout.own
        context = self._planned(columns) if columns else NO_CONTEXT
        self._layout = layout._replace(own=own, context=context)

    def _read_batch(self, contexts: Any, candidates: Any) -> tuple[Layout, Rows, Offer]:
        own, offered = self._candidates(candidates)
        given = contexts if self._layout.is_crossed else None
        layout, users = self._context(own, given, False, many=True)
        if users is None:
            return layout, np.empty((len(contexts), 0)), lambda _: offered
        return layout, users, lambda user: beside_context(user, offered)


def _generation(features: Features) -> int:
    return features.encoding.generation if features.encoding else 0


def _is_absent(given: Any, many: bool) -> bool:
    """Return whether there is no context, or in a batch none at all."""
    each = given if many and type(given) is list else [given]
    return all(context is None or (type(context) is dict and not context) for context in each)


def _each_row(contexts: Any, count: int) -> list[Any]:
    if isinstance(contexts, Mapping):
        raise TypeError("contexts must hold a context for each set of candidates, not be one")
    rows = [None] * count if contexts is None else list(Catalogue(contexts))
    if len(rows) != count:
        raise ValueError(f"there are {len(rows)} contexts for {count} sets of candidates")
    return rows
