"""Curves and intervals. Nothing here needs a display or touches pyplot's state."""

from __future__ import annotations

import errno
import math
import os
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ulmc.support.files import atomic_write

# Matplotlib is slow to import, so that waits until there is something to draw.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = ("png", "pdf", "svg", "eps", "jpg", "jpeg")
_LONGEST_NAME = 40  # characters beside an axis
LEGEND: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "frameon": False}


def check_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `save` would fail on, before the work that leads up to it."""
    if _format(path) not in _FORMATS:
        endings = ", ".join(f".{ending}" for ending in _FORMATS)
        raise ValueError(f"cannot plot to {path}: its name must end in {endings}")
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder for the plot", str(Path(path).parent))


def figure(panels: int) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, in rows of two or three."""
    from matplotlib.figure import Figure

    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    size = (7, 4.4) if panels == 1 else (4.8 * columns, 3.9 * rows)
    page = Figure(figsize=size, layout="constrained")
    return page, [page.add_subplot(rows, columns, panel + 1) for panel in range(panels)]


def draw(axes: Axes, curves: pd.DataFrame, log: str = "") -> None:
    """Draw `curves`, whose four columns are the curve's name, x, the mean and a margin about it.

    `log` names the logarithmic axes: "x", "y" or "xy".
    """
    from matplotlib.ticker import LogLocator

    # Different dashes keep curves apart that lie on one another, and in print.
    dashes = cycle(["-", "--", "-.", ":"])
    name_column, x_column, *_ = curves.columns
    for name, curve in curves.groupby(name_column, sort=False):
        points = curve.drop(columns=name_column).sort_values(x_column)
        x, mean, error = points.to_numpy(float).T
        marker = "o" if len(x) < 10 else None
        (line,) = axes.plot(x, mean, linestyle=next(dashes), marker=marker, ms=3.5, label=name)
        axes.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.15, lw=0)
    axes.locator_params("x", nbins=5)
    for letter in log:
        axes.set(**{f"{letter}scale": "log"})
        axis = axes.xaxis if letter == "x" else axes.yaxis
        low, high = axis.get_view_interval()
        # An axis of few decades also gets a tick at three times each power of ten.
        axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 3)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    # Names are users' text. Matplotlib would hide one that starts with _, and typeset $ as maths.
    legend = axes.legend(axes.lines, [""] * len(axes.lines), **LEGEND)
    for text, line in zip(legend.get_texts(), axes.lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def intervals(table: pd.DataFrame, most: int = 40) -> Figure:
    """Return a figure of a policy's summary: each arm's interval, and its chance of being best."""
    shown = table if len(table) <= most else table.nlargest(most, ["p_best", "mean"])
    page, axes = interval_plot(shown["mean"], shown["low"], shown["high"])
    chances = axes.secondary_yaxis("right", ylabel="chance of being best")
    chances.set_ticks(range(len(shown)), [f"{chance:.1%}" for chance in shown["p_best"]])
    if shown is not table:
        axes.set_title(f"The {most} of {len(table):,} arms that are most likely to be best")
    return page


def interval_plot(means: pd.Series, lows: pd.Series, highs: pd.Series) -> tuple[Figure, Axes]:
    """Return a figure with a line for each mean reward and its interval."""
    from matplotlib.figure import Figure

    page = Figure(figsize=(7, 1.4 + 0.3 * len(means)), layout="constrained")
    axes = page.add_subplot()
    rows = range(len(means))
    axes.hlines(rows, lows, highs, lw=2.5, alpha=0.6)
    axes.plot(means, rows, "o")
    axes.set_yticks(rows, [_shortened(str(name)) for name in means.index], parse_math=False)
    axes.set(xlabel="mean reward, with its 95% interval", ylim=(len(means) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.25)
    return page, axes


def save(page: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure in the format that its name ends in."""
    with atomic_write(path) as file:
        page.savefig(file, format=_format(path), dpi=110)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _format(path: str | os.PathLike[str]) -> str:
    return Path(path).suffix[1:].lower()
