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

from ulmc._core import Vocabulary
from ulmc.features import numerals
from ulmc.features.columns import (
    BagColumn,
    Column,
    MomentColumn,
    NumberColumn,
    TextColumn,
    ValuesColumn,
    VectorColumn,
)
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Batch
from ulmc.features.rows import Rows
from ulmc.features.spelling import listing
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables.cells import has_words, kind_of
from ulmc.tables.dates import read_moments
from ulmc.tables.features import MOST_DENSE_LEVELS
from ulmc.tables.literals import parse_literal
from ulmc.tables.notices import logger
from ulmc.tables.rewards import warn_of_outliers
from ulmc.tables.table import Table, objects

Selection: TypeAlias = slice | NDArray[np.intp]


class RawRows:
    """The columns that `encoding` reads. Indexing gives a batch, or an array if not `named`.

    A level that the encoding does not know gets a notice if the policy will not learn it: either
    the rows are not for `learning`, or the encoding is `dense_only`.
    """

    def __init__(
        self, table: Table, encoding: Encoding, *, learning: bool = True, named: bool = True
    ) -> None:
        self.table = table
        self.encoding = encoding
        self._named = named
        self._learning = learning
        self.columns: dict[Any, NDArray[Any]] = {
            key: self._read(key, name) for key, name in _columns_in(table, encoding).items()
        }

    def __getitem__(self, rows: Selection) -> Any:
        batch = self._batch(rows)
        if self._named:
            return batch
        return np.array(list(batch.columns.values())).reshape(len(self.columns), len(batch)).T

    def with_encoding(self, encoding: Encoding) -> "RawRows":
        """Return the same rows for another encoding, with only the columns that it names."""
        rows = copy.copy(self)
        rows.encoding = encoding
        rows.columns = {key: self.columns[key] for key in encoding.names if key in self.columns}
        return rows

    def encoded(self, rows: Selection) -> Rows:
        """Return some rows' features."""
        with self.locating_errors(rows):
            batch = self._batch(rows)
            return self.encoding.rows(batch.columns, batch.rows)

    @contextmanager
    def locating_errors(
        self, rows: Selection, names: Sequence[str] | None = None
    ) -> Iterator[None]:
        """Add the table's row and column to the message of a value that is refused.

        `names` lists the dense features, if they are not the encoding's.
        """
        try:
            yield
        except BadInput as error:
            if error.row is None:
                raise
            place = self.table.place(np.arange(self.table.rows)[rows][error.row])
            names = names or self.encoding.feature_names
            column = "" if error.feature is None else f"column {names[error.feature]!r} "
            raise ValueError(f"{place}: {column}{error.reason}") from None

    def _read(self, key: Any, name: str) -> NDArray[Any]:
        """Return the table's column `name` as the values that the encoding takes for `key`."""
        known = self.encoding.columns_of(key)
        # If the policy has not seen a value of this key, its kind is inferred from the cells.
        column, names = known[0] if known else (kind_of(self.table, name), None)
        if isinstance(column, NumberColumn):
            # A key that has had both numbers and words has a column for each.
            return self._numbers_or_words(name, column, takes_words=len(known) > 1)
        values = _values(self.table, name, column)
        will_learn = self._learning and not self.encoding.dense_only
        if names is not None and isinstance(column, TextColumn) and not will_learn:
            # At the cap, rare levels are expected, and were announced when it was reached.
            is_capped = self.encoding.dense_only and len(column.levels) >= MOST_DENSE_LEVELS
            if not is_capped:
                _warn_of_unknown_levels(self.table, name, values, column, names)
        return values

    def _numbers_or_words(self, name: str, column: NumberColumn, takes_words: bool) -> NDArray[Any]:
        """Return floats or, if there are words among them, objects."""
        table = self.table
        values, is_word = table.parse(name)
        # Words that look like typing errors are not levels, and `_floats` refuses them.
        may_have_levels = is_word.any() and not self.encoding.dense_only
        if may_have_levels and (takes_words or has_words(table, name)):
            if not takes_words:
                logger.warning(f"{table.describe(name, is_word)}: reading words there as levels")
            return np.where(is_word, table.values(name), values.astype(object))
        values = _floats(table, name, allow_missing=column.fill is not None)
        is_missing = np.isnan(values)
        if not column.sparse and is_missing.any():
            # An encoding that was fitted to a table fills a missing number with the median.
            fill = f"{'the median, ' if self.encoding.from_table else ''}{column.fill:g}"
            logger.warning(f"{table.describe(name, is_missing)}: using {fill}")
        if self._learning:
            warn_of_outliers(table, name, values)
        return values

    def _batch(self, rows: Selection) -> Batch:
        columns = {key: self._plain(key, values[rows]) for key, values in self.columns.items()}
        count = len(range(self.table.rows)[rows] if isinstance(rows, slice) else rows)
        return Batch(columns, count)

    def _plain(self, key: Any, cells: NDArray[Any]) -> Any:
        """Return cells in a form that the compiled reader takes without calling back."""
        if cells.dtype != object:
            return cells
        match self.encoding.columns_of(key):
            case [(BagColumn() as bag, _)]:
                return [bag.plain(cell) if type(cell) is str else cell for cell in cells]
        return cells.tolist()


def _columns_in(table: Table, encoding: Encoding) -> dict[Any, str]:
    """Return the table's column for each key. Keys that came from dicts may be absent."""
    required = set()
    if encoding.dense_only or encoding.from_table:
        required = {column.name for column in encoding.first_columns}
    present = {encoding.match(name, table.columns) for name in table.columns}
    keys = [
        key for key in encoding.names if key in required or not present.isdisjoint({key, str(key)})
    ]
    # A table with none of the keys is probably the wrong one. Ask for all, so that `find` raises.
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
    # What is left is a bag of tokens or a dict of numbers, which a text file spells as a literal.
    if table.is_text:
        empty = None if isinstance(column, ValuesColumn) else ""
        return objects(table.read(name, lambda cell: parse_literal(cell) if cell else empty))
    if table.holds_lists(name) or isinstance(column, ValuesColumn):
        return table.values(name)
    return np.asarray(table.text(name).to_numpy())


def _floats(table: Table, name: str, allow_missing: bool) -> Floats:
    values = table.numbers(name, missing=allow_missing)
    if table.is_text or not table.holds_text(name):
        return values
    # In a text file with decimal commas, "1.234" is a thousand and more. In a frame it must be the
    # number that the same string is in a dict, where the other cells cannot be seen.
    text = table.text(name)
    has_three_decimals = pc.match_substring_regex(text, r"^[^.,]*\.\d{3}[^.,\d]*$")
    read_alone, _ = numerals.parse(pc.if_else(has_three_decimals, text, ""))
    differs = np.abs(read_alone - values) > 0  # This is false where either is NaN.
    if differs.any():
        logger.warning(
            f"{table.describe(name, differs)}: reading a decimal point there, although other "
            "cells have decimal commas; convert the column to numbers"
        )
    return np.where(differs, read_alone, values)


def _levels(table: Table, name: str, column: TextColumn) -> NDArray[Any]:
    if table.holds_lists(name):
        table.read(name, column.levels_in)  # This refuses the first list, and names its row.
    is_moment = isinstance(column, MomentColumn)
    values = table.once(name, read_moments) if is_moment else table.values(name)
    kind = table.columns[name].type
    if pa.types.is_duration(kind) or pa.types.is_time(kind) or kind == pa.float32():
        # A policy saved in file format 1 knows such levels by the text that pyarrow gives them.
        text = table.text(name)
        listed = pc.is_in(text, pa.array(column.levels, pa.string()))
        return np.where(listed.to_numpy(), text.to_numpy(), values)
    return np.where(values == "", objects([None]), values) if table.is_text else values


def _warn_of_unknown_levels(
    table: Table, name: str, values: Any, column: TextColumn, names: Vocabulary
) -> None:
    @lru_cache(None, typed=True)
    def knows(value: Any) -> bool:
        # A key that the policy met after its first row has no level for a missing value.
        is_absent = column.late and value is None
        return is_absent or all(map(names.knows, column.levels_in(value)))

    if (unknown := ~np.fromiter(map(knows, values), bool)).any():
        logger.warning(f"{table.describe(name, unknown)}: the policy has not learned that level")
