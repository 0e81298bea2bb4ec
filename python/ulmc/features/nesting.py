"""Nested records as flat names: {"user": {"age": 41}} has the feature "user.age"."""

from collections.abc import Callable, Mapping
from typing import Any

from ulmc.features.spelling import is_missing, refuse_repeats


def opened(columns: Mapping[Any, Any], opens: Callable[[Any, list[Any]], bool]) -> dict[Any, Any]:
    """Return the columns, with a column for each field in place of one that holds records.

    `opens` is given such a column's name and records, and says whether to do that.
    """
    flat: list[tuple[Any, Any]] = []
    for name, cells in columns.items():
        is_nested = all(isinstance(cell, Mapping) or is_missing(cell) for cell in cells)
        records = [cell for cell in cells if isinstance(cell, Mapping)] if is_nested else []
        if not (records and opens(name, records)):
            flat.append((name, cells))
            continue
        fields = {
            f"{name}.{key}": [
                cell.get(key) if isinstance(cell, Mapping) else None for cell in cells
            ]
            for key in dict.fromkeys(key for record in records for key in record)
        }
        flat += opened(fields, opens).items()
    refuse_repeats([name for name, _ in flat])
    return dict(flat)
