"""Splitting a log, so that each row is scored by a policy that has not learned from it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.evaluation.sample import student_factor
from ulmc.logs.fingerprints import row_hashes
from ulmc.logs.log import Log
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats
from ulmc.tables.notices import progress

FOLDS = 5
TRAINING_FOLDS = (FOLDS - 1) // 2


class Folds(NamedTuple):
    """A log whose every row is in one fold, and the single rewards that its rows stand for.

    Each of the `rewards` comes `counts` times in the log's row `sampled`.
    """

    log: Log
    folds: NDArray[np.int64]
    rewards: Floats
    counts: Floats | None
    sampled: NDArray[np.intp]


def deal(
    log: Log,
    counts: Floats | None,
    units: NDArray[np.intp] | None,
    are_rates: bool,
    rng: np.random.Generator,
) -> Folds:
    """Deal the rows into folds. A row of totals is dealt as the trials that it stands for.

    A unit's rows stay together, or a policy would learn a unit's luck and be scored on it too.
    """
    of_rows = None if units is None else (rng.permutation(units.max() + 1) % FOLDS)[units]
    if counts is None or log.weights is None:
        folds = rng.permutation(log.rows) % FOLDS if of_rows is None else of_rows
        return Folds(log, folds, log.rewards, None, log.rows)
    values = _two_values(log, counts, are_rates)
    gap = values[1] - values[0]
    highs = counts * np.divide(log.rewards - values[0], gap, out=np.zeros(len(gap)), where=gap > 0)
    trials = np.maximum(np.stack([counts - highs, highs]).round(9), 0)
    dealt = rng.multinomial(trials.astype(np.int64), np.full(FOLDS, 1 / FOLDS)).astype(float)
    dealt += (trials % 1)[..., None] * np.eye(FOLDS)[rng.integers(FOLDS, size=len(counts))]
    if of_rows is not None:
        dealt = trials[..., None] * np.eye(FOLDS)[of_rows]
    rows, folds = np.nonzero(dealt.sum(axis=0))
    dealt, values = dealt[:, rows, folds], values[:, rows]
    sizes = dealt.sum(axis=0)
    means, weights = (dealt * values).sum(axis=0) / sizes, sizes * (log.weights / counts)[rows]
    side, sampled = np.nonzero(dealt)
    parts = Log(rows, log.arms[rows], means, log.inputs, weights)
    return Folds(parts, folds, values[side, sampled], dealt[side, sampled], sampled)


def _two_values(log: Log, counts: Floats, are_rates: bool) -> Floats:
    """Return two rewards for each row, a mix of which has its mean and its trials' variance.

    For rates they are 0 and 1.
    """
    means = log.rewards
    if are_rates:
        return np.stack([np.zeros(len(means)), np.ones(len(means))])
    variances = _variances(log, counts) * np.maximum(1 - 1 / counts, 0)
    step = np.sqrt(variances)
    if means.min() >= 0:  # a model of counts takes no others
        step = np.minimum(step, means)
    rise = np.divide(variances, step, out=np.zeros(len(step)), where=step > 0)
    return np.stack([means - step, means + rise])


def _variances(log: Log, counts: Floats) -> Floats:
    """Return the variance of each row's trials, from how an arm's rows differ in one context.

    It is raised as Student's t would be when such rows are few. If there are none, all the arm's
    rows are compared, which overstates it.
    """
    arms = pd.factorize(log.arms)[0]
    alike = pd.factorize(row_hashes(replace(log, rewards=np.zeros(len(arms)))).whole)[0]
    has_repeats = np.bincount(arms, np.bincount(alike)[alike] > 1)[arms] > 0
    groups = pd.factorize(np.where(has_repeats, alike, -1 - arms))[0]
    free = np.bincount(arms, 1 - 1 / np.bincount(groups)[groups]).round()
    if (lone := (free[arms] == 0) & (counts > 1)).any():
        raise ValueError(
            f"arm {log.arms[lone.argmax()]!r} has one row, whose mean does not show how the "
            "rewards spread: give a row for each day, or --model logistic if these are rates"
        )
    centres = np.bincount(groups, counts * log.rewards) / np.bincount(groups, counts)
    free = np.maximum(free, 1)
    variances = np.bincount(arms, counts * (log.rewards - centres[groups]) ** 2) / free
    return np.asarray((variances * student_factor(free))[arms])


def cross_fit(
    dealt: Folds, untaught: Callable[[int], Policy], rng: np.random.Generator
) -> Iterator[tuple[Policy, NDArray[np.intp]]]:
    """Yield every row once, in batches, each with a policy fitted on other folds.

    A fold's policy learns from the next two, in a circle, so no two folds learn from each other
    and their errors are uncorrelated. Fitted on all four, they share their luck: with equal arms
    the intervals then covered the truth in 88% of logs.
    """
    log, folds = dealt[:2]
    with progress("Cross-fitting", (1 + TRAINING_FOLDS) * len(folds)) as bar:

        def batches(rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
            size = log.inputs.batch_rows
            for start in range(0, len(rows), size):
                yield (batch := rows[start : start + size])
                bar.update(len(batch))

        for fold in range(FOLDS):
            fitted = untaught(int(rng.integers(2**63)))
            training = np.flatnonzero((folds - fold - 1) % FOLDS < TRAINING_FOLDS)
            # In file order, the policy would follow drift and fit only the log's end.
            for batch in batches(np.random.default_rng(fold).permutation(training)):
                log.teach(fitted, batch)
            yield from ((fitted, batch) for batch in batches(np.flatnonzero(folds == fold)))
