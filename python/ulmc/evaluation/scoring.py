"""Estimating from a log what other policies would have earned: read, choose, score, conclude."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmc.evaluation import overlap
from ulmc.evaluation.report import Doubts, Evaluation, adjusted_estimate, report
from ulmc.evaluation.rules import NoSlates, Rules, loaded
from ulmc.evaluation.scorer import Scorer
from ulmc.evaluation.slates import evaluate_pages, pages_of
from ulmc.evaluation.split import Split
from ulmc.features.columns import Column
from ulmc.features.spelling import listing
from ulmc.logs import diagnostics, served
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
from ulmc.logs.offers import Offers
from ulmc.logs.outcomes import Outcomes, read_outcomes
from ulmc.logs.units import Units, find_units
from ulmc.models import Model
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import distinct
from ulmc.support.types import Amounts, Source
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.notices import logger

_FEW_ARMS = 8  # With up to this many arms, each is also scored alone by default.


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
    policies: Mapping[Any, Any] | None = None,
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
    minimize = checks.flag("minimize", minimize)
    roles: dict[str, Any] = {
        "propensity": propensity,
        "weight": weight,
        "out_of": out_of,
        "success": success,
        "default_reward": default_reward,
        "time": time,
        "slate": slate,
        "slot": slot,
    }
    choice = ColumnSelection(features, ignore, categorical, text)
    task = _Task(policy, policies, choice, model, values, costs, minimize, checks.seed(seed))
    if served.is_url(log):
        from ulmc.serving.service import Service

        served.warn_of_unused(arm=arm, reward=reward, **roles)
        with Service(log) as service:
            try:
                return _of_service(served.served_by(service, since, until, unit, slates=True), task)
            except NoSlates:
                logger.warning("a rule gives single arms, so only the slates' top slots are scored")
                return _of_service(served.served_by(service, since, until, unit), task)
    if arm is None or reward is None or propensity is None:
        raise ValueError(
            "name the log's columns with --arm, --reward and --propensity, which may also be a "
            "number, such as 0.5 for an even A/B test, or 'observed' for an uneven one"
        )
    if (slate is None) != (slot is None):
        raise ValueError("a log of slates needs both --slate and --slot")
    described = Description(arm, reward, since=since, until=until, unit=unit, **roles)
    return _of_table(log, described, items, task, service=None)


class _Task(NamedTuple):
    """What `evaluate` was asked, apart from the log."""

    policy: PolicySource | None
    policies: Mapping[Any, Any] | None
    choice: ColumnSelection
    model: Any
    values: Amounts
    costs: Amounts
    minimize: bool
    seed: int


def _of_service(service: served.Served, task: _Task) -> Evaluation:
    live = service.policy
    task = task._replace(model=task.model or live._model, minimize=task.minimize or live._minimizes)
    return _of_table(service.log, service.description, service.items, task, service)


def _of_table(
    log: Source,
    described: Description,
    items: Source | None,
    task: _Task,
    service: served.Served | None,
) -> Evaluation:
    policy, policies, choice, model, values, costs, minimize, seed = task
    given = loaded(policies, policy, items)
    saved = [rule for rule in given.values() if isinstance(rule, Policy)]
    first_saved = next(iter(saved), None)

    # Read the log.
    outcomes = read_outcomes(log, described, names_of(*saved) + choice.verbatim_columns)
    table = outcomes.table
    propensities = outcomes.propensities
    assert propensities is not None
    model = outcomes.model(model)
    _require_two_rows(outcomes)
    catalogue = read_items(items, first_saved, described.arm)
    if service is None:
        arms = read_arms(table, outcomes.names["arm"], first_saved, catalogue)
    else:
        arms = service.own["arm"].to_numpy(object)
        service.refuse_trained(saved)
    logged = distinct(arms)
    codes = pd.factorize(arms)[0]

    # Choose the units and the features.
    asked = [name for names in choice._replace(ignore=None).listed(table) for name in names]
    units = find_units(outcomes, codes, asked)
    taken = list(dict.fromkeys([*outcomes.taken, *([units.column] if units else [])]))
    blank = new_policy(logged, catalogue, model, seed=0)
    context_columns, item_columns = choose_columns(blank, table, taken, catalogue, choice)
    blank._adopt(context_columns, item_columns)
    inputs = Inputs.of(blank, table, taken, catalogue, learning=True)
    rows = Log(
        np.arange(table.rows), arms, outcomes.rewards, inputs, outcomes.counts, slots=outcomes.slots
    )

    # Make the rules.
    pages = None if outcomes.slots is None else pages_of(outcomes)
    visible = ("time", "unit", "slate")
    hidden = [name for role, name in outcomes.names.items() if role not in visible]
    maker = Rules(rows, table, hidden, arms_of(blank, catalogue))
    singles = {}
    if policies is None and pages is None and 1 < len(logged) <= _FEW_ARMS:
        singles = {f"always {label}": label for label in logged}
    rules: dict[str, Any] = {"uniform": maker.uniform()}
    if policy is None:
        rules["ulmc"] = None  # The scorer fits this policy on the other folds.
    for name, rule in (given | singles).items():
        if pages is None:
            rules[name] = maker.of(name, rule)
        else:
            rules[name] = maker.of_pages(name, rule, pages.firsts, pages.is_filled.shape[1])
    minimize |= maker.minimizes
    labels = list(maker.arms)
    offers = Offers(labels, values, costs, minimize, service.offers if service else None)
    scorer = Scorer(rules, labels, propensities, offers, units.codes if units else None, seed)

    def untaught(columns: Sequence[Column]) -> Callable[[int], Policy]:
        """Return a function from a seed to a new policy with these context columns."""

        def make(policy_seed: int) -> Policy:
            fresh = new_policy(logged, catalogue, model, policy_seed)
            fresh._adopt(columns, item_columns)
            fresh._change(minimize=minimize)
            return fresh

        return make

    if pages is not None:
        evaluation = evaluate_pages(rows, pages, scorer, untaught(context_columns), minimize)
        warnings = [*diagnostics.of_fit(outcomes, inputs), *evaluation.warnings]
        _log_warnings(warnings)
        return replace(evaluation, warnings=tuple(warnings))

    # Score the rules. Features that differ by arm may be outcomes, so the model leaves them out.
    doubts = _doubts(outcomes, inputs, codes, units)
    without_uneven = untaught(
        [column for column in context_columns if column.name not in doubts.uneven]
    )
    scored = scorer.score(replace(rows, inputs=inputs.narrowed(without_uneven(0))), without_uneven)

    # Conclude.
    warnings = diagnostics.of_fit(outcomes, inputs)
    warnings += overlap.warnings(*scored, maker.unplayed(), propensities)
    warnings += doubts.confounders
    if doubts.uneven:
        adjusted = adjusted_estimate(
            scored, scorer.score(rows, untaught(context_columns)), list(singles), minimize
        )
        warnings.append(
            f"column {listing(doubts.uneven)} differs by arm. If the split was random, it is an "
            "outcome that came after the choice, so it was left out. If the split was not, go by "
            f"the estimate that adjusts for it: {adjusted}"
        )
    _log_warnings(warnings)
    return report(*scored, list(singles), minimize, warnings, doubts)


def _log_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        logger.warning(f"warning: {warning}")


def _require_two_rows(outcomes: Outcomes) -> None:
    table, counts = outcomes.table, outcomes.counts
    if (table.rows if counts is None else counts.sum()) < 2:
        extent = "one row" if counts is None else "weights that add up to under 2"
        raise ValueError(f"{table.name} has {extent}, which is too few for an interval")


def _doubts(outcomes: Outcomes, inputs: Inputs, arms: Any, units: Units | None) -> Doubts:
    confounders = diagnostics.of_comparison(outcomes, inputs, arms)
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
