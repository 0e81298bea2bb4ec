"""A user's policy, model and environment, named by import path."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import ulmc
from ulmc.cli import main
from ulmc.experiments import grids, jobs

MINE = """
from pathlib import Path
import ulmc

PICK = 0
NUMBER = 3
COINS = ulmc.BernoulliBandit({"low": 0.25, "high": 0.75})
TIGHT = ulmc.Linear(prior_sd=0.1, intercept_sd=0.1, noise_sd=1)
READY = ulmc.Uniform(2)

def tight():
    return TIGHT

def coins(gap=0.5, width=None):
    return ulmc.BernoulliBandit([0.25, 0.25 + gap])

def seeded(seed, file=None):
    return coins((seed + 1) / (int(Path(file).read_text()) if file else 10))

def shared(arms, **options):
    return ulmc.SharedThompsonSampling(ulmc.Logistic(), **options)

def broken(arms):
    return {}["oops"]

class Steady(ulmc.Environment):
    arms = ("a", "b")
    def rounds(self, rng):
        while True:
            yield None, lambda k: (k, k, 1 - k)

class Armless(Steady):
    arms = None

class Fixed:
    def __init__(self, arms, width=None, version=None):
        self.arm = arms[PICK]
    def select(self, context):
        return self.arm
    def update(self, arm, reward, context):
        pass
"""
SHORT = {"rounds": 40, "seeds": 2}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in a folder with mine.py, and leave no trace of it in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr("ulmc.experiments.sources._digests", {})
    Path("mine.py").write_text(MINE)
    yield
    for name in ("mine", "kit", "kit.inner"):
        sys.modules.pop(name, None)


def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


def grid(environment="mine:coins", policy="mine:Fixed"):
    tables = [{"kind": item} if isinstance(item, str) else item for item in (environment, policy)]
    return SHORT | {
        "checkpoints": 1,
        "environments": {"e": tables[0]},
        "policies": {"p": tables[1]},
    }


def sweep(*tables):
    with ThreadPoolExecutor(1) as thread:
        return ulmc.sweep(grid(*tables), "out", executor=thread)


def final(policy, **options):
    return ulmc.run(policies=[policy], **SHORT, **options)["regret_mean"].iloc[-1]


@pytest.mark.parametrize(
    ("environment", "regret"),
    [("mine:COINS", 20), ("mine.coins", 20), ("mine:Steady", 40), ("mine:seeded", 6)],
)
def test_an_environment_is_an_instance_a_factory_or_a_class(environment, regret):
    assert final("mine:Fixed", environment=environment) == pytest.approx(regret)
    assert sweep(environment, "mine.Fixed")["regret"].mean() == pytest.approx(regret)


def test_a_policy_gets_the_seed_and_a_model_that_it_requires():
    options = {"environment": "mine:coins", "model": "Logistic"}
    assert final("ulmc:ThompsonSampling", **options) == final("ulmc", **options)
    assert final("ulmc:Uniform") == final("uniform")
    coins = ulmc.BernoulliBandit([0.25, 0.75])
    policies = [ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=seed) for seed in range(2)]
    runs = [ulmc.simulate(coins, policies[seed], 40, seed=seed) for seed in range(2)]
    assert list(sweep("mine:coins", "mine:shared")["regret"]) == [run.regret[-1] for run in runs]


@pytest.mark.parametrize(
    "problem",
    [
        {},
        {"environment": ulmc.BernoulliBandit([0.2, 0.8])},
        {"table": pd.DataFrame({"a": [0, 1], "r": [0.5, 1.5]}), "arm": "a", "reward": "r"},
    ],
)
def test_a_model_replaces_the_problems(problem):
    tight = ulmc.Linear(prior_sd=0.1, intercept_sd=0.1, noise_sd=1)
    regrets = {final("ulmc", model=m, **problem) for m in ("mine:TIGHT", "mine:tight", tight)}
    assert len(regrets) == 1
    assert final("ulmc", **problem) not in regrets


@pytest.mark.parametrize("kind", ["ulmc", "ulmc:ThompsonSampling"])
def test_a_policys_model_overrides_its_environments(kind):
    environment = {"kind": "mine:coins", "model": ["logistic", "mine:TIGHT"]}
    inherited = list(sweep(environment, kind)["regret"])
    assert inherited[:2] != inherited[2:]
    table = sweep(environment, {"kind": kind, "model": "mine:TIGHT"})
    assert list(table["regret"]) == inherited[2:] * 2
    assert set(table["environment_model"]) == {"logistic", "mine:TIGHT"}


def test_keys_are_passed_on_and_each_keeps_a_column():
    environment = {"kind": "mine:coins", "gap": [0.25, 0.5], "width": [[1, 2]]}
    table = sweep(environment, {"kind": "mine:Fixed", "width": 3, "version": "b"})
    assert list(table["regret"]) == [10, 10, 20, 20]
    columns = ["gap", "environment_width", "policy_width", "policy_version", "version"]
    assert list(table.loc[0, columns]) == [0.25, "[1, 2]", 3, "b", ulmc.__version__]


def test_an_environments_file_is_hashed_and_its_seed_still_counts():
    for divisor in (4, 8):
        Path("divisor").write_text(str(divisor))
        table = sweep({"kind": "mine:seeded", "file": "divisor"})
        assert list(table["regret"]) == [40 / divisor, 80 / divisor]


@pytest.mark.parametrize("path", ["mine:Fixed", "kit:Fixed", "kit.inner.Fixed"])
def test_only_an_edit_makes_a_sweep_run_again(path):
    Path("kit").mkdir()
    Path("kit/__init__.py").write_text("from kit.inner import Fixed")
    Path("kit/inner.py").write_text(MINE)
    assert list(sweep("mine:coins", path)["regret"]) == [20, 20]
    sweep("mine:coins", path)
    assert Path("out/runs.jsonl").read_text().count("\n") == 2
    edit("mine.py" if "mine" in path else "kit/inner.py", "PICK = 0", "PICK = 1")
    assert list(sweep("mine:coins", path)["regret"]) == [0, 0]


def test_an_edit_after_the_users_own_import_is_what_runs():
    sys.path.insert(0, os.getcwd())
    os.utime(importlib.import_module("mine").__spec__.cached, (0, 0))
    edit("mine.py", "PICK = 0", "PICK = 1")
    assert list(sweep()["regret"]) == [0, 0]


def test_an_edited_model_is_not_kept_with_a_table():
    Path("r.csv").write_text("a,r\nx,0\ny,1\n")
    table = {"kind": "recorded", "file": "r.csv", "arm": "a", "reward": "r", "model": "mine:TIGHT"}
    policy = {"kind": "ulmc", "explore": 1}  # which a tight prior keeps undecided
    before = sweep(table, policy)["regret"].sum()
    edit("mine.py", "_sd=0.1", "_sd=9.0")
    assert sweep(table, policy)["regret"].sum() < before


def test_a_worker_refuses_other_code_than_the_sweeps():
    _, job = grids.expand(grid())[0]
    edit("mine.py", "PICK = 0", "PICK = 1")
    assert "is not the code that the sweep started with" in jobs.perform(job)


def test_new_workers_find_modules_here_and_beside_the_grid():
    Path("grids").mkdir()
    Path("grids/beside.py").write_text(MINE)
    Path("grids/g.toml").write_text(
        'rounds = 40\nseeds = 2\n[environments."beside:coins"]\n[policies."mine:Fixed"]'
    )
    # Like the installed command, -P leaves the current directory off the path. Unlike a spawned
    # process, and like Dask's, these workers do not inherit the sweep's path.
    code = """if True:
        import concurrent.futures as futures, multiprocessing, ulmc
        with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(int).result()
            print(ulmc.sweep("grids/g.toml", "out", executor=pool)["regret"].max())
    """
    assert float(subprocess.check_output([sys.executable, "-P", "-c", code])) == 20


def test_the_command_keeps_the_case_of_paths_and_ignores_that_of_families(capsys):
    flags = "run --rounds 40 --seeds 2 --environment mine:Steady --policy mine:Fixed --model"
    for model in ("mine:TIGHT", "LINEAR"):
        assert main([*flags.split(), model]) == 0
        assert capsys.readouterr().out.split()[-2:] == ["mine:Fixed", "40"]


@pytest.mark.parametrize(
    ("role", "path", "cause"),
    [
        ("policy", "absent:Fixed", "No module named 'absent'"),
        ("policy", "mine:Absent", "has no 'Absent'"),
        ("policy", "mine.py:Fixed", "write mine:Name"),
        ("policy", "mine:", "not an import path"),
        ("policy", "mine:NUMBER", "a policy needs select and update"),
        ("policy", "mine:READY", "each run needs a new one"),
        ("policy", "mine:Steady", "cannot make a policy"),
        ("policy", "mine:broken", "KeyError: 'oops' ("),
        ("policy", "typo:Fixed", "SyntaxError"),
        ("policy", "json:Fixed", "rename"),
        ("environment", "mine:tight", "an environment needs arms and rounds"),
        ("environment", "mine:Fixed", "missing 1 required"),
        ("environment", "mine:Armless", "bad arms"),
        ("environment", "Steady", "Steady"),
        ("model", "mine:COINS", "a model needs"),
        ("model", "probit", "not 'probit'"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(capsys, role, path, cause):
    Path("typo.py").write_text("def (")
    Path("json.py").write_text(MINE)
    assert main(["run", f"--{role}", path]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    names = {"environment": "gaussian", "policy": "ulmc", "model": "linear", role: path}
    Path("g.toml").write_text(
        '[environments.e]\nkind = "{environment}"\nmodel = "{model}"\n'
        '[policies.p]\nkind = "{policy}"'.format(**names)
    )
    assert main(["sweep", "g.toml", "--out", "out"]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"kind": "mine:coins", "gpa": 1}, "unexpected keyword argument 'gpa'"),
        ({"kind": "mine:COINS", "gap": 1}, "takes no 'gap'"),
        ({"kind": "mine:seeded", "seed": 1}, "seed cannot be set"),
    ],
)
def test_a_bad_key_is_refused(environment, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(environment)


def test_code_without_a_file_can_be_run_but_not_swept(monkeypatch):
    cell = type(sys)("cell")
    exec(MINE, vars(cell))
    monkeypatch.setitem(sys.modules, "cell", cell)
    assert final("cell:Fixed", environment="cell:coins") == 20
    with pytest.raises(ValueError, match="must be in a file"):
        sweep("cell:coins")


def test_a_table_and_an_environment_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        ulmc.run("r.csv", environment="mine:coins")
