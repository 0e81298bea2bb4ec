"""A saved policy goes on exactly as the original, and a damaged file is never misread."""

import copy
import pickle
import signal

import numpy as np
import pytest

import ulmc
from support.policies import SETTINGS, play, separate, shared, trained
from support.processes import posix_only, python
from ulmc.storage import container


@pytest.fixture
def path(tmp_path):
    trained(separate(), rounds=10).save(tmp_path / "policy")
    return tmp_path / "policy"


def test_a_new_process_makes_the_same_next_thousand_decisions(tmp_path):
    expected = {}
    for make in (separate, shared):
        for name, settings in SETTINGS.items():
            path = tmp_path / f"{make.__name__} {name}"
            policy = trained(make(**settings), rounds=333)
            policy.save(path)
            expected[str(path)] = play(policy, 1000)
    code = """
        import pickle, sys, ulmc
        from support.policies import play
        pickle.dump({path: play(ulmc.load(path), 1000) for path in sys.argv[1:]}, sys.stdout.buffer)
    """
    with python(code, *expected) as child:
        assert pickle.load(child.stdout) == expected


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_is_independent_and_makes_the_same_next_thousand_decisions(configured, clone):
    twin = clone(configured)
    assert play(twin, 1000) == play(configured, 1000)


def test_labels_names_and_arm_features_survive(tmp_path):
    labels = ("007", 7, -(2**70), "", "naïve\n\x00")
    named = ulmc.ThompsonSampling(labels, ulmc.Linear(prior_sd=[1, 2]), seed=0)
    named.update(7, 3.0, {"x": 1, "y": 2})
    paper = ulmc.ThompsonSampling(
        labels, ulmc.GaussianLocation(), arm_features=np.eye(5), smoothing=True, seed=0
    )
    paper.update(7, np.arange(5))
    for policy, context in [(named, {"y": 1, "x": 5}), (paper, None)]:
        policy.save(str(tmp_path / "policy"))
        loaded = ulmc.load(str(tmp_path / "policy"))
        assert (loaded.arms, loaded.model) == (labels, policy.model)
        assert [loaded.rank(context) for _ in range(50)] == [
            policy.rank(context) for _ in range(50)
        ]


@posix_only("limit on a file's size")
def test_a_kill_during_a_save_leaves_the_old_file_whole(path):
    # The limit on a file's size makes the kernel kill the process partway through its write.
    code = """
        import resource, signal, sys
        from support.policies import separate, trained
        policy = trained(separate(), rounds=2000)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        policy.save(sys.argv[1])
    """
    before = path.read_bytes()
    with python(code, path) as child:
        assert child.wait() == -signal.SIGXFSZ
    assert path.read_bytes() == before


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|damaged|not a"):
            ulmc.load(path)


def test_an_altered_byte_anywhere_is_refused(path):
    whole = path.read_bytes()
    for index in [*range(64), *range(64, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
        with pytest.raises(ValueError, match=r"altered|damaged|not a|version"):
            ulmc.load(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        separate().save(path)
    with pytest.raises(ValueError, match=r"newer.*upgrade"):
        ulmc.load(path)


def test_a_pickle_is_not_loaded(path):
    path.write_bytes(pickle.dumps(separate()))
    with pytest.raises(ValueError, match="not a"):
        ulmc.load(path)


@pytest.mark.parametrize("model", [ulmc.Logistic(), ulmc.Poisson()], ids=repr)
def test_a_copy_s_means_are_the_same_to_the_last_bit(model):
    rng = np.random.default_rng(0)
    policy = ulmc.SharedThompsonSampling(model, seed=0)
    policy.update_many(rng.normal(size=(50, 3)), rng.random(50))
    candidates = rng.normal(size=(43, 3))
    # The copies are all kept, so that their buffers lie at different addresses.
    copies = [pickle.loads(pickle.dumps(policy)) for _ in range(30)]
    assert all(
        twin.expected_rewards(candidates) == policy.expected_rewards(candidates) for twin in copies
    )


def test_the_default_history_is_bounded_and_loses_nothing():
    rng = np.random.default_rng(0)
    default, whole = (
        ulmc.ThompsonSampling(1, ulmc.Logistic(), max_history=rows, seed=0)
        for rows in (None, 10**9)
    )
    for _ in range(120):
        contexts = rng.normal(size=(500, 3))
        clicks = rng.random(500) < 1 / (1 + np.exp(3 - contexts[:, 0]))
        for policy in (default, whole):
            policy.update_many([0] * 500, clicks, contexts)
    assert len(pickle.dumps(default)) < len(pickle.dumps(whole)) / 4
    bounded, exact = (policy.summary([2, 1, 0]).loc[0] for policy in (default, whole))
    width = exact.high - exact.low
    assert bounded["mean"] == pytest.approx(exact["mean"], abs=0.1 * width)
    assert bounded.high - bounded.low == pytest.approx(width, rel=0.1)
