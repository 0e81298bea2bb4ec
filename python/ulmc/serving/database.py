"""Database connections that time out with a clear error, reconnect, and survive a fork."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa

from ulmc.serving.sqlite import SqliteFile

_SECONDS = 5  # the longest that a call waits for a PostgreSQL server, or for one of its locks


class Database:
    def __init__(self, url: Any) -> None:
        try:
            self.url = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            # SQLAlchemy's message may quote a password.
            raise ValueError("url must be like sqlite:///service.db") from None
        if self.url.drivername in ("postgres", "postgresql"):
            self.url = self.url.set(drivername="postgresql+psycopg")
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        try:
            self._engine = sa.create_engine(self.url, hide_parameters=True, **self._options())
        except sa.exc.ArgumentError:
            raise ValueError(f"url must be like sqlite:///service.db, not {self}") from None
        except ImportError as error:
            raise ImportError(f'{error}: for PostgreSQL, install the extra "postgres"') from None
        self._file = SqliteFile(self._engine) if self.is_sqlite else None
        if not self.is_sqlite:
            sa.event.listen(self._engine, "connect", _limit_waits)
        self._process = os.getpid()
        self._closed = False

    def __str__(self) -> str:
        shown = self.url.render_as_string(hide_password=True)
        return re.sub(r"(?i)([?&]\w*(password|conninfo|dsn)=)[^&]*", r"\1***", shown)

    @property
    def is_missing_file(self) -> bool:
        return self._file is not None and not os.path.exists(self._file.path or "")

    @property
    def is_in_memory(self) -> bool:
        return self._file is not None and self._file.path is None

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(writes=True)

    def rows(self, query: Any, parameters: Any = None) -> list[Any]:
        with self.reading() as connection:
            return list(connection.execute(query, parameters))

    def change(self, statement: Any, parameters: Any = None) -> int:
        """Return the number of rows that were changed."""
        with self.writing() as connection:
            return connection.execute(statement, parameters).rowcount

    def insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        """Insert rows of plain values.

        This uses raw SQL, since SQLAlchemy's overhead would take as long as SQLite's work.
        """
        placeholder = ":{}" if self.is_sqlite else "%({})s"
        statement = _insertion(table.name, tuple(rows[0]), placeholder)
        with self.writing() as connection:
            connection.exec_driver_sql(statement, rows)

    def give_way(self) -> None:
        """Pause between the steps of a long job, so that waiting writers get their turn."""
        if self._file is not None:
            self._file.give_way()

    def close(self) -> None:
        self._closed = True
        if self._file is not None:
            self._file.close()
        else:
            # A forked child must not close its parent's connections.
            self._engine.dispose(close=self._process == os.getpid())

    def _options(self) -> dict[str, Any]:
        if self.is_sqlite:
            return SqliteFile.ENGINE_OPTIONS
        if self.url.get_backend_name() != "postgresql":
            raise ValueError(f"a service needs SQLite or PostgreSQL, not {self.url.drivername}")
        limits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 1000 * _SECONDS}
        return {
            "connect_args": {name: limits[name] for name in limits if name not in self.url.query},
            "pool_pre_ping": True,
            "pool_timeout": 1,
            "max_overflow": 35,  # a connection for each thread of a web server
            # A stricter level would fail one of two rewards for a decision, instead of waiting.
            "isolation_level": "READ COMMITTED",
        }

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction.

        A violated constraint raises IntegrityError. Any other failure of the database raises
        ConnectionError.
        """
        if self._closed:
            raise ValueError("the service is closed")
        if self._process != os.getpid() and not self.is_sqlite:
            self._engine.dispose(close=False)  # After a fork, the connections are the parent's.
            self._process = os.getpid()
        try:
            with self._file.turn(writes) if self._file else self._engine.begin() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise ConnectionError(f"cannot use the database {self}: {cause}") from error


@cache
def _insertion(table: str, columns: tuple[str, ...], placeholder: str) -> str:
    values = ", ".join(map(placeholder.format, columns))
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})"


def _limit_waits(connection: Any, _: Any) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SET lock_timeout = '{_SECONDS}s'")
    connection.commit()
