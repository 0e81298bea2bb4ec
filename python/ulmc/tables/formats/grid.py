"""Finding the header and the rows of data in a grid that may also have titles, gaps and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ulmc.features import numerals
from ulmc.features.spelling import fold_name
from ulmc.tables.notices import CHUNK_ROWS, counted, logger
from ulmc.tables.table import Table, column_names

HEAD_LINES = 100  # the header must be within this many lines
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Block(NamedTuple):
    """Some rows, as a pyarrow array of trimmed text for each column."""

    lines: NDArray[np.int64]  # on which each row starts
    columns: list[Any]
    heights: NDArray[np.int64]  # the lines that each row takes


class _Column:
    """Gathers a column. Plain decimals become numbers at once, which halves a large log's memory.

    A `verbatim` column stays text, as its 1.50 may be a label.
    """

    def __init__(self, most_rows: int, verbatim: bool) -> None:
        # This is None once the column is known to be text.
        self._numbers = None if verbatim else np.empty(most_rows)
        self._count = 0
        self._text: list[Any] = []

    def add(self, cells: Any) -> None:
        if self._numbers is not None:
            is_decimal = self._count > 0 or numerals.are_plain_decimals(cells)
            if is_decimal and (found := numerals.plain_numbers(cells)) is not None:
                self._numbers[self._count : self._count + len(found)] = found
                self._count += len(found)
                return
            # The column is text after all, so the numbers so far become text again.
            self._text = self.whole().cast(pa.string()).fill_null("").chunks
            self._numbers = None
        self._text.append(cells)

    def whole(self) -> Any:
        if self._numbers is None or not self._count:
            return pa.chunked_array(self._text, pa.string())
        return pa.chunked_array([pa.array(self._numbers[: self._count], from_pandas=True)])


def find_header(head: Mapping[int, list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """Return the header's line, and how many of the `wanted` names it holds.

    The header is the row with the most wanted names. On a tie, a row that has words and the width
    of most rows wins, then the row with the most words, then the first.
    """
    keys = set(map(fold_name, wanted))
    rows = {line: row for line, row in head.items() if "".join(row).strip()}
    widths = Counter(map(len, rows.values()))

    def score(line: int) -> tuple[int, bool, int]:
        # The first cell is skipped, since it is often the empty name of a data frame's index.
        words = sum(any(map(str.isalpha, cell)) for cell in rows[line][1:])
        usual = 2 * widths[len(rows[line])] > len(rows) and words > 0
        return len(keys.intersection(map(fold_name, rows[line]))), usual, words

    if not rows:
        return 1, 0
    line = max(rows, key=score)
    names_found, _, _ = score(line)
    return line, names_found


class Grid:
    """The rows under the header, which is on `line` of the `head`."""

    def __init__(self, name: str, head: Mapping[int, list[str]], line: int, unit: str) -> None:
        self.name = name
        self._line = line
        self._unit = unit
        self._header = [cell.strip() for cell in head.get(line, ())]
        if not any(self._header):
            raise ValueError(f"{name}, {unit} {line}: the header has no names")
        while not self._header[-1]:
            self._header.pop()
        if titles := [row for at, row in head.items() if at < line and "".join(row).strip()]:
            title = ", ".join(filter(None, map(str.strip, titles[0])))
            logger.warning(
                f"skipped {counted(line - 1, unit)} above the header, from {title!r:.60}"
            )
        self.width = len(self._header)
        self.names: list[str] = []  # the table's name for each column, once it has been read

    def blocks(self, rows: Iterator[list[str]], line: int) -> Iterator[Block]:
        """Yield a sheet's rows, which are all of one width, from this `line` on."""
        while chunk := list(islice(rows, CHUNK_ROWS)):
            cells = (pa.array(column, pa.string()) for column in zip(*chunk, strict=True))
            lines = np.arange(line, line + len(chunk))
            columns = list(map(pc.utf8_trim_whitespace, cells))
            yield self.fitted([Block(lines, columns, np.ones_like(lines))])
            line += len(chunk)

    def fitted(self, blocks: Sequence[Block]) -> Block:
        """Merge blocks of any widths into one of the header's width, in order of line.

        A longer row is refused unless its extra cells are empty, and a shorter one unless all are.
        Either is skipped if it is labelled as a total.
        """
        if len(blocks) == 1 and len(blocks[0].columns) == self.width:
            return blocks[0]
        misfits: list[tuple[int, list[str]]] = []
        for lines, columns, _ in blocks:
            must_be_empty = columns[self.width :] if len(columns) >= self.width else columns
            if must_be_empty:
                bad = np.flatnonzero(~_rows_like([""] * len(must_be_empty), must_be_empty))
                rows = zip(*(column.take(bad).to_pylist() for column in columns), strict=True)
                misfits += zip(lines[bad].tolist(), map(list, rows), strict=True)
        for line, row in sorted(misfits):
            if not any(map(_TOTAL.fullmatch, row)):
                raise ValueError(
                    f"{self.name}, {self._unit} {line} has {counted(len(row), 'cell')} but the "
                    f"header has {self.width}: {row!r:.100}"
                )
            logger.warning(f"skipped the row of totals on {self._unit} {line}")
        lines = np.concatenate([block.lines for block in blocks])
        order = np.argsort(lines)
        order = order[~np.isin(lines[order], [line for line, _ in misfits])]
        # A short row is empty, so its last cell can stand for those that it lacks.
        columns = [
            pa.concat_arrays([b.columns[min(at, len(b.columns) - 1)] for b in blocks]).take(order)
            for at in range(self.width)
        ]
        return Block(lines[order], columns, np.concatenate([b.heights for b in blocks])[order])

    def table(self, blocks: Iterable[Block], most_rows: int, wanted: Sequence[str]) -> Table:
        """Return the table, without empty rows, repeats of the header or a last row of totals."""
        unwanted = {"empty row": [""] * self.width, "repeated header": self._header}
        skipped: dict[str, list[int]] = {kind: [] for kind in unwanted}
        keys = tuple(map(fold_name, wanted))
        places = [np.empty(0, np.int64)]
        kept = [
            _Column(most_rows, verbatim=fold_name(name).endswith(keys)) for name in self._header
        ]
        for lines, columns, _ in blocks:
            for kind, cells in unwanted.items():
                found = _rows_like(cells, columns)
                if found.any():
                    skipped[kind] += lines[found].tolist()
                    lines = lines[~found]
                    columns = [column.filter(~found) for column in columns]
            places.append(lines)
            for column, cells in zip(kept, columns, strict=True):
                column.add(cells)
        lines = np.concatenate(places)
        columns = [column.whole() for column in kept]
        for kind, where in skipped.items():
            # Rows that were skipped only after the last row of data need no notice.
            if where and len(lines) and where[0] < lines[-1]:
                logger.warning(f"skipped {counted(len(where), kind)}, from {self._unit} {where[0]}")
        if _ends_with_totals(columns):
            logger.warning(f"skipped the row of totals on {self._unit} {lines[-1]}")
            lines = lines[:-1]
            columns = [column[:-1] for column in columns]
        names = [cell or f"column {index + 1}" for index, cell in enumerate(self._header)]
        self.names = column_names(self.name, names, columns)
        table = Table(self.name, dict(zip(self.names, columns, strict=True)), lines, self._unit)
        table.is_text = True
        table.header_line = self._line
        return table


def _rows_like(cells: list[str], columns: list[Any]) -> NDArray[np.bool_]:
    """Return which rows consist of exactly these cells."""
    found = np.ones(len(columns[0]), bool)
    for cell, column in zip(cells, columns, strict=True):
        found &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
        if not found.any():
            break
    return found


def _ends_with_totals(columns: list[Any]) -> bool:
    """Return whether the last row starts with a word like "Total" that no other row has there."""
    if len(columns[0]) < 2:
        return False
    column = next(
        (column for column in columns if column[-1].as_py() not in ("", None)), columns[0]
    )
    word = str(column[-1].as_py())
    return bool(_TOTAL.fullmatch(word)) and pc.index(column, word).as_py() == len(column) - 1
