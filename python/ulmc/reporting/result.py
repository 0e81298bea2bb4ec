"""A report, as its readers get it."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ulmc.policies.labels import label_index
from ulmc.reporting import verdicts
from ulmc.reporting.findings import Findings, Segment
from ulmc.reporting.sequences import Lift
from ulmc.support.files import atomic_write

_FIELDS = ["lift", "low", "high", "relative"]


class Report:
    """What an experiment has shown so far. Print it, or `save` it as a page.

    lifts: a data frame with a row for each arm but the control. `lift` is the arm's mean less the
        control's, between `low` and `high`, and `relative` is its share of the control's mean.
    winner: the arm that beats the control by the most for sure; the control if it beats all the
        others; or else None.
    holdout: the policy's lift over a service's holdout, with the same four fields, or None.
    segments: a data frame indexed by feature, value and arm, or None. It has the arm's `share` of
        the segment's decisions, its `mean` there, and its `lift`, `low` and `high` there.
    verdict, warnings: sentences.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        lifts = findings.lifts
        control = findings.control
        minimize = findings.minimize
        self.control = control
        rows = list(map(_fields, lifts.values()))
        self.lifts = pd.DataFrame(rows, label_index(list(lifts)), _FIELDS, float)
        self.winner = verdicts.winner_of(lifts, control, minimize)
        self.holdout = findings.holdout and pd.Series(_fields(findings.holdout), _FIELDS)
        self.segments = _segment_frame(findings.segments) if findings.segments else None
        self.verdict = verdicts.verdict_of(findings)
        self.warnings = tuple(findings.warnings)

    def to_dict(self) -> dict[str, Any]:
        """Return everything in a form that can be written as JSON. An infinite end is None."""

        def finite(row: pd.Series) -> dict[str, float | None]:
            return {str(name): float(x) if math.isfinite(x) else None for name, x in row.items()}

        arms = self._findings.decisions_and_means().items()
        segments = None
        if self.segments is not None:
            segments = [
                {"feature": feature, "value": value, "arm": str(arm)} | finite(row)
                for (feature, value, arm), row in self.segments.iterrows()
            ]
        return {
            "verdict": self.verdict,
            "winner": self.winner,
            "control": self.control,
            "alpha": self._findings.alpha,
            "arms": {str(arm): {"decisions": size, "mean": mean} for arm, (size, mean) in arms},
            "lifts": {str(arm): finite(row) for arm, row in self.lifts.iterrows()},
            "holdout": None if self.holdout is None else finite(self.holdout),
            "segments": segments,
            "warnings": list(self.warnings),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML file, which needs nothing else."""
        from ulmc.reporting.page import render  # loads matplotlib

        page = render(self._findings, self.verdict, self._rows(), self._interval_title())
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))

    def __repr__(self) -> str:
        names = ["name", "decisions", "mean", "lift", "interval", "relative"]
        rows = [[row[name] for name in names] for row in self._rows()]
        header = ["arm", "decisions", "mean", "lift", self._interval_title(), "relative"]
        table = pd.DataFrame(rows, columns=header).to_string(index=False) if rows else ""
        caveats = [f"Warning: {warning}" for warning in self.warnings]
        parts = [self.verdict, table, self._segment_table(), "\n".join(caveats)]
        return "\n\n".join(filter(None, parts))

    def _segment_table(self) -> str:
        rows = []
        for segment in self._findings.segments:
            name = f"{segment.feature}: {segment.value}"
            for arm, share in segment.shares.items():
                cells = _lift_cells(segment.lifts.get(arm))
                mean = f"{segment.means[arm]:,.5g}" if share else ""
                rows.append([name, arm, f"{share:.1%}", mean, cells["lift"], cells["interval"]])
                name = ""
        header = ["segment", "arm", "share", "mean", "lift", self._interval_title()]
        return pd.DataFrame(rows, columns=header).to_string(index=False) if rows else ""

    def _interval_title(self) -> str:
        return f"{100 * (1 - self._findings.alpha):g}% interval"

    def _rows(self) -> list[dict[str, Any]]:
        """Return the table's rows as text: the control, the arms from the best, and the holdout."""
        found = self._findings
        sign = 1 if found.minimize else -1
        ranked = sorted(found.lifts, key=lambda arm: sign * found.lifts[arm].lift)
        means = found.decisions_and_means()
        rows = []
        for arm in [found.control, *ranked] if found.control is not None else []:
            size, mean = means[arm]
            name = f"{arm} (control)" if arm == found.control else str(arm)
            cells = {"name": name, "decisions": f"{size:,.0f}", "mean": f"{mean:,.5g}"}
            rows.append(cells | _lift_cells(found.lifts.get(arm)))
        if found.holdout is not None:
            cells = {"name": "The policy over its holdout", "decisions": "", "mean": ""}
            rows.append(cells | _lift_cells(found.holdout))
        return rows


def _segment_frame(segments: Sequence[Segment]) -> pd.DataFrame:
    """The control has a row too, in which the lift and its ends are 0."""
    keys = []
    rows = []
    for segment in segments:
        for arm, share in segment.shares.items():
            keys.append((segment.feature, segment.value, arm))
            rows.append([share, segment.means[arm], *segment.lifts.get(arm, (0, 0, 0))[:3]])
    # Levels that are numbered as they come keep the rows in their order, and the index sorted.
    codes, levels = zip(
        *(label_index(list(x)).factorize() for x in zip(*keys, strict=True)), strict=True
    )
    index = pd.MultiIndex(levels, codes, names=["feature", "value", "arm"])
    frame = pd.DataFrame(rows, index, ["share", "mean", *_FIELDS[:3]], float)
    return frame.iloc[np.lexsort(codes[::-1])]


def _fields(lift: Lift) -> list[float]:
    return [lift.lift, lift.low, lift.high, verdicts.relative(lift.lift, lift)]


def _lift_cells(lift: Lift | None) -> dict[str, Any]:
    """Return a lift's cells as text. "found" is the lift itself, from which the page draws."""
    if lift is None:
        return {"lift": "", "interval": "", "relative": "", "found": None}
    figure = verdicts.figure
    return {
        "lift": "" if math.isnan(lift.lift) else figure(lift.lift, "+"),
        "interval": f"{figure(lift.low)} to {figure(lift.high)}",
        "relative": f"{verdicts.relative(lift.lift, lift):+z.1%}" if lift.base else "",
        "found": lift,
    }
