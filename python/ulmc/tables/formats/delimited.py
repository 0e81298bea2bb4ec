"""Reading delimited text: its separator and its header, and then its rows piece by piece."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ulmc.tables.formats.grid import HEAD_LINES, Block, Grid, find_header
from ulmc.tables.formats.splitting import LINE_END, StrayQuote, split
from ulmc.tables.notices import counted, logger, progress
from ulmc.tables.table import Table

_SEPARATORS = ";,\t|"  # the first wins a tie, since 1,5 may be one number
_PIECE = 2**21  # about how many characters are split at a time
_LINE_END = re.compile(rf"{LINE_END}|\Z")

Head = dict[int, list[str]]  # the first rows of a file, by line number


def read_delimited(text: str, name: str, wanted: Sequence[str]) -> Table:
    """Read delimited text as a table. The column names in `wanted` help to find the header."""
    starts = [0, *(found.end() for found in islice(_LINE_END.finditer(text), HEAD_LINES))]
    top = text[: starts[-1]]
    if not top.strip(_SEPARATORS + ' "\r\n'):
        extent = f" in its first {HEAD_LINES} lines" if top != text else ""
        raise ValueError(f"{name} is empty{extent}")
    separator, head = _sniff(top, wanted)
    header_line, _ = find_header(head, wanted)
    grid = Grid(name, head, header_line, "line")
    first_line = next((line for line in head if line > header_line), len(starts))
    with progress("Reading", len(text), " characters") as bar:
        start = starts[first_line - 1]
        blocks = _blocks(text, start, first_line, separator, len(head[header_line]), grid, bar)
        # A row takes a line, and at least a character for each cell.
        most_rows = min(len(text) // grid.width, sum(map(text.count, "\r\n"))) + 1
        table = grid.table(blocks, most_rows, wanted)
    table.separator = separator
    return table


def _sniff(top: str, wanted: Sequence[str]) -> tuple[str, Head]:
    """Return the separator, and the rows that it makes.

    The best separator gives a header with the most of the `wanted` names. On a tie, any other
    beats a space, then the larger fraction of rows that fit the header wins, then the wider header.
    A file of one column gets ";", so that its 1,5 stays one cell.
    """
    marks = [mark for mark in _SEPARATORS + " " if mark in top or mark == ";"]
    heads = {mark: _head(top, mark) for mark in marks}

    def score(mark: str) -> tuple[int, bool, float, int]:
        head = heads[mark]
        line, names_found = find_header(head, wanted)
        width = len(head.get(line, ()))
        rows = [row for other, row in head.items() if other >= line and any(row)]
        fitting = sum(len(row) >= width and not any(row[width:]) for row in rows) / (len(rows) or 1)
        if width < 2 or (mark == " " and not names_found and min(map(len, rows)) < 2):
            return names_found, False, 0, 0
        # A mark that splits the header, but not the rows, is only part of some names.
        return names_found if fitting > 0.5 else 0, mark != " ", fitting, width

    separator = max(marks, key=score)
    return separator, heads[separator]


def _head(top: str, separator: str) -> Head:
    """Split the first lines of a file into rows."""
    rows: Head = {}
    # Stray quotes are allowed: a title may hold one, and `top` may end inside a quoted cell.
    for block in split(top, separator, width=1, line=1, strict=False):
        cells = zip(*(column.to_pylist() for column in block.columns), strict=True)
        rows.update(zip(block.lines.tolist(), map(list, cells), strict=True))
    return dict(sorted(rows.items()))


def _blocks(
    text: str, start: int, line: int, separator: str, width: int, grid: Grid, bar: Any
) -> Iterator[Block]:
    """Yield the rows from the character `start` on, which is on this `line`."""
    size = _PIECE
    swallowed: list[tuple[int, int]] = []  # from `_rows_in_cells`
    while start < len(text):
        end = next(_LINE_END.finditer(text, start + size)).end()
        try:
            blocks = split(text[start:end], separator, width, line, strict=True)
        except StrayQuote as error:
            if error.is_unclosed and end < len(text):
                size *= 2  # The piece may end inside a quoted cell, so try a longer one.
                continue
            raise ValueError(
                f"{grid.name}, line {line + error.offset}: check the quotation marks: a cell opens "
                "with one, but does not end with one"
            ) from None
        block = grid.fitted(blocks)
        swallowed += _rows_in_cells(block, separator)
        yield block
        bar.update(end - bar.n)
        start = end
        line += sum(int(each.heights.sum()) for each in blocks)
        size = _PIECE
    if swallowed:
        first_line, _ = swallowed[0]
        lines = counted(sum(count for _, count in swallowed), "line")
        logger.warning(
            f"{grid.name}, line {first_line}: quoted cells take in {lines} that look like "
            "rows: if they are, check the quotation marks"
        )


def _rows_in_cells(block: Block, separator: str) -> list[tuple[int, int]]:
    """Find rows whose quoted cells seem to contain other rows, as two stray quotes would cause.

    Return the line of each such row, and the number of further lines that it takes.
    """
    tall = np.flatnonzero(block.heights > 1)
    breaks = block.heights[tall] - 1
    marks = sum(pc.count_substring(c.take(tall), separator).to_numpy() for c in block.columns)
    # The further lines look like rows if they have at least half the separators that rows have.
    are_rows = marks >= breaks * (len(block.columns) - 1) / 2
    return list(zip(block.lines[tall][are_rows].tolist(), breaks[are_rows].tolist(), strict=True))
