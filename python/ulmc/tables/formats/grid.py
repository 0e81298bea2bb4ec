"""Finding the header and the rows of data among cells laid out as people lay them out."""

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
from ulmc.tables.table import Table

HEAD_LINES = 100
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
            self._text = self.whole().cast(pa.string()).fill_null("").chunks
            self._numbers = None
        self._text.append(cells)

    def whole(self) -> Any:
        if self._numbers is None or not self._count:
            return pa.chunked_array(self._text, pa.string())
        return pa.chunked_array([pa.array(self._numbers[: self._count], from_pandas=True)])


def find_header(head: Mapping[int, list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """Return the header's line, and how many of the `wanted` names it holds.

    It is the first row with the most of them, then with a width that most rows share, then with
    the most words.
    """
    keys = set(map(fold_name, wanted))
    rows = {line: row for line, row in head.items() if "".join(row).strip()}
    widths = Counter(map(len, rows.values()))

    def score(line: int) -> tuple[int, bool, int]:
        # The name of a data frame's index, which comes first, is often empty.
        words = sum(any(map(str.isalpha, cell)) for cell in rows[line][1:])
        usual = 2 * widths[len(rows[line])] > len(rows) and words > 0
        return len(keys.intersection(map(fold_name, rows[line]))), usual, words

    line = max(rows, key=score, default=1)
    return line, score(line)[0] if rows else 0


class Grid:
    """The rows under the header, which is on `line` of the `head`."""

    def __init__(self, name: str, head: Mapping[int, list[str]], line: int, unit: str) -> None:
        self.name, self._line, self._unit = name, line, unit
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

    def blocks(self, rows: Iterator[list[str]], line: int) -> Iterator[Block]:
        """Yield a sheet's rows, which are all of one width, from this `line` on."""
        while chunk := list(islice(rows, CHUNK_ROWS)):
            cells = (pa.array(column, pa.string()) for column in zip(*chunk, strict=True))
            lines = np.arange(line, line + len(chunk))
            columns = list(map(pc.utf8_trim_whitespace, cells))
            yield self.fitted([Block(lines, columns, np.ones_like(lines))])
            line += len(chunk)

    def fitted(self, blocks: Sequence[Block]) -> Block:
        """Return blocks of any widths as one under the header. Only empty cells may not fit."""
        if len(blocks) == 1 and len(blocks[0].columns) == self.width:
            return blocks[0]
        misfits = []
        for lines, columns, _ in blocks:
            spare = columns[self.width :] if len(columns) >= self.width else columns
            if spare and len(bad := np.flatnonzero(~_rows_like([""] * len(spare), spare))):
                misfits.append((lines[bad[0]], [column[bad[0]].as_py() for column in columns]))
        if misfits:
            line, row = min(misfits)
            raise ValueError(
                f"{self.name}, {self._unit} {line} has {counted(len(row), 'cell')} but the header "
                f"has {self.width}: {row!r:.100}"
            )
        lines = np.concatenate([block.lines for block in blocks])
        order = np.argsort(lines)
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
        keys, places = tuple(map(fold_name, wanted)), [np.empty(0, np.int64)]
        kept = [
            _Column(most_rows, verbatim=fold_name(name).endswith(keys)) for name in self._header
        ]
        for lines, columns, _ in blocks:
            for kind, cells in unwanted.items():
                if (found := _rows_like(cells, columns)).any():
                    skipped[kind] += lines[found].tolist()
                    lines, columns = lines[~found], [column.filter(~found) for column in columns]
            places.append(lines)
            for column, cells in zip(kept, columns, strict=True):
                column.add(cells)
        lines, columns = np.concatenate(places), [column.whole() for column in kept]
        for kind, where in skipped.items():
            if where and len(lines) and where[0] < lines[-1]:
                logger.warning(f"skipped {counted(len(where), kind)}, from {self._unit} {where[0]}")
        if _ends_with_totals(columns):
            logger.warning(f"skipped the row of totals on {self._unit} {lines[-1]}")
            lines, columns = lines[:-1], [column[:-1] for column in columns]
        names = [cell or f"column {index + 1}" for index, cell in enumerate(self._header)]
        table = Table.of(self.name, names, columns, lines, self._unit)
        table.is_text, table.header_line = True, self._line
        return table


def _rows_like(cells: list[str], columns: list[Any]) -> NDArray[np.bool_]:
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
