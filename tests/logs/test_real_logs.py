"""Logs as services and experiments leave them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ulmc
from support.logs import RATES, ROLES, SEGMENTS, click_log, daily_totals, with_noise

NAMES = {"arm": "arm", "reward": "click"}


def rates(policy):
    return np.array([list(policy.expected_rewards({"segment": s}).values()) for s in SEGMENTS])


def roll_out(rows=4000, shares=(0.1, 0.9)):
    """The new arm is better by 0.06, and gets its traffic as the base rate falls by 0.2."""
    rng, is_late = np.random.default_rng(0), np.arange(rows) >= rows / 2
    share = np.where(is_late, shares[1], shares[0])
    is_new = rng.random(rows) < share
    clicks = rng.random(rows) < 0.3 - 0.2 * is_late + 0.06 * is_new
    arms, propensities = np.where(is_new, "new", "old"), np.where(is_new, share, 1 - share)
    return pd.DataFrame({"arm": arms, "click": clicks, "p": propensities})


@pytest.mark.parametrize("as_totals", [False, True])
def test_a_roll_out_is_fitted_by_its_propensities(as_totals):
    log, options = roll_out(), {}
    if as_totals:
        log = log.groupby(["arm", "p"]).click.agg(click="mean", n="size").reset_index()
        options = {"weight": "n"}
    table = ulmc.fit(log, **ROLES, **options).summary(control="old")
    # The weighted difference has a standard error of 0.02.
    assert table.lift["new"] == pytest.approx(0.06, abs=0.05)
    # Totals that differ so much within an arm are overdispersed, which widens their interval.
    assert 0.06 < table.lift_high["new"] - table.lift_low["new"] < (0.6 if as_totals else 0.1)
    unweighted = ulmc.fit(log.drop(columns="p"), **NAMES, **options).expected_rewards()
    assert unweighted["old"] > unweighted["new"] + 0.05


@pytest.mark.parametrize("shares", [(0.01, 0.99), (0.05, 1)])
def test_a_steep_roll_out_gives_a_wide_interval_and_not_a_wrong_one(shares):
    new = ulmc.fit(roll_out(shares=shares), **ROLES).summary(control="old").loc["new"]
    assert new.lift_low < 0.06 < new.lift_high


def test_a_shuffled_roll_out_is_noticed_by_its_errors():
    lift = ulmc.fit(roll_out().sample(frac=1, random_state=0), **ROLES).summary(control="old").lift
    assert lift["new"] == pytest.approx(0.06, abs=0.05)


def test_unfair_comparisons_get_a_warning_and_no_verdict(caplog):
    even = click_log(2000, seed=0, rates=RATES[[0, 0]], logging=np.full((2, 3), 1 / 3))
    cases = {
        "as in a roll-out": roll_out().assign(p=0.5),
        "column 'label' settles the arm": even.assign(label=even.arm.str.upper()),
    }
    for warning, log in cases.items():
        ulmc.fit(log.drop(columns="p"), **NAMES)
        assert warning in caplog.text
        result = ulmc.evaluate(log, **ROLES)
        assert warning in result.warnings[-1]
        assert "earns" not in str(result)
    assert not ulmc.evaluate(even.sort_values(["arm", "click"]), **ROLES).warnings


def test_codes_that_look_like_decimals_keep_their_zeros(tmp_path):
    log = click_log(400, seed=0).replace({"north": "008.45", "south": "038.90"})
    log.to_csv(tmp_path / "log.csv", index=False)
    policy = ulmc.fit(tmp_path / "log.csv", **ROLES, categorical="segment")
    assert policy.posterior("a").names[1:] == ("segment=008.45", "segment=038.90")


def test_propensities_that_the_features_explain_cost_nothing():
    log = click_log(5000, seed=0, logging=np.array([[0.9, 0.05, 0.05], [0.05, 0.05, 0.9]]))
    plain = ulmc.fit(log.drop(columns="p"), **NAMES)
    np.testing.assert_array_equal(rates(ulmc.fit(log, **ROLES)), rates(plain))


@pytest.mark.parametrize("leak", ["conversion", "status", "delay", "with_tax", "visit"])
def test_an_outcome_among_the_features_gets_a_warning(leak, caplog):
    rng = np.random.default_rng(0)
    log = with_noise(click_log(3000, seed=0, rates=RATES / 5)).assign(is_bot=rng.random(3000) < 0.2)
    log["click"] *= ~log.is_bot * rng.lognormal(3, 0.5, 3000)
    bought = log.click > 0
    outcomes = {
        "conversion": bought,
        "status": np.where(bought, rng.choice(["paid", "sent"], 3000), "left"),
        "delay": np.where(bought, rng.random(3000), np.nan),
        "with_tax": 1.2 * log.click + rng.random(3000),
        "visit": bought | (rng.random(3000) < 0.2),
    }
    log[leak] = outcomes[leak]
    features = list(log.columns.drop(list(ROLES.values())))
    (warning,) = ulmc.evaluate(log, **ROLES, features=features).warnings
    assert f"column {leak!r} all but gives the reward away" in warning
    caplog.clear()
    ulmc.fit(log, **ROLES, features=features)
    assert warning in caplog.text


@pytest.mark.parametrize("model", ["logistic", "network"])
def test_the_order_of_the_columns_changes_nothing(model):
    log = with_noise(click_log(300, seed=0)).assign(age=np.arange(300) % 7)
    first, second = (ulmc.fit(x, **ROLES, model=model) for x in (log, log.iloc[:, ::-1]))
    assert ulmc.decide(first, log, seed=0).equals(ulmc.decide(second, log, seed=0))


def test_arrays_and_coefficients_keep_the_order_of_the_columns():
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["z", "a", "m"])
    policy = ulmc.fit(log.assign(arm=1, click=log @ [1, 2, 3]), **NAMES)
    policy = pickle.loads(pickle.dumps(policy))
    policy.update(1, 1.0, np.array([1.0, 0, 0]))
    policy.update_many([1, 1], [2, 3], np.eye(3)[1:])
    assert [policy.expected_rewards(row)[1] for row in np.eye(3)] == pytest.approx([1, 2, 3], 0.01)
    posterior = policy.posterior(1)
    assert posterior.names == ("intercept", "z", "a", "m")
    assert posterior.draws.reshape(-1, 4).mean(axis=0) == pytest.approx([0, 1, 2, 3], abs=0.02)


def test_a_later_decimal_arm_joins_the_whole_ones(tmp_path):
    first = pd.DataFrame({"arm": [0.0, 5.0], "click": [0, 1]})
    later = pd.DataFrame({"arm": [0.0, 5.0, 7.5], "click": [0, 1, 1]})
    later.to_csv(tmp_path / "later.csv", index=False)
    for source in (later, tmp_path / "later.csv"):
        assert ulmc.fit(source, **NAMES, policy=ulmc.fit(first, **NAMES)).arms == (0, 5, 7.5)


def test_a_saved_index_is_no_feature_and_a_null_is_a_level(tmp_path):
    log = click_log(400, seed=0)
    log.loc[::9, "segment"] = None
    log.set_axis(np.arange(400) % 7 * 1.5).to_parquet(tmp_path / "log")
    policy = ulmc.fit(tmp_path / "log", **ROLES)
    np.testing.assert_array_equal(rates(policy), rates(ulmc.fit(log, **ROLES)))


def test_nested_contexts_are_flattened_and_may_be_given_either_way(tmp_path):
    log = click_log(400, seed=0)
    records = [
        {"context": {"user": {"segment": row.pop("segment")}}, **row}
        for row in log.to_dict("records")
    ]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, records)))
    expected, nested = rates(ulmc.fit(log, **ROLES)), records[0]
    for source in (tmp_path / "log", pd.DataFrame(records), pl.DataFrame(records)):
        policy = ulmc.fit(source, **ROLES)
        np.testing.assert_array_equal(rates(policy), expected)
        assert policy.probabilities(nested) == policy.probabilities(log.iloc[0])
        assert ulmc.decide(policy, source, seed=0).equals(ulmc.decide(policy, log, seed=0))
        assert policy.select_many([nested, {"segment": "north"}])[1] == "a"
        assert policy.probabilities({"context": {}}) == policy.probabilities({"segment": None})


def test_numbers_under_changing_keys_stay_sparse_values():
    log = click_log(100, seed=0).assign(seen=[{f"item{row % 8}": 1.0} for row in range(100)])
    assert "seen=item7" in ulmc.fit(log.assign(arm="a"), **ROLES).posterior("a").names


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_missing_rewards_are_skipped_and_counted_or_given_a_value(frame, caplog):
    log = click_log(600, seed=0)
    late = frame(log.assign(click=log.click.mask(log.index >= 500)).to_dict("list"))
    np.testing.assert_array_equal(
        rates(ulmc.fit(late, **ROLES)), rates(ulmc.fit(log[:500], **ROLES))
    )
    assert "skipped 100 rows without a reward" in caplog.text
    assert "100 rows without a reward" in ulmc.evaluate(late, **ROLES).warnings[0]
    filled = ulmc.fit(log.assign(click=log.click.mask(log.index >= 500, 0)), **ROLES)
    np.testing.assert_array_equal(rates(ulmc.fit(late, **ROLES, default_reward=0)), rates(filled))


def test_a_row_keeps_its_place_when_others_are_skipped():
    log = pd.DataFrame({"arm": "a", "click": [None, 1, 0], "p": [None, 0.5, 2]})
    with pytest.raises(ValueError, match="row 2: column 'p' holds 2"):
        ulmc.fit(log, **ROLES)
    with pytest.raises(ValueError, match="no row has a reward"):
        ulmc.fit(log[:1], **ROLES)


def test_daily_totals_fit_as_their_rows_do_and_a_count_is_refused():
    log = click_log(6000, seed=0)
    totals = daily_totals(log, 30)
    policy = ulmc.fit(totals.round(3), **ROLES, weight="n")
    assert policy.model == ulmc.Logistic()
    np.testing.assert_allclose(rates(policy), rates(ulmc.fit(log, **ROLES)), atol=0.01)
    assert (
        ulmc.fit(totals.assign(click=totals.click / 1.37), **ROLES, weight="n").model
        == ulmc.Linear()
    )
    with pytest.raises(ValueError, match="a mean, not a total: for a count, use --out-of"):
        ulmc.fit(totals.assign(click=(totals.click * totals.n).round()), **ROLES, weight="n")


@pytest.mark.parametrize("items", [None, pd.DataFrame({"arm": [*"abc"]})], ids=["arms", "items"])
def test_a_policy_of_costs_chooses_the_lowest_ever_after(items, tmp_path):
    ulmc.fit(click_log(3000, seed=0), **ROLES, minimize=True, items=items).save(tmp_path / "policy")
    policy = ulmc.fit(click_log(100, seed=1), **ROLES, items=items, policy=tmp_path / "policy")
    north = {"segment": "north"}
    assert ulmc.decide(policy, pd.DataFrame([north]), items=items, seed=0).arm[0] == "c"
    asked, options, last = (
        ((north,), {}, "c") if items is None else ((items,), {"context": north}, 2)
    )
    assert policy.select(*asked, **options) == policy.decide(*asked, **options).arm == last
    row = policy.summary(*asked, **options).loc[last]
    assert row.low < row["mean"] == pytest.approx(0.1, abs=0.04)
    assert row.p_best > 0.99
    costs = {"c": 1} if items is None else [0, 0, 1]
    assert policy.select(*asked, **options, costs=costs) != last


@pytest.mark.parametrize("items", [None, pd.DataFrame({"arm": [*"abc"]})], ids=["arms", "items"])
def test_a_slate_is_drawn_from_the_eligible_arms_with_its_probabilities(items):
    policy = ulmc.fit(click_log(30, seed=3, rates=np.full((2, 3), 0.5)), **ROLES, items=items)
    rows = 4000
    contexts = pd.DataFrame(
        {
            "id": 2**60 + np.arange(rows),
            "segment": "south",
            "ok": [["c", "a"], "a,b,c"] * (rows // 2),
        }
    )
    slates = ulmc.decide(
        policy, contexts, items=items, keep="id", eligible="ok", k=3, floor=0.3, seed=0
    )
    assert list(slates) == ["id", "slot", "arm", "probability"]
    assert slates.id.equals(contexts.id[slates.index])
    assert slates.groupby("id").arm.agg(lambda arms: "".join(sorted(arms))).tolist() == [
        "ac",
        "abc",
    ] * (rows // 2)
    orders = slates[slates.index % 2 == 1].groupby("id").agg({"arm": "sum", "probability": "prod"})
    for _, drawn in orders.groupby("arm").probability:
        assert abs(len(drawn) - rows / 2 * drawn.iloc[0]) < 4 * np.sqrt(rows / 2 * drawn.iloc[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eligible": "typo"}, "row 1: column 'typo' names 'z', but the arms are"),
        ({"eligible": "none"}, "row 0: column 'none' is empty"),
        ({"keep": "arm"}, "cannot keep column 'arm'"),
        ({"k": 4}, "only 3 arms"),
    ],
)
def test_decide_refuses(options, message):
    contexts = click_log(2, seed=0).assign(typo=["a", "a|z"], none=None)
    with pytest.raises(ValueError, match=message):
        ulmc.decide(ulmc.fit(click_log(50, seed=0), **ROLES), contexts, **options)
