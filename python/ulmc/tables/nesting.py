"""Nested records as flat names: {"user": {"age": 41}} has the feature "user.age"."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import Any

from ulmc.features.spelling import fold_name, is_missing, refuse_repeats
from ulmc.tables.table import Table

# Records become columns only if enough of the new cells would have values.
_LEAST_FILLED = 0.75  # the fraction, for records of numbers
_MOST_CELLS_PER_VALUE = 50  # for other records


def flattened(table: Table, wanted: list[str]) -> Table:
    """Return the table with each column of records replaced by a column for each field."""
    for name in [name for name in table.columns if name not in table.bookkeeping]:
        if table.holds_dicts(name):
            fields = _flattened_columns({name: table.values(name)}, wanted)
            table = table if name in fields else table.replaced(name, fields)
    return table


def _are_fields(records: Sequence[Mapping[Any, Any]]) -> bool:
    """Return whether the records share enough keys for each key to become a column."""
    values = [value for record in records for value in record.values() if value is not None]
    cells = len({key for record in records for key in record}) * len(records)
    if all(isinstance(value, Number) for value in values):
        return 0 < cells <= len(values) / _LEAST_FILLED
    return cells <= _MOST_CELLS_PER_VALUE * max(len(values), len(records))


def _flattened_columns(columns: Mapping[Any, Any], expected: Collection[Any]) -> dict[Any, Any]:
    """Return the columns, with a column for each field in place of one that holds records.

    A column whose name is `expected` stays whole. One with an expected field is always flattened,
    and an expected field that no record has becomes a column of missing values.
    """
    keys = {fold_name(name): name for name in expected}
    flat: list[tuple[Any, Any]] = []
    for name, cells in columns.items():
        folded = fold_name(name)
        if folded in keys or not all(isinstance(x, Mapping) or is_missing(x) for x in cells):
            flat.append((name, cells))
            continue
        expected_fields = [key for key in keys if key.startswith(f"{folded}.")]
        records = [cell for cell in cells if isinstance(cell, Mapping)]
        if not (expected_fields or (records and _are_fields(records))):
            flat.append((name, cells))
            continue
        fields = {
            f"{name}.{key}": [
                cell.get(key) if isinstance(cell, Mapping) else None for cell in cells
            ]
            for key in dict.fromkeys(key for record in records for key in record)
        }
        found = _flattened_columns(fields, expected)
        given = set(map(fold_name, [*found, *columns]))
        flat += [
            *found.items(),
            *((keys[key], [None] * len(cells)) for key in expected_fields if key not in given),
        ]
    refuse_repeats([name for name, _ in flat])
    return dict(flat)
