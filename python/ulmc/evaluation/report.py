"""An evaluation's figures, and what they allow one to conclude."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ulmc.evaluation.estimators import ESTIMATORS, Estimate, Scores, difference
from ulmc.support.checks import Floats
from ulmc.tables.notices import counted

_TITLES = {"ips": "inverse propensity", "snips": "self-normalised", "dr": "doubly robust"}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What each policy would have earned a row, with 95% intervals. Print it for a report.

    `estimates` is a data frame indexed by policy and estimator ("ips", "snips", "dr"), with the
    columns value, low, high and ess, the effective sample size. `differences` is indexed by policy
    and baseline, and holds value, low and high for the doubly robust gain over the baseline.
    `conclusions` and `warnings` are sentences.
    """

    rows: int
    estimates: Any
    differences: Any
    conclusions: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return everything in a form that can be written as JSON."""
        policies: dict[str, Any] = {}
        for (policy, estimator), row in self.estimates.to_dict("index").items():
            policies.setdefault(policy, {"ess": row["ess"]})
            policies[policy][estimator] = {key: row[key] for key in Estimate._fields}
        return {
            "rows": self.rows,
            "policies": policies,
            "differences": self.differences.reset_index().to_dict("records"),
            "conclusions": list(self.conclusions),
            "warnings": list(self.warnings),
        }

    def __repr__(self) -> str:
        digits = _digits(self.estimates.loc["logging", "ips"])
        table = [["policy", "estimator", "mean reward", "95% interval", "effective sample size"]]
        for (policy, estimator), row in self.estimates.iterrows():
            if policy != "logging" or estimator == "ips":
                title = "observed" if policy == "logging" else _TITLES[estimator]
                value = f"{row.value:z.{digits}f}"
                table.append([policy, title, value, _span(row, digits), f"{row.ess:,.0f}"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "{:<{}}  {:<{}}  {:>{}}  {:>{}}  {:>{}}"
        lines = [
            layout.format(*(part for pair in zip(cells, widths, strict=True) for part in pair))
            for cells in table
        ]
        return "\n".join([*lines, "", *self.conclusions])


def report(scores: dict[str, Scores], rewards: Floats, warnings: list[str]) -> Evaluation:
    """Return the evaluation of policies, the first of which is "logging"."""
    binary = np.isin(rewards, (0, 1)).all()
    estimates = {}
    for name, score in scores.items():
        for key, estimator in ESTIMATORS.items():
            value, low, high = estimator(score, rewards)
            if binary and 0 <= value <= 1:
                low, high = max(low, 0), min(high, 1)
            estimates[name, key] = value, low, high, score.effective_rows
    differences = {
        (name, baseline): difference(scores[name], scores[baseline], rewards)
        for baseline, name in combinations(scores, 2)
    }

    digits = _digits(Estimate(*estimates["logging", "ips"][:3]))
    evidence = counted(len(rewards), "row")
    if binary:
        evidence = f"{counted(int(rewards.sum()), 'positive reward')} in {evidence}"
    conclusions = []
    for (name, baseline), gain in differences.items():
        figures = f"difference {gain.value:+z.{digits}f}, 95% interval {_span(gain, digits)}"
        if np.allclose(scores[name].weights, scores[baseline].weights, rtol=0.01, atol=0):
            conclusions.append(f"{name} and {baseline} are the same policy on this log.")
        elif scores[name].rests_on_few_rows or scores[baseline].rests_on_few_rows:
            conclusions.append(f"{evidence} cannot tell {name} and {baseline} apart: poor overlap.")
        elif gain.low > 0 or gain.high < 0:
            side = "more" if gain.low > 0 else "less"
            conclusions.append(f"{name} earns {side} than {baseline} ({figures}).")
        else:
            conclusions.append(f"{evidence} cannot tell {name} and {baseline} apart ({figures}).")
    return Evaluation(
        len(rewards),
        _frame(estimates, ["policy", "estimator"], [*Estimate._fields, "ess"]),
        _frame(differences, ["policy", "baseline"], list(Estimate._fields)),
        tuple(conclusions),
        tuple(warnings),
    )


def _frame(rows: dict[tuple[str, str], Any], index: list[str], columns: list[str]) -> Any:
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=index), columns)


def _digits(estimate: Any) -> int:
    """Return enough decimals to show two digits of an interval's width, and at least four."""
    width = estimate.high - estimate.low
    return max(4, 1 - math.floor(math.log10(width))) if width > 1e-12 else 4


def _span(estimate: Any, digits: int) -> str:
    return f"{estimate.low:z.{digits}f} to {estimate.high:z.{digits}f}"
