"""Nested records as flat names: {"user": {"age": 41}} has the feature "user.age"."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import Any

from ulmc.features.spelling import fold_name, is_missing, refuse_repeats
from ulmc.tables.table import Table


def flattened(table: Table, wanted: list[str]) -> Table:
    """Give each field of a column of records a column of its own."""
    for name in [name for name in table.columns if name not in table.bookkeeping]:
        if table.holds_dicts(name):
            fields = _opened({name: table.values(name)}, wanted)
            table = table if name in fields else table.replaced(name, fields)
    return table


def _are_fields(records: Sequence[Mapping[Any, Any]]) -> bool:
    """Numbers under keys that come and go are sparse values instead."""
    values = [value for record in records for value in record.values() if value is not None]
    cells = len({key for record in records for key in record}) * len(records)
    if all(isinstance(value, Number) for value in values):
        return 0 < cells <= len(values) / 0.75
    return cells <= 50 * max(len(values), len(records))


def _opened(columns: Mapping[Any, Any], expected: Collection[Any]) -> dict[Any, Any]:
    """Return the columns, with a column for each field in place of one that holds records.

    A column that is `expected` stays whole, and one whose fields are expected is opened: those that
    its records lack are missing.
    """
    keys = {fold_name(name): name for name in expected}
    flat: list[tuple[Any, Any]] = []
    for name, cells in columns.items():
        folded = fold_name(name)
        if folded in keys or not all(isinstance(x, Mapping) or is_missing(x) for x in cells):
            flat.append((name, cells))
            continue
        own = [key for key in keys if key.startswith(f"{folded}.")]
        records = [cell for cell in cells if isinstance(cell, Mapping)]
        if not (own or (records and _are_fields(records))):
            flat.append((name, cells))
            continue
        fields = {
            f"{name}.{key}": [
                cell.get(key) if isinstance(cell, Mapping) else None for cell in cells
            ]
            for key in dict.fromkeys(key for record in records for key in record)
        }
        found = _opened(fields, expected)
        given = set(map(fold_name, [*found, *columns]))
        flat += [
            *found.items(),
            *((keys[key], [None] * len(cells)) for key in own if key not in given),
        ]
    refuse_repeats([name for name, _ in flat])
    return dict(flat)
