import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.cli import main
from ulmc.reproduction import conditioning, paper
from ulmc.reproduction.moments import squared_distances
from ulmc.reproduction.panels import Runner, fitted_slope


@pytest.mark.parametrize("integrator", ["exponential", "ubu", "baoab"])
def test_distances_match_those_of_running_chains(integrator):
    curvatures, steps = np.array([0.05, 1.0]), np.array([1, 4, 20])
    found = squared_distances(integrator, 0.7, curvatures, steps, np.array([1, -2]), seed=0)
    x = np.tile([1, -2] / np.sqrt(curvatures), (40_000, 1))
    for count, distance in zip(steps, found, strict=True):
        options = {"step_size": 0.7, "steps": count, "integrator": integrator, "seed": 1}
        moved = ulmc.integrate(ulmc.Quadratic(curvatures), x, 0 * x, **options)[0] * curvatures**0.5
        squares = moved.mean(axis=0) ** 2 + (moved.std(axis=0) - 1) ** 2
        assert distance == pytest.approx(squares.mean(), abs=0.02)


def test_the_overdamped_distance_ends_at_its_known_bias_or_diverges():
    def limit(step_size):
        return squared_distances("lmc", step_size, np.ones(1), np.array([500]), np.ones(1), 0)[0]

    assert limit(0.5) == pytest.approx((np.sqrt(4 / 3) - 1) ** 2)
    assert limit(2.5) == np.inf


def test_a_fitted_slope_has_the_spread_that_it_reports():
    x, rng = np.array([1, 10, 100]), np.random.default_rng(0)
    samples = x**0.5 * rng.uniform(0.5, 1.5, (300, 20, 3))
    slopes, errors = np.transpose([fitted_slope(pd.DataFrame(s, columns=x)) for s in samples])
    assert slopes.mean() == pytest.approx(0.5, abs=4 * slopes.std() / 300**0.5)
    assert errors.mean() == pytest.approx(slopes.std(), rel=4 / 600**0.5)


@pytest.mark.parametrize("kappa", [10, 1000, 10_000])
def test_the_automatic_friction_is_within_a_factor_of_two_of_the_best(kappa):
    def efficiency(friction):
        sampler = conditioning.underdamped(friction, steps=int(kappa**0.5))
        return conditioning.efficiency(sampler, kappa, draws=8000, seed=0)

    # With over 300 effective draws, each figure is known to about a fifth.
    best = max(efficiency(each / kappa**0.5) for each in (0.25, 0.5, 1, 2, 4))
    assert efficiency("auto") > best / 2
    assert efficiency("auto") > kappa**0.5 / 5 * efficiency(2)


def test_tuning_keeps_the_best_step_and_notes_one_that_diverges(tmp_path):
    runner = Runner(tmp_path, quick=False)
    tuned = paper.underdamped(step_size=[1e-4, 0.5, 1e4], steps=[5, 10])
    values = runner.regret("a", paper.STANDARD, paper.EXACT | {"tuned": tuned}, seeds=6, x="steps")
    assert list(values.groupby(["curve", "x"]).size()) == [6] * 4
    assert set(values["step_size"].dropna()) == {0.5}
    assert len(runner.failures) == 2


def test_every_experiment_writes_a_figure_its_curves_and_its_part_of_the_report(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Runner, "seeds", lambda self, full: 2)
    monkeypatch.setattr(Runner, "rounds", lambda self, full: full // 100)
    ratings = tmp_path / "ratings.csv"
    ratings.write_text("restaurant,rating\na,5\na,4\nb,2\nb,4\n")
    assert main(["reproduce", "--out", str(tmp_path), "--quick", "--ratings", str(ratings)]) == 0
    report = (tmp_path / "report.md").read_text("utf-8")
    names = "regret dimension settings priors rates conditioning long_run restaurants"
    for name in names.split():
        curves = pd.read_csv(tmp_path / f"{name}.csv")
        assert np.isfinite(curves[["x", "value_mean", "value_se"]]).all(axis=None)
        assert all(f"| {curve} |" in report for curve in curves["curve"])
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    rates = pd.read_csv(tmp_path / "rates.csv", index_col="panel")
    for panel, claim in [("Concentration in n", -0.5), ("Rate of contraction", -1)]:
        slope = np.polyfit(*np.log(rates.loc[panel, ["x", "value_mean"]].to_numpy()).T, 1)[0]
        assert slope == pytest.approx(claim, abs=0.1)
