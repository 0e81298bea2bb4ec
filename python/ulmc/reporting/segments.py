"""Who gets what: a feature's segments, and how far the choice of arm depends on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ulmc.logs.checks import chi_square_tail
from ulmc.logs.grouping import Indices, by_quartile, cross_table
from ulmc.logs.outcomes import Outcomes
from ulmc.reporting.experiment import cells_of
from ulmc.support.checks import Floats
from ulmc.tables.exclusions import why_not
from ulmc.tables.table import Table

# A feature sways the choices if it moves this share of them, by more than chance would.
_LEAST_SWAY = 0.01
_SWAY_P_VALUE = 1e-4
# A policy personalises if its favourite arm changes between this share of successive visitors.
_LEAST_SWITCHES = 0.05
_FEW_SWITCHES = 10  # more are needed, since a new policy often changes its mind
_FAVOURITE = 0.6  # the least chance of a favourite


class Feature(NamedTuple):
    name: str
    codes: Indices  # each row's segment
    values: list[str]  # the segments' names


class Sway(NamedTuple):
    """What a log shows of how its policy chooses."""

    features: Sequence[Feature] = ()  # those that sway the choices, from the strongest
    segments_tried: int = 0  # of all the features, among which those were picked
    personalises: bool = False  # whether different visitors mostly get different arms


def feature_of(table: Table, name: str) -> Feature:
    """Return a column's segments: its commonest levels, or its numbers cut at their quartiles."""
    if table.holds_lists(name):
        raise ValueError(f"column {name!r} holds lists, but a segment needs one value in each row")
    cells = cells_of(table, name)
    groups = by_quartile(cells)
    ends = pd.Series(cells, dtype=float).groupby(groups).agg(["min", "max"])
    if cells.dtype != object:
        ends = ends.sort_values("min")
    codes = ends.index.get_indexer(groups)
    _, firsts = np.unique(codes, return_index=True)
    texts = table.text(name).take(firsts).to_pylist()
    values = []
    for text, (low, high) in zip(texts, ends.to_numpy(), strict=True):
        if low < high:
            values.append("(others)" if cells.dtype == object else _range(low, high))
        else:
            values.append(text if text and low == high else "(missing)")
    return Feature(name, codes, values)


def sway_of(rows: Outcomes, periods: Indices) -> Sway:
    """Find the features on which the arms' shares depend within a period."""
    if rows.is_fixed:
        return Sway()
    table = rows.table
    features = [
        feature_of(table, name)
        for name in rows.free
        if not table.holds_lists(name) and why_not(table, name) is None
    ]
    # The policy did not choose for the holdout.
    counts = rows.decisions if rows.is_holdout is None else rows.decisions * ~rows.is_holdout
    sizes = cross_table(periods, rows.played, len(rows.arms), counts)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    swaying = []
    personalises = bool(features or not rows.offers) and _switches(rows)
    for feature in features:
        observed = cross_table(feature.codes, rows.played, len(rows.arms), counts)
        expected = cross_table(feature.codes, periods, len(sizes), counts) @ shares
        sway = _moved_share(observed, expected)
        # A service's contexts come before the choice. A file's column may follow from the arm, as
        # its price or an outcome does. The propensities then account for little of the difference.
        if sway and not rows.offers:
            implied = _implied_counts(rows, feature, periods, sizes)
            sway *= _moved_share(observed, implied) < sway / 2
        if sway:
            swaying.append((sway, feature))
            # The smallest segments are left out, as they have a favourite by chance.
            is_large = observed.sum(axis=1) >= _LEAST_SWAY * observed.sum()
            personalises |= len(set(observed[is_large].argmax(axis=1))) > 1
    swaying.sort(key=lambda pair: -pair[0])
    tried = sum(len(feature.values) for feature in features)
    return Sway([feature for _, feature in swaying], tried, personalises)


def _implied_counts(rows: Outcomes, feature: Feature, periods: Indices, sizes: Floats) -> Floats:
    """Return the sum of each arm's chances in each segment.

    The other arms are taken to share what the played one left, as they share the period.
    """
    assert rows.propensities is not None
    arms = len(rows.arms)
    of_others = np.maximum(sizes.sum(axis=1)[periods] - sizes[periods, rows.played], 1)
    scales = rows.decisions * (1 - rows.propensities) / of_others
    own = rows.decisions * rows.propensities - scales * sizes[periods, rows.played]
    by_period = cross_table(feature.codes, periods, len(sizes), scales)
    return np.asarray(by_period @ sizes + cross_table(feature.codes, rows.played, arms, own))


def _moved_share(observed: Floats, expected: Floats) -> float:
    """Return the share of the decisions that the segments move to another arm, or 0 if slight."""
    free = (len(observed) - 1) * (observed.shape[1] - 1)
    gaps = observed - expected
    # An expected count under 1 would make one decision look like strong evidence.
    statistic = float((gaps**2 / np.maximum(expected, 1)).sum())
    if not free or chi_square_tail(statistic, free) > _SWAY_P_VALUE:
        return 0.0
    moved = float(np.abs(gaps).sum() / 2 / observed.sum())
    return moved if moved >= _LEAST_SWAY else 0.0


def _switches(rows: Outcomes) -> bool:
    """Return whether the favourite arm has lately changed from one visitor to the next.

    That shows a policy to personalise by words or vectors, or by what the log does not hold.
    """
    assert rows.propensities is not None
    recent = rows.order[2 * len(rows.order) // 3 :]
    chances = rows.propensities[recent]
    # A chance of 1 means that no other arm was on offer.
    favourites = rows.played[recent[(chances >= _FAVOURITE) & (chances < 1)]]
    switches = np.count_nonzero(np.diff(favourites))
    return bool(switches > _LEAST_SWITCHES * len(recent) + _FEW_SWITCHES)


def _range(low: float, high: float) -> str:
    """Write two numbers with enough decimals to show three digits of their difference."""
    decimals = int(np.clip(2 - np.floor(np.log10(high - low)), 0, 15))
    ends = (np.format_float_positional(end, decimals, trim="-") for end in (low, high))
    return " to ".join(ends)
