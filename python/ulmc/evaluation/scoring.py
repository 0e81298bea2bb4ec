"""Scoring each row of a log with policies and reward models that have not learned from it."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.evaluation import served
from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.report import Evaluation, report
from ulmc.features.spelling import listing
from ulmc.logs import fingerprints
from ulmc.logs.log import (
    Inputs,
    Log,
    PolicySource,
    arms_of,
    as_policy,
    choose_columns,
    new_policy,
    read_arms,
    read_items,
)
from ulmc.policies.tabular import Policy, Tabular
from ulmc.support import checks
from ulmc.support.checks import Floats, distinct
from ulmc.tables.features import Choice, Names
from ulmc.tables.notices import counted, logger, progress
from ulmc.tables.reading import Source, read_table
from ulmc.tables.rewards import read_propensities, read_rewards

FOLDS = 5
TRAINING_FOLDS = (FOLDS - 1) // 2


def evaluate(
    log: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    policy: PolicySource | None = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    text: Names = None,
    items: Source | None = None,
    model: Any = None,
    seed: int | None = 0,
) -> Evaluation:
    """Estimate what policies would have earned on a log, given as a path or a data frame.

    `propensity` names the column with the probability that the logging policy gave the logged
    arm. Three policies are compared: "logging", "uniform" over the log's arms, and either the
    given "policy" or "ulmc", which is fitted for each fifth of the rows on two others. The
    reward model is always fitted that way; the other arguments describe it, as in `fit`. A policy
    that `fit` has taught rows of this log is refused. With `items`, the policies and the reward
    model are shared ones over that catalogue. The URL of a `Service` needs no column named.
    """
    if served.is_url(log):
        found = served.read_service(str(log))
        log, arm, reward, propensity = (
            found[name] for name in ("log", "arm", "reward", "propensity")
        )
        model, items = model or found["model"], found["items"]
    if arm is None or reward is None or propensity is None:
        raise ValueError("name the log's columns with --arm, --reward and --propensity")
    seed = checks.seed(seed)
    target = None if policy is None else as_policy(policy, items)
    table = read_table(log, [arm, reward, propensity])
    roles = table.find(arm, reward, propensity)
    catalogue = read_items(items, target, arm)
    arms = read_arms(table, roles[0], target, catalogue)
    rewards, model = read_rewards(table, roles[1], model)
    propensities = read_propensities(table, roles[2])
    if table.rows < 2:
        raise ValueError(f"{table.name} has one row, which is too few for an interval")

    logged = distinct(arms)
    labels = list(dict.fromkeys([*arms_of(target, catalogue), *logged]))
    choice = Choice(features, ignore, categorical, text)
    columns = choose_columns(
        new_policy(labels, catalogue, model, 0), table, roles, catalogue, choice
    )

    def untaught(seed: int) -> Policy:
        Tabular(policy := new_policy(labels, catalogue, model, seed)).adopt(*columns)
        return policy

    rows = Log(table, arms, rewards, Inputs.of(untaught(0), table, roles, catalogue, learning=True))
    played = pd.Index(labels, dtype=object).get_indexer(arms)
    in_log = np.bincount(played, minlength=len(labels)) > 0
    unseen = _unseen_inputs(target, rows, roles) if target else rows.inputs

    name = "policy" if target else "ulmc"
    scores = {
        key: Scores(np.ones(table.rows), np.zeros(table.rows))
        for key in ("logging", "uniform", name)
    }
    unlogged = 0.0
    for fitted, batch in _cross_fit(rows, untaught, seed):
        answers = rows.inputs.answers(fitted, batch)
        expected = answers.expected_rewards()
        chances = (unseen.answers(target, batch) if target else answers).probabilities()
        chances = np.pad(chances, [(0, 0), (0, len(labels) - chances.shape[1])])
        unlogged += chances[:, ~in_log].sum() / table.rows
        cells = np.arange(len(batch)), played[batch]
        uniform = np.broadcast_to(in_log / len(logged), chances.shape)
        for key, matrix in (("uniform", uniform), (name, chances)):
            scores[key].weights[batch] = weights = matrix[cells] / propensities[batch]
            scores[key].modelled[batch] = (matrix * expected).sum(1) - weights * expected[cells]

    warnings = [text for key, score in scores.items() for text in _overlap(key, score, rewards)]
    if unlogged > 0.01:
        never = listing(label for label, found in zip(labels, in_log, strict=True) if not found)
        warnings.append(
            f"poor overlap: {unlogged:.0%} of the policy's choices are arms that the log never "
            f"played ({never}), so the estimates for it are biased"
        )
    if np.ptp(rewards) == 0:
        warnings.append(f"every reward is {rewards[0]:g}, so the log says little about any policy")
    for warning in warnings:
        logger.warning(f"warning: {warning}")
    return report(scores, rewards, warnings)


def _unseen_inputs(policy: Policy, log: Log, roles: list[str]) -> Inputs:
    """Return the log's inputs as a policy takes them, if it can fairly be scored on them."""
    table, arms = log.table, arms_of(policy, log.inputs.items)
    if not set(log.arms) & set(arms):
        raise ValueError(
            f"column {roles[0]!r} of {table.name} has none of the policy's arms, {listing(arms)}"
        )
    inputs = Inputs.of(policy, table, roles, log.inputs.items, learning=False)
    hashes = fingerprints.row_hashes(Log(table, log.arms, log.rewards, inputs))
    if fingerprints.has_learned(policy, hashes):
        raise ValueError(
            f"the policy was trained on rows of {table.name}, so its score there would be too "
            "good: evaluate it on another log, or leave out --policy to score each row with a "
            "policy fitted on other rows"
        )
    if "logs" not in Tabular(policy).notes:
        logger.warning("the policy was not made by fit: make sure it has not trained on this log")
    return inputs


def _cross_fit(
    log: Log, untaught: Callable[[int], Policy], seed: int
) -> Iterator[tuple[Policy, NDArray[np.intp]]]:
    """Yield every row once, in batches, each with a policy fitted on other folds.

    A fold's policy learns from the next two, in a circle, so no two folds learn from each other
    and their errors are uncorrelated. Fitted on all four, they share their luck: with equal arms
    the intervals then covered the truth in 88% of logs.
    """
    rng = np.random.default_rng(seed)
    folds = rng.permutation(log.table.rows) % FOLDS
    with progress("Cross-fitting", (1 + TRAINING_FOLDS) * len(folds)) as bar:

        def batches(mask: NDArray[np.bool_]) -> Iterator[NDArray[np.intp]]:
            rows, size = np.flatnonzero(mask), log.inputs.batch_rows
            for start in range(0, len(rows), size):
                yield (batch := rows[start : start + size])
                bar.update(len(batch))

        for fold in range(FOLDS):
            fitted = untaught(int(rng.integers(2**63)))
            for batch in batches((folds - fold - 1) % FOLDS < TRAINING_FOLDS):
                log.teach(fitted, batch)
            yield from ((fitted, batch) for batch in batches(folds == fold))


def _overlap(name: str, scores: Scores, rewards: Floats) -> Iterator[str]:
    """Yield the signs that a log says little, or something wrong, about a policy."""
    rows, effective = len(rewards), scores.effective_rows
    if effective < rows / 10 or scores.rests_on_few_rows:
        yield (
            f"poor overlap for {name}: the effective sample size is {effective:,.0f} of "
            f"{counted(rows, 'row')}, so a few rows carry its estimates, and the intervals may "
            "be too narrow"
        )
    mean = scores.weights.mean()
    if abs(mean - 1) > 0.05 + 4 * scores.weights.std() / math.sqrt(rows):
        yield (
            f"poor overlap for {name}, or wrong propensities: its weights average {mean:.3g}, and "
            "would average 1 if the logging policy could play all that it does"
        )
