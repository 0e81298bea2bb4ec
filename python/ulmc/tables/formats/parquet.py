"""Reading Parquet: a file, or a folder of them."""

import os
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ulmc.tables.table import Table

MARKS = (b"PAR1\x15", b"PAR1P")  # the bytes that a Parquet file starts with

# The subfolder that marks each versioned table format. Such a table keeps its deleted and rewritten
# rows as files, with a log of which files count.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
# In nanoseconds, which are the default, a time after 2262 would wrap around.
_INT96 = {"coerce_int96_timestamp_unit": "us"}


def read_file(data: bytes, name: str) -> Table:
    def read() -> Any:
        # Under a cap on memory a thread may fail to start, which would look like damage.
        file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False, **_INT96)
        return _in_utc(file.read(use_threads=False), file.schema)

    return _table(name, read, "is a damaged Parquet file")


def read_folder(path: str) -> Table:
    for _, folders, _ in os.walk(path):
        if marks := _VERSIONED.keys() & set(folders):
            mark = marks.pop()
            raise ValueError(
                f"{path} is a {_VERSIONED[mark]} table, as its {mark} shows, so its files also "
                "hold deleted and rewritten rows: read it with that library, or export it"
            )
    return _table(path, lambda: _folder(path), "is not a folder of sound Parquet files")


def _table(name: str, read: Callable[[], Any], fault: str) -> Table:
    try:
        return Table.of_arrow(name, read())
    except MemoryError:  # pyarrow's MemoryError is also an ArrowException, but is not damage.
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} {fault}: {error}") from None


def _folder(path: str) -> Any:
    """Read all the files under a folder as one pyarrow table, although their columns may differ.

    A subfolder named like arm=b gives a column, unless the files have that column themselves.
    """
    import pyarrow.dataset as ds

    parquet = ds.ParquetFileFormat(**_INT96)
    found = ds.dataset(path, format=parquet)
    if not found.files:
        raise OSError("it is empty")
    parts = list(found.get_fragments())
    inner_paths = "/".join(os.path.relpath(f, path) for f in found.files).replace(os.sep, "/")
    named = set(re.findall(r"([^/]+)=", inner_paths))
    # polars keeps such a column in the files too, with a type that the folders' names do not show.
    uses_folder_names = not all(named <= set(part.physical_schema.names) for part in parts)
    if uses_folder_names:
        found = ds.dataset(path, format=parquet, partitioning="hive")
    # These columns have a value with a leading zero, such as arm=007.
    codes = set(re.findall(r"([^/]+)=0\d", "/".join(found.files))) if uses_folder_names else ()

    def widened(field: Any) -> Any:
        """Make a field plain text if it holds codes, or categories that may be text elsewhere."""
        is_text = getattr(field.type, "index_type", None) and field.type.value_type == pa.string()
        return field.with_type(pa.string()) if is_text or field.name in codes else field

    schemas = [found.schema, *(part.physical_schema for part in parts)]
    schemas = [pa.schema(map(widened, schema), schema.metadata) for schema in schemas]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    hive = ds.partitioning(schema, flavor="hive") if uses_folder_names else None
    table = ds.dataset(path, schema, parquet, partitioning=hive).to_table(use_threads=False)
    return _in_utc(table, parts[0].metadata.schema)


def _in_utc(table: Any, stored: Any) -> Any:
    """Mark INT96 timestamps as UTC. Spark and Hive write them in UTC, without saying so."""
    for column in stored:
        if column.physical_type == "INT96" and column.path in table.column_names:
            cells = table[column.path]
            cells = cells.cast(pa.timestamp(cells.type.unit, cells.type.tz or "UTC"))
            table = table.set_column(table.column_names.index(column.path), column.path, cells)
    return table
