"""Splitting a log, so that each row is scored by a policy that has not learned from it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.evaluation.sample import student_factor
from ulmc.logs.balancing import shuffled_batches
from ulmc.logs.fingerprints import row_hashes
from ulmc.logs.log import Log
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats
from ulmc.tables.notices import progress

Untaught: TypeAlias = Callable[[int], Policy]  # makes a new policy from a seed

FOLDS = 5
TRAINING_FOLDS = (FOLDS - 1) // 2


class Folds(NamedTuple):
    """A log with each row in one fold, and the individual rewards that its rows stand for."""

    log: Log
    folds: NDArray[np.int64]  # the fold of each row of `log`
    rewards: Floats
    counts: Floats | None  # how often each of the `rewards` occurs; None means once
    sampled: NDArray[np.intp]  # the row of `log` that each of the `rewards` belongs to


def deal(
    log: Log,
    counts: Floats | None,
    units: NDArray[np.intp] | None,
    are_rates: bool,
    rng: np.random.Generator,
) -> Folds:
    """Assign the rows to random folds. A row of totals is split into the trials that it stands for.

    A unit's rows stay together, or a policy would learn a unit's luck and be scored on it too.
    """
    folds_by_unit = None if units is None else (rng.permutation(units.max() + 1) % FOLDS)[units]
    if counts is None or log.weights is None:
        folds = rng.permutation(log.rows) % FOLDS if folds_by_unit is None else folds_by_unit
        return Folds(log, folds, log.rewards, None, log.rows)

    # Each row becomes trials of a low and a high reward. Both arrays have the shape (2, rows).
    values = _two_values(log, counts, are_rates)
    low, high = values
    gap = high - low
    high_counts = counts * np.divide(log.rewards - low, gap, out=np.zeros(len(gap)), where=gap > 0)
    trials = np.maximum(np.stack([counts - high_counts, high_counts]).round(9), 0)

    # `in_folds` has the shape (2, rows, FOLDS). A row's fractional trials go to one random fold.
    in_folds = rng.multinomial(trials.astype(np.int64), np.full(FOLDS, 1 / FOLDS)).astype(float)
    in_folds += (trials % 1)[..., None] * np.eye(FOLDS)[rng.integers(FOLDS, size=len(counts))]
    if folds_by_unit is not None:
        in_folds = trials[..., None] * np.eye(FOLDS)[folds_by_unit]

    # The new log has a row for each pair of an old row and a fold that got some of its trials.
    rows, folds = np.nonzero(in_folds.sum(axis=0))
    part_trials = in_folds[:, rows, folds]
    part_values = values[:, rows]
    sizes = part_trials.sum(axis=0)
    means = (part_trials * part_values).sum(axis=0) / sizes
    weights = sizes * (log.weights / counts)[rows]
    side, sampled = np.nonzero(part_trials)
    parts = Log(rows, log.arms[rows], means, log.inputs, weights)
    return Folds(parts, folds, part_values[side, sampled], part_trials[side, sampled], sampled)


def _two_values(log: Log, counts: Floats, are_rates: bool) -> Floats:
    """Return two rewards for each row, a mix of which has its mean and its trials' variance.

    For rates they are 0 and 1.
    """
    means = log.rewards
    if are_rates:
        return np.stack([np.zeros(len(means)), np.ones(len(means))])
    variances = _variances(log, counts) * np.maximum(1 - 1 / counts, 0)
    below = np.sqrt(variances)
    if means.min() >= 0:  # The low reward stays at 0 or more, as a model of counts requires.
        below = np.minimum(below, means)
    above = np.divide(variances, below, out=np.zeros(len(below)), where=below > 0)
    return np.stack([means - below, means + above])


def _variances(log: Log, counts: Floats) -> Floats:
    """Return the variance of each row's trials, from how an arm's rows differ in one context.

    When such rows are few, the variance is widened as by Student's t. When there are none, all the
    arm's rows are compared, which overstates the variance.
    """
    arms = pd.factorize(log.arms)[0]
    # With the rewards zeroed, two rows have one hash if their arm and context are the same.
    context_codes = pd.factorize(row_hashes(replace(log, rewards=np.zeros(len(arms)))).whole)[0]
    has_repeats = np.bincount(arms, np.bincount(context_codes)[context_codes] > 1)[arms] > 0
    # An arm that never repeats a context is one group, under a negative code.
    groups = pd.factorize(np.where(has_repeats, context_codes, -1 - arms))[0]
    degrees_of_freedom = np.bincount(arms, 1 - 1 / np.bincount(groups)[groups]).round()
    is_lone = (degrees_of_freedom[arms] == 0) & (counts > 1)
    if is_lone.any():
        raise ValueError(
            f"arm {log.arms[is_lone.argmax()]!r} has one row, whose mean does not show how the "
            "rewards spread: give a row for each day, or --model logistic if these are rates"
        )
    group_means = np.bincount(groups, counts * log.rewards) / np.bincount(groups, counts)
    degrees_of_freedom = np.maximum(degrees_of_freedom, 1)
    variances = (
        np.bincount(arms, counts * (log.rewards - group_means[groups]) ** 2) / degrees_of_freedom
    )
    return np.asarray((variances * student_factor(degrees_of_freedom))[arms])


def cross_fit(
    dealt: Folds, untaught: Untaught, rng: np.random.Generator
) -> Iterator[tuple[Policy, NDArray[np.intp]]]:
    """Yield every row once, in batches, each with a policy fitted on other folds.

    A fold's policy learns from the next two, in a circle, so no two folds learn from each other
    and their errors are uncorrelated. Policies fitted on all four other folds have correlated
    errors: with equal arms, their intervals cover the truth in only 88% of logs.
    """
    log = dealt.log
    folds = dealt.folds
    with progress("Cross-fitting", (1 + TRAINING_FOLDS) * len(folds)) as bar:
        for fold in range(FOLDS):
            fitted = untaught(int(rng.integers(2**63)))
            training = np.flatnonzero((folds - fold - 1) % FOLDS < TRAINING_FOLDS)
            # In file order, the policy would follow drift and fit only the log's end.
            for batch in shuffled_batches(log, training):
                log.teach(fitted, batch)
                bar.update(len(batch))
            scored = np.flatnonzero(folds == fold)
            for start in range(0, len(scored), log.inputs.batch_rows):
                batch = scored[start : start + log.inputs.batch_rows]
                yield fitted, batch
                bar.update(len(batch))
