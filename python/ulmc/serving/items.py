"""The stored catalogue: its file, and a worker's copy, which turns ids into positions.

The file has a JSON value on each line, so that other threads get their turn while it is parsed.

    a header      `ids`, in order; `column`, which holds them; and `digest`, of the table's lines
    the items     one a line, with the raw values that the published policy reads
    the table     as it was given, for a later policy to read anew; item_tables.py writes it
"""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from numbers import Real
from typing import Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from ulmc.features.plain import from_plain, to_plain
from ulmc.support import checks
from ulmc.support.checks import Floats, Label

FILE_NAME = "items"  # among the policies' files

_LEFT_OUT = {"values": 1.0, "costs": 0.0}  # the number of an item that a mapping does not name


class ItemRows(list[dict[Any, Any]]):
    """The items' raw values, which nothing changes.

    `policy.catalogue` copies what it is given. For these that would be most of a reload's work.
    """

    def __deepcopy__(self, _: object) -> Self:
        return self


def pack(header: dict[str, Any], rows: ItemRows, table_lines: Iterable[str]) -> bytes:
    lines = [json.dumps(header), *(json.dumps(to_plain(row)) for row in rows), *table_lines]
    return b"\n".join(line.encode() for line in lines)


def table_in(data: bytes) -> tuple[str, Iterator[bytes]]:
    """Return the name of a file's id column, and the lines of its table."""
    lines = io.BytesIO(data)
    header = json.loads(next(lines))
    return header["column"], islice(lines, len(header["ids"]), None)


class StoredItems:
    """A catalogue that is parsed once, and then serves each policy that is published."""

    def __init__(self, stamp: str, data: bytes) -> None:
        lines = io.BytesIO(data)
        header = json.loads(next(lines))
        self.stamp = stamp
        self.digest: str = header["digest"]
        self.ids: list[Label] = header["ids"]
        self.rows = ItemRows(from_plain(json.loads(next(lines))) for _ in self.ids)
        self._positions = {
            spelling: position
            for position, item_id in enumerate(self.ids)
            for spelling in _spellings(item_id)
        }

    def by_position(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return a decision's options as the policy takes them, with positions in place of ids.

        An unknown id is passed over, since a caller cannot know when a worker changes catalogues.
        """
        found = dict(options)
        for name in ("eligible", "exclude"):
            if options.get(name) is not None:
                positions = self._find(name, options[name])
                found[name] = positions[positions >= 0]
        if found.get("eligible") is not None and not len(found["eligible"]):
            raise ValueError("eligible names no item of the catalogue: there is none to choose")
        for name in _LEFT_OUT:
            if options.get(name) is not None:
                found[name] = self._amounts(name, options[name])
        return found

    def _find(self, name: str, given: Any) -> NDArray[np.intp]:
        """Return each id's position, or -1. No Python code runs for each id."""
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise TypeError(f"{name} must be a collection of items' ids, not {given!r:.60}")
        ids = list(given)
        for kind in set(map(type, ids)):
            if kind is bool or not issubclass(kind, str | Real | UUID):
                bad = next(each for each in ids if type(each) is kind)
                raise TypeError(f"{name}: an id must be text or a whole number, not {bad!r:.60}")
            if issubclass(kind, UUID):
                ids = [str(each) if type(each) is kind else each for each in ids]
        return np.fromiter(map(self._positions.get, ids, repeat(-1)), np.intp, len(ids))

    def _amounts(self, name: str, given: Any) -> Floats | None:
        if not hasattr(given, "items"):
            raise TypeError(f"{name} must map items' ids to numbers, not be {given!r:.60}")
        by_id = given if isinstance(given, dict) else dict(given.items())
        if not by_id:
            return None
        positions = self._find(name, by_id)
        numbers = checks.finite(name, list(by_id.values()), ndim=1)
        amounts = np.full(len(self.ids), _LEFT_OUT[name])
        is_known = positions >= 0
        # A few ids may all have been withdrawn. As many as the catalogue has are misspelt.
        if len(by_id) >= len(self.ids) and not is_known.any():
            raise ValueError(
                f"{name} names no item of the catalogue: its ids are like {self.ids[0]!r}"
            )
        amounts[positions[is_known]] = numbers[is_known]
        return amounts


def _spellings(item_id: Label) -> list[Label]:
    """Return the ways to name an item. 7 and "7" are one id, but "007" is another."""
    text = str(item_id)
    is_whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
    return [text, int(text)] if is_whole else [text]
