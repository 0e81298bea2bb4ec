"""The tables. Users' databases hold them, so a change needs a new version and a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

VERSION = 1

# A decision's `batch` is one of these, and then the version of the policy that learned it.
WAITING, CLOSED = 0, -1

metadata = MetaData()

settings = Table(
    "ulmc_settings",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # 1: there is one row
    Column("schema_version", Integer, nullable=False),
    Column("wait", Double, nullable=False),
    Column("default_reward", Double),
)

# "published" is what workers load. "checkpoint" has the stored rows too, and may be older.
policies = Table(
    "ulmc_policies",
    metadata,
    Column("name", String(16), primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# Arms and rows are JSON, which keeps their types and any character.
decisions = Table(
    "ulmc_decisions",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("time", Double, nullable=False),
    Column("arm", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("slot", Integer, nullable=False),
    Column("context", Text, nullable=False),
    Column("candidate", Text),
    Column("reward", Double),
    Column("late_rewards", Integer, nullable=False, server_default="0"),
    Column("batch", BigInteger, nullable=False, server_default=str(WAITING)),
    Column("outcome", String(16)),
    Index("ulmc_decisions_by_batch", "batch", "time"),
)
