"""Which features are dense, with their full covariance, and which go to the sparse posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ulmc.features.columns import Column, NumberColumn, TextColumn, VectorColumn
from ulmc.models.base import MOST_FEATURES

# Up to here a full covariance costs tens of microseconds a round. Its cost grows as the square.
WIDEST = 256
# Spare dense features, for the first levels to come: for each column, and in all with the numbers.
_SPARE, _MOST_WITH_SPARE = 6, 128


@dataclass(frozen=True)
class Room:
    """What a policy can take."""

    family: str
    sparse: bool = False  # whether its model has a sparse posterior
    widest: int = MOST_FEATURES  # the most numbers that stay dense
    arms: int | None = None  # None if no level is to be dense
    intercept: bool = True

    @property
    def dense_levels(self) -> int:
        """The width up to which levels are dense. Every arm pays for it, played or not."""
        if not self.sparse:
            return MOST_FEATURES
        return 0 if self.arms is None else min(WIDEST, math.isqrt(2**21 // self.arms))


def plan(columns: Sequence[Column], room: Room, fitted: bool) -> tuple[list[Column], int]:
    """Return the columns as the policy will hold them, and the number of spare dense features.

    The narrowest columns stay dense first. The levels that a fitted column lists keep their dense
    indicators only if all of them fit.
    """
    planned = list(columns)
    if not room.sparse:
        return planned, 0
    scalars = [i for i, column in enumerate(columns) if isinstance(column, NumberColumn)]
    if len(scalars) > room.widest:
        for i in scalars:
            planned[i] = replace(columns[i], sparse=True, group=scalars[0])  # type: ignore[call-arg]
    width = sum(len(planned[i].feature_names) for i in scalars)
    for i, column in sorted(enumerate(columns), key=lambda pair: _size(pair[1])):
        if isinstance(column, VectorColumn):
            if width + column.length > (WIDEST if column.mostly_zero else room.widest):
                # Centring a vector would add an intercept that the model does not have.
                uncentred = column.mostly_zero or not room.intercept
                planned[i] = replace(column, sparse=True, mostly_zero=uncentred)
            width += len(planned[i].feature_names)
        elif isinstance(column, TextColumn):
            if width + len(column.levels) > (
                room.dense_levels if room.widest == WIDEST else room.widest
            ):
                planned[i] = replace(column, levels=())
            width += len(planned[i].feature_names)
    texts = 0 if fitted else sum(isinstance(column, TextColumn) for column in columns)
    limit = min(_MOST_WITH_SPARE, room.dense_levels // 3)
    spare = max(0, min(_SPARE * (texts + 1), limit - width)) if texts else 0
    # The dense part cannot be empty.
    return planned, spare or int(width == 0 and not room.intercept and bool(columns))


def _size(column: Column) -> int:
    return getattr(column, "length", 0) + len(getattr(column, "levels", ()))
