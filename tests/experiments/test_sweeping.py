import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest

import ulmc
from support.processes import posix_only
from ulmc.experiments import executors, jobs, problems
from ulmc.support import checks

GRID = """
rounds = 300
seeds = 4
checkpoints = 3
[environments.clicks]
kind = "bernoulli"
means = [0.5, 0.3]
[environments.gaussian]
dimension = [2, 5]
[policies.ulmc]
temperature = [0.5, 1]
[policies.ucb]
"""
RUNS = 3 * 3 * 4
# Long enough that a sweep is still under way when a test steps in.
SLOW = GRID.replace("rounds = 300", "rounds = 2000").replace("bernoulli", "support.together:clicks")


def write(folder, text):
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def records(out):
    journal = out / "runs.jsonl"
    return journal.read_text().count("\n") if journal.exists() else 0


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextmanager
def midway(folder, *options):
    """Yield `ulmc sweep` on the slow grid, once two workers have begun and a few runs are done."""
    out = folder / "out"
    (folder / "workers").mkdir()
    command = [sys.executable, "-m", "ulmc", "sweep", write(folder, SLOW), "--out", out, *options]
    with psutil.Popen(
        command,
        cwd=Path(__file__).parents[1],  # where `support` is
        env=os.environ | {"ULMC_TEST_WORKERS": str(folder / "workers")},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as sweep:
        wait_for(lambda: records(out) >= 3)
        yield sweep


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The slow grid's results.csv, from one process."""
    folder = tmp_path_factory.mktemp("expected")
    ulmc.sweep(write(folder, SLOW), folder, workers=1)
    return (folder / "results.csv").read_text()


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        yield client


def test_the_table_is_tidy_and_holds_what_simulate_gives(tmp_path):
    table = ulmc.sweep(write(tmp_path, GRID), tmp_path, workers=2)
    saved = pd.read_csv(tmp_path / "results.csv")
    assert list(saved) == list(table)
    assert list(saved["regret"]) == pytest.approx(list(table["regret"]))
    assert len(table) == 3 * RUNS
    assert set(table["version"]) == {ulmc.__version__}
    assert table["error"].isna().all()
    rows = table.query("dimension == 5 and temperature == 0.5 and seed == 3")
    problem = problems.gaussian(3, dimension=5)
    options = problem.options | {"temperature": 0.5}
    policy = ulmc.ThompsonSampling(10, problem.model, seed=3, **options)
    regret = ulmc.simulate(problem.environment, policy, 300, seed=3).regret
    assert list(rows["round"]) == [100, 200, 300]
    assert list(rows["regret"]) == list(regret[99::100])


def test_two_processes_and_any_executor_give_the_same_table(tmp_path, expected):
    ulmc.sweep(write(tmp_path, SLOW), tmp_path / "processes", workers=2)
    with ThreadPoolExecutor(2) as threads:
        ulmc.sweep(write(tmp_path, SLOW), tmp_path / "threads", executor=threads)
    assert (tmp_path / "processes/results.csv").read_text() == expected
    assert (tmp_path / "threads/results.csv").read_text() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(
    ("quota", "cores"), [("250000 100000", 3), ("5000 100000", 1), ("max 100000", 8), (None, 8)]
)
def test_the_default_workers_keep_to_a_container_s_quota(quota, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(checks, "_CGROUP", tmp_path)
    if quota:
        (tmp_path / "cpu.max").write_text(quota + "\n")
    assert checks.usable_cores() == cores


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "cores"), [(250000, 3), (-1, 8)])
def test_the_default_workers_keep_to_a_quota_of_cgroups_1(quota, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(checks, "_CGROUP", tmp_path)
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(f"{quota}\n")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    assert checks.usable_cores() == cores


def test_dask_gives_the_same_table(tmp_path, expected, cluster):
    ulmc.sweep(write(tmp_path, SLOW), tmp_path, scheduler=cluster.scheduler.address)
    assert (tmp_path / "results.csv").read_text() == expected
    assert all(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_killed_worker_changes_nothing(tmp_path, expected, on_dask, request):
    options = ["--workers", "2"]
    if on_dask:
        client = request.getfixturevalue("cluster")
        options, pids = ["--scheduler", client.scheduler.address], client.run(os.getpid)
    with midway(tmp_path, *options) as sweep:
        victim = max(pids.values()) if on_dask else sweep.children(recursive=True)[-1].pid
        psutil.Process(victim).kill()
        assert records(tmp_path / "out") < RUNS
        sweep.communicate()
    assert sweep.returncode == 0
    assert (tmp_path / "out/results.csv").read_text() == expected


@pytest.mark.parametrize("ctrl_c", [pytest.param(True, marks=posix_only("killpg")), False])
def test_an_interrupted_sweep_resumes(tmp_path, expected, ctrl_c):
    out = tmp_path / "out"
    with midway(tmp_path, "--workers", "2") as sweep:
        if ctrl_c:
            os.killpg(sweep.pid, signal.SIGINT)
        else:
            sweep.kill()
        # The workers hold this pipe too, so it closes only if none is left behind.
        _, errors = sweep.communicate(timeout=60)
    killed = -signal.SIGKILL if os.name == "posix" else signal.SIGTERM  # as psutil ends a process
    assert sweep.returncode == (130 if ctrl_c else killed)
    assert "Traceback" not in errors
    assert records(out) < RUNS
    with open(out / "runs.jsonl", "a") as journal:
        journal.write('\n["cut short", [1.')
    ulmc.sweep(tmp_path / "grid.toml", out)
    assert records(out) == RUNS + 1
    assert (out / "results.csv").read_text() == expected


@pytest.mark.parametrize(
    ("old", "new", "redone"),
    [("[0.5, 1]", "[0.5, 2]", 12), ("seeds = 4", "seeds = [3, 9]", 9), ("= 300", "= 30", RUNS)],
)
def test_a_changed_grid_reuses_only_identical_runs(tmp_path, old, new, redone):
    ulmc.sweep(write(tmp_path, GRID), tmp_path)
    changed = write(tmp_path, GRID.replace(old, new))
    table = ulmc.sweep(changed, tmp_path)
    assert records(tmp_path) == RUNS + redone
    assert table.equals(ulmc.sweep(changed, tmp_path / "fresh"))


def test_a_changed_data_file_is_run_again(tmp_path):
    grid = "rounds = 50\nseeds = 1\n[policies.uniform]\n[environments.recorded]\n"
    path = write(tmp_path, grid + 'file = "data.csv"\narm = "arm"\nreward = "pay"')
    regrets = []
    for pay in (1.5, 3.0):
        (tmp_path / "data.csv").write_text(f"arm,pay\na,0\nb,{pay}\n")
        regrets.append(ulmc.sweep(path, tmp_path)["regret"].max())
    assert regrets[1] == 2 * regrets[0] > 0


def test_failing_runs_are_reported_and_the_rest_finish(tmp_path, caplog):
    grid = {
        "seeds": 2,
        "environments": {"gaussian": {}, "logistic": {}},
        "policies": {"exact": {}, "paper": {"step_size": 1e4, "gradient": "minibatch"}},
    }
    table = ulmc.sweep(grid, tmp_path).set_index(["environment", "policy"]).sort_index()
    assert table.loc["gaussian", "exact"]["regret"].notna().sum() == 2 * 20
    assert list(table.loc["gaussian", "paper"]["error"].str.contains("step")) == [True, True]
    assert table["regret"].isna().equals(table["error"].notna())
    assert "2 run(s) of exact on logistic failed" in caplog.text


class Fatal(dict):
    """Settings that end the process which unpickles them."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_run_that_kills_its_process_fails_alone():
    policies = [(Fatal if seed == 2 else dict)(kind="uniform") for seed in range(8)]
    todo = [
        jobs.Job({"kind": "gaussian"}, None, *run, [9])
        for run in zip(policies, range(8), strict=True)
    ]
    kinds = {}
    executors.on_processes(2, todo, lambda job, outcome: kinds.update({job.seed: type(outcome)}))
    assert kinds == {seed: str if seed == 2 else list for seed in range(8)}


def test_a_result_that_the_executor_drops_is_computed_again(tmp_path):
    class Flaky(ThreadPoolExecutor):
        failures = iter([False, True])

        def submit(self, function, job):
            return super().submit(int if next(self.failures, False) else function, job)

    with Flaky(1) as executor:
        table = ulmc.sweep(write(tmp_path, GRID), tmp_path, executor=executor)
    assert table["regret"].count() == 3 * RUNS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rounds", "ronds", "unknown key 'ronds'; did you mean 'rounds'"),
        ("dimension", "dimensions", r"\[environments.gaussian\]: unknown key 'dimensions'"),
        ("temperature", "temprature", r"\[policies.ulmc\]: unknown key 'temprature'"),
        ("policies.ucb", "policies.ubc", "unknown kind 'ubc'"),
        ("means = [0.5, 0.3]", "", "'means' is missing"),
        ("[0.5, 1]", "[0.5, -1]", "temperature must be"),
        ("[2, 5]", '"2"', "dimension must be a whole number"),
        ("[2, 5]", "[]", "dimension is an empty list"),
        ("seeds = 4", "seeds = [1, 1]", "seeds lists a value twice"),
        ("seeds = 4", "seeds = ", "grid.toml: .*line 3"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        ulmc.sweep(write(tmp_path, GRID.replace(old, new)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_table_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="would be lost"):
        ulmc.sweep(write(tmp_path, GRID), tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
