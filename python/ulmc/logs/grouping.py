"""Putting a column's rows into a few groups, which the checks of a log compare."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.support.checks import Floats

Cells: TypeAlias = NDArray[Any]  # floats, or objects of any type
Indices: TypeAlias = NDArray[np.intp]

_SAMPLE_ROWS = 50_000
_MOST_LEVELS = 20  # that are each a group
_BINS = 4  # for many numbers; more bins would find a small shift less often


def sample_of(rows: int) -> Indices:
    return np.random.default_rng(0).choice(rows, min(rows, _SAMPLE_ROWS), replace=False)


def cross_table(rows: Indices, columns: Indices, width: int, amounts: Floats | None) -> Floats:
    """Return the sum of the amounts, or the count, for each pair of codes."""
    sums = np.bincount(rows * width + columns, amounts, (rows.max() + 1) * width)
    return sums.astype(float).reshape(-1, width)


def by_level(values: Cells) -> Indices:
    """Return a code for each level. Many levels make three groups: 0 or "", missing, the rest."""
    codes = _codes(values)
    if codes.max() < _MOST_LEVELS:
        return codes
    return np.asarray((values == ("" if values.dtype == object else 0)) + 2 * pd.isna(values))


def by_quartile(values: Cells) -> Indices:
    """Return a code for each quartile of many numbers, or for each of the commonest levels."""
    codes = _codes(values)
    if values.dtype == object or codes.max() < _BINS:
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return np.asarray(np.minimum(ranks, _MOST_LEVELS)[codes])
    edges = np.nanquantile(values, np.arange(1, _BINS) / _BINS, method="lower")
    return np.where(np.isnan(values), _BINS, np.searchsorted(edges, values))


def _codes(values: Cells) -> Indices:
    try:
        return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])
    except TypeError:  # lists and the like
        return np.zeros(len(values), np.intp)
