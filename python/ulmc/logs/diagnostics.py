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
_FEW = 20
_CHANCE = 1e-7  # of a group so pure if the feature said nothing
_CORRELATION = 0.95
_SIGMAS = 3.5


def of_fit(outcomes: Outcomes, inputs: Inputs) -> list[str]:
    """Return what could make a fit to these rows mislead."""
    found = list(leaks(inputs.contexts.columns, outcomes.rewards, outcomes.counts))
    if outcomes.unrewarded > outcomes.table.rows / 100:
        found.append(
            f"leaving out {counted(outcomes.unrewarded, 'row')} without a reward biases the "
            "result, unless they are like the others: if none means 0, give --default-reward 0"
        )
    return found


def of_comparison(outcomes: Outcomes, inputs: Inputs, arms: NDArray[np.intp]) -> list[str]:
    """Return the signs that the arms did not meet the same kind of rows."""
    found = list(confounders(inputs.contexts.columns, arms))
    if outcomes.has_fixed_split(arms):
        found += drift(arms, outcomes.rewards, outcomes.counts)
    return found


def chi_square_tail(statistic: float, free: int) -> float:
    """Return the chance of a larger value, by Wilson and Hilferty's normal approximation."""
    spread = 2 / (9 * free)
    return math.erfc(((statistic / free) ** (1 / 3) - 1 + spread) / math.sqrt(2 * spread)) / 2


def leaks(
    features: Mapping[Any, NDArray[Any]], rewards: Floats, counts: Floats | None
) -> Iterator[str]:
    """Yield a warning for each feature that gives the reward away."""
    sample = _sample(len(rewards))
    targets = [rewards[sample], *([] if counts is None else [(rewards * counts)[sample]])]
    distinct, times = np.unique(targets[0], return_counts=True)
    is_usual = targets[0] == distinct[times.argmax()]
    for name, values in features.items() if len(distinct) > 1 else ():
        values = values[sample]
        follows = values.dtype != object and any(_follows(values, target) for target in targets)
        if follows or _splits(_groups(values), is_usual):
            yield (
                f"column {name!r} all but gives the reward away: if it is an outcome, which was "
                "not known when the arm was chosen, leave it out with --ignore"
            )


def confounders(features: Mapping[Any, NDArray[Any]], arms: NDArray[np.intp]) -> Iterator[str]:
    """Yield a warning for each feature whose every value comes with just one arm."""
    sample, count = _sample(len(arms)), arms.max() + 1
    for name, values in features.items() if np.bincount(arms).max() < len(arms) - _FEW else ():
        groups = _groups(values[sample])
        if (
            len(np.unique(groups * count + arms[sample]))
            == len(np.unique(groups))
            < len(sample) / 10
        ):
            yield (
                f"column {name!r} settles the arm, so their effects cannot be told apart: if it "
                "only describes the arm, leave it out with --ignore"
            )


def drift(arms: NDArray[np.intp], rewards: Floats, counts: Floats | None) -> Iterator[str]:
    """Yield a warning if both the arms' shares and their rewards move from first row to last."""
    if np.count_nonzero(np.diff(arms)) < 2 * (arms.max() + 1):  # sorted by arm, and not by time
        return
    counts = np.ones(len(arms)) if counts is None else counts
    sizes, place = np.bincount(arms, counts), (counts.cumsum() - counts / 2) / counts.sum() - 0.5
    centres = np.bincount(arms, counts * place) / sizes
    errors = rewards - (np.bincount(arms, counts * rewards) / sizes)[arms]
    trend = counts * (place - centres[arms]) * errors
    has_moved = np.abs(centres) > 0.02 + _SIGMAS / np.sqrt(12 * sizes)
    if has_moved.any() and abs(trend.sum()) > _SIGMAS * np.sqrt((trend**2).sum()):
        yield (
            "the arms' shares and their rewards both change along the log, as in a roll-out, which "
            "can make the worse arm look better: give each row's propensity"
        )


def _sample(rows: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).choice(rows, min(rows, _SAMPLE_ROWS), replace=False)


def _groups(values: NDArray[Any]) -> NDArray[np.intp]:
    """Return a code for each level or, among many numbers, for zero, missing and the rest."""
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:  # lists and the like
        return np.zeros(len(values), np.intp)
    if len(distinct) <= _FEW:
        return np.asarray(codes)
    return np.asarray((values == ("" if values.dtype == object else 0)) + 2 * pd.isna(values))


def _splits(groups: NDArray[np.intp], is_usual: NDArray[np.bool_]) -> bool:
    """Return whether a group's rewards are all the usual one, such as 0, or none of them is.

    A small segment that never buys is no outcome, unless most of the other rows do buy.
    """
    sizes, usual, share = np.bincount(groups), np.bincount(groups, is_usual), is_usual.mean()
    is_large = (2 * sizes >= len(groups)) | (len(groups) - sizes <= 2 * (~is_usual).sum())
    never = (usual == sizes) & is_large & (share**sizes < _CHANCE)
    always = (usual == 0) & ((1 - share) ** sizes < _CHANCE)
    return bool((never | always).any())


def _follows(values: Floats, target: Floats) -> bool:
    present = ~np.isnan(values)
    x, y = values[present], target[present]
    if len(x) < _FEW or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    return bool(abs(np.corrcoef(x / np.ptp(x), y / np.ptp(y))[0, 1]) > _CORRELATION)
