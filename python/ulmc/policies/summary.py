"""What the posterior says about each choice, from draws of their worth."""

from typing import Any

import numpy as np

from ulmc._core import Policy as Core
from ulmc.features.spelling import listing
from ulmc.policies.answers import Question
from ulmc.policies.labels import label_index
from ulmc.support import checks

_INTERVAL = (0.025, 0.975)


def summary(core: Core, question: Question, options: tuple[Any, bool]) -> Any:
    """Return the table of a policy's `summary`. `options` is (control, minimize)."""
    import pandas as pd

    features, _, values_and_costs, labels = question
    control, minimize = options
    if control is not None and checks.label(control) not in labels:
        raise ValueError(f"the control {control!r} is not one of {listing(labels, 10)}")
    # The core needs a power of two. 2^14 draws put p_best within 0.01. Many choices get fewer
    # each, down to 2^8, so that all together have about 2^24 (128 MiB).
    draws = 2 ** int(np.clip(24 - np.log2(len(labels)), 8, 14))
    checks.fits_in_memory(f"a summary of {len(labels):,} choices", 40.0 * draws * len(labels))
    worth = core.worth_draws(features, None, values_and_costs, draws).reshape(len(labels), draws)
    top = worth.max(axis=0)
    is_best = worth == top
    loss = (top - worth).mean(axis=1)
    if minimize:
        worth = -worth  # The core negates rewards that are costs. Show them with their true sign.
    table = {"observations": core.observations(features, None, None), "mean": worth.mean(axis=1)}
    table["low"], table["high"] = np.quantile(worth, _INTERVAL, axis=1)
    table["p_best"] = (is_best / is_best.sum(axis=0)).mean(axis=1)  # ties are split evenly
    table["expected_loss"] = loss
    if control is not None:
        lift = worth - worth[labels.index(control)]
        table["lift"] = lift.mean(axis=1)
        table["lift_low"], table["lift_high"] = np.quantile(lift, _INTERVAL, axis=1)
    return pd.DataFrame(table, index=label_index(labels))
