"""Logs as analytics tools export them: with totals, unnamed roles, blanks and outcomes."""

import numpy as np
import pandas as pd
import pytest

import ulmc

TOTALS = {"arm": "ad", "reward": "clicks", "out_of": "views"}
ROWS = {"arm": "arm", "reward": "reward"}


def roll_out(days=16):
    """Return daily totals of equal arms. The new arm gains traffic as the base rate rises."""
    is_late = np.repeat(np.arange(days) >= days / 2, 2)
    ads = np.tile(["control", "new"], days)
    views = np.where(is_late, 3000, np.where(ads == "new", 600, 5400))
    clicks = np.random.default_rng(0).binomial(views, np.where(is_late, 0.09, 0.03))
    dates = pd.date_range("2025-06-02", periods=days).repeat(2).strftime("%Y-%m-%d")
    return pd.DataFrame({"date": dates, "ad": ads, "views": views, "clicks": clicks})


DAILY = roll_out()
GROUPED = DAILY.views.map("{:,}".format)
GRAND = DAILY[["views", "clicks"]].sum().to_frame().T
BY_DAY, BY_AD = (
    DAILY.groupby(key)[["views", "clicks"]].sum().reset_index() for key in ("date", "ad")
)


def spelled(log, form):
    return log.assign(date=pd.to_datetime(log.date).dt.strftime(form))


def saved(*parts):
    return pd.concat(parts)[DAILY.columns].to_csv(index=False)


EXPORTS = {
    "month first": saved(spelled(DAILY, "%m/%d/%Y")),
    "day first": saved(spelled(DAILY, "%d.%m.%y")),
    "thousands commas": saved(DAILY.assign(views=GROUPED)),
    "thousands points": DAILY.assign(views=GROUPED.str.replace(",", ".")).to_csv(
        sep=";", index=False
    ),
    "blank total": saved(GRAND, DAILY),
    "total as a date": saved(GRAND.assign(date="Gesamt"), DAILY),
    "total as an arm": saved(DAILY[:7], GRAND.assign(ad="Total: all ads"), DAILY[7:]),
    "extra cell": saved(DAILY).replace("\n", "\n,,96000,5000,Grand total\n", 1),
    "short total": saved(DAILY) + "Total,96000\n",
    "daily totals": saved(BY_DAY.assign(ad="All"), DAILY),
    "pivot": saved(DAILY, BY_DAY.assign(ad="Total"), BY_AD.assign(date="Total"), GRAND),
    "a column twice": pd.concat([DAILY, DAILY.date, DAILY.views], axis=1).to_csv(index=False),
    "namesakes": DAILY.assign(x=1, y=2).rename(columns={"y": "x"}).to_csv(index=False),
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_gives_the_clean_file_s_report(form, tmp_path, caplog):
    (tmp_path / "log.csv").write_text(EXPORTS[form])
    found = ulmc.report(tmp_path / "log.csv", **TOTALS)
    assert (found.winner, str(found)) == (None, str(ulmc.report(DAILY, **TOTALS)))
    assert ("of totals" in caplog.text) == ("total" in form or form in ("extra cell", "pivot"))


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (spelled(roll_out(8), "%m/%d/%Y"), "tells the day from the month"),
        (spelled(DAILY, "%d%m%Y"), "do not show which date"),
        (DAILY.assign(date=DAILY.date.mask(DAILY.index == 5)), "row 5: column 'date' is empty"),
    ],
)
def test_a_report_does_not_pass_over_dates_that_it_cannot_read(log, cause):
    with pytest.raises(ValueError, match=f"{cause}.*--ignore"):
        ulmc.report(log, **TOTALS)
    without = ulmc.report(log.drop(columns="date"), **TOTALS)
    assert str(ulmc.report(log, **TOTALS, ignore="date")) == str(without)


@pytest.mark.parametrize(("label", "extra"), [("Razem", 0), ("Total", -40)])
def test_an_arm_that_may_be_a_total_is_refused(label, extra):
    log = pd.concat([(GRAND + extra).assign(ad=label), BY_AD])
    with pytest.raises(ValueError, match=f"'{label}'.* the other arms' total"):
        ulmc.fit(log, **TOTALS)


@pytest.mark.parametrize(
    ("ads", "views", "clicks"),
    [
        (["Total", "Fresh"], [900, 900], [30, 30]),
        (["Total", "Fresh", "Mint"], [900, 900, 900], [30, 20, 10]),
        (["All", "Some", "Few"], [1800, 900, 900], [61, 30, 30]),
    ],
)
def test_an_arm_that_is_only_named_like_a_total_stays(ads, views, clicks):
    log = pd.DataFrame({"ad": ads, "views": views, "clicks": clicks})
    assert set(ulmc.fit(log, **TOTALS).arms) == set(ads)


def test_a_column_for_each_arm_gets_a_true_message(tmp_path):
    (tmp_path / "wide.csv").write_text("day,old clicks,new clicks\n1,5,6\n2,7,8\n")
    with pytest.raises(ValueError, match="a column for each arm is not read"):
        ulmc.report(tmp_path / "wide.csv", reward="clicks")
    with pytest.raises(ValueError, match="no column 'clicks' among 'day', 'old clicks'"):
        ulmc.fit(tmp_path / "wide.csv", arm="day", reward="clicks")


def adaptive_log(rows=6000):
    """Return a log of equal arms, of which b is played more when rewards are high."""
    rng = np.random.default_rng(0)
    is_late = np.arange(rows) >= rows / 2
    chance = np.where(is_late, 0.9, 0.1)
    is_b = rng.random(rows) < chance
    reward = rng.random(rows) < np.where(is_late, 0.4, 0.1)
    propensity = np.where(is_b, chance, 1 - chance)
    return pd.DataFrame({"arm": np.where(is_b, "b", "a"), "reward": reward, "p": propensity})


@pytest.mark.parametrize("name", ["propensity", "Propensity Score", "probability"])
def test_a_column_named_as_a_propensity_is_used(name, caplog):
    log = adaptive_log().rename(columns={"p": name})
    found = ulmc.fit(log, **ROWS).expected_rewards()
    assert found == ulmc.fit(log, **ROWS, propensity=name).expected_rewards()
    assert found == pytest.approx({"a": 0.25, "b": 0.25}, abs=0.04)  # three standard errors
    assert f"taking column {name!r} as the propensity" in caplog.text
    for tool in (ulmc.report, ulmc.evaluate):
        assert str(tool(log, **ROWS)) == str(tool(log, **ROWS, propensity=name))
    assert ulmc.fit(log, **ROWS, ignore=name).expected_rewards()["b"] > 0.33


def test_the_probability_of_something_else_is_no_propensity():
    log = adaptive_log().assign(p=np.random.default_rng(1).random(6000))
    with pytest.raises(ValueError, match="'propensity' does not seem to hold"):
        ulmc.fit(log.rename(columns={"p": "propensity"}), **ROWS)
    with pytest.raises(ValueError, match="give --propensity"):
        ulmc.evaluate(log.rename(columns={"p": "probability"}), **ROWS)


def orders(rows=4000):
    """Return a log in which only the paying plan buys, and arm b sells twice as often."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"arm": rng.choice([*"ab"], rows), "plan": rng.choice(["free", "pro"], rows)}
    )
    buys = (log.plan == "pro") & (rng.random(rows) < np.where(log.arm == "b", 0.4, 0.2))
    return log.assign(reward=buys * rng.uniform(10, 30, rows))


def test_a_blank_that_may_mean_zero_is_refused():
    log = orders()
    blanks = log.assign(reward=log.reward.where(log.reward > 0))
    with pytest.raises(ValueError, match="--default-reward 0"):
        ulmc.fit(blanks, **ROWS)
    filled = ulmc.fit(blanks, **ROWS, default_reward=0).expected_rewards({"plan": "pro"})
    assert filled == pytest.approx({"a": 4, "b": 8}, rel=0.15)
    ratings = log.assign(reward=np.resize([1, 2, 3, 4, 5, 4, 3, np.nan], len(log)))
    assert ulmc.fit(ratings, **ROWS, features=[]).summary().observations.sum() == 3500


@pytest.mark.parametrize(
    ("paid", "unpaid"), [(1, 0), ("no", "yes"), ("card", None), ("won", "lost")]
)
def test_a_column_that_restates_the_reward_is_left_out(paid, unpaid, caplog):
    log = orders()
    log["converted"] = np.where(log.reward > 0, paid, unpaid)
    policy = ulmc.fit(log, **ROWS)
    assert policy.expected_rewards({"plan": "pro"}) == pytest.approx({"a": 4, "b": 8}, rel=0.15)
    assert policy.expected_rewards({"plan": "free"})["b"] < 0.5
    assert "left out column 'converted'" in caplog.text


def test_a_log_of_clicks_alone_gets_a_warning(caplog):
    ulmc.fit(pd.DataFrame({"arm": [*"aab"], "reward": 1}), **ROWS)
    assert "every reward is 1" in caplog.text


def test_a_frame_s_counts_in_text_have_thousands():
    log = DAILY.assign(views=GROUPED.str.replace(",", "."))
    assert str(ulmc.report(log, **TOTALS)) == str(ulmc.report(DAILY, **TOTALS))
