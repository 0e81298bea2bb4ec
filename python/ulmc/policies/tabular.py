"""A policy as the code that reads logs needs it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ulmc.features.columns import Column
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.rows import Rows, beside_context
from ulmc.policies.answers import FLOOR
from ulmc.policies.layout import NO_CONTEXT
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support.checks import Floats

Policy: TypeAlias = ThompsonSampling | SharedThompsonSampling


def array_length(features: Features) -> int | None:
    """Return how many numbers make a row that has no names, or None if rows have names."""
    if features.encoding is None:
        return features.width or 0
    return features.encoding.readers[0].column.length if features.encoding.is_unnamed else None


class Answers(NamedTuple):
    """A policy's answers for a batch of contexts, with a row for each and a column for each arm."""

    lock: Any
    core: Any
    contexts: Rows
    question: Callable[[Rows], Rows]  # what the core takes for one context

    def probabilities(self, floor: float = FLOOR) -> Floats:
        return self._matrix(lambda row: self.core.probabilities(row, None, None, floor))

    def expected_rewards(self) -> Floats:
        return self._matrix(lambda row: self.core.expected_rewards(row, None, None))

    def _matrix(self, ask: Callable[[Rows], Floats]) -> Floats:
        rows = [self.contexts[index] for index in range(len(self.contexts))]
        distinct = {row.tobytes(): row for row in rows}  # logs repeat their contexts
        with self.lock:
            known = {key: ask(self.question(row)) for key, row in distinct.items()}
        return np.array([known[row.tobytes()] for row in rows])


class Tabular:
    """`notes` are saved with the policy. `model` stands for all the arms' models."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.notes, self.model = policy, policy._notes, policy._model

    @property
    def context(self) -> Features:
        """The features of a context, whose width is None until they are fixed."""
        policy = self._policy
        if isinstance(policy, SharedThompsonSampling):
            return policy._layout.context
        return policy._layout.own if policy._arm_features is None else NO_CONTEXT

    @property
    def item(self) -> Features:
        """The features of a shared policy's candidate."""
        return self._policy._layout.own

    @property
    def is_closed(self) -> bool:
        """Whether the model takes dense features only."""
        return not self._policy._room().sparse

    def adopt(self, columns: Sequence[Column], items: Sequence[Column] = ()) -> None:
        """Fix the features of a context, and those of a candidate if they are not yet fixed."""
        policy, layout = self._policy, self._policy._layout

        def planned(columns: Sequence[Column]) -> Features:
            return Features.of(Encoding.planned(columns, policy._room(), strict=False))

        if isinstance(policy, SharedThompsonSampling):
            own = planned(items) if layout.own.width is None else layout.own
            policy._layout = layout._replace(
                own=own, context=planned(columns) if columns else NO_CONTEXT
            )
        else:
            policy._layout = layout._replace(own=planned(columns))

    def learn(
        self, played: Any, rewards: Floats, contexts: Any, times: Floats | None = None
    ) -> None:
        """`played` holds arms or, for a shared policy, candidates."""
        options = {} if times is None else {"times": times}  # a subclass may not take them
        if isinstance(self._policy, SharedThompsonSampling):
            users = contexts if self._policy._layout.is_crossed else None
            self._policy.update_many(played, rewards, contexts=users, **options)
        else:
            self._policy.update_many(played, rewards, contexts, **options)

    def answers(self, contexts: Any, candidates: Any = None) -> Answers:
        """Read a batch of contexts, and a shared policy's candidates, without learning a level."""
        policy = self._policy
        with policy._lock:
            if isinstance(policy, SharedThompsonSampling):
                own, offered = policy._candidates(candidates)
                given = contexts if policy._layout.is_crossed else None
                layout, users = policy._context(own, given, False, many=True)
                if users is not None:
                    return Answers(
                        policy._lock, layout.core, users, lambda row: beside_context(row, offered)
                    )
                blank = np.empty((len(contexts), 0))
                return Answers(policy._lock, layout.core, blank, lambda _: offered)
            layout, rows = policy._contexts(contexts)
            fixed = policy._arm_features
            return Answers(
                policy._lock, layout.core, rows, lambda row: row if fixed is None else fixed
            )
