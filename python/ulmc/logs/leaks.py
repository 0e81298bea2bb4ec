"""Signs that a log's rewards would mislead a fit: outcomes among the features, and gaps."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from ulmc.logs.grouping import Cells, Indices, by_level, sample_of
from ulmc.logs.outcomes import Outcomes
from ulmc.support.checks import Floats, Label
from ulmc.tables.cells import holds_numbers
from ulmc.tables.notices import counted

_FEWEST_ROWS = 20  # for a correlation to show anything
# A feature leaks the reward if it has a group whose rewards would be this unlikely by chance, or
# if its correlation with the reward is above this.
_LEAK_P_VALUE = 1e-7
_LEAK_CORRELATION = 0.95
_FEWEST_OF_EACH = 10  # rows with a reward, and without one, to show that a column restates it
_MOST_MISMATCHES = 0.01  # as a share of the rarer of those, since an order may be free


def of_fit(outcomes: Outcomes, features: Mapping[Label, Cells]) -> list[str]:
    """Return warnings of what could bias a fit to these rows."""
    rewards = outcomes.rewards
    found = list(_leaks(features, rewards, outcomes.counts))
    if len(rewards) > 1 and np.ptp(rewards) == 0:
        found.append(
            f"every reward is {rewards[0]:g}, so nothing shows which arm is better: a log needs a "
            "row for every decision, whether it paid or not"
        )
    return found + of_unrewarded(outcomes.unrewarded, outcomes.table.rows)


def restates_reward(outcomes: Outcomes, name: str) -> bool:
    """Return whether one value of a column marks just the rows with a reward, or just the rest."""
    table = outcomes.table
    is_paid = outcomes.rewards != 0
    rarer = min(is_paid.sum(), (~is_paid).sum())
    if rarer < _FEWEST_OF_EACH or table.holds_lists(name):
        return False
    if holds_numbers(table, name):
        values = np.nan_to_num(table.parse(name)[0])
    else:
        values = table.categories(name).codes
    # If nearly all of a side's rows have one value, it is their median.
    mismatches = ((values == np.median(values[side])) != side for side in (is_paid, ~is_paid))
    return any(each.sum() <= _MOST_MISMATCHES * rarer for each in mismatches)


def of_unrewarded(skipped: int, kept: int) -> list[str]:
    """Return a warning if the rows that were skipped for want of a reward are not a mere few."""
    if skipped <= kept / 100:
        return []
    return [
        f"leaving out {counted(skipped, 'row')} without a reward biases the result, unless they "
        "are like the others: if none means 0, give --default-reward 0"
    ]


def _leaks(
    features: Mapping[Label, Cells], rewards: Floats, counts: Floats | None
) -> Iterator[str]:
    """Yield a warning for each feature that gives the reward away."""
    sample = sample_of(len(rewards))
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
        if correlated or _has_pure_group(by_level(values), is_usual):
            yield (
                f"column {name!r} all but gives the reward away: if it is an outcome, which was "
                "not known when the arm was chosen, leave it out with --ignore"
            )


def _has_pure_group(groups: Indices, is_usual: NDArray[np.bool_]) -> bool:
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
