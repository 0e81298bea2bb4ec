"""Running all the paper's experiments, and writing up what comes out."""

import os
from inspect import getdoc
from pathlib import Path
from typing import Any

import pandas as pd

from ulmc._core import version as VERSION
from ulmc.reproduction import paper, rates
from ulmc.reproduction.conditioning import conditioning
from ulmc.reproduction.panels import Panel, Runner, fitted_slope
from ulmc.simulation.regret import estimate, summarise
from ulmc.support import plots
from ulmc.support.files import atomic_write
from ulmc.tables.problems import recorded_rewards

_PREFACE = """\
# Reproduction of Zheng, Deng, Moya and Lin (AISTATS 2024)

Made by ulmc {version}{size}.
Values and bands are means over seeds ± one standard error. The runs are in sweeps/.

The underdamped and overdamped samplers work without a preconditioner, at u = 1/L_n, and take equal
numbers of gradients: 10 an arm a round unless stated. Their steps are the theoretical ones,
h = 1/√d and h = 1/d. "Tuned" is the step of least regret among {tried}, chosen on the
same seeds, which flatters it; the CSVs give it. An asterisk marks a regret that differs from that
of the table's first row, or a slope from the claimed one, by over two standard errors.
"""


def reproduce(
    out: str | os.PathLike[str], *, quick: bool = False, ratings: str | None = None, **where: Any
) -> Path:
    """Write each experiment's figure and CSV, and a report, to `out`; return the report's path.

    `where` holds `sweep`'s choice of workers or scheduler.
    """
    experiments = [paper.regret, paper.dimension, paper.settings, paper.priors, rates.rates]
    experiments += [conditioning, paper.long_run]
    if ratings is not None:
        experiments.append(paper.restaurants)
    recorded = {"file": ratings, "arm": "restaurant", "reward": "rating"}
    if ratings is not None:
        # A bad file is better refused now than after everything else has run.
        recorded_rewards(ratings, "restaurant", "rating")

    folder, size = Path(out), " with --quick, which gives only a rough picture" * quick
    tried = ", ".join(f"{step:g}" for step in paper.TRIED_STEPS)
    report = [_PREFACE.format(version=VERSION, size=size, tried=tried)]
    for experiment in experiments:
        runner, name = Runner(folder / "sweeps", quick, where, recorded), experiment.__name__
        panels = experiment(runner)
        _write_curves(panels, folder / name)
        report += [f"## {getdoc(experiment)}\n", f"![{name}]({name}.png)\n", *map(_table, panels)]
        report += [f"Left out, as it failed: {failure}\n" for failure in runner.failures]
    with atomic_write(folder / "report.md") as file:
        file.write("\n".join(report).encode())
    return folder / "report.md"


def _write_curves(panels: list[Panel], stem: Path) -> None:
    page, grid = plots.figure(len(panels))
    parts = []
    for panel, axes in zip(panels, grid, strict=True):
        curves = summarise(panel.values, ["curve", "x"], "value")
        legend = {
            name: f"{name}: {fitted_slope(panel.by_seed(name))[0]:.2f} ({claim:g})"
            for name, claim in panel.claims.items()
        }
        plots.draw(axes, curves.replace({"curve": legend}), panel.log)
        if legend:
            axes.legend(title="fitted slope (claimed)", **plots.LEGEND)
        axes.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
        # What is left of a row without its seed and value is the step size, if it has one.
        steps = panel.values.drop(columns=["seed", "value"]).drop_duplicates()
        names = {"panel": panel.title, "x_name": panel.xlabel, "value_name": panel.ylabel}
        parts.append(curves.assign(**names).merge(steps))
    plots.save(page, stem.with_suffix(".png"))
    with atomic_write(stem.with_suffix(".csv")) as file:
        pd.concat(parts).set_index("panel").to_csv(file, lineterminator="\n")


def _table(panel: Panel) -> str:
    """Return a Markdown table: a row a curve, and a column for each x, or for the last of many."""
    xs, names = sorted(panel.values["x"].unique()), panel.values["curve"].unique()
    shown = xs if len(xs) < 10 else xs[-1:]
    header = [f"{panel.title} ({panel.values['seed'].nunique()} seeds)"]
    header += [f"{panel.xlabel} = {x:g}" for x in shown]
    header += ["fitted slope", "claimed"] if panel.claims else []
    rows = [header, ["---"] * len(header)]
    for name in names:
        values, row = panel.by_seed(name), [name]
        excess = values - panel.by_seed(names[0])
        for x in shown:
            differs = panel.ylabel == "regret" and abs(excess[x].mean()) > 2 * excess[x].sem()
            row.append(estimate(values[x].mean(), values[x].sem()) + "*" * bool(differs))
        if panel.claims:
            slope, error = fitted_slope(values)
            claim = panel.claims.get(name)
            differs = claim is not None and abs(slope - claim) > 2 * error
            row += [estimate(slope, error) + "*" * differs, "" if claim is None else f"{claim:g}"]
        rows.append(row)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
