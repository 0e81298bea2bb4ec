"""`report`: read an experiment, compare its arms with the control, and say what that shows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ulmc.features.spelling import fold, listing
from ulmc.logs import served
from ulmc.logs.description import Bound, Description, Success
from ulmc.logs.offers import Offers
from ulmc.reporting import cautions, experiment
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.experiment import Experiment
from ulmc.reporting.findings import Findings
from ulmc.reporting.result import Report
from ulmc.reporting.sequences import Lift, is_lopsided, lift_of
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.types import Amounts, Source
from ulmc.tables.features import Names
from ulmc.tables.labels import known_label

_MOST_ARMS = 1000


def report(
    log: Source | Sequence[Source] | Mapping[Any, Source],
    *,
    arm: str | None = None,
    reward: str | None = None,
    control: Label | None = None,
    time: str | None = None,
    propensity: str | float | None = None,
    alpha: float = 0.05,
    weight: str | None = None,
    out_of: str | None = None,
    success: Success = None,
    default_reward: float | None = None,
    minimize: bool = False,
    values: Amounts = None,
    costs: Amounts = None,
    unit: str | None = None,
    since: Bound = None,
    until: Bound = None,
    ignore: Names = None,
) -> Report:
    """Return what an experiment has shown: each arm's lift over the `control`, and a verdict.

    The intervals all hold together at every look, with a chance of 1 − `alpha`, even if the base
    rate and the split drift. So one may look every day, and stop as soon as there is a winner.

    `log` is a path, a data frame or a service's URL. With no `arm`, it is a list of files, a
    workbook or a dict of tables, of which each file, sheet or table is an arm. The other
    arguments are those of `evaluate`. The default control is the service's, or the arm named
    "control", or else the first.

    >>> import ulmc
    >>> import pandas as pd
    >>> clicks = [0, 1, 0, 0, 1, 1, 0, 0] * 250
    >>> log = pd.DataFrame({"offer": ["coat", "hat"] * 1000, "click": clicks})
    >>> ulmc.report(log, arm="offer", reward="click", propensity=0.5, control="coat").winner
    'hat'
    """
    alpha = checks.number("alpha", alpha, low=1e-12, high=0.5)
    minimize = checks.flag("minimize", minimize)
    roles: dict[str, Any] = {
        "propensity": propensity,
        "weight": weight,
        "out_of": out_of,
        "success": success,
        "default_reward": default_reward,
        "time": time,
    }
    status = None
    if served.is_url(log):
        from ulmc.serving.service import Service

        served.warn_of_unused(arm=arm, reward=reward, **roles)
        with Service(log) as service:
            status = service.status()
            try:
                stored = served.served_by(service, since, until, unit)
            except served.NothingFinal:
                return Report(Findings(alpha=alpha, status=status), status["problems"])
        rows = experiment.from_service(stored)
        minimize |= stored.policy._minimizes
        if control is None and stored.settings["control"] in rows.arms:
            control = stored.settings["control"]
    else:
        if reward is None:
            raise ValueError("name the column of rewards with --reward")
        arm_column = experiment.ADDED_ARM_COLUMN if arm is None else arm
        described = Description(arm_column, reward, since=since, until=until, unit=unit, **roles)
        if arm is None:
            rows = experiment.from_tables(log, described)
        else:
            rows = experiment.from_log(log, described, ignore)
    if len(rows.arms) > _MOST_ARMS:
        raise ValueError(f"there are {len(rows.arms):,} arms, and a report takes {_MOST_ARMS:,}")
    offers = Offers(rows.arms, values, costs, minimize, rows.offers or None)
    findings, warnings = _compare(rows, offers, _control(rows.arms, control), alpha)
    warnings += status["problems"] if status else []
    return Report(replace(findings, minimize=minimize, status=status), warnings)


def _compare(
    rows: Experiment, offers: Offers, control: int, alpha: float
) -> tuple[Findings, list[str]]:
    """Return the findings and the warnings. The arms share `alpha` equally (Bonferroni)."""
    comparer = Comparer(rows, offers)
    variance = comparer.unit_variance()
    others = [position for position in range(len(rows.arms)) if position != control]
    lifts: dict[Label, Lift] = {}
    lopsided = []
    obstacle = cautions.obstacle_to_all(comparer)
    for position in others:
        comparison = comparer.of_arms(position, control)
        lift = lift_of(comparison, alpha / len(others), variance)
        if comparer.has_own_propensities and is_lopsided(comparison):
            lopsided.append(rows.arms[position])
            lift = lift.withheld("their split is not what the propensities say")
        lifts[rows.arms[position]] = lift.withheld(obstacle)
    warnings = [
        *cautions.of_skipped_rows(rows),
        *cautions.of_split(comparer, lopsided),
        *cautions.of_traffic(comparer, lifts, control),
    ]
    holdout = None
    against_holdout = comparer.of_holdout()
    if against_holdout is not None:
        # `variance` is for two of the K arms, but this comparison has all the decisions.
        holdout = lift_of(against_holdout, alpha, variance * max(len(rows.arms) / 2, 1))
    findings = Findings(
        rows.arms,
        rows.arms[control],
        lifts,
        holdout,
        comparer.periods,
        comparer.sizes,
        comparer.totals,
        alpha,
        proviso=" That holds only if the split was random." if rows.uneven else "",
    )
    return findings, warnings


def _control(arms: Sequence[Label], given: Any) -> int:
    """Return the control's position among the arms."""
    if given is None:
        return next((position for position, arm in enumerate(arms) if fold(arm) == "control"), 0)
    label = given if given in arms else known_label(arms)(str(given), None)
    if label is None:
        raise ValueError(f"the control {given!r} is none of the arms, {listing(arms, 10)}")
    return arms.index(label)
