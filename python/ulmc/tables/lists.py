"""Columns whose cells hold several values: lists and dicts, or their literals in a text file."""

import ast
import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features import numerals
from ulmc.features.columns import BagColumn, Column, ValuesColumn, VectorColumn
from ulmc.features.kinds import column_for
from ulmc.tables.table import Table

MIXED = "its cells are not vectors of one length, lists of strings or dicts of numbers"

_SAMPLE_ROWS = 1000
# The fraction of the cells that must be of one kind. It is under 1, so that a damaged cell is
# refused later and does not change the kind of the whole column.
_LEAST_AGREEMENT = 0.9
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# A list of strings, as JSON, Python or NumPy prints it. NumPy writes no commas.
_STRINGS = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[,\s]*)*[\])}}]|set\(\)")
# A list of numbers. It does not match the interval (0, 10], or the negative number (12).
_NUMBERS = re.compile(r"\[[-+.,\deE\s]+\]|\([-+.\deE\s]+, [-+.,\deE\s]+\)")


def kind_of(table: Table, name: str) -> Column | None:
    """Return the kind of a column of lists or dicts, or None for any other column.

    A column of list objects that are not of one kind gets the base `Column`.
    """
    cells: Any
    if table.holds_lists(name):
        cells = table.values(name)
    elif table.holds_text(name) and not pa.types.is_dictionary(table.columns[name].type):
        text = table.text(name)
        present = (part.filter(pc.invert(numerals.is_missing(part))) for part in text.chunks)
        cells = list(islice((cell.as_py() for part in present for cell in part), _SAMPLE_ROWS))
        if not any(cell.startswith(("[", "(", "{")) for cell in cells):
            return None
    else:
        return None
    kinds: Counter[Column | None] = Counter()
    for cell in cells:
        kind = _kind(name, parse_literal(cell) if table.is_text else cell)
        if kind != Column(name):  # An empty cell has no say.
            kinds[kind] += 1
    ((kind, count),) = kinds.most_common(1) or [(None, 0)]
    if kind is not None and count >= _LEAST_AGREEMENT * kinds.total():
        return kind
    return Column(name) if table.holds_lists(name) else None


def parse_literal(cell: str) -> Any:
    """Return the list of strings or the dict of which a cell is the literal, or else the cell."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if _STRINGS.fullmatch(cell) and cell != "{}":
            return [_literal(quoted) for quoted in re.findall(_QUOTED, cell)]
        if cell.startswith("{") and isinstance(found := _literal(cell), dict):
            return found
    return cell


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def _kind(name: str, cell: Any) -> Column | None:
    """Return a cell's kind: the base `Column` if it is empty, and None if it is no valid list."""
    with suppress(ValueError):
        if isinstance(cell, str):
            if not _NUMBERS.fullmatch(cell):
                return None
            return VectorColumn(name, len(cell[1:-1].replace(",", " ").split()) or 1)
        kind = column_for(name, cell)
        # `numbers` is called only to raise if a value is not a valid number.
        if isinstance(kind, VectorColumn):
            kind.numbers(cell)
        elif isinstance(cell, Mapping):
            ValuesColumn(name).numbers(cell)
        if type(kind) in (Column, BagColumn, VectorColumn, ValuesColumn):
            return kind
    return None
