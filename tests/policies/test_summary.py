"""`summary` against closed forms and quadrature. Tolerances are about five Monte Carlo errors."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import ulmc
from support import parametric
from support.policies import future, question, shared, trained
from ulmc.cli import main

LINEAR = ulmc.Linear(prior_sd=1, noise_sd=1, intercept=False)


@pytest.mark.parametrize("options", [{}, {"temperature": 9, "explore": 0}, {"smoothing": True}])
@pytest.mark.parametrize(
    ("model", "error"),
    [(LINEAR, 0.03), (ulmc.GaussianLocation(), 0.03), (parametric.gaussian(1), 0.12)],
)
def test_gaussian_arms(model, error, options):
    policy = ulmc.ThompsonSampling(["a", "b"], model, arm_features=[[1], [1]], seed=0, **options)
    policy.update_many(["a", "b"], [1.0, 1.2], weights=[3, 15])
    table = policy.summary(control="a", values={"b": 2}, costs={"b": 1})
    mean, sd = np.array([0.75, 1.25]), np.array([0.5, 0.5])
    gap, spread = 0.5, np.sqrt(0.5)
    loss = spread * norm.pdf(gap / spread) - gap * norm.sf(gap / spread)
    exact = {
        "observations": [3, 15],
        "mean": mean,
        "low": mean - 1.96 * sd,
        "high": mean + 1.96 * sd,
        "p_best": [norm.sf(gap / spread), norm.cdf(gap / spread)],
        "expected_loss": [loss + gap, loss],
        "lift": [0, gap],
        "lift_low": [0, gap - 1.96 * spread],
        "lift_high": [0, gap + 1.96 * spread],
    }
    assert list(table.index) == ["a", "b"]
    assert list(table.columns) == list(exact)
    for name, values in exact.items():
        tolerance = error * (1.5 if name.endswith(("low", "high")) else 0.4)
        assert table[name].to_numpy() == pytest.approx(values, abs=tolerance), name


def test_few_clicks_match_quadrature():
    clicks, views = np.array([0, 2, 9]), np.array([30, 50, 200])
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(intercept_sd=3), seed=0)
    policy.update_many(range(3), clicks / views, weights=views)
    eta = np.linspace(-16, 4, 8001)[:, None]
    mass = np.exp(clicks * eta - views * np.logaddexp(0, eta) - eta**2 / 18)
    mass /= mass.sum(axis=0)
    below = mass.cumsum(axis=0)
    table = policy.summary()
    assert table["p_best"].to_numpy() == pytest.approx(
        (mass * below.prod(1)[:, None] / below).sum(0), abs=0.02
    )
    assert table["mean"].to_numpy() == pytest.approx((mass * expit(eta)).sum(0), rel=0.05)
    for name, level in (("low", 0.025), ("high", 0.975)):
        reached = [np.interp(table[name][arm], expit(eta[:, 0]), below[:, arm]) for arm in range(3)]
        assert reached == pytest.approx([level] * 3, abs=0.01)


def test_candidates_that_share_a_posterior_are_compared_jointly():
    policy = shared(LINEAR)
    policy.update([1.0], 1.0, weight=3)
    table = policy.summary([[1], [1], [1.1]], control=0)
    right = norm.cdf(0.75 / 0.5)
    assert table["p_best"].to_numpy() == pytest.approx([(1 - right) / 2] * 2 + [right], abs=0.01)
    assert table["lift_high"][2] == pytest.approx(0.1 * (0.75 + 1.96 * 0.5), abs=0.005)


def test_intervals_cover_rates_drawn_from_the_prior():
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(-2, 1, 600))
    policy = ulmc.ThompsonSampling(600, ulmc.Logistic(intercept_mean=-2, intercept_sd=1), seed=0)
    policy.update_many(range(600), rng.binomial(20, rates) / 20, weights=[20] * 600)
    table = policy.summary()
    assert ((table.low < rates) & (rates < table.high)).mean() == pytest.approx(0.95, abs=0.03)


def test_a_summary_changes_nothing(configured):
    before, asked = future(configured), question(configured, np.random.default_rng(0))
    table = configured.summary(asked)
    assert np.isfinite(table.to_numpy()).all()
    assert table["p_best"].sum() == pytest.approx(1)
    assert future(configured) == before


def test_an_unknown_control_is_refused(make):
    policy = trained(make())
    with pytest.raises(ValueError, match="control 'z'"):
        policy.summary(question(policy, np.random.default_rng(0)), control="z")


def test_the_command_prints_and_plots(tmp_path, capsys):
    policy = ulmc.ThompsonSampling([9.99, 12, "$a$_{"], ulmc.Logistic(), seed=0)
    policy.update_many(policy.arms, [0.1, 0.2, 0.1], [{"age": 30}] * 3, weights=[4000] * 3)
    policy.save(path := str(tmp_path / "policy"))
    assert main(["summary", path, "--context", "aeg=30"]) == 2
    assert "the policy's features, 'age', but has 'aeg'" in capsys.readouterr().err
    assert main(["summary", path]) == 0
    assert "4,000" in capsys.readouterr().out
    plot = tmp_path / "arms.png"
    assert (
        main(["summary", path, "--context", "Age=30", "--control", "9.990", "--plot", str(plot)])
        == 0
    )
    header, _, best, _ = map(str.split, capsys.readouterr().out.splitlines())
    shown = dict(zip(header, best, strict=True))
    assert (shown["arm"], shown["observations"], shown["p_best"]) == ("12", "4,000", "1.000")
    assert float(shown["lift"]) == pytest.approx(0.1, abs=0.002)
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_skewed_posterior_has_the_interval_of_a_grid(is_shared):
    x = np.linspace(-1, 1, 400)
    y = np.isin(np.arange(400), [90, 200, 260, 310, 350, 390])
    intercepts, slopes = np.meshgrid(np.linspace(-9, -2, 300), np.linspace(-4, 7, 300))
    log_density = -(intercepts**2 + slopes**2) / 2 / 5**2
    for feature, click in zip(x, y, strict=True):
        eta = intercepts + slopes * feature
        log_density += click * eta - np.logaddexp(0, eta)
    scores, weights = (intercepts - slopes).ravel(), np.exp(log_density).ravel()
    exact = np.quantile(scores, [0.025, 0.975], weights=weights, method="inverted_cdf")

    def errors(sampler, seed):
        model = ulmc.Logistic(prior_sd=5, intercept=False)
        rows = np.column_stack([np.ones(400), x])
        if is_shared:
            policy = ulmc.SharedThompsonSampling(model, sampler=sampler, seed=seed)
            policy.update_many(rows, y)
            found = policy.summary([[1, -1], [1, 1]])
        else:
            policy = ulmc.ThompsonSampling(1, model, sampler=sampler, seed=seed)
            policy.update_many([0] * 400, y, rows)
            found = policy.summary([1, -1])
        ends = found[["low", "high"]].to_numpy()[0]
        return (np.log(ends / (1 - ends)) - exact) / (np.ptp(exact) / 3.92)

    # In sds. The long tail's end has a Monte Carlo error of 0.08, and so 0.02 over these seeds.
    assert np.abs(np.mean([errors(None, seed) for seed in range(16)], axis=0)).max() < 0.1
    assert np.abs(errors(ulmc.Laplace(), 0)).max() > 0.3


@pytest.mark.parametrize(
    "model",
    [
        ulmc.ParametricModel(1, lambda t, X, y: X * (y - X @ t)[:, None], lambda t, X: X @ t),
        ulmc.CustomModel(lambda eta, y: -((y - eta) ** 2) / 2, lambda eta, y: y - eta),
    ],
    ids=["parametric", "custom"],
)
def test_a_model_of_one_s_own_is_summarised_at_a_named_context(model):
    policy = ulmc.ThompsonSampling(2, model, seed=0)
    policy.update_many([0] * 100, [2.0] * 100, [{"x": 1.0}] * 100)
    assert policy.summary({"x": 1.0})["mean"][0] == pytest.approx(2, abs=0.1)
    with pytest.raises(ValueError, match="'x'"):
        policy.summary({"y": 1.0})
