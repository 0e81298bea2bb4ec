"""Connections to PostgreSQL that give up on a silent server, and keep no state in a session.

A pooler such as PgBouncer gives each transaction another session. So nothing is prepared, and each
transaction makes its own settings.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import psycopg
import sqlalchemy as sa

_SECONDS = 5  # the longest that a call waits for a word from the server

# A lock's wait ends before the silence does. Some hosts round floats, and times must be exact.
_SETTINGS = f"SET LOCAL lock_timeout = '{_SECONDS - 1}s'; SET LOCAL extra_float_digits = 3; "
_NO_SYNC = "SET LOCAL synchronous_commit = off"
# A server's stronger setting, such as waiting for a replica, stays.
_SYNC = (
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)


class _NoAnswer(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    """The driver limits only the wait to connect. This limits every other wait."""

    patience: float = _SECONDS

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._until_silence(gen), *arguments, **options)
        except _NoAnswer:
            self.close()
            raise

    def _until_silence(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Pass on the driver's steps. While the socket is not ready, it sends 0 now and then."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() > heard + self.patience:
                    raise _NoAnswer(f"it has not answered for {self.patience} seconds")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


class PostgresServer:
    ENGINE_OPTIONS: ClassVar[dict[str, object]] = {
        "pool_timeout": 1,
        "pool_size": 40,  # a connection for each thread of a web server, opened when it is needed
        "max_overflow": 0,
        "pool_use_lifo": True,
        # A stricter level would fail one of two rewards for a decision, instead of waiting.
        "isolation_level": "READ COMMITTED",
    }

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        sa.event.listen(engine, "do_connect", _connect)

    @contextmanager
    def turn(self, is_durable: bool, patience: float | None) -> Iterator[sa.Connection]:
        """Yield a connection, in a transaction."""
        with ExitStack() as stack:
            connection = stack.enter_context(self._engine.connect())
            settings = _SETTINGS + (_SYNC if is_durable else _NO_SYNC)
            try:
                connection.exec_driver_sql(settings)
            except sa.exc.DBAPIError as error:
                if isinstance(error.orig, _NoAnswer) or not error.connection_invalidated:
                    raise
                connection.rollback()  # The connection was closed while idle. This gets a new one.
                connection.exec_driver_sql(settings)
            if patience is not None:
                driver: Any = connection.connection.driver_connection
                driver.patience = patience
                stack.callback(delattr, driver, "patience")
            yield connection
            connection.commit()


def _connect(_dialect: Any, _record: Any, arguments: Any, given: dict[str, Any]) -> _Connection:
    limits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 1000 * _SECONDS}
    # Without a client encoding, a database in SQL_ASCII would return text as bytes.
    fixed = {"client_encoding": "utf8", "prepare_threshold": None}
    options: dict[str, Any] = limits | given | fixed
    return _Connection.connect(*arguments, **options)
