"""A table from a file or a data frame, whose errors name the line and the column."""

import io
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ulmc.features import numerals
from ulmc.features.spelling import fold, listing, match_names, refuse_repeats
from ulmc.support.checks import LARGEST, Floats, Label
from ulmc.tables.delimited import read_delimited
from ulmc.tables.notices import logger

# A path, or a pandas or polars data frame.
Source: TypeAlias = Any
Mask: TypeAlias = NDArray[np.bool_]

T = TypeVar("T")

_SAMPLE_ROWS = 1000
_LISTS = (list, tuple, set, frozenset, np.ndarray, Mapping)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0{1,2})?")


@dataclass(eq=False)
class Table:
    """Named pyarrow columns. Those of a text file hold text, and its rows have `lines`.

    A pandas frame's own `series` are kept too, as pyarrow changes some of the objects in them.
    """

    name: str
    columns: dict[str, Any]
    rows: int
    lines: Sequence[int] | None = None
    header_line: int | None = None
    series: dict[str, Any] = field(default_factory=dict)
    _parsed: dict[str, tuple[Floats, Mask]] = field(default_factory=dict)

    def find(self, *names: Label) -> list[str]:
        """Return the table's own spelling of each name."""
        if len(set(names)) < len(names):
            raise ValueError(f"one column cannot have two roles, as in {listing(names)}")
        try:
            return match_names([str(name) for name in names], self.columns)
        except ValueError as error:
            line = f", line {self.header_line}" if self.header_line else ""
            raise ValueError(f"{self.name}{line}: {error}") from None

    def place(self, row: int) -> str:
        return f"{self.name}, " + (f"line {self.lines[row]}" if self.lines else f"row {row}")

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
        if self.lines:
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
        if self.lines:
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

    def holds_lists(self, name: str) -> bool:
        """Return whether some cells are lists, arrays, sets or dicts."""
        if name in self.series and self.series[name].dtype == object:
            return any(issubclass(kind, _LISTS) for kind in set(map(type, self.series[name])))
        return bool(pa.types.is_nested(self.columns[name].type))

    def parse(self, name: str) -> tuple[Floats, Mask]:
        """Return a column's numbers, NaN where there is none, and which cells hold other text."""
        if name in self._parsed:
            return self._parsed[name]
        column = self.columns[name]
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = column.to_numpy().astype(np.float64, copy=False)
            stray = np.zeros(self.rows, dtype=bool)
        else:
            cells = self.text(name)
            values, ambiguous = numerals.parse(cells, self.decimal_mark)
            if ambiguous:
                self.refuse(
                    name,
                    pc.match_substring(cells, ",").to_numpy(),
                    "nothing shows if that comma marks decimals or thousands: write 1.234 or 1234",
                )
            stray = np.isnan(values) & ~numerals.is_missing(cells).to_numpy()
        self._parsed[name] = values, stray
        return values, stray

    def numbers(self, name: str, *, missing: bool = False, advice: str = "") -> Floats:
        """Return a column that has to hold numbers; with `missing`, NaN may stand for one."""
        values, stray = self.parse(name)
        self.refuse(name, stray if missing else np.isnan(values), f"a number is needed{advice}")
        self.refuse(name, np.abs(values) > LARGEST, f"a number's size must be at most {LARGEST:g}")
        return values

    def labels(self, name: str, known: Sequence[Label] = ()) -> NDArray[Any]:
        """Return a column of arms or classes, with a notice if it seems to be something else."""
        labels = self.ids(name, known)
        found = list(dict.fromkeys(labels))
        if len(set(found).difference(known)) > max(100, self.rows / 2):
            logger.warning(f"column {name!r} has {len(found):,} values: is it the right one?")
        if alike := lookalikes([*known, *found]):
            logger.warning(f"column {name!r}: {listing(alike)} look alike, but are kept apart")
        return labels

    def ids(self, name: str, known: Sequence[Label] = ()) -> NDArray[Any]:
        """Return a column of labels as objects, reusing the `known` labels that it spells.

        They are ints if all are plain whole numbers, so 007 is text, as is a data frame's "7".
        """
        cells = self.categories(name)
        self.refuse(name, np.asarray(cells == ""), "every row needs a value there")
        spellings = [_normalize(spelling) for spelling in cells.categories]
        wholes = [match[1] for match in map(_WHOLE.fullmatch, spellings) if match]
        is_whole = len(wholes) == len(spellings)
        is_text = not self.lines and pd.api.types.is_string_dtype(
            self.columns[name][:1].to_pandas()
        )
        spelled = known_label(known)
        labels = [
            spelled(text, int(text) if is_whole and not is_text else text)
            for text in (wholes if is_whole and not is_text else spellings)
        ]
        return np.asarray(np.array(labels, dtype=object)[cells.codes])

    @cached_property
    def decimal_mark(self) -> str | None:
        heads = (column[:_SAMPLE_ROWS] for column in self.columns.values())
        return numerals.decimal_mark(head.drop_null() for head in heads if head.type == pa.string())


def read_table(
    source: Source, wanted: Sequence[Label] = (), title: str = "the data frame"
) -> Table:
    """Read a table with at least one row. The names in `wanted` help to find a file's header.

    Messages call a file by its path, and a data frame by `title`.
    """
    if isinstance(source, str | os.PathLike):
        table = _read_file(os.fsdecode(source), [str(name) for name in wanted])
    elif isinstance(source, pd.DataFrame):
        columns = [_from_pandas(series) for _, series in source.items()]
        table = _table(title, source.columns, columns, len(source))
        table.series = dict(zip(table.columns, (own for _, own in source.items()), strict=True))
    elif hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        table = _from_arrow(title, pa.table(source))
    else:
        raise TypeError(f"expected a path or a data frame, not {type(source).__name__}")
    if not table.rows:
        raise ValueError(f"{table.name} has no rows of data, only columns {listing(table.columns)}")
    return table


def known_label(known: Sequence[Label]) -> Callable[[str, Label], Label]:
    """Return a function that finds the label that a text spells, or else returns its default."""
    by_text = {text: arm for arm in known for text in (escaped(arm), _normalize(str(arm)))}
    # Beside prices, 10, 10.00 and 10,0 are one number.
    has_floats = any(isinstance(arm, float) for arm in known)
    by_number = {float(arm): arm for arm in known if has_floats and not isinstance(arm, str)}

    def spelled(text: str, default: Label) -> Label:
        if text not in by_text and re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", text):
            return by_number.get(float(text.replace(",", ".")), default)
        return by_text.get(text, default)

    return spelled


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """Return a flat array, even of lists."""
    return np.fromiter(values, object, len(values))


def lookalikes(values: Sequence[Label], key: Callable[[Any], str] = fold) -> list[Label]:
    """Return the first values that differ only in letter case or the like, if any do."""
    groups: dict[str, list[Label]] = {}
    for value in dict.fromkeys(values):
        groups.setdefault(key(value), []).append(value)
    return next((group for group in groups.values() if len(group) > 1), [])


def escaped(label: Label) -> str:
    """Return a label as text in which no spreadsheet finds a formula, wherever it splits cells."""
    if not isinstance(label, str) or re.fullmatch(r"-[0-9]+(\.[0-9]+)?", label):
        return str(label)
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@－＋＝＠])|^(?=[\t\r])""", r"\1'", label)


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _read_file(path: str, wanted: list[str]) -> Table:
    with open(path, "rb") as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())
        is_parquet = file.read(5) in (b"PAR1\x15", b"PAR1P")
        file.seek(0)
        if is_parquet:
            try:
                # Under a cap on memory a thread may fail to start, which would look like damage.
                parquet = pq.ParquetFile(file, pre_buffer=False)
                return _from_arrow(path, parquet.read(use_threads=False))
            except MemoryError:  # pyarrow's own is an ArrowException too
                raise
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{path} is a damaged Parquet file: {error}") from None
        text = read_delimited(file, path, wanted)
    table = _table(path, text.names, text.columns, len(text.lines))
    table.lines, table.header_line = text.lines, text.header_line
    if text.separator == ";" and table.decimal_mark is None:
        # Semicolons usually come with decimal commas, and then 1.234 is a whole number.
        for name, column in table.columns.items():
            doubtful = pc.match_substring_regex(column, r"^-?[1-9]\d{0,2}\.\d{3}$").to_numpy()
            if doubtful.any():
                logger.warning(f"{table.describe(name, doubtful)}: reading a decimal point there")
    return table


def _from_pandas(series: Any) -> Any:
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.chunked_array(pa.array(series, from_pandas=True))
        kind = getattr(column.type, "value_type", column.type)
        # Intervals and the like would be spelled as their storage.
        if not isinstance(kind, pa.BaseExtensionType):
            return column
    return pa.chunked_array([[str(cell) if fold(cell) else None for cell in series]])


def _from_arrow(name: str, table: Any) -> Table:
    return _table(name, table.column_names, table.columns, table.num_rows)


def _table(name: str, header: Sequence[Any], columns: list[Any], rows: int) -> Table:
    names = [str(cell).strip() for cell in header]
    try:
        refuse_repeats(names)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return Table(name, dict(zip(names, columns, strict=True)), rows)
