"""An evaluation's figures, and what they allow one to conclude."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ulmc.evaluation.estimators import ESTIMATORS, Estimate, difference
from ulmc.evaluation.overlap import obstacle
from ulmc.evaluation.scorer import Scored
from ulmc.features.spelling import listing
from ulmc.support.checks import Label
from ulmc.tables.notices import counted

Pair: TypeAlias = tuple[str, str]  # a policy, and its baseline or its estimator

_TITLES = {"ips": "inverse propensity", "snips": "self-normalised", "dr": "doubly robust"}
_MEANINGS = {
    "logging": "the decisions in the log as they were made, such as a service's own",
    "uniform": "each arm equally often",
    "ulmc": "a new policy, fitted on other rows of the log and then held fixed",
    "policy": "the one that was given, held fixed",
}
# Two policies count as one if their weights differ by no more than this on average. A floor alone
# makes a small difference.
_ALIKE = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What each policy would have earned a row, with 95% intervals. Print it for a report.

    `estimates` is a data frame indexed by policy and estimator ("ips", "snips", "dr"), with the
    columns value, low, high and ess, the effective sample size. `differences` is indexed by policy
    and baseline, and holds value, low and high for the doubly robust gain over the baseline.
    `conclusions` and `warnings` are sentences. The conclusions' intervals are wider, so that they
    all hold together.
    """

    rows: int
    estimates: pd.DataFrame
    differences: pd.DataFrame
    conclusions: tuple[str, ...]
    warnings: tuple[str, ...]
    _singles: tuple[str, ...] = ()  # the names of the policies that always play one arm
    _is_by_page: bool = False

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
        measure = "reward a page" if self._is_by_page else "mean reward"
        titles = {"dr": "position-based"} if self._is_by_page else _TITLES
        table = [["policy", "estimator", measure, "95% interval", "effective sample size"]]
        for (policy, estimator), row in self.estimates.iterrows():
            has_one_line = self._is_by_page or policy == "logging" or policy in self._singles
            if estimator == "dr" or not has_one_line:
                title = "observed" if policy == "logging" else titles[estimator]
                value = f"{row.value:z.{digits}f}"
                table.append([policy, title, value, _span(row, digits), f"{row.ess:,.0f}"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "{:<{}}  {:<{}}  {:>{}}  {:>{}}  {:>{}}"
        lines = [
            layout.format(*(part for pair in zip(cells, widths, strict=True) for part in pair))
            for cells in table
        ]
        caveat = [f"Read this with its {counted(len(self.warnings), 'warning')}."]
        names = self.estimates.index.get_level_values("policy")
        legend = [f"{name}: {meaning}" for name, meaning in _MEANINGS.items() if name in names]
        return "\n".join(
            [*legend, "", *lines, "", *self.conclusions, *(caveat if self.warnings else ())]
        )


def adjusted_estimate(plain: Scored, adjusted: Scored, singles: list[str], minimize: bool) -> str:
    """Describe the main comparison, as estimated with the uneven features included.

    The pair is the two best single arms by `plain`, or else the last policy and "logging".
    """
    scores, sample = plain
    pair = [list(scores)[-1], "logging"]
    if singles:
        means = {name: ESTIMATORS["dr"](scores[name], sample).value for name in singles}
        pair = sorted(singles, key=means.__getitem__, reverse=not minimize)[:2]
    first, second = pair
    scores, sample = adjusted
    gain = difference(scores[first], scores[second], sample)
    digits = _digits(gain)
    return f"{first} less {second} is {gain.value:+z.{digits}f} ({_span(gain, digits)})"


def report(
    scored: Scored,
    singles: list[str],
    minimize: bool,
    warnings: list[str],
    is_confounded: bool,
    uneven: Sequence[Label],
) -> Evaluation:
    """Return the evaluation of the scored policies.

    The `singles` each always play one arm. The `uneven` features differ by arm, and were left out.
    """
    scores, sample = scored
    estimates = {}
    for name, score in scores.items():
        for key, estimator in ESTIMATORS.items():
            value, low, high = estimator(score, sample)
            if sample.is_binary and not sample.has_amounts and 0 <= value <= 1:
                low, high = max(low, 0), min(high, 1)
            estimates[name, key] = value, low, high, sample.effective_size(score.weights)
    differences = {
        (name, baseline): difference(scores[name], scores[baseline], sample)
        for baseline, name in combinations(scores, 2)
    }

    def are_alike(name: str, baseline: str) -> bool:
        return sample.mean(np.abs(scores[name].weights - scores[baseline].weights)) <= _ALIKE

    # These pairs get a conclusion. Single arms appear only in comparisons with the best of them.
    # All the conclusions share the 5%, and the best could have been any, so each of those counts.
    of_policies = [pair for pair in differences if pair[0] not in singles]
    among = sum(not are_alike(*pair) for pair in of_policies)
    pairs = dict.fromkeys(of_policies, among)
    if singles:
        best = (min if minimize else max)(singles, key=lambda name: estimates[name, "dr"][0])
        of_policies += [(name, best) for name in ("ulmc", "policy") if name in scores]
        # Half of the 5% goes to the policies, and half to the pairs of arms.
        pairs = dict.fromkeys(of_policies, 2 * (among + len(singles)))
        pairs |= {
            (best, other): 2 * math.comb(len(singles), 2) for other in singles if other != best
        }

    evidence = counted(round(sample.size), "row")
    if sample.is_binary:
        positive = counted(round(sample.mean_reward * sample.size), "positive reward")
        evidence = f"{positive} in {evidence}"
    proviso = ""
    if uneven:
        proviso = f", but only if the split was random: {listing(uneven)} differs by arm"
    wording = Wording(evidence, Estimate(*estimates["logging", "ips"][:3]), minimize, proviso)
    conclusions = []
    for (name, baseline), among in pairs.items():
        if are_alike(name, baseline):
            conclusions.append(f"{name} and {baseline} are the same policy on this log.")
            continue
        why = obstacle(scores[name], sample) or obstacle(scores[baseline], sample)
        if is_confounded:
            why = why or "the arms met different rows"
        gain = difference(scores[name], scores[baseline], sample, among)
        conclusions.append(wording.conclusion((name, baseline), gain, why))
    tables = frames(estimates, differences)
    return Evaluation(round(sample.size), *tables, (*conclusions,), (*warnings,), (*singles,))


def frames(
    estimates: Mapping[Pair, Sequence[float]], differences: Mapping[Pair, Estimate]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    def frame(rows: Mapping[Pair, Sequence[float]], level: str, *more: str) -> pd.DataFrame:
        index = pd.MultiIndex.from_tuples(rows, names=["policy", level])
        return pd.DataFrame(list(rows.values()), index, [*Estimate._fields, *more])

    return frame(estimates, "estimator", "ess"), frame(differences, "baseline")


class Wording(NamedTuple):
    """What the conclusions of one evaluation share."""

    evidence: str  # such as "2,000 rows"
    observed: Estimate  # of the logging policy, which sets the number of decimals
    minimize: bool
    proviso: str = ""

    def conclusion(self, pair: Pair, gain: Estimate, why_no_verdict: str | None) -> str:
        name, baseline = pair
        if why_no_verdict:
            return f"{self.evidence} cannot tell {name} and {baseline} apart: {why_no_verdict}."
        digits = _digits(self.observed)
        figures = f"difference {gain.value:+z.{digits}f}, 95% interval {_span(gain, digits)}"
        if gain.low > 0 or gain.high < 0:
            verb = "costs" if self.minimize else "earns"
            side = "more" if gain.low > 0 else "less"
            return f"{name} {verb} {side} than {baseline} ({figures}){self.proviso}."
        return f"{self.evidence} cannot tell {name} and {baseline} apart ({figures})."


def _digits(estimate: Estimate) -> int:
    """Return enough decimals to show two digits of an interval's width, and at least four."""
    width = estimate.high - estimate.low
    return max(4, 1 - math.floor(math.log10(width))) if width > 1e-12 else 4


def _span(estimate: Estimate, digits: int) -> str:
    return f"{estimate.low:z.{digits}f} to {estimate.high:z.{digits}f}"
