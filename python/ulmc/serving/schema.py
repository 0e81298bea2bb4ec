"""The tables. Users' databases hold them, so a change needs a new version and a migration."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, String, Text

VERSION = 3

Condition = sa.ColumnElement[bool]

# A decision's `batch` is first WAITING, then CLOSED, and at last the version of the policy that
# learned it, which is positive. So `batch <= WAITING` selects the decisions still to be learned.
WAITING = 0
CLOSED = -1

# Hosts' clocks may differ by so many seconds. A time further ahead shows that one has jumped.
CLOCK_SLACK = 60.0

metadata = sa.MetaData()

# Times are Unix seconds. Arms and rows are JSON, which keeps their types and any character.
settings = sa.Table(
    "ulmc_settings",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # 1: there is one row
    Column("schema_version", Integer, nullable=False),
    Column("wait", Double, nullable=False),
    Column("default_reward", Double),
    Column("rewards", String(8), nullable=False, server_default="last"),
    Column("floor", Double),
    Column("control", Text),
    Column("holdout", Double, nullable=False, server_default="0"),
    Column("keep", Double),
    Column("durable", Boolean, nullable=False, server_default=sa.true()),
    Column("learner_time", Double),  # when a learner last ran, even if it found nothing
    Column("learner_gap", Double),  # the seconds between its last two runs
    Column("learned_until", Double),  # the time of the latest decision that was learned
)

# "published" is what workers load. "checkpoint" has the stored rows too, and may be older.
# "items" is the catalogue, if there is one, as items.py describes.
policies = sa.Table(
    "ulmc_policies",
    metadata,
    Column("name", String(16), primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),  # the start of the policy's file
    Column("parts", Integer, nullable=False, server_default="0"),  # how many more it has
    Column("stamp", String(32), nullable=False, server_default=""),  # new for each file
    Column("time", Double),
    # The version that the published file holds, if it is older. Workers learn the rest themselves.
    Column("file_version", BigInteger),
    Column("spending", Text),  # by limit, as `status` shows it
    Column("item_count", Integer),  # of the catalogue
)

parts = sa.Table(
    "ulmc_policy_parts",
    metadata,
    Column("stamp", String(32), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

decisions = sa.Table(
    "ulmc_decisions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("arm", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("slot", Integer, nullable=False),
    Column("context", Text, nullable=False),  # empty if it is that of its slate's top slot
    Column("candidate", Text),
    Column("reward", Double),  # once the decision is closed, the default if none came
    Column("late_rewards", Integer, nullable=False, server_default="0"),
    Column("batch", BigInteger, nullable=False, server_default=str(WAITING)),
    Column("outcome", String(16)),  # learned, skipped, arm_removed or refused; NULL until then
    Column("reward_time", Double),  # when a reward last came in time
    Column("slate", Text),  # the id that the slots of one slate share
    Column("holdout", Boolean, nullable=False, server_default=sa.false()),
    Column("offer", Text),  # what it was chosen from, as choosing.py describes
    Column("usage", Text),  # by limit, as far as it was reported
    # Whether `arm` is the id of a stored item, and not a label or a position.
    Column("by_id", Boolean, nullable=False, server_default=sa.false()),
    Column("late_reward", Double),  # the last, or the sum, of those that came after the wait
    Column("late_time", Double),  # when one last did
    Column("draw", Double),  # uniform from 0 to 1, for sampling the waiting decisions
    sa.Index("ulmc_decisions_by_batch", "batch", "time"),
    sa.Index("ulmc_decisions_by_time", "time"),
)


def _partial_index(name: str, condition: Condition, *columns: str) -> Condition:
    indexed = (decisions.c[column] for column in columns)
    sa.Index(f"ulmc_decisions_{name}", *indexed, sqlite_where=condition, postgresql_where=condition)
    return condition


# A query can use a partial index only if it has the index's condition, so queries share these.
IS_REWARDED = _partial_index("rewarded", decisions.c.reward_time.is_not(None), "time")
IS_REFUSED = _partial_index(
    "refused", decisions.c.outcome == sa.literal_column("'refused'"), "time"
)
# A decision is answered, or silent, only while it waits. Without `batch` in these two indexes,
# SQLite would rather sort all that wait.
_WAITS = decisions.c.batch == sa.literal_column(str(WAITING))
IS_ANSWERED = _partial_index("answered", _WAITS & decisions.c.reward.is_not(None), "batch", "draw")
IS_SILENT = _partial_index("silent", _WAITS & decisions.c.reward.is_(None), "batch", "draw")
