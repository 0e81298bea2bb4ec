"""The keys that an encoding knows, and matching the names in a row to them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ulmc.features.spelling import fold_name, listing

DEEPEST = 32  # the greatest depth of nested dicts


class Keys:
    """An encoding's keys, indexed for matching names to them.

    A name matches the key that it equals. Failing that, it matches a key that it resembles, if
    there is just one and the row does not have that key too. "User ID" resembles "user_id". If no
    key is spelled like it, "city" resembles "user.city".
    """

    def __init__(self) -> None:
        # The indices of each key's columns. A key with none is ignored. The compiled reader holds
        # this same dict, so it must not be replaced.
        self.columns: dict[Any, tuple[int, ...]] = {}
        # These list the keys by folded name. "user.city" has the ending "city" and parent "user".
        self._by_spelling: dict[str, list[Any]] = {}
        self._by_ending: dict[str, list[Any]] = {}
        self._by_parent: dict[str, list[Any]] = {}

    def assign(self, key: Any, columns: tuple[int, ...] | None) -> None:
        """Give a key these columns, or remove the key if `columns` is None."""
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

        `present` has all the names in the row. `spellings` has their folded forms, if the caller
        has those already.
        """
        if name in self.columns:
            return name
        spelling = fold_name(name)
        found = [key for key in self._by_spelling.get(spelling, ()) if key not in present]
        if not found and (longer := self._by_ending.get(spelling)):
            spellings = spellings or set(map(fold_name, present))
            found = [key for key in longer if fold_name(key) not in spellings]
            # Prefer the keys that have columns. If all are ignored, any one of them will do.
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
        """Yield each list of the three indexes that the key belongs in."""
        spelling = fold_name(key)
        yield self._by_spelling.setdefault(spelling, [])
        parts = spelling.split(".", DEEPEST)
        for cut in range(1, len(parts)):
            yield self._by_parent.setdefault(".".join(parts[:cut]), [])
            yield self._by_ending.setdefault(".".join(parts[cut:]), [])
