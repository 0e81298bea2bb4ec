"""Taking turns at a SQLite file, within one time limit for all the waits of a call.

A thread waits for the process's one connection, and a writer then for a lock file. SQLite locks the
database itself too. But before version 3.51.3, a checkpoint of its write-ahead log could corrupt
the file if another connection wrote at that instant ("the WAL-reset bug" in its manual). A
checkpoint runs within a commit, so writers that hold the lock file rule that out.
"""

import itertools
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import ClassVar

import sqlalchemy as sa
from filelock import lock_descriptor, unlock_descriptor

from ulmc.support.locks import make_lock

_SECONDS = 10  # the longest that a call waits, by default
_PAUSE = 0.0005  # seconds between tries at the lock file

# The seconds that a call may wait. The web server's event loop sets this to 0.
patience: ContextVar[float] = ContextVar("patience", default=_SECONDS)


class SqliteFile:
    # SQLite has one writer anyway, and a database in memory lives in its one connection.
    ENGINE_OPTIONS: ClassVar[dict[str, object]] = {
        "connect_args": {"timeout": _SECONDS, "check_same_thread": False},
        "poolclass": sa.NullPool,
    }

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None
        self._lock_file: int | None = None
        self._deadline = 0.0
        self._busy_seconds = _SECONDS
        name = engine.url.database or ":memory:"
        if "uri" in engine.url.query:
            name = name.removeprefix("file:")
        in_memory = name == ":memory:" or engine.url.query.get("mode") == "memory"
        self.path = None if in_memory else os.path.realpath(name)
        sa.event.listen(engine, "connect", self._configure_connection)
        # A child that inherits an open SQLite file has no lock on it, and can lose its writes.
        self._connection_lock = make_lock(before=None if in_memory else self.close)
        self._sync_lock = make_lock()
        self._tickets = itertools.count(1)
        self._synced_tickets = 0  # The holders of lower tickets have their commits on the disk.

    @contextmanager
    def turn(self, writes: bool) -> Iterator[sa.Connection]:
        """Yield the connection, in a transaction."""
        seconds = patience.get()
        deadline = time.monotonic() + seconds
        if not self._connection_lock.acquire(timeout=seconds):
            raise TimeoutError("database is locked")
        locked = None
        try:
            self._deadline = deadline
            if writes and self.path is not None:
                locked = self._lock_out_writers()
            if self._connection is None or self._connection.invalidated:
                self._connection = self._engine.connect()
            with self._connection.begin():
                self._limit_wait(self._connection)
                yield self._connection
        finally:
            if locked is not None:
                unlock_descriptor(locked)
            self._connection_lock.release()

    def sync(self) -> None:
        """Sync the write-ahead log, once for all the threads that wait.

        With synchronous = FULL, SQLite would do that within each commit, while all other writers
        wait for its lock. SQLite holds no lock on this file, so closing it releases none.
        """
        ticket = next(self._tickets)
        with self._sync_lock:
            if ticket < self._synced_tickets:
                return
            covered = next(self._tickets)
            # If the log is gone, a last checkpoint has synced the database itself.
            with suppress(FileNotFoundError), open(f"{self.path}-wal", "r+b", 0) as log:
                os.fsync(log.fileno())
            self._synced_tickets = covered

    def give_way(self) -> None:
        """Sleep for long enough that a waiting writer tries the lock file."""
        time.sleep(4 * _PAUSE)

    def _limit_wait(self, connection: sa.Connection) -> None:
        """Let SQLite wait for other programs only as long as this turn has left."""
        seconds = max(0, round(self._deadline - time.monotonic()))
        if seconds != self._busy_seconds:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * seconds}")
            self._busy_seconds = seconds

    def close(self) -> None:
        with self._connection_lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None
            if self._lock_file is not None:
                os.close(self._lock_file)
                self._lock_file = None

    def _lock_out_writers(self) -> int:
        """Take the lock file and return its descriptor, or raise TimeoutError at the deadline."""
        # The file stays open. A `FileLock` opens it each time, which adds a fifth to a decision.
        if self._lock_file is None:
            self._lock_file = os.open(f"{self.path}-lock", os.O_CREAT | os.O_RDONLY, 0o666)
        while not lock_descriptor(self._lock_file, blocking=False):
            if time.monotonic() >= self._deadline:
                raise TimeoutError("database is locked")
            time.sleep(_PAUSE)
        return self._lock_file

    def _configure_connection(self, connection: sqlite3.Connection, _: object) -> None:
        self._busy_seconds = _SECONDS
        # With a write-ahead log, readers never wait. With synchronous = NORMAL, a commit does not
        # wait for the disk, and still survives the end of its process. `sync` does the rest.
        while connection.execute("PRAGMA journal_mode").fetchone()[0] not in ("wal", "memory"):
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite itself does not wait here
                if "locked" not in str(error) or time.monotonic() > self._deadline:
                    raise
                time.sleep(_PAUSE)
        connection.execute("PRAGMA synchronous = NORMAL")
