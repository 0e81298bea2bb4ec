"""A policy as the code that reads logs needs it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ulmc.features.encoding import Encoding
from ulmc.policies.answers import FLOOR
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support.checks import Floats


class Tabular:
    """`width` is None until the first row fixes it. `notes` are saved with the policy. `model`
    stands for all the arms' models.
    """

    def __init__(self, policy: ThompsonSampling) -> None:
        self._policy, self.notes, self.model = policy, policy._notes, policy._model
        core, width, self.encoding = policy._layout
        self.width = None if core is None else 0 if policy._arm_features is not None else width

    def adopt(self, encoding: Encoding) -> None:
        self._policy._layout = self._policy._layout._replace(encoding=encoding)

    def probabilities(self, contexts: Any, floor: float = FLOOR) -> Floats:
        return self._matrix(contexts, lambda core, row: core.probabilities(row, None, None, floor))

    def expected_rewards(self, contexts: Any) -> Floats:
        return self._matrix(contexts, lambda core, row: core.expected_rewards(row, None, None))

    def _matrix(self, contexts: Any, ask: Callable[[Any, Floats], Floats]) -> Floats:
        with self._policy._lock:
            layout, questions = self._policy._questions(contexts, None, None, None)
            rows = [question[0] for question in questions]
            distinct = {row.tobytes(): row for row in rows}  # logs repeat their contexts
            known = {key: ask(layout.core, row) for key, row in distinct.items()}
            return np.array([known[row.tobytes()] for row in rows])
