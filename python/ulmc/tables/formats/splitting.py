"""Splitting delimited text into cells, with pyarrow, and keeping each row's line number."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ulmc.tables.formats.grid import Block

LINE_END = r"\r\n|\r|\n"


class StrayQuote(Exception):
    """A cell opens with a quotation mark, and does not end with one."""

    def __init__(self, offset: int, is_unclosed: bool) -> None:
        self.offset = offset  # the number of lines before the cell
        self.is_unclosed = is_unclosed  # whether the text ends in the cell, so more may close it


def split(text: str, separator: str, width: int, line: int, *, strict: bool) -> list[Block]:
    """Split text into rows, and return one block for each width of row.

    The text starts on `line`, and most rows are expected to have `width` cells. If `strict`, a
    stray quotation mark raises StrayQuote.
    """
    text = _tidied(text if text.endswith(("\n", "\r")) else text + "\n", separator, strict)
    # pyarrow reads one width at a time. This has the other rows' text, by width and then by index.
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def defer_row(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    usual = _columns(text, separator, width, defer_row)
    is_usual = np.ones(len(usual[0]) + sum(map(len, others.values())), bool)
    groups = []
    for other_width, rows in others.items():
        is_usual[list(rows)] = False
        other_text = "".join(row + "\n" for row in rows.values())
        groups.append((list(rows), _columns(other_text, separator, other_width, None)))
    groups.append((np.flatnonzero(is_usual), usual))  # type: ignore[arg-type]

    # Only a quoted cell can hold a line break.
    heights = np.ones(len(is_usual), np.int64)
    has_breaks = '"' in text and count_lines(text) > len(heights)
    if has_breaks:
        for indices, columns in groups:
            breaks = (pc.count_substring_regex(column, LINE_END).to_numpy() for column in columns)
            heights[indices] += sum(breaks)
    ends = line + heights.cumsum()
    has_spaces = any(space in text for space in {*" \t\v\f"} - {separator})
    is_trimmed = text.isascii() and not (has_spaces or has_breaks)
    return [
        Block(
            (ends - heights)[indices],
            columns if is_trimmed else list(map(pc.utf8_trim_whitespace, columns)),
            heights[indices],
        )
        for indices, columns in groups
    ]


def count_lines(text: str) -> int:
    """Return the number of line ends."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _columns(text: str, separator: str, width: int, on_other_width: Any) -> list[Any]:
    names = list(map(str, range(width)))
    data = text.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns]


def _tidied(text: str, separator: str, strict: bool) -> str:
    """Drop the spaces before a cell, which would hide its quotes, and refuse a stray quote.

    pyarrow would let such a quote swallow the rows after it.
    """
    ends = f"{re.escape(separator)}\r\n"
    if separator != " ":
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\r\n]*)'
        tidy_pattern = f"^(?:{cell}[{separator}\r\n])*{cell}$"
        if '"' not in text or pc.match_substring_regex(text, tidy_pattern).as_py():
            return text

    def tidy(found: re.Match[str]) -> str:
        is_stray = found["quoted"] and not (found["closed"] and found["ended"] is not None)
        if strict and is_stray:
            raise StrayQuote(count_lines(text[: found.start()]), not found["closed"])
        return found["quoted"] or ""

    # `closed` is the closing quote. `ended` matches if a separator or a line end comes next.
    quoted = rf'(?P<quoted>"(?:[^"]|"")*+(?P<closed>")?)(?P<ended>(?![^{ends}]))?'
    return re.sub(rf"(?<![^{ends}])(?: *+{quoted}| +)", tidy, text)
