"""Reading a table from a spreadsheet's file."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from ulmc.tables.grid import HEAD_LINES, Grid, find_header
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(data: bytes, name: str, wanted: Sequence[str]) -> Table:
    """Read the first sheet that holds the most of the `wanted` columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        sheets = {t: book.get_sheet_by_name(t).to_python(skip_empty_area=False) for t in titles}
    except CalamineError as error:
        raise ValueError(
            f"{name} is a damaged or locked workbook, or a zip archive to unpack first ({error})"
        ) from None
    heads = {
        title: {line: _texts(row) for line, row in enumerate(rows[:HEAD_LINES], 1)}
        for title, rows in sheets.items()
        if rows
    }
    if not heads:
        raise ValueError(f"{name} is empty")
    title = max(heads, key=lambda title: find_header(heads[title], wanted)[1])
    if len(heads) > 1:
        logger.warning(f"{name}: reading the sheet {title!r}")
    rows, (start, _) = sheets[title], find_header(heads[title], wanted)
    grid = Grid(name, heads[title], start, "row")
    table = grid.table(
        grid.blocks(enumerate(map(_texts, rows[start:]), start + 1)), len(rows), wanted
    )
    for index, column in enumerate(table.columns):
        cells = [rows[line - 1][index] for line in table.places]
        table.series[column] = pd.Series(cells, dtype=object)
    return table


def _texts(row: list[Any]) -> list[str]:
    """A spreadsheet keeps the 7 that it shows as 7.0."""
    return [str(int(cell) if type(cell) is float and cell.is_integer() else cell) for cell in row]
