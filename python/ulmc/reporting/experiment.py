"""An experiment's rows, from a log, from a table for each arm, or from a service."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ulmc.evaluation.split import Split
from ulmc.features.spelling import listing
from ulmc.logs.description import Description
from ulmc.logs.outcomes import Outcomes, outcomes_of
from ulmc.logs.served import Served
from ulmc.logs.units import Units, find_units
from ulmc.support.checks import Floats, Label, distinct
from ulmc.tables.cells import holds_numbers
from ulmc.tables.exclusions import looks_like_time
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.labels import read_labels
from ulmc.tables.notices import logger
from ulmc.tables.reading import read_sheets, read_table
from ulmc.tables.rewards import warn_of_outliers
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

# A table that holds one arm's rows has no column of arms, so it gets one with this name.
ADDED_ARM_COLUMN = "ulmc.arm"


@dataclass(frozen=True)
class Experiment:
    """Each array has a number for each row."""

    arms: list[Label]  # the first is the default control
    played: NDArray[np.intp]  # positions among the arms
    rewards: Floats
    counts: Floats | None = None
    propensities: Floats | None = None
    times: Floats | None = None
    units: NDArray[np.intp] | None = None
    are_sums: bool = False  # whether the log gave totals, and not their means
    unrewarded: int = 0  # the rows that were skipped for want of a reward
    # Columns that differ by arm, in a log whose propensities do not account for that.
    uneven: Sequence[Any] = ()
    # The rest come only from a service.
    offers: list[dict[str, Any]] = field(default_factory=list)  # what each decision chose among
    is_holdout: NDArray[np.bool_] | None = None
    removed: Collection[Label] = ()  # the logged arms that the policy no longer has


def from_log(log: Any, described: Description, ignore: Names) -> Experiment:
    outcomes = _outcomes(read_table(log, described.wanted), described)
    labels = read_labels(outcomes.table, outcomes.names["arm"])
    arms = distinct(labels)
    played = pd.Index(arms, dtype=object).get_indexer(labels)
    units = find_units(outcomes, played)
    uneven = []
    if outcomes.has_fixed_split(played) and outcomes.counts is None:
        uneven = Split(outcomes, played, units).uneven_features(
            _other_columns(outcomes, units, ignore)
        )
    return replace(_experiment(arms, played, outcomes, units), uneven=uneven)


def from_tables(sources: Any, described: Description) -> Experiment:
    """Read one arm from each file, sheet or data frame. A file's arm is named by its stem."""
    tables = _tables_by_arm(sources, described.wanted)
    parts = []
    for position, table in enumerate(tables.values()):
        arm = pa.chunked_array([pa.repeat("arm", table.rows)])
        outcomes = _outcomes(
            replace(table, columns=table.columns | {ADDED_ARM_COLUMN: arm}), described
        )
        played = np.full(outcomes.table.rows, position)
        parts.append(_experiment([], played, outcomes, find_units(outcomes, played)))

    def joined(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    undated = [arm for arm, part in zip(tables, parts, strict=True) if part.times is None]
    if 0 < len(undated) < len(parts):
        raise ValueError(
            f"no column of {listing(undated)} reads as the time, though the other tables have one: "
            "name it with --time"
        )
    units = None
    if any(part.units is not None for part in parts):
        # Each row of a table without units is a unit. No two tables share a code.
        unit_codes = [
            np.arange(len(part.played)) if part.units is None else part.units for part in parts
        ]
        units = np.concatenate(
            [codes * len(parts) + index for index, codes in enumerate(unit_codes)]
        )
    # A share of one table's rows says nothing of the split.
    is_stated = str(described.propensity).lower() != "observed"
    propensities = joined("propensities") if is_stated else None
    columns = {name: joined(name) for name in ("played", "rewards", "counts", "times")}
    return replace(
        parts[0],
        arms=list(tables),
        propensities=propensities,
        units=units,
        unrewarded=sum(part.unrewarded for part in parts),
        **columns,
    )


def from_service(served: Served) -> Experiment:
    described = served.description
    outcomes = outcomes_of(read_table(served.log, described.wanted, "the service's log"), described)
    labels = served.own["arm"].to_numpy(object)
    logged = set(labels)
    current = [arm for arm in getattr(served.policy, "arms", ()) if arm in logged]
    arms = [*current, *distinct(logged.difference(current))]
    played = pd.Index(arms, dtype=object).get_indexer(labels)
    found = _experiment(arms, played, outcomes, find_units(outcomes, played))
    removed = arms[len(current) :] if current else ()
    is_holdout = served.own["holdout"].to_numpy()
    return replace(found, offers=served.offers, is_holdout=is_holdout, removed=removed)


def _experiment(
    arms: list[Label], played: NDArray[np.intp], outcomes: Outcomes, units: Units | None
) -> Experiment:
    time = outcomes.names.get("time")
    times = None if time is None else read_times(outcomes.table, time)
    codes = None if units is None else units.codes
    return Experiment(
        arms,
        played,
        outcomes.rewards,
        outcomes.counts,
        outcomes.propensities,
        times,
        codes,
        "out_of" in outcomes.names,
        outcomes.unrewarded,
    )


def _outcomes(table: Table, described: Description) -> Outcomes:
    """Read the outcomes. The time defaults to the first column that has a time in every row."""
    if described.time is None:
        taken = described.columns_in(table).values()
        dates = (name for name in table.columns if name not in taken and _is_time(table, name))
        time = next(dates, None)
        if time is not None:
            logger.warning(f"taking column {time!r} as the time (--time names another)")
            described = replace(described, time=time)
    outcomes = outcomes_of(table, described)
    if outcomes.counts is None:
        warn_of_outliers(outcomes.table, outcomes.names["reward"], outcomes.rewards)
    return outcomes


def _is_time(table: Table, name: str) -> bool:
    try:
        return looks_like_time(table, name) and bool(np.ptp(read_times(table, name)) > 0)
    except ValueError:
        return False


def _other_columns(
    outcomes: Outcomes, units: Units | None, ignore: Names
) -> dict[str, NDArray[Any]]:
    """Return the columns without a role, as floats or, for text, as codes of dtype object."""
    table = outcomes.table
    skipped = {
        *outcomes.taken,
        *table.find(*ColumnSelection(ignore).listed(table)[0]),
        units and units.column,
    }
    return {
        name: table.parse(name)[0]
        if holds_numbers(table, name)
        else table.categories(name).codes.astype(object)
        for name in table.columns
        if name not in skipped and not table.holds_lists(name)
    }


def _tables_by_arm(sources: Any, wanted: list[str]) -> dict[Label, Table]:
    if isinstance(sources, Mapping):
        return {arm: read_table(source, wanted, f"arm {arm!r}") for arm, source in sources.items()}
    paths = sources if isinstance(sources, list | tuple) else [sources]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ValueError("name the column of arms with --arm, or give a dict of a table for each")
    tables: dict[Label, Table] = {}
    for path in paths:
        sheets = read_sheets(path, wanted)
        stem = Path(Path(path).name.removesuffix(".gz")).stem
        for title, table in sheets.items():
            arm = stem if len(sheets) == 1 else title
            tables[os.fspath(path) if arm in tables else arm] = table
    if len(tables) < 2:
        raise ValueError(
            f"name the column of arms with --arm, or give a file or a sheet for each arm: there "
            f"is only {listing(tables)}"
        )
    return tables
