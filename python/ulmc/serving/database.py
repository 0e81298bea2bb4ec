"""Connections that fail clearly and soon, come back by themselves, and survive a fork."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

from ulmc.serving import schema

_SECONDS = 5  # that a call waits for a server, or for SQLite's lock
_ATTEMPTS = 5
_files: "weakref.WeakSet[Database]" = weakref.WeakSet()
_held: "list[Database]" = []


class Database:
    def __init__(self, url: Any) -> None:
        try:
            self.url = sa.make_url(url)
            if self.url.drivername in ("postgres", "postgresql"):
                self.url = self.url.set(drivername="postgresql+psycopg")
            self._engine = sa.create_engine(self.url, hide_parameters=True, **self._options())
        except sa.exc.ArgumentError as error:
            raise ValueError(f"url must be like sqlite:///service.db: {error}") from None
        except ImportError as error:
            raise ImportError(f'{error}: for PostgreSQL, install the extra "postgres"') from None
        self.turn: Any = nullcontext()
        if self._is_sqlite:
            sa.event.listen(self._engine, "connect", _tune_sqlite)
            self.turn = threading.RLock()
            if self.url.database not in (None, "", ":memory:"):
                _files.add(self)
        self._process, self._closed = os.getpid(), False

    def __str__(self) -> str:
        return self.url.render_as_string(hide_password=True)

    @property
    def _is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def is_missing_file(self) -> bool:
        is_path = self._is_sqlite and "uri" not in self.url.query
        return is_path and not os.path.exists(self.url.database or "")

    def _options(self) -> dict[str, Any]:
        if self._is_sqlite:
            # SQLite has one writer anyway, and a database in memory lives in its one connection.
            arguments = {"timeout": 2 * _SECONDS, "check_same_thread": False}
            size = {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
            return {"connect_args": arguments, **size}
        if self.url.get_backend_name() != "postgresql":
            raise ValueError(f"a service needs SQLite or PostgreSQL, not {self.url.drivername}")
        limits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 1000 * _SECONDS}
        arguments = {name: limit for name, limit in limits.items() if name not in self.url.query}
        return {"connect_args": arguments, "pool_pre_ping": True}

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """On SQLite, one that writes must do so first, or it could not wait for the lock."""
        if self._closed:
            raise ValueError("the service is closed")
        if self._process != os.getpid() and not self._is_sqlite:
            self._engine.dispose(close=False)  # the connections are the parent's
            self._process = os.getpid()
        try:
            with self.turn, self._engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise ConnectionError(f"cannot use the database {self}: {cause}") from error

    def rows(self, query: Any, parameters: Any = None) -> list[Any]:
        with self.transaction() as connection:
            return list(connection.execute(query, parameters))

    def change(self, statement: Any, parameters: Any = None) -> int:
        """Return the number of rows that were changed."""
        with self.transaction() as connection:
            return connection.execute(statement, parameters).rowcount

    def settings(self, start: Callable[[], list[tuple[Any, Any]]] | None) -> Any:
        """Return the stored settings. `start` gives the rows for an empty database."""
        for attempt in range(1, _ATTEMPTS + 1):
            connected = False
            try:
                with self.transaction() as connection:
                    connected = True
                    exists = sa.inspect(connection).has_table(schema.settings.name)
                    found = (
                        connection.execute(
                            sa.select(sa.text("*")).select_from(schema.settings)
                        ).first()
                        if exists
                        else None
                    )
                if found is not None or start is None:
                    return found
                contents = start()
                with self.transaction() as connection:
                    schema.metadata.create_all(connection)
                    for table, rows in contents:
                        connection.execute(table.insert(), rows)
            except ConnectionError:  # perhaps another process is doing the same
                if attempt == _ATTEMPTS or not (connected or self._is_sqlite):
                    raise
                time.sleep(0.05 * attempt)
        return self.settings(None)

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def disconnect(self) -> None:
        self._engine.dispose(close=self._is_sqlite or self._process == os.getpid())


def _tune_sqlite(connection: Any, _: Any) -> None:
    # Readers then never wait, and a commit outlives its process without waiting for the disk.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")


def _before_fork() -> None:
    """A child that inherits an open SQLite file has no lock on it, and can lose its writes."""
    for database in list(_files):
        database.turn.acquire()
        _held.append(database)
        database.disconnect()


def _after_fork() -> None:
    while _held:
        _held.pop().turn.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
