"""Running every environment × policy × seed of a grid, in a way that can be resumed."""

import json
import logging
import os
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from ulmc.experiments import executors, grids
from ulmc.experiments.jobs import Job, Outcome, Settings
from ulmc.simulation import regret
from ulmc.support import checks
from ulmc.support.files import atomic_write

_log = logging.getLogger("ulmc")


def sweep(
    grid: grids.Grid,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run `grid`, a TOML file or a dict like it, and return the table written to out/results.csv.

    The runs go to `workers` local processes (by default one a core), to any `concurrent.futures`
    `executor`, or to the Dask `scheduler` at an address. Runs that `out` already holds are not done
    again. One that fails is logged, and gets a single row with the cause in its `error` column.

    >>> import ulmc
    >>> grid = {
    ...     "seeds": 2,
    ...     "rounds": 50,
    ...     "environments": {"gaussian": {"dimension": [2, 4]}},
    ...     "policies": {"exact": {}},
    ... }
    >>> results = ulmc.sweep(grid, "results", workers=1)
    >>> sorted(set(results.dimension))
    [2, 4]
    """
    if sum(choice is not None for choice in (workers, executor, scheduler)) > 1:
        raise ValueError("give only one of workers, executor and scheduler")
    workers = checks.usable_cores() if workers is None else checks.count("workers", workers)
    runs = grids.expand(grid)
    folder = Path(out)
    results, journal = folder / "results.csv", folder / "runs.jsonl"
    if results.exists() and not journal.exists():
        raise ValueError(f"{results} is not from a sweep and would be lost; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = _read_journal(journal)
    jobs = {job.key: job for _, job in runs}
    pending = [job for key, job in jobs.items() if key not in outcomes]
    finished_count = len(jobs) - len(pending)
    if finished_count:
        _log.info("%d of %d runs are already in %s", finished_count, len(jobs), folder)
    # If this sweep is interrupted, an earlier grid's table must not be mistaken for its result.
    results.unlink(missing_ok=True)

    quiet = not _log.isEnabledFor(logging.INFO)
    bar = tqdm(
        desc=folder.name,
        total=len(jobs),
        initial=finished_count,
        unit="run",
        mininterval=1,
        disable=quiet,
    )
    with bar, open(journal, "ab", buffering=0) as file:

        def report(job: Job, outcome: Outcome) -> None:
            outcomes[job.key] = outcome
            if not isinstance(outcome, str):
                # The line break comes first, so that a record cut short spoils no later one.
                file.write(f"\n{json.dumps([job.key, outcome])}".encode())
            bar.update()

        if scheduler is not None:
            with executors.dask_executor(scheduler) as cluster:
                executors.on_executor(cluster, pending, report)
        elif executor is not None:
            executors.on_executor(executor, pending, report)
        else:
            executors.on_processes(workers, pending, report)

    table = _tabulate(runs, outcomes)
    with atomic_write(results) as csv:
        table.to_csv(csv, index=False, lineterminator="\n")
    for failure, count in table[["policy", "environment", "error"]].value_counts().items():
        _log.warning("%d run(s) of %s on %s failed: %s", count, *failure)
    return table.infer_objects()


def final_regret(table: pd.DataFrame) -> pd.DataFrame:
    """Return a sweep's last regret as text, for each combination of the settings that vary."""
    last = table[table["round"] == table["round"].max()]
    # The columns start with environment and policy. The settings follow, up to the seed.
    settings = last.loc[:, :"seed"].iloc[:, 2:-1]
    varies = settings.groupby([last["environment"], last["policy"]]).nunique().max() > 1
    by = ["environment", "policy", *settings.columns[varies]]
    groups = last.groupby(by, sort=False, dropna=False)["regret"]
    cells = groups.agg(lambda values: regret.estimate(values.mean(), values.sem()))
    summary = pd.DataFrame({"regret": cells.replace("nan", "failed"), "seeds": groups.count()})
    shown = summary.reset_index().astype(object)
    shown = shown.where(shown.notna(), "")
    return shown.map(lambda cell: f"{cell:g}" if isinstance(cell, float) else cell)


def _read_journal(path: Path) -> dict[str, Outcome]:
    finished = {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(TypeError, ValueError):
            key, curve = json.loads(line)
            finished[key] = curve
    return finished


def _tabulate(runs: list[tuple[Settings, Job]], outcomes: dict[str, Outcome]) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = []
    for _, job in runs:
        outcome = outcomes[job.key]
        if isinstance(outcome, str):
            rows.append((job.seed, job.checkpoints[-1], None, outcome, job.version))
        else:
            rows.append((job.seed, job.checkpoints, outcome, None, job.version))
    # As objects, whole numbers stay whole in a column that some runs leave empty.
    table = pd.DataFrame([columns for columns, _ in runs], dtype=object)
    table.insert(1, "policy", table.pop("policy"))
    table = table.join(pd.DataFrame(rows, columns=["seed", "round", "regret", "error", "version"]))
    return table.explode(["round", "regret"], ignore_index=True).astype({"regret": float})
