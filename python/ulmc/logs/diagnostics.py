"""Signs that a log is not what it seems: outcomes among the features, and unfair comparisons."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs.log import Inputs
from ulmc.logs.outcomes import Outcomes
from ulmc.support.checks import Floats
from ulmc.tables.notices import counted

_SAMPLE_ROWS = 50_000
_FEWEST_ROWS = 20  # for a correlation, or outside the largest arm, to show anything
_MOST_LEVELS = 20  # that are each treated as a group
# A feature leaks the reward if it has a group whose rewards would be this unlikely by chance, or
# if its correlation with the reward is above this.
_LEAK_P_VALUE = 1e-7
_LEAK_CORRELATION = 0.95
_DRIFT_SIGMAS = 3.5  # the standard errors by which both the shares and the rewards must move
_LEAST_SHIFT = 0.02  # of an arm's mean position, as a share of the log's length


def of_fit(outcomes: Outcomes, inputs: Inputs) -> list[str]:
    """Return warnings of what could bias a fit to these rows."""
    return [
        *leaks(inputs.contexts.columns, outcomes.rewards, outcomes.counts),
        *of_unrewarded(outcomes.unrewarded, outcomes.table.rows),
    ]


def of_unrewarded(skipped: int, kept: int) -> list[str]:
    """Return a warning if the rows that were skipped for want of a reward are not a mere few."""
    if skipped <= kept / 100:
        return []
    return [
        f"leaving out {counted(skipped, 'row')} without a reward biases the result, unless they "
        "are like the others: if none means 0, give --default-reward 0"
    ]


def of_comparison(outcomes: Outcomes, inputs: Inputs, arms: NDArray[np.intp]) -> list[str]:
    """Return warnings that the arms were not played on the same kind of rows."""
    found = list(confounders(inputs.contexts.columns, arms))
    if outcomes.has_fixed_split(arms):
        found += drift(arms, outcomes.rewards, outcomes.counts)
    return found


def chi_square_tail(statistic: float, free: int) -> float:
    """Return the p-value for `free` degrees of freedom, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * free)
    return math.erfc(((statistic / free) ** (1 / 3) - 1 + variance) / math.sqrt(2 * variance)) / 2


def leaks(
    features: Mapping[Any, NDArray[Any]], rewards: Floats, counts: Floats | None
) -> Iterator[str]:
    """Yield a warning for each feature that gives the reward away."""
    sample = _sample(len(rewards))
    # In a log of totals, a feature may follow either a row's mean or its total.
    targets = [rewards[sample], *([] if counts is None else [(rewards * counts)[sample]])]
    distinct, frequencies = np.unique(targets[0], return_counts=True)
    is_usual = targets[0] == distinct[frequencies.argmax()]
    if len(distinct) <= 1:
        return
    for name, values in features.items():
        values = values[sample]
        correlated = values.dtype != object and any(
            _is_correlated(values, target) for target in targets
        )
        if correlated or _has_pure_group(_groups(values), is_usual):
            yield (
                f"column {name!r} all but gives the reward away: if it is an outcome, which was "
                "not known when the arm was chosen, leave it out with --ignore"
            )


def confounders(features: Mapping[Any, NDArray[Any]], arms: NDArray[np.intp]) -> Iterator[str]:
    """Yield a warning for each feature whose every value comes with just one arm."""
    sample = _sample(len(arms))
    arm_count = arms.max() + 1
    if np.bincount(arms).max() >= len(arms) - _FEWEST_ROWS:  # One arm has nearly all the rows.
        return
    for name, values in features.items():
        groups = _groups(values[sample])
        pair_count = len(np.unique(groups * arm_count + arms[sample]))
        group_count = len(np.unique(groups))
        # Small groups could each have one arm by chance.
        if pair_count == group_count and group_count < len(sample) / 10:
            yield (
                f"column {name!r} settles the arm, so their effects cannot be told apart: if it "
                "only describes the arm, leave it out with --ignore"
            )


def drift(arms: NDArray[np.intp], rewards: Floats, counts: Floats | None) -> Iterator[str]:
    """Yield a warning if both the arms' shares and their rewards move from first row to last."""
    if np.count_nonzero(np.diff(arms)) < 2 * (arms.max() + 1):  # sorted by arm, and not by time
        return
    counts = np.ones(len(arms)) if counts is None else counts
    sizes = np.bincount(arms, counts)
    # A row's position runs from -0.5 at the log's start to 0.5 at its end.
    position = (counts.cumsum() - counts / 2) / counts.sum() - 0.5
    mean_positions = np.bincount(arms, counts * position) / sizes
    errors = rewards - (np.bincount(arms, counts * rewards) / sizes)[arms]
    trend = counts * (position - mean_positions[arms]) * errors
    # Under a steady split an arm's positions are uniform, with a variance of 1/12.
    has_moved = np.abs(mean_positions) > _LEAST_SHIFT + _DRIFT_SIGMAS / np.sqrt(12 * sizes)
    if has_moved.any() and abs(trend.sum()) > _DRIFT_SIGMAS * np.sqrt((trend**2).sum()):
        yield (
            "the arms' shares and their rewards both change along the log, as in a roll-out, which "
            "can make the worse arm look better: give each row's propensity"
        )


def _sample(rows: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).choice(rows, min(rows, _SAMPLE_ROWS), replace=False)


def _groups(values: NDArray[Any]) -> NDArray[np.intp]:
    """Return a code for each level. Many levels make three groups: 0 or "", missing, the rest."""
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:  # lists and the like
        return np.zeros(len(values), np.intp)
    if len(distinct) <= _MOST_LEVELS:
        return np.asarray(codes)
    return np.asarray((values == ("" if values.dtype == object else 0)) + 2 * pd.isna(values))


def _has_pure_group(groups: NDArray[np.intp], is_usual: NDArray[np.bool_]) -> bool:
    """Return whether some group has only the commonest reward, such as 0, or never has it.

    A small segment that never buys is no sign of a leak, unless most of the other rows do buy.
    """
    sizes = np.bincount(groups)
    usual_counts = np.bincount(groups, is_usual)
    usual_share = is_usual.mean()
    is_large = (2 * sizes >= len(groups)) | (len(groups) - sizes <= 2 * (~is_usual).sum())
    all_usual = (usual_counts == sizes) & is_large & (usual_share**sizes < _LEAK_P_VALUE)
    none_usual = (usual_counts == 0) & ((1 - usual_share) ** sizes < _LEAK_P_VALUE)
    return bool((all_usual | none_usual).any())


def _is_correlated(values: Floats, target: Floats) -> bool:
    present = ~np.isnan(values)
    x, y = values[present], target[present]
    if len(x) < _FEWEST_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    return bool(abs(np.corrcoef(x / np.ptp(x), y / np.ptp(y))[0, 1]) > _LEAK_CORRELATION)
