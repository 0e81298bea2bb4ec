import json

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.logs import LOGGING, RATES, ROLES, click_log, true_value, with_noise
from ulmc.evaluation.scorer import Scorer
from ulmc.logs import fingerprints
from ulmc.logs.log import Log
from ulmc.policies import learned
from ulmc.policies.base import engine_of
from ulmc.policies.tabulating import Tables


def test_a_log_worked_by_hand():
    log = pd.DataFrame({"arm": [*"aabb"], "click": [1, 0, 1, 0], "p": [0.5, 0.8, 0.25, 0.2]})
    # The uniform policy's weights are 1, 0.625, 2 and 2.5.
    estimates = ulmc.evaluate(log, **ROLES).estimates
    assert estimates.value["uniform", "ips"] == pytest.approx(3 / 4)
    assert estimates.value["uniform", "snips"] == pytest.approx(3 / 6.125)
    assert estimates.ess["uniform", "ips"] == pytest.approx(6.125**2 / 11.640625)
    assert estimates.value["logging"].tolist() == [0.5] * 3


def test_estimates_are_near_the_truth_and_the_model_helps():
    policy = ulmc.fit(click_log(100, seed=1), **ROLES)
    result = ulmc.evaluate(click_log(8000, seed=2), **ROLES, policy=policy)
    truths = {"logging": (RATES * LOGGING).sum() / 2, "uniform": RATES.mean()}
    truths |= {f"always {arm}": mean for arm, mean in zip("abc", RATES.mean(axis=0), strict=True)}
    for (name, _), row in result.estimates.iterrows():
        assert abs(row.value - truths.get(name, true_value(policy))) < 0.8 * (row.high - row.low)
    width = (result.estimates.high - result.estimates.low)["policy"]
    assert width["dr"] < 0.85 * width["ips"]
    assert "policy earns more than logging" in str(result)
    assert not result.warnings
    as_json = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert as_json["policies"]["policy"]["dr"]["low"] == result.estimates.low["policy", "dr"]


def test_our_policy_finds_the_best_arm_of_each_segment():
    estimate = ulmc.evaluate(click_log(4000, seed=0), **ROLES).estimates.loc["ulmc", "dr"]
    assert abs(estimate.value - 0.6) < 0.8 * (estimate.high - estimate.low) < 0.06


def test_no_row_is_scored_by_what_has_learned_from_it():
    # With as many features as an arm has rows, a policy can memorise rewards that are pure noise.
    log = click_log(300, seed=0, rates=np.full((2, 3), 0.5))
    log = log.join(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 80))))
    result = ulmc.evaluate(log, **ROLES)
    for estimator in ("snips", "dr"):
        value, low, high, _ = result.estimates.loc["ulmc", estimator]
        assert abs(value - 0.5) < 0.8 * (high - low)
    assert f"{log.click.sum()} positive rewards in 300 rows cannot tell ulmc and" in str(result)


def test_no_two_folds_learn_from_each_other(monkeypatch):
    log = click_log(50, seed=0).assign(row=np.arange(50), p=1 / 3)
    learned, saw = {}, np.zeros((50, 50), dtype=bool)
    teach, score = Log.teach, Scorer.predict

    def noting_teach(self, policy, rows):
        learned.setdefault(policy, []).extend(rows)
        teach(self, policy, rows)

    def noting_score(self, policy, log, rows):
        saw[np.ix_(rows, learned[policy])] = True
        return score(self, policy, log, rows)

    monkeypatch.setattr(Log, "teach", noting_teach)
    monkeypatch.setattr(Scorer, "predict", noting_score)
    ulmc.evaluate(log, **ROLES, features=["row"])
    assert (saw.sum(axis=1) == 20).all()
    assert not (saw & saw.T).any()


@pytest.mark.parametrize(
    ("distinct_rows", "rows"),
    [
        (False, np.arange(1000)),
        (False, np.arange(1000)[::-1]),
        (False, np.arange(2000)),
        (True, np.arange(900, 2000)),
        (True, np.arange(0, 1000, 10)),
    ],
    ids=["same", "reordered", "grown", "overlapping", "sampled"],
)
def test_a_policy_is_not_scored_on_its_own_log(distinct_rows, rows, tmp_path):
    log = with_noise(click_log(2000, seed=0)) if distinct_rows else click_log(2000, seed=0)
    ulmc.fit(log[:1000], **ROLES).save(tmp_path / "policy")
    log.iloc[rows, ::-1].to_csv(tmp_path / "log.csv")
    with pytest.raises(ValueError, match="trained on rows of"):
        ulmc.evaluate(tmp_path / "log.csv", **ROLES, policy=tmp_path / "policy")


@pytest.mark.parametrize("form", ["frame", "wide array", "levels", "shared"])
def test_rows_that_were_learned_in_batches_get_no_verdict_and_fresh_ones_do(form):
    rng = np.random.default_rng(0)
    contexts = pd.DataFrame(rng.normal(size=(1200, 400 if form == "wide array" else 20)))
    contexts = contexts.add_prefix("x")
    if form == "levels":
        contexts = pd.DataFrame({"city": rng.integers(100, size=1200)}).map("city {}".format)
    log = contexts.assign(arm=rng.choice(["a", "b"], 1200), click=rng.integers(2, size=1200), p=0.5)
    items = pd.DataFrame({"arm": ["a", "b"]}) if form == "shared" else None
    policy = ulmc.ThompsonSampling(["a", "b"], ulmc.Logistic(), explore=0, seed=0)
    if form == "shared":
        policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    for rows in np.split(rng.permutation(600), 3):
        played = log[["arm"]].iloc[rows] if form == "shared" else log.arm[rows]
        batch = contexts.iloc[rows].to_numpy() if form == "wide array" else contexts.iloc[rows]
        policy.update_many(played, log.click[rows], contexts=batch)
    own = log[:600] if form == "levels" else log[300:900]
    found = ulmc.evaluate(own, **ROLES, policy=policy, items=items)
    assert "policy and logging apart: the policy has learned from these" in found.conclusions[1]
    assert "policy earns" not in str(found)
    assert "has learned" not in str(ulmc.evaluate(log[600:], **ROLES, policy=policy, items=items))


def test_a_policy_s_rare_choices_recur_in_a_fresh_log_that_is_not_its_own():
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(["a", "b"], ulmc.Logistic(), seed=0)
    taught, fresh = (
        pd.DataFrame({"arm": np.where(rng.random(8000) < share, "b", "a"), "p": 0.5}).assign(
            click=rng.integers(2, size=8000), size=rng.integers(100, size=8000) / 10
        )
        for share in (0.01, 0.5)
    )
    policy.update_many(taught.arm, taught.click, taught[["size"]])
    assert "has learned" not in str(ulmc.evaluate(fresh, **ROLES, policy=policy))


@pytest.mark.parametrize("values", [1, 30, 300, 3000, 10**6])
def test_rows_that_recur_by_chance_are_not_taken_for_the_training_log(values):
    rng = np.random.default_rng(0)
    for _ in range(30):
        policy = ulmc.ThompsonSampling(2, ulmc.Logistic())
        first, second = (rng.integers(6 * values, size=n).astype(np.uint64) for n in (1000, 3000))
        first, second = (fingerprints.RowHashes(learned.mix(x), x) for x in (first, second))
        fingerprints.remember(policy, first)
        assert not fingerprints.has_learned(policy, second)


def test_warnings_of_poor_overlap_and_wrong_propensities(caplog):
    log = click_log(1000, seed=0)
    rare = log.assign(p=log.p.where(log.index > 0, 0.001))
    result = ulmc.evaluate(rare, **ROLES)
    assert "effective sample size is" in result.warnings[0]
    assert result.conclusions[0].endswith("cannot tell uniform and logging apart: poor overlap.")
    assert "poor overlap for uniform" in caplog.text
    assert "wrong propensities" in ulmc.evaluate(log.assign(p=log.p / 2), **ROLES).warnings[0]


def test_a_policy_and_a_log_may_have_different_arms():
    policy = ulmc.fit(click_log(1000, seed=1).replace("c", "d"), **ROLES)
    result = ulmc.evaluate(click_log(1000, seed=2), **ROLES, policy=policy)
    assert "arms that the log never played ('d')" in result.warnings[-1]
    with pytest.raises(ValueError, match="none of the policy's arms"):
        ulmc.evaluate(click_log(50, seed=2).assign(arm="z"), **ROLES, policy=policy)


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("form", ["arms", "arm features", "shared"])
def test_a_table_has_the_answers_to_its_rows_own_questions(form, minimize):
    rng = np.random.default_rng(0)
    # Most contexts recur, with the same offer or with another.
    contexts = [{"city": f"c{i % 2}", "tags": ["x", f"t{i % 3}"], "age": i % 2} for i in range(60)]
    arms, clicks = rng.integers(3, size=60), rng.integers(2, size=60)
    eligible = rng.random((60, 3)) < 0.7
    values, costs = rng.integers(1, 3, (2, 60, 1)) * np.array([[[1, 2, 3]], [[0, 0.1, 0.3]]])
    items = [{"name": name} for name in "abc"] if form == "shared" else None
    if items:
        policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
        policy.update_many([items[arm] for arm in arms], clicks, contexts=contexts)
    else:
        features = None if form == "arms" else rng.normal(size=(3, 2))
        contexts = contexts if features is None else [None] * 60
        policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), arm_features=features, seed=0)
        policy.update_many(arms, clicks, contexts)
    engine_of(policy).configure(minimize=minimize)

    tables = Tables(policy, contexts, items)
    rewards, chances = tables.rewards(), tables.probabilities(eligible, values, costs)
    assert not eligible.any(axis=1).all()
    assert not chances[~eligible].any()
    for row in np.flatnonzero(eligible.any(axis=1)):
        shown = {"context": contexts[row]} | ({"candidates": items} if items else {})
        offer = {"values": values[row], "costs": costs[row]}
        if not items:
            offer = {name: dict(enumerate(amounts)) for name, amounts in offer.items()}
        means = policy.expected_rewards(**shown)
        alone = policy.probabilities(**shown, **offer, eligible=np.flatnonzero(eligible[row]))
        for arm in np.flatnonzero(eligible[row]):
            assert rewards[row, arm] == pytest.approx(means[arm])
            assert chances[row, arm] == pytest.approx(alone[arm])
