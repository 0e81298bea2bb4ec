"""A core together with the features that it takes. A policy's first row fixes the dense ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.inputs import Features
from ulmc.features.planning import Capacity
from ulmc.features.rows import OF_CONTEXT
from ulmc.models.base import Spec
from ulmc.policies.slots import NAMES as SLOT_NAMES

NO_CONTEXT = Features(0)
_FLOAT64 = np.dtype(np.float64)


class Layout(NamedTuple):
    core: Any = None
    own: Features = Features()  # of a context or, in a shared policy, of a candidate
    context: Features = Features()  # of a shared policy
    hashed_inputs: int = 0  # that a network has for sparse entries
    # What the core can be given unread: an array of this shape, or a dict with this reader.
    shape: tuple[int | None, ...] | None = None
    reader: Any = None
    has_slots: bool = False  # whether the core has the features of slots.py after the others

    @property
    def width(self) -> int:
        return (self.own.width or 0) + (self.context.width or 0)

    @property
    def slot_names(self) -> tuple[str, ...]:
        return SLOT_NAMES if self.has_slots else ()

    @property
    def is_crossed(self) -> bool:
        return bool(self.context.width or self.context.encoding)

    def options(self) -> dict[str, Any]:
        """Return the core's settings that follow from the features."""
        encoding = self.own.encoding
        return {
            "sparse": bool(encoding and encoding.columns and not encoding.closed),
            "hashed_inputs": self.hashed_inputs,
            "slot_features": len(self.slot_names),
            "context_features": self.context.width if self.is_crossed else None,
        }

    def end_learning(self, keep: bool) -> None:
        for features in (self.own, self.context):
            if features.encoding is not None:
                features.encoding.end_learning(keep)

    def free_forgotten(self) -> None:
        """Let go of the levels and tokens that a half-life has left nothing of, if that is due."""
        kept = self.core.free_forgotten()
        if kept is None:
            return
        ids = np.unique(kept).astype(np.int64)
        of_context = ids & OF_CONTEXT != 0
        if self.own.encoding is not None:
            self.own.encoding.keep_only(set(ids[~of_context].tolist()))
        if self.context.encoding is not None:
            self.context.encoding.keep_only(set((ids[of_context] - OF_CONTEXT).tolist()))


def is_array(row: Any, shape: Any) -> bool:
    """Return whether a row can go to the core unread. That saves a tenth of a round's time."""
    return type(row) is np.ndarray and row.dtype == _FLOAT64 and row.shape == shape


def capacity_of(specs: Sequence[Spec], arms: int | None, usual_sampler: bool) -> Capacity:
    """Numbers stay dense for as long as they can if the user chose their prior or sampler."""
    # Without an intercept a vector cannot be centred, and its zeros would have no coefficients.
    uses_default_prior = (
        usual_sampler and specs[0].intercept and not any(spec.per_feature for spec in specs)
    )
    sparse = all(spec.takes_sparse for spec in specs)
    prefers_dense = not (sparse and uses_default_prior)
    return Capacity(specs[0].family, sparse, prefers_dense, arms, specs[0].intercept)
