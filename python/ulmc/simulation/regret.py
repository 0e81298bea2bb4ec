"""Regret over many seeds: the rounds at which to record it, and its mean and standard error."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def checkpoints(rounds: int, count: int) -> list[int]:
    """Return at most `count` evenly spaced rounds, counted from 1 and ending with the last."""
    count = min(count, rounds)
    return [rounds * point // count for point in range(1, count + 1)]


def summarise(table: pd.DataFrame, by: Iterable[str], value: str = "regret") -> pd.DataFrame:
    """Return the mean of `value` over each group's rows, and its standard error.

    The columns are `by`, then VALUE_mean and VALUE_se. One row alone has no standard error.
    """
    groups = table.groupby(list(by), sort=False, dropna=False)[value]
    return groups.agg(**{f"{value}_mean": "mean", f"{value}_se": "sem"}).reset_index()


def estimate(mean: float, error: float) -> str:
    """Return "mean ± error", to the error's second digit."""
    if not error > 1e-9 * abs(mean):  # The error is negligible, or NaN.
        return f"{mean:.0f}" if abs(mean) >= 1000 else f"{mean:.4g}"
    decimals = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"
