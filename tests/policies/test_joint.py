"""The dense posterior grows, useless words fade, and the first row settles nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import ulmc

PRIORS = {"prior_sd": 1, "intercept_sd": 2}
CITIES, GENRES = ["oslo", "lima", "rome"], ["jazz", "folk"]
# The width of a 95% interval from 2¹⁴ draws has a standard error of 0.75%. This is four of them.
WIDTH_ERROR = 0.03


def sds_of(table):
    return (table["high"] - table["low"]).to_numpy() / (2 * stats.norm.ppf(0.975))


def crossed_row(city, age, genre, price):
    context = [*(city == each for each in CITIES), age]
    candidate = [*(genre == each for each in GENRES), price]
    return np.r_[context, candidate, np.outer(context, candidate).ravel()]


@pytest.mark.parametrize("half_life", [None, 60])
@pytest.mark.parametrize("batch", [1, 7, 150])
def test_levels_and_products_have_the_exact_posterior(batch, half_life):
    """The reference is a policy that is given the same features as dense arrays."""
    rng = np.random.default_rng(0)
    columns = [rng.choice(CITIES, 150), rng.normal(size=150), rng.choice(GENRES, 150)]
    rows = list(zip(*columns, rng.normal(size=150), strict=True))
    X = np.array([crossed_row(*row) for row in rows])
    rewards = rng.normal(X @ rng.normal(size=X.shape[1]))
    model = ulmc.Linear(noise_sd=1, **PRIORS)
    policy, dense = (
        ulmc.SharedThompsonSampling(model, half_life=half_life, seed=0) for _ in range(2)
    )
    for first in range(0, 150, batch):
        part = slice(first, first + batch)
        items = [{"genre": genre, "price": price} for *_, genre, price in rows[part]]
        users = [{"city": city, "age": age} for city, age, *_ in rows[part]]
        policy.update_many(items, rewards[part], contexts=users)
        dense.update_many(X[part], rewards[part])
    offered = [{"genre": genre, "price": 2.0} for genre in GENRES]
    user = {"city": "lima", "age": -1.5}
    asked = np.array([crossed_row("lima", -1.5, genre, 2.0) for genre in GENRES])
    assert policy.expected_rewards(offered, context=user) == pytest.approx(
        dense.expected_rewards(asked), abs=1e-6
    )
    ratios = sds_of(policy.summary(offered, context=user)) / sds_of(dense.summary(asked))
    assert ratios == pytest.approx(1, abs=np.sqrt(2) * WIDTH_ERROR)


@pytest.mark.parametrize("family", [ulmc.Logistic, ulmc.Poisson])
def test_levels_that_always_come_together_are_not_counted_twice(family):
    rng = np.random.default_rng(0)
    policy, dense = (ulmc.ThompsonSampling(1, family(**PRIORS), seed=0) for _ in range(2))
    for level in rng.integers(2, size=300).tolist():
        reward = rng.random() < 0.3 + 0.3 * level
        policy.update(0, reward, {"city": CITIES[level], "genre": GENRES[level]})
        dense.update(0, reward, [1 - level, level, 1 - level, level])
    found, exact = policy.summary({"city": "oslo", "genre": "folk"}), dense.summary([1, 0, 0, 1])
    for column in ("low", "mean", "high"):
        assert found[column][0] == pytest.approx(exact[column][0], rel=0.15)


@pytest.mark.parametrize("model", [ulmc.Linear(), ulmc.Poisson()], ids=["Linear", "Poisson"])
def test_rows_that_are_gone_still_count_when_a_level_becomes_dense(model):
    """Among a thousand ids, `a` is rare at first. Its only rows with arm 0 are long gone."""
    policy, rng = ulmc.ThompsonSampling(2, model, max_history=100), np.random.default_rng(0)
    for t in range(2000):
        name = "a" if t % 50 == 49 else f"u{rng.integers(1000)}"
        policy.update(0, rng.poisson(9 if name == "a" else 3), {"id": name})
    before = policy.expected_rewards({"id": "a"})[0]
    for _ in range(1500):
        policy.update(1, rng.poisson(9), {"id": "a"})
    assert before > 6
    assert policy.expected_rewards({"id": "a"})[0] == pytest.approx(9, abs=9 - before + 0.5)


def test_ever_new_levels_leave_the_size_flat():
    policy, rng = ulmc.ThompsonSampling(2, ulmc.Logistic(), half_life=100), np.random.default_rng(0)
    sizes = []
    for t in range(30_000):
        policy.update(t % 2, rng.random() < 0.3, {"story": f"s{t // 50}", "user": f"u{t}"})
        if t % 250 == 249:
            sizes.append(len(pickle.dumps(policy)))
    assert max(sizes[80:]) < 1.2 * max(sizes[:40])


def regret(first, context_of, seed, rounds=2500):
    """One arm suits a high x, and the other a low one. `context_of` may leave x out."""
    policy, rng = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=seed), np.random.default_rng(seed)
    policy.update(0, 0, first)
    total = 0
    for x in rng.uniform(-2, 2, rounds).tolist():
        context = context_of(x, rng)
        chances = expit(np.array([x, -x]) * bool(context) - 1)
        arm = policy.decide(context).arm
        policy.update(arm, rng.random() < chances[arm], context)
        total += chances.max() - chances[arm]
    return total


@pytest.mark.parametrize(
    "first", [{"test": 1}, {"age": "45"}, {"age": 19850101}], ids=["other key", "text", "typo"]
)
def test_an_odd_first_row_costs_little(first):
    def context_of(x, rng):
        return {"age": 45 + 12 * x} if rng.random() < 0.8 else {}

    odd, usual = (
        np.median([regret(row, context_of, seed) for seed in range(6)])
        for row in (first, {"age": 45})
    )
    # Ignoring the age would cost about 390.
    assert odd < usual + 10


@pytest.mark.parametrize("family", [ulmc.Logistic, ulmc.Poisson, ulmc.Linear, ulmc.Revenue])
def test_useless_words_fade(family):
    means = [0.3, 0.5] if family is ulmc.Logistic else [2, 3]
    wrong, tables = 0, []
    for seed in range(3):
        policy, rng = ulmc.ThompsonSampling(2, family(), seed=seed), np.random.default_rng(seed)
        for _ in range(3000):
            context = {"words": [f"w{word}" for word in rng.integers(3000, size=20)]}
            arm = policy.decide(context).arm
            reward = (
                rng.random() < means[arm] if family is ulmc.Logistic else rng.poisson(means[arm])
            )
            policy.update(arm, reward, context)
            wrong += arm == 0
        tables.append(policy.summary(context).loc[1])
    assert wrong < 0.06 * 9000
    best = pd.DataFrame(tables).median()
    assert [best["low"], best["high"]] == pytest.approx([means[1]] * 2, rel=0.25)


def test_words_that_have_faded_come_back_when_they_prove_useful():
    policy, rng = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0), np.random.default_rng(0)
    right = []
    for t in range(6000):
        words = rng.choice(30, 3, replace=False)
        best = int(np.sum(words % 2) > 1)
        context = {"words": [f"w{word}" for word in words]}
        arm = policy.decide(context).arm
        policy.update(arm, rng.random() < (0.5 if t < 2000 else 0.1 + 0.8 * (arm == best)), context)
        right.append(arm == best)
    assert np.mean(right[-500:]) > 0.85


def test_ids_and_versions_stay_apart_and_spellings_of_a_word_do_not():
    policy = ulmc.ThompsonSampling(1, ulmc.Linear())
    policy.update(0, 1, {"id": "aB3x", "version": "3.1", "tags": ["C++"], "city": "OSLO"})
    policy = pickle.loads(pickle.dumps(policy))
    policy.update(0, 2, {"id": "Ab3X", "version": "3.10", "tags": ["C#"], "city": "Oslo"})
    assert set(policy.posterior(0, draws=4).names) == {
        *("intercept", "id=aB3x", "id=Ab3X", "version=3.1", "version=3.10"),
        *("tags=C++", "tags=C#", "city=OSLO"),
    }


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_summary_refuses_a_context_of_which_nothing_is_known(is_shared):
    policy = ulmc.ThompsonSampling(1, ulmc.Logistic())
    played, offered = 0, ()
    if is_shared:
        policy = ulmc.SharedThompsonSampling(ulmc.Logistic())
        played, offered = {"price": 1}, ([{"price": 1}],)
    whole = {"device": "mobile", "city": "oslo", "age": 30}
    policy.update(played, 1, context=whole)
    with pytest.raises(ValueError, match="no update has had the features 'devcie'"):
        policy.summary(*offered, context=whole | {"devcie": "mobile"})
    with pytest.raises(ValueError, match="every update has had the features 'city', 'age'"):
        policy.summary(*offered, context={"device": "mobile"})
    policy.update(played, 0, context={"device": "tablet"})
    assert len(policy.summary(*offered, context={"device": "mobile"})) == 1


@pytest.mark.parametrize("seed", [12, 30])
def test_a_vanishing_derivative_overflows_nothing(seed):
    """With these seeds, a field's first information is too small for a double."""
    rng = np.random.default_rng(seed)
    items = [
        {"sku": f"s{rng.integers(2000)}", "genre": f"g{rng.integers(20)}"}
        | {"price": rng.uniform(0, 50), "embedding": rng.normal(size=32)}
        for _ in range(500)
    ]
    users = [
        {"city": f"c{rng.integers(30)}", "device": f"d{rng.integers(3)}"}
        | {"plan": f"p{rng.integers(2)}", "age": rng.uniform(18, 80)}
        | {"spend": rng.uniform(0, 100), "visits": rng.integers(20)}
        for _ in items
    ]
    policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    policy.update_many(items, rng.random(500) < 0.1, contexts=users)
    means = policy.expected_rewards(items, context=users[0])
    assert np.mean([*means.values()]) == pytest.approx(0.1, abs=0.07)
