"""Inverse propensity weights, under which each arm's rows stand for the whole log.

If an arm was played more as the base rate fell, its unweighted mean is too low, and the features
may not show why. The weights remove that bias. But where the features do explain the choices, as
in a log that a policy made, weights only add noise, and can raise a fit's regret twentyfold. So
they are used for a staged roll-out, or if they are correlated with the errors of an unweighted fit.
"""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs import ordering
from ulmc.logs.checks import chi_square_tail
from ulmc.logs.log import Log, arms_of
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats
from ulmc.tables.notices import chunks, logger, progress

# An arm's weights are capped, so that up to this many decisions share the largest. With fewer, one
# lucky row of low propensity sets the arm's mean. With more, a short first stage of a roll-out gets
# too little weight.
_MOST_CAPPED = 5
# Weights that keep more than this share of the effective sample size are too even to matter.
_NEARLY_EVEN = 0.99
# A log is a roll-out if no arm's propensity changes more often than this.
_MOST_STAGES = 20
# The test needs this many rows of totals for each arm to show that weights are needless.
_FEWEST_TESTED = 20
# These limit the test's cost: its rows, and its rows times the arms.
_MOST_TESTED = 200_000
_MOST_PREDICTIONS = 2 * 10**7


def balanced(log: Log, propensities: Floats | None, policy: Policy) -> Log:
    """Return the log, weighted if it needs that. The test fits a copy of `policy` unweighted."""
    if propensities is None or np.ptp(propensities) == 0:
        return log
    counts = np.ones(len(log.rows)) if log.weights is None else log.weights
    arms = pd.factorize(log.arms)[0]
    factors = _factors(arms, propensities, counts)
    shares = np.bincount(arms, counts * factors) / np.bincount(arms, counts)
    # This is the share of an arm's sample size that the weights keep, as a geometric mean.
    share = float(np.exp(np.log(shares).mean()))
    if share > _NEARLY_EVEN:
        return log
    is_testable = log.weights is None or len(counts) >= _FEWEST_TESTED * len(shares)
    # A roll-out has too few rows of low propensity for the test, so it is always weighted.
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


def shuffled_batches(log: Log, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return some of a log's rows in the batches in which `fit` learns a log that has no order.

    The first is large, since each further batch makes the policy fit every arm again.
    """
    if not len(rows):
        return []
    unordered = replace(log, weights=None, times=None)
    # The rows' numbers serve as their hashes, which only settle how they are shuffled.
    places = ordering.batches(unordered, rows.astype(np.uint64), half_life=None)
    return [rows[batch] for batch in places]


def _factors(arms: NDArray[np.intp], propensities: Floats, counts: Floats) -> Floats:
    """Return each row's weight. An arm's weights add up to their effective sample size."""
    factors = np.empty(len(arms))
    order = np.lexsort((propensities, arms))
    has_two_arms = arms.max() == 1
    # Each pass takes the rows of one arm, from the lowest propensity up.
    for rows in np.split(order, np.flatnonzero(np.diff(arms[order])) + 1):
        sizes = counts[rows]
        cumulative = sizes.cumsum()
        capped_decisions = min(_MOST_CAPPED, np.sqrt(cumulative[-1]) / 2, cumulative[-1])
        last_capped = np.searchsorted(cumulative, capped_decisions)
        weights = np.minimum(propensities[rows[last_capped]] / propensities[rows], 1)
        if has_two_arms:
            # Two arms take overlap weights, 1 - p, which balance them with less noise.
            weights = 1 - propensities[rows] + 1e-9
        factors[rows] = weights * (sizes @ weights) / (sizes @ weights**2)
    return factors


def _p_value(log: Log, factors: Floats, counts: Floats, policy: Policy) -> float:
    """Test whether an unweighted fit's errors are correlated with the weights within each arm."""
    labels = pd.Index(arms_of(policy, log.inputs.items), dtype=object)
    sample_size = min(_MOST_TESTED, _MOST_PREDICTIONS // len(labels))
    rows = np.random.default_rng(0).permutation(len(counts))[:sample_size]
    arms = labels.get_indexer(log.arms[rows])
    errors = log.rewards[rows]  # The predictions are subtracted below.
    unweighted = copy.deepcopy(policy)
    # In file order, the fit would take a roll-out for drift.
    with progress("Trying a plain fit", len(rows)) as bar:
        for batch in shuffled_batches(log, rows):
            log.teach(unweighted, batch)
            bar.update(len(batch))
    for chunk in chunks(len(rows), "Checking the fit", log.inputs.batch_rows):
        expected = log.inputs.expected_rewards(unweighted, rows[chunk])
        errors[chunk] -= expected[np.arange(len(expected)), arms[chunk]]

    def arm_totals(values: Floats) -> Floats:
        return np.bincount(arms, counts[rows] * values).astype(float)

    def centred(values: Floats) -> Floats:
        return np.asarray(values - arm_totals(values)[arms] / arm_totals(np.ones(len(rows)))[arms])

    weights = centred(factors[rows])
    errors = centred(errors)
    squares = counts[rows] * errors**2
    # The first estimate is too low if the rows of large weight happen to have no clicks.
    variances = np.maximum(
        arm_totals(weights**2 * squares), arm_totals(weights**2) * squares.mean()
    )
    is_tested = (arm_totals(weights**2) > 1e-9) & (variances > 0)
    degrees_of_freedom = int(is_tested.sum())
    if not degrees_of_freedom:
        return 1.0
    chi_square = float((arm_totals(weights * errors)[is_tested] ** 2 / variances[is_tested]).sum())
    return chi_square_tail(chi_square, degrees_of_freedom)
