import copy

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.logs import ARMS, RATES, ROLES, SEGMENTS, click_log, with_noise
from ulmc.tables import notices

CONTEXTS = pd.DataFrame({"segment": SEGMENTS})


def rates(policy):
    return np.array([list(policy.expected_rewards({"segment": s}).values()) for s in SEGMENTS])


@pytest.fixture(scope="module")
def policy():
    return ulmc.fit(click_log(6000, seed=0), **ROLES)


def test_fit_recovers_the_click_rates(policy):
    assert (policy.arms, policy.model) == (tuple(ARMS), ulmc.Logistic())
    # The rarest cell has 600 rows, so a standard error is at most 0.02.
    np.testing.assert_allclose(rates(policy), RATES, atol=0.06)


def test_continuing_a_saved_policy_matches_fitting_at_once(policy, tmp_path):
    log = click_log(6000, seed=0)
    ulmc.fit(log[:1000], **ROLES).save(tmp_path / "policy")
    rest = log[1000:].rename(columns=str.upper).iloc[:, ::-1]
    continued = ulmc.fit(rest, **ROLES, policy=tmp_path / "policy")
    np.testing.assert_allclose(rates(continued), rates(policy), atol=0.005)


def test_continuing_adds_arms_and_leaves_the_original_alone(policy, caplog):
    before = rates(policy)
    continued = ulmc.fit(click_log(300, seed=1).replace("c", "d"), **ROLES, policy=policy)
    assert continued.arms == (*ARMS, "d")
    assert "added 1 arm to the policy: 'd'" in caplog.text
    assert "twice" not in caplog.text
    np.testing.assert_array_equal(rates(policy), before)
    ulmc.fit(click_log(6000, seed=0), **ROLES, policy=policy)
    assert "count twice" in caplog.text


def test_continuing_keeps_the_model(policy):
    with pytest.raises(ValueError, match="cannot be changed"):
        ulmc.fit(click_log(50, seed=1), **ROLES, policy=policy, model="linear")
    with pytest.raises(ValueError, match=r"row 0: column 'click' holds 2.*\[0, 1\]"):
        ulmc.fit(click_log(50, seed=1).assign(click=2), **ROLES, policy=policy)


def test_a_policy_with_settings_of_ones_own_can_be_filled():
    fresh = ulmc.ThompsonSampling(ARMS, ulmc.Linear(), half_life=5000, seed=0)
    fitted = ulmc.fit(click_log(3000, seed=0), **ROLES, policy=fresh)
    assert fitted.model == ulmc.Linear()
    assert rates(fitted).argmax(axis=1).tolist() == [0, 2]


def test_a_log_without_features_gives_a_plain_bandit():
    policy = ulmc.fit(click_log(2000, seed=0, rates=RATES[[0, 0]]), **ROLES, ignore=["segment"])
    assert policy.probabilities()["a"] > 0.9
    assert len(ulmc.decide(policy, CONTEXTS)) == 2


def test_a_row_that_the_policy_refuses_is_named_by_its_line(tmp_path):
    log = with_noise(click_log(notices.CHUNK_ROWS + 10, seed=0))
    log.loc[notices.CHUNK_ROWS + 5, ROLES["reward"]] = 7
    log.to_csv(tmp_path / "log.csv", index=False)
    fussy = ulmc.CustomModel(
        lambda eta, y: np.where(y == 7, -np.inf, -((y - eta) ** 2) / 2), lambda eta, y: y - eta
    )
    with pytest.raises(ValueError, match=f"line {notices.CHUNK_ROWS + 7}: .*7 is impossible"):
        ulmc.fit(tmp_path / "log.csv", **ROLES, model=fussy, ignore=["segment"])


def test_decide_draws_from_the_probabilities_that_it_reports():
    policy = ulmc.fit(click_log(30, seed=3, rates=np.full((2, 3), 0.5)), **ROLES, seed=0)
    twin, rows = copy.deepcopy(policy), 10_000
    contexts = pd.DataFrame({"segment": "south", "other": 1}, index=range(7, rows + 7))
    decisions = ulmc.decide(policy, contexts, seed=0)
    assert decisions.index.equals(contexts.index)
    for arm, chance in policy.probabilities({"segment": "south"}).items():
        drawn = decisions[decisions.arm == arm]
        assert abs(len(drawn) - rows * chance) < 4 * np.sqrt(rows * chance * (1 - chance)) + 1
        np.testing.assert_allclose(drawn.probability, chance)
    assert policy.select_many(contexts[:50]) == twin.select_many(contexts[:50])


def test_one_seed_repeats_a_batch_but_does_not_deal_every_batch_the_same_draws():
    policy = ulmc.fit(with_noise(click_log(30, seed=3, rates=np.full((2, 3), 0.5))), **ROLES)
    batches = [pd.DataFrame({"segment": "south", "noise": [k * 1e-6] * 100}) for k in (1, 1, 2)]
    first, again, other = (ulmc.decide(policy, batch, seed=0) for batch in batches)
    assert first.equals(again)
    assert not first.arm.equals(other.arm)


def test_a_policy_trained_on_arrays_takes_columns_in_order():
    policy = ulmc.ThompsonSampling(2, ulmc.Linear(), seed=0)
    X = np.random.default_rng(0).normal(size=(400, 2))
    arms = np.arange(400) % 2
    policy.update_many(arms, X[np.arange(400), arms], X)
    contexts = pd.DataFrame({"u": [2.0, -2.0], "v": [-2.0, 2.0]})
    assert ulmc.decide(policy, contexts, seed=0).arm.tolist() == [0, 1]
    with pytest.raises(ValueError, match="2 unnamed features"):
        ulmc.decide(policy, contexts.assign(w=1))
