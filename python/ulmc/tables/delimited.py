"""Splitting delimited text into cells, keeping each row's line number."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from clevercsv import Sniffer

from ulmc.features.spelling import fold_name
from ulmc.tables.grid import HEAD_LINES, Block, Grid, Row, find_header
from ulmc.tables.notices import progress
from ulmc.tables.table import Table

_SEPARATORS = ";,\t|"
_BLANK = _SEPARATORS + ' "\r\n'
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 20, 20_000
_PIECE = 2**21  # characters
_LINE_END = re.compile(r"\r\n?|\n|\Z")


def read_delimited(text: str, name: str, wanted: Sequence[str]) -> Table:
    """The column names in `wanted` help to find the header."""
    head = list(islice(_lines(_pieces(text, 0)), HEAD_LINES))
    if not any(line.strip(_BLANK) for line in head):
        extent = f" in its first {HEAD_LINES} lines" if len(head) == HEAD_LINES else ""
        raise ValueError(f"{name} is empty{extent}")
    separator = _separator(head, wanted)
    rows: dict[int, list[str]] = {}
    with suppress(ValueError):  # the head may end inside a quoted cell
        rows.update(_rows(head, separator, name, 1, strict=False))
    start, _ = find_header(rows, wanted)
    grid = Grid(name, rows, start, "line")
    if grid.width == len(rows[start]) == 1:
        separator = ";"  # one column has no separator, and its 1,5 is one cell
    first = next((line for line in rows if line > start), len(head) + 1)

    def blocks(pieces: Iterator[str], line: int) -> Iterator[Block]:
        for piece in pieces:
            if columns := _regular(piece, separator, len(rows[start]), grid):
                yield Block(np.arange(line, line := line + len(columns[0])), columns)
            else:  # a quoted cell may run on into the next piece, so this takes them all
                rest = _lines(chain([piece], pieces))
                yield from grid.blocks(_rows(rest, separator, name, line, strict=True))

    with progress("Reading", len(text), " characters") as bar:
        body = _pieces(text, sum(map(len, head[: first - 1])), bar)
        most_rows = min(len(text) // grid.width, sum(map(text.count, "\r\n"))) + 1
        table = grid.table(blocks(body, first), most_rows, wanted)
    table.separator = separator
    return table


def _separator(head: list[str], wanted: Sequence[str]) -> str:
    """Sniff the lines from the header down, for the marks between the header's names."""
    keys, folded = set(map(fold_name, wanted)), list(map(fold_name, head))
    mentions = [sum(key in line for key in keys) for line in folded]
    headers = [at for at, count in enumerate(mentions) if count == max(mentions)]

    def named(mark: str) -> int:
        rows = (
            {fold_name(cell.strip('" \r\n')) for cell in head[at].split(mark)} for at in headers
        )
        return max(len(keys & row) for row in rows)

    counts = {mark: named(mark) for mark in _SEPARATORS + " "}
    best = [mark for mark in counts if counts[mark] == max(counts.values())]
    marks = [mark for mark in best if mark != " " and any(mark in head[at] for at in headers)]
    sample = [line for line in head[headers[0] :] if line.strip()][:_SNIFFED_LINES]
    is_spaced = " " in best and all(" " in line.strip() for line in sample)
    dialect = Sniffer().sniff("".join(sample)[:_SNIFFED_CHARACTERS], marks or [" "] * is_spaced)
    return str((dialect and dialect.delimiter) or [*marks, ";"][0])


def _regular(text: str, separator: str, width: int, grid: Grid) -> list[Any] | None:
    """Return the columns if every line is one whole row. pyarrow splits those ten times faster."""
    if separator == " " or width != grid.width:
        return None
    cell = f'(?:"(?:[^"\r\n]|"")*"|[^"{separator}\r\n]*)'
    pattern = f"^(?:{cell}[{separator}\r\n])*{cell}$"
    if '"' in text and not pc.match_substring_regex(text, pattern).as_py():
        return None
    names, data = list(map(str, range(width))), text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    is_tight = text.isascii() and not any(space in text for space in {*" \t\v\f"} - {separator})
    return columns if is_tight else list(map(pc.utf8_trim_whitespace, columns))


def _rows(
    lines: Iterable[str], separator: str, name: str, first: int, strict: bool
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    try:
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}: check the quotation marks ({error})") from None


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(piece, newline="") for piece in pieces)


def _pieces(text: str, start: int, bar: Any = None) -> Iterator[str]:
    """Yield the text from `start` in pieces of whole lines."""
    while start < len(text):
        end = next(_LINE_END.finditer(text, start + _PIECE)).end()
        yield text[start:end]
        start = end
        if bar is not None:
            bar.update(end - bar.n)
