"""What the posterior says about each choice, from draws of their worth."""

from typing import Any

import numpy as np

from ulmc._core import Policy as Core
from ulmc.features.spelling import listing
from ulmc.policies.answers import Question
from ulmc.policies.labels import label_index
from ulmc.support import checks
from ulmc.support.checks import Floats

_TAIL = 0.025  # on each side of an interval


def summary(core: Core, question: Question, options: tuple[Any, bool]) -> Any:
    """Return the table of a policy's `summary`. `options` is (control, minimize)."""
    import pandas as pd

    features, _, values_and_costs, labels = question
    control, minimize = options
    if control is not None and checks.label(control) not in labels:
        raise ValueError(f"the control {control!r} is not one of {listing(labels, 10)}")
    # The core needs a power of two. 2^14 draws put p_best within 0.01. Many choices get fewer
    # each, down to 2^11. Very many get down to 2^8, so that all together have about 2^24.
    size = np.log2(len(labels))
    draws = 2 ** int(min(np.clip(21 - size, 11, 14), max(24 - size, 8)))
    checks.fits_in_memory(f"a summary of {len(labels):,} choices", 40.0 * draws * len(labels))
    worth = core.worth_draws(features, None, values_and_costs, draws).reshape(len(labels), draws)
    top = worth.max(axis=0)
    best, in_draw = np.divmod(np.flatnonzero(worth == top), draws)
    shares = 1 / np.bincount(in_draw)[in_draw]  # Ties are split evenly.
    means = worth.mean(axis=1)
    # The core negates rewards that are costs. Show them with their true sign.
    sign = -1 if minimize else 1
    lift = None if control is None else worth - worth[labels.index(control)]
    table = {"observations": core.observations(features, None, None), "mean": sign * means}
    table["low"], table["high"] = _interval(worth, sign)
    table["p_best"] = np.bincount(best, shares, len(labels)) / draws
    table["expected_loss"] = np.maximum(top.mean() - means, 0)
    if lift is not None:
        table["lift"] = sign * lift.mean(axis=1) + 0.0  # The sum turns -0.0 into 0.0.
        table["lift_low"], table["lift_high"] = _interval(lift, sign)
    return pd.DataFrame(table, index=label_index(labels))


def _interval(draws: Floats, sign: int) -> tuple[Floats, Floats]:
    """Return each row's interval, times `sign`. It reorders the rows, which saves a copy."""
    outside = int(_TAIL * draws.shape[1])
    ends = []
    # NumPy has a vectorised selection only for one position at a time.
    for position in (outside, draws.shape[1] - 1 - outside):
        draws.partition(position, axis=1)
        ends.append(sign * draws[:, position] + 0.0)
    return np.minimum(*ends), np.maximum(*ends)
