"""What a worker's copy of the policy learns from the decisions that are still waiting.

Let F(a) be the share of rewards that have come by the age a, and p a decision's chance of a reward.
A decision that has its reward counts in full. One that has none counts as the default reward, at

    weight = F (1 - p) / (1 - p F)

A decision then adds p F of a reward and (1 - p) F of none, on average, so the rate is unbiased.
For clicks, p is the mean by the worker's previous copy, and the copies converge to the rate. Any
other model's mean mixes a chance with an amount, so p is then the arm's rewards over its sum of F.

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
from ulmc.serving.schema import CLOCK_SLACK, IS_ANSWERED, IS_REWARDED, IS_SILENT, WAITING, decisions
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
    rows, answered_rate, silent_rate = _sample(database, now)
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
    scales = np.array([answered_rate / silent_rate if row.reward is None else 1.0 for row in rows])
    found = _lessons(database, policy, rows)
    if default is None or is_summed:
        weights = 1.0 * (arrived >= _NEARLY_ALL)
    else:
        chances = _rates_by_arm(rows, is_paid, scales * arrived)
        if previous is not None and default == 0 and _predicts_clicks(previous):
            for index in np.flatnonzero(~is_paid):
                lesson = found[index]
                chances[index] = (lesson and lessons.predicted(previous, lesson)) or chances[index]
        chances = chances.clip(0, _HIGHEST_CHANCE)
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
    engine.waiting_elsewhere = float(scales @ (1 - weights)) / answered_rate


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


def _sample(database: Database, now: float) -> tuple[list[Any], float, float]:
    """Return a random sample of the waiting decisions, oldest first, in bounded time.

    Also return the rates at which the answered and the silent ones were sampled. Rewards are rare,
    so the first is the higher.
    """
    answered, answered_rate = _lowest_draws(database, IS_ANSWERED, _MOST_ANSWERED, 1.0)
    silent, silent_rate = _lowest_draws(database, IS_SILENT, _MOST_SILENT, answered_rate)
    # A decision from a clock that was ahead would make a half-life forget all the others.
    rows = [row for row in (*answered, *silent) if row.time <= now + CLOCK_SLACK]
    return sorted(rows, key=lambda row: row.time), answered_rate, silent_rate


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


def _rates_by_arm(rows: Sequence[Any], is_paid: Any, exposures: Floats) -> Floats:
    """Return the rate of each row's arm. One reward at the overall rate stands in for a prior."""
    numbers: dict[str, int] = {}
    arms = [numbers.setdefault(row.candidate or row.arm, len(numbers)) for row in rows]
    prior_exposure = exposures.sum() / max(is_paid.sum(), 1)
    rates = (np.bincount(arms, is_paid) + 1) / (np.bincount(arms, exposures) + prior_exposure)
    return np.asarray(rates[arms])


def _predicts_clicks(policy: Policy) -> bool:
    engine = engine_of(policy)
    return engine.has_learned and engine.spec.rewards == (0, 1) and not engine.spec.holds_code
