"""Reading JSON: a record on each line, or one array of records."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ulmc.tables.notices import progress
from ulmc.tables.table import Table

_COMMENT = r"(?:#|//|```)[^\r\n]*+"
# The start of a JSON file of records. The group is the opening bracket, if they are in an array.
START = re.compile(rf'(?:\s|{_COMMENT})*+(\[\s*)?\{{\s*["}}]')
_BETWEEN = re.compile(rf"(?:[\s,\[\]]|{_COMMENT})*+")


def read_records(text: str, name: str) -> Table:
    """Read JSON records as a table. A key that a record lacks is a missing value."""
    lines: list[int] = []
    cells: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, (line, record) in enumerate(_records(text, name)):
        lines.append(line)
        for key, value in record.items():
            cells[key][row] = value
    # Refuse a table that would be both large and nearly empty.
    if len(cells) * len(lines) > 10**6 + 50 * sum(map(len, cells.values())):
        raise ValueError(
            f"{name}: its records have {len(cells):,} keys, and few in common: put such values "
            "in an object under one key"
        )
    rows = range(len(lines))
    columns = {
        key: pd.Series(list(map(found.get, rows)), dtype=object) for key, found in cells.items()
    }
    return Table.of_series(name, list(columns), list(columns.values()), np.array(lines), "line")


def _records(text: str, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line on which each record starts, with the record."""
    decode = json.JSONDecoder().raw_decode
    line = 1
    start = end = 0  # of the latest record
    with progress("Reading", len(text), " characters") as bar:
        while True:
            at = next(_BETWEEN.finditer(text, end)).end()
            if at >= len(text):
                break
            line += text.count("\n", start, at)
            start = at
            try:
                record, end = decode(text, at)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise ValueError(f"{name}, line {line}: the JSON is not valid ({cause})") from None
            if not isinstance(record, dict):
                raise ValueError(f"{name}, line {line}: a record must be a JSON object")
            bar.update(end - bar.n)
            yield line, record
    # The loop skips brackets without matching them, so check here that an array was closed.
    opening = START.match(text)
    if opening and opening[1] and "]" not in re.sub(_COMMENT, "", text[end:]):
        raise ValueError(f"{name} is cut off: its array has no ] after the record on line {line}")
