"""Estimating from a log what other policies would have earned: read, choose, score, conclude."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ulmc.evaluation import overlap
from ulmc.evaluation.folds import Untaught
from ulmc.evaluation.report import Evaluation, adjusted_estimate, report
from ulmc.evaluation.rules import NoSlates, Rules, loaded
from ulmc.evaluation.scorer import Scorer
from ulmc.evaluation.slates import evaluate_pages
from ulmc.features.columns import Column
from ulmc.features.spelling import listing
from ulmc.logs import leaks
from ulmc.logs.delays import finished
from ulmc.logs.log import Log, PolicySource, choose_columns, new_policy
from ulmc.logs.offers import Offers
from ulmc.logs.outcomes import Outcomes
from ulmc.logs.roles import Bound, Roles, Success
from ulmc.logs.served import ServiceLog
from ulmc.logs.source import TableLog, open_log
from ulmc.logs.units import as_units, with_units
from ulmc.models import Model
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.types import Amounts, Source
from ulmc.tables.features import Names
from ulmc.tables.notices import logger
from ulmc.tables.rewards import infer_model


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
    slate: str | None = None,
    slot: str | None = None,
    time: str | None = None,
    since: Bound = None,
    until: Bound = None,
    policy: PolicySource | None = None,
    policies: Mapping[Any, object] | None = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    text: Names = None,
    items: Source | None = None,
    model: Model | str | None = None,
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

    With the columns `slate` and `slot`, which are a row's page and its place on it, whole pages are
    scored. A rule is then a policy, a list of arms, or a function that gives a list for each page.

    >>> import ulmc
    >>> import pandas as pd
    >>> clicks = [0, 1, 0, 0, 1, 1, 0, 0] * 250
    >>> log = pd.DataFrame({"offer": ["coat", "hat"] * 1000, "click": clicks})
    >>> rules = {"hats": "hat"}
    >>> found = ulmc.evaluate(log, arm="offer", reward="click", propensity=0.5, policies=rules)
    >>> print(found.estimates.loc[("hats", "dr"), "value"].round(2))
    0.5
    """
    roles = Roles.among(locals())
    choice = roles.choice
    minimize = checks.flag("minimize", minimize)
    seed = checks.seed(seed)

    # Read the log, and make the rules.
    with open_log(log, roles, needed=["arm", "reward", "propensity"]) as source:
        given = loaded(policies, policy, source.has_items)
        outcomes, rules = _read(source, given, adds_singles=policies is None)
    minimize |= rules.minimizes
    if isinstance(source, ServiceLog):
        model = model or engine_of(source.policy).model
        minimize |= engine_of(source.policy).settings.minimize
    if model is None and outcomes.remarks:  # A unit's sum may be the odd 2 among 0s and 1s.
        model = infer_model(outcomes.rewards)
    reward_model = outcomes.model(model)

    # Choose the features.
    columns, item_columns = choose_columns(new_policy(outcomes, reward_model, 0), outcomes, choice)

    def untaught(columns: Sequence[Column]) -> Untaught:
        def make(policy_seed: int) -> Policy:
            fresh = new_policy(outcomes, reward_model, policy_seed)
            engine_of(fresh).adopt(columns, item_columns)
            engine_of(fresh).configure(minimize=minimize)
            return fresh

        return make

    # Score the rules, and conclude.
    rows = Log.of(outcomes, untaught(columns)(0))
    offers = Offers(list(rules.arms), values, costs, minimize, outcomes.offers)
    scorer = Scorer(outcomes, rules, offers, seed)
    warnings = [*leaks.of_fit(outcomes, rows.inputs.contexts.columns), *outcomes.remarks]
    warnings += offers.warnings()
    if outcomes.pages:
        found = evaluate_pages(rows, outcomes.pages, scorer, untaught(columns), minimize, warnings)
    else:
        confounders, uneven = _doubts(outcomes, rows)
        # Features that differ by arm may be outcomes, so the model leaves them out.
        plain = untaught([column for column in columns if column.name not in uneven])
        scored = scorer.score(replace(rows, inputs=rows.inputs.narrowed(plain(0))), plain)
        warnings += overlap.warnings(*scored, rules.unplayed(), scorer.propensities)
        warnings += [*confounders, *rules.obstacles.values()]
        if uneven:
            adjusted = scorer.score(rows, untaught(columns))
            warnings.append(
                f"column {listing(uneven)} differs by arm. If the split was random, it is an "
                "outcome that came after the choice, so it was left out. If the split was not, go "
                "by the estimate that adjusts for it: "
                + adjusted_estimate(scored, adjusted, rules.singles, minimize)
            )
        found = report(scored, rules.singles, minimize, warnings, bool(confounders), uneven)
    for warning in found.warnings:
        logger.warning(f"warning: {warning}")
    return found


def _read(
    source: TableLog | ServiceLog, given: dict[str, object], adds_singles: bool
) -> tuple[Outcomes, Rules]:
    if (source.roles.slate is None) != (source.roles.slot is None):
        raise ValueError("a log of slates needs both --slate and --slot")
    saved = [rule for rule in given.values() if isinstance(rule, Policy)]

    def read(outcomes: Outcomes) -> Outcomes:
        asked = source.roles.choice._replace(ignore=None).listed(outcomes.table)
        return as_units(finished(with_units(outcomes, [name for each in asked for name in each])))

    outcomes = read(source.read(saved))
    table, counts = outcomes.table, outcomes.counts
    if (table.rows if counts is None else counts.sum()) < 2:
        extent = "one row" if counts is None else "weights that add up to under 2"
        raise ValueError(f"{table.name} has {extent}, which is too few for an interval")
    try:
        return outcomes, Rules(outcomes, given, adds_singles)
    except NoSlates:
        if isinstance(source, TableLog):
            raise
    logger.warning("a rule gives single arms, so only the slates' top slots are scored")
    outcomes = read(source.read(saved, slates=False))
    return outcomes, Rules(outcomes, given, adds_singles)


def _doubts(outcomes: Outcomes, rows: Log) -> tuple[list[str], list[Label]]:
    """Return the warnings that rule a verdict out, or else the features that differ by arm."""
    features = rows.inputs.contexts.columns
    if confounders := outcomes.confounders(features):
        return confounders, []
    if date := outcomes.uneven_date(outcomes.table, outcomes.names):
        warning = (
            f"the arms' shares change with column {date!r}, so the arms met different times: "
            "give each row's propensity, or use `ulmc report`, which allows for that"
        )
        return [warning], []
    return [], outcomes.uneven(features)
