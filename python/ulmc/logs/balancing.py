"""Weights under which each arm's rows stand for the whole log.

If an arm was played more as the base rate fell, its plain mean is too low, and no feature need
show why. Inverse propensities undo that. But where the features do explain the choices, as in a
policy's own log, they only add noise, and made a fit's regret twenty times larger. So they are
used for a roll-out, or if the errors of a plain fit go with them.
"""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs.diagnostics import chi_square_tail
from ulmc.logs.log import Log, arms_of
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats
from ulmc.tables.notices import chunks, logger

# So many of an arm's rows share its largest weight. With fewer, one lucky row that was barely
# explored sets the arm's mean; with more, a short first stage of a roll-out is not made up for.
_MOST_CAPPED = 5
_MOST_STAGES = 20
_FEWEST_TESTED = 20  # rows an arm: a few rows of totals cannot show that weights are needless
_MOST_TESTED, _MOST_PREDICTIONS = 200_000, 2 * 10**7


def balanced(log: Log, propensities: Floats | None, policy: Policy) -> Log:
    """Return the log with the weights that it needs. A copy of `policy` makes the plain fit."""
    if propensities is None or np.ptp(propensities) == 0:
        return log
    counts = np.ones(len(log.rows)) if log.weights is None else log.weights
    arms = pd.factorize(log.arms)[0]
    factors = _factors(arms, propensities, counts)
    shares = np.bincount(arms, counts * factors) / np.bincount(arms, counts)
    if (share := float(np.exp(np.log(shares).mean()))) > 0.99:
        return log
    is_testable = log.weights is None or len(counts) >= _FEWEST_TESTED * len(shares)
    # A roll-out's rare rows are too few for the test, but its propensities change only in stages.
    order = np.argsort(arms, kind="stable")
    changes = np.bincount(arms[order][1:], np.diff(propensities[order]) != 0)
    is_testable &= changes.max() > _MOST_STAGES
    # The more information the weights cost, the more evidence they need.
    if is_testable and _p_value(log, factors, counts, policy) > share**2:
        return log
    logger.info(
        f"weighting rows by their propensities, which leaves an arm {share:.0%} of its information"
    )
    return replace(log, weights=counts * factors)


def _factors(arms: NDArray[np.intp], propensities: Floats, counts: Floats) -> Floats:
    """An arm's weights add up to their effective sample size, which is what its mean is worth."""
    factors, order = np.empty(len(arms)), np.lexsort((propensities, arms))
    for rows in np.split(order, np.flatnonzero(np.diff(arms[order])) + 1):
        size, seen = counts[rows], counts[rows].cumsum()
        last = np.searchsorted(seen, min(_MOST_CAPPED, np.sqrt(seen[-1]) / 2, seen[-1]))
        inverse = np.minimum(propensities[rows[last]] / propensities[rows], 1)
        if arms.max() == 1:  # the other arm's propensity balances with less noise: overlap weights
            inverse = 1 - propensities[rows] + 1e-9
        factors[rows] = inverse * (size @ inverse) / (size @ inverse**2)
    return factors


def _p_value(log: Log, factors: Floats, counts: Floats, policy: Policy) -> float:
    """Return the chance that errors would go so closely with the weights, arm by arm."""
    labels = pd.Index(arms_of(policy, log.inputs.items), dtype=object)
    most = min(_MOST_TESTED, _MOST_PREDICTIONS // len(labels))
    # In file order, the plain fit would take a roll-out for drift.
    rows = np.random.default_rng(0).permutation(len(counts))[:most]
    arms, errors = labels.get_indexer(log.arms[rows]), log.rewards[rows]
    plain = copy.deepcopy(policy)
    for chunk in chunks(len(rows), "Trying a plain fit"):
        log.teach(plain, rows[chunk])
    for chunk in chunks(len(rows), "Checking the fit", log.inputs.batch_rows):
        expected = log.inputs.expected_rewards(plain, rows[chunk])
        errors[chunk] -= expected[np.arange(len(expected)), arms[chunk]]

    def total(values: Floats) -> Floats:
        return np.bincount(arms, counts[rows] * values).astype(float)

    def centred(values: Floats) -> Floats:
        return np.asarray(values - total(values)[arms] / total(np.ones(len(rows)))[arms])

    weights, errors = centred(factors[rows]), centred(errors)
    squares = counts[rows] * errors**2
    # The first estimate is too low if the heavy rows happen to have no clicks.
    variances = np.maximum(total(weights**2 * squares), total(weights**2) * squares.mean())
    tested = (total(weights**2) > 1e-9) & (variances > 0)
    if not (free := int(tested.sum())):
        return 1.0
    chi_square = float((total(weights * errors)[tested] ** 2 / variances[tested]).sum())
    return chi_square_tail(chi_square, free)
