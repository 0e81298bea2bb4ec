"""A worker's view of the database: its settings and its published policy, a second old at most."""

import logging
import threading
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.policies.loading import unpack
from ulmc.serving import policy_files, schema
from ulmc.serving.database import Database
from ulmc.serving.schema import policies
from ulmc.serving.settings import ServiceSettings

_POLL_SECONDS = 1.0
_NEWS = (
    sa.select(schema.settings, policies.c.version, policies.c.stamp, policies.c.parts)
    .select_from(schema.settings)
    .join(policies, policies.c.name == "published")
)


class Published(NamedTuple):
    file: policy_files.File
    policy: Any


class Follower:
    """It goes by a file's stamp, not by its version, so it also follows a restored backup."""

    settings: ServiceSettings

    def __init__(self, database: Database, like: Any) -> None:
        self._database = database
        self.like = like  # a policy that lends the functions of its model
        self.published = Published(policy_files.File(-1, "", b""), like)
        self._next_poll = 0.0
        self._loader: threading.Thread | None = None
        self.refresh()

    def poll(self) -> None:
        """Look for news if it is time. A large policy is loaded aside, while the old one serves."""
        if time.monotonic() < self._next_poll:
            return
        news = self._look()
        if news is None or (self._loader is not None and self._loader.is_alive()):
            return
        if news.parts == 0:
            self._load()
        else:
            self._loader = threading.Thread(target=self._load_aside, name="ulmc loader")
            self._loader.start()

    def refresh(self) -> None:
        """Catch up now."""
        self._wait_for_loader()
        if self._look() is not None:
            self._load()

    def poll_soon(self) -> None:
        self._next_poll = 0.0

    def close(self) -> None:
        self._wait_for_loader()

    def _wait_for_loader(self) -> None:
        if (loader := self._loader) is not None and loader.is_alive():
            loader.join()

    def _look(self) -> Any:
        """Take over the settings. Return the published policy's heading, if that is a new one."""
        self._next_poll = time.monotonic() + _POLL_SECONDS  # first, so other threads do not wait
        (news,) = self._database.rows(_NEWS)
        self.settings = ServiceSettings.from_row(news)
        return None if (news.version, news.stamp) == self.published.file[:2] else news

    def _load(self) -> None:
        file = policy_files.read(self._database, "published")
        policy = unpack(file.data, self.like)
        policy.reseed()
        if self.published.file.version >= 0:
            policy._go_on_from(self.published.policy)
        self.published = Published(file, policy)

    def _load_aside(self) -> None:
        try:
            self._load()
        except (ConnectionError, ValueError) as error:  # the next poll tries again
            logging.getLogger("ulmc").warning(f"warning: kept the old policy, as {error}")
