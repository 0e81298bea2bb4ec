import os
import uuid

import pytest
import sqlalchemy as sa

SERVER = os.environ.get("ULMC_TEST_POSTGRES")


@pytest.fixture
def administer():
    if not SERVER:
        pytest.skip("ULMC_TEST_POSTGRES names no server")
    engine = sa.create_engine(SERVER, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection.exec_driver_sql
    engine.dispose()


@pytest.fixture
def postgres(administer):
    name = f"test_{uuid.uuid4().hex}"
    administer(f"CREATE DATABASE {name}")
    yield sa.make_url(SERVER).set(database=name).render_as_string(hide_password=False)
    administer(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return f"sqlite:///{tmp_path}/service.db"
