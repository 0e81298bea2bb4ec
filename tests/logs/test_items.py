from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.cli import main

ROLES = {"arm": "film", "reward": "click", "propensity": "p"}
FILMS = pd.DataFrame({"film": range(100, 112), "genre": ["drama", "comedy", "horror"] * 4})
LIKES = {"Oslo": "drama", "Lima": "comedy"}
USERS = pd.DataFrame({"city": ["Oslo", "Lima"] * 100})
GENRES = dict(zip(FILMS.film, FILMS.genre, strict=True))


def film_log(rows, seed):
    """Each city likes a genre, and everyone likes film 102 a little."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"city": rng.choice([*LIKES], rows), "film": rng.choice(FILMS.film, rows)})
    liked = log.city.map(LIKES) == log.film.map(GENRES)
    rates = np.where(liked, 0.7, np.where(log.film == 102, 0.4, 0.1))
    return log.assign(click=rng.random(rows) < rates, p=1 / len(FILMS))


@pytest.fixture(scope="module")
def policy():
    return ulmc.fit(film_log(3000, seed=0), **ROLES, items=FILMS)


def test_items_share_their_features_and_learn_their_own_rates(policy):
    items = [*FILMS.to_dict("records"), {"film": 999, "genre": "comedy"}]
    oslo, lima = (policy.expected_rewards(items, context={"city": city}) for city in LIKES)
    assert oslo[12] < 0.3 < 0.5 < lima[12]
    assert oslo[2] > oslo[5] + 0.15
    assert items[policy.decide(items, context={"city": "OSLO"}, floor=0).arm]["genre"] == "drama"


def test_decide_reports_ids_from_a_changed_catalogue_and_leaves_the_policy_alone(policy, tmp_path):
    items = pd.DataFrame({"Genre": ["comedy", "drama", "opera"], "FILM": ["new", "100", "=1"]})
    policy.save(tmp_path / "before")
    decisions = ulmc.decide(policy, USERS, items=items, seed=0)
    assert [decisions.arm[start::2].mode()[0] for start in (0, 1)] == ["100", "new"]
    chances = policy.probabilities(items, context={"city": "Oslo"})
    assert decisions.probability[::2].max() == pytest.approx(chances[1])
    policy.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_evaluate_scores_shared_policies(policy):
    for name, given in (("ulmc", None), ("policy", policy)):
        result = ulmc.evaluate(film_log(2000, seed=1), **ROLES, items=FILMS, policy=given)
        value, low, high, _ = result.estimates.loc[name, "dr"]
        assert abs(value - 0.7) < 0.8 * (high - low) < 0.12
    with pytest.raises(ValueError, match="trained on rows of"):
        ulmc.evaluate(film_log(3000, seed=0), **ROLES, items=FILMS, policy=policy)


def test_continuing_learns_a_new_item(policy):
    items = pd.concat([FILMS, pd.DataFrame({"film": [7], "genre": "horror"})])
    log = film_log(200, seed=2).assign(film=7, click=1)
    continued = ulmc.fit(log, **ROLES, items=items, policy=policy)
    before, after = (p.expected_rewards(items, context=USERS[:1])[12] for p in (policy, continued))
    assert before < 0.4 < 0.8 < after


def test_options_name_the_columns_of_either_table():
    items = FILMS.assign(plot=FILMS.genre + " at sea", year=1990)
    policy = ulmc.fit(film_log(1000, seed=0), **ROLES, items=items, features="city", text="plot")
    offered = [{"film": 0, "plot": "Comedy, at sea!"}, {"film": 1, "plot": "Drama, at sea!"}]
    rewards = policy.expected_rewards(offered, context={"city": "Lima"})
    assert rewards[0] > rewards[1] + 0.15


def test_a_log_needs_no_context_and_its_copy_of_an_items_column_is_none(caplog):
    log = film_log(1000, seed=0).drop(columns="city")
    policy = ulmc.fit(log.merge(FILMS), **ROLES, items=FILMS)
    assert "left out column 'genre' of the log" in caplog.text
    rewards = policy.expected_rewards(FILMS)
    assert rewards[0] > rewards[5] + 0.15
    assert (ulmc.decide(policy, USERS, items=FILMS, seed=0).arm == 105).mean() < 0.05


@pytest.mark.parametrize("named", [True, False])
def test_a_shared_policy_that_fit_did_not_make(named):
    items = pd.DataFrame({"sku": ["a", "b"], "u": [1.0, 0.0], "v": [0.0, 1.0]})
    policy, played = (
        ulmc.SharedThompsonSampling(ulmc.Logistic()),
        items[["u", "v"]].loc[[0, 1] * 99],
    )
    policy.update_many(played if named else played.to_numpy(), played.v)
    assert ulmc.decide(policy, USERS, items=items, arm="sku", seed=0).arm.mode()[0] == "b"
    with pytest.raises(ValueError, match="name the items' id column with --arm"):
        ulmc.decide(policy, USERS, items=items)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"items": FILMS.rename(columns={"film": "id"})}, "no column 'film'.*the log's arm column"),
        ({"items": FILMS[1:]}, r"row \d+: column 'film' holds 100.* has no such item"),
        ({"items": FILMS.iloc[[0, 1, 0]]}, "row 2: column 'film' holds 100, but an earlier row"),
        ({"items": FILMS, "ignore": "typo"}, "no column 'typo' in the data frame or the items'"),
        ({"items": FILMS.assign(v=["[1]"] * 11 + ["[1, 2]"])}, "items' data frame, row 11"),
        ({"policy": ulmc.SharedThompsonSampling(ulmc.Logistic())}, "give it --items"),
        ({"policy": ulmc.ThompsonSampling(2, ulmc.Logistic()), "items": FILMS}, "takes no --items"),
    ],
)
@pytest.mark.parametrize("command", [ulmc.fit, ulmc.evaluate])
def test_a_mistake_is_named(command, options, message):
    with pytest.raises(ValueError, match=message):
        command(film_log(100, seed=0), **ROLES, **options)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tables = {"log": film_log(1000, 0), "later": film_log(1000, 1), "films": FILMS, "users": USERS}
    for name, table in tables.items():
        table.to_csv(name, index=False)
    roles = "--arm film --reward click --propensity p --items films"
    assert main(f"fit log {roles} --out policy".split()) == 0
    assert main(f"evaluate later {roles} --policy policy".split()) == 0
    assert "policy earns more than logging" in capsys.readouterr().out
    assert main(["decide", "policy", "users", "--items", "films", "--out", "chosen"]) == 0
    assert (pd.read_csv("chosen").arm.map(GENRES) == USERS.city.map(LIKES)).mean() > 0.9
    assert main(f"fit log {roles} --out films".split()) == 2
    assert Path("films").read_text().startswith("film,genre")
