"""The stored catalogue, from Python and the command line."""

import re
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ulmc
from support.serving import end_the_wait, eventually, execute
from ulmc.cli import main
from ulmc.logs.log import Inputs, read_items
from ulmc.policies.base import engine_of
from ulmc.serving import policy_files
from ulmc.tables.reading import read_table

GENRES = ["jazz", "folk", "rock"]
USER = {"city": "Oslo", "age": 41}


def shared():
    return ulmc.SharedThompsonSampling(ulmc.Logistic())


def films(ids):
    return [{"id": each, "genre": GENRES[row % 3]} for row, each in enumerate(ids)]


def in_memory(ids):
    return ulmc.Service("sqlite://", shared(), items=films(ids))


def arms(records):
    return {record.arm for record in records}


def served_means(service, context):
    *_, policy, _, catalogue = service._follower.published
    return list(policy.expected_rewards(catalogue, context=context).values())


def test_decisions_are_ids_that_outlive_their_items(url):
    with ulmc.Service(url, shared(), items=films([10, 20, 30])) as service:
        page = service.slate(USER, k=3, id="page")
        assert arms(page) == {10, 20, 30}
        service.configure(items=films(["new"]))
        assert service.slate(USER, k=3, id="page") == page
        assert service.decide(context=USER).arm == "new"
        service.reward(page[0].id, 1)
        end_the_wait(url)
        assert service.learn() == 4
        log = service.log()
        assert log.arm.tolist() == [*(record.arm for record in page), "new"]
        assert log.probabilities[0].keys() == {10, 20, 30}
        assert log.probabilities[0][page[0].arm] == page[0].probability
        assert "candidate_key" not in log
        assert service.status()["items"] == 1
        means = service.policy.expected_rewards(films([10, 20, 30]), context=USER)
        assert [10, 20, 30][max(means, key=means.get)] == page[0].arm


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([7, "8", "007", " é"], [7, "8", "007", " é"]),
        ([2**70, np.int64(3), uuid.UUID(int=1)], [2**70, 3, str(uuid.UUID(int=1))]),
        ([1.0, 2.0], [1, 2]),
    ],
)
def test_an_id_comes_back_as_it_was_given(given, expected):
    with in_memory(given) as service:
        for each, arm in zip(given, expected, strict=True):
            found = service.decide(eligible=[each]).arm
            assert (found, type(found)) == (arm, type(arm))
            assert service.decide(eligible=[str(arm)]).arm == arm


@pytest.mark.parametrize(("cells", "ids"), [("7\n8", {7, 8}), ("007\n8", {"007", "8"})])
def test_a_files_ids_are_numbers_only_if_all_are(cells, ids, tmp_path):
    (tmp_path / "items.csv").write_text(f"ID\n{cells}\n")
    with ulmc.Service("sqlite://", shared(), items=tmp_path / "items.csv") as service:
        assert arms(service.slate(k=2)) == ids
        assert str(service.decide(eligible=[8]).arm) == "8"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_a_catalogue(frame):
    items = frame({"id": [5, 6], "vector": [[0.5, 1.5], [2.5, 0.25]], "tags": [["a"], ["a", "b"]]})
    with ulmc.Service("sqlite://", shared(), items=items) as service:
        service.publish(shared())
        service.decide(exclude=[5])
        assert service.log().loc[0, ["arm", "vector", "tags"]].tolist() == [
            6,
            [2.5, 0.25],
            ["a", "b"],
        ]


def test_the_options_hold_ids_and_pass_over_unknown_ones():
    with in_memory([10, 20, 30]) as service:
        assert arms(service.slate(k=2, exclude=iter(["10", 99, "gone"]))) == {20, 30}
        assert service.decide(eligible=np.array([10, 20, 99]), exclude={20}).arm == 10
        assert service.decide(costs={10: 5, "30": 5, 99: -50}, floor=0).arm == 20
        assert service.decide(values=pd.Series({10: 0, 20: 0}), floor=0).arm == 30
        assert service.log()["costs"][3] == {10: 5, 20: 0, 30: 5}
        assert service.decide(films([10, 20]), exclude=[0]).arm == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"eligible": [99]}, "eligible names no item"),
        ({"exclude": [1, 2]}, "every eligible row is excluded"),
        ({"exclude": "1"}, "collection of items' ids"),
        ({"exclude": [True]}, "text or a whole number, not True"),
        ({"eligible": [[1]]}, "text or a whole number"),
        ({"values": [1, 2]}, "must map items' ids"),
        ({"values": {"10.0": 1, "20.0": 2, "30.0": 3}}, "values names no item"),
        ({"costs": {1: "2"}}, "costs must be"),
        ({"costs": {99: np.nan}}, "costs holds NaN"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    with in_memory([1, 2]) as service:
        with pytest.raises((ValueError, TypeError), match=cause):
            service.decide(**options)
        assert service.log().empty


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([], "is empty"),
        ({"id": 1}, "a path, a data frame or a list of dicts"),
        ([{"id": 1}, 2], "row 1: an item must have named values"),
        ([{"name": "a"}], "ids in a column 'id', but has 'name'"),
        ([*films([1]), {"genre": "jazz"}], "row 1: column 'id' is empty"),
        (films(["a", " "]), "row 1: column 'id'.*needs a value"),
        (films([7, 8, "7"]), "row 2: .*an earlier row has that id"),
        (films([7.0, "7"]), "an earlier row has that id"),
        (films([1, 2.5]), "row 1: an id must be text or a whole number"),
        (films([True]), "an id must be text or a whole number"),
        (films([{"a": 1}]), "an id must be text or a whole number"),
        (films(["a\ud800"]), "valid characters"),
        ([{"id": 1, "genre": "jazz"}], "'vector'"),
        ([{"id": 1, "genre": "jazz", "vector": [1, 2, 3]}], "row 0: .*must be 2 finite numbers"),
        ([{"id": 1, "genre": ["jazz"], "vector": [1, 2]}], "row 0: .*one level"),
        ([{"id": row, f"key{row}": 1} for row in range(2000)], "few in common"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_bad_catalogue_changes_nothing(items, cause):
    first = [{"id": "old", "genre": "jazz", "vector": [0.5, 0.25]}]
    with ulmc.Service("sqlite://", shared(), items=first) as service:
        with pytest.raises((ValueError, TypeError), match=cause):
            service.configure(items=items, wait=1)
        assert (service.decide().arm, service.settings["wait"]) == ("old", 600)


def test_a_bad_first_catalogue_makes_no_service(url):
    with pytest.raises(ValueError, match="an earlier row"):
        ulmc.Service(url, shared(), items=films([1, 1]))
    with pytest.raises(ValueError, match="no policy yet"):
        ulmc.Service(url)


def test_a_policy_that_cannot_take_ids_is_refused():
    arrays = shared()
    arrays.update([1.0, 2.0], 1)
    only_numbers = ulmc.SharedThompsonSampling(ulmc.Logistic(prior_sd=[1.0, 2.0]))
    only_numbers.update({"id": 1, "price": 2}, 1)
    with_arms = ulmc.ThompsonSampling(2, ulmc.Logistic())
    for policy, cause in [(arrays, "arrays"), (only_numbers, "a level"), (with_arms, "no items")]:
        with pytest.raises(ValueError, match=cause):
            ulmc.Service("sqlite://", policy, items=[{"id": 1, "price": 2}])


def test_an_existing_database_keeps_its_items_until_they_are_removed(url, caplog):
    ulmc.Service(url, shared(), items=films([1])).close()
    ulmc.Service(url, shared(), items=films([1])).close()
    assert "warning" not in caplog.text
    with ulmc.Service(url, items=films([2])) as service:
        assert "the database has other items" in caplog.text
        assert service.decide().arm == 1
        service.configure(items=None)
        assert service.status()["items"] is None
        with pytest.raises(ValueError, match="needs candidates or stored items"):
            service.decide()


def test_a_later_catalogue_may_add_a_column_and_the_context_is_laid_out_by_itself():
    with in_memory([1, 2]) as service:
        service.configure(wait=0)
        service.decide(USER)
        tagged = [each | {"tags": ["long"] * each["id"]} for each in films([0, 1])]
        service.configure(items=tagged)
        service.decide(USER, eligible=[1])
        assert service.learn() == 2
        engine = engine_of(service.policy)
        assert set(engine.item_features.named.names) == {"id", "genre", "tags"}
        assert "age" in engine.context_features.names()


@pytest.fixture
def fitted(tmp_path):
    """Return a file that only a table's reader gets right, and a policy that was fitted to it."""
    rng = np.random.default_rng(0)
    rows = [
        f"{100 + 7 * row};The {GENRES[row % 2]} part {row};{row % 4}00;"
        f"{'' if row == 3 else f'1.{row:03},50'};[{row / 7:.2f}, {row % 5}.5];{row % 6}"
        for row in range(30)
    ]
    path = tmp_path / "films.csv"
    path.write_text("\n".join(["film;title;zone;price;vector;stock", *rows]))
    played = 100 + 7 * rng.integers(30, size=900)
    log = pd.DataFrame({"film": played, "city": rng.choice(["Oslo", "Lima"], 900)})
    log["like"] = rng.random(900) < played % 5 / 5
    columns = {"text": "title", "categorical": "zone", "ignore": "stock"}
    return path, ulmc.fit(log, arm="film", reward="like", items=path, **columns)


@pytest.mark.parametrize("is_published", [False, True])
def test_a_fitted_policy_sees_the_features_of_its_fit(fitted, is_published, tmp_path):
    path, policy = fitted
    contexts = read_table(pd.DataFrame({"city": ["Oslo"]}))
    inputs = Inputs.of(policy, contexts, [], read_items(path, policy, None), learning=False)
    (expected,) = inputs.expected_rewards(policy, slice(None))
    renamed = tmp_path / "renamed.csv"
    renamed.write_text(path.read_text().replace("film;", "id;"))
    first, items = (shared(), renamed) if is_published else (policy, path)
    with ulmc.Service("sqlite://", first, items=items) as service:
        if is_published:
            service.publish(policy)
        assert served_means(service, {"city": "Oslo"}) == pytest.approx(expected, abs=1e-9)
        assert service.decide({"city": "Oslo"}, eligible=[107]).arm == 107


def test_a_policy_that_cannot_read_the_items_is_published_only_with_its_own(url, fitted, capsys):
    path, policy = fitted
    policy.save(file := str(path.with_suffix(".ulmc")))
    with ulmc.Service(url, shared(), items=films(["old"])) as service:
        with pytest.raises(ValueError, match=r"the stored catalogue.*'price'"):
            service.publish(policy)
        assert main(["configure", url, "--publish", file, "--items", str(path), "--floor", "2"])
        assert service.status()["items"] == 1
        assert not main(["configure", url, "--publish", file, "--items", str(path)])
        assert "items: 30\n" in capsys.readouterr().out
        service.publish(shared())  # This one finds the ids where the last one did.
        assert service.decide(eligible=[107]).arm == 107
    main(["status", url])
    assert "Items: 30\n" in capsys.readouterr().out
    assert not main(["configure", url, "--items", "none"])
    assert "items" not in capsys.readouterr().out


def test_a_refit_keeps_whole_ids_as_levels(url, fitted):
    path, policy = fitted
    with ulmc.Service(url, policy, items=path, wait=0) as service:
        service.slate({"city": "Oslo"}, k=5)
        refit = ulmc.fit(url)
        columns = [engine_of(each).item_features.named.columns for each in (policy, refit)]
        assert columns[0] == columns[1]
        service.publish(refit)
        assert service.decide({"city": "Oslo"}, eligible=[107]).arm == 107


def test_a_worker_follows_a_large_catalogue_aside_and_parses_it_once(url, monkeypatch):
    monkeypatch.setattr(policy_files, "PART_BYTES", 2000)
    with ulmc.Service(url, shared(), wait=0) as service, ulmc.Service(url) as worker:
        service.configure(items=films(range(100)))
        assert worker.decide().arm < 100  # It does not wait for its next poll.
        service.configure(items=films(range(100, 200)))
        eventually(lambda: worker.decide().arm >= 100)
        before = worker._follower.published
        service.learn()
        worker._follower.refresh()
        after = worker._follower.published
        assert after.policy is not before.policy
        assert after.catalogue.items is before.catalogue.items
    stamps = execute(url, "SELECT DISTINCT stamp FROM ulmc_policy_parts ORDER BY 1")
    assert stamps == execute(url, "SELECT stamp FROM ulmc_policies WHERE parts > 0 ORDER BY 1")


def before_each_attempt(monkeypatch, *rivals):
    """Have a rival publish each time that a catalogue is ready. Return the readings in use."""
    waiting, readings = list(rivals), []
    is_rival = False
    stage = policy_files.stage

    def staged(database, data, version):
        nonlocal is_rival
        row = stage(database, data, version)
        if waiting and not is_rival and data.startswith(b"ULMC"):
            is_rival = True
            waiting.pop(0)()
            is_rival = False
        elif not is_rival and data.startswith(b"{"):
            readings.append(row["stamp"])
        return row

    monkeypatch.setattr(policy_files, "PART_BYTES", 2000)
    monkeypatch.setattr(policy_files, "stage", staged)
    return readings


def test_a_busy_learner_does_not_make_an_upload_start_again(url, monkeypatch):
    with ulmc.Service(url, shared(), items=films([1]), wait=0) as service:
        with ulmc.Service(url) as other:
            other.decide()
            rivals = [lambda: (other.decide(), other.learn())] * 6
            readings = before_each_attempt(monkeypatch, *rivals)
            service.configure(items=films(range(100, 200)))
        assert (len(readings), service.counts()["learned"]) == (1, 7)
        assert service.decide().arm >= 100


def test_of_a_racing_policy_and_catalogue_the_later_is_checked(url, monkeypatch):
    priced = shared()
    priced.update({"id": "a", "genre": "jazz", "price": 2.5}, 1)
    fit_for_it = [{"id": 1, "genre": "jazz", "price": 2.5}]
    unfit = [{"id": 2, "genre": "jazz", "price": [1.5, 2.5]}]
    with ulmc.Service(url, shared()) as service, ulmc.Service(url) as other:
        before_each_attempt(monkeypatch, lambda: other.configure(items=unfit))
        with pytest.raises(ValueError, match="price"):
            service.publish(priced)
        assert service.decide().arm == 2
        monkeypatch.undo()
        before_each_attempt(monkeypatch, lambda: other._publish(priced, fit_for_it))
        with pytest.raises(ValueError, match="price"):
            service.configure(items=unfit)
        assert other.decide().arm == 1


def test_the_tools_name_items_by_id_across_catalogues(url):
    with ulmc.Service(url, shared(), items=films([1, 2, 3])) as service:
        for round_ in range(600):
            if round_ == 300:
                service.configure(items=films(["1", "2", "3"]))
            record = service.decide({"city": "Oslo"}, floor=1)
            service.reward(record.id, int(record.arm) == 2)
        end_the_wait(url)
        assert service.status()["lately"]["shares"].keys() == {"1", "2", "3"}
    assert ulmc.report(url).winner == "2"
    assert "ulmc earns more than logging" in str(ulmc.evaluate(url))
    means = ulmc.fit(url).expected_rewards(films([1, 2, 3]), context={"city": "Oslo"})
    assert max(means, key=means.get) == 1


@pytest.mark.parametrize(("size", "warnings"), [(100, []), (101, [("values", "150")])])
def test_the_tools_say_when_too_many_values_were_given_to_store(url, size, warnings):
    values = dict.fromkeys(range(size), 2.0)
    with ulmc.Service(url, shared(), items=films(range(size))) as service:
        for round_ in range(300):
            given = values if round_ % 2 else {}
            record = service.decide(USER, values=given, costs={}, exclude=[], floor=1)
            service.reward(record.id, round_ % 3 == 0)
        end_the_wait(url)

    def said(found):
        return re.findall(r"did not store '(\w+)' for (\d+)", " ".join(found.warnings))

    assert said(ulmc.evaluate(url)) == said(ulmc.report(url)) == warnings
    assert said(ulmc.evaluate(url, values={record.arm: 2.0})) == []
