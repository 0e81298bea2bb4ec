"""A core together with the features that it takes. The first row that a policy sees fixes both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.planning import WIDEST, Room
from ulmc.features.rows import Rows
from ulmc.models.base import MOST_FEATURES, Spec

NO_CONTEXT = Features(0)
_FLOAT64 = np.dtype(np.float64)


class Layout(NamedTuple):
    core: Any = None
    own: Features = Features()  # of a context or, in a shared policy, of a candidate
    context: Features = Features()  # of a shared policy
    shape: tuple[int | None, ...] | None = None  # of an array that the core takes as it is
    named: Encoding | None = None  # `own`'s, if it reads dicts

    @property
    def width(self) -> int:
        return (self.own.width or 0) + (self.context.width or 0)

    @property
    def is_crossed(self) -> bool:
        return bool(self.context.width or (self.context.encoding and self.context.encoding.names))

    def usual_row(self, given: Any) -> Rows | None:
        """Return a row for the core, by the shortest way, or None if it needs the long one."""
        if type(given) is np.ndarray:
            return given if given.dtype is _FLOAT64 and given.shape == self.shape else None
        return self.named.row(given) if type(given) is dict and self.named else None

    def options(self) -> dict[str, Any]:
        """Return the core's settings that follow from the features."""
        encoding = self.own.encoding
        return {
            "sparse": bool(encoding and encoding.names and not encoding.closed),
            "slots": self.own.sparse_slots + self.context.sparse_slots,
            "context_features": self.context.width if self.is_crossed else None,
        }

    def settle(self, keep: bool) -> None:
        for features in (self.own, self.context):
            if features.encoding is not None:
                features.encoding.settle(keep)


def is_array(row: Any, shape: Any) -> bool:
    """Return whether a row can go to the core unread. That saves a tenth of a round's time."""
    return type(row) is np.ndarray and row.dtype is _FLOAT64 and row.shape == shape


def room_of(specs: Sequence[Spec], arms: int | None, usual_sampler: bool) -> Room:
    """Numbers stay dense for as long as they can if the user chose their prior or sampler."""
    # Without an intercept a vector cannot be centred, and its zeros would have no coefficients.
    is_free = usual_sampler and specs[0].intercept and not any(spec.per_feature for spec in specs)
    sparse = all(spec.takes_sparse for spec in specs)
    widest = WIDEST if sparse and is_free else MOST_FEATURES
    return Room(specs[0].family, sparse, widest, arms, specs[0].intercept)
