import numpy as np
import pandas as pd
import pytest

import ulmc


class Always:
    def __init__(self, arm):
        self.arm, self.seen = arm, []

    def select(self, context):
        return self.arm

    def update(self, arm, reward, context):
        self.seen.append((arm, reward, context))


def test_only_rounds_that_match_the_log_count():
    contexts = pd.DataFrame({"city": ["p", "q", "r", "s"]})
    replay = ulmc.ReplayBandit(["a", "b", "a", "b"], [1, 4, 0, 2], contexts)
    policy = Always("a")
    run = ulmc.simulate(replay, policy, 100)
    assert policy.seen == [("a", 1, {"city": "p"}), ("a", 0, {"city": "r"})]
    assert run.regret.tolist() == [2, 5]


def test_a_replayed_policy_earns_what_it_would_online():
    rng, rows = np.random.default_rng(0), 12_000
    contexts, arms = rng.choice([-1.0, 1.0], size=(rows, 1)), rng.integers(2, size=rows)
    rewards = rng.random(rows) < np.where((contexts[:, 0] > 0) == arms, 0.8, 0.2)
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    run = ulmc.simulate(ulmc.ReplayBandit(arms, rewards, contexts), policy, rows)
    assert abs(len(run.rewards) - rows / 2) < 4 * np.sqrt(rows / 4)
    assert run.rewards[-4000:].mean() == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 4000))


def test_bad_logs():
    with pytest.warns(RuntimeWarning, match="not chosen uniformly"):
        ulmc.ReplayBandit([0] * 300 + [1] * 100, np.zeros(400))
    with pytest.raises(ValueError, match="2 arms, 1 rewards"):
        ulmc.ReplayBandit([0, 1], [1.0])
