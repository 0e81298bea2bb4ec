"""`report` on a policy that personalises: the lift over all visitors, and who gets what."""

import json

import numpy as np
import pandas as pd
import pytest

import ulmc
from support import looks
from support.looks import DISCOUNT_LIFT, ROLES
from support.serving import end_the_wait
from ulmc.cli import main

PLAIN = {"arm": "arm", "reward": "reward"}


def discount_log(chances, rows=40_000):
    """`chances` are those of the discount, for old visitors and for new ones."""
    rng = np.random.default_rng(0)
    new = 1 * (rng.random(rows) < 0.2)
    chance = np.array(chances)[new]
    arm = 1 * (rng.random(rows) < chance)
    reward = rng.random(rows) < np.array(looks.DISCOUNT)[new, arm]
    columns = {"day": np.arange(rows) // 4000, "new": new, "arm": arm, "reward": reward}
    return pd.DataFrame(columns | {"p": np.where(arm, chance, 1 - chance)})


@pytest.mark.parametrize("holdout", [0, 0.1])
def test_every_look_holds_the_lift_over_all_visitors(holdout):
    runs = [looks.intervals(looks.personalised(seed, holdout, days=15))[0] for seed in range(12)]
    covered = [((run[:, 1] < DISCOUNT_LIFT) & (run[:, 2] > DISCOUNT_LIFT)).all() for run in runs]
    assert sum(covered) >= 10  # At 95%, fewer has a chance of 2%.


@pytest.mark.parametrize("form", ["plain", "no feature", "sorted", "totals"])
def test_the_visitors_of_whom_the_policy_is_unsure_count_no_more_than_the_others(form):
    log, options = discount_log([0.05, 0.5]), {}
    if form == "no feature":
        log = log.drop(columns="new")
    if form == "sorted":
        log = log.sort_values(["day", "new"])
    if form == "totals":
        log = log.groupby(["day", "new", "arm", "p"]).reward.agg(reward="sum", n="size")
        log, options = log.reset_index(), {"out_of": "n"}
    # The standard error is 0.005, and weights of π(1 - π) would give +0.055.
    lift = ulmc.report(log, **ROLES, **options).lifts.lift[1]
    assert lift == pytest.approx(DISCOUNT_LIFT, abs=0.015)


@pytest.mark.parametrize("chances", [(0, 0.5), (1e-9, 1 - 1e-9), (1e-4, 0.9)])
def test_where_a_segment_never_gets_an_arm_only_the_other_segments_can_tell(chances):
    found = ulmc.report(discount_log(chances), **ROLES, by="new")
    assert found.lifts.low[1] < DISCOUNT_LIFT < 0 < found.lifts.high[1]
    assert (found.segments.low["new", "1", 1] > 0) == (chances[1] < 0.99)
    assert not found.warnings  # The rare arm's absence is no sign of a wrong split.


def test_a_policy_without_features_keeps_the_weights_of_each_moment():
    """Inverse weights over the whole day would drown its first rows, which are evenly split."""
    rng = np.random.default_rng(0)
    chance = np.clip(np.linspace(0.5, 2, 12_000), 0, 0.9995)
    arm = 1 * (rng.random(12_000) < chance)
    log = pd.DataFrame({"arm": arm, "p": np.where(arm, chance, 1 - chance)})
    log["reward"] = rng.random(12_000) < 0.1 + 0.1 * arm
    assert ulmc.report(log, **PLAIN, propensity="p").verdict.startswith("1 wins")


def test_a_service_leads_with_its_holdout_and_shows_who_gets_what(tmp_path):
    url, rng = f"sqlite:///{tmp_path}/s.db", np.random.default_rng(0)
    kinds = ["<i>new</i>", "old"]
    rates = {("gift", kinds[0]): 0.9, ("gift", "old"): 0.2}
    policy = ulmc.ThompsonSampling(["plain", "gift"], ulmc.Logistic(), explore=0)
    for arm, kind in [(arm, kind) for arm in policy.arms for kind in kinds]:
        policy.update(arm, rates.get((arm, kind), 0.4), {"kind": kind, "age": 40}, weight=500)
    with ulmc.Service(url, policy, control="plain", holdout=0.3, floor=0.4) as service:
        for index in range(2500):
            kind = kinds[index % 5 > 2]
            record = service.decide({"kind": kind, "age": 40 + index % 2 / 100})
            service.reward(record.id, rng.random() < rates.get((record.arm, kind), 0.4))
        end_the_wait(url)
    found = ulmc.report(url)
    assert found.verdict.startswith("The policy beats its holdout")
    assert "by 'kind'" in found.verdict
    assert (found.winner, "wins" in found.verdict) == ("gift", False)
    gift = found.segments.xs("gift", level="arm")
    assert list(gift.index) == [("kind", kind) for kind in kinds]
    # The service draws from the system's entropy, so these allow five standard errors.
    assert gift.share.tolist() == pytest.approx([0.7 * 0.8, 0.7 * 0.2], abs=0.065)
    assert gift.lift.tolist() == pytest.approx([0.5, -0.2], abs=0.2)
    assert ulmc.report(url, by=[]).segments is None
    found.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("Who gets what" in page, "kind: &lt;i&gt;new" in page) == (True, True)


def shop_log(seed=0, rows=8000):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"arm": rng.choice(["a", "b"], rows), "age": np.arange(rows) % 40 + 20})
    log["city"] = rng.choice(["Oslo", "Lima", None], rows, p=[0.6, 0.3, 0.1])
    return log.assign(reward=1 * (rng.random(rows) < 0.2 + 0.3 * (log.arm == "b") * (log.age < 30)))


def test_a_segment_is_a_report_on_its_rows_that_shares_alpha_with_the_others():
    log = shop_log()
    assert ulmc.report(log, **PLAIN).segments is None
    segments = ulmc.report(log, **PLAIN, by=["age", "city"]).segments
    assert list(segments) == ["share", "mean", "lift", "low", "high"]
    values = ["20 to 29", "30 to 39", "40 to 49", "50 to 59", "Oslo", "Lima", "(missing)"]
    assert list(segments.index.unique("value")) == values
    assert (segments.low > 0)["age"].tolist() == [False, True, *[False] * 6]
    oslo = log[log.city == "Oslo"]
    alone = ulmc.report(oslo, **PLAIN, alpha=0.05 / 7).lifts.loc["b"]
    expected = [(oslo.arm == "b").mean(), oslo.reward[oslo.arm == "b"].mean(), *alone[:3]]
    assert segments.loc["city", "Oslo", "b"].tolist() == pytest.approx(expected)


def test_the_command_takes_segments_from_a_file_for_each_arm(tmp_path, capsys):
    log = shop_log()
    for arm, rows in log.groupby("arm"):
        rows.drop(columns="arm").to_csv(tmp_path / f"{arm}.csv", index=False)
    files = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    assert main(["report", *files, "--reward", "reward", "--by", "age", "city", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["segments"])
    expected = ulmc.report(log, **PLAIN, by="age,city").segments
    pd.testing.assert_frame_equal(found, expected.reset_index(), check_dtype=False)


def test_an_outcome_makes_no_segment_s_winner():
    log = shop_log().query("age >= 30")
    stayed = (log.reward == 1) | (log.arm == "b") | (log.age % 2 == 0)
    segments = ulmc.report(log.assign(stayed=stayed), **PLAIN, by="stayed").segments
    assert segments.high["stayed", "true", "b"] == np.inf


@pytest.mark.parametrize(
    ("by", "cause"), [("reward", "describes the decision"), ("tags", "lists"), ("cty", "'city'")]
)
def test_a_column_that_makes_no_segments_is_refused(by, cause):
    with pytest.raises(ValueError, match=cause):
        ulmc.report(shop_log(rows=100).assign(tags=[["x"]] * 100), **PLAIN, by=by)
