"""Named columns of cells, whose errors name the line and the column."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from ulmc.features.spelling import fold, listing, match_names, refuse_repeats
from ulmc.support.checks import LARGEST, Floats, Label
from ulmc.tables.notices import logger

Mask: TypeAlias = NDArray[np.bool_]

T = TypeVar("T")

_SAMPLE_ROWS = 1000
_LISTS = (list, tuple, set, frozenset, np.ndarray, Mapping)
_BOOKKEEPING = ("probabilities", "eligible", "values", "costs", "slate", "holdout", "candidate_key")
_TEXT_TYPES = ("string", "large_string", "string_view")


@dataclass(eq=False)
class Table:
    """Named pyarrow columns. Messages give each row as a `unit` with its number in `places`.

    The cells' own objects are kept too, as `series`, since pyarrow changes some of them.
    """

    name: str
    columns: dict[str, Any]
    places: NDArray[np.int64]
    unit: str = "row"
    series: dict[str, Any] = field(default_factory=dict)
    is_text: bool = False  # the file has no types, so text may stand for anything
    header_line: int | None = None
    separator: str | None = None
    index: Sequence[str] = ()  # the columns that were a data frame's index when it was saved
    _parsed: dict[str, tuple[Floats, Mask]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, header: Sequence[Any], columns: list[Any], places: Any, unit: str = "row"
    ) -> Self:
        names = [str(cell).strip() for cell in header]
        try:
            refuse_repeats(names)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return cls(name, dict(zip(names, columns, strict=True)), places, unit)

    @classmethod
    def of_series(
        cls, name: str, header: Sequence[Any], series: list[Any], places: Any, unit: str = "row"
    ) -> Self:
        table = cls.of(name, header, list(map(_from_pandas, series)), places, unit)
        table.series = dict(zip(table.columns, series, strict=True))
        return table

    @classmethod
    def of_arrow(cls, name: str, found: Any) -> Self:
        table = cls.of(name, found.column_names, found.columns, np.arange(found.num_rows))
        saved = (found.schema.pandas_metadata or {}).get("index_columns", ())
        table.index = [column for column in saved if isinstance(column, str)]
        return table

    @property
    def bookkeeping(self) -> list[str]:
        """In a service's log, the columns that say what each decision was made of."""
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
            _parsed={name: (x[kept], stray[kept]) for name, (x, stray) in self._parsed.items()},
        )

    def replaced(self, name: str, fields: Mapping[str, Sequence[Any]]) -> Self:
        """Return the table with these columns of objects in place of one."""
        series = [pd.Series(objects(cells), dtype=object) for cells in fields.values()]
        header, columns = list(self.columns), list(self.columns.values())
        at = slice(header.index(name), header.index(name) + 1)
        header[at], columns[at] = fields, map(_from_pandas, series)
        named = self.of(self.name, header, columns, self.places).columns
        own = dict(zip(list(named)[at.start :], series, strict=False))
        return replace(self, columns=named, series=self.series | own)

    def find(self, *names: Label) -> list[str]:
        """Return the table's own spelling of each name."""
        if len(set(names)) < len(names):
            raise ValueError(f"one column cannot have two roles, as in {listing(names)}")
        try:
            return match_names([str(name) for name in names], self.columns)
        except ValueError as error:
            line = f", {self.unit} {self.header_line}" if self.header_line else ""
            raise ValueError(f"{self.name}{line}: {error}") from None

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.places[row]}"

    def describe(self, name: str, bad: Mask) -> str:
        """Say where the first of the `bad` cells is, and what it holds."""
        row, count = int(bad.argmax()), int(bad.sum())
        cell = self.columns[name][row].as_py()
        content = "is empty" if cell in (None, "") else f"holds {cell!r:.60}"
        others = f" (the first of {count:,} such rows)" if count > 1 else ""
        return f"{self.place(row)}: column {name!r} {content}{others}"

    def refuse(self, name: str, bad: Mask, rule: str) -> None:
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
            return np.asarray(self.categories(name), dtype=object)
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
            raise ValueError(f"{self.place(len(found))}: {error}") from None
        return found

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
        """Return a column's numbers, NaN where there is none, and which cells hold other text."""
        if name not in self._parsed:
            column, stray = self.columns[name], np.broadcast_to(False, self.rows)
            if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
                values = column.to_numpy().astype(np.float64, copy=False)
            elif (gaps := np.isnan(values := self._spelled_numbers(name))).any():
                stray = gaps & ~numerals.is_missing(self.text(name)).to_numpy()
            self._parsed[name] = values, stray
        return self._parsed[name]

    def numbers(self, name: str, *, missing: bool = False, advice: str = "") -> Floats:
        """Return a column that has to hold numbers; with `missing`, NaN may stand for one."""
        values, stray = self.parse(name)
        self.refuse(name, stray if missing else np.isnan(values), f"a number is needed{advice}")
        is_huge = (values > LARGEST) | (values < -LARGEST)
        self.refuse(name, is_huge, f"a number's size must be at most {LARGEST:g}")
        return values

    def _holds(self, name: str, kinds: Any) -> bool:
        is_mixed = name in self.series and self.series[name].dtype == object
        return is_mixed and any(issubclass(kind, kinds) for kind in {*map(type, self.series[name])})

    def _spelled_numbers(self, name: str) -> Floats:
        """A cell that is typed as a number has no decimal mark to get wrong."""
        cells, typed = self.text(name), np.zeros(self.rows, bool)
        if pa.types.is_decimal(self.columns[name].type):
            return numerals.parse(cells)[0]
        if self._holds(name, (float, Decimal)):
            typed = self.series[name].map(lambda x: isinstance(x, float | Decimal)).to_numpy(bool)
            own, cells = (
                numerals.parse(pc.if_else(typed, cells, ""))[0],
                pc.if_else(typed, "", cells),
            )
        values, with_comma = numerals.parse(cells)
        if with_comma is not None:
            values = self._settled(name, values, with_comma)
        return np.where(typed, own, values) if typed.any() else values

    def _settled(self, name: str, with_point: Floats, with_comma: Floats) -> Floats:
        """Choose between two readings of a column like 1.234, by the table's other numbers."""
        points, commas = (
            np.abs(with_point) < np.abs(with_comma),
            np.abs(with_point) > np.abs(with_comma),
        )
        mark, witness = self._decimal_mark
        if mark is None:
            rule = "nothing shows if that comma marks decimals or thousands: write 1.234 or 1234"
            self.refuse(name, commas, rule)
            if self.separator == ";":  # which usually comes with decimal commas
                logger.warning(f"{self.describe(name, points)}: reading a decimal point there")
        elif mark == "," and points.any():
            cause = f"column {witness!r} seems to have decimal commas"
            if self.separator == ",":
                rule = f"{cause}, so that point may mark thousands: write 1.2340 or 1234"
                self.refuse(name, points, rule)
            if self.separator is None:
                logger.warning(f"{self.describe(name, points)}: reading a decimal point there")
                return np.where(points, with_point, with_comma)
            logger.warning(f"{self.describe(name, points)}: reading thousands there, as {cause}")
        elif mark == "." and commas.any() and self.separator == ";":
            cause = f"column {witness!r} seems to have decimal points"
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
        if self.is_text:  # its typed columns were plain decimals
            marks.update((".", name) for name in self.columns if not self.holds_text(name))
        marks.pop(None, None)
        return marks.popitem() if len(marks) == 1 else (None, None)


def present(values: Floats) -> Floats:
    """Return the numbers that are not missing, without copying a whole column."""
    gaps = np.isnan(values)
    return values[~gaps] if gaps.any() else values


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """Return a flat array, even of lists."""
    return np.fromiter(values, object, len(values))


def _filtered(column: Any, kept: Mask) -> Any:
    try:
        return column.filter(kept)
    except pa.ArrowNotImplementedError:  # for the type in which polars hands over text
        return pa.chunked_array([list(compress(column.to_pylist(), kept))], column.type)


def _from_pandas(series: Any) -> Any:
    # pyarrow would give each dict a cell for every key that any has.
    if series.dtype != object or dict not in {*map(type, series)}:
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            column = pa.chunked_array(pa.array(series, from_pandas=True))
            kind = getattr(column.type, "value_type", column.type)
            # Intervals and the like would be spelled as their storage.
            if not isinstance(kind, pa.BaseExtensionType):
                return column
    cells = [str(cell).encode(errors="replace") if fold(cell) else None for cell in series]
    return pa.chunked_array([cells], pa.string())
