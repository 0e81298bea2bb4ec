"""Threads, fork and Ctrl-C."""

import copy
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ulmc
from support.exact import with_intercept
from support.policies import future, is_shared, posterior, question, trained, update, update_many
from support.processes import in_a_fork, python


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
def test_eight_threads_lose_no_update(make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 100_000, 3)), rng.normal(size=(8, 100_000))
    policy = make(ulmc.Linear(prior_sd=1, intercept_sd=1, noise_sd=1))
    asked = question(policy, rng)

    def work(X, y):
        # The batches are long enough to release the interpreter's lock.
        for start in range(0, 100_000, 25_000):
            update_many(policy, X[start + 100 : start + 25_000], y[start + 100 : start + 25_000])
            for row in range(start, start + 100):
                policy.select(asked)
                update(policy, X[row], y[row])
            policy.decide(asked)
            posterior(copy.deepcopy(policy), draws=5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, X, y))
    # One lost row would move this mean by about 1e-6.
    Z = with_intercept(X.reshape(-1, 3))
    mean = np.linalg.solve(Z.T @ Z + np.eye(4), Z.T @ y.ravel())
    arm, features = (0, asked[0]) if is_shared(policy) else ("a", asked)
    assert policy.expected_rewards(asked)[arm] == pytest.approx(mean @ [1, *features], abs=1e-9)


@pytest.mark.usefixtures("frequent_switches")
def test_arms_can_be_edited_while_other_threads_decide():
    policy = ulmc.ThompsonSampling([*range(2000), "best"], ulmc.Logistic(), seed=0)

    def edit():
        for label in range(2000):
            policy.remove_arm(label)  # which moves "best" to another position
            policy.add_arm(label)

    def decide():
        for _ in range(5000):
            assert policy.select(eligible=["best"]) == "best"

    with ThreadPoolExecutor(3) as pool:
        for task in [pool.submit(work) for work in (decide, edit, decide)]:
            task.result()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_policy_and_sample_work_after_fork(make):
    policy = trained(make())

    def work():
        return future(policy), ulmc.sample(ulmc.Logistic(), None, [0, 1], seed=0).draws.tolist()

    assert work() == in_a_fork(work)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_updates_gets_a_whole_policy(make):
    policy, X = trained(make()), np.random.default_rng(0).normal(size=(100_000, 3))
    before = future(policy)
    with ThreadPoolExecutor(1) as pool:
        updating = pool.submit(update_many, policy, X, X[:, 0] > 0)
        time.sleep(0.02)
        seen = in_a_fork(lambda: future(policy))
        updating.result()
    assert seen in (before, future(policy))


LONG_CALLS = {
    "sample": "ulmc.sample(ulmc.Logistic(), X, y, draws=10**6)",
    "sample, setting up": "ulmc.sample(ulmc.Logistic(), wide, wide[:, 0] > 0)",
    "select": "slow.select(X[0])",
    "select_many": "slow.select_many(X)",
    "posterior": "slow.posterior(0)",
    "update_many": "new.update_many([0] * len(wide), wide[:, 0] > 0, wide); new.select(wide[0])",
}


@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_ctrl_c_stops_a_long_call_within_a_second(call):
    # The child's own CPU time is measured, so that a busy machine cannot fail this.
    code = f"""
        import signal, threading, time
        import numpy as np, ulmc
        rng = np.random.default_rng(0)
        X, y, wide = rng.normal(size=(500, 3)), np.arange(500) % 2, rng.random((8000, 2000)) - 0.5
        new = ulmc.ThompsonSampling(2, ulmc.Logistic())
        slow = ulmc.ThompsonSampling(2, ulmc.Logistic(), sampler=ulmc.ULMC(steps=10**9), explore=1)
        slow.update_many([0] * 500, y, X)

        def interrupt():
            global sent
            sent = time.process_time()
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.process_time() - sent)
            slow.update(0, 1.0, X[0])
    """
    with python(code) as child:
        output, _ = child.communicate(timeout=60)
    assert child.returncode == 0
    assert float(output) < 1


@pytest.mark.parametrize("model", ["Logistic", "Revenue"])
def test_ctrl_c_takes_back_the_rows_that_a_long_sparse_batch_has_taught(model):
    # The signal is sent once the core has the batch. It learns some rows before it first listens.
    code = f"""
        import copy, signal, sys, threading, time
        import numpy as np, ulmc
        rng = np.random.default_rng(0)
        users = rng.integers(999, size=400_000)
        rows = [{{"user": f"u{{i}}", "page": f"p{{i % 99}}"}} for i in users]
        arms, rewards = rng.integers(2, size=(2, len(rows)))
        policy = ulmc.ThompsonSampling(2, ulmc.{model}(), seed=0)
        policy.update_many(arms[:500], rewards[:500], rows[:500])
        untouched = copy.deepcopy(policy)

        def interrupt():
            while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "feed":
                time.sleep(0.005)
            time.sleep(0.05)
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            policy.update_many(arms, rewards, rows)
        except KeyboardInterrupt:
            for each in (policy, untouched):
                each.update_many(arms[:500], rewards[:500], rows[:500])
                print(each.expected_rewards(rows[0]), [each.select(row) for row in rows[:50]])
    """
    with python(code) as child:
        output, _ = child.communicate(timeout=300)
    interrupted, untouched = output.splitlines()
    assert interrupted == untouched


@pytest.mark.parametrize("model", ["ulmc.Logistic()", "custom"])
def test_the_program_may_end_while_a_daemon_thread_learns(model):
    code = f"""
        import threading, time
        import numpy as np, ulmc

        custom = ulmc.CustomModel(lambda eta, y: -((y - eta) ** 2) / 2, lambda eta, y: y - eta)
        rows = np.random.default_rng(0).random((20_000, 20))

        def learn():
            while True:
                ulmc.ThompsonSampling(1, {model}).update_many([0] * len(rows), rows[:, 0], rows)

        threading.Thread(target=learn, daemon=True).start()
        time.sleep(0.3)
    """
    for _ in range(3):
        with python(code) as child:
            assert child.wait(60) == 0
