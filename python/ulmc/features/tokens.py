"""A bag's tokens. Each one's feature is a hash of its key, so their names are only for reports."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ulmc import _core
from ulmc.features.rows import Entries
from ulmc.features.spelling import LONGEST, token_key
from ulmc.features.vocabulary import MOST_NAMES, Ledger


@lru_cache(2**16)
def _key(token: str) -> bytes:
    return token_key(token).encode(errors="surrogatepass")


class Tokens:
    def __init__(self, first: int, ledger: Ledger) -> None:
        self._first, self._ledger = first, ledger
        self._names: dict[int, str] = {}

    def entries(self, tokens: list[Any], learn: bool) -> Entries:
        count = len(self._names)
        if not learn or count >= MOST_NAMES:
            return _core.token_ids(tokens, self._first, _key, None)
        self._ledger.undo.append(lambda: self._shorten(count))
        return _core.token_ids(tokens, self._first, _key, self._names)

    def name(self, index: int) -> str:
        return self._names.get(index, f"#{index:08x}")[:LONGEST]

    def saved(self) -> tuple[Any, ...]:
        return (list(self._names.values()),)

    def restore(self, names: Iterable[str]) -> None:
        _core.token_ids(list(names), self._first, _key, self._names)

    def _shorten(self, count: int) -> None:
        while len(self._names) > count:
            self._names.popitem()
