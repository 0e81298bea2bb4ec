"""Reading tables from a spreadsheet's file."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ulmc.features.spelling import listing
from ulmc.tables.formats.grid import HEAD_LINES, Grid, find_header
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the first bytes of a zip archive, and of an .xls

Rows = list[list[Any]]


def read_workbook(data: bytes, name: str, wanted: Sequence[str]) -> Table:
    """Read the sheet with the most `wanted` columns. On a tie, take the first visible one."""
    sheets, visible = _sheets(data, name)

    def score(title: str) -> tuple[int, bool]:
        return _count_wanted(sheets[title], wanted), title in visible

    title = max(sheets, key=score)
    if len(sheets) > 1:
        hidden = "" if title in visible else "hidden "
        logger.warning(f"{name}: reading the {hidden}sheet {title!r}")
    return _table(sheets[title], name, wanted)


def read_each_sheet(data: bytes, name: str, wanted: Sequence[str]) -> dict[str, Table]:
    """Read the visible sheets that hold as many of the `wanted` columns as any does."""
    sheets, visible = _sheets(data, name)
    counts = {title: _count_wanted(sheets[title], wanted) for title in visible}
    titles = [title for title in visible if counts[title] == max(counts.values())]
    if skipped := [title for title in sheets if title not in titles]:
        logger.warning(
            f"{name}: skipped the sheet {listing(skipped)}, as hidden or of another kind"
        )
    return {title: _table(sheets[title], f"{name}, sheet {title!r}", wanted) for title in titles}


def _count_wanted(rows: Rows, wanted: Sequence[str]) -> int:
    """Return how many of the `wanted` names are in a sheet's header."""
    _, count = find_header(_head(rows), wanted)
    return count


def _sheets(data: bytes, name: str) -> tuple[dict[str, Rows], list[str]]:
    """Return the rows of each sheet that has any, and the visible ones' titles."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        found = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = {sheet.name: _rows(book, sheet.name) for sheet in found}
    except CalamineError as error:
        raise ValueError(
            f"{name} is a damaged or locked workbook, or a zip archive to unpack first ({error})"
        ) from None
    sheets = {title: rows for title, rows in sheets.items() if rows}
    if not sheets:
        raise ValueError(f"{name} is empty")
    return sheets, [
        s.name for s in found if s.visible == SheetVisibleEnum.Visible and s.name in sheets
    ]


def _rows(book: CalamineWorkbook, title: str) -> Rows:
    """Return a sheet's cells. An error like #DIV/0! is its text, so that it is not missed."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]


def _table(rows: Rows, name: str, wanted: Sequence[str]) -> Table:
    head = _head(rows)
    start, _ = find_header(head, wanted)
    grid = Grid(name, head, start, "row")
    table = grid.table(grid.blocks(map(_texts, rows[start:]), start + 1), len(rows), wanted)
    series = {}
    for index, column in enumerate(grid.names):
        cells = [rows[line - 1][index] for line in table.places]
        series[column] = pd.Series(cells, dtype=object)
    return replace(table, series=series)


def _head(rows: Rows) -> dict[int, list[str]]:
    return {line: _texts(row) for line, row in enumerate(rows[:HEAD_LINES], 1)}


def _texts(row: list[Any]) -> list[str]:
    """Return a row as text. A spreadsheet stores 7 as the float 7.0, which becomes "7"."""
    return [str(int(cell) if type(cell) is float and cell.is_integer() else cell) for cell in row]
