"""Finding a user's object by its import path: package.module:name, or package.module.name."""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

# How messages show an import path among the built-in names.
FORM = "module:name"


def is_path(name: Any) -> bool:
    """Return whether `name` is meant as an import path. No built-in name has a colon or a dot."""
    return isinstance(name, str) and (":" in name or "." in name)


def look_in(folders: Sequence[str], paths: Iterable[Any]) -> None:
    """Put `folders` first on `sys.path`, if any of `paths` is an import path.

    They stay there, since a user's code may import its neighbours at any time.
    """
    for path in filter(is_path, paths):
        sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]
        invalidate_caches()
        module_name, _ = _parts(path)
        top = module_name.partition(".")[0]
        local = PathFinder.find_spec(top, folders)
        # A module of the same name that is already imported would hide the user's file.
        if local and local.origin and top in sys.modules:
            loaded = getattr(sys.modules[top], "__file__", None) or "Python itself"
            if os.path.realpath(loaded) != os.path.realpath(local.origin):
                raise ValueError(f"rename {local.origin}: a module {top!r} came from {loaded}")


def module_of(path: str) -> ModuleType:
    """Return the module that `path` names."""
    name, _ = _parts(path)
    with reported(f"cannot import {path!r}"):
        return import_module(name)


def find(path: str) -> Any:
    """Return the object that `path` names."""
    module = module_of(path)
    _, name = _parts(path)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise ValueError(f"cannot import {path!r}: {module!r} has no {name!r}") from None


@contextmanager
def reported(failure: str) -> Iterator[None]:
    """Report an error in a user's code as a mistake in the input, with the line that raised it."""
    try:
        yield
    except Exception as error:
        user_places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not is_library(frame.f_globals.get("__name__", ""))
        ]
        place = user_places[-1] if user_places else ""
        raise ValueError(f"{failure}: {type(error).__name__}: {error}{place}") from error


def is_library(module: str) -> bool:
    """Return whether the module of this name is part of ulmc or of Python."""
    top = module.partition(".")[0]
    return top == "ulmc" or top in sys.stdlib_module_names


def _parts(path: str) -> tuple[str, str]:
    """Return the module's name and the object's name."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if not module or not name or "/" in module or module.endswith(".py") or name == "py":
        raise ValueError(f"{path!r} is not an import path: for Name in mine.py, write mine:Name")
    return module, name
