"""Real processes, killed at random."""

import random
import time
from contextlib import ExitStack

import ulmc
from support.processes import posix_only, python
from support.serving import end_the_wait, observations

START = """
    import os, sys, ulmc
    from ulmc.serving import learner
    learner._BYTES_A_DECISION = 50  # so that some batches have a checkpoint and some have none
    service = ulmc.Service(sys.argv[1], ulmc.ThompsonSampling(3, ulmc.Logistic()), wait=0.05)
    os.write(1, b"ready\\n")
"""
WORKER = """
    while True:
        key = service.decide().id
        os.write(1, f"{key} {service.reward(key, 1):d}\\n".encode())
        __import__("time").sleep(0.002)
"""
LEARNER = """
    while True:
        service.learn()
"""


def test_the_counts_add_up_whoever_is_killed(url):
    rng, returned = random.Random(0), {}
    for _ in range(2):
        with ExitStack() as stack:
            jobs = WORKER, WORKER, LEARNER, LEARNER
            children = [stack.enter_context(python(START + job, url)) for job in jobs]
            assert [child.stdout.readline() for child in children] == [b"ready\n"] * 4
            for child in rng.sample(children, 4):
                time.sleep(rng.uniform(0.05, 0.25))
                assert child.poll() is None
                child.kill()
                returned |= dict(line.split() for line in child.stdout.read().decode().splitlines())
    end_the_wait(url)
    with ulmc.Service(url) as service:
        service.learn()
        rewards = service.log().set_index("id")["reward"]
        assert len(returned) > 20
        assert all(rewards[key] == int(counted) for key, counted in returned.items())
        assert observations(service) == service.counts()["learned"] == len(rewards)


@posix_only("fork")
def test_a_child_s_decisions_outlive_its_parent_s_service(tmp_path):
    code = """
        import os, sys, ulmc
        service = ulmc.Service(sys.argv[1], ulmc.ThompsonSampling(3, ulmc.Logistic()))
        to_child, to_parent = os.pipe(), os.pipe()
        if os.fork() == 0:
            service.decide(), os.write(to_parent[1], b"."), os.read(to_child[0], 1)
            service.decide(), os._exit(0)
        os.read(to_parent[0], 1), service.close(), os.write(to_child[1], b"."), os.wait()
    """
    with python(code, url := f"sqlite:///{tmp_path}/service.db") as parent:
        assert parent.wait() == 0
    with ulmc.Service(url) as service:
        assert len(service.log()) == 2
