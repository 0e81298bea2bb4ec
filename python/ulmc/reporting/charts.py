"""A report's charts, as SVG. The arms' names appear only in the legends, which the page writes."""

import io
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ulmc.reporting import verdicts
from ulmc.reporting.findings import Findings
from ulmc.support.checks import Label
from ulmc.support.times import to_local

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_CONTROL_COLOUR = "#555555"
_OTHERS_COLOUR = "#cccccc"
_MOST_BANDS = 3  # the arms whose intervals are drawn
# The user's settings do not apply. In UTC, a local time without a zone is shown as it is.
_SETTINGS: Any = {"timezone": "UTC", "svg.hashsalt": "ulmc"}


class Chart(NamedTuple):
    title: str
    note: str
    svg: str
    legend: list[tuple[str, str]]  # names with their colours


def colours_of(found: Findings) -> dict[Any, str]:
    """Return colours for the control, and the arms with the highest lower bounds on their gain."""
    ranked = sorted(
        found.lifts, key=lambda arm: -verdicts.gains(found.lifts[arm], found.minimize).least
    )
    return {found.control: _CONTROL_COLOUR} | dict(zip(ranked, _COLOURS, strict=False))


def charts_of(found: Findings) -> list[Chart]:
    """Return the charts over time. There are none if the experiment has only one period."""
    if found.periods is None or len(found.sizes) < 2:
        return []
    starts: Any = found.periods.starts
    times = list(map(to_local, starts)) if found.periods.are_dates else list(starts)
    colours = colours_of(found)
    ranked = list(colours)[1:]
    bands = [arm for arm in ranked[:_MOST_BANDS] if np.isfinite(found.lifts[arm].low)]
    with matplotlib.style.context("default"), matplotlib.rc_context(_SETTINGS):
        charts = [_intervals(found, times, bands, colours)] if bands else []
        return [*charts, _shares(found, times, colours), _rates(found, times, bands, colours)]


def _intervals(found: Findings, times: list[Any], arms: Sequence[Label], colours: Any) -> Chart:
    axes = _axes(times)
    axes.axhline(0, color=_CONTROL_COLOUR, linewidth=1)
    for arm in arms:
        history = found.lifts[arm].history
        is_finite = np.isfinite(history[:, 2])  # the lower bounds
        periods, lift, low, high = history[is_finite].T
        arm_times = [times[int(period)] for period in periods]
        axes.fill_between(arm_times, low, high, color=colours[arm], alpha=0.18, linewidth=0)
        axes.plot(arm_times, lift, color=colours[arm])
    # The first intervals are so wide that they would flatten the last ones.
    ends = [0.0]
    for arm in arms:
        ends += [found.lifts[arm].low, found.lifts[arm].high]
    margin = max(ends) - min(ends)
    axes.set_ylim(min(ends) - margin, max(ends) + margin)
    note = "An arm is decided once its band no longer touches zero."
    return Chart("The lift so far", note, _svg(axes), [(str(arm), colours[arm]) for arm in arms])


def _shares(found: Findings, times: list[Any], colours: dict[Any, str]) -> Chart:
    shares = found.sizes / found.sizes.sum(axis=1, keepdims=True)
    layers = [shares[:, found.arms.index(arm)] for arm in colours]
    legend = [(str(arm), colour) for arm, colour in colours.items()]
    if rest := len(found.arms) - len(colours):
        layers.append(np.maximum(1 - np.sum(layers, axis=0), 0))
        legend.append((f"{rest} more", _OTHERS_COLOUR))
    axes = _axes(times)
    axes.stackplot(times, layers, colors=[colour for _, colour in legend], alpha=0.85)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return Chart("The arms' shares", "Of each period's decisions.", _svg(axes), legend)


def _rates(found: Findings, times: list[Any], arms: Sequence[Label], colours: Any) -> Chart:
    axes = _axes(times)
    shown = [found.control, *arms]
    for arm in shown:
        position = found.arms.index(arm)  # type: ignore[arg-type]
        sizes = found.sizes[:, position]
        # NaN leaves a gap in the line where the arm had no decisions.
        means = found.totals[:, position] / np.where(sizes > 0, sizes, np.nan)
        axes.plot(times, means, color=colours[arm], linewidth=0.8, alpha=0.8)
    axes.plot(times, found.totals.sum(axis=1) / found.sizes.sum(axis=1), color="black", linewidth=2)
    legend = [("all decisions", "#000000"), *((str(arm), colours[arm]) for arm in shown)]
    return Chart("The reward rate", "Each period's mean reward a decision.", _svg(axes), legend)


def _axes(times: list[Any]) -> Axes:
    axes = Figure(figsize=(4.4, 2.5), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlim(times[0], times[-1])
    axes.yaxis.set_major_locator(MaxNLocator(5))
    if isinstance(times[0], datetime):
        locator = AutoDateLocator(minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return axes


def _svg(axes: Axes) -> str:
    """Return the element alone, without the prologue and the links that a file would have."""
    text = io.StringIO()
    axes.figure.savefig(text, format="svg")  # type: ignore[union-attr]
    svg = text.getvalue()
    return re.sub(
        r'(?s)<metadata>.*?</metadata>| xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :]
    )
