"""A bag's tokens. Each one's feature is a hash of its key, so their names are only for reports."""

from collections.abc import Container, Iterable
from functools import lru_cache
from typing import Any

from ulmc import _core
from ulmc.features.spelling import LONGEST, token_key


@lru_cache(2**16)
def key_bytes(token: str) -> bytes:
    return token_key(token).encode(errors="surrogatepass")


class Tokens:
    """The names of one bag's tokens, whose ids start at `first`.

    The compiled reader holds `by_hash` and adds to it, so that dict must not be replaced.
    """

    def __init__(self, first: int) -> None:
        self.first = first
        self.by_hash: dict[int, str] = {}

    def name(self, index: int) -> str:
        return self.by_hash.get(index, f"#{index:08x}")[:LONGEST]

    def saved(self) -> tuple[Any, ...]:
        return (list(self.by_hash.values()),)

    def restore(self, names: Iterable[str]) -> None:
        self.by_hash.update((_core.token_hash(name, key_bytes), name) for name in names)

    def keep_only(self, ids: Container[int]) -> None:
        for index in [index for index in self.by_hash if self.first + index not in ids]:
            del self.by_hash[index]
