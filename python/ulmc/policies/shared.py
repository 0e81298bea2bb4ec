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
from ulmc.policies.base import ContextToFeatures, ThompsonBase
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
        settings = Settings(
            temperature=temperature,
            explore=explore,
            half_life=half_life,
            max_history=max_history,
            seed=seed,
            drift=drift,
        )
        super().__init__(model, sampler, settings)
        if self._spec.vector_rewards:
            raise ValueError(f"SharedThompsonSampling cannot use {self._spec.family}: use Linear")
        self.limits = limits

    def __repr__(self) -> str:
        aim = ", minimizing" if self._minimizes else ""
        return f"<SharedThompsonSampling: {self._model}{aim}>"

    @property
    def model(self) -> Model:
        return self._model

    def catalogue(self, candidates: Batch) -> Catalogue:
        """Return the candidates encoded once, to pass in their place. Index it for `update`."""
        catalogue = Catalogue(candidates)
        self._teach(self._encode_catalogue, catalogue)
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
            # Only a half-life that goes by the clock needs the time.
            seconds = 0.0 if time is None and self._duration is None else self._seconds(time)
            has_only_features = context is None and usage is None and slot is None
            if has_only_features and is_array(features, layout.shape):
                # This is the fast path: the core reads the array directly.
                layout.core.update(0, reward, None, features, weight, seconds)
            else:
                options = {"weight": weight, "seconds": seconds, "usage": usage, "slot": slot}
                self._teach(self._learn_one, features, reward, context, options)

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

        The rows count as simultaneous and unordered, unless `half_life` counts updates.
        """
        options = {"weights": weights, "times": times, "usages": usages, "slots": slots}
        self._teach(self._learn_many, features, rewards, contexts, options)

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
            read_only=True,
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
            read_only=True,
        )

    def expected_rewards(
        self, candidates: Batch, *, context: Row | None = None
    ) -> dict[int, float]:
        """Return each row's mean reward at the centre of the posterior."""
        return self._ask(
            answers.expected_rewards, None, (candidates, context), None, None, None, read_only=True
        )

    def posterior(self, *, draws: int = 1000) -> Posterior:
        """Return draws from a copy of the policy's chain, at temperature 1."""
        with self._lock:
            return self._posterior(0, draws)

    def _encode_catalogue(self, catalogue: Catalogue) -> Layout:
        """Cache a catalogue's rows in it, and return the layout to store."""
        own, rows = self._layout.own.read_rows(
            catalogue.items, "candidates", self._capacity, learn=True
        )
        catalogue.encoded = Encoded(own, _generation_of(own), rows)
        return self._layout if self._layout.core is not None else self._layout._replace(own=own)

    def _candidates(self, given: Any) -> tuple[Features, Rows]:
        """Return the candidates' features and encoded rows."""
        own = self._layout.own
        if not isinstance(given, Catalogue):
            return own.read_rows(given, "candidates", self._capacity, learn=False)
        # The cached rows are stale if the encoding has forgotten names since, or if they come from
        # another policy. Even a copy of this one may number the levels differently.
        while True:
            encoded = given.encoded
            if (
                encoded is not None
                and encoded.features == own
                and encoded.generation == _generation_of(own)
            ):
                return encoded.features, encoded.rows
            self._teach(self._encode_catalogue, given)
            own = self._layout.own

    def _context(
        self, own: Features, given: Any, learn: bool, many: bool = False
    ) -> tuple[Layout, Rows | None]:
        """Read one context, or a batch if `many`. Return the layout, and the rows if there are any.

        `own` is the candidates' features. If `learn`, the encoding adds the names that are new.
        """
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

    def _learn_one(
        self, features: Any, reward: Any, context: Any, options: dict[str, Any]
    ) -> Layout:
        own, row = self._layout.own.read_row(features, "the features", self._capacity, learn=True)
        layout, context_row = self._context(own, context, learn=True)
        row = row if context_row is None else after_contexts(context_row, row)
        return self._learn_row(layout, 0, row, reward, **options)

    def _learn_many(
        self, features: Any, rewards: Any, contexts: Any, options: dict[str, Any]
    ) -> Layout:
        own, rows = self._layout.own.read_rows(features, "features", self._capacity, learn=True)
        contexts = [None] * len(rows) if contexts is None else contexts
        layout, context_rows = self._context(own, contexts, learn=True, many=True)
        if context_rows is not None:
            if len(context_rows) != len(rows):
                raise ValueError(f"there are {len(context_rows)} contexts for {len(rows)} rows")
            rows = after_contexts(context_rows, rows)
        return self._learn_rows(layout, np.zeros(len(rows), np.int64), rows, rewards, **options)

    def _question(
        self, asked: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, Question]:
        candidates, context = asked
        own, features = self._candidates(candidates)
        count = len(features)
        if count == 0:
            raise ValueError("there are no candidates")
        layout, context_row = self._context(own, context, learn=False)
        if context_row is not None:
            features = beside_context(context_row, features)
        values_and_costs = terms.for_candidates(count, values, costs, self._minimizes)
        if eligible is None:
            return layout, (features, None, values_and_costs, range(count))
        rows = sorted({checks.count("eligible", row, low=0, high=count - 1) for row in eligible})
        if not rows:
            raise ValueError("eligible is empty: there is no candidate to choose")
        # Check here, since the core's error would count only the eligible rows.
        checks.finite("candidates", dense_part(features), ndim=2)
        if values_and_costs is not None:
            values_and_costs = values_and_costs[:, rows]
        return layout, (features[rows], None, values_and_costs, rows)

    def _questions(
        self, batch: Any, eligible: Any, values: Any, costs: Any
    ) -> tuple[Layout, list[Question]]:
        candidate_sets, given_contexts = batch
        layout_before = self._layout
        questions = []
        sets = list(candidate_sets)
        contexts = _each_row(given_contexts, len(sets))
        eligible = None if eligible is None else list(eligible)
        each = zip(
            zip(sets, contexts, strict=True),
            terms.for_sets("values", values, len(sets)),
            terms.for_sets("costs", costs, len(sets)),
            strict=True,
        )
        try:
            for index, (asked, set_values, set_costs) in enumerate(each):
                try:
                    # The layout is stored for now, so that the first set fixes it for the others.
                    self._layout, question = self._question(asked, eligible, set_values, set_costs)
                    features, _, _, _ = question
                    checks.finite("candidates", dense_part(features), ndim=2)
                except (ValueError, TypeError) as error:
                    raise type(error)(f"set {index}: {error}") from None
                questions.append(question)
            return self._layout, questions
        finally:
            self._layout = layout_before  # The caller stores it once the core has answered.

    @property
    def _context_features(self) -> Features:
        return self._layout.context

    def _adopt(self, columns: Sequence[Column], items: Sequence[Column] = ()) -> None:
        layout = self._layout
        own = self._planned(items) if layout.own.width is None else layout.own
        context = self._planned(columns) if columns else NO_CONTEXT
        self._layout = layout._replace(own=own, context=context)

    def _read_batch(self, contexts: Any, candidates: Any) -> tuple[Layout, Rows, ContextToFeatures]:
        own, offered = self._candidates(candidates)
        given = contexts if self._layout.is_crossed else None
        layout, context_rows = self._context(own, given, learn=False, many=True)
        if context_rows is None:
            return layout, np.empty((len(contexts), 0)), lambda _: offered
        return layout, context_rows, lambda context_row: beside_context(context_row, offered)


def _generation_of(features: Features) -> int:
    return features.encoding.generation if features.encoding else 0


def _is_absent(given: Any, many: bool) -> bool:
    """Return whether a context is None or an empty dict. If `many`, all of a list's must be."""
    each = given if many and type(given) is list else [given]
    return all(context is None or (type(context) is dict and not context) for context in each)


def _each_row(contexts: Any, count: int) -> list[Any]:
    if isinstance(contexts, Mapping):
        raise TypeError("contexts must hold a context for each set of candidates, not be one")
    rows = [None] * count if contexts is None else list(Catalogue(contexts))
    if len(rows) != count:
        raise ValueError(f"there are {len(rows)} contexts for {count} sets of candidates")
    return rows
