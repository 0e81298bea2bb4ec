"""Gives each unseeded policy new randomness in a forked child, which would repeat its parent's."""

import os
import weakref
from typing import Any

_unseeded: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def watch(policy: Any, unseeded: bool) -> None:
    if unseeded:
        _unseeded[id(policy)] = policy
    else:
        _unseeded.pop(id(policy), None)


def is_watched(policy: Any) -> bool:
    return id(policy) in _unseeded


def _reseed_all() -> None:
    for policy in list(_unseeded.values()):
        policy.reseed()


os.register_at_fork(after_in_child=_reseed_all)
