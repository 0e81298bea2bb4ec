"""The files of policies, and that of the catalogue, in the database.

A long file is written in parts, each in a separate transaction, so that workers never wait long
for SQLite's lock. The parts belong to no policy until one short transaction points to them.
"""

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.serving.database import Database
from ulmc.serving.schema import parts, policies

PART_BYTES = 2**20
FILE_VERSION = sa.func.coalesce(policies.c.file_version, policies.c.version).label("held")


class File(NamedTuple):
    version: int  # that of the policy which the file holds
    stamp: str
    data: bytes


def heading(name: str, *more: Any) -> Any:
    """Return the query for a file's version, its stamp and any `more` columns."""
    return sa.select(policies.c.version, policies.c.stamp, *more).where(policies.c.name == name)


def size() -> sa.ColumnElement[float]:
    """Return a column with about a file's length."""
    return sa.func.length(policies.c.data) + sa.cast(policies.c.parts, sa.Double) * PART_BYTES


def read(database: Database, name: str) -> File:
    """Return the file "published", "checkpoint" or "items", with its parts joined."""
    incomplete_stamp = None
    while True:
        found = database.rows(heading(name, FILE_VERSION, policies.c.parts, policies.c.data))
        if not found:
            raise ValueError(f"{database} has no {name} file")
        ((_, stamp, version, count, first),) = found
        if stamp == incomplete_stamp:
            raise ValueError(f"the {name} file in {database} lacks some of its parts")
        its_parts = sa.select(parts.c.data).where(parts.c.stamp == stamp)
        rest = [
            row.data
            for number in range(count)
            for row in database.rows(its_parts.where(parts.c.number == number))
        ]
        if len(rest) == count:
            return File(version, stamp, b"".join([first, *rest]))
        incomplete_stamp = stamp  # A newer file has probably replaced it, so try again.


def _split(data: bytes, version: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return a file's row of `policies`, without its name, and its rows of `parts`."""
    stamp = os.urandom(16).hex()
    view = memoryview(data)
    first, *rest = (view[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES))
    common = {"stamp": stamp, "version": version}
    policy_row = common | {"data": first, "parts": len(rest), "time": time.time()}
    return policy_row, [
        common | {"number": number, "data": part} for number, part in enumerate(rest)
    ]


def insert(connection: sa.Connection, name: str, data: bytes, more: dict[str, Any]) -> None:
    """Write a new database's file at once. `more` has further columns of `policies`."""
    policy_row, rest = _split(data, 0)
    connection.execute(policies.insert(), policy_row | {"name": name} | more)
    for part in rest:
        connection.execute(parts.insert(), part)


def stage(database: Database, data: bytes, version: int) -> dict[str, Any]:
    """Write a file's parts, and return the row of `policies` that will point to them."""
    policy_row, rest = _split(data, version)
    for part in rest:
        database.change(parts.insert(), part)
        database.give_way()
    return policy_row


def drop_unused(database: Database, version: int, stamps: Sequence[str]) -> None:
    """Delete the parts of replaced files, and of those that lost the race for this version.

    The files with these `stamps` are deleted whatever their versions, if they are unused.
    """
    is_due = sa.or_(parts.c.version <= version, parts.c.stamp.in_(stamps))
    is_unused = is_due, parts.c.stamp.not_in(sa.select(policies.c.stamp))
    for stamp, number in database.rows(sa.select(parts.c.stamp, parts.c.number).where(*is_unused)):
        database.change(parts.delete().filter_by(stamp=stamp, number=number))
        database.give_way()
