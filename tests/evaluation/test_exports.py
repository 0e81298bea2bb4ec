"""Ordinary exports in which equal arms seem to differ."""

import re

import matplotlib
import numpy as np
import pandas as pd
import pytest

import ulmc
from support import equal_arms
from support.equal_arms import OPTIONS
from support.serving import end_the_wait

TOTALS = OPTIONS | {"out_of": "views"}


def winner(kind, seed, lift):
    log, options = equal_arms.REPORTED[kind](np.random.default_rng(seed), lift)
    return ulmc.report(log, **options).winner


@pytest.mark.parametrize("kind", ["events", "in_progress", "noisy_days"])
def test_equal_arms_seldom_get_a_winner_and_a_true_lift_does(kind):
    # At 5%, 3 or more of 15 come once in 28. Taking the rows as they are gives over a third.
    assert sum(winner(kind, seed, 0) is not None for seed in range(15)) < 3
    assert winner(kind, 0, 0.12) == "new"


@pytest.mark.parametrize("is_repeated", [False, True])
def test_units_are_compared_if_their_rows_differ_by_arm(is_repeated):
    log, options = equal_arms.events(np.random.default_rng(0), 0.1)
    rates = log.groupby(["arm", "user_id"]).click.max().groupby("arm").mean()
    if is_repeated:
        log["click"] = log.groupby("user_id").click.transform("max")
    found = ulmc.report(log, **options, control="old")
    assert found.lifts.lift["new"] == pytest.approx(rates["new"] - rates["old"])
    assert "the 800 units are compared" in found.warnings[0]


def test_the_lift_stays_one_of_rows_if_they_do_not():
    log, options = equal_arms.users(np.random.default_rng(0), 0.1)
    rates = log.groupby("arm").click.mean()
    found = ulmc.report(log, **options, control="old")
    assert found.lifts.lift["new"] == pytest.approx(rates["new"] - rates["old"])
    assert not found.warnings


def test_users_in_both_arms_are_counted():
    log, options = equal_arms.in_both_arms(np.random.default_rng(0), 0)
    count = len(set(log.user_id[log.arm == "new"]) & set(log.user_id[log.arm == "old"]))
    (warning,) = ulmc.report(log, **options).warnings
    assert f"given to {count} of the 1,500 units" in warning


def test_unfinished_rows_are_left_out_by_any_column_that_dates_the_rewards():
    log, options = equal_arms.in_progress(np.random.default_rng(0), 0)
    flags = log.assign(paid_at=log.click, click=log.click.notna())
    plain = OPTIONS | {"time": "day"}
    expected = ulmc.report(flags[flags.day < "2025-01-08"].drop(columns="paid_at"), **OPTIONS).lifts
    assert ulmc.report(log, **options).lifts.equals(expected)
    assert ulmc.report(flags, **plain).lifts.equals(expected)
    amounts = flags.assign(paid_at=np.where(flags.click, 49.99, np.nan))
    assert "left out" not in " ".join(ulmc.report(amounts, **plain).warnings)
    early = log[log.day < "2025-01-06"]
    found = ulmc.report(
        early.assign(click=early.click.where(early.click < "2025-01-06")), **options
    )
    assert (found.winner, "not be finished" in found.warnings[0]) == (None, True)
    whole = ulmc.report(flags.drop(columns="paid_at"), **plain).lifts
    assert ulmc.report(flags, **plain, ignore="paid_at").lifts.equals(whole)


def test_fit_and_evaluate_leave_out_unfinished_rows_without_being_told_the_time(caplog):
    log, _ = equal_arms.in_progress(np.random.default_rng(0), 0)
    found = ulmc.evaluate(log, **OPTIONS, success=True)
    assert "may be yet to come" in " ".join(found.warnings)
    rates = ulmc.fit(log, arm="arm", reward="click", success=True).expected_rewards()
    assert rates == pytest.approx({"new": 0.5, "old": 0.5}, abs=0.06)
    assert "may be yet to come" in caplog.text
    early = log[log.day < "2025-01-06"]
    early = early.assign(click=early.click.where(early.click < "2025-01-06"))
    ulmc.fit(early, arm="arm", reward="click", success=True)
    assert "may not be finished" in caplog.text


def test_the_date_of_a_sign_up_is_not_taken_for_the_row_s_time():
    log, _ = equal_arms.in_progress(rng := np.random.default_rng(0), 0)
    expected = ulmc.evaluate(log, **OPTIONS, success=True).rows
    log.insert(0, "signup", log.day - pd.to_timedelta(rng.integers(700, size=len(log)), "D"))
    assert ulmc.evaluate(log, **OPTIONS, success=True).rows == expected < len(log)
    gappy = log.assign(day=log.day.where(log.index > 5))
    assert ulmc.evaluate(gappy, **OPTIONS, success=True).rows == len(log)


def roll_out_with_other_dates():
    """The arms are equal, but the new one gets more of the traffic just as clicks double."""
    rng, days = np.random.default_rng(0), np.arange(20).repeat(1000)
    is_new = rng.random(len(days)) < np.where(days < 10, 0.1, 0.5)
    offsets = {
        "visit": days,
        "stamp": days + rng.random(len(days)),
        "signup": days - rng.integers(60, size=len(days)),
        "renewal": 30 + rng.integers(60, size=len(days)),
        "expiry": days + 30,
        "launch": np.where(is_new, -1, -100),
    }
    start = pd.Timestamp("2025-03-01")
    log = pd.DataFrame({name: start + pd.to_timedelta(x, "D") for name, x in offsets.items()})
    log["gappy"] = log.visit.where(log.index > 5)
    log["typed"] = log.stamp.astype(str).where(log.index != 5, "unknown")
    log["arm"] = np.where(is_new, "new", "old")
    log["click"] = rng.random(len(log)) < np.where(days < 10, 0.1, 0.2)
    return log


@pytest.mark.parametrize(
    ("first", "second"),
    [("signup", "visit"), ("renewal", "stamp"), ("signup", "gappy"), ("signup", "typed")],
)
def test_a_report_refuses_a_guess_at_the_time_that_hides_a_roll_out(first, second):
    log = roll_out_with_other_dates()[[first, second, "arm", "click"]]
    assert ulmc.report(log, arm="arm", reward="click", time=first).winner == "new"
    message = f"'{first}' and '{second}' both hold dates"
    with pytest.raises(ValueError, match=message):
        ulmc.report(log, arm="arm", reward="click")
    with pytest.raises(ValueError, match=message):
        ulmc.report(dict(list(log.groupby("arm"))), reward="click")


def test_the_tables_of_the_arms_have_to_agree_on_the_guessed_time():
    tables = dict(list(roll_out_with_other_dates().groupby("arm")))
    tables["old"] = tables["old"][["signup", "visit", "click"]]
    with pytest.raises(ValueError, match="'visit' and 'signup' in different orders"):
        ulmc.report(tables, reward="click")
    tables["new"] = tables["new"][["signup", "visit", "click"]].rename(columns=str.title)
    with pytest.raises(ValueError, match="both hold dates"):
        ulmc.report(tables, reward="click")


@pytest.mark.parametrize("case", ["weekends", "thin", "returning"])
def test_a_guessed_time_is_refused_however_the_split_changes(case):
    rng = np.random.default_rng(0)
    days = np.arange(364).repeat(4) if case == "thin" else np.arange(28).repeat(500)
    users = rng.integers(3000, size=len(days)) if case == "returning" else np.arange(len(days))
    first_days = pd.Series(days).groupby(users).transform("min")
    is_high = days % 7 >= 5 if case == "weekends" else first_days > days.max() / 7
    is_new = rng.random(len(days))[users] < np.where(is_high, 0.5, 0.1)
    start = pd.Timestamp("2025-03-01")
    signups = start - pd.to_timedelta(rng.integers(60, size=len(days))[users], "D")
    log = pd.DataFrame({"signup": signups, "visit": start + pd.to_timedelta(days, "D")})
    log = log.assign(user=users, arm=np.where(is_new, "new", "old"), click=days % 2)
    with pytest.raises(ValueError, match="both hold dates"):
        ulmc.report(log[::-1], arm="arm", reward="click", unit="user")


def test_a_date_that_differs_by_arm_is_an_outcome_if_the_stated_split_holds():
    log = roll_out_with_other_dates().iloc[10_000:][["visit", "arm", "click"]]
    log["trial_end"] = log.visit + pd.to_timedelta(np.where(log.arm == "new", 14, 7), "D")
    assert ulmc.report(log, arm="arm", reward="click", propensity=0.5).winner is None
    with pytest.raises(ValueError, match="both hold dates"):
        ulmc.report(log, arm="arm", reward="click", propensity="observed")


def test_other_dates_change_nothing_if_they_show_no_change_in_the_split():
    log = roll_out_with_other_dates()
    named = ulmc.report(log, arm="arm", reward="click", time="visit")
    assert named.winner is None
    assert ulmc.report(log, arm="arm", reward="click").lifts.equals(named.lifts)
    assert ulmc.report(dict(list(log.groupby("arm"))), reward="click").lifts.equals(named.lifts)


def test_amounts_are_not_taken_for_the_numbers_of_days():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"day": np.arange(6000) // 200 + 1, "arm": rng.choice(["old", "new"], 6000)})
    is_sale = rng.random(6000) < np.where(log.arm == "new", 0.2, 0.1)
    log["click"] = np.where(is_sale, rng.choice([30, 50, 100], 6000), np.nan)
    assert ulmc.report(log, **OPTIONS, time="day", default_reward=0).winner == "new"


def test_a_status_that_later_rows_repeat_counts_once():
    rng = np.random.default_rng(0)
    arms = rng.choice(["old", "new"], 1500)
    users = np.repeat(np.arange(1500), 2 + rng.poisson(np.where(arms == "new", 3, 1)))
    log = pd.DataFrame({"user_id": users, "arm": arms[users]})
    log["click"] = (rng.random(1500) < 0.3)[users] & log.user_id.duplicated()
    lift = ulmc.report(log, **OPTIONS, unit="user_id").lifts.iloc[0]
    assert lift.low < 0 < lift.high < 0.2


def test_a_column_that_follows_the_arm_is_no_personalisation():
    rng, chances = np.random.default_rng(0), np.linspace(0.5, 0.7, 14).repeat(1000)
    is_new = rng.random(len(chances)) < chances
    log = pd.DataFrame({"day": np.arange(14).repeat(1000), "arm": np.where(is_new, "new", "old")})
    log = log.assign(p=np.where(is_new, chances, 1 - chances), price=np.where(is_new, 9, 12))
    log["click"] = rng.random(len(log)) < np.where(is_new, 0.15, 0.1)
    found = ulmc.report(log, **OPTIONS | {"propensity": "p", "control": "old"}, time="day")
    assert found.verdict.startswith("new wins")


def test_a_model_s_score_named_probability_is_no_propensity():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.choice(["old", "new"], 9000, p=[0.7, 0.3])})
    log["probability"] = rng.beta(8, 2, len(log))
    log["click"] = rng.random(len(log)) < np.where(log.arm == "new", 0.16, 0.1)
    assert ulmc.report(log, **OPTIONS | {"propensity": None}).winner == "new"


def test_noisy_days_give_rows_the_interval_of_their_totals():
    log, options = equal_arms.noisy_days(np.random.default_rng(0), 0)
    totals = log.groupby(["day", "arm"]).click.agg(click="sum", views="size").reset_index()
    expected = ulmc.report(totals, **options, out_of="views").lifts.to_numpy()
    assert ulmc.report(log, **options).lifts.to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "form", ["dated", "newest first", "by country", "by store", "restated", "means"]
)
@pytest.mark.parametrize("read", [ulmc.report, ulmc.evaluate, ulmc.fit])
def test_running_totals_are_refused(read, form):
    log, options = equal_arms.daily_totals(np.random.default_rng(0), 0)
    log[["views", "click"]] = log.groupby("arm")[["views", "click"]].cumsum()
    if form == "newest first":
        log = log[::-1].drop(columns="day")
    if form == "by country":
        log = pd.concat([log.assign(country="NO"), log.assign(country="PE", views=2 * log.views)])
    if form == "by store":
        log = pd.concat([log.assign(store=1), log.assign(store=2, views=2 * log.views)])
    if form == "restated":
        log.loc[2, "click"] = log.click[0] // 2
    if form == "means":
        log, options = (
            log.assign(click=(log.click / log.views).round(4)),
            OPTIONS | {"weight": "views"},
        )
    with pytest.raises(ValueError, match="running totals"):
        read(log, **options)


def test_the_daily_totals_of_a_growing_site_are_not():
    rng, views = np.random.default_rng(0), np.arange(1, 15).repeat(2) * 10_000
    log = pd.DataFrame({"arm": ["old", "new"] * 14, "day": np.arange(28) // 2, "views": views})
    log["click"] = rng.binomial(views, [0.1, 0.12] * 14)
    assert log.groupby("arm").click.is_monotonic_increasing.all()
    assert ulmc.report(log, **TOTALS, time="day").winner == "new"


@pytest.mark.parametrize("labels", [[*"VWXYZ"], pd.date_range("2025-01-01", periods=5)])
def test_totals_that_are_sorted_or_ramp_up_are_not(labels):
    rng, views = np.random.default_rng(0), np.repeat([100, 500, 1000, 2500, 9000], 2)
    log = pd.DataFrame({"label": np.repeat(labels, 2), "arm": ["old", "new"] * 5, "views": views})
    for _ in range(10):
        ulmc.report(log.assign(click=rng.binomial(views, 0.05)), **TOTALS)


def test_three_arms_cannot_each_have_half():
    log = pd.DataFrame({"arm": [*"abc"] * 100, "click": [0, 1] * 150})
    for read in (ulmc.report, ulmc.evaluate, ulmc.fit):
        with pytest.raises(ValueError, match=r"3 arms .* give 1/3"):
            read(log, **OPTIONS)
    with pytest.raises(ValueError, match="give 1/3"):
        ulmc.report(dict(list(log.groupby("arm"))), reward="click", propensity=0.5)
    assert len(ulmc.report(log, **OPTIONS | {"propensity": 0.34}).lifts) == 2


@pytest.mark.parametrize(("late", "control"), [(0.8, "quick"), (0.8, "slow"), (0.4, "quick")])
def test_an_arm_does_not_lose_by_rewards_that_came_after_the_wait(late, control, tmp_path):
    url, rng = f"sqlite:///{tmp_path}/s.db", np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(["slow", "quick"], ulmc.Logistic())
    with ulmc.Service(url, policy, control=control, holdout=0.1, floor=1) as service:
        paying = [each for each in (service.decide() for _ in range(1000)) if rng.random() < 0.9]
        delayed = [each for each in paying if each.arm == "slow" and rng.random() < late]
        for record in set(paying) - set(delayed):
            service.reward(record.id, 1)
        end_the_wait(url)
        assert {service.reward(record.id, 1) for record in delayed} == {False}
    found = ulmc.report(url)
    assert abs(found.lifts.lift.iloc[0]) > 0.2
    assert found.winner is None
    found.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("rewards of &#39;slow&#39; came after the wait and do not" in page) == (late > 0.5)


@pytest.mark.parametrize("odd", ["4l", "unknown", "41", "1.2.3"])
def test_a_word_that_a_service_learned_among_numbers_is_a_level(odd, tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    with ulmc.Service(url, ulmc.ThompsonSampling(2, ulmc.Logistic()), floor=1) as service:
        for age in [*range(20, 80), odd]:
            service.reward(service.decide({"age": age}).id, age == odd or age % 2)
        end_the_wait(url)
        assert service.learn() == 61
    assert ulmc.evaluate(url).rows == 61


def test_the_page_ignores_the_user_s_matplotlib_settings(tmp_path):
    log, options = equal_arms.noisy_days(np.random.default_rng(0), 0, days=5, rows=200)
    log["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(log.day, "h")
    found = ulmc.report(log, **options)
    found.save(tmp_path / "plain.html")
    with matplotlib.rc_context({"timezone": "Asia/Tokyo", "text.usetex": True, "font.size": 30}):
        found.save(tmp_path / "set.html")
    pages = [(tmp_path / name).read_text("utf-8") for name in ("plain.html", "set.html")]
    plain, changed = (re.findall("(?s)<svg.*?</svg>", page) for page in pages)
    assert len(plain) == 3
    assert plain == changed
