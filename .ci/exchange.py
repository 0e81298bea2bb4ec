"""Checks that what one build saves opens whole on another.

python exchange.py save FOLDER    saves a policy of each kind, and a service
python exchange.py open FOLDER    compares them with what their own build expected, and goes on
"""

import datetime
import json
import math
import pickle
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ulmc

ARMS = ["coat", "hat", "écharpe"]
ITEMS = [{"item_id": f"i{number}", "price": 5 + number} for number in range(12)]
POLICIES: dict[str, Callable[[], Any]] = {
    "logistic": lambda: ulmc.ThompsonSampling(ARMS, ulmc.Logistic(), seed=0),
    "linear": lambda: ulmc.ThompsonSampling(ARMS, ulmc.Linear(), half_life=200),
    "poisson": lambda: ulmc.ThompsonSampling(ARMS, ulmc.Poisson(), max_history=50),
    "revenue": lambda: ulmc.ThompsonSampling(ARMS, ulmc.Revenue()),
    "network": lambda: ulmc.ThompsonSampling(ARMS, ulmc.Network(ulmc.Logistic())),
    "shared": lambda: ulmc.SharedThompsonSampling(ulmc.Logistic()),
}


def visitor(rng: random.Random) -> dict[str, Any]:
    """Return a context with each kind of value that is hashed or parsed."""
    return {
        "user_id": f"u{rng.randrange(40)}",
        "city": rng.choice(["Oslo", "Łódź", "東京"]),
        "age": rng.randint(18, 80),
        "words": [f"w{rng.randrange(30)}" for _ in range(3)],
        "seen": datetime.datetime(2025, 1, rng.randint(1, 28), rng.randrange(24)),
    }


def play(policy: Any, rounds: int) -> None:
    rng = random.Random(0)
    for _ in range(rounds):
        context = visitor(rng)
        clicked = rng.random() < (0.5 if context["city"] == "Oslo" else 0.2)
        if isinstance(policy, ulmc.SharedThompsonSampling):
            item = ITEMS[policy.decide(ITEMS, context=context).arm]
            policy.update(item, clicked, context=context)
        else:
            policy.update(policy.decide(context).arm, clicked, context)


def beliefs(policy: Any) -> list[float]:
    context = visitor(random.Random(1))
    if isinstance(policy, ulmc.SharedThompsonSampling):
        return list(policy.expected_rewards(ITEMS, context=context).values())
    return list(policy.expected_rewards(context).values())


def save(folder: Path) -> None:
    folder.mkdir(parents=True)
    expected = {}
    for name, make in POLICIES.items():
        play(policy := make(), 600)
        policy.save(folder / f"{name}.ulmc")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(policy))
        expected[name] = beliefs(policy)
    with ulmc.Service(f"sqlite:///{folder}/service.db", POLICIES["logistic"](), wait=0) as service:
        rng = random.Random(0)
        for _ in range(50):
            service.reward(service.decide(visitor(rng)).id, 1)
        service.learn()
        expected["service"] = beliefs(service.policy)
    (folder / "expected.json").write_text(json.dumps(expected))


def check(folder: Path) -> None:
    expected = json.loads((folder / "expected.json").read_text())

    def compare(name: str, policy: Any) -> None:
        for found, wanted in zip(beliefs(policy), expected[name], strict=True):
            assert math.isclose(found, wanted, rel_tol=1e-5), (name, found, wanted)

    for name in POLICIES:
        pickled = (folder / f"{name}.pickle").read_bytes()
        for policy in ulmc.load(folder / f"{name}.ulmc"), pickle.loads(pickled):
            compare(name, policy)
            play(policy, 50)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(folder / "service.db", Path(scratch, "service.db"))
        with ulmc.Service(f"sqlite:///{scratch}/service.db") as service:
            compare("service", service.policy)
            service.decide(visitor(random.Random(0)))
            assert len(service.log()) == 51


if __name__ == "__main__":
    {"save": save, "open": check}[sys.argv[1]](Path(sys.argv[2]))
