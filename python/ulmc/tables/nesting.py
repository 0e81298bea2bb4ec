"""Nested records as flat names: {"user": {"age": 41}} has the feature "user.age"."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ulmc.features.spelling import fold_name, is_missing, refuse_repeats


def opened(
    columns: Mapping[Any, Any], expected: Collection[Any], opens: Callable[[list[Any]], bool]
) -> dict[Any, Any]:
    """Return the columns, with a column for each field in place of one that holds records.

    A column that is `expected` stays whole, and one whose fields are expected is opened: those that
    its records lack are missing. `opens` is given any other column's records, and says what to do.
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
        if not (own or (records and opens(records))):
            flat.append((name, cells))
            continue
        fields = {
            f"{name}.{key}": [
                cell.get(key) if isinstance(cell, Mapping) else None for cell in cells
            ]
            for key in dict.fromkeys(key for record in records for key in record)
        }
        found = opened(fields, expected, opens)
        given = set(map(fold_name, [*found, *columns]))
        flat += [
            *found.items(),
            *((keys[key], [None] * len(cells)) for key in own if key not in given),
        ]
    refuse_repeats([name for name, _ in flat])
    return dict(flat)
