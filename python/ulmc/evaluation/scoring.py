"""Scoring each row of a log with policies and reward models that have not learned from it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ulmc.evaluation import overlap, served
from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.folds import Folds, cross_fit, deal
from ulmc.evaluation.report import Evaluation, report
from ulmc.evaluation.rules import Rule, Rules, loaded
from ulmc.logs.balancing import balanced
from ulmc.logs.log import (
    Inputs,
    Log,
    PolicySource,
    arms_of,
    choose_columns,
    names_of,
    new_policy,
    read_arms,
    read_items,
)
from ulmc.logs.outcomes import Roles, read_outcomes
from ulmc.models import Logistic
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import Floats, Label, distinct
from ulmc.tables.features import Choice, Names
from ulmc.tables.notices import logger
from ulmc.tables.reading import Source

_FEW_ARMS = 8


def evaluate(
    log: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | float | None = None,
    weight: str | None = None,
    default_reward: float | None = None,
    minimize: bool = False,
    policy: PolicySource | None = None,
    policies: Mapping[Any, Any] | None = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    text: Names = None,
    items: Source | None = None,
    model: Any = None,
    seed: int | None = 0,
) -> Evaluation:
    """Estimate what policies would have earned on a log, given as a path or a data frame.

    `propensity` is the probability that the logging policy gave the logged arm: a column, or one
    number. The report has "logging", "uniform" over the log's arms, and either the given "policy"
    or "ulmc", which is fitted for each fifth of the rows on two others. Then come the `policies`,
    by name, or else each single arm if there are few. Each of those is a policy or its file, an
    arm's label, or a function from a data frame of contexts to an arm a row.

    The reward model is always fitted as "ulmc" is; the other arguments are those of `fit`. A policy
    that `fit` has taught rows of this log is refused. With `items`, the policies and the reward
    model are shared ones over that catalogue. The URL of a `Service` needs no column named.
    """
    minimize = checks.flag("minimize", minimize)
    if served.is_url(log):
        found = served.read_service(str(log))
        log, arm, reward, propensity = (
            found[name] for name in ("log", "arm", "reward", "propensity")
        )
        model, items = model or found["model"], found["items"]
        minimize |= found["minimize"]
    if arm is None or reward is None or propensity is None:
        raise ValueError(
            "name the log's columns with --arm, --reward and --propensity, which may also be a "
            "number, such as 0.5 for an even A/B test"
        )
    rng = np.random.default_rng(checks.seed(seed))
    given = loaded(policies, policy, items)
    saved = [rule for rule in given.values() if isinstance(rule, Policy)]
    first = next(iter(saved), None)
    roles = Roles(arm, reward, propensity, weight)
    choice = Choice(features, ignore, categorical, text)
    outcomes = read_outcomes(log, roles, default_reward, model, names_of(*saved) + choice.spelled)
    table, taken, rewards, model, propensities, counts, _ = outcomes
    assert propensities is not None
    if (table.rows if counts is None else counts.sum()) < 2:
        extent = "one row" if counts is None else "weights that add up to under 2"
        raise ValueError(f"{table.name} has {extent}, which is too few for an interval")
    catalogue = read_items(items, first, arm)
    arms = read_arms(table, taken[0], first, catalogue)
    logged = distinct(arms)

    blank = new_policy(logged, catalogue, model, 0)
    columns = choose_columns(blank, table, taken, catalogue, choice)
    blank._adopt(*columns)
    inputs = Inputs.of(blank, table, taken, catalogue, learning=True)
    rows = Log(np.arange(table.rows), arms, rewards, inputs, counts)

    maker = Rules(rows, table, taken, arms_of(blank, catalogue))
    singles = {f"always {label}": label for label in logged}
    singles = singles if policies is None and 1 < len(logged) <= _FEW_ARMS else {}
    rules: dict[str, Rule | None] = {"uniform": maker.uniform()}
    rules |= {"ulmc": None} if policy is None else {}
    rules |= {name: maker.of(name, rule) for name, rule in (given | singles).items()}
    minimize |= maker.minimizes

    def untaught(seed: int) -> Policy:
        policy = new_policy(logged, catalogue, model, seed)
        policy._adopt(*columns)
        policy._change(minimize=minimize)
        return policy

    rows = balanced(rows, propensities, blank)
    dealt = deal(rows, counts, isinstance(getattr(model, "family", model), Logistic), rng)
    scores = _scores(dealt, rules, list(maker.arms), propensities, untaught, rng)
    confounders = outcomes.confounders(inputs, arms)
    overlaps = overlap.warnings(scores, dealt.sample, maker.unplayed(), propensities)
    warnings = [*outcomes.warnings(inputs), *overlaps, *confounders]
    for warning in warnings:
        logger.warning(f"warning: {warning}")
    return report(scores, dealt.sample, list(singles), minimize, warnings, bool(confounders))


def _scores(
    dealt: Folds,
    rules: Mapping[str, Rule | None],
    labels: list[Label],
    propensities: Floats,
    untaught: Callable[[int], Policy],
    rng: np.random.Generator,
) -> dict[str, Scores]:
    """Return the scores of the logging policy and the rules, where None is the folds' policies."""
    log, sample, sampled = dealt.log, dealt.sample, dealt.sampled
    played = pd.Index(labels, dtype=object).get_indexer(log.arms)
    is_logged = np.bincount(played, minlength=len(labels)) > 0
    found = {name: np.empty((3, len(played))) for name in rules}
    for fitted, batch in cross_fit(dealt, untaught, rng):
        rows, arms = log.rows[batch], played[batch, None]
        expected = log.inputs.expected_rewards(fitted, rows)
        known = expected.shape[1]
        # A rule may choose an arm that the reward model does not know.
        expected = np.pad(expected, [(0, 0), (0, len(labels) - known)], "mean")
        predicted = np.take_along_axis(expected, arms, 1)[:, 0]
        for name, rule in rules.items():
            if rule is None:
                positions, chances = np.arange(known)[None], log.inputs.probabilities(fitted, rows)
            else:
                positions, chances = rule(rows)
            agreement = (chances * (positions == arms)).sum(axis=1)
            weights = agreement / propensities[rows]
            modelled = (chances * np.take_along_axis(expected, positions, 1)).sum(axis=1)
            unlogged = (chances * ~is_logged[positions]).sum(axis=1)
            unsupported = np.where(propensities[rows] == 1, 1 - agreement, unlogged)
            found[name][:, batch] = weights, modelled - weights * predicted, unsupported
    scores = {"logging": Scores(np.ones(len(sampled)), np.zeros(len(sampled)))}
    for name, (weights, modelled, unsupported) in found.items():
        score = Scores(weights[sampled], modelled[sampled], sample.mean(unsupported[sampled]))
        scores[name] = overlap.with_deficit(score, sample)
    return scores
