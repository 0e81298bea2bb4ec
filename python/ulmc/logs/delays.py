"""Leaving out the newest rows of a log, if the times of its rewards show that more are to come.

Otherwise an arm that only pays sooner would seem to pay more.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ulmc.logs.outcomes import NothingFinal, Outcomes
from ulmc.support.checks import Floats
from ulmc.support.times import DAY
from ulmc.tables.exclusions import holds_dates, looks_like_time
from ulmc.tables.notices import counted
from ulmc.tables.rewards import successes
from ulmc.tables.table import Mask
from ulmc.tables.times import read_times

_FIRST_DATE = 1e8  # A smaller time is a count, such as a day's number.
_NEARLY_ALL = 0.99  # A row is finished once this share of every arm's rewards would have come.
# If that takes a larger share of the log's span, the log is too short to show the longest delays.
_LONGEST_DELAY = 0.75


def finished(outcomes: Outcomes) -> Outcomes:
    """Return the rows that are older than the rewards' delays."""
    paid = _reward_times(outcomes)
    if paid is None:
        return outcomes
    name, times, is_rewarded, reward_times = paid
    delays = pd.Series(reward_times - times[is_rewarded]).groupby(outcomes.played[is_rewarded])
    delay = delays.quantile(_NEARLY_ALL, interpolation="higher").max()
    end = max(times.max(), reward_times.max())
    is_finished = times + delay <= end
    if is_finished.all():
        return outcomes
    kept = outcomes.take(is_finished)
    has_every_arm = len(np.unique(kept.played)) == len(outcomes.arms)
    if delay > _LONGEST_DELAY * (end - times.min()) or not has_every_arm:
        raise NothingFinal(
            f"the times in column {name!r} show that rewards take almost as long as some arm has "
            "run, so its rows may not be finished: look again later. If all have come, give the "
            "rewards as numbers, and --ignore that column"
        )
    remark = (
        f"the newest {counted(int((~is_finished).sum()), 'row')} are left out, since the times in "
        f"column {name!r} show that their rewards may be yet to come"
    )
    return replace(kept, remarks=[*kept.remarks, remark])


def _reward_times(outcomes: Outcomes) -> tuple[str, Floats, Mask, Floats] | None:
    """Return the column that dates the rewards, the rows' times, its rows and its own times."""
    table = outcomes.table
    is_rewarded = outcomes.rewards != 0
    is_plain = outcomes.counts is None and outcomes.slots is None
    if not is_plain or is_rewarded.all() or not is_rewarded.any():
        return None
    if "time" not in outcomes.names and not any(holds_dates(table, x) for x in outcomes.free):
        return None
    for name in [outcomes.names["reward"], *outcomes.free]:
        is_filled = successes(table, name, []) > 0
        if (is_filled != is_rewarded).sum() > (1 - _NEARLY_ALL) * is_rewarded.sum():
            continue
        filled = table.take(is_filled)
        try:
            found = read_times(filled, name)
        except ValueError:
            if looks_like_time(filled, name):
                raise
            continue
        for times in _clocks(outcomes):
            if _follow(found, times[is_filled]):
                return name, times, is_filled, found
    return None


def _clocks(outcomes: Outcomes) -> list[Floats]:
    """Return the rows' times. If no column has that role, return each one of dates, latest first.

    So the date of a sign-up comes after that of the visit.
    """
    table = outcomes.table
    if outcomes.times is not None:
        return [outcomes.times]
    if "time" in outcomes.names:
        return [read_times(table, outcomes.names["time"])]
    try:
        dates = [read_times(table, name) for name in outcomes.free if holds_dates(table, name)]
    except ValueError:  # The unreadable one may be the rows' own, so another would mislead.
        return []
    return sorted(dates, key=np.mean, reverse=True)


def _follow(found: Floats, times: Floats) -> bool:
    """Amounts and ids read as times too, but do not follow their rows'."""
    slack = DAY if times.min() > _FIRST_DATE else 0  # A date has no hour.
    # Any price may be larger than a day's number, but it does not rise with that.
    if not slack and np.cov(found, times, ddof=0)[0, 1] <= found.std() * times.std() / 4:
        return False
    return bool(np.mean(found >= times - slack) >= _NEARLY_ALL and found.min() <= times.max())
