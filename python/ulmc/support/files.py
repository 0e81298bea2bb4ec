"""Writing a file so that a crash leaves either the old one or the new one."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from typing import BinaryIO

_MOST_LINKS = 40


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an error."""
    target = os.path.realpath(path)
    # Renaming over a device or a pipe would replace it with an ordinary file.
    is_special = os.path.exists(target) and not os.path.isfile(target)
    descriptor = _descriptor(path)
    try:
        opened: AbstractContextManager[BinaryIO]
        if descriptor is not None:  # opening it anew would empty a file that the shell appends to
            opened = open(os.dup(descriptor), "wb")  # noqa: SIM115
        else:
            opened = open(path, "wb") if is_special else _replacing(target)  # noqa: SIM115
        with opened as file:
            yield file
    except OSError as error:
        if error.errno and str(error.filename or target).startswith(target):
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise


def is_standard_output(path: str | os.PathLike[str]) -> bool:
    return _descriptor(path) == 1


def _descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the number of the open file that a path like /dev/stdout or /dev/fd/3 leads to."""
    link = os.path.abspath(path)
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(link)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(link):
            break
        link = os.path.join(folder, os.readlink(link))
    return None


@contextmanager
def _replacing(target: str) -> Iterator[BinaryIO]:
    with _claim_temporary(target) as file:
        try:
            _copy_mode(target, file, stat.S_IWUSR)  # `_remove_if_abandoned` has to open it
            yield file
            file.flush()
            os.fsync(file.fileno())
            _copy_mode(target, file)
            os.replace(file.name, target)
        finally:
            with suppress(OSError):
                _remove(file.fileno(), file.name)
    _sync_folder(os.path.dirname(target))


def _claim_temporary(target: str) -> BinaryIO:
    """Return a new file beside the target, locked while it is open.

    Writers use the same few names, so each meets and removes what a killed one has left.
    """
    for slot in count():
        name = f"{target}.saving-{slot}.tmp"
        with suppress(OSError):
            _remove_if_abandoned(name)
        with suppress(FileExistsError):
            file = open(name, "xb")  # noqa: SIM115
            with suppress(OSError):  # where nothing can be locked, nothing is removed either
                fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file.fileno(), name):  # it looked abandoned until it was locked
                break
            file.close()
    return file


def _remove_if_abandoned(name: str) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _remove(descriptor, name)
    finally:
        os.close(descriptor)


def _remove(descriptor: int, name: str) -> None:
    """Remove a locked file, unless its name has passed to another writer's."""
    if _is_at(descriptor, name):
        os.unlink(name)


def _is_at(descriptor: int, name: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(name))
    except FileNotFoundError:
        return False


def _copy_mode(target: str, file: BinaryIO, extra: int = 0) -> None:
    with suppress(FileNotFoundError):
        os.chmod(file.name, os.stat(target).st_mode | extra)


def _sync_folder(folder: str) -> None:
    """Make a rename survive a power cut, unless the folder cannot be read or synced."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
