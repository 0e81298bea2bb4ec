"""Disks that are full or lose power, and PostgreSQL as hosts really run it."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

import ulmc
from support.serving import Server, eventually, execute
from ulmc.serving.status import try_writing

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")


def policy():
    return ulmc.ThompsonSampling(["æ", "b"], ulmc.Logistic())


def use(url, clients=1):
    """Decide, reward, learn and fit."""
    with ulmc.Service(url, policy()) as service, ThreadPoolExecutor(clients) as pool:

        def visit(index):
            return service.reward(service.decide({"city": "Tromsø"}, id=f"é{index}").id, index % 2)

        assert all(pool.map(visit, range(160)))
        service.configure(wait=0)
        assert service.learn() == 160
        assert set(service.log().id) == {f"é{index}" for index in range(160)}
    assert ulmc.fit(url).summary({"city": "Tromsø"})["observations"].sum() == pytest.approx(160)


def test_an_answer_waits_for_a_sync_which_concurrent_ones_share(tmp_path, monkeypatch):
    url, synced = f"sqlite:///{tmp_path}/s.db", [set()]

    def slow_sync(descriptor):
        assert os.path.samestat(os.fstat(descriptor), os.stat(f"{tmp_path}/s.db-wal"))
        stored = {key for (key,) in execute(url, "SELECT id FROM ulmc_decisions")}
        time.sleep(0.05)
        synced.append(stored)

    def is_synced_when_answered(_):
        return service.decide().id in synced[-1]

    with ulmc.Service(url, policy()) as service, ThreadPoolExecutor(16) as pool:
        service.decide()
        monkeypatch.setattr(os, "fsync", slow_sync)
        assert all(pool.map(is_synced_when_answered, range(64)))
        assert len(synced) < 32
        service.configure(durable=False)
        assert not is_synced_when_answered(0)


@pytest.mark.parametrize(("durable", "setting"), [(True, "on"), (False, "off")])
def test_postgres_syncs_as_the_service_says(postgres, administer, durable, setting):
    other = "off" if durable else "on"
    administer(f"ALTER DATABASE {sa.make_url(postgres).database} SET synchronous_commit = {other}")
    with ulmc.Service(postgres, policy(), durable=durable) as service:
        assert service._database.rows(sa.text("SHOW synchronous_commit")) == [(setting,)]


def test_a_full_disk_is_a_problem(tmp_path):
    with ulmc.Service(f"sqlite:///{tmp_path}/s.db", policy()) as service:
        service._database.rows(sa.text("PRAGMA max_page_count = 40"))
        with pytest.raises(ConnectionError, match="full"):
            [service.decide() for _ in range(5000)]
        assert "full" in service.status()["problems"][0]
        service._database.rows(sa.text("PRAGMA max_page_count = 4000"))
        try_writing(service._database)
        assert service.counts()["waiting"] == len(service.log())


def test_a_read_only_database_is_not_healthy(postgres, administer):
    name = sa.make_url(postgres).database
    with Server(postgres, "--arms", "a", "--every", 600) as server:
        assert server.call("/health")[0] == 200
        for is_read_only, status in (("on", 503), ("off", 200)):
            administer(f"ALTER DATABASE {name} SET default_transaction_read_only = {is_read_only}")
            sessions = f"FROM pg_stat_activity WHERE datname = '{name}'"
            administer(f"SELECT pg_terminate_backend(pid, 5000) {sessions}")
            assert server.call("/health")[0] == server.call("/decide", {})[0] == status
            assert ("read-only" in str(server.call("/status")[1]["problems"])) == (status == 503)


def test_rounded_floats_lose_no_row(postgres, administer):
    administer(f"ALTER DATABASE {sa.make_url(postgres).database} SET extra_float_digits = -3")
    use(postgres)


def test_a_database_in_sql_ascii_works(postgres, administer):
    name = sa.make_url(postgres).database
    administer(f"DROP DATABASE {name}")
    administer(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    use(postgres)


def test_many_clients_keep_their_sessions(postgres):
    sessions = sa.text("SELECT pg_backend_pid(), pg_sleep(0.005)")
    with ulmc.Service(postgres, policy()) as service, ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda _: service._database.rows(sessions)[0][0], range(400))
        assert len(set(found)) <= 16


@pytest.mark.skipif(PGBOUNCER is None, reason="PgBouncer is not installed")
def test_pgbouncer_in_transaction_mode_works(postgres):
    url = sa.make_url(postgres)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        server = f"host={url.query.get('host', url.host)} port={url.port or 5432}"
        Path(folder, "ini").write_text(
            f"[databases]\n* = {server} user={url.username}\n[pgbouncer]\nauth_type = any\n"
            f"unix_socket_dir = {folder}\nlisten_port = 5432\npool_mode = transaction\n"
            "default_pool_size = 2\n"
        )
        # It refuses to run as root, and has to reach the server's socket.
        as_user = ["--user", "postgres"] if os.getuid() == 0 else []
        with subprocess.Popen([PGBOUNCER, "--quiet", *as_user, f"{folder}/ini"]) as bouncer:
            try:
                eventually(Path(folder, ".s.PGSQL.5432").exists)
                pooled = f"postgresql+psycopg://{url.username}@/{url.database}?host={folder}"
                use(pooled, clients=8)
                assert execute(pooled, "SHOW lock_timeout") == [("0",)]
            finally:
                bouncer.terminate()


@contextmanager
def relay(path, flowing):
    """Yield a port of loopback that relays to a Unix socket, but only while `flowing` is set."""

    def pump(client):
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as server:
            server.connect(path)
            while True:
                source = select.select([client, server], [], [])[0][0]
                flowing.wait()
                (server if source is client else client).sendall(source.recv(2**16) or stop())

    def stop():
        raise OSError

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=pump, args=[listener.accept()[0]], daemon=True).start()

    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_a_server_that_stops_answering_holds_nothing_up(postgres):
    url, flowing = sa.make_url(postgres), threading.Event()
    if "host" not in url.query:
        pytest.skip("the server has no Unix socket")
    flowing.set()
    with relay(f"{url.query['host']}/.s.PGSQL.5432", flowing) as port:
        relayed = f"postgresql://{url.username}@127.0.0.1:{port}/{url.database}"
        with Server(relayed, "--arms", "a", "--every", 0.1) as server:
            assert server.call("/decide", {})[0] == 200
            flowing.clear()
            start = time.monotonic()
            assert server.call("/decide", {})[0] == 503
            assert time.monotonic() - start < 9
        assert time.monotonic() - start < 25
        assert server.process.returncode == 0
        flowing.set()
