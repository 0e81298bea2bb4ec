"""What a worker's copy of the policy learns from the decisions that are still waiting.

Let F(a) be the share of rewards that have come by the age a, and p a decision's chance of a reward.
A decision that has its reward counts in full. One that has none counts as the default reward, at

    weight = F (1 - p) / (1 - p F)

A decision then adds p F of a reward and (1 - p) F of none, on average, so the rate is unbiased. p
comes from the worker's previous copy, and the copies converge to the rate.

A sum may still grow. And without a default, nothing stands for the rewards that are to come. In
both cases a decision counts only from the age at which nearly all rewards have come, and in full.

The learner's own policy never sees these rows. It learns each decision when its wait is over.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.serving import lessons
from ulmc.serving.database import Database
from ulmc.serving.lessons import Lesson
from ulmc.serving.schema import IS_ANSWERED, IS_REWARDED, IS_SILENT, WAITING, decisions
from ulmc.serving.settings import ServiceSettings
from ulmc.support import notices
from ulmc.support.checks import Floats

# The sample has at most so many decisions with a reward, and so many without.
_MOST_ANSWERED = 1000
_MOST_SILENT = 3000
_MOST_DELAYS = 1000  # of the rewards whose wait is over, the newest
_NEARLY_ALL = 0.95
_HIGHEST_CHANCE = 0.99  # At p = 1, no silence would count.

# Whether there may be anything to teach. It reads two indexes' first entries.
IS_POSSIBLE = sa.and_(
    sa.select(decisions.c.time).where(decisions.c.batch == WAITING).exists(),
    sa.select(decisions.c.time).where(IS_REWARDED).exists(),
)


def teach_waiting(
    database: Database, settings: ServiceSettings, policy: Policy, previous: Policy | None
) -> None:
    """Teach a worker's new copy of the policy. `previous` is the one that it replaces."""
    now = time.time()
    rows, silent_scale, sampled_share = _sample(database)
    default = settings.default_reward
    # A reward that equals the default tells no more than silence does.
    is_paid = np.array([row.reward not in (None, default) for row in rows], bool)
    paid = [row for row, has_reward in zip(rows, is_paid, strict=True) if has_reward]
    is_summed = settings.rewards == "sum"
    # Only a finished decision shows when the last part of a sum comes.
    timed = [*_finished(database, settings, now), *([] if is_summed else paid)]
    if not (rows and timed):
        return
    ages = now - np.array([row.time for row in rows])
    arrived = share_arrived(
        ages,
        delays=np.array([row.reward_time - row.time for row in timed]),
        watched=np.array([now - row.time for row in timed]),
    )
    scales = np.array([silent_scale if row.reward is None else 1.0 for row in rows])
    found = _lessons(database, policy, rows)
    if default is None or is_summed:
        weights = 1.0 * (arrived >= _NEARLY_ALL)
    else:
        overall = len(paid) / (scales @ arrived)
        excess = np.mean([row.reward for row in paid or timed]) - default
        silent = [None if has else lesson for lesson, has in zip(found, is_paid, strict=True)]
        chances = (_means(previous, silent) - default) / (excess or np.nan)
        chances = np.where(np.isnan(chances), overall, chances).clip(0, _HIGHEST_CHANCE)
        weights = np.where(is_paid, 1.0, arrived * (1 - chances) / (1 - chances * arrived))
    weighted = [
        lesson._replace(reward=reward, weight=weight)
        for lesson, weight in zip(found, (scales * weights).tolist(), strict=True)
        if lesson
        and weight
        and (reward := default if lesson.reward is None else lesson.reward) is not None
    ]
    engine = engine_of(policy)
    with notices.muted():
        lessons.learn_valid(engine, weighted, "rewards")
    engine.waiting_elsewhere = float(scales @ (1 - weights)) / sampled_share


def share_arrived(ages: Floats, delays: Floats, watched: Floats) -> Floats:
    """Estimate F at these ages from rewards' delays, each seen only because it was under `watched`.

    That is right truncation, for which the hazard is estimated backwards in time:

        F(a) = exp(-sum over the delays d > a of 1 / n(d))

    where n(d) counts the rewards with delay <= d <= watched. F is 1 at the longest delay so far. If
    longer ones are to come it is too large, but by the same factor for every arm.
    """
    watched = np.sort(np.maximum(watched, delays))
    delays = np.sort(delays)
    at_risk = np.arange(1, len(delays) + 1) - np.searchsorted(watched, delays)
    later = np.append(np.cumsum(1 / at_risk[::-1])[::-1], 0)
    return np.asarray(np.exp(-later[np.searchsorted(delays, ages, side="right")]))


def _sample(database: Database) -> tuple[list[Any], float, float]:
    """Return a random sample of the waiting decisions, oldest first, in bounded time.

    Rewards are rare, so those that have one are sampled at a higher rate. Also return how many
    decisions a silent one stands for beside them, and that higher rate.
    """
    answered, rate = _lowest_draws(database, IS_ANSWERED, _MOST_ANSWERED, 1.0)
    silent, silent_rate = _lowest_draws(database, IS_SILENT, _MOST_SILENT, rate)
    return sorted([*answered, *silent], key=lambda row: row.time), rate / silent_rate, rate


def _lowest_draws(
    database: Database, condition: Any, most: int, highest_rate: float
) -> tuple[list[Any], float]:
    """Return the decisions whose uniform `draw` is under some rate, and that rate."""
    query = lessons.select(decisions.c.reward_time, decisions.c.draw)
    under = query.where(condition, decisions.c.draw < highest_rate).order_by(decisions.c.draw)
    rows = database.rows(under.limit(most + 1))
    return (rows[:most], rows[most].draw) if len(rows) > most else (rows, highest_rate)


def _finished(database: Database, settings: ServiceSettings, now: float) -> list[Any]:
    """Return the newest decisions that had a reward, and whose wait is over."""
    columns = sa.select(decisions.c.time, decisions.c.reward_time, decisions.c.reward)
    over = columns.where(IS_REWARDED, decisions.c.time <= now - settings.wait)
    rows = database.rows(over.order_by(decisions.c.time.desc()).limit(_MOST_DELAYS))
    return [row for row in rows if row.reward != settings.default_reward]


def _lessons(database: Database, policy: Policy, rows: Sequence[Any]) -> list[Lesson | None]:
    decoder = lessons.Decoder(database, policy)
    found: list[Lesson | None] = [None] * len(rows)
    for index, row in enumerate(rows):
        with suppress(*lessons.UNREADABLE):
            found[index] = decoder.lesson(row)
    return found


def _means(policy: Policy | None, found: Sequence[Lesson | None]) -> Floats:
    """Return the mean reward that a policy expects of each lesson, or NaN if it cannot tell."""
    if policy is None or not engine_of(policy).has_learned:
        return np.full(len(found), np.nan)
    return np.array([lesson and lessons.predicted(policy, lesson) for lesson in found], float)
