"""`report`: read an experiment, compare its arms with the control, and say what that shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulmc.features.spelling import fold, listing
from ulmc.logs.offers import Offers
from ulmc.logs.outcomes import NothingFinal, Outcomes
from ulmc.logs.roles import Bound, Roles, Success
from ulmc.logs.served import ServiceLog
from ulmc.logs.source import Sources, open_log
from ulmc.policies.base import engine_of
from ulmc.reporting import cautions, lifts
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.experiment import read_experiment, uneven_columns
from ulmc.reporting.findings import Findings, Segment
from ulmc.reporting.periods import periods_of
from ulmc.reporting.result import Report
from ulmc.reporting.segments import feature_of, sway_of
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.types import Amounts
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.labels import known_label

_MOST_ARMS = 1000
_MOST_SWAYING = 3  # features, by which a service's report has segments


def report(
    log: Sources,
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
    by: Names = None,
) -> Report:
    """Return what an experiment has shown: each arm's lift over the `control`, and a verdict.

    The intervals all hold together at every look, with a chance of 1 − `alpha`, even if the base
    rate and the split drift. So one may look every day, and stop as soon as there is a winner.

    `log` is a path, a data frame or a service's URL. With no `arm`, it is a list of files, a
    workbook or a dict of tables, of which each file, sheet or table is an arm. The other
    arguments are those of `evaluate`. The default control is the service's, or the arm named
    "control", or else the first.

    A lift is over all the visitors, also if the policy gives different ones different arms. `by`
    names columns whose values are the `segments`, which each get lifts of their own. For a service
    it defaults to the few features that most sway the policy's choices.

    >>> import ulmc
    >>> import pandas as pd
    >>> clicks = [0, 1, 0, 0, 1, 1, 0, 0] * 250
    >>> log = pd.DataFrame({"offer": ["coat", "hat"] * 1000, "click": clicks})
    >>> ulmc.report(log, arm="offer", reward="click", propensity=0.5, control="coat").winner
    'hat'
    """
    roles = replace(Roles.among(locals()), finds_time=True)
    alpha = checks.number("alpha", alpha, low=1e-12, high=0.5)
    minimize = checks.flag("minimize", minimize)
    with open_log(log, roles, needed=["reward"]) as source:
        status = usual_control = None
        if isinstance(source, ServiceLog):
            status = source.service.status()
            usual_control = source.service.settings["control"]
            minimize |= engine_of(source.policy).settings.minimize
        problems = status["problems"] if status else []
        try:
            rows = read_experiment(source, by)
        except NothingFinal as error:
            reasons = problems if status else [cautions.sentence(str(error))]
            return Report(Findings(alpha=alpha, warnings=reasons, status=status))
    if control is None and usual_control in rows.arms:
        control = usual_control
    if len(rows.arms) > _MOST_ARMS:
        raise ValueError(f"there are {len(rows.arms):,} arms, and a report takes {_MOST_ARMS:,}")
    offers = Offers(rows.arms, values, costs, minimize, rows.offers)
    found = _compare(rows, offers, _control(rows.arms, control), alpha, by)
    warnings = [*found.warnings, *map(cautions.sentence, offers.warnings()), *problems]
    return Report(replace(found, minimize=minimize, warnings=warnings, status=status))


def _compare(
    rows: Outcomes,
    offers: Offers,
    control: int,
    alpha: float,
    by: Names = None,
) -> Findings:
    """Compare each arm with the control, over all the visitors and in each segment."""
    periods = periods_of(rows.times, len(rows.played))
    sway = sway_of(rows, periods.codes)
    amounts = offers.of_played(np.arange(len(rows.played)), rows.played)
    comparer = Comparer(rows, amounts, periods.codes, is_swayed=bool(sway.features))
    others = [position for position in range(len(rows.arms)) if position != control]
    obstacle = cautions.obstacle_to_all(comparer)
    overall = lifts.of_arms(comparer, others, control, alpha, obstacle)
    uneven = uneven_columns(rows)

    swaying = sway.features[:_MOST_SWAYING]
    if by is None:
        # These features were picked by what the log shows, so all that were tried share `alpha`.
        features = swaying if rows.offers else []
        tried = sway.segments_tried
    else:
        features = [feature_of(rows.table, name) for name in _columns(rows, by)]
        tried = sum(len(feature.values) for feature in features)
    segments: list[Segment] = []
    for feature in features:
        why = "the column may be an outcome" if feature.name in uneven else obstacle
        segments += lifts.of_segments(comparer, feature, control, alpha / tried, why)

    lopsided = [arm for arm, lift in overall.items() if lift.obstacle == lifts.LOPSIDED]
    warnings = [
        *cautions.of_rows(rows),
        *cautions.of_split(comparer, lopsided, uneven),
        *cautions.of_traffic(comparer, overall, control),
    ]
    return Findings(
        rows.arms,
        rows.arms[control],
        overall,
        lifts.of_policy(comparer, alpha),
        periods,
        comparer.sizes,
        comparer.totals,
        alpha,
        proviso=" That holds only if the split was random." if uneven else "",
        warnings=warnings,
        segments=segments,
        personalises=sway.personalises,
        swaying=[feature.name for feature in swaying],
    )


def _columns(rows: Outcomes, by: Names) -> list[str]:
    names = rows.table.find(*ColumnSelection(by).listed(rows.table)[0])
    for role, name in rows.names.items():
        if name in names and role not in ("time", "unit"):
            raise ValueError(f"column {name!r} describes the decision, so it cannot be --by")
    return names


def _control(arms: Sequence[Label], given: Label | None) -> int:
    """Return the control's position among the arms."""
    if given is None:
        return next((position for position, arm in enumerate(arms) if fold(arm) == "control"), 0)
    label = given if given in arms else known_label(arms)(str(given), None)
    if label is None:
        raise ValueError(f"the control {given!r} is none of the arms, {listing(arms, 10)}")
    return arms.index(label)
