"""Named columns of cells, whose errors name the line and the column."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Number
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ulmc.features import numerals
from ulmc.features.keys import match_names
from ulmc.features.spelling import fold, listing, refuse_repeats
from ulmc.support.checks import LARGEST, Floats, Label
from ulmc.tables.notices import logger

Mask: TypeAlias = NDArray[np.bool_]

T = TypeVar("T")

_SAMPLE_ROWS = 1000
_LISTS = (list, tuple, set, frozenset, np.ndarray, Mapping)
_BOOKKEEPING = ["probabilities", "eligible", "values", "costs", "slate", "holdout", "candidate_key"]
_BOOKKEEPING += ["reward_time", "late_reward"]
_TEXT_TYPES = ("string", "large_string", "string_view")


@dataclass(eq=False)
class Table:
    """Named pyarrow columns, with what error messages need to locate a cell."""

    name: str  # what messages call the table, such as its path
    columns: dict[str, Any]
    places: NDArray[np.int64]  # each row's number in the source
    unit: str = "row"  # what those numbers count: "row" or "line"
    # The original cells as pandas Series, where there are any, since pyarrow changes some objects.
    series: dict[str, Any] = field(default_factory=dict)
    is_text: bool = False  # whether the file has no types, so that text may stand for anything
    header_line: int | None = None
    separator: str | None = None  # None unless the source is delimited text
    index: Sequence[str] = ()  # the columns that were a data frame's index when it was saved
    count_column: str | None = None  # one whose numbers are whole, so that 4,500 is no decimal
    _kept: dict[tuple[str, object], NDArray[Any]] = field(default_factory=dict)
    has_typos: bool = True  # whether a stray word among numbers may be one, and so be refused
    _parsed: dict[str, tuple[Floats, Mask]] = field(default_factory=dict)
    # What `why_not` has found. It holds only for these rows, so a new table starts without it.
    reasons: dict[str, str | None] = field(default_factory=dict, init=False)

    @classmethod
    def of_series(
        cls, name: str, header: Sequence[Any], series: list[Any], places: Any, unit: str = "row"
    ) -> Self:
        columns = list(map(_from_pandas, series))
        names = column_names(name, header, columns)
        table = cls(name, dict(zip(names, columns, strict=True)), places, unit)
        table.series = dict(zip(names, series, strict=True))
        return table

    @classmethod
    def of_arrow(cls, name: str, found: Any) -> Self:
        names = column_names(name, found.column_names, found.columns)
        table = cls(name, dict(zip(names, found.columns, strict=True)), np.arange(found.num_rows))
        saved = (found.schema.pandas_metadata or {}).get("index_columns", ())
        table.index = [column for column in saved if isinstance(column, str)]
        return table

    @property
    def bookkeeping(self) -> list[str]:
        """The columns in which a service's log records its decisions. Other tables have none."""
        is_served = {"id", "probability", "probabilities"} <= self.columns.keys()
        return [name for name in _BOOKKEEPING if is_served and name in self.columns]

    @property
    def rows(self) -> int:
        return len(self.places)

    def take(self, kept: Mask) -> Self:
        """Return some of the rows, which keep their places."""
        return replace(
            self,
            columns={name: _filtered(cells, kept) for name, cells in self.columns.items()},
            places=self.places[kept],
            series={name: series[kept] for name, series in self.series.items()},
            _kept={key: values[kept] for key, values in self._kept.items()},
            _parsed={name: (x[kept], is_word[kept]) for name, (x, is_word) in self._parsed.items()},
        )

    def replaced(self, name: str, fields: Mapping[str, Sequence[Any]]) -> Self:
        """Return the table with the columns in `fields` in place of the column `name`."""
        series = [pd.Series(objects(cells), dtype=object) for cells in fields.values()]
        header = list(self.columns)
        columns = list(self.columns.values())
        at = header.index(name)
        header[at : at + 1] = map(str.strip, fields)
        columns[at : at + 1] = map(_from_pandas, series)
        try:
            refuse_repeats(header)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        named = dict(zip(header, columns, strict=True))
        new_series = dict(zip(header[at:], series, strict=False))
        return replace(self, columns=named, series=self.series | new_series)

    def find(self, *names: Label) -> list[str]:
        """Return the column that matches each name, as the table spells it, or raise ValueError."""
        if len(set(names)) < len(names):
            raise ValueError(f"one column cannot have two roles, as in {listing(names)}")
        for name in names:
            if name not in self.columns and f"{name} (2)" in self.columns:
                choice = f"say '{name} (1)' or '{name} (2)'"
                raise ValueError(f"{self.name}: two columns are named {name!r}: {choice}")
        try:
            return match_names([str(name) for name in names], self.columns)
        except ValueError as error:
            line = f", {self.unit} {self.header_line}" if self.header_line else ""
            raise ValueError(f"{self.name}{line}: {error}") from None

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.places[row]}"

    def describe(self, name: str, bad: Mask) -> str:
        """Say where the first of the `bad` cells is, and what it holds."""
        row = int(bad.argmax())
        count = int(bad.sum())
        cell = self.columns[name][row].as_py()
        content = "is empty" if cell in (None, "") else f"holds {cell!r:.60}"
        others = f" (the first of {count:,} such rows)" if count > 1 else ""
        return f"{self.place(row)}: column {name!r} {content}{others}"

    def refuse(self, name: str, bad: Mask, rule: str) -> None:
        """Raise ValueError if any cell is `bad`, naming the first one and the broken `rule`."""
        if bad.any():
            raise ValueError(f"{self.describe(name, bad)}, but {rule}")

    def text(self, name: str) -> Any:
        """Return a column as trimmed pyarrow text, a missing value as ""."""
        column = self.columns[name]
        if self.is_text and self.holds_text(name):
            return column
        try:
            return pc.utf8_trim_whitespace(pc.cast(column, pa.string())).fill_null("")
        except pa.ArrowException:
            return pa.chunked_array([[fold(cell) for cell in column.to_pylist()]], pa.string())

    def categories(self, name: str) -> Any:
        """Return a column as a pandas Categorical of its text."""
        return pc.dictionary_encode(self.text(name)).to_pandas().array

    def values(self, name: str) -> NDArray[Any]:
        """Return a column's cells as objects, of the types that the table gives them."""
        column = self.columns[name]
        if self.is_text:
            # Equal cells share one string, which saves memory and is hashed only once.
            cells = self.categories(name)
            texts = cells.categories.to_numpy(object)
            return np.asarray(pd.api.extensions.take(texts, cells.codes, allow_fill=True))
        if name in self.series:
            return objects(self.series[name].to_list())
        if pa.types.is_map(column.type):
            return objects([dict(pairs or ()) for pairs in column.to_pylist()])
        inner = getattr(column.type, "value_type", pa.null())
        if pa.types.is_nested(column.type) and pa.types.is_floating(inner):
            return np.asarray(column.to_numpy())  # arrays take a quarter of the memory of lists
        return objects(column.to_pylist())

    def read(self, name: str, read: Callable[[Any], T]) -> list[T]:
        """Return what `read` makes of each cell. If it refuses one, say where that is."""
        found: list[T] = []
        try:
            found.extend(map(read, self.values(name)))
        except ValueError as error:
            # `extend` has kept the results before the error, so their count is the failing row.
            raise ValueError(f"{self.place(len(found))}: {error}") from None
        return found

    def once(self, name: str, read: Callable[["Table", str], NDArray[Any]]) -> NDArray[Any]:
        """Return what `read` makes of a column. Rows that are taken later keep that reading."""
        if (name, read) not in self._kept:
            self._kept[name, read] = read(self, name)
        return self._kept[name, read]

    def holds_text(self, name: str) -> bool:
        kind = self.columns[name].type
        return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXT_TYPES

    def holds_lists(self, name: str) -> bool:
        """Return whether some cells are lists, arrays, sets or dicts."""
        return self._holds(name, _LISTS) or bool(pa.types.is_nested(self.columns[name].type))

    def holds_typed_numbers(self, name: str) -> bool:
        """Return whether some cells of a column of mixed objects are numbers, and not text."""
        return self._holds(name, Number)

    def holds_dicts(self, name: str) -> bool:
        return self._holds(name, Mapping) or bool(pa.types.is_struct(self.columns[name].type))

    def parse(self, name: str) -> tuple[Floats, Mask]:
        """Return a column's numbers, with NaN where there is none, and a mask of its words.

        A word is any cell that is neither a number nor missing.
        """
        if name not in self._parsed:
            column = self.columns[name]
            is_word = np.broadcast_to(False, self.rows)
            if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
                values = column.to_numpy().astype(np.float64, copy=False)
            else:
                values = self._numbers_from_text(name)
                gaps = np.isnan(values)
                if gaps.any():
                    is_word = gaps & ~numerals.is_missing(self.text(name)).to_numpy()
            self._parsed[name] = values, is_word
        return self._parsed[name]

    def numbers(self, name: str, *, missing: bool = False, advice: str = "") -> Floats:
        """Return a column's numbers, and refuse other cells. With `missing`, allow gaps as NaN."""
        values, is_word = self.parse(name)
        self.refuse(name, is_word if missing else np.isnan(values), f"a number is needed{advice}")
        is_huge = (values > LARGEST) | (values < -LARGEST)
        self.refuse(name, is_huge, f"a number's size must be at most {LARGEST:g}")
        return values

    def _holds(self, name: str, kinds: Any) -> bool:
        return any(issubclass(kind, kinds) for kind in self._object_types.get(name, ()))

    @cached_property
    def _object_types(self) -> dict[str, set[type]]:
        """The types of the cells, for each column of Python objects."""
        return {name: _types(cells) for name, cells in self.series.items() if cells.dtype == object}

    def _numbers_from_text(self, name: str) -> Floats:
        """Return the numbers in a column's text, with NaN for the other cells."""
        cells = self.text(name)
        is_typed = np.zeros(self.rows, bool)
        if pa.types.is_decimal(self.columns[name].type):
            values, _ = numerals.parse(cells)
            return values
        if self._holds(name, (float, Decimal)):
            # Floats and Decimals print with a decimal point, whatever mark the column's text has.
            # So they are parsed apart from it.
            series = self.series[name]
            is_typed = series.map(lambda x: isinstance(x, float | Decimal)).to_numpy(bool)
            typed_values, _ = numerals.parse(pc.if_else(is_typed, cells, ""))
            cells = pc.if_else(is_typed, "", cells)
        values, with_comma = numerals.parse(cells)
        if with_comma is not None:
            values = self._choose_reading(name, values, with_comma)
        return np.where(is_typed, typed_values, values) if is_typed.any() else values

    def _choose_reading(self, name: str, with_point: Floats, with_comma: Floats) -> Floats:
        """Choose between two readings of a column like 1.234, by the table's other numbers."""
        # Find the cells with an ambiguous point, and those with an ambiguous comma. A mark gives
        # the smaller number when it is read as the decimal mark.
        points = np.abs(with_point) < np.abs(with_comma)
        commas = np.abs(with_point) > np.abs(with_comma)
        mark, witness = self._decimal_mark
        cause = f"column {witness!r} seems to have decimal {'commas' if mark == ',' else 'points'}"
        if witness == self.count_column:
            cause = f"column {witness!r} holds whole counts"
        if mark is None:
            rule = "nothing shows if that comma marks decimals or thousands: write 1.234 or 1234"
            self.refuse(name, commas, rule)
            if self.separator == ";":  # which usually comes with decimal commas
                logger.warning(f"{self.describe(name, points)}: reading a decimal point there")
        elif mark == "," and points.any():
            if self.separator == ",":
                rule = f"{cause}, so that point may mark thousands: write 1.2340 or 1234"
                self.refuse(name, points, rule)
            if self.separator is None and self.count_column not in (name, witness):
                logger.warning(f"{self.describe(name, points)}: reading a decimal point there")
                return np.where(points, with_point, with_comma)
            logger.warning(f"{self.describe(name, points)}: reading thousands there, as {cause}")
        elif mark == "." and commas.any() and self.separator == ";":
            logger.warning(f"{self.describe(name, commas)}: reading thousands there, as {cause}")
        return with_comma if mark == "," else with_point

    @cached_property
    def _decimal_mark(self) -> tuple[str | None, str | None]:
        """The mark that the columns of numbers agree on, if they do, and one of those columns."""
        head = self.take(np.arange(self.rows) < _SAMPLE_ROWS)
        marks = {
            numerals.decimal_mark(head.text(name)): name
            for name in self.columns
            if self.holds_text(name)
        }
        if self.is_text:  # A text file's column has a type only if it had plain decimal points.
            marks.update((".", name) for name in self.columns if not self.holds_text(name))
        marks.pop(None, None)
        if not marks and self.count_column is not None:
            with_point, with_comma = numerals.parse(self.text(self.count_column))
            if with_comma is not None:  # The larger reading is the one with thousands.
                mark = "," if np.nansum(with_comma) > np.nansum(with_point) else "."
                return mark, self.count_column
        return marks.popitem() if len(marks) == 1 else (None, None)


def column_names(source: str, header: Sequence[Any], columns: Sequence[Any]) -> list[str]:
    """Return each column's name. Copies share theirs, and other namesakes are numbered."""
    names = [str(cell).strip() for cell in header]
    for name in [name for name, count in Counter(names).items() if count > 1]:
        places = [at for at, other in enumerate(names) if other == name]
        if not all(columns[at].equals(columns[places[0]]) for at in places):
            for number, at in enumerate(places, 1):
                names[at] = f"{name} ({number})"
            numbered = listing(names[at] for at in places)
            logger.warning(f"{source}: two columns are named {name!r}: calling them {numbered}")
    return names


def present(values: Floats) -> Floats:
    """Return the numbers that are not NaN. They are copied only if some are NaN."""
    gaps = np.isnan(values)
    return values[~gaps] if gaps.any() else values


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """Return a one-dimensional array of objects, even if the objects are lists."""
    return np.fromiter(values, object, len(values))


def _filtered(column: Any, kept: Mask) -> Any:
    try:
        return column.filter(kept)
    except pa.ArrowNotImplementedError:  # It cannot filter the type that polars gives text.
        return pa.chunked_array([list(compress(column.to_pylist(), kept))], column.type)


def _from_pandas(series: Any) -> Any:
    """Return a Series as a pyarrow column, which is text if no other type suits it."""
    if series.dtype != object or _suits_pyarrow(series):
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            column = pa.chunked_array(pa.array(series, from_pandas=True))
            kind = getattr(column.type, "value_type", column.type)
            # Intervals and the like would print as their storage type, so they become text.
            if not isinstance(kind, pa.BaseExtensionType):
                return column
    return pa.chunked_array([list(map(_printed, series.tolist()))], pa.string())


def _printed(cell: Any) -> bytes | None:
    """Return a cell as UTF-8 text, or None if it is missing or blank. A list is never either."""
    is_filled = isinstance(cell, _LISTS) or fold(cell)
    return str(cell).encode(errors="replace") if is_filled else None


def _types(series: Any) -> set[type]:
    """Return the types of a Series' objects. Its array is far quicker to walk than it is."""
    return set(map(type, series.to_numpy()))


def _suits_pyarrow(cells: Any) -> bool:
    """Return whether pyarrow may be given these objects.

    It would give each dict a cell for every key that any has. It would read every time as it does
    the first: without its hour, or in another zone.
    """
    kinds = _types(cells)
    if not any(issubclass(kind, date) for kind in kinds):
        return dict not in kinds
    moments = cells.dropna()
    return len({(type(cell), getattr(cell, "tzinfo", None) is None) for cell in moments}) <= 1
