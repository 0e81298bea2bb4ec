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
    import pandas as pd

    (features, _, terms, labels), (control, minimize) = question, options
    if control is not None and checks.label(control) not in labels:
        raise ValueError(f"the control {control!r} is not one of {listing(labels, 10)}")
    # A power of two: 16,384 draws put p_best within 0.01, and many choices share 128 MiB.
    draws = 2 ** int(np.clip(24 - np.log2(len(labels)), 8, 14))
    checks.fits_in_memory(f"a summary of {len(labels):,} choices", 40.0 * draws * len(labels))
    worth = core.worth_draws(features, None, terms, draws).reshape(len(labels), draws)
    top = worth.max(axis=0)
    best, loss = worth == top, (top - worth).mean(axis=1)
    if minimize:
        worth = -worth  # costs are shown as costs
    table = {"observations": core.observations(features, None, None), "mean": worth.mean(axis=1)}
    table["low"], table["high"] = np.quantile(worth, _INTERVAL, axis=1)
    table["p_best"] = (best / best.sum(axis=0)).mean(axis=1)
    table["expected_loss"] = loss
    if control is not None:
        lift = worth - worth[labels.index(control)]
        table["lift"] = lift.mean(axis=1)
        table["lift_low"], table["lift_high"] = np.quantile(lift, _INTERVAL, axis=1)
    return pd.DataFrame(table, index=label_index(labels))
