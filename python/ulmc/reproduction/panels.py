"""The panels that the reproduction is made of, and how a sweep becomes one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ulmc.experiments.jobs import Settings
from ulmc.experiments.sweeping import sweep


@dataclass(frozen=True)
class Panel:
    """One plot. `values` has the columns curve, x, seed and value, and from a sweep step_size.

    `log` names the logarithmic axes. `claims` gives curves' claimed slopes on log-log axes.
    """

    title: str
    values: pd.DataFrame
    xlabel: str = "round"
    ylabel: str = "regret"
    log: str = ""
    claims: dict[str, float] = field(default_factory=dict)

    def by_seed(self, curve: str) -> pd.DataFrame:
        """Return one curve's values, with a row a seed and a column for each of the panel's x."""
        return self.values.pivot(index=["curve", "seed"], columns="x", values="value").loc[curve]


def fitted_slope(values: pd.DataFrame) -> tuple[float, float]:
    """Return the log-log slope of the mean of `values`' rows, and its jackknife standard error."""
    curves = np.vstack([values.sum(), values.sum() - values])
    slope, *others = np.polyfit(np.log(values.columns.to_numpy(float)), np.log(curves).T, 1)[0]
    return float(slope), float(np.std(others) * np.sqrt(len(values) - 1))


@dataclass(frozen=True)
class Runner:
    """Runs grids under `folder`, at full size or `quick`, and notes the settings that failed."""

    folder: Path
    quick: bool
    where: dict[str, Any] = field(default_factory=dict)
    ratings: Settings = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def seeds(self, full: int) -> int:
        """Return how many seeds to use in place of `full`."""
        return max(4, full // 8) if self.quick else full

    def rounds(self, full: int) -> int:
        """Return how many rounds to use in place of `full`."""
        return full // 4 if self.quick else full

    def regret(
        self,
        name: str,
        environment: Settings,
        policies: dict[str, Settings],
        *,
        seeds: int,
        rounds: int = 2000,
        x: str = "round",
    ) -> pd.DataFrame:
        """Return a panel's values: regret against the round, or the last one against setting `x`.

        A policy that lists step sizes is tuned: the step of least regret is kept, at each `x`.
        A policy without the setting `x` is a reference, repeated at each `x`.
        """
        rounds = self.rounds(rounds)
        grid = {
            "rounds": rounds,
            "seeds": self.seeds(seeds),
            "checkpoints": 40 if x == "round" else 1,
        }
        grid_tables = {"environments": {name: environment}, "policies": policies}
        table = sweep(grid | grid_tables, self.folder / name, **self.where)
        table = table.reindex(columns=table.columns.union(["step_size"]))
        keys = ["policy"] if x == "round" else ["policy", x]

        candidates = []
        for _, runs in table.groupby(list({*keys, "step_size"}), sort=False, dropna=False):
            first, errors = runs.iloc[0], runs["error"].dropna()
            if len(errors):
                setting = "" if x == "round" else f", {x} = {first[x]:g}"
                self.failures.append(f"{name}, {first['policy']}{setting}: {errors.iloc[0]}")
            else:
                candidates.append(runs.assign(last=runs["regret"][runs["round"] == rounds].mean()))
        table = pd.concat(candidates)
        best = table[table["last"] == table.groupby(keys, dropna=False)["last"].transform("min")]
        # Of steps that tie, keep one.
        best = best.drop_duplicates([*keys, "seed", "round"])

        everywhere = best[x].dropna().unique()
        values = best.assign(x=[everywhere if np.isnan(at) else at for at in best[x]]).explode("x")
        values = values.rename(columns={"policy": "curve", "regret": "value"}).astype({"x": float})
        return values[["curve", "x", "seed", "value", "step_size"]]
