"""Restoring a saved policy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ulmc.models import Model
from ulmc.policies import saving
from ulmc.policies.base import engine_of
from ulmc.policies.engine import Engine
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.storage import container, descriptions
from ulmc.support.files import when_free

Policy: TypeAlias = ThompsonSampling | SharedThompsonSampling


def load(
    path: str | os.PathLike[str],
    *,
    model: Model | Mapping[Any, Model] | None = None,
    seed: int | None = None,
) -> Policy:
    """Return the ThompsonSampling or SharedThompsonSampling that was saved at `path`.

    A file holds no code, so a model with functions of your own has to be handed back as `model`:
    a mapping from every arm, if the arms had separate models. A policy that was given a seed
    continues its random stream, and any other starts a fresh one. `seed` replaces either.

    >>> import ulmc
    >>> ulmc.ThompsonSampling(["coat", "hat"], ulmc.Logistic()).save("policy.ulmc")
    >>> ulmc.load("policy.ulmc").arms
    ('coat', 'hat')
    """
    try:
        engine = saving.restored(*container.read(when_free(Path(path).read_bytes)), model)
    except (KeyError, TypeError, AttributeError) as error:
        problem = f"its header is malformed ({error!r})"
        raise ValueError(f"cannot load {os.fspath(path)}: {problem}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    engine.part_from_twins()
    policy = _policy_of(engine)
    if seed is not None:
        policy.reseed(seed)
    return policy


def unpack(data: bytes, like: Policy | None) -> Policy:
    """Return the policy in the bytes of a file, exactly as it was packed.

    A file cannot store a model's functions, so any that it needs come from the policy `like`.
    """
    models = None if like is None else saving.models_with_code(engine_of(like))
    header, arrays = container.read(data)
    model = header["model"]
    if models is None and descriptions.holds_code(model):
        raise ValueError(
            f"the service's {model['name']} has functions, which no database holds: "
            "open it from Python, as Service(url, policy), with a policy that has them"
        )
    return _policy_of(saving.restored(header, arrays, models))


def untrained(policy: Policy) -> Policy:
    """Return a policy with the same arms, models and settings, which has learned nothing."""
    return _policy_of(saving.untrained(engine_of(policy)))


# Pickles of format 1 name this function, so it must keep its name, module and arguments.
def unpickle(kind: type[Policy], data: bytes, model: saving.GivenModels) -> Policy:
    return kind._unpickle(data, model)


def _policy_of(engine: Engine[Any]) -> Policy:
    kind: type[Policy]
    kind = SharedThompsonSampling if engine.choices.is_shared else ThompsonSampling
    policy: Policy = object.__new__(kind)
    policy._engine = engine
    return policy
