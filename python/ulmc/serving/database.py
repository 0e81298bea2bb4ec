"""Database connections that time out with a clear error, reconnect, and survive a fork."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from ulmc.serving.sqlite import SqliteFile

if TYPE_CHECKING:
    from ulmc.serving.postgres import PostgresServer

WHOLE_TABLE = 3600.0  # the patience for a statement that reads or rewrites a whole table


class Database:
    def __init__(self, url: Any) -> None:
        try:
            self.url = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            # SQLAlchemy's message may quote a password.
            raise ValueError("url must be like sqlite:///service.db") from None
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.is_durable = True  # whether an answer waits for the disk
        self._file: SqliteFile | None = None
        self._server: PostgresServer | None = None
        try:
            if self.is_sqlite:
                self._file = SqliteFile(self._made_engine(SqliteFile.ENGINE_OPTIONS))
            elif self.url.get_backend_name() in ("postgres", "postgresql"):
                from ulmc.serving import postgres  # loads its driver

                self.url = self.url.set(drivername="postgresql+psycopg")
                options = postgres.PostgresServer.ENGINE_OPTIONS
                self._server = postgres.PostgresServer(self._made_engine(options))
            else:
                raise ValueError(f"a service needs SQLite or PostgreSQL, not {self.url.drivername}")
        except sa.exc.ArgumentError:
            raise ValueError(f"url must be like sqlite:///service.db, not {self}") from None
        except ImportError as error:
            raise ImportError(f'{error}: for PostgreSQL, install the extra "postgres"') from None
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

    def reading(self, patience: float | None = None) -> AbstractContextManager[sa.Connection]:
        """`patience` is the seconds that a server may be silent, if a statement is a long one."""
        return self._transaction(False, patience)

    def writing(self, patience: float | None = None) -> AbstractContextManager[sa.Connection]:
        return self._transaction(True, patience)

    def rows(self, query: Any, parameters: Any = None, patience: float | None = None) -> list[Any]:
        with self.reading(patience) as connection:
            return connection.execute(query, parameters).all()  # type: ignore[return-value]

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

    @property
    def needs_sync(self) -> bool:
        """PostgreSQL syncs within a commit, and groups concurrent commits itself."""
        return self.is_durable and self._file is not None and not self.is_in_memory

    def sync(self) -> None:
        """Wait until the disk has all that was committed, if the database is to be durable."""
        if self._file is not None and self.needs_sync:
            try:
                self._file.sync()
            except OSError as error:
                raise ConnectionError(f"cannot use the database {self}: {error}") from error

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

    def _made_engine(self, options: dict[str, Any]) -> sa.Engine:
        self._engine = sa.create_engine(self.url, hide_parameters=True, **options)
        return self._engine

    @contextmanager
    def _transaction(self, writes: bool, patience: float | None) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction.

        A violated constraint raises IntegrityError, and a value that cannot be stored ValueError.
        Any other failure of the database raises ConnectionError.
        """
        if self._closed:
            raise ValueError("the service is closed")
        if self._process != os.getpid() and not self.is_sqlite:
            self._engine.dispose(close=False)  # After a fork, the connections are the parent's.
            self._process = os.getpid()
        if self._server is not None:
            turn = self._server.turn(self.is_durable, patience)
        else:
            assert self._file is not None
            turn = self._file.turn(writes)
        try:
            with turn as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            if isinstance(error, sa.exc.DataError):  # such as a letter that its encoding lacks
                raise ValueError(f"the database cannot store that: {cause}") from error
            raise ConnectionError(f"cannot use the database {self}: {cause}") from error


@cache
def _insertion(table: str, columns: tuple[str, ...], placeholder: str) -> str:
    values = ", ".join(map(placeholder.format, columns))
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})"
