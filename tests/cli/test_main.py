import json
import os
import subprocess
import sys

import pytest

import ulmc
from ulmc.cli import main

SHORT = ["--rounds", "50", "--seeds", "3"]


@pytest.fixture(autouse=True)
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.csv").write_text("place,stars\na,5\na,4\nb,1\nb,3\n")


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"ulmc {ulmc.__version__}\n"


def test_run_prints_a_table_and_shows_progress_apart(capsys):
    assert main(["run", *SHORT]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["policy", "ulmc", "lmc", "exact"]
    assert out.count("±") == 4
    assert "3/3" in err


@pytest.mark.parametrize(
    "columns", [{"arm": "place", "reward": "stars"}, {"label": "place", "model": "linear"}]
)
def test_json_and_a_plot_hold_what_python_gives(capsys, tmp_path, columns):
    flags = [f"--{flag}={value}" for flag, value in columns.items()]
    assert main(["run", "r.csv", *flags, *SHORT, "--json", "--plot", "r.svg"]) == 0
    final = ulmc.run("r.csv", rounds=50, seeds=3, **columns).groupby("policy").last()
    assert (
        json.loads(capsys.readouterr().out)["policies"] == final.drop(columns="round").T.to_dict()
    )
    assert all(name in (tmp_path / "r.svg").read_text() for name in final.index)


def test_one_seed_has_no_standard_error(capsys):
    assert main(["run", "--seeds", "1", "--rounds", "5", "--policy", "ucb", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["policies"]["ucb"]["regret_se"] is None


def test_sweep_summarises_by_the_settings_that_vary_and_fails_if_a_run_did(capsys, tmp_path):
    grid = "seeds = 2\n[environments.gaussian]\n[policies.paper]\nstep_size = [0.5, 1e4]"
    (tmp_path / "grid.toml").write_text(grid)
    assert main(["sweep", "grid.toml", "--out", "out"]) == 1
    header, good, bad = map(str.split, capsys.readouterr().out.splitlines())
    assert header == ["environment", "policy", "step_size", "regret", "seeds"]
    assert (good[2], good[-1], bad[-2:]) == ("0.5", "2", ["failed", "0"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("run --rounds 0", "rounds must be at least 1"),
        ("run --seeds -1", "seeds must be at least 1"),
        ("run --policy best", "not 'best'"),
        ("run --arm place", "arm needs a table"),
        ("run r.csv --arm place", "arm and reward"),
        ("run r.csv --arm place --reward price", "price"),
        ("run absent.csv --label y", "absent.csv"),
        ("run --plot absent/r.png", "absent"),
        ("run --plot r.csv", "must end in"),
        ("sweep absent.toml --out out", "absent.toml: No such file"),
        ("reproduce --out out --ratings r.csv", "restaurant"),
        ("reproduce --out out --workers 0", "workers"),
    ],
)
def test_a_mistake_gets_status_2_and_its_cause(capsys, command, cause):
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert cause in err.splitlines()[-1]
    assert not out
    assert os.listdir() == ["r.csv"]


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ulmc", "run", *SHORT]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 141
    assert b"Error" not in done.stderr


def test_results_print_under_an_ascii_locale():
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "ulmc", "run", "--rounds", "5", "--seeds", "2"]
    assert "±" in subprocess.check_output(command, env=os.environ | locale).decode()


@pytest.mark.parametrize("command", ["learn", "status"])
def test_a_command_that_reads_no_table_does_not_wait_for_pandas(command):
    url = "sqlite:///service.db"
    ulmc.Service(url, ulmc.ThompsonSampling(2, ulmc.Logistic())).close()
    code = "import sys, ulmc.cli; ulmc.cli.main(sys.argv[1:]); print('pandas' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, command, url], text=True)
    assert output.splitlines()[-1] == "False"
