"""Locks that are safe across fork. This is the one place that watches for a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from types import MethodType
from typing import cast

Hook = Callable[[], object]
# A method's owner, held weakly so that a lock does not keep it alive, and the method's function.
# A WeakMethod would print an error if the collector freed it together with its owner.
_WeakHook = tuple["weakref.ref[object]", Callable[[object], object]]

# Each lock's hooks, by name.
_locks: "weakref.WeakKeyDictionary[threading.RLock, dict[str, _WeakHook]]"
_locks = weakref.WeakKeyDictionary()
_registry_lock = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def make_lock(*, before: Hook | None = None, in_child: Hook | None = None) -> "threading.RLock":
    """Return a lock that fork waits for, so that no child inherits a half-finished update.

    The hooks must be bound methods. `before` runs in the parent before a fork, and `in_child` in
    the child after it. The lock is held while they run.
    """
    lock = threading.RLock()
    hooks = {"before": before, "in_child": in_child}
    with _registry_lock:
        _locks[lock] = {name: _weakly(hook) for name, hook in hooks.items() if hook}
    return lock


def _weakly(hook: Hook) -> _WeakHook:
    method = cast(MethodType, hook)
    return weakref.ref(method.__self__), method.__func__


def _run_hooks(name: str) -> None:
    for lock in _held_for_fork:
        if name not in _locks[lock]:
            continue
        reference, function = _locks[lock][name]
        if (owner := reference()) is not None:
            function(owner)


def _before_fork() -> None:
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held_for_fork.append(lock)
    _run_hooks("before")


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


def _in_child() -> None:
    _run_hooks("in_child")
    _release_all()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_before_fork, after_in_parent=_release_all, after_in_child=_in_child)
