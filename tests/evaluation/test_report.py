"""`report`: a verdict that survives daily looks, and its page."""

import json
import re
import shutil
import subprocess
import time
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import ulmc
from support import looks
from support.looks import ROLES, Design
from support.serving import Server, end_the_wait
from ulmc.cli import main
from ulmc.reporting.periods import periods_of

PLAIN = {"arm": "arm", "reward": "reward"}


def even_log(rates, rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"arm": rng.choice(list(rates), rows)})
    log["day"] = pd.Timestamp("2025-03-01") + pd.to_timedelta(np.arange(rows) * 12 / rows, "D")
    return log.assign(reward=(rng.random(rows) < log.arm.map(rates)) * 1.0)


@pytest.mark.parametrize(
    "design",
    [
        Design(base="rising", floor=0.05),
        Design(5, "weekly", revenue=True),
        Design(segments=True),
        Design(returning=True),
    ],
)
def test_equal_arms_seldom_get_a_winner_at_any_look(design):
    # At 5%, 5 or more of 20 come once in 400.
    found = [looks.intervals(looks.run(design, seed)) for seed in range(20)]
    assert sum(map(looks.names_a_winner, found)) < 5


def test_a_fifth_better_is_found_and_each_look_is_a_report_on_the_rows_so_far():
    logs = [looks.run(Design(base="rising", factor=1.2), seed) for seed in range(20)]
    assert sum(looks.names_a_winner(looks.intervals(log)) for log in logs) >= 14
    for days in (2, 17):
        found = ulmc.report(logs[0][: days * looks.VISITORS], **ROLES)
        assert found.lifts.values[0, :3] == pytest.approx(looks.intervals(logs[0])[0, days - 1])


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize("propensity", ["p", None])
def test_a_rising_rate_is_not_credited_to_the_arm_that_gains_traffic(arms, propensity):
    rng, day = np.random.default_rng(0), np.arange(40_000) // 2000
    share = 0.1 + day / 25
    arm = np.where(rng.random(len(day)) < share, 1, rng.choice([0, 2][: arms - 1], len(day)))
    log = pd.DataFrame(
        {"day": day, "arm": arm, "p": np.where(arm == 1, share, (1 - share) / (arms - 1))}
    )
    log["reward"] = rng.random(len(day)) < 0.05 + day / 100
    found = ulmc.report(log, **PLAIN, time="day", propensity=propensity)
    assert (found.winner, found.lifts.lift[1]) == (None, pytest.approx(0, abs=0.02))
    assert "rule out" in found.verdict
    assert any("assume" in warning for warning in found.warnings) == (propensity is None)
    assert "needs --time" in ulmc.report(log[["arm", "reward"]], **PLAIN).verdict


@pytest.mark.parametrize("sites", [1, 3])
def test_a_roll_out_is_found_in_totals_that_list_one_arm_after_the_other(sites):
    views = np.linspace(100, 2000, 30).round()
    site = pd.DataFrame({"arm": np.repeat(["a", "b"], 30), "n": [*views, *views[::-1]]})
    site["reward"] = (site.n * np.tile(np.linspace(0.05, 0.3, 30), 2)).round()
    log = pd.concat([site] * sites, ignore_index=True)
    assert "needs --time" in ulmc.report(log, **PLAIN, out_of="n").verdict


def test_a_roll_out_is_found_in_what_the_rewards_are_worth():
    """The rates move in opposite ways, so only the arms' values make a trend of them."""
    rng, along = np.random.default_rng(0), np.linspace(0.1, 0.9, 4000)
    is_a = rng.random(4000) < along
    rewards = rng.random(4000) < np.where(is_a, along, 1 - along)
    log = pd.DataFrame({"arm": np.where(is_a, "a", "b"), "reward": rewards})
    assert "needs --time" in ulmc.report(log, **PLAIN, values={"a": 10}).verdict


def test_the_winner_and_the_control():
    log = even_log({"a": 0.1, "b": 0.3, "control": 0.2})
    found = ulmc.report(log, **PLAIN)
    assert (found.control, found.winner, list(found.lifts.index)) == ("control", "b", ["a", "b"])
    assert found.lifts.relative["b"] == pytest.approx(0.5, abs=0.25)
    assert ulmc.report(log, **PLAIN, minimize=True).winner == "a"
    assert ulmc.report(log, **PLAIN, control="b").verdict.startswith("The control, b, wins")
    assert ulmc.report(log, **PLAIN, values={"a": 9}, costs={"b": 1}).winner == "a"
    with pytest.raises(ValueError, match="none of the arms"):
        ulmc.report(log, **PLAIN, control="z")


def test_totals_need_five_periods_or_one():
    log = even_log({"a": 0.1, "b": 0.3}).assign(day=lambda log: log.day.dt.date)
    totals = log.groupby(["day", "arm"]).reward.agg(reward="sum", n="size").reset_index()
    found = ulmc.report(totals, **PLAIN, out_of="n")
    assert found.winner == "b"
    assert found.lifts.lift["b"] == pytest.approx(ulmc.report(log, **PLAIN).lifts.lift["b"])
    few = ulmc.report(totals[:8], **PLAIN, out_of="n")
    assert (few.winner, few.to_dict()["lifts"]["b"]["high"]) == (None, None)
    one = ulmc.report(
        totals.groupby("arm")[["reward", "n"]].sum().reset_index(), **PLAIN, out_of="n"
    )
    assert one.winner == "b"
    assert "one total for each arm" in str(one)


def test_one_large_reward_makes_no_winner():
    log = even_log({"a": 0.1, "b": 0.1})
    log.loc[log.index[log.arm == "b"][0], "reward"] = 1e6
    assert "a few rewards" in ulmc.report(log, **PLAIN).verdict


def test_warnings_of_a_wrong_split_and_of_a_starved_arm():
    log = even_log({"a": 0.1, "b": 0.1})
    assert not ulmc.report(log, **PLAIN, propensity=0.5).warnings
    thinned = log[(log.arm == "a") | (log.index % 50 == 0)]
    split, starved = ulmc.report(thinned, **PLAIN, propensity=0.5).warnings
    assert "contradicts the stated one" in split
    assert re.search("'b' for a verdict.*floor=0.3", starved)


def test_an_arm_that_never_met_the_control_is_not_judged():
    log = even_log({"a": 0.1, "b": 0.3}).assign(day=lambda log: log.day.dt.day)
    found = ulmc.report(log[(log.arm == "a") == (log.day < 6)], **PLAIN, time="day")
    assert "never ran side by side" in found.verdict


def test_a_file_or_a_sheet_for_each_arm(tmp_path, capsys):
    rng = np.random.default_rng(0)
    arms = {
        name: pd.DataFrame({"orders": rng.poisson(mean, 30)})
        for name, mean in [("old", 90), ("new", 140)]
    }
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        for name, table in arms.items():
            table.to_excel(book, sheet_name=name, index=False)
            table.to_csv(tmp_path / f"{name}.csv", index=False)
    for names in (["both.xlsx"], ["old.csv", "new.csv"]):
        assert (
            main(["report", *(str(tmp_path / x) for x in names), "--reward", "orders", "--json"])
            == 0
        )
        found = json.loads(capsys.readouterr().out)
        assert (found["control"], found["winner"]) == ("old", "new")
        assert found["lifts"]["new"]["lift"] == pytest.approx(
            (arms["new"] - arms["old"]).orders.mean()
        )


def test_a_service_s_report_has_its_holdout_and_is_served(tmp_path):
    url, rng = f"sqlite:///{tmp_path}/s.db", np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(["new", "old", "rare"], ulmc.Logistic())
    with ulmc.Service(url, policy, control="old", holdout=0.3) as service, Server(url) as server:
        assert "nothing to compare yet" in server.call("/report")[1]
        for index in range(1500):
            record = service.decide(eligible=policy.arms[: 2 + index % 2], floor=1)
            service.reward(record.id, rng.random() < (0.8 if record.arm == "new" else 0.2))
        end_the_wait(url)
        page = server.call("/report")[1]
    assert all(text in page for text in ("new wins", "The policy over its holdout", "Last reward"))
    found = ulmc.report(url)
    assert (found.control, found.winner) == ("old", "new")
    assert found.holdout.low < 0.6 * 5 / 12 < found.holdout.high
    assert found.lifts.low["rare"] < 0 < found.lifts.high["rare"]


ODD = ["<script>alert(1)</script>", "$x$", "$\\bad{$", "日本"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    rates = dict.fromkeys([*ODD, *(f"arm {number}" for number in range(26))], 0.1) | {ODD[0]: 0.4}
    ulmc.report(even_log(rates, 30_000), **PLAIN, control="arm 0").save(path)
    return path


def test_the_page_needs_nothing_else_and_keeps_names_as_text(page):
    tags, links, texts = [], [], []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: (
        tags.append(tag),
        links.extend(value for name, value in attributes if name.endswith(("href", "src"))),
    )
    parser.feed(page.read_text("utf-8"))
    assert (tags.count("svg"), tags.count("script")) == (3, 0)
    assert all(link.startswith(("#", "data:")) for link in links)
    assert set(ODD) <= set(texts)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("width", [360, 1280])
def test_in_a_browser_the_page_fits_its_width(page, width, tmp_path):
    # The page allows no script, so another one measures it in a frame.
    measure = "document.title = frames[0].document.documentElement.scrollWidth"
    frame = f'<iframe src="{page.as_uri()}" width="{width}" height="9000" onload="{measure}">'
    (tmp_path / "frame.html").write_text(frame)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    command = ["chromium", *flags, (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<title>{width}</title>" in shown


def rolled_out():
    """Equal arms, of which one gains traffic as the rate rises. One day lacks it."""
    days = np.repeat(np.arange(1, 21), 2)
    share = np.linspace(0.1, 0.9, 20)
    views = (10_000 * np.column_stack([1 - share, share])).round().ravel()
    clicks = np.random.default_rng(0).binomial(views.astype(int), 0.04 + days / 1000)
    log = {"day": days, "arm": ["control", "new"] * 20, "views": views, "r": clicks}
    return pd.DataFrame(log).drop(1)


def unfair(kind):
    """Return a log of equal arms that seems to have a winner, and its options."""
    rng = np.random.default_rng(0)
    is_new = np.arange(6000) >= 5500 if kind == "one unit" else np.arange(6000) % 2 == 1
    log = pd.DataFrame({"arm": np.where(is_new, "new", "control"), "store": np.arange(6000) // 500})
    return {
        "a missing day": (rolled_out(), {"out_of": "views", "time": "day"}),
        "sorted totals": (rolled_out().sort_values(["arm", "day"]), {"out_of": "views"}),
        "no sale yet": (log.assign(r=np.arange(6000) == 0), {"costs": {"new": 0.05}}),
        "one unit": (log.assign(r=rng.normal(is_new)), {"unit": "store"}),
        "no chance": (log.assign(r=rng.normal(is_new)), {"propensity": 1}),
        "revenue": (log[:2].assign(r=[8822.15, 11874.4], n=20_000), {"out_of": "n"}),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["a missing day", "sorted totals", "no sale yet", "one unit", "no chance", "revenue"]
)
def test_what_only_seems_to_be_evidence_gives_no_winner(kind):
    log, options = unfair(kind)
    found = ulmc.report(log, arm="arm", reward="r", **options)
    assert found.winner is None
    assert found.lifts.low["new"] < 0 < found.lifts.high["new"]


@pytest.mark.parametrize("month", [1, 7])
def test_days_start_at_local_midnight_in_any_season(month, new_york):
    midnight = time.mktime((2024, month, 1, 0, 0, 0, 0, 0, -1))
    hours = np.arange(96)
    assert periods_of(midnight + 3600.0 * hours, 96).codes.tolist() == (hours // 24).tolist()


def test_rows_without_a_reward_get_a_warning():
    log = even_log({"old": 0.3, "new": 0.4})
    blanks = log.assign(reward=log.reward.where(log.index % 10 > 0))
    count = "Leaving out 600 rows"
    by_arm = {arm: rows.drop(columns="arm") for arm, rows in blanks.groupby("arm")}
    assert count in " ".join(ulmc.report(blanks, **PLAIN).warnings)
    assert count in " ".join(ulmc.report(by_arm, reward="reward").warnings)
    assert "Leaving out" not in " ".join(ulmc.report(blanks, **PLAIN, default_reward=0).warnings)
