"""What a log may and may not be said to show."""

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.logs import RATES, ROLES, click_log, daily_totals


def ab_test(rows=2000, rates=(0.1, 0.2)):
    rng = np.random.default_rng(0)
    arms = rng.integers(2, size=rows)
    clicks = rng.random(rows) < np.array(rates)[arms]
    return pd.DataFrame({"arm": np.array(["A", "B"])[arms], "click": clicks.astype(int), "p": 0.5})


@pytest.mark.parametrize("propensity", [1, 0.999])
def test_a_deterministic_log_gets_no_verdict(propensity):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    rates = np.where(x > 0, 0.6, 0.2)  # for either arm
    log = pd.DataFrame(
        {"x": x, "arm": np.where(x > 0, "a", "b"), "click": rng.random(1500) < rates}
    )
    result = ulmc.evaluate(log.assign(p=propensity), **ROLES)
    assert "earns" not in str(result)
    assert "cannot tell ulmc and logging" in result.conclusions[1]
    assert "poor overlap" in result.warnings[0]
    assert ((result.estimates.low < 0.41) & (result.estimates.high > 0.39)).all()
    assert ((result.differences.low <= 0) & (result.differences.high >= 0)).all()


def test_an_ab_test_needs_no_propensity_column_and_gets_a_row_for_each_arm():
    log = ab_test(150, rates=(0.1, 0.6))
    result = ulmc.evaluate(log.drop(columns="p"), arm="arm", reward="click", propensity=0.5)
    assert result.estimates.equals(ulmc.evaluate(log, **ROLES).estimates)
    for arm, mean in log.groupby("arm").click.mean().items():
        assert result.estimates.value[f"always {arm}", "snips"] == pytest.approx(mean)
    assert result.conclusions[-1].startswith("always B earns more than always A")
    with pytest.raises(ValueError, match=r"must be in \(0, 1\], not 50"):
        ulmc.evaluate(log, arm="arm", reward="click", propensity=50)


def test_a_wrong_constant_propensity_gets_no_verdict():
    log = ab_test()
    result = ulmc.evaluate(log[(log.arm == "A") | (log.index < 400)], **ROLES)
    assert "cannot tell always B and always A" in result.conclusions[-1]
    assert "propensities" in result.conclusions[-1]


def test_the_best_of_many_equal_arms_is_seldom_called_better():
    claims = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        log = pd.DataFrame({"arm": rng.integers(8, size=1600), "click": rng.normal(size=1600)})
        claims += "earns" in " ".join(ulmc.evaluate(log.assign(p=1 / 8), **ROLES).conclusions[4:])
    assert claims <= 7  # at most 3 are expected, and about 30 without the allowance


def test_costs_are_minimised():
    result = ulmc.evaluate(ab_test(), **ROLES, minimize=True)
    assert result.estimates.value["ulmc", "dr"] == pytest.approx(0.1, abs=0.03)
    assert result.conclusions[1].startswith("ulmc costs less than logging")
    assert result.conclusions[-1].startswith("always A costs less than always B")


def test_heavy_tails_get_a_warning():
    log, rng = ab_test(), np.random.default_rng(1)
    assert not ulmc.evaluate(log.assign(click=rng.exponential(size=2000)), **ROLES).warnings
    (warning,) = ulmc.evaluate(log.assign(click=rng.lognormal(0, 2, 2000)), **ROLES).warnings
    assert "heavy-tailed" in warning


def test_policies_arms_and_functions_are_judged_together(tmp_path):
    ulmc.fit(click_log(2000, seed=1), **ROLES).save(tmp_path / "policy")
    log = click_log(4000, seed=0).assign(age=41)
    log.to_csv(tmp_path / "log.csv", index=False)

    def by_segment(contexts):
        assert contexts.dtypes.age == np.int64
        assert list(contexts) == ["segment", "age"]
        return np.where(contexts.segment == "north", "c", "a")

    rules = {
        "saved": tmp_path / "policy",
        "named": str(tmp_path / "policy"),
        "b": "b",
        "own": by_segment,
    }
    for source in (log, tmp_path / "log.csv"):
        result = ulmc.evaluate(source, **ROLES, policies=rules)
        for name, truth in {"saved": 0.6, "named": 0.6, "b": 0.3, "own": 0.1}.items():
            value, low, high, _ = result.estimates.loc[name, "dr"]
            assert abs(value - truth) < 0.8 * (high - low) < 0.07
        assert result.differences.high["own", "b"] < 0


def test_a_function_sees_a_files_flags_and_gaps_and_may_reorder_its_answer(tmp_path):
    log = ab_test().assign(is_new=np.arange(2000) % 2 == 0, note=[None, "old"] * 1000)
    log.assign(arm=log.arm == "B").to_csv(tmp_path / "log.csv", index=False)
    rules = {"flag": lambda c: ~c.is_new, "gap": lambda c: c.note.notna().sort_values()}
    values = ulmc.evaluate(tmp_path / "log.csv", **ROLES, policies=rules).estimates.value
    expected = log.click[(log.arm == "B") != log.is_new].mean()
    assert values["flag", "snips"] == values["gap", "snips"] == pytest.approx(expected)


def test_a_rule_with_an_unplayed_arm_changes_no_other_estimate():
    log, rules = ab_test(), {"new": lambda contexts: ["B", "C"] * 1000}
    alone, beside = (ulmc.evaluate(log, **ROLES, policies=given) for given in ({}, rules))
    assert beside.estimates.drop("new", level="policy").equals(alone.estimates)
    assert "never played ('C')" in beside.warnings[-1]
    assert "cannot tell new and" in beside.conclusions[-1]


def test_an_arm_that_a_few_rows_could_not_get_does_not_lose_by_them():
    rng, rows = np.random.default_rng(0), 100_000
    is_vip = rng.random(rows) < 0.04
    arms, clicks = rng.integers(3 - is_vip), rng.random(rows) < np.where(is_vip, 0.5, 0.05)
    log = pd.DataFrame({"arm": arms, "click": clicks, "p": 1 / (3 - is_vip)})
    result = ulmc.evaluate(log, **ROLES)
    assert "than always 2" not in str(result)
    assert "poor overlap for always 2" in result.warnings[-1]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"logging": "A"}, "choose another name"),
        ({"x": "C"}, "none of the log's arms, 'A', 'B'"),
        ({"x": lambda contexts: "A"}, "an arm for each of 2,000 rows"),
        ({"x": lambda contexts: ["A", None] * 1000}, "row 1: x returned no arm"),
        ({"x": lambda contexts: [0] * 2000}, "has none of x's arms"),
    ],
)
def test_a_bad_rule_is_refused(rules, message):
    with pytest.raises(ValueError, match=message):
        ulmc.evaluate(ab_test(), **ROLES, policies=rules)


@pytest.mark.parametrize("amount", [None, 0.5], ids=["rates", "amounts"])
def test_daily_totals_say_what_their_rows_do(amount):
    log = click_log(30_000, seed=0, rates=RATES)
    if amount:
        log["click"] *= np.random.default_rng(0).exponential(amount, len(log))
    rows = ulmc.evaluate(log, **ROLES)
    totals = ulmc.evaluate(daily_totals(log, 30), **ROLES, weight="n")
    assert totals.rows == 30_000
    widths = [result.estimates.high - result.estimates.low for result in (rows, totals)]
    assert ((totals.estimates.value - rows.estimates.value).abs() < 0.2 * widths[0]).all()
    # 58 degrees of freedom give a spread to 9%.
    np.testing.assert_allclose(widths[1], widths[0], rtol=0.35)


def test_one_mean_amount_an_arm_gives_no_interval():
    log = pd.DataFrame({"arm": ["A", "B"], "click": [2.5, 3.1], "n": 1000, "p": 0.5})
    with pytest.raises(ValueError, match="does not show how the rewards spread"):
        ulmc.evaluate(log, **ROLES, weight="n")
