"""Lists and dicts as a text file spells them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# A list of strings, as JSON, Python or NumPy prints it. NumPy writes no commas.
_STRINGS = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[,\s]*)*[\])}}]|set\(\)")


def parse_literal(cell: str) -> Any:
    """Return the list of strings or the dict of which a cell is the literal, or else the cell."""
    if not cell.startswith(("[", "(", "{", "set()")):
        return cell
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
