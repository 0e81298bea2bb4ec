"""The keys that an encoding knows, and which of them a row's own names stand for."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ulmc.features.spelling import fold_name, listing

DEEPEST = 32  # dicts within dicts


class Keys:
    """A name stands for the key that it equals, or else for the only absent one that it resembles.

    "User ID" resembles "user_id", and failing such a key, "city" resembles "user.city".
    """

    def __init__(self) -> None:
        # Each key's columns, by number. A key with none is ignored. The compiled reader has this.
        self.columns: dict[Any, tuple[int, ...]] = {}
        self._by_spelling: dict[str, list[Any]] = {}
        self._by_ending: dict[str, list[Any]] = {}
        self._by_parent: dict[str, list[Any]] = {}

    def assign(self, key: Any, columns: tuple[int, ...] | None) -> None:
        """Give a key these columns. None removes it."""
        if columns is None:
            del self.columns[key]
            for keys in self._lists_of(key):
                keys.remove(key)
            return
        if key not in self.columns:
            for keys in self._lists_of(key):
                keys.append(key)
        self.columns[key] = columns

    def is_parent(self, name: Any) -> bool:
        """Return whether some key is a field of a dict under this name."""
        return bool(self._by_parent.get(fold_name(name)))

    def match(self, name: Any, present: Collection[Any], spellings: set[str] | None = None) -> Any:
        """Return the key for a name, or the name itself if it is new.

        The row has the names `present`. Their `spellings` may have been worked out already.
        """
        if name in self.columns:
            return name
        spelling = fold_name(name)
        found = [key for key in self._by_spelling.get(spelling, ()) if key not in present]
        if not found and (longer := self._by_ending.get(spelling)):
            spellings = spellings or set(map(fold_name, present))
            found = [key for key in longer if fold_name(key) not in spellings]
            found = [key for key in found if self.columns[key]] or found[:1]
        return found[0] if len(found) == 1 else name

    def matched(self, cells: Mapping[Any, Any], present: Collection[Any]) -> dict[Any, Any]:
        """Return the cells under their keys, without those that are ignored."""
        names: dict[Any, Any] = {}
        spellings = set(map(fold_name, present)) if self._by_ending else None
        for name in cells:
            key = self.match(name, present, spellings)
            if key in names:
                both = listing(sorted([names[key], name], key=str))
                raise ValueError(f"feature {key!r} could be any of {both}")
            if self.columns.get(key) != ():
                names[key] = name
        return {key: cells[name] for key, name in names.items()}

    def _lists_of(self, key: Any) -> Iterator[list[Any]]:
        spelling = fold_name(key)
        yield self._by_spelling.setdefault(spelling, [])
        parts = spelling.split(".", DEEPEST)
        for cut in range(1, len(parts)):
            yield self._by_parent.setdefault(".".join(parts[:cut]), [])
            yield self._by_ending.setdefault(".".join(parts[cut:]), [])
