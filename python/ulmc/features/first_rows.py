"""Inferring columns from a policy's first row or batch. These columns fix the dense features."""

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
# A key in a smaller fraction of the rows is left to become sparse, so it costs other rows nothing.
_LEAST_FREQUENCY = 0.1
# A dict of at most this many numbers probably has the same keys in every row, such as an age and
# an income. Its keys may become dense features.
_MOST_FIELDS = 16


def columns_of_records(records: Sequence[Mapping[Any, Any]], capacity: Capacity) -> list[Column]:
    """Return a column for each key of the first record, and for each that is common in the rest."""
    # Without a sparse posterior no dict stays whole, so each field becomes a column.
    flat = []
    for index, record in enumerate(records[:_SAMPLE_ROWS]):
        try:
            flat.append(flatten(record, only_amounts if capacity.sparse else lambda *_: {}))
        except ValueError as error:
            raise BadInput(str(error), index if len(records) > 1 else None) from None
    counts = Counter(key for record in flat for key in record)
    keys = [key for key in counts if key in flat[0] or counts[key] >= _LEAST_FREQUENCY * len(flat)]
    # If one record's dict was flattened, its key gets no column for the other records' dicts.
    parents = {key.rpartition(".")[0] for key in keys if isinstance(key, str)}
    keys = [key for key in keys if not _is_flattened(key, parents, flat)]
    return [
        _first_kind(name, (record.get(key) for record in flat), capacity)
        for key, name in zip(keys, checked_names(keys), strict=True)
    ]


def columns_of_frame(columns: Mapping[Any, Any], count: int, capacity: Capacity) -> list[Column]:
    """Return the columns for a batch of `count` rows, given each key's values."""
    rows = range(min(count, _SAMPLE_ROWS))
    records = [{name: values[row] for name, values in columns.items()} for row in rows]
    return columns_of_records(records or [dict.fromkeys(columns)], capacity)


def _is_flattened(key: Any, parents: set[str], records: Sequence[Mapping[Any, Any]]) -> bool:
    cells = (record.get(key) for record in records)
    return key in parents and all(cell is None or isinstance(cell, Mapping) for cell in cells)


def _first_kind(name: Any, values: Iterable[Any], capacity: Capacity) -> Column:
    """Return the column for the first of the values that shows its kind."""
    for value in values:
        column = column_for(name, value, only_numbers=not capacity.sparse)
        if isinstance(column, ValuesColumn) and len(value) <= _MOST_FIELDS:
            fields = {level_key(field): field for field in value}
            levels = (field if isinstance(field, str) else key for key, field in fields.items())
            return replace(column, levels=tuple(levels))
        if type(column) is not Column:
            return column
    return Column(name)
