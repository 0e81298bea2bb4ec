"""Teaching a policy the decisions that a service has stored, in the way that its learner does."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.serving import lessons
from ulmc.serving.database import WHOLE_TABLE, Database
from ulmc.serving.records import in_period
from ulmc.serving.schema import CLOCK_SLACK, WAITING, decisions
from ulmc.serving.settings import ServiceSettings

# The key, in a policy's notes, of the ids of the first and last decisions that it was taught here.
FITTED_SPAN = "served"

# A batch's rows count as simultaneous. More batches follow faster drift, and take longer.
_TARGET_BATCHES = 200
_SMALLEST_BATCH = 50
_LARGEST_BATCH = 5000


def replay(
    database: Database,
    settings: ServiceSettings,
    policy: Policy,
    period: tuple[Any, Any],
    now: float,
    narrow: Callable[[Any], Any],
) -> dict[str, int]:
    """Teach the decisions whose wait is over. Return how many had each outcome.

    `narrow` is given each context, and returns what the policy is to see of it.
    """
    is_over = sa.or_(decisions.c.batch != WAITING, decisions.c.time <= now - settings.wait)
    conditions = [is_over, decisions.c.time <= now + CLOCK_SLACK, *in_period(*period)]
    counts: dict[str, int] = {}
    engine_of(policy).open_to_strangers(trusts_present_keys=True)
    first, _ = engine_of(policy).notes.get(FITTED_SPAN, (None, None))
    for rows in _batches(database, settings, conditions):
        for outcome in lessons.teach(database, policy, rows, narrow).values():
            counts[outcome] = counts.get(outcome, 0) + 1
        first = first or rows[0].id
        engine_of(policy).notes[FITTED_SPAN] = [first, rows[-1].id]
    return counts


def was_fitted(policy: Policy) -> sa.ColumnElement[bool]:
    """Return the condition for the decisions that `replay` has taught a policy."""
    first, last = (
        sa.select(decisions.c.time).filter_by(id=key).scalar_subquery()
        for key in engine_of(policy).notes.get(FITTED_SPAN, ("", ""))
    )
    # If the first decision was pruned, the span starts at time 0. If the last was, so were all the
    # others, and the comparison with NULL matches nothing.
    return decisions.c.time.between(sa.func.coalesce(first, 0.0), last)


def _batches(
    database: Database, settings: ServiceSettings, conditions: list[Any]
) -> Iterator[Sequence[Any]]:
    """Yield the decisions in order of time. An open one without a reward gets the default."""
    ((total,),) = database.rows(
        sa.select(sa.func.count()).select_from(decisions).where(*conditions), patience=WHOLE_TABLE
    )
    size = min(max(total // _TARGET_BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH)
    default = sa.case((decisions.c.batch == WAITING, settings.default_reward))
    reward = sa.func.coalesce(decisions.c.reward, sa.cast(default, sa.Double)).label("reward")
    query = lessons.select(reward).where(*conditions).order_by(decisions.c.time, decisions.c.id)
    rows = database.rows(query.limit(size))
    while rows:
        yield rows
        last = rows[-1]
        is_later = sa.or_(decisions.c.time > last.time, decisions.c.id > last.id)
        rows = database.rows(query.where(decisions.c.time >= last.time, is_later).limit(size))
