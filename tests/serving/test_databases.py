"""Locks, isolation, passwords, and the databases of earlier releases."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

import ulmc
from support.processes import python
from support.serving import end_the_wait, execute, observations
from ulmc.serving import migration, sqlite

HERE = Path(__file__).parent


def policy():
    return ulmc.ThompsonSampling(2, ulmc.Logistic())


def seconds_to_fail(call):
    start = time.monotonic()
    with pytest.raises(ConnectionError, match="lock"):
        call()
    return time.monotonic() - start


def copy_sample(name, url):
    """Copy a release's own database: as it is for SQLite, and row by row for PostgreSQL."""
    if url.startswith("sqlite"):
        shutil.copy(HERE / f"{name}.db", sa.make_url(url).database)
        return
    source = sa.create_engine(f"sqlite:///file:{HERE}/{name}.db?immutable=1&uri=true")
    target, tables = sa.create_engine(url), sa.MetaData()
    tables.reflect(source)
    for column in (column for table in tables.sorted_tables for column in table.columns):
        column.type = column.type.as_generic()
        if isinstance(column.type, sa.Boolean):  # SQLite spells false as 0.
            column.server_default = sa.DefaultClause(sa.false())
    with source.connect() as old, target.begin() as new:
        tables.create_all(new)
        for table in tables.sorted_tables:
            for row in old.execute(table.select()).mappings():
                new.execute(table.insert(), row)
    source.dispose()
    target.dispose()


def check_schema_1(url):
    with ulmc.Service(url) as service:
        assert service.log()[["reward", "city"]].values.tolist() == [[1, "Oslo"], [0, "Lima"]]
        assert (service.learn(), observations(service, {"city": "Oslo"})) == (1, pytest.approx(2))
        assert service.reward(service.decide(id="x" * 200).id, 1)
        assert not service.status()["problems"]


def check_schema_2(url):
    with ulmc.Service(url) as service:
        log = service.log()
        assert log.id.tolist() == ["ann", "page/0", "page/1"]
        assert (log.reward[0], log["values"][0]) == (5, {"coat": 2})
        assert (service.settings["control"], service.decide(id="ann").arm) == ("hat", "coat")
        assert service.status()["limits"]["dollars"]["mean"] == log.usage[0]["dollars"] == 3
        assert (service.learn(), observations(service)) == (2, pytest.approx(3))


def check_schema_2_shared(url):
    with ulmc.Service(url) as service:
        service.configure(items=[{"id": "Jaws", "genre": "thriller"}])
        assert (service.decide(id="ann").arm, service.decide().arm) == (1, "Jaws")
        log = service.log()
        assert log["candidate.id"][[0, 3]].tolist() == ["Heat", "Jaws"]
        assert [log.eligible[0], log.eligible[3]] == [[log.candidate_key[0]], ["Jaws"]]
        end_the_wait(url)
        assert (service.learn(), service.counts()["learned"]) == (3, 4)


CHECKS = {
    "schema_1": check_schema_1,
    "schema_2": check_schema_2,
    "schema_2_shared": check_schema_2_shared,
}


def test_schema_1_migrates_and_its_long_files_are_cut_up(url, monkeypatch):
    copy_sample("schema_1", url)
    monkeypatch.setattr(migration, "_LONGEST_VALUE", 1000)
    check_schema_1(url)


@pytest.mark.parametrize("name", CHECKS)
def test_a_migration_that_is_killed_changes_nothing_and_several_may_race(url, name):
    dies = """
        import os, sys, sqlalchemy as sa, ulmc

        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def die_after_the_last_step(connection, cursor, statement, *_):
            if "SET schema_version" in statement:
                os._exit(9)

        ulmc.Service(sys.argv[1])
    """

    def contents():
        tables = "settings", "policies", "decisions"
        return [execute(url, f"SELECT * FROM ulmc_{table}") for table in tables]

    copy_sample(name, url)
    before = contents()
    with python(dies, url) as child:
        assert child.wait() == 9
    assert contents() == before
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ulmc.Service(url).close(), range(4)))
    assert execute(url, "SELECT schema_version FROM ulmc_settings") == [(3,)]
    drawless = "batch = 0 AND coalesce(draw, 2) NOT BETWEEN 0 AND 1"
    assert execute(url, f"SELECT id FROM ulmc_decisions WHERE {drawless}") == []
    CHECKS[name](url)


def test_a_learner_that_outlives_a_restore_forgets_what_was_undone(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    trained, rng = policy(), np.random.default_rng(0)  # Its rows make checkpoints rare.
    trained.update_many(np.arange(9000) % 2, rng.random(9000) < 0.5, rng.normal(size=(9000, 5)))

    def learn(service, count):
        for _ in range(count):
            service.decide(np.ones(5))
        assert service.learn() == count

    with ExitStack() as stack:
        first, second = (stack.enter_context(ulmc.Service(url, trained, wait=0)) for _ in "ab")
        live = stack.enter_context(closing(sqlite3.connect(tmp_path / "s.db")))
        backup = stack.enter_context(closing(sqlite3.connect(":memory:")))
        learn(first, 5)
        live.backup(backup)
        learn(first, 30)
        backup.backup(live)
        learn(second, 7)
        learn(second, 7)
        learn(first, 1)
        assert observations(first, np.ones(5)) == pytest.approx(9020)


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
    monkeypatch.setattr("ulmc.serving.postgres._SETTINGS", "SET LOCAL lock_timeout = '1s'; ")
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
