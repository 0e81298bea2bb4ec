"""Reaching behind a service, and moving its decisions into the past."""

import sqlalchemy as sa


def execute(url, statement):
    engine = sa.create_engine(url)
    try:
        with engine.begin() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None
    finally:
        engine.dispose()


def end_the_wait(url):
    execute(url, "UPDATE ulmc_decisions SET time = time - 1000 WHERE batch = 0")


def observations(service, context=None):
    return service.policy.summary(context)["observations"].sum()
