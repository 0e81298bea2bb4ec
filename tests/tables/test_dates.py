"""A column of times, in the ways that people's files spell it."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.support.times import bound
from ulmc.tables.exclusions import holds_dates
from ulmc.tables.reading import read_table
from ulmc.tables.times import read_times

# Every seven hours from a midnight, so that there are noons, and days both under and over 12.
MOMENTS = [dt.datetime(2025, 4, 28) + dt.timedelta(hours=7 * step) for step in range(150)]


def table_of(cells):
    return read_table(pd.DataFrame({"date": cells}))


def seconds(cells):
    return read_times(table_of(cells), "date").tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("{0:%d.%m.%Y}", "{0:%d.%m.%y}", "{0.day}. {0.month}. {0.year}", "{0:%d-%b-%y}"),
        *("{0:%b %d, %Y}", "{0:%A, %B} {0.day}th, {0.year}", "{0.day} {0:%B %Y}", "{0:%Y/%m/%d}"),
        *("{0.year}-{0.month}-{0.day}", "{0.month}/{0.day}/{0:%y}", "{0:%Y}年{0:%m}月{0:%d}日"),
        *("{0:%Y-%m-%d} {0.hour}:00", "{0:%m/%d/%Y %I:%M %p}", "{0:%Y-%m-%d %I:%M:%S %p}"),
        *("{0:%m/%d/%Y, %I:%M:%S}\u202f{0:%p}", "{0:%b %d, %Y at %I:%M%p}", "{0:%d/%m/%Y %H:%M}"),
        *("{0:%a %b %d %H:%M:%S %Y}", "{0:%Y/%m/%d %H:%M:%S.%f}"),
        *("{0:%Y%m%d}", "{0:%Y%m%d%H}", "{0:%Y%m%d%H%M}", "{0:%Y%m%d%H%M%S}"),
    ],
)
def test_each_spelling_is_found_and_read(form):
    has_hour = any(part in form for part in ("%H", "%I", "hour"))
    expected = [(at if has_hour else at.replace(hour=0)).timestamp() for at in MOMENTS]
    cells = [form.format(at) for at in MOMENTS]
    assert holds_dates(table_of(cells), "date")
    assert seconds(cells) == seconds([cell.lower() for cell in cells]) == expected


def test_each_cell_keeps_its_own_zone():
    cells = [
        "Mon, 20 Oct 2025 12:00:00 GMT",
        "20 Oct 2025 14:00 +0200",
        "20/Oct/2025:07:00:00 -05:00",
    ]
    assert seconds(cells) == [dt.datetime(2025, 10, 20, 12, tzinfo=dt.UTC).timestamp()] * 3


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["3/3/2026", "3/4/2026", "3/12/2026"], "row 1: .* tells the day from the month"),
        (["25/01/20", "25/01/21", "25/01/22"], "tells the day from the month or the year"),
        (["3/14/2026", "3/15/2026", "16/3/2026"], "row 2: .* in one format"),
        (["2026-03-14", "2026-02-30", "2026-03-16"], "row 1: .* a time is needed"),
        (["3/14/2026 9:00 EST"], "a time is needed"),
        (["2025. 10. 20. 오후 2:05"], "a time is needed"),
        (["12:00 AM", "1:00 AM"], "with its date"),
        (["Oct 20", "Oct 21"], "with its date"),
    ],
)
def test_text_that_is_unclear_is_refused(cells, cause):
    with pytest.raises(ValueError, match=f"{cause}.* write it like 2025-01-31"):
        seconds(cells)


@pytest.mark.parametrize("kind", [str, float])
@pytest.mark.parametrize(
    "form",
    [
        *("%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%Y%m", "%m%Y", "%Y%W", "%Y%j", "%Y"),
        *("%d.%m", "%m.%d", "%m.%Y", "%Y.%m", "%y%m%d%H", "%y%m%d%H%M", "%d%m%Y%H%M"),
    ],
)
def test_digits_that_spell_a_date_are_never_seconds(form, kind):
    days = pd.date_range("2025-09-20", "2025-11-10")
    with pytest.raises(ValueError, match="write it like 2025-01-31"):
        seconds([kind(day.strftime(form)) for day in days])


@pytest.mark.parametrize(
    "numbers",
    [
        [1, 2, 3],
        np.arange(400),
        np.arange(1, 13, 0.25),
        977 * np.arange(5000),
        1.7e9 + np.arange(9),
    ],
)
def test_counts_and_unix_seconds_stay_as_they_are(numbers):
    assert seconds(numbers) == list(numbers)


def test_the_digits_of_a_bound_are_not_seconds():
    assert bound("since", 20250131) == dt.datetime(2025, 1, 31).timestamp()
    assert bound("since", "1738324800") == 1738324800
    with pytest.raises(ValueError, match="until must be a time like"):
        bound("until", "2025013112")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "other",
    [dt.date(2025, 1, 30), dt.datetime(2025, 1, 30, 9, tzinfo=dt.timezone(dt.timedelta(hours=9)))],
)
def test_a_frame_s_mixed_times_are_each_their_own(other, order):
    cells = [other, dt.datetime(2025, 1, 31, 14, 5)][::order]
    expected = [dt.datetime.fromisoformat(str(cell)).timestamp() for cell in cells]
    assert seconds(pd.Series(cells, dtype=object)) == expected


def test_the_whole_column_settles_the_format_of_a_period():
    log = pd.DataFrame(
        {"arm": [*"abc"], "paid": [0, 1, 1], "on": ["3/4/2026", "3/5/2026", "3/14/2026"]}
    )
    policy = ulmc.fit(log, arm="arm", reward="paid", time="on", until="2026-03-10")
    assert policy.arms == ("a", "b")


def test_a_feature_s_dates_give_the_same_policy_however_they_are_spelled():
    log = pd.DataFrame({"arm": [*"ab"] * 75, "paid": [at.hour > 11 for at in MOMENTS]})

    def fitted(form):
        cells = [*(at.strftime(form) for at in MOMENTS[:-3]), "never", "never", None]
        policy = ulmc.fit(log.assign(at=cells), arm="arm", reward="paid", features="at")
        return policy, [policy.expected_rewards({"at": at})["a"] for at in MOMENTS[:4]]

    policy, rewards = fitted("%m/%d/%Y %I:%M %p")
    assert rewards == fitted("%Y-%m-%d %H:%M")[1]
    assert max(rewards[:2]) < min(rewards[2:])  # at 0:00 and 7:00, and at 14:00 and 21:00
    with pytest.raises(ValueError, match="tells the day from the month"):
        ulmc.decide(policy, pd.DataFrame({"at": ["5/6/2025 1:00 PM"]}))


@pytest.mark.parametrize("stray", [0, 2025013, 20251301])
def test_a_stray_number_among_dates_is_refused(stray):
    with pytest.raises(ValueError, match=r"row 2: .* the other times are dates"):
        seconds([20250130, 20250131, stray])


@pytest.mark.parametrize("cells", [["10 off 50", "20 off 90"], ["0:03:12", "0:04:40"], ["1.2.10"]])
def test_coupons_durations_and_versions_are_not_dates(cells):
    assert not holds_dates(table_of(cells), "date")
