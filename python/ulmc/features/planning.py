"""Which features are dense, with their full covariance, and which go to the sparse posterior."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ulmc.features.columns import Column, NumberColumn, TextColumn, ValuesColumn, VectorColumn
from ulmc.features.spelling import fold_name, refuse_repeats
from ulmc.models.base import MOST_FEATURES
from ulmc.support import checks

# Up to here a full covariance costs tens of microseconds a round. Its cost grows as the square.
WIDEST = 256
# Spare dense features, for the first levels to come: for each column, and in all with the numbers.
_SPARE, _MOST_WITH_SPARE = 6, 128


@dataclass(frozen=True)
class Capacity:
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


def plan(
    columns: Sequence[Column], capacity: Capacity, fitted: bool
) -> tuple[list[Column], int, list[int]]:
    """Return the columns as the policy will hold them, the number of spare dense features and, if
    the columns were sorted, where each of those given went.
    """
    if not capacity.sparse:
        _require_numbers(columns, capacity, fitted)
        return list(columns), 0, []
    # Sorted, a table's columns give one fit in any order. Other models go by position.
    ranked = sorted(columns, key=_by_name) if fitted else list(columns)
    places = {column.name: index for index, column in enumerate(ranked)}
    order = [places[column.name] for column in columns] if ranked != list(columns) else []
    return *_divide(ranked, capacity, fitted), order


def checked_names(names: Iterable[Any]) -> list[checks.Label]:
    try:
        checked = [checks.label(name) for name in names]
    except TypeError:
        raise TypeError("a feature's name must be a str or an int") from None
    refuse_repeats(checked)
    return checked


def _require_numbers(columns: Sequence[Column], capacity: Capacity, fitted: bool) -> None:
    """A table's levels are known in advance, so each can be a dense number."""
    kinds = (NumberColumn, VectorColumn, TextColumn) if fitted else (NumberColumn, VectorColumn)
    for column in columns:
        if not isinstance(column, kinds):
            raise ValueError(
                f"feature {column.name!r} is not a number or a vector, and {capacity.family} takes "
                "no others: raw features need Logistic, Poisson, Linear or Revenue, with "
                "scalar priors"
            )


def _by_name(column: Column) -> list[str]:
    """Puts x2 before x10, so that numbered columns keep their order."""
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(9), fold_name(column.name))
    return [padded, str(column.name)]


def _divide(
    columns: Sequence[Column], capacity: Capacity, fitted: bool
) -> tuple[list[Column], int]:
    """The narrowest columns stay dense first. A column's levels stay dense only if all fit."""
    planned = list(columns)
    scalars = [i for i, column in enumerate(columns) if isinstance(column, NumberColumn)]
    if len(scalars) > capacity.widest:
        for i in scalars:
            planned[i] = replace(columns[i], sparse=True, group=scalars[0])  # type: ignore[call-arg]
    width = sum(len(planned[i].feature_names) for i in scalars)
    for i, column in sorted(enumerate(columns), key=lambda pair: _size(pair[1])):
        if isinstance(column, VectorColumn):
            if width + column.length > (WIDEST if column.mostly_zero else capacity.widest):
                # Centring a vector would add an intercept that the model does not have.
                uncentred = column.mostly_zero or not capacity.intercept
                planned[i] = replace(column, sparse=True, mostly_zero=uncentred)
            width += len(planned[i].feature_names)
        elif isinstance(column, TextColumn | ValuesColumn):
            if width + len(column.levels) > (
                capacity.dense_levels if capacity.widest == WIDEST else capacity.widest
            ):
                planned[i] = replace(column, levels=())
            width += len(planned[i].feature_names)
    texts = 0 if fitted else sum(isinstance(column, TextColumn) for column in columns)
    limit = min(_MOST_WITH_SPARE, capacity.dense_levels // 3)
    spare = max(0, min(_SPARE * (texts + 1), limit - width)) if texts else 0
    # The dense part cannot be empty.
    return planned, spare or int(width == 0 and not capacity.intercept and bool(columns))


def _size(column: Column) -> int:
    return getattr(column, "length", 0) + len(getattr(column, "levels", ()))
