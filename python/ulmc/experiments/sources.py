"""Hashing a user's code, so that a resumed sweep never reuses the runs of an older version."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ulmc.experiments import imports

# The latest digest that this process computed for each group of module names.
_digests: dict[tuple[str, ...], str] = {}


def source_digest(path: str) -> str:
    """Return a hash of the module that `path` names, and of the one that defines its object.

    Modules edited since they were imported are imported again, so the hash is of the code that
    will run.
    """
    files = _files(path)
    known = _digests.get(tuple(files))
    edited = known != _hash(files) if known else any(map(_newer_than_bytecode, files))
    if edited:
        # The running script cannot be imported again.
        for name in files.keys() - {"__main__", "__mp_main__"}:
            del sys.modules[name]
        with _without_bytecode():
            files = _files(path)
    digest = _digests[tuple(files)] = _hash(files)
    return digest


def file_digest(path: str) -> str:
    """Return a hash of the file's contents."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(path: str) -> dict[str, str]:
    """Return the file of each of the user's modules behind `path`."""
    names = [imports.module_of(path).__name__]
    with suppress(AttributeError, ValueError):  # an edit may just have added the name
        names.append(imports.find(path).__module__)
    files = {
        name: getattr(sys.modules[name], "__file__", None) or ""
        for name in names
        if name in sys.modules and not imports.is_library(name)
    }
    if not all(map(os.path.isfile, files.values())):
        raise ValueError(f"{path!r} must be in a file, so that a sweep can tell when it changes")
    return files


@contextmanager
def _without_bytecode() -> Iterator[None]:
    """Import from source only.

    Python takes cached bytecode for current after an edit in the same second that keeps the size.
    """
    before = sys.pycache_prefix, sys.dont_write_bytecode
    sys.pycache_prefix = os.devnull  # No bytecode can be found there.
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = before


def _hash(files: dict[str, str]) -> str:
    return hashlib.sha256("".join(map(file_digest, files.values())).encode()).hexdigest()


def _newer_than_bytecode(name: str) -> bool:
    """Return whether a module's file is newer than its bytecode, so was edited after import."""
    spec: Any = sys.modules[name].__spec__
    try:
        return os.path.getmtime(spec.origin) > os.path.getmtime(spec.cached)
    except (AttributeError, TypeError, OSError):
        return False
