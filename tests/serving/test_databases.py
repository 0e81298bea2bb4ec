"""Locks, isolation, passwords, and the databases of earlier releases."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import ulmc
from support.processes import python
from support.serving import execute, observations
from ulmc.serving import database, migration, sqlite

HERE = Path(__file__).parent


def policy():
    return ulmc.ThompsonSampling(2, ulmc.Logistic())


def seconds_to_fail(call):
    start = time.monotonic()
    with pytest.raises(ConnectionError, match="lock"):
        call()
    return time.monotonic() - start


@pytest.fixture
def schema_1(url):
    """The sample, as it is for SQLite, and row by row for PostgreSQL."""
    if url.startswith("sqlite"):
        shutil.copy(HERE / "schema_1.db", sa.make_url(url).database)
        return url
    source = sa.create_engine(f"sqlite:///file:{HERE}/schema_1.db?immutable=1&uri=true")
    target, tables = sa.create_engine(url), sa.MetaData()
    tables.reflect(source)
    for column in (column for table in tables.sorted_tables for column in table.columns):
        column.type = column.type.as_generic()
    with source.connect() as old, target.begin() as new:
        tables.create_all(new)
        for table in tables.sorted_tables:
            new.execute(table.insert(), old.execute(table.select()).mappings().all())
    source.dispose()
    target.dispose()
    return url


def check_the_sample(url):
    with ulmc.Service(url) as service:
        assert service.log()[["reward", "city"]].values.tolist() == [[1, "Oslo"], [0, "Lima"]]
        assert (service.learn(), observations(service, {"city": "Oslo"})) == (1, pytest.approx(2))
        assert service.reward(service.decide(id="x" * 200).id, 1)
        assert not service.status()["problems"]


def test_schema_1_migrates_and_its_long_files_are_cut_up(schema_1, monkeypatch):
    monkeypatch.setattr(migration, "_LONGEST_VALUE", 1000)
    check_the_sample(schema_1)


def test_a_migration_that_is_killed_changes_nothing_and_several_may_race(schema_1):
    dies = """
        import os, sys, ulmc
        from ulmc.serving import migration
        migration._cut_up_files = lambda _: os._exit(9)
        ulmc.Service(sys.argv[1])
    """
    with python(dies, schema_1) as child:
        assert child.wait() == 9
    assert len(execute(schema_1, "SELECT * FROM ulmc_settings")[0]) == 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ulmc.Service(schema_1).close(), range(4)))
    check_the_sample(schema_1)


def test_schema_2_goes_on(tmp_path):
    shutil.copy(HERE / "schema_2.db", tmp_path / "old.db")
    with ulmc.Service(f"sqlite:///{tmp_path}/old.db") as service:
        log = service.log()
        assert log.id.tolist() == ["ann", "page/0", "page/1"]
        assert (log.reward[0], log["values"][0]) == (5, {"coat": 2})
        assert (service.settings["control"], service.decide(id="ann").arm) == ("hat", "coat")
        assert service.status()["limits"]["dollars"]["mean"] == log.usage[0]["dollars"] == 3
        assert (service.learn(), observations(service)) == (2, pytest.approx(3))


def test_threads_at_a_locked_file_all_fail_within_one_wait(tmp_path):
    def decide(service):
        sqlite.patience.set(1)
        return seconds_to_fail(service.decide)

    path = tmp_path / "s.db"
    with ulmc.Service(f"sqlite:///{path}", policy()) as service, ExitStack() as stack:
        service.decide()
        other = stack.enter_context(closing(sqlite3.connect(path)))
        other.execute("BEGIN IMMEDIATE")
        pool = stack.enter_context(ThreadPoolExecutor(5))
        assert max(pool.map(decide, [service] * 5)) < 3  # in turn they would take 5
        other.rollback()
        service.decide()


def test_a_locked_table_fails_in_time(postgres, monkeypatch):
    monkeypatch.setattr(database, "_SECONDS", 1)
    engine = sa.create_engine(postgres)
    with ulmc.Service(postgres, policy()) as service, engine.begin() as other:
        service.decide()
        other.exec_driver_sql("LOCK TABLE ulmc_decisions")
        assert seconds_to_fail(service.decide) < 30
    engine.dispose()


def test_rewards_add_up_where_the_default_isolation_is_serializable(postgres, administer):
    name = sa.make_url(postgres).database
    administer(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    summed = ulmc.Service(postgres, ulmc.ThompsonSampling(1, ulmc.Linear()), rewards="sum")
    with summed as service, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(service.reward, [service.decide().id] * 200, [1] * 200))
        assert service.log().reward.tolist() == [200]


@pytest.mark.parametrize("form", ["user:secret@/db?host={}", "user@/db?password=secret&host={}"])
def test_a_database_is_named_without_its_password(form, tmp_path):
    with pytest.raises(ConnectionError, match=r"\*\*\*") as error:
        ulmc.Service("postgresql://" + form.format(tmp_path), policy())
    assert "secret" not in str(error.value)
    with pytest.raises(ValueError, match="sqlite:///"):
        ulmc.Service("service.db", policy())
