"""A table's cells as the raw values that a policy reads, checked against its columns."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ulmc.features import numerals
from ulmc.features.columns import Column, NumberColumn, Site, TextColumn, ValuesColumn, VectorColumn
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Batch
from ulmc.features.rows import Rows
from ulmc.features.spelling import listing
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables import lists
from ulmc.tables.cells import has_words, kind_of
from ulmc.tables.features import MOST_CLOSED_LEVELS
from ulmc.tables.notices import logger
from ulmc.tables.rewards import announce_wild
from ulmc.tables.table import Table, objects

Selection: TypeAlias = slice | NDArray[np.intp]


class RawRows:
    """The columns that `encoding` reads. Indexing gives a batch, or an array if not `named`.

    Unless they are for `learning`, levels that the encoding does not know get a notice.
    """

    def __init__(
        self, table: Table, encoding: Encoding, *, learning: bool = True, named: bool = True
    ) -> None:
        self.table, self.encoding, self._named = table, encoding, named
        self.columns: dict[Any, NDArray[Any]] = {}
        for key, name in _columns_in(table, encoding).items():
            own = encoding.columns_of(key)
            # If the policy has yet to see a value, the cells decide.
            column = own[0][0] if own else kind_of(table, name)
            if isinstance(column, NumberColumn):
                self.columns[key] = self._numbers(name, column, len(own) > 1, learning)
                continue
            self.columns[key] = values = _values(table, name, column)
            if own and isinstance(column, TextColumn) and (encoding.closed or not learning):
                _announce_unknown(table, name, values, column, own[0][1], encoding.closed)

    def __getitem__(self, rows: Selection) -> Any:
        batch = self._batch(rows)
        if self._named:
            return batch
        return np.array(list(batch.columns.values())).reshape(len(self.columns), len(batch)).T

    def narrowed(self, encoding: Encoding) -> "RawRows":
        """Return the rows for an encoding that has some of the same columns."""
        rows = copy.copy(self)
        rows.encoding = encoding
        rows.columns = {key: self.columns[key] for key in encoding.names}
        return rows

    def encoded(self, rows: Selection, encoding: Encoding) -> Rows:
        """Return some rows' features, under an encoding of the same columns."""
        with self.placing(rows):
            batch = self._batch(rows)
            return encoding.rows(batch.columns, batch.rows)

    @contextmanager
    def placing(self, rows: Selection, names: Sequence[str] | None = None) -> Iterator[None]:
        """Name a refused value by its place in the table. `names` are the dense features'."""
        try:
            yield
        except BadInput as error:
            if error.row is None:
                raise
            place = self.table.place(np.arange(self.table.rows)[rows][error.row])
            names = names or self.encoding.feature_names
            column = "" if error.feature is None else f"column {names[error.feature]!r} "
            raise ValueError(f"{place}: {column}{error.reason}") from None

    def _numbers(
        self, name: str, column: NumberColumn, takes_words: bool, learning: bool
    ) -> NDArray[Any]:
        """Return floats or, if there are words among them, objects."""
        table, encoding = self.table, self.encoding
        values, words = table.parse(name)
        if not encoding.closed and (takes_words or has_words(table, name)) and words.any():
            if not takes_words:
                logger.warning(f"{table.describe(name, words)}: reading words there as levels")
            return np.where(words, table.values(name), values.astype(object))
        values = _numbers(table, name, missing=column.fill is not None)
        if not column.sparse and (gaps := np.isnan(values)).any():
            fill = f"{'' if encoding.strict else 'the median, '}{column.fill:g}"
            logger.warning(f"{table.describe(name, gaps)}: using {fill}")
        if learning:
            announce_wild(table, name, values)
        return values

    def _batch(self, rows: Selection) -> Batch:
        cells = {name: values[rows] for name, values in self.columns.items()}
        columns = {name: x.tolist() if x.dtype == object else x for name, x in cells.items()}
        count = len(range(self.table.rows)[rows] if isinstance(rows, slice) else rows)
        return Batch(columns, count)


def _columns_in(table: Table, encoding: Encoding) -> dict[Any, str]:
    """Return the table's column for each key. Keys that came from dicts may be absent."""
    is_needed = encoding.closed or not encoding.strict
    needed = {column.name for column in encoding.first_columns} if is_needed else set()
    given = {encoding.match(name, table.columns) for name in table.columns}
    keys = [key for key in encoding.names if key in needed or {key, str(key)} & given]
    # A table that has none of them is more likely the wrong one, and is refused.
    keys = keys or list(encoding.names)
    kept = set(keys)
    if absent := [key for key in encoding.names if key not in kept]:
        logger.warning(f"{table.name} has no column {listing(absent)}: reading it as missing")
    return dict(zip(keys, table.find(*keys), strict=True))


def _values(table: Table, name: str, column: Column) -> NDArray[Any]:
    if isinstance(column, TextColumn):
        return _levels(table, name, column)
    if isinstance(column, VectorColumn):
        return objects(table.read(name, column.numbers))
    if table.is_text:
        empty = None if isinstance(column, ValuesColumn) else ""
        return objects(table.read(name, lambda cell: lists.parse_literal(cell) if cell else empty))
    if table.holds_lists(name) or isinstance(column, ValuesColumn):
        return table.values(name)
    return np.asarray(table.text(name).to_numpy())


def _numbers(table: Table, name: str, missing: bool) -> Floats:
    values = table.numbers(name, missing=missing)
    if table.is_text or not table.holds_text(name):
        return values
    # Only a text file has a decimal mark. Other text must mean what it does in a dict.
    text = table.text(name)
    doubtful = pc.match_substring_regex(text, r"^[^.,]*\.\d{3}[^.,\d]*$")
    alone = numerals.parse(pc.if_else(doubtful, text, ""))[0]
    if (differs := np.abs(alone - values) > 0).any():
        logger.warning(
            f"{table.describe(name, differs)}: reading a decimal point there, although other "
            "cells have decimal commas; convert the column to numbers"
        )
    return np.where(differs, alone, values)


def _levels(table: Table, name: str, column: TextColumn) -> NDArray[Any]:
    if table.holds_lists(name):
        table.read(name, column.levels_in)
    values, kind = table.values(name), table.columns[name].type
    if pa.types.is_duration(kind) or pa.types.is_time(kind) or kind == pa.float32():
        # A policy of format 1 lists these as pyarrow prints them.
        text = table.text(name)
        listed = pc.is_in(text, pa.array(column.levels, pa.string()))
        return np.where(listed.to_numpy(), text.to_numpy(), values)
    return np.where(values == "", objects([None]), values) if table.is_text else values


def _announce_unknown(
    table: Table, name: str, values: Any, column: TextColumn, site: Site, closed: bool
) -> None:
    # At the cap, rare levels are expected, and were announced when it was reached.
    if closed and len(column.levels) >= MOST_CLOSED_LEVELS:
        return

    @lru_cache(None, typed=True)
    def knows(value: Any) -> bool:
        is_absent = column.late and value is None
        return is_absent or all(map(site.names.knows, column.levels_in(value)))

    if (unknown := ~np.fromiter(map(knows, values), bool)).any():
        logger.warning(f"{table.describe(name, unknown)}: the policy has not learned that level")
