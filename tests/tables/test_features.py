import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.features.encoding import Encoding
from ulmc.tables.features import MOST_DENSE_LEVELS, ColumnSelection, choose_features
from ulmc.tables.problems import labelled_table, recorded_rewards
from ulmc.tables.raw import RawRows
from ulmc.tables.reading import read_table
from ulmc.tables.rewards import infer_model

N = 300
rng = np.random.default_rng(0)
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**6, size=N), unit="s")


def with_placeholders(times, *placeholders, every=30):
    cells = list(times)
    for row in range(0, N, every):
        cells[row] = placeholders[row // every % len(placeholders)]
    return cells


UNIX = 1_700_000_000 + 7919 * np.arange(N)
LEFT_OUT = {
    "timestamp": (with_placeholders(UNIX[::-1], 0), "placeholders such as '0'"),
    "ratedAt": (with_placeholders(UNIX * 1000, -1, 0, every=2), "placeholders"),
    "rated": (with_placeholders(UNIX, 0, 9_999_999_999), "placeholders"),
    "end_date": (with_placeholders(20240101 + UNIX % 28, 99991231), "placeholders"),
    "seen": (with_placeholders(TIMES.strftime("%Y-%m-%d"), "0", "never", every=3), "placeholders"),
    "rated_on": (UNIX[::-1], "a timestamp"),
    "unixtime": (UNIX[::-1], "a timestamp"),
    "customer": (UNIX % 60, "an id"),
    "row": (np.arange(N), "an id"),
    "shuffled": (1000 + rng.permutation(N), "an id"),
    "user_id": (rng.integers(60, size=N), "an id"),
    "sessionId": ([f"s{k}" for k in rng.integers(60, size=N)], "an id"),
    "hash": ([rng.bytes(8).hex() for _ in range(N)], "an id"),
    "account": (rng.integers(10**11, 10**12, size=N), "an id"),
    "typed": (TIMES, "a timestamp"),
    "iso": (TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"), "a timestamp"),
    "day": (TIMES.strftime("%d.%m.%Y"), "a timestamp"),
    "spelled": (TIMES.strftime("%d %b %Y"), "a timestamp"),
    "created_at": (1.7e12 + rng.integers(10**9, size=N), "a timestamp"),
    "logged": (1.7e9 + np.sort(rng.integers(100, size=N)), "a timestamp"),
    "date": (20240101 + rng.integers(28, size=N), "a timestamp"),
    "propensity": (rng.random(N), "a propensity"),
    "review": ([f"bought {k} of them" for k in range(N)], "--text splits it"),
    "blank": ([None] * N, "empty"),
    "weight": ([f"{k} kg" for k in rng.integers(50, size=N)], "units"),
}
KEPT = {
    "normal": rng.normal(size=N),
    "sorted": np.sort(rng.normal(size=N)),
    "cents": rng.choice(10**7, size=N, replace=False),
    "shifted": 1e9 + 1000 * rng.normal(size=N),
    "paid": rng.integers(100, size=N),
    "dwell_time": rng.exponential(30, size=N),
    "wait_time": [40_000, *range(N // 2), *range(N // 2 - 1)],
    "revenue": [0] * (N - 3) + [1e9, 1.5e9, 2e9],
    "orders_per_user": UNIX % 60,
    "constant": np.full(N, 2.5),
    "member": rng.choice(["yes", "No"], size=N),
}


def choose(columns, dense_only=False, **choice):
    table = read_table(pd.DataFrame(columns))
    return Encoding(
        choose_features(table, [], ColumnSelection(**choice), dense_only=dense_only),
        dense_only=dense_only,
    )


@pytest.mark.parametrize("name", LEFT_OUT)
def test_ids_and_timestamps_are_left_out_with_a_notice_unless_asked_for(name, caplog):
    values, why = LEFT_OUT[name]
    assert choose({name: values, "x": KEPT["normal"]}).names == ("x",)
    assert f"left out column {name!r}" in caplog.text
    assert why in caplog.text
    assert choose({name: values, "x": KEPT["normal"]}, features=[name]).names == (name,)


def test_measurements_are_kept_as_numbers(caplog):
    assert choose(KEPT).feature_names == tuple(KEPT)
    assert not caplog.text


def test_codes_are_one_hot_encoded_when_their_name_type_or_the_user_says_so():
    codes = np.arange(N) % 2
    columns = {"store_id": codes, "typed": pd.Categorical(codes), "asked": codes, "plain": codes}
    names = choose(columns, categorical=["asked"]).feature_names
    assert " ".join(names) == "store_id=0 store_id=1 typed=0 typed=1 asked=0 asked=1 plain"


def test_a_policy_reads_a_frames_cells_as_they_were_read_when_fitting():
    bins = pd.DataFrame({"bin": pd.cut(np.arange(N), 3)})
    assert (choose(bins).rows({"bin": list(bins.bin)}, N).sum(axis=1) == 1).all()


def test_choosing_columns():
    assert choose(KEPT, features=["Paid,normal", "cents"]).names == ("paid", "normal", "cents")
    assert choose(KEPT, ignore="paid").names == tuple(name for name in KEPT if name != "paid")
    assert choose(KEPT, features=[]).width == 0
    with pytest.raises(ValueError, match="no column 'typo'"):
        choose(KEPT, ignore=["typo"])
    with pytest.raises(ValueError, match="'paid' cannot be a feature"):
        labelled_table(pd.DataFrame(KEPT), "paid", features=["paid"])


def test_levels_are_capped_only_where_all_features_are_dense(caplog):
    common = [f"common{k:03}" for k in range(MOST_DENSE_LEVELS)]
    columns = {"word": ["a rare one", *common * 3]}
    assert list(choose(columns).columns[0].levels) == ["a rare one", *common]
    assert not caplog.text
    assert list(choose(columns, dense_only=True).columns[0].levels) == common
    assert f"has {MOST_DENSE_LEVELS + 1} levels" in caplog.text


def test_many_levels_are_no_id_if_they_repeat():
    towns = [f"town{k}" for k in [*range(120), *range(60), *range(1000, 1100)]]
    assert choose({"town": towns}).names == ()
    assert choose({"town": [*towns, *towns[60:120]]}).width == 220


def test_lists_of_no_one_kind_are_left_out_and_one_bad_vector_is_refused(caplog):
    ragged = {"seen": [list(range(k % 5 + 1)) for k in range(N)]}
    assert choose(ragged).names == ()
    assert "left out column 'seen': its cells are not vectors of one length" in caplog.text
    with pytest.raises(ValueError, match="'seen' cannot be a feature"):
        choose(ragged, features="seen")
    frame = pd.DataFrame({"v": ["[1, 2]"] * 20 + ["[1, 2, 3]"], "label": 1})
    with pytest.raises(ValueError, match="row 20: feature 'v' must be 2 finite numbers"):
        labelled_table(frame, "label")


def test_intervals_in_text_are_levels():
    assert choose({"age": ["(0, 10]", "[10, 20)"]}).feature_names == ("age=(0, 10]", "age=[10, 20)")


def test_spellings_of_one_level_are_merged_with_a_notice(caplog):
    assert choose({"city": ["paris", "Paris", "Paris", "NA"]}).columns[0].levels == ("NA", "Paris")
    assert "'Paris', 'paris' as one level" in caplog.text


def test_a_slip_among_numbers_is_refused_rather_than_making_them_text():
    columns = {"age": ["31", "45", "about 27", "52"]}
    with pytest.raises(ValueError, match=r"row 2: column 'age' holds 'about 27'.*--categorical"):
        choose(columns)
    assert choose(columns, categorical=["age"]).width == 4
    assert choose({"answer": ["yes", "no", "no", "maybe"]}).width == 3


def test_missing_values_and_new_levels_are_announced(caplog):
    encoding = choose({"age": ["1", "", "2", "9"], "city": ["a", "b", "a", None]})
    later = read_table(pd.DataFrame({"city": ["c", None], "age": [5, None]}))
    assert RawRows(later, encoding, learning=False).encoded(slice(None)).dense.tolist() == [
        [5, 0, 0, 0, 0],
        [2, 1, 1, 0, 0],
    ]
    assert "row 0: column 'city' holds 'c'" in caplog.text
    assert "row 1: column 'age' is empty: using the median, 2" in caplog.text


def test_tables_as_problems():
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5], "colour": ["r", "g", "r"], "Label": [3, 1, 3]})
    contexts, labels = labelled_table(frame, "label")
    assert (contexts.tolist(), labels) == ([[1.5, 0, 1], [2.5, 1, 0], [0.5, 0, 1]], [3, 1, 3])
    records = recorded_rewards(frame, "colour", "x")
    assert {arm: r.tolist() for arm, r in records.items()} == {"g": [2.5], "r": [1.5, 0.5]}
    assert recorded_rewards(frame.assign(x=[*"Yyn"]), "colour", "x")["r"].tolist() == [1, 0]
    with pytest.raises(ValueError, match="two roles"):
        recorded_rewards(frame, "x", "x")


@pytest.mark.parametrize(
    ("rewards", "family"),
    [
        (rng.integers(2, size=N), ulmc.Logistic),
        (rng.poisson(0.3, size=N), ulmc.Poisson),
        (rng.poisson(rng.choice([10, 20], size=N)), ulmc.Poisson),
        (rng.choice([1, 5], size=N), ulmc.Linear),
        (rng.binomial(5, 0.8, size=N), ulmc.Linear),
        (rng.choice([0, 999, 999, 4999], size=N), ulmc.Linear),
        (rng.random(N), ulmc.Linear),
        (rng.integers(-1, 2, size=N), ulmc.Linear),
    ],
)
def test_the_family_is_inferred_unless_named(rewards, family):
    assert infer_model(rewards) == family()
    assert infer_model(rewards, "linear") == ulmc.Linear()


def test_a_word_among_dates_is_one_feature():
    log = pd.DataFrame({"day": ["2025-01-06", "never", "2025-01-13"], "arm": 0, "reward": 0.5})
    policy = ulmc.fit(log, arm="arm", reward="reward", features="day")
    assert policy.posterior(0, draws=1).names.count("day=never") == 1
