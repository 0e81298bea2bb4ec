"""Teaching a policy stored decisions, of which it may refuse some."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from ulmc.features.plain import from_plain
from ulmc.policies.base import engine_of
from ulmc.policies.choices import Choices
from ulmc.policies.engine import Engine
from ulmc.policies.loading import Policy
from ulmc.policies.thompson import ThompsonSampling
from ulmc.posterior.cores import Part
from ulmc.serving import schema
from ulmc.serving.database import Database
from ulmc.serving.schema import decisions
from ulmc.support import notices
from ulmc.support.errors import BadInput

TAUGHT = ("learned", "skipped")  # the outcomes of the decisions that a replay teaches again
UNREADABLE = (ValueError, TypeError, LookupError)  # what decoding a damaged row raises

_MOST_COUNTED = 100_000  # waiting decisions; more would hardly change the policy's choices
_NEEDED = ["id", "time", "arm", "candidate", "context", "slate", "slot", "reward", "usage", "batch"]


class Lesson(NamedTuple):
    """A stored decision, decoded for `update_many`."""

    id: str
    played: Any  # the arm, or a shared policy's candidate
    reward: float | None
    context: Any
    time: float
    usage: dict[str, float]
    slot: int
    weight: float = 1.0


def select(*more: Any) -> Any:
    """Return the query for a lesson's columns, with `more` columns beside or in place of them."""
    replaced = {column.name for column in more}
    return sa.select(*(decisions.c[name] for name in _NEEDED if name not in replaced), *more)


class Decoder:
    """Turns stored decisions into lessons for one policy."""

    def __init__(self, database: Database, policy: Policy) -> None:
        engine = engine_of(policy)
        self._arms = set(policy.arms) if isinstance(policy, ThompsonSampling) else None
        # A policy that was published since a decision may lack a limit, or take no slots.
        self._limit_names = engine.limits.names
        self._takes_slots = engine.takes_slots
        self._parse = cache(lambda text: from_plain(json.loads(text)))

        @cache
        def context_of_slate(slate: str) -> str:
            top = sa.select(decisions.c.context).filter_by(id=f"{slate}/0")
            return str(database.rows(top)[0].context)

        self._context_of_slate = context_of_slate

    def lesson(self, row: Any) -> Lesson | None:
        """Return None if the decision's arm has been removed."""
        played = self._parse(row.candidate if self._arms is None else row.arm)
        if self._arms is not None and played not in self._arms:
            return None
        context = self._parse(row.context or self._context_of_slate(row.slate))
        used = json.loads(row.usage) if row.usage else {}
        usage = {name: used[name] for name in self._limit_names if name in used}
        slot = row.slot if self._takes_slots else 0
        return Lesson(row.id, played, row.reward, context, row.time, usage, slot)


def teach(
    database: Database,
    policy: Policy,
    rows: Sequence[Any],
    narrow: Callable[[Any], Any] = lambda context: context,
) -> dict[str, str]:
    """Teach the policy some stored decisions, and return each one's outcome by its id.

    `narrow` takes a context, and returns the part that the policy is to see.
    """
    engine = engine_of(policy)
    decoder = Decoder(database, policy)
    outcomes = {}
    rewarded: list[Lesson] = []
    unrewarded: list[Lesson] = []
    for row in rows:
        try:
            lesson = decoder.lesson(row)
            if row.reward is None or lesson is None:
                outcomes[row.id] = "skipped" if row.reward is None else "arm_removed"
            if lesson is not None and (row.reward is not None or engine.limits.names):
                lesson = lesson._replace(context=narrow(lesson.context))
                (unrewarded if row.reward is None else rewarded).append(lesson)
        except UNREADABLE:
            outcomes[row.id] = "refused"
    # The workers made these decisions, so this copy of the policy has not counted them.
    engine.count_decisions(len(rows))
    outcomes |= learn_valid(engine, rewarded, "both")
    # A decision without a reward still teaches its usage. Its outcome stays "skipped".
    outcomes = learn_valid(engine, unrewarded, "usage") | outcomes
    # A replay does not see the others, and must come to the same count.
    engine.count_decisions(-sum(outcome not in TAUGHT for outcome in outcomes.values()))
    engine.open_to_strangers(trusts_present_keys=False)
    return outcomes


def teach_and_count(database: Database, policy: Policy, rows: Sequence[Any]) -> dict[str, str]:
    """Teach as `teach` does, and tell the policy how many decisions the workers now wait for.

    Those are the ones made during the wait of the last row, and as many as its batch holds. The
    count does not go by the clock, so a replay finds the same.
    """
    outcomes = teach(database, policy, rows)
    taught = [row for row in rows if outcomes[row.id] in TAUGHT]
    if taught:
        last = taught[-1]
        wait = sa.select(schema.settings.c.wait).scalar_subquery()
        later = count(database, decisions.c.time > last.time, decisions.c.time <= last.time + wait)
        in_batch = sum(row.batch == last.batch for row in taught)
        engine_of(policy).waiting_elsewhere = later + in_batch - 1
    return outcomes


def teach_again(database: Database, policy: Policy, first: int, last: int) -> None:
    """Teach what the versions from `first` to `last` have learned, as one batch."""
    taught = decisions.c.batch.between(first, last), decisions.c.outcome.in_(TAUGHT)
    rows = database.rows(select().where(*taught).order_by(decisions.c.batch, decisions.c.time))
    with notices.muted():
        teach_and_count(database, policy, rows)


def count(database: Database, *conditions: Any) -> int:
    """Return how many decisions meet the conditions, or a large number if there are more."""
    some = sa.select(decisions.c.time).where(*conditions).limit(_MOST_COUNTED).subquery()
    ((found,),) = database.rows(sa.select(sa.func.count()).select_from(some))
    return int(found)


def learn_valid(engine: Engine[Choices], lessons: list[Lesson], part: Part) -> dict[str, str]:
    """Teach the lessons that the policy accepts, and return each one's outcome by its id.

    A policy refuses a whole batch for one bad row. So drop the row that the error names or, if it
    names none, try each half of the batch.
    """
    # An error in the user's functions propagates, so that valid decisions are not marked refused.
    refusals = BadInput if engine.spec.holds_code else (ValueError, TypeError, ArithmeticError)
    outcomes: dict[str, str] = {}
    while lessons:
        columns = map(list, zip(*lessons, strict=True))
        ids, played, rewards, contexts, times, usages, slots, weights = columns
        try:
            engine.learn_rows(
                played,
                rewards,
                None if all(context is None for context in contexts) else contexts,
                weights=weights,
                times=times,
                usages=usages,
                slots=slots,
                part=part,
            )
            return outcomes | dict.fromkeys(ids, "learned")
        except refusals as error:
            row = 0 if len(lessons) == 1 else getattr(error, "row", None)
            if row is None:
                half = len(lessons) // 2
                outcomes |= learn_valid(engine, lessons[:half], part)
                return outcomes | learn_valid(engine, lessons[half:], part)
            notices.say(f"refused decision {ids[row]!r}: {getattr(error, 'reason', error)}")
            outcomes[lessons.pop(row).id] = "refused"
    return outcomes


def predicted(policy: Policy, lesson: Lesson) -> float | None:
    """Return the mean reward that the policy expects, or None if it cannot read the decision."""
    try:
        return engine_of(policy).expected_reward(lesson.played, lesson.context)
    except (ValueError, TypeError, ArithmeticError):
        return None
