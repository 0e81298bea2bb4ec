"""From a path or a data frame to a table. A file's content decides its format."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ulmc.features.nesting import opened
from ulmc.features.spelling import fold_name, listing
from ulmc.support.checks import Label
from ulmc.tables import records, workbooks
from ulmc.tables.decoding import decoded, decompressed
from ulmc.tables.delimited import read_delimited
from ulmc.tables.table import Table

# A path, or a pandas or polars data frame.
Source: TypeAlias = Any

_PARQUET = (b"PAR1\x15", b"PAR1P")
_MOST_FIELDS = 20  # numbers under more names than this, most of them absent, are sparse values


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
        series = [own for _, own in source.items()]
        table = Table.of_series(title, source.columns, series, np.arange(len(source)))
    elif hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        table = _from_arrow(title, pa.table(source))
    else:
        raise TypeError(f"expected a path or a data frame, not {type(source).__name__}")
    if not table.rows:
        raise ValueError(f"{table.name} has no rows of data, only columns {listing(table.columns)}")
    return _flattened(table, names)


def _read_path(path: str, wanted: list[str]) -> Table:
    if os.path.isdir(path):
        return _read_parquet(path, lambda: _folder(path), "is not a folder of sound Parquet files")
    data = decompressed(Path(path).read_bytes(), path)
    if data.startswith(_PARQUET):
        return _read_parquet(path, lambda: _file(data), "is a damaged Parquet file")
    if data.startswith(workbooks.MARKS):
        return workbooks.read_workbook(data, path, wanted)
    text, data = decoded(data, path), b""  # which frees the bytes
    if records.START.match(text):
        return records.read_records(text, path)
    return read_delimited(text, path, wanted)


def _read_parquet(path: str, read: Callable[[], Any], fault: str) -> Table:
    try:
        return _from_arrow(path, read())
    except MemoryError:  # pyarrow's own is an ArrowException too
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} {fault}: {error}") from None


def _file(data: bytes) -> Any:
    # Under a cap on memory a thread may fail to start, which would look like damage.
    return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)


def _folder(path: str) -> Any:
    """Folders named like arm=b give a column. A part may lack a column that another has."""
    import pyarrow.dataset as ds

    found = ds.dataset(path, partitioning="hive")
    if not found.files:
        raise OSError("it is empty")
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return ds.dataset(path, schema, partitioning="hive").to_table(use_threads=False)


def _from_arrow(name: str, found: Any) -> Table:
    table = Table.of(name, found.column_names, found.columns, np.arange(found.num_rows))
    saved = (found.schema.pandas_metadata or {}).get("index_columns", ())
    table.index = [column for column in saved if isinstance(column, str)]
    return table


def _flattened(table: Table, wanted: list[str]) -> Table:
    """Give each field of a column of records a column of its own."""
    keys = set(map(fold_name, wanted))

    def opens(name: str, cells: Sequence[Mapping[Any, Any]]) -> bool:
        if fold_name(name) in keys:
            return False
        if any(key.startswith(f"{fold_name(name)}.") for key in keys):
            return True
        fields = len({field for cell in cells for field in cell})
        return 0 < fields * len(cells) <= max(_MOST_FIELDS * len(cells), 4 * sum(map(len, cells)))

    for name in [name for name in table.columns if table.holds_dicts(name)]:
        fields = opened({name: table.values(name)}, opens)
        if name not in fields:
            table = table.replaced(name, fields)
    return table
