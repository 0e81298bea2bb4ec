"""A report as one HTML page."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

import jinja2

from ulmc.reporting import verdicts
from ulmc.reporting.charts import charts_of, colours_of
from ulmc.reporting.findings import Findings, Segment
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Label

_MOST_DRAWN = 5  # arms in a segment, beside the control
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ulmc.reporting", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(found: Findings, verdict: str, rows: list[dict[str, Any]], interval_title: str) -> str:
    def standing(lift: Lift) -> str:
        if verdicts.is_better(lift, found.minimize):
            return "better"
        return "worse" if verdicts.is_worse(lift, found.minimize) else "undecided"

    if found.personalises:
        has_winner = found.holdout is not None and verdicts.is_better(found.holdout, found.minimize)
    else:
        has_winner = verdicts.winner_of(found.lifts, found.control, found.minimize) is not None
    drawn = [(segment, _most_played(segment)) for segment in found.segments]
    by_segment = [segment.lifts[arm] for segment, arms in drawn for arm in arms]
    return _TEMPLATES.get_template("page.html").render(
        verdict=verdict,
        has_winner=has_winner,
        personalises=found.personalises,
        warnings=found.warnings,
        rows=rows,
        interval_title=interval_title,
        place=_scale([row["found"] for row in rows if row["found"]]),
        segments=drawn,
        control=found.control,
        place_in_segment=_scale(by_segment),
        colours=colours_of(found),
        figure=verdicts.figure,
        standing=standing,
        charts=charts_of(found),
        status=found.status,
        decisions=found.sizes.sum(),
        made=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    )


def _most_played(segment: Segment) -> list[Label]:
    """Return the arms that a segment gets most, but for the control, in their usual order."""
    most = sorted(segment.lifts, key=lambda arm: -segment.shares[arm])[:_MOST_DRAWN]
    return [arm for arm in segment.lifts if arm in most]


def _scale(lifts: list[Lift]) -> Callable[[float], float]:
    """Return where an amount lies on these lifts' common scale, in percent, with margins of 3."""
    ends = [0.0, *(end for each in lifts for end in each[:3] if math.isfinite(end))]
    start = min(ends)
    span = max(ends) - start or 1.0
    return lambda amount: round(min(max(3 + 94 * (amount - start) / span, 0), 100), 1)
