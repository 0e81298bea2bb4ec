"""How a service is doing. Every query is bounded or follows an index, so a long log is no slower.

"Lately" is the newest decisions whose wait is over, and "before" is those before them. They are
counted in decisions and not in hours, so they mean the same at any rate of traffic.
"""

import datetime
import json
import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from ulmc.serving import schema
from ulmc.serving.database import Database
from ulmc.serving.items import FILE_NAME
from ulmc.serving.schema import CLOCK_SLACK, IS_REFUSED, IS_REWARDED, WAITING, decisions, policies

_LATELY = 2000  # decisions, at most
_BEFORE = 20_000  # decisions, at most
_PATIENCE = 15.0  # seconds; counting tens of millions of waiting decisions takes a few
_MOST_SHARES = 50  # arms whose share of the decisions is shown
# The reward feed counts as dead if, at its earlier rate, its silence is less likely than this.
_CHANCE_OF_SILENCE = 1e-6
# If there has never been a reward, the feed counts as dead after this many decisions.
_FIRST_SILENCE = 5000
# A decision is overdue once its wait has been over for this many of the learner's intervals.
_MISSED_RUNS = 3
_LEAST_GRACE = 60.0  # seconds before a decision is overdue, however often the learner runs
# Late rewards are a problem from this many, if they are this share of an arm's. The wait that is
# advised covers `_COVERED` of them.
_FEWEST_LATE = 10
_LATE_SHARE = 0.1
_COVERED = 0.98

_time = decisions.c.time


def status_of(database: Database) -> dict[str, Any]:
    with database.reading(patience=_PATIENCE) as connection:
        settings = connection.execute(schema.settings.select()).one()
        now = time.time()
        ended = now - settings.wait  # the wait of every earlier decision is over
        grace = max(_LEAST_GRACE, _MISSED_RUNS * (settings.learner_gap or 0))
        counts = sa.select(sa.func.count(), sa.func.count().filter(_time < ended - grace))
        waiting, overdue = connection.execute(counts.where(decisions.c.batch <= WAITING)).one()
        last_decision = connection.scalar(sa.select(sa.func.max(_time)))
        last_rewarded = connection.scalar(sa.select(sa.func.max(_time)).where(IS_REWARDED))
        heading = sa.select(policies.c.time, policies.c.spending).filter_by(name="published")
        published_at, spending = connection.execute(heading).one()
        limits = _limits(connection, json.loads(spending or "{}"))
        newest = _newest(connection, _LATELY + _BEFORE, _time <= ended)
        # A short log is split in half, so that there is something to compare with.
        lately = newest[: min(_LATELY, (len(newest) + 1) // 2)]
        status = {
            "last_decision": _iso_time(last_decision),
            "last_reward": _iso_time(_last_reward(connection)),
            "last_learning": _iso_time(settings.learner_time),
            "policy_age": None if published_at is None else max(0.0, now - published_at),
            "items": connection.scalar(sa.select(policies.c.item_count).filter_by(name=FILE_NAME)),
            "waiting": waiting,
            "overdue": overdue,
            "refused": _count(connection, IS_REFUSED),
            "lately": _period(lately, settings.default_reward),
            "before": _period(newest[len(lately) :], settings.default_reward),
            "limits": limits,
        }
        problems = [
            *_dead_feed(connection, last_rewarded, ended),
            *_stopped_learner(status),
            *_jumped_clock(now, last_decision, settings.learner_time),
            *_late_rewards(newest, settings.wait),
            *_refusals(lately),
            *_broken_limits(limits),
        ]
    try:
        try_writing(database)
    except ConnectionError as error:
        problems.insert(0, f"No decision can be stored: {error}.")
    return {"problems": problems} | status


def try_writing(database: Database) -> None:
    """Raise ConnectionError if no decision could be stored. It stores one that nobody sees."""
    key = os.urandom(16).hex()
    row = {"id": key, "time": time.time(), "arm": "", "probability": 0, "slot": 0, "draw": 0}
    with database.writing() as connection:
        # The context is longer than a page, so it needs room that a full disk lacks.
        connection.execute(decisions.insert(), row | {"context": " " * 10_000})
        connection.execute(decisions.delete().filter_by(id=key))


def _count(connection: sa.Connection, *conditions: Any) -> int:
    query = sa.select(sa.func.count()).select_from(decisions).where(*conditions)
    return int(connection.scalar(query) or 0)


def _newest(connection: sa.Connection, count: int, condition: Any) -> Sequence[Any]:
    names = ("time", "arm", "reward", "reward_time", "late_time", "batch", "outcome")
    query = (
        sa.select(*(decisions.c[name] for name in names))
        .where(condition)
        .order_by(_time.desc())
        .limit(count)
    )
    return connection.execute(query).all()


def _last_reward(connection: sa.Connection) -> float | None:
    times = (row.reward_time for row in _newest(connection, _LATELY, IS_REWARDED))
    return max(times, default=None)


def _period(rows: Sequence[Any], default_reward: float | None) -> dict[str, Any] | None:
    """Return a summary of some decisions, given newest first, or None if there are none."""
    if not rows:
        return None
    # Only a waiting decision takes the present default. A closed one got its default on closing.
    given = (default_reward if r.reward is None and r.batch == WAITING else r.reward for r in rows)
    rewards = [reward for reward in given if reward is not None]
    arms = Counter(row.arm for row in rows).most_common(_MOST_SHARES)
    return {
        "since": _iso_time(rows[-1].time),
        "decisions": len(rows),
        "reward_rate": sum(rewards) / len(rewards) if rewards else None,
        "shares": {str(json.loads(arm)): count / len(rows) for arm, count in arms},
    }


def _limits(connection: sa.Connection, accounts: dict[str, Any]) -> dict[str, Any]:
    """Add each limit's price to its account. Workers' prices differ, so take the newest."""
    offer = connection.scalar(sa.select(decisions.c.offer).order_by(_time.desc()).limit(1))
    prices = json.loads(offer or "{}").get("prices", {})
    return {name: account | {"price": prices.get(name, 0.0)} for name, account in accounts.items()}


def _broken_limits(limits: dict[str, Any]) -> Iterator[str]:
    for name, account in limits.items():
        if account["problem"]:
            yield f"The limit on {name!r}, {account['limit']:g}, {account['problem']}."


def _dead_feed(connection: sa.Connection, last: float | None, ended: float) -> Iterator[str]:
    """Yield a problem if rewards have stopped coming for longer than chance explains.

    `last` is the time of the last rewarded decision. If m of the n decisions up to it had rewards,
    then k more have none with a chance of about (n / (n + k))^m. That allows for the error in the
    rate m / n.
    """
    if last is None:
        silent = _count(connection, _time <= ended)
        if silent >= _FIRST_SILENCE:
            yield f"None of {silent:,} decisions has had a reward in time: check the reward feed."
        return
    silent = _count(connection, _time > last, _time <= ended)
    earlier = _newest(connection, _BEFORE, _time <= last) if silent else []
    rewarded = sum(row.reward_time is not None for row in earlier)
    if silent and (len(earlier) / (len(earlier) + silent)) ** rewarded < _CHANCE_OF_SILENCE:
        yield (
            f"The reward feed looks dead: none of the {silent:,} decisions since {_iso_time(last)} "
            f"has had a reward in time, where {rewarded / len(earlier):.2%} had one before. "
            "Once it is mended, undo what was learned: publish a fit until that time."
        )


def _late_rewards(rows: Sequence[Any], wait: float) -> Iterator[str]:
    """Yield a problem for the arm that has lost the largest share of its rewards to the wait."""
    late = Counter(row.arm for row in rows if row.late_time is not None)
    rewarded = Counter(row.arm for row in rows if row.late_time or row.reward_time)
    # Among many items, no single one may have enough rewards. None stands for all of them.
    shares = {arm: late[arm] / rewarded[arm] for arm in late if late[arm] >= _FEWEST_LATE}
    if not shares and late.total() >= _FEWEST_LATE:
        shares[None] = late.total() / rewarded.total()
    arm = max(shares, key=shares.__getitem__, default=None)
    if shares.get(arm, 0) < _LATE_SHARE:
        return
    whose = "the rewards" if arm is None else f"the rewards of {json.loads(arm)!r:.60}"
    delays = sorted(row.late_time - row.time for row in rows if row.late_time is not None)
    enough = max(delays[int(_COVERED * len(delays))], wait)
    yield (
        f"{shares[arm]:.0%} of {whose} came after the wait, and do not count. A wait of "
        f"{_duration(enough)} would have taken in nearly all: configure it."
    )


def _duration(seconds: float) -> str:
    """Return a duration as `--wait` takes it, rounded up."""
    units = {"d": 86400, "h": 3600, "m": 60}
    unit = next((unit for unit in units if seconds >= 2 * units[unit]), "s")
    return f"{math.floor(seconds / units.get(unit, 1)) + 1}{unit}"


def _stopped_learner(status: dict[str, Any]) -> Iterator[str]:
    if status["overdue"]:
        last = status["last_learning"]
        cause = f"The learner has stopped, and last ran at {last}" if last else "No learner has run"
        yield (
            f"{cause}: {status['overdue']:,} decisions are overdue. Run `ulmc serve` or "
            "`ulmc learn`, and read its errors."
        )


def _jumped_clock(now: float, *times: float | None) -> Iterator[str]:
    latest = max((moment for moment in times if moment is not None), default=now)
    if latest > now + CLOCK_SLACK:
        yield (
            f"A clock has jumped: the database holds the time {_iso_time(latest)}, but here it is "
            f"{_iso_time(now)}. Check the hosts' clocks. Learning goes on from the present, but a "
            "half-life may have forgotten too much: if so, publish a fit to the log."
        )


def _refusals(lately: Sequence[Any]) -> Iterator[str]:
    if refused := sum(row.outcome == "refused" for row in lately):
        yield (
            f"The policy refused {refused:,} of the latest {len(lately):,} decisions: the "
            "learner's notices say why."
        )


def _iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")
