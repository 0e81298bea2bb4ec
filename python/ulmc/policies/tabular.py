"""A policy as the code that reads logs needs it."""

from typing import Any

import numpy as np

from ulmc.features.encoding import Encoding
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

    def matrix(self, method: str, contexts: Any) -> Floats:
        """Return "probabilities" or "expected_rewards", with a row for each context."""
        with self._policy._lock:
            layout, questions = self._policy._questions(contexts, None)
            distinct = {row.tobytes(): row for row, _, _ in questions}  # logs repeat their contexts
            known = {key: getattr(layout.core, method)(row, None) for key, row in distinct.items()}
            return np.array([known[row.tobytes()] for row, _, _ in questions])
