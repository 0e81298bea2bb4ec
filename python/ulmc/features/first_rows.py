"""The columns that a policy's first row or batch calls for. They fix the dense features."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ulmc.features.columns import Column, ValuesColumn
from ulmc.features.kinds import column_for
from ulmc.features.nesting import flatten, only_amounts
from ulmc.features.planning import Capacity, checked_names
from ulmc.features.spelling import level_key
from ulmc.support.errors import BadInput

_SAMPLE_ROWS = 1000
# A key that fewer rows have than this share is sparse, so that it costs the others nothing.
_LEAST_SHARE = 0.1
# A dict of so few numbers is likely a record that always has them, such as an age and an income.
_MOST_FIELDS = 16


def columns_of_records(records: Sequence[Mapping[Any, Any]], capacity: Capacity) -> list[Column]:
    """Return a column for each key of the first record, and for each that is common in the rest."""
    flat = []
    for index, record in enumerate(records[:_SAMPLE_ROWS]):
        try:
            flat.append(flatten(record, only_amounts if capacity.sparse else lambda *_: {}))
        except ValueError as error:
            raise BadInput(str(error), index if len(records) > 1 else None) from None
    counts = Counter(key for record in flat for key in record)
    keys = [key for key in counts if key in flat[0] or counts[key] >= _LEAST_SHARE * len(flat)]
    # Where one record's dict is opened, so are the others'.
    parents = {key.rpartition(".")[0] for key in keys if isinstance(key, str)}
    keys = [key for key in keys if not _is_opened(key, parents, flat)]
    return [
        _first_kind(name, (record.get(key) for record in flat), capacity)
        for key, name in zip(keys, checked_names(keys), strict=True)
    ]


def columns_of_frame(columns: Mapping[Any, Any], count: int, capacity: Capacity) -> list[Column]:
    rows = range(min(count, _SAMPLE_ROWS))
    records = [{name: values[row] for name, values in columns.items()} for row in rows]
    return columns_of_records(records or [dict.fromkeys(columns)], capacity)


def _is_opened(key: Any, parents: set[str], records: Sequence[Mapping[Any, Any]]) -> bool:
    cells = (record.get(key) for record in records)
    return key in parents and all(cell is None or isinstance(cell, Mapping) for cell in cells)


def _first_kind(name: Any, values: Iterable[Any], capacity: Capacity) -> Column:
    for value in values:
        column = column_for(name, value, only_numbers=not capacity.sparse)
        if isinstance(column, ValuesColumn) and len(value) <= _MOST_FIELDS:
            fields = {level_key(field): field for field in value}
            levels = (field if isinstance(field, str) else key for key, field in fields.items())
            return replace(column, levels=tuple(levels))
        if type(column) is not Column:
            return column
    return Column(name)
