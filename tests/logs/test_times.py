"""Fitting a log whose rows are forgotten by their times."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.cli import main

WEEK = timedelta(days=7)
ROLES = {"arm": "arm", "reward": "click", "time": "when"}
WEEKS = np.arange(5000) * 7 % 4
WHEN = pd.Timestamp("2024-05-01") + pd.to_timedelta(7 * WEEKS, "D")
LOG = pd.DataFrame({"arm": "a", "click": WEEKS == 3, "when": WHEN})
WEIGHT = 1250 * (1 + 1 / 2 + 1 / 4 + 1 / 8)


def fit_file(folder, log, *options):
    log.to_csv(folder / "log.csv", index=False)
    roles = ["--arm", "arm", "--reward", "click", "--time", "when"]
    return main(["fit", str(folder / "log.csv"), *roles, "--out", str(folder / "policy"), *options])


@pytest.mark.parametrize(
    "when",
    [WHEN, WHEN.tz_localize(UTC), WHEN.date, WHEN.astype(str), WEEKS * WEEK.total_seconds()],
    ids=["naive", "zoned", "dates", "text", "seconds"],
)
def test_rows_count_by_their_times(when, tmp_path):
    log = LOG.assign(when=when)
    assert fit_file(tmp_path, log, "--half-life", "168h") == 0
    for policy in (ulmc.fit(log, **ROLES, half_life=WEEK), ulmc.load(tmp_path / "policy")):
        assert policy.half_life == WEEK
        assert policy.summary().observations["a"] == pytest.approx(WEIGHT)
        assert policy.expected_rewards()["a"] == pytest.approx(8 / 15, abs=0.002)


def test_items_count_by_their_times():
    items = pd.DataFrame({"arm": ["a", "b"], "price": [1.5, 2.5]})
    policy = ulmc.fit(LOG, **ROLES, items=items, half_life=WEEK)
    assert policy.summary(items).observations[0] == pytest.approx(WEIGHT)


def test_a_continued_policy_keeps_its_half_life_and_its_clock(caplog):
    policy = ulmc.fit(LOG[WEEKS >= 2], **ROLES, half_life=WEEK, model="logistic")
    policy = ulmc.fit(LOG[WEEKS < 2], **ROLES, half_life=5, policy=policy)
    assert "keeps its own half-life" in caplog.text
    assert policy.summary().observations["a"] == pytest.approx(WEIGHT)


def test_a_duration_without_times_gives_a_notice(caplog):
    ulmc.fit(LOG, arm="arm", reward="click", half_life=WEEK)
    assert "every row counts as having happened now" in caplog.text


def test_the_flag_takes_a_count_and_refuses_other_text(tmp_path, capsys):
    assert fit_file(tmp_path, LOG, "--half-life", "500") == 0
    assert ulmc.load(tmp_path / "policy").half_life == 500
    for bad in ("soon", "7y", "0d", "nanh"):
        assert fit_file(tmp_path, LOG, "--half-life", bad) == 2
        assert "half" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("2024-05-01", "01/05/2024", "a time is needed"),
        ("2024-05-01", None, "is empty"),
        ("2024-05-01", datetime(2240, 5, 1), "in the future"),
        (1.7e9, 1.7e12, "in seconds"),
    ],
)
def test_a_bad_time_is_named_by_its_line(good, bad, cause, tmp_path, capsys):
    log = LOG.assign(when=[good] * 4500 + [bad] + [good] * 499)
    assert fit_file(tmp_path, log, "--half-life", "7d") == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert "line 4502: column 'when'" in message
    assert cause in message
