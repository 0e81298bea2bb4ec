"""A table's cells as the raw values that a policy reads, checked against its columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ulmc.features import numerals
from ulmc.features.columns import Column, NumberColumn, TextColumn, ValuesColumn, VectorColumn
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Batch
from ulmc.features.rows import Rows
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables import lists
from ulmc.tables.features import MOST_CLOSED_LEVELS, kind_of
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
        for reader, name in zip(encoding.readers, table.find(*encoding.names), strict=True):
            column = reader.column
            if type(column) is Column:  # the policy has yet to see a value, so the cells decide
                column = kind_of(table, name)
                column = NumberColumn(name, 0.0) if isinstance(column, NumberColumn) else column
            self.columns[reader.column.name] = values = _values(table, name, column)
            if isinstance(reader.column, NumberColumn) and (gaps := np.isnan(values)).any():
                fill = f"{'' if encoding.strict else 'the median, '}{reader.column.fill:g}"
                logger.warning(f"{table.describe(name, gaps)}: using {fill}")
            if isinstance(column, NumberColumn) and learning:
                announce_wild(table, name, values)
            if isinstance(reader.column, TextColumn) and (encoding.closed or not learning):
                _announce_unknown(table, name, values, reader, encoding.closed)

    def __getitem__(self, rows: Selection) -> Any:
        batch = self._batch(rows)
        if self._named:
            return batch
        return np.array(list(batch.columns.values())).reshape(len(self.columns), len(batch)).T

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

    def _batch(self, rows: Selection) -> Batch:
        cells = {name: values[rows] for name, values in self.columns.items()}
        columns = {name: x.tolist() if x.dtype == object else x for name, x in cells.items()}
        count = len(range(self.table.rows)[rows] if isinstance(rows, slice) else rows)
        return Batch(columns, count)


def _values(table: Table, name: str, column: Column) -> NDArray[Any]:
    if isinstance(column, NumberColumn):
        return _numbers(table, name, missing=column.fill is not None)
    if isinstance(column, TextColumn):
        return _levels(table, name, column)
    if isinstance(column, VectorColumn):
        return objects(table.read(name, column.numbers))
    if table.is_text:
        empty = None if isinstance(column, ValuesColumn) else ""
        return objects(table.read(name, lambda cell: lists.unprinted(cell) if cell else empty))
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
        table.read(name, column.check)
    values, kind = table.values(name), table.columns[name].type
    if pa.types.is_duration(kind) or pa.types.is_time(kind) or kind == pa.float32():
        # A policy of format 1 lists these as pyarrow prints them.
        text = table.text(name)
        listed = pc.is_in(text, pa.array(column.levels, pa.string()))
        return np.where(listed.to_numpy(), text.to_numpy(), values)
    return values


def _announce_unknown(table: Table, name: str, values: Any, reader: Any, closed: bool) -> None:
    # At the cap, rare levels are expected, and were announced when it was reached.
    if closed and len(reader.column.levels) >= MOST_CLOSED_LEVELS:
        return
    knows = lru_cache(None, typed=True)(reader.vocabulary.knows)
    if (unknown := ~np.fromiter(map(knows, values), bool)).any():
        logger.warning(f"{table.describe(name, unknown)}: the policy has not learned that level")
