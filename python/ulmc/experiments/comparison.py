"""Comparing a few policies on one problem."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ulmc.environments import Environment, LabelledBandit
from ulmc.experiments import imports, problems, registry
from ulmc.models import Model
from ulmc.simulation import regret, simulate
from ulmc.support import checks, plots
from ulmc.support.types import Source

_log = logging.getLogger("ulmc")
_DEFAULT_ROUNDS = 2000
_MOST_CHECKPOINTS = 200


def run(
    table: Source | None = None,
    *,
    arm: str | None = None,
    reward: str | None = None,
    label: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    environment: Environment | Callable[..., Environment] | str | None = None,
    model: Model | Callable[[], Model] | str | None = None,
    policies: Sequence[str] | None = None,
    rounds: int | None = None,
    seeds: int = 20,
    plot: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Compare `policies`, given by name, on the seeds 0 to `seeds` - 1.

    The problem is the standard one, or comes from `table`, a path or a data frame. With `arm` and
    `reward`, each arm's rewards are resampled from the table. With `label`, the table is a
    contextual bandit. `rounds` defaults to 2,000, or to the rows of a shorter labelled table.

    A policy, the `model` or an `environment` of your own is named by its import path,
    "package.module:name". The last two may also be the objects themselves.

    Returns the columns policy, round, regret_mean and regret_se at up to 200 rounds, and draws
    them in the file `plot` if that is given.

    >>> import ulmc
    >>> curves = ulmc.run(policies=["ulmc", "uniform"], rounds=200, seeds=2)
    >>> last = curves[curves["round"] == 200].set_index("policy").regret_mean
    >>> print(last["ulmc"] < last["uniform"])
    True
    """
    if policies is None:
        standard = table is None and environment is None and model is None
        policies = ("ulmc", "lmc", "exact") if standard else ("ulmc", "ucb", "uniform")
    names = [policies] if isinstance(policies, str) else list(dict.fromkeys(policies))
    if not names:
        raise ValueError("policies is empty: there is nothing to compare")
    for name in names:
        if not imports.is_path(name):
            checks.choice("policy", name, [*registry.KINDS, imports.FORM])
    seeds = checks.count("seeds", seeds)
    if plot is not None:
        plots.check_path(plot)
    columns = {"features": features, "ignore": ignore, "categorical": categorical}
    imports.look_in([os.getcwd()], [*names, environment, model])
    problem_for = _problems(
        table, environment, model, arm=arm, reward=reward, label=label, **columns
    )
    first_problem = problem_for(0)
    points = np.array(regret.checkpoints(_rounds(rounds, first_problem), _MOST_CHECKPOINTS))

    runs = []
    for seed in tqdm(range(seeds), unit="seed", disable=not _log.isEnabledFor(logging.INFO)):
        problem = problem_for(seed) if seed else first_problem
        players = {name: registry.build(problem, seed, name) for name in names}
        for name, policy in players.items():
            curve = simulate(problem.environment, policy, points[-1], seed=seed).regret
            runs.append(
                pd.DataFrame({"policy": name, "round": points, "regret": curve[points - 1]})
            )
    curves = regret.summarise(pd.concat(runs), ["policy", "round"])

    if plot is not None:
        _plot(curves, plot, "regret" if label is None else "mistakes", seeds)
    return curves


def _plot(curves: pd.DataFrame, path: str | os.PathLike[str], measure: str, seeds: int) -> None:
    page, (axes,) = plots.figure(1)
    plots.draw(axes, curves)
    title = f"Mean ± standard error over {seeds} seeds" if seeds > 1 else "One seed"
    axes.set(title=title, xlabel="round", ylabel=measure, xlim=0, ylim=0)
    # The uniform policy's regret would flatten the other curves, so it may run off the top.
    highest_learner = curves["regret_mean"][curves["policy"] != "uniform"].max()
    if 0 < 3 * highest_learner < curves["regret_mean"].max():
        axes.set_ylim(top=2 * highest_learner)
    plots.save(page, path)


def _problems(
    table: Any, environment: Any, model: Any, **columns: Any
) -> Callable[[int], problems.Problem]:
    """Return the function from a seed to its problem."""
    given = {key: value for key, value in columns.items() if value is not None}
    if table is not None:
        if environment is not None:
            raise ValueError("give a table or an environment, not both")
        problem = _read(table, model, given)
        return lambda seed: problem
    if given:
        raise ValueError(f"{next(iter(given))} needs a table to read, and none was given")
    if environment is None:
        return partial(problems.gaussian, model=model)
    if model is None:
        _log.info("model: linear, which takes any reward (--model overrides it)")
    return partial(problems.imported, environment, model=model)


def _read(table: Any, model: Any, given: dict[str, Any]) -> problems.Problem:
    if given.keys() == {"arm", "reward"}:
        return problems.recorded(0, file=table, model=model, **given)
    if given.keys() - {"features", "ignore", "categorical"} == {"label"}:
        return problems.labelled(0, file=table, model=model, **given)
    raise ValueError(
        "a table needs either arm and reward, or label (with any choice of features); "
        f"given: {', '.join(given) or 'none of them'}"
    )


def _rounds(rounds: int | None, problem: problems.Problem) -> int:
    rounds = None if rounds is None else checks.count("rounds", rounds)
    if not isinstance(problem.environment, LabelledBandit):
        return rounds or _DEFAULT_ROUNDS
    rows = len(problem.environment)
    if rounds and rounds > rows:
        _log.warning(
            "the table has only %d rows for %d rounds, so rows are seen again", rows, rounds
        )
    return rounds or min(rows, _DEFAULT_ROUNDS)
