"""Estimating from a log what other policies would have earned: read, choose, score, conclude."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ulmc.evaluation import overlap
from ulmc.evaluation.report import Doubts, Evaluation, adjusted_estimate, report
from ulmc.evaluation.rules import Rule, Rules, loaded
from ulmc.evaluation.scoring import Scorer
from ulmc.evaluation.split import Split
from ulmc.features.columns import Column
from ulmc.features.spelling import listing
from ulmc.logs import served, suspicions
from ulmc.logs.description import Bound, Description, Success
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
from ulmc.logs.offers import Amounts, Offers
from ulmc.logs.outcomes import Outcomes, read_outcomes
from ulmc.logs.units import Units, find_units
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import distinct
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
    out_of: str | None = None,
    success: Success = None,
    default_reward: float | None = None,
    minimize: bool = False,
    values: Amounts = None,
    costs: Amounts = None,
    unit: str | None = None,
    time: str | None = None,
    since: Bound = None,
    until: Bound = None,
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
    """Estimate what policies would have earned on a log: a path, a data frame or a service's URL.

    `propensity` is the probability that the logging policy gave the logged arm: a column, one
    number, or "observed" for a fixed split with the log's own shares. With `values` and `costs`,
    a row earns value × reward − cost. The rows of one `unit`, such as a user, are not independent.

    The report has "logging", "uniform" over the log's arms, and either the given "policy"
    or "ulmc", which is fitted for each fifth of the rows on two others. Then come the `policies`,
    by name, or else each single arm if there are few. Each of those is a policy or its file, an
    arm's label, or a function from a data frame of contexts to an arm a row.

    The reward model is always fitted as "ulmc" is; the other arguments are those of `fit`. A policy
    that `fit` has taught rows of this log is refused. With `items`, the policies and the reward
    model are shared ones over that catalogue. The URL of a `Service` needs no column named.
    """
    minimize = checks.flag("minimize", minimize)
    service = None
    if served.is_url(log):
        served.warn_of_unused(arm=arm, reward=reward, propensity=propensity, weight=weight)
        service = served.read_service(log, since, until, unit)
        log, described, items = service.log, service.description, service.items
        model = model or service.policy._model
        minimize |= service.policy._minimizes
    elif arm is None or reward is None or propensity is None:
        raise ValueError(
            "name the log's columns with --arm, --reward and --propensity, which may also be a "
            "number, such as 0.5 for an even A/B test, or 'observed' for an uneven one"
        )
    else:
        described = Description(
            arm,
            reward,
            propensity,
            weight,
            out_of,
            success,
            default_reward,
            time,
            since,
            until,
            unit,
        )
    given = loaded(policies, policy, items)
    saved = [rule for rule in given.values() if isinstance(rule, Policy)]
    first = next(iter(saved), None)
    choice = Choice(features, ignore, categorical, text)

    # Read the log.
    outcomes = read_outcomes(log, described, names_of(*saved) + choice.spelled)
    table, propensities = outcomes.table, outcomes.propensities
    assert propensities is not None
    model = outcomes.model(model)
    _require_two_rows(outcomes)
    catalogue = read_items(items, first, described.arm)
    if service is None:
        arms = read_arms(table, outcomes.names["arm"], first, catalogue)
    else:
        arms = service.own["arm"].to_numpy(object)
        service.refuse_trained(saved)
    logged = distinct(arms)
    codes = pd.factorize(arms)[0]

    # Choose the units and the features.
    asked = [name for names in choice._replace(ignore=None).listed(table) for name in names]
    units = find_units(outcomes, codes, asked)
    taken = list(dict.fromkeys([*outcomes.taken, *([units.column] if units else [])]))
    blank = new_policy(logged, catalogue, model, 0)
    context, of_items = choose_columns(blank, table, taken, catalogue, choice)
    blank._adopt(context, of_items)
    inputs = Inputs.of(blank, table, taken, catalogue, learning=True)
    rows = Log(np.arange(table.rows), arms, outcomes.rewards, inputs, outcomes.counts)
    doubts = _doubts(outcomes, inputs, codes, units)

    # Score the policies.
    hidden = [name for role, name in outcomes.names.items() if role not in ("time", "unit")]
    maker = Rules(rows, table, hidden, arms_of(blank, catalogue))
    singles = {f"always {label}": label for label in logged}
    singles = singles if policies is None and 1 < len(logged) <= _FEW_ARMS else {}
    rules: dict[str, Rule | None] = {"uniform": maker.uniform()}
    rules |= {"ulmc": None} if policy is None else {}
    rules |= {name: maker.of(name, rule) for name, rule in (given | singles).items()}
    minimize |= maker.minimizes
    labels = list(maker.arms)
    offers = Offers(labels, values, costs, minimize, service.offers if service else None)
    scorer = Scorer(
        rules, labels, propensities, offers, units.codes if units else None, checks.seed(seed)
    )

    def untaught(columns: Sequence[Column]) -> Callable[[int], Policy]:
        def make(own_seed: int) -> Policy:
            fresh = new_policy(logged, catalogue, model, own_seed)
            fresh._adopt(columns, of_items)
            fresh._change(minimize=minimize)
            return fresh

        return make

    earlier = untaught([column for column in context if column.name not in doubts.uneven])
    scored = scorer.score(replace(rows, inputs=inputs.narrowed(earlier(0))), earlier)

    # Conclude.
    warnings = suspicions.of_fit(outcomes, inputs)
    warnings += overlap.warnings(*scored, maker.unplayed(), propensities)
    warnings += doubts.confounders
    if doubts.uneven:
        adjusted = adjusted_estimate(
            scored, scorer.score(rows, untaught(context)), list(singles), minimize
        )
        warnings.append(
            f"column {listing(doubts.uneven)} differs by arm. If the split was random, it is an "
            "outcome that came after the choice, so it was left out. If the split was not, go by "
            f"the estimate that adjusts for it: {adjusted}"
        )
    for warning in warnings:
        logger.warning(f"warning: {warning}")
    return report(*scored, list(singles), minimize, warnings, doubts)


def _require_two_rows(outcomes: Outcomes) -> None:
    table, counts = outcomes.table, outcomes.counts
    if (table.rows if counts is None else counts.sum()) < 2:
        extent = "one row" if counts is None else "weights that add up to under 2"
        raise ValueError(f"{table.name} has {extent}, which is too few for an interval")


def _doubts(outcomes: Outcomes, inputs: Inputs, arms: Any, units: Units | None) -> Doubts:
    confounders = suspicions.of_comparison(outcomes, inputs, arms)
    if confounders or not outcomes.has_fixed_split(arms):
        return Doubts(confounders)
    split = Split(outcomes, arms, units)
    if dates := split.uneven_dates():
        return Doubts(
            [
                f"the arms' shares change with column {dates[0]!r}, so the arms met different "
                "times: give each row's propensity, or use `ulmc report`, which allows for that"
            ]
        )
    return Doubts([], split.uneven_features(inputs.contexts.columns))
