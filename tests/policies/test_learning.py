"""Regret with the default settings, in any units, with forgetting and with bounded memory."""

import pickle
from functools import partial

import numpy as np
import pytest

import ulmc
from support import bandits
from support.bandits import regrets
from support.exact import Regression
from support.policies import play, posterior, update, update_many


def assert_at_most(ours, factor, theirs):
    """Compare mean regrets, allowing two standard errors of the seeds' differences."""
    excess = ours - factor * theirs
    error = excess.std() / np.sqrt(len(excess))
    assert error < 0.15 * theirs.mean(), "too noisy to tell"
    assert excess.mean() < 2 * error, f"{ours.mean():.1f} against {theirs.mean():.1f}"


def test_every_configuration_learns(configured):
    play(configured, 1000, seed=2)
    assert play(configured, 500)[1] < 0.08  # choosing at random gives 0.25


@pytest.mark.parametrize(
    ("means", "rounds", "seeds"),
    [(bandits.SPREAD, 10_000, 60), (bandits.RARE, 30_000, 50), (bandits.ROTATED, 25_000, 20)],
    ids=["spread", "rare", "segments"],
)
def test_the_defaults_do_not_lock_onto_a_wrong_arm(means, rounds, seeds):
    ours = regrets(partial(bandits.segmented, means, rounds), seeds).sum(axis=1)
    assert_at_most(ours, 1.2, bandits.beta_regret(means, rounds, seeds))


def test_the_defaults_beat_textbook_exploration_on_varied_contexts():
    run = partial(regrets, partial(bandits.logistic, 3000, d=20), 20)
    assert run().sum() < run(temperature=1, explore=1).sum()


def test_a_minibatch_with_the_control_variate_matches_full_gradients():
    def run(**sampler):
        bandit, sampler = partial(bandits.logistic, 4000), ulmc.ULMC(**sampler)
        return regrets(bandit, 10, sampler=sampler, temperature=1, explore=1).sum(axis=1)

    assert_at_most(run(gradient="control_variate", batch_size=16), 1.2, run(gradient="full"))


def test_the_units_of_features_do_not_matter():
    def rescaled(seed):
        means, contexts = bandits.logistic(2000, seed)
        return bandits.Bandit(means, contexts * [1e3, 1e-3, 1, 50, 1e6] + [1e6, 0, -300, 1, 0])

    standard = regrets(partial(bandits.logistic, 2000), 30).sum(axis=1)
    assert_at_most(regrets(rescaled, 30).sum(axis=1), 1.05, standard)


@pytest.mark.parametrize(("level", "unit"), [(4, 1), (400, 100), (-1e6, 1), (0, 1e-6)])
def test_the_units_of_linear_rewards_do_not_matter(level, unit):
    def regret(seed, level, unit):
        policy, total = ulmc.ThompsonSampling(5, ulmc.Linear(), seed=seed), 0
        for noise in np.random.default_rng(seed).normal(size=1000).tolist():
            arm = policy.select()
            policy.update(arm, level + unit * (noise - arm / 4))
            total += arm / 4
        return total

    standard, ours = np.transpose([[regret(s, 0, 1), regret(s, level, unit)] for s in range(100)])
    assert standard.mean() < 80  # choosing at random gives 500
    assert_at_most(ours, 1.1, standard)


def test_late_shuffled_and_batched_rewards_give_the_same_posterior(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    case = Regression("Logistic", X, (X[:, 0] + rng.logistic(size=200) > 1) * 1.0, prior_sd=2)
    policy = make(ulmc.Logistic(prior_sd=2, intercept_sd=2))
    order = np.argsort(case.y)
    update_many(policy, X[order[:50]], case.y[order[:50]])
    for row in order[50:150]:
        update(policy, X[row], case.y[row], weight=0.25)
    update_many(policy, X[order[50:]], case.y[order[50:]], weights=[0.75] * 100 + [1] * 50)
    assert max(case.hamiltonian(200).errors(posterior(policy, draws=4000).draws)) < 0.12


def test_forgetting_recovers_when_the_best_arm_changes():
    run = partial(regrets, lambda _: bandits.switching(6000), 20, drift=False)
    forgetting, remembering = run(half_life=300), run()
    assert forgetting.sum() < 0.7 * remembering.sum()
    assert forgetting[:, -1000:].sum() < 1.5 * forgetting[:, 2000:3000].sum()


@pytest.mark.parametrize("model", [ulmc.Linear, ulmc.Logistic, ulmc.Poisson])
@pytest.mark.parametrize("max_history", [None, 10])
def test_an_unplayed_arm_halves_its_evidence_and_falls_back_to_its_prior(model, max_history):
    prior = {"intercept_mean": -1, "intercept_sd": 2}
    model = model(noise_sd=1, **prior) if model is ulmc.Linear else model(**prior)
    policy = ulmc.ThompsonSampling(2, model, half_life=500, max_history=max_history, seed=0)
    policy.update_many([0] * 40, [0.5] * 40, weights=[100] * 40)

    def draws_after(updates):
        for _ in range(updates):
            policy.update(1, 1.0)
        return policy.posterior(0, draws=4000).draws

    variance = draws_after(0).var()
    assert draws_after(1000).var() / variance == pytest.approx(4, rel=0.25)
    forgotten = draws_after(15_000)
    assert (forgotten.mean(), forgotten.std()) == pytest.approx((-1, 2), abs=0.2)


def test_max_history_bounds_the_saved_state(make):
    def sizes(**options):
        policy = make(**options)
        for seed, rounds in enumerate((1000, 5000)):
            play(policy, rounds, seed)
            yield len(pickle.dumps(policy))

    (early, late), (_, unbounded) = sizes(max_history=50), sizes()
    # Rows are folded a quarter at a time, so the size goes up and down a little.
    assert late < 1.1 * early < unbounded / 5


def test_max_history_costs_little_regret():
    run = partial(regrets, partial(bandits.logistic, 8000), 30)
    assert_at_most(run(max_history=100).sum(axis=1), 1.1, run().sum(axis=1))
