"""A worker's copy of the settings, the published policy and the catalogue, kept up to date."""

import logging
import threading
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.catalogue import Catalogue
from ulmc.policies.loading import Policy, unpack
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving import lessons, policy_files, provisional, schema
from ulmc.serving.database import Database
from ulmc.serving.items import FILE_NAME, StoredItems
from ulmc.serving.schema import policies
from ulmc.serving.settings import ServiceSettings
from ulmc.serving.uploads import stored_stamp
from ulmc.support import notices

_POLL_SECONDS = 1.0
# After it has learned the waiting decisions, a worker goes by them for this many times as long.
# An edit, which comes with a checkpoint, cuts that short.
_REST = 4
_files = policies.alias()
_PARTS = sa.select(sa.func.sum(_files.c.parts)).where(_files.c.name.in_(["published", FILE_NAME]))
_CHECKPOINT = sa.select(_files.c.stamp).where(_files.c.name == "checkpoint")
_STATUS_QUERY = (
    sa.select(schema.settings, policies.c.version, policies.c.stamp, policies.c.time)
    .add_columns(_PARTS.label("parts"), provisional.IS_POSSIBLE.label("has_waiting"))
    .add_columns(_CHECKPOINT.label("checkpoint"))
    .select_from(schema.settings)
    .join(policies, policies.c.name == "published")
)


class Edition(NamedTuple):
    """What a worker's copy was made from. After a backup is restored, only the versions repeat."""

    version: int
    stamp: str
    time: float | None
    checkpoint: str  # its stamp
    waiting_at: float | None  # the learner's last run, if waiting decisions have anything to teach

    @classmethod
    def of(cls, status: Any) -> "Edition":
        waiting_at = status.learner_time if status.has_waiting else None
        return cls(status.version, status.stamp, status.time, status.checkpoint, waiting_at)


class Published(NamedTuple):
    """All that a decision goes by. It is replaced whole, so that its parts suit each other."""

    edition: Edition
    file: policy_files.File
    policy: Policy
    items: StoredItems | None = None
    catalogue: Catalogue | None = None  # the items, encoded for the policy


class Follower:
    """Checks the database as it is used, at most once a second, and loads a policy that is new.

    After each run of a learner it also learns the waiting decisions anew, as provisional.py says.
    A new catalogue always comes with a new policy.
    """

    settings: ServiceSettings

    def __init__(self, database: Database, like: Policy | None) -> None:
        self._database = database
        # A file cannot store a `ParametricModel`'s functions, so they come from this policy.
        self.like = like
        self._loader: threading.Thread | None = None
        self._rests_until = 0.0
        self.published = self._newest(self._read_status(), None)

    def poll(self) -> None:
        """Check for changes if that is due. The old policy serves until a new one has loaded."""
        if time.monotonic() < self._next_poll:
            return
        status = self._read_status()
        edition = Edition.of(status)
        is_loading = self._loader is not None and self._loader.is_alive()
        loaded = self.published.edition
        is_resting = (
            time.monotonic() < self._rests_until and edition.checkpoint == loaded.checkpoint
        )
        if is_loading or is_resting or edition == loaded:
            return
        # Small files have no further parts, and alone they load too quickly to need a thread.
        if status.parts == 0 and edition.waiting_at is None:
            self._load_or_warn(status)
        else:
            self._loader = threading.Thread(
                target=self._load_or_warn, args=[status], name="ulmc loader"
            )
            self._loader.start()

    def refresh(self) -> None:
        """Catch up now."""
        self.wait_for_loader()
        status = self._read_status()
        if Edition.of(status) != self.published.edition:
            self._load(status)

    def follow_own_learner(self) -> None:
        """Have the next decision go by what was just learned, unless the policy is a large one."""
        if len(self.published.file.data) <= policy_files.PART_BYTES:
            self.refresh()
        self._next_poll = self._rests_until = 0.0

    def wait_for_loader(self) -> None:
        if (loader := self._loader) is not None and loader.is_alive():
            loader.join()

    def settled_policy(self) -> Policy:
        """Return a new copy of the loaded version, which knows nothing of waiting decisions."""
        return self._settled(self.published.file, self.published.edition.version)

    def _read_status(self) -> Any:
        """Update the settings, and return them with the published policy's heading."""
        # This is set first, so that other threads skip their own check meanwhile.
        self._next_poll = time.monotonic() + _POLL_SECONDS
        (status,) = self._database.rows(_STATUS_QUERY)
        self.settings = ServiceSettings.from_row(status)
        self._database.is_durable = self.settings.durable
        return status

    def _load(self, status: Any) -> None:
        older = self.published
        newest = self._newest(status, older)
        engine_of(newest.policy).take_over(engine_of(self.published.policy))
        # Another thread may have loaded a later version meanwhile.
        if self.published is older or self.published.edition.version < newest.edition.version:
            self.published = newest

    def _newest(self, status: Any, older: Published | None) -> Published:
        """Load the policy and the catalogue. The `older` files are kept if they are current."""
        items = older and older.items
        file = older.file if older and older.file.stamp == status.stamp else None
        while True:
            file = file or policy_files.read(self._database, "published")
            stamp = stored_stamp(self._database)
            if stamp == (items and items.stamp):
                break
            # The policy is read again afterwards, as it may be older than this catalogue.
            items = None if stamp is None else self._read_items()
            file = None
        edition = Edition.of(status)
        policy = self._settled(file, edition.version)
        if edition.waiting_at is not None:
            start = time.monotonic()
            provisional.teach_waiting(self._database, self.settings, policy, older and older.policy)
            end = time.monotonic()
            self._rests_until = end + _REST * (end - start)
        if items is None or not isinstance(policy, SharedThompsonSampling):
            return Published(edition, file, policy)
        with notices.muted():  # Whoever stored the catalogue has had its notices.
            return Published(edition, file, policy, items, policy.catalogue(items.rows))

    def _settled(self, file: policy_files.File, version: int) -> Policy:
        policy = unpack(file.data, self.like)
        policy.reseed()
        if file.version < version:
            lessons.teach_again(self._database, policy, file.version + 1, version)
        return policy

    def _read_items(self) -> StoredItems:
        _, stamp, data = policy_files.read(self._database, FILE_NAME)
        return StoredItems(stamp, data)

    def _load_or_warn(self, status: Any) -> None:
        try:
            self._load(status)
        except (ConnectionError, ValueError) as error:  # The next poll tries again.
            logging.getLogger("ulmc").warning(f"warning: kept the old policy, as {error}")
