"""What a report has found, before it is put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ulmc.reporting.periods import Periods
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Floats, Label


class Segment(NamedTuple):
    """The visitors with one value of a feature."""

    feature: str
    value: str
    decisions: float
    shares: Mapping[Label, float]  # of those decisions, by arm; the control comes first
    means: Mapping[Label, float]
    lifts: Mapping[Label, Lift]


@dataclass(frozen=True)
class Findings:
    """`sizes` and `totals` have a row for each period, and a column for each arm."""

    arms: list[Label] = field(default_factory=list)
    control: Label | None = None
    lifts: Mapping[Label, Lift] = field(default_factory=dict)
    holdout: Lift | None = None
    periods: Periods | None = None
    sizes: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    totals: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    alpha: float = 0.05
    minimize: bool = False
    proviso: str = ""  # a sentence that follows the verdict if there is a winner
    warnings: Sequence[str] = ()
    status: dict[str, Any] | None = None  # of a service
    segments: Sequence[Segment] = ()
    personalises: bool = False  # whether the policy gives different visitors different arms
    swaying: Sequence[str] = ()  # the features that most sway its choices

    def decisions_and_means(self) -> dict[Label, tuple[float, float]]:
        sizes = self.sizes.sum(axis=0)
        means = self.totals.sum(axis=0) / sizes
        pairs = zip(sizes.tolist(), means.tolist(), strict=True)
        return dict(zip(self.arms, pairs, strict=True))
