"""Reading tables from a spreadsheet's file."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ulmc.features.spelling import listing
from ulmc.tables.formats.grid import HEAD_LINES, Grid, find_header
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Rows = list[list[Any]]


def read_workbook(data: bytes, name: str, wanted: Sequence[str]) -> Table:
    """Read the first sheet that holds the most of the `wanted` columns, a visible one if it can."""
    sheets, visible = _sheets(data, name)
    title = max(sheets, key=lambda t: (find_header(_head(sheets[t]), wanted)[1], t in visible))
    if len(sheets) > 1:
        logger.warning(f"{name}: reading the {'hidden ' * (title not in visible)}sheet {title!r}")
    return _table(sheets[title], name, wanted)


def read_each_sheet(data: bytes, name: str, wanted: Sequence[str]) -> dict[str, Table]:
    """Read the visible sheets that hold as many of the `wanted` columns as any does."""
    sheets, visible = _sheets(data, name)
    held = {title: find_header(_head(sheets[title]), wanted)[1] for title in visible}
    titles = [title for title in visible if held[title] == max(held.values())]
    if skipped := [title for title in sheets if title not in titles]:
        logger.warning(
            f"{name}: skipped the sheet {listing(skipped)}, as hidden or of another kind"
        )
    return {title: _table(sheets[title], f"{name}, sheet {title!r}", wanted) for title in titles}


def _sheets(data: bytes, name: str) -> tuple[dict[str, Rows], list[str]]:
    """Return the rows of each sheet that has any, and the visible ones' titles."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        found = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = {s.name: book.get_sheet_by_name(s.name).to_python(False) for s in found}
    except CalamineError as error:
        raise ValueError(
            f"{name} is a damaged or locked workbook, or a zip archive to unpack first ({error})"
        ) from None
    sheets = {title: rows for title, rows in sheets.items() if rows}
    if not sheets:
        raise ValueError(f"{name} is empty")
    if _has_error_cells(data):
        _restore_errors(data, sheets)
    return sheets, [
        s.name for s in found if s.visible == SheetVisibleEnum.Visible and s.name in sheets
    ]


def _has_error_cells(data: bytes) -> bool:
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(name.endswith(".xml") and b' t="e"' in archive.read(name) for name in sheets)


def _restore_errors(data: bytes, sheets: dict[str, Rows]) -> None:
    """calamine reads a cell like #DIV/0! as empty. openpyxl knows it, but is many times slower."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for title, rows in sheets.items():
        book[title].reset_dimensions()
        for cell in (cell for row in book[title] for cell in row if cell.data_type == "e"):
            rows[cell.row - 1][cell.column - 1] = cell.value


def _table(rows: Rows, name: str, wanted: Sequence[str]) -> Table:
    head = _head(rows)
    start, _ = find_header(head, wanted)
    grid = Grid(name, head, start, "row")
    table = grid.table(grid.blocks(map(_texts, rows[start:]), start + 1), len(rows), wanted)
    for index, column in enumerate(table.columns):
        cells = [rows[line - 1][index] for line in table.places]
        table.series[column] = pd.Series(cells, dtype=object)
    return table


def _head(rows: Rows) -> dict[int, list[str]]:
    return {line: _texts(row) for line, row in enumerate(rows[:HEAD_LINES], 1)}


def _texts(row: list[Any]) -> list[str]:
    """A spreadsheet keeps the 7 that it shows as 7.0."""
    return [str(int(cell) if type(cell) is float and cell.is_integer() else cell) for cell in row]
