"""What a `Service` is opened with: checking it, and storing it in a new database."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import sqlalchemy as sa

from ulmc.policies.base import ThompsonBase, engine_of
from ulmc.policies.loading import Policy
from ulmc.serving import policy_files, schema
from ulmc.serving.follower import Published
from ulmc.serving.items import FILE_NAME
from ulmc.serving.learner import loadable_file, served_copy, spending_of
from ulmc.serving.settings import ServiceSettings
from ulmc.support.types import Source

ItemSource: TypeAlias = Source | Sequence[Mapping[Any, object]]


def require_servable(policy: object) -> None:
    if not isinstance(policy, ThompsonBase):
        raise TypeError(f"policy must be a Thompson sampling policy, not {type(policy).__name__}")
    spec = engine_of(policy).spec
    if spec.vector_rewards:
        raise ValueError(f"a {spec.family} policy observes vectors, which a service does not store")


def warn_of_other_items(source: ItemSource, published: Published) -> None:
    from ulmc.serving import item_tables  # loads pandas

    lines = item_tables.to_lines(item_tables.read_source(source, published.policy))
    if published.items is None or published.items.digest != item_tables.digest_of(lines):
        stored = "no items" if published.items is None else "other items"
        logging.getLogger("ulmc").warning(
            f"warning: the database has {stored}, and does not take those given: use configure, "
            "or `ulmc configure --items`"
        )


def starter(
    policy: Policy, given: dict[str, Any], items: ItemSource | None
) -> Callable[[sa.Connection], None]:
    """Check the arguments, and return a function that stores them in an empty database."""
    require_servable(policy)
    # This raises for a bad setting. The control and the holdout are checked only for a new
    # database, since an existing one may have other arms, or a control already.
    replace(ServiceSettings.first(policy, given), control=None, holdout=0).checked(policy)

    def start(connection: sa.Connection) -> None:
        settings = ServiceSettings.first(policy, given).checked(policy).to_row()
        connection.execute(
            schema.settings.insert(), settings | {"id": 1, "schema_version": schema.VERSION}
        )
        first = served_copy(policy)
        if items is not None:
            from ulmc.serving.item_features import Reading  # loads pandas
            from ulmc.serving.item_tables import read_source

            reading = Reading(read_source(items, first), first)
            reading.add_features(first)
            policy_files.insert(connection, FILE_NAME, reading.data, {"item_count": reading.count})
        for name in ("published", "checkpoint"):
            policy_files.insert(connection, name, loadable_file(first, name), spending_of(policy))

    return start
