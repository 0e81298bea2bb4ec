import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from support.logs import click_log
from support.processes import posix_only
from ulmc import load
from ulmc.cli import main
from ulmc.tables import notices

ROLES = ["--arm", "arm", "--reward", "click", "--propensity", "p"]
FIT = ["fit", "log.csv", *ROLES, "--out", "policy"]
CLEAN = click_log(200, seed=0).to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(CLEAN)


@pytest.fixture
def ulmc(capsys):
    def run(*argv, status=0):
        assert main(list(argv)) == status
        return capsys.readouterr()

    return run


def test_fit_then_decide(ulmc):
    fitted = ulmc(*FIT)
    assert fitted.out == "Saved a logistic policy with 3 arms to policy\n"
    assert "features: segment (2 levels)" in fitted.err
    saved = Path("policy").read_bytes()
    Path("new.csv").write_text("user,Segment\n" + "u,north\nv,south\n" * 50)
    out = ulmc("decide", "policy", "new.csv", "--seed", "0").out
    assert ulmc("decide", "policy", "log.csv").out != ulmc("decide", "policy", "log.csv").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert list(rows[0]) == ["arm", "probability"]
    assert len(rows) == 100
    assert [row["arm"] for row in rows[::2]].count("a") > 30
    assert [row["arm"] for row in rows[1::2]].count("c") > 30
    ulmc("decide", "policy", "new.csv", "--seed", "0", "--out", "decisions.csv")
    assert Path("decisions.csv").read_text() == out
    assert Path("policy").read_bytes() == saved
    assert "linear" in ulmc(*FIT, "--model", "linear").out


@pytest.mark.parametrize("error", [MemoryError, pa.ArrowMemoryError])
def test_running_out_of_memory_gives_a_message(ulmc, monkeypatch, error):
    def exhausted(*_, **__):
        raise error

    click_log(200, seed=0).to_parquet("log.csv")
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", exhausted)
    assert ulmc(*FIT, status=2).err.startswith("ulmc: error: out of memory")


def test_a_spreadsheet_export_gives_the_clean_files_results(ulmc):
    def results():
        ulmc(*FIT)
        decided = ulmc("decide", "policy", "log.csv", "--seed", "0").out
        return decided, ulmc("evaluate", "log.csv", *ROLES).out

    clean = results()
    messy = CLEAN.replace(",", ";").replace(".", ",").replace(";1;", ";TRUE;")
    messy = "Clicks\n\n" + messy.replace(";0;", ";FALSE;").replace("click", " Click ")
    Path("log.csv").write_text(messy, encoding="utf-16", newline="\r\n")
    assert results() == clean


def test_evaluate_as_json(ulmc):
    result = json.loads(ulmc("evaluate", "log.csv", *ROLES, "--json").out)
    assert list(result["policies"]) == [
        "logging",
        "uniform",
        "ulmc",
        *(f"always {a}" for a in "abc"),
    ]
    assert result["policies"]["logging"]["ips"]["value"] == click_log(200, seed=0).click.mean()


@pytest.mark.parametrize("command", [FIT, ["evaluate", "log.csv", *ROLES]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "log.csv is empty"),
        (CLEAN.replace("click", "clack"), "line 1: there is no column 'click'"),
        (CLEAN + "north,a,maybe,0.5\n", "line 202: column 'click' holds 'maybe'"),
        (CLEAN + "north,a,1,\n", "line 202: column 'p' is empty"),
        (CLEAN + "north,a,7,0.5\n", "line 202: column 'click' holds '7'"),
        (CLEAN + "north,,1,0.5\n" * 99, "line 202: column 'arm' is empty"),
        (CLEAN + "north,a,1,0\n", "line 202: column 'p' holds '0'"),
        (CLEAN + "north,a,1,1.5\n", "line 202: column 'p' holds '1.5'"),
    ],
    ids=range(8),
)
def test_a_mistake_gets_one_message_and_touches_no_file(ulmc, command, content, message):
    Path("log.csv").write_text(content)
    Path("policy").write_text("the old policy")
    out, err = ulmc(*command, status=2)
    assert not out
    assert message in err.splitlines()[-1]
    assert Path("policy").read_text() == "the old policy"
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "policy"]


def test_an_output_may_not_replace_an_input(ulmc):
    assert "also an input" in ulmc(*FIT[:-1], "log.csv", status=2).err
    assert "folder that exists" in ulmc(*FIT[:-1], "nowhere/policy", status=2).err
    assert Path("log.csv").read_text() == CLEAN


def test_decide_writes_no_formula(ulmc):
    Path("log.csv").write_text(CLEAN.replace(",a,", ",=1+1,").replace(",c,", ",@SUM(A1),"))
    ulmc(*FIT)
    arms = {row[0] for row in csv.reader(io.StringIO(ulmc("decide", "policy", "log.csv").out))}
    assert arms - {"b"} == {"arm", "'=1+1", "'@SUM(A1)"}


def test_decide_keeps_ids_as_text_and_gives_slates_of_eligible_arms(ulmc):
    click_log(3000, seed=0).to_csv("log.csv", index=False)  # so that no draw changes the order
    ulmc(*FIT)
    Path("new.csv").write_text("=user,segment,ok\n007,north,b|a|c\n=1+1,north,b\n1.50,south,c; a\n")
    options = "--keep", "=user", "--eligible", "ok", "--k", "2", "--floor", "0", "--seed", "0"
    rows = [
        row[:3] for row in csv.reader(ulmc("decide", "policy", "new.csv", *options).out.split())
    ]
    assert rows[0] == ["'=user", "slot", "arm"]
    assert " ".join(map(":".join, rows[1:])) == "007:0:a 007:1:b '=1+1:0:b 1.50:0:c 1.50:1:a"


def test_evaluate_compares_arms_files_and_functions_and_draws_them(ulmc, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    ulmc(*FIT)
    click_log(400, seed=1).to_csv("later.csv", index=False)
    Path("house_rules.py").write_text("def all_b(frame):\n    return ['b'] * len(frame)\n")
    rules = "--policies", "b", "ours=policy", "house_rules:all_b"
    out = ulmc("evaluate", "later.csv", *ROLES, *rules, "--json", "--plot", "p.svg").out
    found = json.loads(out)["policies"]
    assert list(found)[3:] == ["always b", "ours", "house_rules:all_b"]
    assert found["always b"] == found["house_rules:all_b"]
    assert "always b" in Path("p.svg").read_text()
    assert (
        "none of the log's arms"
        in ulmc("evaluate", "later.csv", *ROLES, "--policies", "z", status=2).err
    )


def test_the_flags_for_totals_costs_and_a_fixed_propensity(ulmc):
    Path("days.csv").write_text("arm,n,fails\nA,1000,0.1\nB,1000,0.2\nA,500,\n")
    options = [
        "days.csv",
        "--arm",
        "arm",
        "--reward",
        "fails",
        "--weight",
        "n",
        "--propensity",
        "1/2",
        "--minimize",
    ]
    assert "always A costs less than always B" in ulmc("evaluate", *options).out
    ulmc("fit", *options, "--default-reward", "0.9", "--out", "policy")
    policy = load("policy")
    assert policy.expected_rewards()["A"] > policy.expected_rewards()["B"] + 0.03
    assert policy.probabilities()["B"] > policy.probabilities()["A"]


@posix_only("/dev/stdout")
def test_standard_output_is_appended_to_and_holds_nothing_but_the_result(ulmc):
    ulmc(*FIT)
    expected = Path("policy").read_bytes()
    Path("old").write_bytes(b"kept\n")
    command = [sys.executable, "-m", "ulmc", *FIT[:-1], "/dev/stdout"]
    with open("old", "ab") as file:
        subprocess.run(command, stdout=file, check=True)
    assert Path("old").read_bytes() == b"kept\n" + expected


def test_fit_shows_progress(ulmc, monkeypatch):
    monkeypatch.setattr(notices, "QUIET_SECONDS", 0)
    assert "Fitting: 100%" in ulmc(*FIT).err
