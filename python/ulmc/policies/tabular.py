"""A policy as the code that reads logs needs it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.features.columns import Column
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.rows import Rows, beside_context
from ulmc.policies import terms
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
    arms: int
    minimize: bool

    def probabilities(
        self, floor: float = FLOOR, offered: NDArray[np.bool_] | None = None
    ) -> Floats:
        """`offered` marks the arms that are eligible in each row."""

        def ask(features: Rows, among: NDArray[np.bool_] | None) -> Floats:
            if among is None:
                worth = signs(self.arms)
                return self.core.probabilities(features, None, worth, floor)  # type: ignore[no-any-return]
            positions, found = np.flatnonzero(among), np.zeros(len(among))
            if len(positions):
                own = features[positions] if features.ndim == 2 else features
                found[positions] = self.core.probabilities(
                    own, positions.tolist(), signs(len(positions)), floor
                )
            return found

        signs = cache(lambda count: terms.for_candidates(count, None, None, self.minimize))
        return self._matrix(ask, offered)

    def expected_rewards(self) -> Floats:
        return self._matrix(lambda row, _: self.core.expected_rewards(row, None, None), None)

    def _matrix(self, ask: Callable[[Rows, Any], Floats], offered: Any) -> Floats:
        known: dict[bytes, Floats] = {}  # logs repeat their contexts
        found = []
        with self.lock:
            for index in range(len(self.contexts)):
                row, among = self.contexts[index], None if offered is None else offered[index]
                key = row.tobytes() + (b"" if among is None else among.tobytes())
                if key not in known:
                    known[key] = ask(self.question(row), among)
                found.append(known[key])
        return np.array(found)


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

    @property
    def minimize(self) -> bool:
        """Whether the rewards are costs."""
        return self._policy._minimizes

    @minimize.setter
    def minimize(self, value: bool) -> None:
        self._policy._change(minimize=value)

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

    def learn(self, played: Any, rewards: Floats, contexts: Any, **columns: Floats | None) -> None:
        """`played` holds arms or, for a shared policy, candidates."""
        # A subclass may take neither weights nor times.
        options = {name: values for name, values in columns.items() if values is not None}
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
                rows = np.empty((len(contexts), 0)) if users is None else users
                count = len(offered)

                def question(row: Rows) -> Rows:
                    return offered if users is None else beside_context(row, offered)
            else:
                (layout, rows), count = policy._contexts(contexts), len(policy.arms)
                fixed = policy._arm_features

                def question(row: Rows) -> Rows:
                    return row if fixed is None else fixed

            return Answers(policy._lock, layout.core, rows, question, count, self.minimize)
