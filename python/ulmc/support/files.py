"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import BinaryIO, TypeVar

T = TypeVar("T")

# The seconds to wait for a file that another program has open. Only Windows minds that.
_PATIENCE = 2.0 if os.name == "nt" else 0.0
_PAUSE = 0.005


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an error."""
    target = os.path.realpath(path)
    try:
        # Write in place to a device, a pipe or standard output, which a rename would replace.
        if is_standard_output(path) or (os.path.exists(path) and not os.path.isfile(path)):
            with open(os.dup(1) if is_standard_output(path) else path, "wb") as file:
                yield file
            return
        with _temporary_name(target) as temporary:
            with open(temporary, "xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            when_free(partial(os.replace, temporary, target))
        _sync_folder(os.path.dirname(target))
    except OSError as error:
        # Report the path as the caller gave it, and not the temporary file or a link's target.
        if error.errno and str(error.filename or target).startswith(target):
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _temporary_name(target: str) -> Iterator[str]:
    """Yield a free name beside the target, which no other writer will use meanwhile.

    A locked file of its own claims the name, since Windows cannot rename a file that is open.
    """
    for number in count():
        if not (claim := _new_claim(f"{target}.saving-{number}.lock")):
            continue
        temporary = f"{target}.saving-{number}.tmp"
        try:
            _remove(temporary)  # A writer that died may have left it.
            if not os.path.lexists(temporary):
                yield temporary
                return
        finally:
            _remove(temporary)
            _give_up(claim)


def _remove(name: str) -> None:
    """Remove a file if that is possible. On Windows, a read-only one must be made writable."""
    with suppress(OSError):
        try:
            os.unlink(name)
        except PermissionError:
            if not os.path.islink(name):
                os.chmod(name, 0o600)
                os.unlink(name)


def _new_claim(name: str) -> BinaryIO | None:
    """Return a new, locked file of this name, or None if another writer has the name.

    A writer keeps its claim locked, so an unlocked one belongs to a writer that died.
    """
    from filelock import lock_descriptor  # lazily, to keep `import ulmc` fast

    with suppress(OSError), open(name, "rb") as existing:
        if lock_descriptor(existing.fileno(), blocking=False) and _is_at(existing, name):
            _give_up(existing)
    try:
        claim = when_free(lambda: open(name, "xb"))  # noqa: SIM115
    except FileExistsError:
        return None
    # On a file system without locks this fails, but so does the removal above.
    with suppress(OSError):
        lock_descriptor(claim.fileno())
    # Before it was locked, another writer may have removed the file as abandoned.
    if _is_at(claim, name):
        return claim
    claim.close()
    return None


def _give_up(claim: BinaryIO) -> None:
    """Remove a claim while it is still locked, so as never to remove the next writer's."""
    with claim, suppress(OSError):
        os.unlink(claim.name)
        return
    # Windows removes no file that is open. For the same reason, the next writer's is safe.
    with suppress(OSError):
        os.unlink(claim.name)


def when_free(action: Callable[[], T]) -> T:
    """Retry an action for a while if it is denied."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_PAUSE)
    return action()


def _is_at(file: BinaryIO, name: str) -> bool:
    """Return whether the path `name` still refers to this open file."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(name))
    except FileNotFoundError:
        return False


def is_standard_output(path: str | os.PathLike[str]) -> bool:
    try:
        output = os.fstat(1)
        # On Windows, all pipes and devices have the number 0.
        return output.st_ino != 0 and os.path.samestat(os.stat(path), output)
    except OSError:
        return False


def _sync_folder(folder: str) -> None:
    """Make a rename survive a power cut, where the folder can be read and synced."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
