"""From a path or a data frame to a table. A file's content decides its format."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ulmc.features.frames import is_frame
from ulmc.features.spelling import listing
from ulmc.support.checks import Label
from ulmc.tables.nesting import opened
from ulmc.tables.table import Table

# A path, or a pandas or polars data frame.
Source: TypeAlias = Any

_PARQUET = (b"PAR1\x15", b"PAR1P")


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
    elif is_frame(source):
        table = _from_frame(title, source)
    else:
        raise TypeError(f"expected a path or a data frame, not {type(source).__name__}")
    if not table.rows:
        raise ValueError(f"{table.name} has no rows of data, only columns {listing(table.columns)}")
    return _flattened(table, names)


def _read_path(path: str, wanted: list[str]) -> Table:
    # Their libraries take a third of a second to load, which a data frame does not need.
    from ulmc.tables import records, workbooks
    from ulmc.tables.decoding import decoded, decompressed
    from ulmc.tables.delimited import read_delimited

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
    codes = set(re.findall(r"([^/]+)=0\d", "/".join(found.files)))

    def widened(field: Any) -> Any:
        """The folder arm=007 holds text, as a category of text may in another part."""
        is_text = getattr(field.type, "index_type", None) and field.type.value_type == pa.string()
        return field.with_type(pa.string()) if is_text or field.name in codes else field

    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    schemas = [pa.schema(map(widened, schema), schema.metadata) for schema in schemas]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    hive = ds.partitioning(schema, flavor="hive")
    return ds.dataset(path, schema, partitioning=hive).to_table(use_threads=False)


def _from_frame(name: str, frame: Any) -> Table:
    """Arrow would hold a column of Python objects by their addresses."""
    table = _from_arrow(name, pa.table(frame))
    for series in nw.from_native(frame).iter_columns():
        if series.dtype == nw.Object:
            table = table.replaced(series.name.strip(), {series.name: series.to_list()})
    return table


def _from_arrow(name: str, found: Any) -> Table:
    table = Table.of(name, found.column_names, found.columns, np.arange(found.num_rows))
    saved = (found.schema.pandas_metadata or {}).get("index_columns", ())
    table.index = [column for column in saved if isinstance(column, str)]
    return table


def _flattened(table: Table, wanted: list[str]) -> Table:
    """Give each field of a column of records a column of its own."""
    for name in [name for name in table.columns if table.holds_dicts(name)]:
        fields = opened({name: table.values(name)}, wanted, _are_fields)
        if name not in fields:
            table = table.replaced(name, fields)
    return table


def _are_fields(records: Sequence[Mapping[Any, Any]]) -> bool:
    """Numbers under keys that come and go are sparse values instead."""
    values = [value for record in records for value in record.values() if value is not None]
    cells = len({key for record in records for key in record}) * len(records)
    if all(isinstance(value, Number) for value in values):
        return 0 < cells <= len(values) / 0.75
    return cells <= 50 * max(len(values), len(records))
