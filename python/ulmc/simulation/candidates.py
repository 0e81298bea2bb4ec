"""Letting a policy that chooses among candidates play an environment's arms."""

from typing import Any

import numpy as np

from ulmc.features.encoding import Encoding
from ulmc.policies.catalogue import row_of
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.support import checks
from ulmc.support.checks import Floats, Label


class ArmsAsCandidates:
    """Adapts a shared policy to `Policy`. Each `update` is for the choice of the last `select`."""

    def __init__(self, policy: SharedThompsonSampling, arms: tuple[Label, ...]) -> None:
        self._policy = policy
        self._arms = arms
        self._encoding: Encoding | None = None
        self._chosen: Any = None

    def select(self, context: Any, /) -> Label:
        candidates = context if _has_rows(context) else self._crossed(context)
        count = np.shape(candidates)[0]
        if count != len(self._arms):
            raise ValueError(
                f"the context has {count} candidates, but the environment has "
                f"{len(self._arms)} arms: a shared policy needs one row an arm"
            )
        row = self._policy.select(candidates)
        self._chosen = row_of(candidates, row)
        return self._arms[row]

    def update(self, arm: Label, reward: Any, context: Any, /) -> None:
        self._policy.update(self._chosen, reward)

    def _crossed(self, context: Any) -> Floats:
        """Return a row for each arm: (1, context) in the arm's own columns, and 0 elsewhere."""
        if hasattr(context, "keys"):
            self._encoding = self._encoding or Encoding.numeric(context.keys())
            context = self._encoding.dense_row(context)
        values = checks.finite("the context", () if context is None else context, ndim=1)
        arms, width = len(self._arms), 1 + len(values)
        checks.fits_in_memory(f"candidates for {arms:,} arms", 8 * arms**2 * width)
        blocks = np.zeros((arms, arms, width))
        blocks[np.diag_indices(arms)] = np.append(1, values)
        return blocks.reshape(arms, -1)


def _has_rows(context: Any) -> bool:
    if isinstance(context, list | tuple):
        return len(context) > 0 and hasattr(context[0], "__len__")
    return len(getattr(context, "shape", ())) == 2
