"""Random sequences of calls, checked against a twin that only decides, updates and edits arms."""

import copy
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import ulmc
from support import policies

numbers = st.integers(-40, 40).map(lambda x: x / 8)
contexts = st.lists(numbers, min_size=3, max_size=3)
raw_contexts = st.fixed_dictionaries(
    {
        "x": numbers,
        "city": st.integers(0, 30).map("city {}".format),
        "words": st.lists(st.sampled_from(["red", "hat", "coat"]), min_size=1, max_size=3),
    }
)
rewards = st.sampled_from([0.0, 0.25, 1.0])
weights = st.sampled_from([0.01, 1.0, 50.0])
PRIORS = [{}, {"prior_sd": 0.5}, {"intercept_mean": -1, "intercept_sd": 0.3}]
SETTINGS = policies.SETTINGS | {
    "network": {"model": ulmc.Network(ulmc.Logistic(), hidden=8), "half_life": 60},
    "network of amounts": {"model": ulmc.Network(ulmc.Linear(), hidden=8), "max_history": 20},
    "network of revenue": {"model": ulmc.Network(ulmc.Revenue(), hidden=8)},
}


def eligible(data, arms):
    """Return the options of a decision, and the arms that they allow."""
    chosen = data.draw(st.none() | st.lists(st.sampled_from(arms), min_size=1, unique=True))
    return {"eligible": chosen}, chosen or arms


class Machine(RuleBasedStateMachine):
    """Rules for both classes. `policy` is also looked at, copied and fed bad input."""

    contexts = contexts

    @initialize(data=st.data(), name=st.sampled_from(list(SETTINGS)), seed=st.integers(0, 2**64))
    def start(self, data, name, seed):
        self.settings_given = SETTINGS[name]
        self.policy, self.twin = (self.make(seed=seed, **self.settings_given) for _ in range(2))
        self.arms = list(policies.ARMS)
        asked = self.question(data)[0]
        self.both(lambda policy: policy.select(asked))

    def rows(self, data):
        return data.draw(st.lists(self.contexts, min_size=1, max_size=12))

    def both(self, call):
        result = call(self.policy)
        assert result == call(self.twin)
        return result

    def arm(self, data):
        return data.draw(st.sampled_from(self.arms))

    @rule(data=st.data())
    def choose(self, data):
        asked, options, allowed = self.question(data)
        assert self.both(lambda policy: policy.select(asked, **options)) in allowed
        ranking = self.both(lambda policy: policy.rank(asked, **options))
        assert sorted(ranking, key=allowed.index) == allowed

    @rule(data=st.data())
    def decide(self, data):
        asked, options, allowed = self.question(data)
        chances = self.policy.probabilities(asked, **options)
        assert {arm for arm, chance in chances.items() if chance > 0} == set(allowed)
        assert sum(chances.values()) == pytest.approx(1)
        assert self.both(lambda policy: policy.decide(asked, **options)) in chances.items()

    @rule(data=st.data(), reward=rewards, weight=weights)
    def update(self, data, reward, weight):
        arm, row = self.arm(data), data.draw(self.contexts)
        self.both(lambda policy: policies.update(policy, row, reward, arm, weight=weight))

    @rule(data=st.data())
    def update_many(self, data):
        rows = self.rows(data)
        arm, paid = self.arm(data), [data.draw(rewards) for _ in rows]
        self.both(lambda policy: policies.update_many(policy, rows, paid, arm))

    @rule(data=st.data(), reward=st.sampled_from([np.nan, np.inf, 1e200]))
    def refuse(self, data, reward):
        rows = self.rows(data)
        with pytest.raises(ValueError, match=f"row {len(rows) - 1}"):
            policies.update_many(self.policy, rows, [1] * len(rows[1:]) + [reward], self.arm(data))

    @rule(data=st.data())
    def look(self, data):
        assert np.isfinite(
            list(self.policy.expected_rewards(self.question(data)[0]).values())
        ).all()
        model = self.policy.model  # a dict, once an arm has its own
        models = model.values() if isinstance(model, dict) else [model]
        if not any(isinstance(each, ulmc.Network) for each in models):
            assert np.isfinite(policies.posterior(self.policy, self.arm(data), draws=5).draws).all()

    @rule(clone=st.sampled_from([copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))]))
    def copy(self, clone):
        self.policy = clone(self.policy)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.policy.save(Path(folder) / "policy")
            self.policy = ulmc.load(Path(folder) / "policy")


class Shared(Machine):
    make = staticmethod(policies.shared)

    def question(self, data):
        candidates = self.rows(data)
        return candidates, *eligible(data, list(range(len(candidates))))


class Separate(Machine):
    make = staticmethod(policies.separate)

    def question(self, data):
        return data.draw(self.contexts), *eligible(data, self.arms)

    @rule(data=st.data(), method=st.sampled_from(["select", "decide"]))
    def choose_many(self, data, method):
        rows = self.rows(data)
        batch = getattr(self.policy, f"{method}_many")(rows)
        assert list(batch) == [getattr(self.twin, method)(row) for row in rows]

    @rule(label=st.integers(0, 5) | st.sampled_from("abc"), prior=st.sampled_from(PRIORS))
    def add_arm(self, label, prior):
        model = self.settings_given["model"]
        if isinstance(model, ulmc.Network):
            model = replace(model, family=replace(model.family, **prior))
        else:
            model = replace(model, **prior)
        if label in self.arms:
            with pytest.raises(ValueError, match=repr(label)):
                self.policy.add_arm(label)
        else:
            self.both(lambda policy: policy.add_arm(label, model=model))
            self.arms.append(label)

    @precondition(lambda self: len(self.arms) > 1)
    @rule(data=st.data())
    def remove_arm(self, data):
        arm = self.arm(data)
        self.both(lambda policy: policy.remove_arm(arm))
        self.arms.remove(arm)

    @invariant()
    def arms_keep_their_order(self):
        assert self.policy.arms == tuple(self.arms)


class SeparateSparse(Separate):
    contexts = raw_contexts


class SharedSparse(Shared):
    contexts = raw_contexts


@pytest.mark.parametrize("machine", [Separate, Shared, SeparateSparse, SharedSparse])
def test_any_sequence_of_calls(machine):
    seeded = settings(
        max_examples=50,
        stateful_step_count=40,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    run_state_machine_as_test(machine, settings=seeded)
