"""An experiment's rows, from a log, from a table for each arm, or from a service."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ulmc.features.kinds import ID_NAME
from ulmc.features.spelling import listing
from ulmc.logs.delays import finished
from ulmc.logs.grouping import Cells
from ulmc.logs.outcomes import Outcomes, check_even_split
from ulmc.logs.roles import OBSERVED
from ulmc.logs.served import ServiceLog
from ulmc.logs.source import TableLog
from ulmc.logs.units import as_units, with_units
from ulmc.reporting.guesses import check_guessed_time
from ulmc.support.checks import Label, distinct
from ulmc.tables.cells import holds_numbers
from ulmc.tables.features import ColumnSelection, Names
from ulmc.tables.rewards import warn_of_outliers
from ulmc.tables.table import Table
from ulmc.tables.times import read_times


def read_experiment(source: TableLog | ServiceLog, by: Names = None) -> Outcomes:
    """Return the outcomes with their units and times. The first arm is the default control."""
    if isinstance(source, ServiceLog):
        return _in_order(_completed(source.read(slates=False)), getattr(source.policy, "arms", ()))
    is_observed = str(source.roles.propensity).lower() == OBSERVED
    if source.roles.arm is not None:
        found = finished(_completed(source.read()))
        parts = [found]
    else:
        by_arm = {arm: finished(_completed(part)) for arm, part in source.read_each_arm().items()}
        found = _joined(by_arm, by)
        parts = list(by_arm.values())
        if is_observed:  # A share of one table says nothing of the split.
            found = replace(found, propensities=None)
        elif found.propensities is not None and "propensity" not in found.names:
            check_even_split(found.propensities[0], found.arms)
    if source.roles.time is None:
        check_guessed_time(found, parts, found.propensities is not None and not is_observed)
    return as_units(found)


def _completed(outcomes: Outcomes) -> Outcomes:
    table, names = outcomes.table, outcomes.names
    if outcomes.counts is None:
        warn_of_outliers(table, names["reward"], outcomes.rewards)
    times = read_times(table, names["time"]) if "time" in names else None
    return replace(with_units(outcomes), times=times)


def _joined(by_arm: Mapping[Label, Outcomes], by: Names) -> Outcomes:
    """Return one experiment, from one for each arm. Its table has only the columns `by`."""
    parts = list(by_arm.values())
    undated = [arm for arm, part in by_arm.items() if part.times is None]
    if 0 < len(undated) < len(parts):
        raise ValueError(
            f"no column of {listing(undated)} reads as the time, though the other tables have one: "
            "name it with --time"
        )
    columns: dict[str, Any] = {}
    for name in ("rewards", "counts", "propensities", "times"):
        arrays = [getattr(part, name) for part in parts]
        columns[name] = None if any(x is None for x in arrays) else np.concatenate(arrays)
    played = np.repeat(np.arange(len(parts)), [len(part.played) for part in parts])
    if any(part.units is not None for part in parts):
        # Each row of a table without units is a unit. No two tables share a code.
        codes = [np.arange(len(x.played)) if x.units is None else x.units for x in parts]
        columns["units"] = np.concatenate(codes) * len(parts) + played
    columns["unrewarded"] = sum(part.unrewarded for part in parts)
    columns["remarks"] = [f"in {arm!r}, {x}" for arm, part in by_arm.items() for x in part.remarks]
    cells = {
        name: pa.chunked_array(
            chunk.cast(pa.string())
            for part in parts
            for chunk in part.table.text(*part.table.find(name)).chunks
        )
        for name in ColumnSelection(by).listed(parts[0].table)[0]
    }
    columns["table"] = Table("the tables", cells, np.arange(len(played)), is_text=True)
    return replace(parts[0], arms=list(by_arm), played=played, **columns)


def _in_order(found: Outcomes, policy_arms: Sequence[Label]) -> Outcomes:
    """Put a service's arms in its policy's order, and those that were removed last."""
    logged = set(found.arms)
    current = [arm for arm in policy_arms if arm in logged]
    others = distinct(logged.difference(current))
    arms = [*current, *others]
    positions = pd.Index(arms, dtype=object).get_indexer(found.arms)
    assert found.late_shares is not None
    found = replace(found, late_shares=found.late_shares[np.argsort(positions)])
    return replace(
        found, arms=arms, played=positions[found.played], removed=others if current else ()
    )


def uneven_columns(outcomes: Outcomes) -> list[Label]:
    """Return the columns without a role that differ by arm, if nothing accounts for that.

    A service stores every arm's chance. Beside totals, the other columns are totals too.
    """
    table = outcomes.table
    is_testable = table.columns and outcomes.counts is None and not outcomes.offers
    if not (is_testable and outcomes.is_fixed):
        return []
    names = [name for name in outcomes.free if not table.holds_lists(name)]
    return outcomes.uneven({name: cells_of(table, name) for name in names})


def cells_of(table: Table, name: str) -> Cells:
    """Return a column's numbers, or else its levels' codes as objects."""
    if holds_numbers(table, name) and not ID_NAME.search(name):
        return table.parse(name)[0]
    return np.asarray(table.categories(name).codes, object)
