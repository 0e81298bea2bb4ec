"""Creating a service's tables, and bringing those of an earlier release up to date.

Each is one transaction, so a kill leaves the database as it was. A second process that tries at
the same time waits, and then finds the work done.
"""

import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from ulmc.serving import schema
from ulmc.serving.database import WHOLE_TABLE, Database
from ulmc.serving.schema import WAITING, decisions, parts, policies, settings

_ATTEMPTS = 5
_LOCK_KEY = int.from_bytes(b"ulmc")
# PostgreSQL cannot send a value of half a gigabyte, so a longer file of schema 1 is cut up.
_LONGEST_VALUE = 2**26


def has_service(database: Database) -> bool:
    if database.is_missing_file:  # connecting would make it
        return False
    with database.reading() as connection:
        return _version(connection) is not None


def open_database(url: Any) -> Database:
    """Open the database of an existing service, and migrate it if necessary."""
    database = Database(url)
    try:
        prepare(database, None)
    except BaseException:
        database.close()
        raise
    return database


def prepare(database: Database, start: Callable[[sa.Connection], None] | None) -> bool:
    """Bring the tables up to date, and return whether the database held a service already.

    If it did not, create the tables, and call `start` to fill them. Without `start` that is an
    error.
    """
    if start is None and not has_service(database):
        raise ValueError(
            f"{database} has no policy yet: start it with `ulmc serve` or Service(url, policy)"
        )
    with database.reading() as connection:
        version = _version(connection)
    if version is not None and version > schema.VERSION:
        raise ValueError(
            f"the schema of {database}, version {version}, is newer than this ulmc's, "
            f"{schema.VERSION}: upgrade ulmc"
        )
    if version == schema.VERSION:
        return True
    for attempt in range(1, _ATTEMPTS):
        try:
            return _create_or_migrate(database, start)
        except ConnectionError:  # Another process's migration may outlast one wait for the lock.
            time.sleep(0.05 * attempt)
    return _create_or_migrate(database, start)


def _create_or_migrate(database: Database, start: Callable[[sa.Connection], None] | None) -> bool:
    """Create or migrate the tables under a lock. Return whether there was a service already."""
    with database.writing(patience=WHOLE_TABLE) as connection:
        if database.is_sqlite:
            # The driver does not begin a transaction for CREATE TABLE or ALTER TABLE.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_KEY)))
        version = _version(connection)
        if version is None and start is not None:
            schema.metadata.create_all(connection)
            start(connection)
        elif version is not None and version < schema.VERSION:
            _add_columns(connection)
            if version == 1:
                _from_1(connection)
            _draw_for_waiting(connection)
            for index in decisions.indexes:
                index.create(connection, checkfirst=True)
            connection.execute(settings.update().values(schema_version=schema.VERSION))
    database.sync()
    return version is not None


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(settings.name):
        return None
    version: int | None = connection.scalar(sa.select(settings.c.schema_version))
    return version


def _add_columns(connection: sa.Connection) -> None:
    """Add the columns that the tables lack."""
    for table in (settings, policies, decisions):
        present = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                definition = sa.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")


def _draw_for_waiting(connection: sa.Connection) -> None:
    # SQLite's random number is an integer of 64 bits, and PostgreSQL's is from 0 to 1.
    random = sa.func.random(type_=sa.Double)
    draw = random / 2.0**64 + 0.5 if connection.dialect.name == "sqlite" else random
    connection.execute(decisions.update().filter_by(batch=WAITING).values(draw=draw))


def _from_1(connection: sa.Connection) -> None:
    """Make the other changes that schema 1 needs."""
    if connection.dialect.name == "postgresql":  # SQLite ignores a text column's length.
        connection.exec_driver_sql(f"ALTER TABLE {decisions.name} ALTER COLUMN id TYPE TEXT")
    parts.create(connection)
    _cut_up_files(connection)

    # Schema 1 did not keep a reward's time, and left the default to be filled in by each reader.
    has_reward = decisions.c.reward.is_not(None)
    connection.execute(decisions.update().where(has_reward).values(reward_time=decisions.c.time))
    default = connection.scalar(sa.select(settings.c.default_reward))
    unrewarded = decisions.update().where(~has_reward, decisions.c.batch != WAITING)
    connection.execute(unrewarded.values(reward=default))
    latest: Any = sa.select(sa.func.max(decisions.c.time)).where(decisions.c.batch > WAITING)
    connection.execute(settings.update().values(learned_until=latest.scalar_subquery()))


def _cut_up_files(connection: sa.Connection) -> None:
    """Move the end of each long file into `parts`. A file's name serves as its stamp."""
    sizes = sa.select(policies.c.name, sa.func.length(policies.c.data))
    for name, size in connection.execute(sizes).all():
        is_this_file = policies.c.name == name
        starts = range(_LONGEST_VALUE, size, _LONGEST_VALUE)
        for number, start in enumerate(starts):
            data = sa.func.substr(policies.c.data, start + 1, _LONGEST_VALUE)
            part = sa.select(policies.c.name, sa.literal(number), policies.c.version, data)
            connection.execute(parts.insert().from_select(parts.c.keys(), part.where(is_this_file)))
        first = sa.func.substr(policies.c.data, 1, _LONGEST_VALUE)
        connection.execute(
            policies.update().where(is_this_file).values(data=first, parts=len(starts), stamp=name)
        )
