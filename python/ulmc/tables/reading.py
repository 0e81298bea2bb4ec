"""From a path or a data frame to a table. A file's content decides its format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from ulmc.features.frames import is_frame
from ulmc.features.spelling import listing
from ulmc.support.checks import Label
from ulmc.support.types import Source
from ulmc.tables.nesting import flattened
from ulmc.tables.table import Table


def read_table(
    source: Source, wanted: Sequence[Label] = (), title: str = "the data frame"
) -> Table:
    """Read a table with at least one row. The names in `wanted` help to find a file's header.

    Messages call a file by its path, and a data frame by `title`.
    """
    names = [str(name) for name in wanted]
    if isinstance(source, str | os.PathLike):
        table = _read_path(os.fsdecode(source), names)
    elif isinstance(source, pd.DataFrame):
        series = [column for _, column in source.items()]
        table = Table.of_series(title, source.columns, series, np.arange(len(source)))
    elif is_frame(source):
        table = _read_frame(title, source)
    else:
        raise TypeError(f"expected a path or a data frame, not {type(source).__name__}")
    if not table.rows:
        raise ValueError(f"{table.name} has no rows of data, only columns {listing(table.columns)}")
    return flattened(table, names)


def read_sheets(path: str | os.PathLike[str], wanted: Sequence[str]) -> dict[str, Table]:
    """Read each sheet of a workbook, by its title. Any other file is one sheet with no title."""
    from ulmc.tables.formats import workbooks

    name = os.fsdecode(path)
    if os.path.isfile(name):
        with open(name, "rb") as file:
            if file.peek(8).startswith(workbooks.MARKS):
                sheets = workbooks.read_each_sheet(file.read(), name, wanted)
                return {title: table for title, table in sheets.items() if table.rows}
    return {"": read_table(path, wanted)}


def _read_path(path: str, wanted: list[str]) -> Table:
    # These take a third of a second to import, and a data frame does not need them.
    from ulmc.tables.formats import decoding, delimited, parquet, records, workbooks

    if os.path.isdir(path):
        return parquet.read_folder(path)
    data = decoding.decompressed(Path(path).read_bytes(), path)
    if data.startswith(parquet.MARKS):
        return parquet.read_file(data, path)
    if data.startswith(workbooks.MARKS):
        return workbooks.read_workbook(data, path, wanted)
    text = decoding.decoded(data, path)
    del data  # to free the bytes before the text is parsed
    if records.START.match(text):
        return records.read_records(text, path)
    return delimited.read_delimited(text, path, wanted)


def _read_frame(name: str, frame: Any) -> Table:
    """Read a data frame of another library than pandas."""
    table = Table.of_arrow(name, pa.table(frame))
    # Arrow holds only the addresses of Python objects, so such columns are copied from the frame.
    for series in nw.from_native(frame).iter_columns():
        if series.dtype == nw.Object:
            table = table.replaced(series.name.strip(), {series.name: series.to_list()})
    return table
