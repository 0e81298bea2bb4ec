import numpy as np
import pytest
from scipy import stats

from support.logs import LOGGING, RATES
from ulmc.evaluation.estimators import ESTIMATORS, Scores, inverse_propensity
from ulmc.evaluation.sample import Sample


def test_a_case_worked_by_hand():
    # The policy plays a with probability 0.8. The reward model says 0.5 for a and 0.25 for b,
    # hence 0.45 under the policy. The log has a, a, b, b, at propensities 0.5, 0.8, 0.5, 0.1.
    weights, rewards = np.array([1.6, 1.0, 0.4, 2.0]), np.array([1.0, 0.0, 1.0, 0.0])
    scores = Scores(weights, 0.45 - weights * np.array([0.5, 0.5, 0.25, 0.25]))
    values = {
        name: estimator(scores, Sample(rewards)).value for name, estimator in ESTIMATORS.items()
    }
    corrections = 0.8 - 0.5 + 0.3 - 0.5
    assert values == pytest.approx({"ips": 2 / 4, "snips": 2 / 5, "dr": 0.45 + corrections / 4})
    assert Sample(rewards).effective_size(weights) == pytest.approx(25 / 7.72)


@pytest.mark.parametrize("clicks", [0, 3, 46])
def test_the_interval_for_rare_clicks_is_wilsons(clicks):
    rewards = (np.arange(10_000) < clicks).astype(float)
    _, *interval = inverse_propensity(Scores(np.ones(10_000), np.zeros(10_000)), Sample(rewards))
    wilson = stats.binomtest(clicks, 10_000).proportion_ci(method="wilson")
    assert interval == pytest.approx(wilson, rel=2e-3, abs=1e-12)


def coverage(draw, truth, weights_of, rows):
    """Return each estimator's share of 1,000 logs, whose standard error is 0.007."""
    rng, covered = np.random.default_rng(0), dict.fromkeys(ESTIMATORS, 0)
    for _ in range(1000):
        agrees = rng.random(rows) < 0.5
        weights, sample = weights_of(agrees), Sample(draw(rng, agrees))
        for name, estimator in ESTIMATORS.items():
            _, low, high = estimator(Scores(weights, (1 - weights) * truth), sample)
            covered[name] += (low <= truth <= high) / 1000
    return covered


def test_intervals_cover_a_mean_near_1():
    def draw(rng, agrees):
        return (rng.random(len(agrees)) < np.where(agrees, 0.995, 0.005)).astype(float)

    assert min(coverage(draw, 0.995, lambda agrees: 2.0 * agrees, 300).values()) > 0.88


@pytest.mark.parametrize(
    ("draw", "truth", "rows"),
    [
        (lambda rng, agrees: rng.lognormal(0, 2, len(agrees)), np.exp(2), 500),
        (lambda rng, agrees: -1 - rng.pareto(1.5, len(agrees)), -3, 2000),
    ],
    ids=["log-normal", "negative Pareto"],
)
def test_intervals_cover_the_mean_of_heavy_tails(draw, truth, rows):
    covered = coverage(draw, truth, lambda agrees: 2.0 * agrees, rows)
    assert all(0.915 <= share <= 0.98 for share in covered.values()), covered


@pytest.mark.parametrize("rates", [RATES, RATES / 40], ids=["common", "rare"])
def test_intervals_cover_the_truth(rates):
    rng, logs, rows = np.random.default_rng(0), 1000, 1500
    policy = np.array([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]])
    truth = (policy * rates).sum(axis=1).mean()
    wrong_model = rates[::-1] / 2 + rates.mean() / 2
    covered = dict.fromkeys(ESTIMATORS, 0)
    for _ in range(logs):
        segments = rng.integers(2, size=rows)
        cells = segments, (rng.random((rows, 1)) > LOGGING.cumsum(axis=1)[segments]).sum(axis=1)
        rewards = (rng.random(rows) < rates[cells]).astype(float)
        weights = (policy / LOGGING)[cells]
        modelled = (policy * wrong_model).sum(axis=1)[segments] - weights * wrong_model[cells]
        for name, estimator in ESTIMATORS.items():
            _, low, high = estimator(Scores(weights, modelled), Sample(rewards))
            covered[name] += low <= truth <= high
    # The standard error of each share is 0.007.
    assert all(0.925 <= count / logs <= 0.975 for count in covered.values()), covered
